"""The files that a replay writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from streamconf.errors import InputError
from streamconf.monitor import Alert, Basis, ModelSet, Notice, Results, Status
from streamconf.times import epoch_millis
from streamconf_connectors.files.database import Database, identifier, literal, one_row
from streamconf_connectors.files.output import guarded, needs_guard
from streamconf_connectors.log_columns import LogColumns, is_basis
from streamconf_connectors.replay.rows import Sources, time_text

ALERTS = "alerts.jsonl"
MODEL_SETS = "model_sets.jsonl"
REJECTED = "rejected.jsonl"
REPORT = "report.html"
_NOTICE_TIMES = ("time", "since")
_Kind = TypeVar("_Kind", bound=msgspec.Struct)


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How the intervals are written."""

    verbatim: bool = False
    parquet: bool = False
    keep_columns: bool = False
    prefix: str = ""

    @property
    def intervals(self) -> str:
        return "intervals.parquet" if self.parquet else "intervals.csv"

    @property
    def files(self) -> tuple[str, ...]:
        return self.intervals, ALERTS, MODEL_SETS, REJECTED, REPORT


def added_columns(levels: Sequence[float], prefix: str, taken: Sequence[str]) -> dict[str, str]:
    """The field of `intervals` for each column that is added to the input's own."""
    first = ["lower", "upper", "basis", "model"]
    rest = [name for name in Results.interval_fields(levels) if name not in (*first, "prediction")]
    added = {prefix + name: name for name in first + rest}
    if clash := next((name for name in added if name in taken), None):
        raise InputError(
            f"the input already has a column {clash!r}, which the results would add: rename it, "
            "or give --prefix, such as conformal_, for the added columns"
        )
    return added


def append_notices(folder: Path, notices: Sequence[tuple[int, Notice]], counts_steps: bool) -> None:
    """Each goes to the file of its kind, with the `row` of the input that caused it.

    They are written as they come, so that none stays in memory.
    """
    if counts_steps:
        notices = [(row, _in_steps(notice)) for row, notice in notices]
    for kind, name in ((Alert, ALERTS), (ModelSet, MODEL_SETS)):
        with (folder / name).open("ab") as file:
            file.writelines(
                msgspec.json.encode(msgspec.to_builtins(notice) | {"row": row}) + b"\n"
                for row, notice in notices
                if isinstance(notice, kind)
            )


def _in_steps(notice: Notice) -> Notice:
    times = {name: getattr(notice, name, None) for name in _NOTICE_TIMES}
    steps = {name: epoch_millis(time) for name, time in times.items() if time}
    return msgspec.structs.replace(notice, **steps)


def read_notice(fields: dict[str, Any], kind: type[_Kind]) -> _Kind:
    """From the JSON of one. Times that count steps stay numbers."""
    steps = {name: fields[name] for name in _NOTICE_TIMES if isinstance(fields.get(name), int)}
    return msgspec.structs.replace(msgspec.convert(fields | dict.fromkeys(steps), kind), **steps)


def write_intervals(
    database: Database,
    log: LogColumns,
    sources: Sources,
    levels: Sequence[float],
    layout: Layout,
    path: Path,
) -> int:
    """Returns the number of rows in which text was guarded against a spreadsheet."""
    is_guarded = not (layout.verbatim or layout.parquet)
    text = guarded if is_guarded else str
    fields = {name: identifier(name) for name in Results.interval_fields(levels)}
    fields["model"] = f"[{', '.join(text(literal(name)) for name in log.prediction)}][model + 1]"
    bases = f"[{', '.join(map(literal, Basis.names()))}]"
    fields |= {name: f"{bases}[{sql} + 1]" for name, sql in fields.items() if is_basis(name)}
    if layout.keep_columns:
        table, order = "source LEFT JOIN intervals ON source.rowid + 1 = row", "source.rowid"
        columns, tests = _kept_columns(log, sources, levels, layout.prefix, fields)
    else:
        table, order = "intervals", "rowid"
        columns = _standard_columns(database, log, sources, layout, fields)
        tests = {name: needs_guard(name) for name in ("id", "key") if columns[name] == name}
    any_test = " OR ".join(tests.values()) if is_guarded and tests else "false"
    (guards,) = one_row(database, f"SELECT count(*) FROM {table} WHERE {any_test}")
    for name, test in tests.items() if guards else ():
        columns[name] = f"if({test}, {guarded(columns[name])}, {columns[name]})"
    headings = one_row(database, f"SELECT {', '.join(text(literal(name)) for name in columns)}")
    pairs = zip(columns.values(), map(identifier, headings), strict=True)
    rows = f"SELECT {', '.join(f'{sql} AS {name}' for sql, name in pairs)} FROM {table}"
    # DuckDB may plan the guards as joins, which do not keep the table's order.
    rows += f" ORDER BY {order}" if guards or layout.keep_columns else ""
    form = "parquet" if layout.parquet else "csv"
    database.execute(f"COPY ({rows}) TO {literal(str(path))} (FORMAT {form})")
    return int(guards)


