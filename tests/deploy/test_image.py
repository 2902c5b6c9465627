"""The parts of the image that can run without a container engine."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from containers import DEPLOY, ROOT

DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()


def test_the_build_gets_all_that_it_copies_and_the_package_needs():
    copied = {
        source
        for line in re.findall(r"^COPY (?:--\S+ )*(.*) \S+$", DOCKERFILE, re.MULTILINE)
        for source in line.split()
    }
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    for source in copied:
        assert (ROOT / source).exists()
        assert any(Path(source).is_relative_to(folder) for folder in allowed)
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    packages = settings["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = [project["readme"], *project.get("license-files", ()), *packages]
    assert {Path(each).parts[0] for each in needed} <= copied
    [extras] = re.findall(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.MULTILINE)
    assert set(extras.split(",")) <= project["optional-dependencies"].keys()


@pytest.fixture
def start(tmp_path):
    entrypoint = shutil.copy(DEPLOY / "docker/entrypoint", tmp_path)
    (tmp_path / "kernels/monitor").mkdir(parents=True)
    (tmp_path / "kernels/monitor/step.nbi").write_text("compiled")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
    return lambda cache: subprocess.run(
        [entrypoint, "serve", "--help"],
        env={"PATH": path, "NUMBA_CACHE_DIR": cache},
        capture_output=True,
        text=True,
    )


def test_the_entrypoint_copies_the_kernels_and_runs_the_command(start, tmp_path):
    for _ in range(2):  # a restarted container finds its earlier copy
        assert "--bootstrap-servers" in start(tmp_path / "cache").stdout
        assert [each.name for each in (tmp_path / "cache").iterdir()] == ["monitor"]
    assert (tmp_path / "cache/monitor/step.nbi").read_text() == "compiled"


def test_the_entrypoint_says_what_to_mount(start, tmp_path):
    result = start(tmp_path / "entrypoint/cache")
    assert (result.returncode, result.stdout) == (1, "")
    assert "mount a tmpfs or an emptyDir at /tmp" in result.stderr
