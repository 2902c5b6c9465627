import runpy
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("setting", "data_sets"),
    [(("stepwise", "correlated", "simple"), 40), (("lasso", "identity", "simple"), 6)],
)
def test_a_row_of_the_table_is_near_the_published_one(setting, data_sets):
    cells = import_module("lei_tables").compare(setting, data_sets)
    assert cells["coverage"][0] > 0.8
    assert cells["set size"][0] == pytest.approx(cells["set size"][2], abs=1.5)
    if setting[0] == "stepwise":
        assert max(abs(cell[-1]) for cell in cells.values()) < 2.5


def test_on_diabetes_cvc_min_predicts_as_well_with_fewer_variables():
    diabetes = import_module("lei_diabetes")
    X, y = diabetes.quadratic_terms()
    assert X.shape == (442, 64)
    errors, sizes = (values.mean(0) for values in diabetes.compare(X, y, 4))
    assert errors[1] < 1.12 * errors[0]
    assert sizes[1] < 0.75 * sizes[0]


def test_in_shaos_example_cvc_min_finds_the_true_model_and_cv_does_not():
    cv, cvc_min = import_module("lei_shao").shares_right(160, 40)
    assert cvc_min >= 0.95
    assert cv <= 0.9


def test_one_command_draws_every_plot_and_hands_on_to_leeb(tmp_path, monkeypatch, capsys):
    """The experiments are tested above, so here they are cut to the least."""
    tables, calls = import_module("lei_tables"), []
    monkeypatch.setattr(tables, "COLUMNS", 8)
    monkeypatch.setattr(tables, "SETTINGS", tables.SETTINGS[4:5])
    monkeypatch.setattr(import_module("lei_shao"), "shares_right", lambda *_: np.ones(2))
    monkeypatch.setitem(sys.modules, "leeb", SimpleNamespace(main=lambda *a: calls.append(a)))
    monkeypatch.setattr(sys, "argv", ["selection.py", "--small", "--out", str(tmp_path / "new")])
    runpy.run_path(str(EXAMPLES / "selection.py"), run_name="__main__")
    plots = {path.name for path in (tmp_path / "new").iterdir()}
    assert plots == {"lei-tables.png", "lei-diabetes.png", "lei-shao.png"}
    assert calls == [(tmp_path / "new", True)]
    assert "3.70 (0.29)" in capsys.readouterr().out
