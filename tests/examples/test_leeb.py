import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "leeb.py"


def test_a_small_run_shows_what_the_talk_says(tmp_path, capsys):
    leeb = runpy.run_path(str(EXAMPLE))
    results = leeb["main"](tmp_path, small=True)

    assert len(results) == 6
    for (scenario, _), runs in results.items():
        assert leeb["regret"](runs, "rho2") < 1.25
        if scenario == "sparse":
            assert leeb["regret"](runs, "aic") > 2
        assert 0.75 < np.mean([run["coverage"] for run in runs]) < 0.92
        assert np.mean([run["ungrouped coverage"] for run in runs]) < 0.75
    everything = [run for runs in results.values() for run in runs]
    for name, formula in leeb["PUBLISHED"].items():
        ratio = leeb["full_model_ratio"](everything, name)
        assert ratio == pytest.approx(formula(260, 201), rel=0.15)

    assert (tmp_path / "leeb.md").read_text(encoding="utf-8") in capsys.readouterr().out
    for scenario in ("sparse", "spread"):
        assert (tmp_path / f"leeb-{scenario}.png").read_bytes().startswith(b"\x89PNG")
