import numpy as np
import pytest

from literal import autoregressive, bootstrap_pvalues, cosine_pvalue, squared_errors, with_gaps
from streamconf import InputError, SettingsError, cvc

both_tests = pytest.mark.parametrize("time_ordered", [False, True])
MONTE_CARLO = 0.025  # over three standard errors of a difference


def correlated(seed, rows=300):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 6)) * np.linspace(0.2, 0.5, 6)) ** 2


def with_twins(seed):
    """Two groups of models that agree to ten digits, far from each other."""
    noise = np.random.default_rng(seed).normal(size=(300, 6))
    return squared_errors(seed + 1, 300, [1, 1]).repeat(3, 1) + 1e-10 * noise


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "make",
    [
        correlated,
        with_twins,
        lambda seed: correlated(seed) + 1e9,
        lambda seed: correlated(seed) * 1e100,
        lambda seed: squared_errors(seed, 40, np.ones(60)),
    ],
    ids=["correlated", "near-identical", "near 1e9", "near 1e100", "more models than rows"],
)
def test_pvalues_match_the_literal_bootstrap(make, seed):
    losses = make(seed)
    expected = bootstrap_pvalues(losses)
    assert ((expected > 0.05) & (expected < 0.95)).any()
    assert cvc(losses, screen=False).pvalues == pytest.approx(expected, abs=MONTE_CARLO)


def test_folds_are_centred_one_by_one():
    rng = np.random.default_rng(0)
    folds, shifts = rng.integers(5, size=300), rng.normal(size=(5, 6))
    shifts = shifts[folds] - shifts[folds].mean(0)
    losses = correlated(0) + 3 * shifts
    expected = bootstrap_pvalues(losses, folds)
    labels = np.array(list("vwxyz"))[folds]
    assert cvc(losses, folds=labels).pvalues == pytest.approx(expected, abs=MONTE_CARLO)
    assert cvc(losses).pvalues != pytest.approx(expected, abs=0.1)


def test_many_rows_are_summed_in_chunks(monkeypatch):
    losses = correlated(0) + np.linspace(-1, 1, 300)[:, None] * np.arange(6)
    whole = cvc(losses).pvalues
    monkeypatch.setattr("streamconf.selection.cvc._CHUNK_VALUES", 200)
    assert cvc(losses).pvalues == pytest.approx(whole, abs=2e-4)


def test_screening_leaves_out_far_worse_rivals():
    losses = squared_errors(0, 1_000, [1.1, 1, 9, 9, 9, 9])
    screened = cvc(losses).pvalues
    assert screened[:2] == pytest.approx(bootstrap_pvalues(losses[:, :2]), abs=MONTE_CARLO)
    assert screened[0] < cvc(losses, screen=False).pvalues[0] / 1.5
    assert cvc(losses[:, 1:]).pvalues[0] == 1


@pytest.mark.parametrize(
    ("wave", "waves"), [(np.cos(np.arange(100) * 3), 40), (np.sin(np.arange(100) / 9), 8)]
)
def test_two_models_in_time_get_a_t_test(wave, waves):
    """Blocks that alternate allow the most waves, and a slow swing the fewest."""
    gaps = 4 * wave + np.random.default_rng(0).normal(size=100)
    gaps += (1.6 if waves == 8 else 0.14) - gaps.mean()
    expected = cosine_pvalue(gaps, waves)
    assert 0.02 < expected < 0.2
    losses = np.column_stack([gaps, np.zeros(100)]).repeat(3, 0)
    result = cvc(losses, time_ordered=True, draws=100_000)
    assert result.pvalues[0] == pytest.approx(expected, abs=0.003)


def test_only_the_time_ordered_test_survives_dependence():
    tables = np.split(autoregressive(0, 300 * 1_050, 0.9), 300)
    plain, in_time = (
        np.mean([cvc(x, time_ordered=flag, draws=500).pvalues <= 0.05 for x in tables])
        for flag in (False, True)
    )
    assert plain > 0.5
    assert 0.03 < in_time < 0.08


