import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from streamconf_connectors.cli import main


@dataclass
class Run:
    code: int
    printed: str
    error: str
    files: dict[str, bytes]

    @property
    def model_file(self):
        assert self.code == 0, self.error
        return self.files["model.json"]

    @property
    def model(self):
        return json.loads(self.model_file)

    @property
    def selection(self):
        assert self.code == 0, self.error
        return json.loads(self.files["selection.json"])


@pytest.fixture
def select(tmp_path, monkeypatch, capsys):
    """Run the command in this process, on a frame or a file's content. The target is `y`."""
    monkeypatch.chdir(tmp_path)

    def run(data, flags="", *more, name="data.csv"):
        if data is not None:
            text = data if isinstance(data, str | bytes) else data.to_csv(index=False)
            Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        fixed = ["select", name, "--target", "y", "--method", "gcv", "--out", "out"]
        monkeypatch.setattr(sys, "argv", ["streamconf", *fixed, *flags.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        (printed, error), code = capsys.readouterr(), stop.value.code
        files = {path.name: path.read_bytes() for path in Path("out").glob("*")}
        return (
            Run(1, printed, code, files)
            if isinstance(code, str)
            else Run(code, printed, error, files)
        )

    return run
