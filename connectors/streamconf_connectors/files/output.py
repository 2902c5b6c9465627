"""Writing results without harm: to earlier results, to the input, or to a spreadsheet's user."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamconf.errors import SettingsError


@contextmanager
def staged_outputs(out: Path, names: Sequence[str], *sources: Path | None) -> Iterator[Path]:
    """A scratch folder inside `out`. If all goes well, the named files move up from it."""
    for target in (out / name for name in names):
        if target.is_dir():
            raise SettingsError(f"{target} is a folder: choose another --out")
        if target.exists() and any(each and target.samefile(each) for each in sources):
            raise SettingsError(
                f"{target} is the input and would be replaced: choose another --out"
            )
    is_new = not out.exists()
    if not is_new and not out.is_dir():
        raise SettingsError(f"--out must be a folder, and {out} is a file")
    out.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".streamconf-", dir=out.resolve()) as scratch:
            yield Path(scratch)
            for name in names:
                (Path(scratch) / name).replace(out / name)
    finally:
        if is_new and not any(out.iterdir()):
            out.rmdir()


def needs_guard(text: str) -> str:
    """SQL: whether a spreadsheet might run the text. A leading `'` counts, to be reversible."""
    starts = ", ".join(str(ord(character)) for character in "=+-@\t\r\n'")
    return rf"(unicode({text}) IN ({starts}) AND NOT regexp_full_match({text}, '-\d+(\.\d+)?'))"


def guarded(text: str) -> str:
    """SQL for text that a spreadsheet will show, and not run as a formula."""
    return f"CASE WHEN {needs_guard(text)} THEN '''' || {text} ELSE {text} END"