def _standard_columns(
    database: Database, log: LogColumns, sources: Sources, layout: Layout, fields: dict[str, str]
) -> dict[str, str]:
    columns = {"id": "id" if log.id else "row", "key": "key"}
    for name in ["time", *(["target_time"] if log.target_time else [])]:
        if layout.parquet:
            columns[name] = name if sources.counts_steps else f"epoch_ms({name})::TIMESTAMPTZ"
        else:
            (has_millis,) = one_row(database, f"SELECT bool_or({name} % 1000 <> 0) FROM intervals")
            columns[name] = time_text(name, sources.counts_steps, has_millis)
    if log.target_time:
        columns["horizon"] = "horizon"
    for name, sql in fields.items():
        columns[name] = sql
        if name == "upper":
            columns["actual"] = "actual"
    return columns


def _kept_columns(
    log: LogColumns, sources: Sources, levels: Sequence[float], prefix: str, fields: dict[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """SQL for each column, and for the cells of each that need a guard."""
    kept = sorted(set(sources.table.columns.values()), key=lambda each: int(each.sql[1:]))
    columns = {each.name: each.sql for each in kept}
    tests = {
        each.name: f"{needs_guard(each.text)} AND "
        f"TRY_CAST(replace({each.text}, ',', '.') AS DOUBLE) IS NULL"
        for each in kept
        if each.type == "VARCHAR"
    }
    taken = [spelling for name in columns for spelling in (name, name.lower())]  # as DuckDB has it
    columns |= {name: fields[field] for name, field in added_columns(levels, prefix, taken).items()}
    if log.has_actuals and (prefix + log.actual).lower() not in map(str.lower, columns):
        columns[prefix + log.actual] = "actual"
    return columns, tests


def create_rejections(database: Database, sources: Sources) -> None:
    """Make `rejections`: what was turned away by the reader, the checks of rows, or the engine."""
    details = {status: status.detail for status in Status if status != Status.ACCEPTED}
    details[Status.BAD_TIME] = "the time is blank or cannot be read: see --time-format"
    reasons = ", ".join(
        f"({status.value}, {literal(status.reason)}, {literal(detail)})"
        for status, detail in details.items()
    )
    parts = [("", sources.table, "NOT is_label" if sources.actuals else "true", "row")]
    parts += [("actual_", sources.actuals, "is_label", "label")] if sources.actuals else []
    queries = (
        f"""SELECT reason, coalesce(cause, detail) AS detail,
            if(is_label, 'label', 'row') AS rejected, row, NULL::BIGINT AS line,
            {table.original()} AS original
        FROM rejected JOIN {start}source AS cells ON cells.rowid + 1 = row
            JOIN (VALUES {reasons}) reasons (status, reason, detail) USING (status)
        WHERE {condition}
        UNION ALL
        SELECT 'malformed', detail, '{kind}', NULL, line, to_json(original) FROM {start}malformed"""
        for start, table, condition, kind in parts
    )
    database.execute(f"CREATE TABLE rejections AS {' UNION ALL '.join(queries)} ORDER BY row, line")


def write_rejections(database: Database, path: Path) -> None:
    database.execute(f"COPY rejections TO {literal(str(path))} (FORMAT json)")
