import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

from streamconf import InputError, SettingsError
from streamconf.inference.ranks import radii_from_others
from streamconf.sklearn import InSampleConformal


def test_radii_agree_with_leaving_each_score_out():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scores, percent = rng.integers(8, size=rng.integers(1, 25)) / 1, int(rng.integers(1, 100))
        rank = -(-len(scores) * percent // 100)
        others = ([*sorted(np.delete(scores, row)), np.inf] for row in range(len(scores)))
        assert radii_from_others(scores, percent / 100).tolist() == [o[rank - 1] for o in others]


@pytest.mark.parametrize("scale_estimator", [None, Ridge()])
def test_an_interval_does_not_depend_on_its_own_label(scale_estimator):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(41, 60)), rng.normal(size=41)
    fit = InSampleConformal(Ridge(), 0.8, scale_estimator=scale_estimator).fit(X, y)
    lower, upper = fit.lower_, fit.upper_
    for row in range(0, 41, 8):
        fit.fit(X, y + 100 * (np.arange(41) == row))
        assert (fit.lower_[row], fit.upper_[row]) == (lower[row], upper[row])
        assert fit.upper_.mean() > upper.mean()


def test_fresh_labels_are_covered_at_the_level_though_the_model_overfits():
    """Halves of 10 at 80% give 8/10. The ranks beside it give 0.7 and 0.9."""
    rng, shares = np.random.default_rng(0), []
    for seed in range(200):
        X = rng.normal(size=(20, 2))
        y, *fresh = X[:, 0] + rng.standard_t(2, size=(20, 20))
        fit = InSampleConformal(DecisionTreeRegressor(), 0.8, seed=seed).fit(X, y)
        shares.append(np.mean((fit.lower_ <= fresh) & (fresh <= fit.upper_)))
    assert np.mean(shares) == pytest.approx(0.8, abs=0.025)


def test_a_half_that_is_too_small_is_unbounded():
    X = np.random.default_rng(0).normal(size=(19, 2))
    fit = InSampleConformal(Ridge()).fit(X, X[:, 0])
    larger, smaller = fit.halves_
    assert np.isfinite(fit.upper_[larger]).all()
    assert (fit.upper_[smaller].tolist(), fit.lower_[smaller].max()) == ([np.inf] * 9, -np.inf)


def test_groups_of_rows_stay_whole():
    X, groups = np.random.default_rng(0).normal(size=(60, 2)), np.tile(list("abcdef"), 10)
    fit = InSampleConformal(Ridge()).fit(X, X[:, 0], groups)
    assert [len(set(groups[half])) for half in fit.halves_] == [3, 3]
    with pytest.raises(InputError, match="one label"):
        fit.fit(X, X[:, 0], np.ones(60))
    with pytest.raises(InputError, match="each of 60 rows"):
        fit.fit(X, X[:, 0], groups[1:])
    with pytest.raises(SettingsError, match="cannot be frozen"):
        InSampleConformal(FrozenEstimator(fit.estimators_[0])).fit(X, X[:, 0])