@both_tests
def test_identical_models_tie_and_a_constant_decides(time_ordered):
    column = np.random.default_rng(0).integers(9, size=(137, 1)).astype(float)
    result = cvc(column + np.array([1, 0, 0, 0.1]), time_ordered=time_ordered)
    assert result.pvalues.tolist() == [0, 1, 1, 0]
    assert cvc(np.zeros((10, 3)), time_ordered=time_ordered).members.tolist() == [0, 1, 2]
    assert cvc(column, time_ordered=time_ordered).pvalues.tolist() == [1]


@both_tests
@pytest.mark.parametrize("kind", ["worst", "hard"])
@pytest.mark.parametrize("share", [0.002, 0.05])
def test_withholding_gains_nothing(time_ordered, kind, share):
    tables = (with_gaps(kind, seed, 1_000, share) for seed in range(150))
    results = [cvc(table, time_ordered=time_ordered, draws=500) for table in tables]
    assert np.mean([1 not in result.members for result in results]) < 0.08
    assert np.mean([result.winner == 0 for result in results]) < 0.5


@both_tests
def test_random_gaps_are_forgiven_and_silence_is_not(time_ordered):
    kept = []
    for seed in range(100):
        losses = with_gaps("random", seed, 1_000, 0.05)
        losses = np.column_stack([losses, losses[:, 1] + 100, np.full(1_000, np.inf)])
        result = cvc(losses, time_ordered=time_ordered, draws=500)
        assert result.pvalues[2:].tolist() == [0, 0]
        kept.append(0 in result.members)
    assert np.mean(kept) > 0.88


@both_tests
def test_any_table_gives_a_set_that_holds_the_winner(time_ordered):
    rng = np.random.default_rng(0)
    values = [0, 1, 1, -2, 1e-300, 1e100, 1.7e308, np.nan, -np.inf]
    for _ in range(150):
        losses = rng.choice([1, *rng.choice(values, 2)], size=(60, rng.integers(1, 6)))
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            result = cvc(losses, time_ordered=time_ordered, draws=200)
        assert ((result.pvalues >= 0) & (result.pvalues <= 1)).all()
        assert result.pvalues[result.winner] > 0.3


def test_table_winner_and_simplest():
    losses = squared_errors(0, 200, [3, 1, 1])
    losses[:, 2] = losses[::-1, 1] + 0.01
    result = cvc(losses, names=["mean", "forest", "line"], complexities=[0, 9, 1])
    assert (result.winner, result.simplest, result.members.tolist()) == (1, 2, [1, 2])
    heading, _, *lines = str(result).splitlines()
    assert heading == "2 of 3 models in the set (alpha 0.05, 200 rows)"
    assert [line.split()[-1] for line in lines] == ["no", "winner", "simplest"]
    assert float(lines[0].split()[1]) == pytest.approx(losses[:, 0].mean(), rel=1e-5)
    assert cvc(losses[:, ::-1]).simplest == 0
    assert cvc(losses[:, ::-1], complexities=[1, 1, 1]).simplest == 1


@pytest.mark.parametrize(
    ("losses", "options", "error", "message"),
    [
        (np.ones((1, 3)), {}, InputError, "too few rows"),
        (np.ones((0, 3)), {}, InputError, "too few rows"),
        (np.full((50, 3), np.nan), {}, InputError, "too few rows"),
        (np.ones(50), {}, InputError, "shape"),
        (np.ones((50, 301)), {"time_ordered": True}, InputError, "1 to 300 columns"),
        ([["a", "b"]], {}, InputError, "must be numbers"),
        (np.ones((50, 2)), {"folds": 5}, InputError, "one label for each"),
        (np.ones((50, 2)), {"folds": range(50)}, InputError, "50 folds"),
        (np.ones((50, 2)), {"alpha": 0.95}, SettingsError, "alpha"),
        (np.ones((50, 2)), {"names": ["a"]}, SettingsError, "1 names for 2"),
        (np.ones((50, 2)), {"complexities": ["a", "b"]}, SettingsError, "complexities"),
    ],
)
def test_bad_input_names_its_cause(losses, options, error, message):
    with pytest.raises(error, match=message):
        cvc(losses, **options)
