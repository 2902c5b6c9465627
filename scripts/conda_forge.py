"""Programs from conda-forge, kept in the user's cache. Needs no conda on the machine."""

import asyncio
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamconf"


class UnavailableError(Exception):
    """A server cannot be fetched or started on this machine."""


def fetch(spec: str, select: Callable[[Path], list[Path]] | None = None) -> Path:
    """The directory that holds the package `spec`, or only the files that `select` picks from it.

    Dependencies are left out.
    """
    target = CACHE / spec.replace("=", "-")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            print(f"Fetching {spec} from conda-forge into {CACHE}", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                whole = _install(spec, Path(scratch))
                wanted = _gather(select(whole), Path(scratch) / "selected") if select else whole
                wanted.rename(target)  # last, so that a broken download leaves nothing behind
    return target


def _gather(files: list[Path], directory: Path) -> Path:
    directory.mkdir()
    for file in files:
        shutil.copyfile(file, directory / file.name)
    return directory


def _install(spec: str, scratch: Path) -> Path:
    async def install() -> None:
        import rattler

        gateway = rattler.Gateway(cache_dir=scratch / "index")
        platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]
        found = await gateway.query(["conda-forge"], platforms, [spec], recursive=False)
        builds = [record for records in found for record in records]
        if not builds:
            raise LookupError("there is no build for this platform")
        newest = max(builds, key=lambda record: (record.version, record.build_number))
        await rattler.install(
            [newest], scratch / "prefix", cache_dir=scratch / "packages", show_progress=False
        )

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no narrower base
        raise UnavailableError(f"cannot fetch {spec} from conda-forge: {error}") from error
    return scratch / "prefix"
