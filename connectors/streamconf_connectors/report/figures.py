"""Numbers and names as people read them, in a report or a terminal."""

import math

from streamconf.monitor.statistics import Tally

TALLY_HEADINGS = ("Predictions", "Labels", "Coverage", "Width", "Interval score", "Unbounded")


def tally_cells(tally: Tally) -> tuple[str, ...]:
    return (
        f"{tally.predictions:,}",
        f"{tally.labels:,}",
        "-" if math.isnan(tally.coverage) else f"{tally.coverage:.1%}",
        quantity(tally.mean_width),
        quantity(tally.mean_score),
        f"{tally.unbounded:,}",
    )


def quantity(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def level_name(tally: Tally) -> str:
    return f"{tally.confidence_level * 100:g}%"


def key_name(key: str | None) -> str:
    return "(no key)" if key is None else key


def printable(text: str, encoding: str = "utf-8") -> str:
    """With control characters, and those that the encoding lacks, spelled as escapes."""
    visible = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
    return visible.encode(encoding, "backslashreplace").decode(encoding)
