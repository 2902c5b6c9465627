"""Writing the engine's notices as they come, so that none is kept in memory, and reading them."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from streamconf.monitor.records import Alert, ModelSet, Notice
from streamconf.times import LATEST_TIME
from streamconf_connectors.files.database import file_literal
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS

_FILES = {Alert: ALERTS, ModelSet: MODEL_SETS}


def append_notices(folder: Path, notices: Sequence[tuple[int, Notice]]) -> None:
    """Each goes to the file of its kind, with the `row` of the input that caused it."""
    for kind, name in _FILES.items():
        with (folder / name).open("ab") as file:
            file.writelines(
                msgspec.json.encode(msgspec.to_builtins(notice) | {"row": row}) + b"\n"
                for row, notice in notices
                if isinstance(notice, kind)
            )


def notices_in(path: Path, has_time: bool) -> str:
    """SQL for a file's notices. `position` is the time in epoch milliseconds, or else the row."""
    time = f"coalesce(epoch_ms((json ->> 'time')::TIMESTAMP), {LATEST_TIME})"
    return f"""(
        SELECT json ->> 'key' AS key, (json ->> 'row')::BIGINT AS row,
            {time if has_time else "row"} AS position, json
        FROM read_ndjson_objects({file_literal(path)}))"""
