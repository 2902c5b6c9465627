import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "horizons.py"


def test_each_horizon_gets_its_own_width_and_covers(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    widths, coverages = {}, {}
    for line in capsys.readouterr().out.splitlines()[1:]:
        series, horizon, width, coverage = line.split()
        widths[series, int(horizon[1:-1])] = float(width)
        coverages[series, int(horizon[1:-1])] = float(coverage.rstrip("%"))

    for series, spread in (("north", 1), ("south", 5)):
        for horizon in (1, 7, 28):
            # Errors 28 days ahead overlap, so the run holds few independent ones.
            slack = 0.3 if horizon == 28 else 0.15
            ideal = 2 * 1.645 * spread * horizon**0.5
            assert widths[series, horizon] == pytest.approx(ideal, rel=slack)
            # The horizons share a key, so each may be covered a little more than is asked.
            assert 88.5 <= coverages[series, horizon] <= 92.5
