import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from streamconf_connectors.cli import main


@dataclass
class Run:
    out: Path
    printed: str
    error: str | None

    @property
    def intervals(self):
        assert self.error is None
        with (self.out / "intervals.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def column(self, name):
        return [row[name] for row in self.intervals]

    def records(self, name):
        assert self.error is None
        return list(map(json.loads, (self.out / name).read_bytes().splitlines()))

    @property
    def rejected(self):
        return self.records("rejected.jsonl")

    @property
    def alerts(self):
        return self.records("alerts.jsonl")

    @property
    def report(self):
        return (self.out / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `streamconf` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, out):
        monkeypatch.setattr(sys, "argv", ["streamconf", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Run(tmp_path / out, capsys.readouterr().out, stop.value.code or None)

    return run


@pytest.fixture
def replay(command):
    """Replay a file, or its content. Columns `p` and `y` are the prediction and the actual."""

    def run(log, flags="", *more, name="log.csv", out="out"):
        if not isinstance(log, Path):
            Path(name).write_bytes(log.encode() if isinstance(log, str) else log)
        file = log if isinstance(log, Path) else name
        fixed = ["--prediction", "p", "--actual", "y", "--method", "split", "--out", out]
        return command("replay", file, *fixed, *flags.split(), *more, out=out)

    return run
