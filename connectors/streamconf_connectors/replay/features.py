"""A log's feature columns, each read as numbers or as categories."""

from collections.abc import Iterator, Sequence

from streamconf.monitor import MAX_MAGNITUDE, MonitorSettings
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.numbers import holds_numbers
from streamconf_connectors.files.table import Table
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.report.findings import FeatureFigures


def category_columns(table: Table, names: Sequence[str]) -> dict[str, str]:
    """SQL for those of the columns that are categories, as text that is empty where missing."""
    return {name: _category(table, name) for name in names if not holds_numbers(table, name)}


def _category(table: Table, name: str) -> str:
    text = table.text(name)
    if table.separator:  # each program that writes CSV spells booleans in its own way
        text = f"if(lower({text}) IN ('true', 'false'), lower({text}), {text})"
    return f"coalesce({text}, '')"


def category_fields(database: Database, log: LogColumns) -> list[str]:
    types = {name: kind for name, kind, *_ in database.execute("DESCRIBE rows").fetchall()}
    return [name for name in log.feature_fields if types[name] == "VARCHAR"]


def count_features(database: Database, log: LogColumns) -> list[FeatureFigures]:
    categories, found = category_fields(database, log), []
    for field, name in log.feature_fields.items():
        is_given = f"abs({field}) <= {MAX_MAGNITUDE}"
        counts = f"NULL, count(*) FILTER (NOT {is_given})"
        if field in categories:
            is_given = f"{field} <> ''"
            counts = f"count(DISTINCT {field}) FILTER ({is_given}), 0"
        query = f"SELECT count(*) FILTER ({is_given}), count(*), {counts} FROM rows"
        found.append(FeatureFigures(name, *one_row(database, query)))
    return found


def feature_notes(features: Sequence[FeatureFigures], settings: MonitorSettings) -> Iterator[str]:
    if features and settings.method != "adaptive":
        yield f"The features changed nothing: --method {settings.method} does not learn from them"
    for each in features:
        if each.strays:
            yield (
                f"Values of the feature {each.name!r} that are neither blank nor a usable number, "
                f"each taken as missing: {each.strays:,}"
            )
        if not each.given:
            yield f"No row has a value of the feature {each.name!r}"
