import runpy
import sys
from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[2] / "examples" / "importance.py")


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(SCRIPT)


def test_an_additive_component_matters_only_where_it_is_far_from_its_mean(example):
    X, importance = example["additive"](1_000, 1)
    assert importance.important == [0, 1, 2]
    is_above = importance.lower > 0
    assert is_above[X[:, 2] > 0.9, 2].mean() > 0.9
    assert is_above[abs(X[:, 2] - 0.4) < 0.2, 2].mean() < 0.02
    assert not is_above[:, 3:].any()


def test_correlated_columns_stand_in_for_a_missing_one(example):
    apart, alike = (example["sparse_linear"]("forward stepwise", c, 30, 1) for c in (0, 0.7))
    assert apart.important == alike.important == [0, 1, 2]
    assert (apart.lower[:, :3] > 0).mean() > 1.5 * (alike.lower[:, :3] > 0).mean()
    assert not apart.upper[:, 3:].any()


def test_the_command_draws_both_plots(example, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT, "--small", "--out", str(tmp_path)])
    example["main"]()
    plots = {path.name for path in tmp_path.iterdir()}
    assert plots == {"importance-additive.png", "importance-sparse.png"}
    assert capsys.readouterr().out.count("important columns [0, 1, 2].") == 5
