import numpy as np
import pytest

import brute_force
from streamconf import Calibrator, InputError, Monitor, Prediction
from streamconf.intervals.settings import METHODS
from streams import in_batch

COUNT = 20_000
RNG = np.random.default_rng(0)
SPREADS = RNG.choice([1.0, 10.0], COUNT)
ERRORS = SPREADS * RNG.normal(size=COUNT)
ZEROS = np.zeros(COUNT)

every_method = pytest.mark.parametrize("method", METHODS)


def covers(lower, upper, actuals=ERRORS):
    return (lower <= actuals) & (actuals <= upper)


@pytest.mark.parametrize(("step", "delay"), [(0.005, 0), (0.05, 7), (0.9, 2), (0, 0)])
@pytest.mark.parametrize("level", [0.3, 0.9])
def test_aci_equals_brute_force(step, delay, level):
    errors = (ERRORS * np.linspace(1, 9, COUNT))[:1_500]
    calibrator = Calibrator(level, "aci", 100, aci_step=step)
    expected = brute_force.aci_bounds(errors, level, 100, step, delay)
    assert in_batch(calibrator, ZEROS[:1_500], errors, delay) == expected


def test_aci_meets_its_published_bound():
    errors = 1.001 ** np.arange(COUNT)
    missed = 1 - covers(*Calibrator(method="aci").run(ZEROS, errors), errors)[9:].mean()
    assert abs(missed - 0.1) <= (0.9 + 0.005) / (0.005 * (COUNT - 9))


@every_method
def test_levels_are_nested_and_each_covers(method):
    levels = [0.9, 0.5, 0.91, 0.99]
    lower, upper = Calibrator(levels, method).run(ZEROS, ERRORS, 5)
    order = np.argsort(levels)
    assert (lower[:, order[1:]] <= lower[:, order[:-1]]).all()
    assert (upper[:, order[1:]] >= upper[:, order[:-1]]).all()
    np.testing.assert_allclose(covers(lower.T, upper.T).mean(axis=1), levels, atol=0.012)


@every_method
@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("level", [0.2, 0.9])
def test_one_side(method, side, level):
    lower, upper = Calibrator(level, method, side=side).run(ZEROS, ERRORS)
    bound, other = (lower, upper) if side == "lower" else (upper, lower)
    assert np.isinf(other).all()
    assert np.isfinite(bound[500:]).mean() > 0.99
    assert covers(lower, upper).mean() == pytest.approx(level, abs=0.02)


@every_method
def test_limits_cut_the_bounds(method):
    calibrator, sales = Calibrator(method=method, minimum=0, maximum=25), ERRORS.clip(0, 25)
    lower, upper = calibrator.run(ERRORS[::-1], sales)
    assert (lower[0], upper[0], lower.min(), upper.max()) == (0, 25, 0, 25)
    assert (lower <= upper).all()
    assert covers(lower, upper, sales).mean() > 0.895
    with pytest.raises(InputError, match="outside the limits"):
        calibrator.run([1], [-1])


@every_method
@pytest.mark.parametrize(
    "hint", [{"scales": 7 * SPREADS}, {"quantiles": (-1.6 * SPREADS, 1.6 * SPREADS)}]
)
def test_the_models_own_uncertainty_evens_out_coverage(method, hint):
    covered = covers(*Calibrator(method=method).run(ZEROS, ERRORS, **hint))
    assert covered[SPREADS == 10].mean() == pytest.approx(0.9, abs=0.015)
    assert covered[SPREADS == 1].mean() == pytest.approx(0.9, abs=0.03)
    assert covers(*Calibrator(method=method).run(ZEROS, ERRORS))[SPREADS == 10].mean() < 0.83


def test_split_with_quantiles_is_cqr():
    low, high = -SPREADS[:200], 2 * SPREADS[:200]
    calibrator = Calibrator(method="split")
    calibrator.run(ZEROS[:200], ERRORS[:200], quantiles=(low, high))
    scores = np.maximum(low - ERRORS[:200], ERRORS[:200] - high).tolist()
    reach = brute_force.radius(scores, 0.9, 500)
    interval = calibrator.predict_interval(0, quantiles=(4, -3))
    assert (interval.lower, interval.upper) == (-3 - reach, 4 + reach)


@every_method
def test_quantiles_that_are_far_too_wide_never_cross(method):
    reach = np.where(np.arange(COUNT) % 50, 100.0, 0.1)
    lower, upper = Calibrator(method=method).run(ZEROS, ERRORS, quantiles=(-reach, reach))
    assert (lower <= upper).all()


@every_method
def test_a_monitor_takes_the_same_options(method):
    settings = {"confidence_level": [0.9, 0.5], "method": method, "minimum": -100}
    errors, spreads = ERRORS[:700], SPREADS[:700]
    lower, upper = Calibrator(**settings).run(
        ZEROS[:700], errors, scales=spreads, quantiles=(-spreads, spreads)
    )
    intervals = Monitor(**settings).process(
        Prediction(i, 0.0, actual=error, scale=spread, quantiles=(-spread, spread))
        for i, (error, spread) in enumerate(zip(errors, spreads, strict=True))
    )
    assert [[band.lower for band in each.bands] for each in intervals] == lower.tolist()
    assert [[band.upper for band in each.bands] for each in intervals] == upper.tolist()
