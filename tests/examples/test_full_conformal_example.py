import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPT = str(Path(__file__).parents[2] / "examples" / "full_conformal.py")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(SCRIPT)


def test_on_the_sine_both_cover_and_full_is_narrower(example):
    coverage, (full, split) = example["sine"](60).mean(0).T
    assert coverage == pytest.approx([0.9, 0.9], abs=0.02)
    assert full < 0.98 * split


def test_in_high_dimensions_tuning_changes_the_width_and_not_the_coverage(example):
    lasso, ridge = example["TUNINGS"].values()
    coverage, width, _, optimism = example["wide"]([lasso[1], ridge[-1]], 4, 80).mean(0).T
    assert coverage == pytest.approx([0.9, 0.9], abs=0.05)
    assert width[0] < 0.85 * width[1]
    assert np.diff(optimism) > 0.6


def test_one_command_draws_both_plots(example, tmp_path, monkeypatch, capsys):
    for name, estimators in example["TUNINGS"].items():
        monkeypatch.setitem(example["TUNINGS"], name, estimators[:1])
    monkeypatch.setattr(sys, "argv", [SCRIPT, "--small", "--out", str(tmp_path / "new")])
    example["main"]()
    plots = {path.name for path in (tmp_path / "new").iterdir()}
    assert plots == {"sine.png", "high-dimensional.png"}
    assert "lasso 1.5: covers" in capsys.readouterr().out
