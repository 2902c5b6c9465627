"""Numbers and names as people read them, in a report or a terminal."""

import math
from collections.abc import Sequence
from datetime import datetime

from streamconf.monitor import Tally

TALLY_HEADINGS = ("Predictions", "Labels", "Coverage", "Width", "Interval score", "Unbounded")
_SHORT_LENGTH = 60


def tally_cells(tally: Tally) -> list[tuple[str, float]]:
    """The text under each heading, and the number behind it."""
    return [
        (f"{tally.predictions:,}", tally.predictions),
        (f"{tally.labels:,}", tally.labels),
        ("-" if math.isnan(tally.coverage) else f"{tally.coverage:.1%}", tally.coverage),
        (quantity(tally.mean_width), tally.mean_width),
        (quantity(tally.mean_score), tally.mean_score),
        (f"{tally.unbounded:,}", tally.unbounded),
    ]


def quantity(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def pvalue(value: float) -> str:
    if math.isnan(value):
        return "-"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def percent(share: float) -> str:
    return f"{share * 100:g}%"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shortened, names[:most])) + more


def key_name(key: str | None) -> str:
    return "(no key)" if key is None else key


def short_key_name(key: str | None) -> str:
    return shortened(key_name(key))


def shortened(name: str, length: int = _SHORT_LENGTH) -> str:
    """Both ends are kept, since long names often differ only in a version at the end."""
    return name if len(name) <= length else f"{name[: length // 2]}...{name[-length // 2 :]}"


def moment(time: datetime | int | None, row: int) -> str:
    return f"row {row:,}" if time is None else minute_or_step(time)


def minute_or_step(time: datetime | int) -> str:
    if isinstance(time, int):
        return f"step {time}"
    return time.replace(tzinfo=None).isoformat(" ", "minutes")


def printable(text: str, encoding: str | None = None) -> str:
    """With control characters, and those that the encoding lacks, spelled as escapes."""
    encoding = encoding or "utf-8"  # a stream in memory has none
    visible = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return visible.encode(encoding, "backslashreplace").decode(encoding)
