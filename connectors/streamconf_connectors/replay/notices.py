"""Writing the engine's notices as they come, so that none is kept in memory."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from streamconf.monitor.records import Alert, Notice
from streamconf_connectors.replay.outputs import ALERTS

_FILES = {Alert: ALERTS}


def append_notices(folder: Path, notices: Sequence[tuple[int, Notice]]) -> None:
    """Each goes to the file of its kind, with the `row` of the input that caused it."""
    for kind, name in _FILES.items():
        with (folder / name).open("ab") as file:
            file.writelines(
                msgspec.json.encode(msgspec.to_builtins(notice) | {"row": row}) + b"\n"
                for row, notice in notices
                if isinstance(notice, kind)
            )
