"""The files that a replay writes."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from streamconf.monitor import Alert, Basis, ModelSet, Notice, Results, Status
from streamconf_connectors.files.database import Database, identifier, literal, one_row
from streamconf_connectors.files.output import guarded, needs_guard
from streamconf_connectors.files.table import Table
from streamconf_connectors.log_columns import LogColumns

INTERVALS = "intervals.csv"
ALERTS = "alerts.jsonl"
MODEL_SETS = "model_sets.jsonl"
REJECTED = "rejected.jsonl"
REPORT = "report.html"
OUTPUTS = (INTERVALS, ALERTS, MODEL_SETS, REJECTED, REPORT)


def append_notices(folder: Path, notices: Sequence[tuple[int, Notice]]) -> None:
    """Each goes to the file of its kind, with the `row` of the input that caused it.

    They are written as they come, so that none stays in memory.
    """
    for kind, name in ((Alert, ALERTS), (ModelSet, MODEL_SETS)):
        with (folder / name).open("ab") as file:
            file.writelines(
                msgspec.json.encode(msgspec.to_builtins(notice) | {"row": row}) + b"\n"
                for row, notice in notices
                if isinstance(notice, kind)
            )


def write_intervals(
    database: Database, log: LogColumns, levels: Sequence[float], verbatim: bool, path: Path
) -> int:
    """Returns the number of rows whose id or key was guarded against a spreadsheet."""
    is_guarded = "false" if verbatim else f"{needs_guard('id')} OR {needs_guard('key')}"
    (guards,) = one_row(database, f"SELECT count(*) FROM intervals WHERE {is_guarded}")
    cell, text = guarded if guards else str, str if verbatim else guarded
    models = ", ".join(text(literal(name)) for name in log.prediction)
    columns = {"id": cell("id") if log.id else "row", "key": cell("key")}
    columns["time"] = _iso_time(database)
    for name in Results.interval_fields(levels):
        columns[name] = identifier(name)
        if name == "upper":
            columns["actual"] = "actual"
    columns["model"] = f"[{models}][model + 1]"
    columns["basis"] = f"[{', '.join(map(literal, Basis.names()))}][basis + 1]"
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
    # DuckDB may plan the guards as joins, which do not keep the table's order.
    rows = f"SELECT {selected} FROM intervals {'ORDER BY rowid' if guards else ''}"
    database.execute(f"COPY ({rows}) TO {literal(str(path))} (FORMAT csv)")
    return int(guards)


def create_rejections(table: Table) -> None:
    """Make `rejections`: what was turned away by the reader, the checks of rows, or the engine."""
    details = {status: status.detail for status in Status if status != Status.ACCEPTED}
    details[Status.BAD_TIME] = "the time is blank or cannot be read: see --time-format"
    reasons = (
        f"({status.value}, {literal(status.reason)}, {literal(detail)})"
        for status, detail in details.items()
    )
    table.database.execute(f"""
        CREATE TABLE rejections AS
        SELECT reason, detail, if(is_label, 'label', 'row') AS rejected, row, NULL::BIGINT AS line,
            {table.original()} AS original
        FROM rejected JOIN source ON source.rowid + 1 = row
            JOIN (VALUES {", ".join(reasons)}) reasons (status, reason, detail) USING (status)
        UNION ALL
        SELECT 'malformed', detail, 'row', NULL, line, to_json(original) FROM malformed
        ORDER BY row, line
    """)


def write_rejections(database: Database, path: Path) -> None:
    database.execute(f"COPY rejections TO {literal(str(path))} (FORMAT json)")


def _iso_time(database: Database) -> str:
    (has_millis,) = one_row(database, "SELECT bool_or(time % 1000 <> 0) FROM intervals")
    return f"strftime(epoch_ms(time), '%Y-%m-%dT%H:%M:%S{'.%g' if has_millis else ''}Z')"
