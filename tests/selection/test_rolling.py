import json
import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from literal import autoregressive, squared_errors, with_gaps
from streamconf import InputError, RollingCVC, SettingsError, cvc


def sets_after_each(rolling, losses, rows=100):
    sets = []
    for piece in np.split(losses, len(losses) // rows):
        rolling.update(piece)
        sets.append("".join(rolling.members))
    return sets


def fed(losses, **settings):
    rolling = RollingCVC(list("abcde"[: losses.shape[1]]), **settings)
    rolling.update(losses)
    return rolling


def test_it_loads_numpy_only():
    program = "import sys; from streamconf import RollingCVC, cvc; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "scipy", "sklearn"} & set(loaded)


def test_it_is_the_batch_test_on_the_last_window():
    losses = squared_errors(0, 5_000, [1, 1.02, 1.05, 1.1]) + 1e9
    rolling, batch = fed(losses), cvc(losses[-2_000:], time_ordered=True, draws=1_000)
    assert rolling.pvalues == pytest.approx(batch.pvalues, abs=0.002)
    assert rolling.mean_losses == pytest.approx(losses[-2_000:].mean(0), abs=1e-4)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_equal_models_stay(correlation):
    rolling, sets, pvalues = RollingCVC(list("abcde")), [], []
    for losses in np.split(autoregressive(1, 200_000, correlation), 200):
        sets += sets_after_each(rolling, losses)
        pvalues.append(rolling.pvalues)
    assert 0.025 < np.mean(np.array(pvalues) <= 0.05) <= 0.08
    assert sum(before != after for before, after in pairwise(sets)) <= 4


@pytest.mark.parametrize("seed", range(5))
def test_a_model_leaves_when_worse_and_returns_when_mended(seed):
    rolling = fed(squared_errors(seed, 2_000, [1] * 5))
    rolling.update(squared_errors(seed + 10, 2_000, [1.5, 1, 1, 1, 1]))
    assert rolling.members == list("bcde")
    assert "abcde" in sets_after_each(rolling, squared_errors(seed + 20, 5_000, [1] * 5))


@pytest.mark.parametrize("seed", range(5))
def test_a_collapse_is_seen_in_half_a_window(seed):
    rolling = fed(squared_errors(seed, 2_000, [1, 1]))
    sets = sets_after_each(rolling, squared_errors(seed + 10, 3_000, [100, 1]))
    assert set(sets[9:]) == {"b"}


@pytest.mark.parametrize("spike", [[1e100, 0, 0], [0, 0, 1e100], [1e12, 2e12, 1e9]])
@pytest.mark.parametrize("row", [50, 3_000])
def test_one_spike_neither_changes_the_set_nor_blinds_the_test(spike, row):
    losses = squared_errors(0, 6_000, [1, 1, 2])
    losses[row] = spike
    assert set(sets_after_each(RollingCVC(list("abc")), losses)[15:]) == {"ab"}


def test_getting_far_worse_is_no_way_back():
    losses = squared_errors(0, 6_000, [1, 2])
    losses[3_000:3_100, 1] *= 1e6
    assert set(sets_after_each(RollingCVC(list("ab")), losses)[15:]) == {"a"}


def test_identical_models_tie():
    rolling = fed(squared_errors(0, 3_000, [1]) + np.array([0, 0, 0.5]))
    assert (rolling.members, rolling.pvalues.tolist()) == (["a", "b"], [1, 1, 0])


@pytest.mark.parametrize("kind", ["worst", "hard", "random"])
@pytest.mark.parametrize("share", [0.002, 0.05])
def test_gaps_push_neither_of_two_equal_models_out(kind, share):
    rolling, pvalues, leads = RollingCVC(["a", "b"]), [], []
    for losses in np.split(with_gaps(kind, 0, 300_000, share), 150):
        assert set(sets_after_each(rolling, losses, 500)) == {"ab"}
        pvalues.append(rolling.pvalues)
        leads.append(np.diff(rolling.mean_losses))
    assert (np.mean(np.array(pvalues) <= 0.05, 0) < 0.1).all()
    assert np.mean(leads) < 0.01


def test_a_better_model_with_rare_gaps_still_wins():
    losses = squared_errors(0, 2_000, [1, 2])
    losses[::100, 0] = np.nan
    assert fed(losses).members == ["a"]


@pytest.mark.parametrize("nothing", [np.nan, np.inf, -np.inf])
def test_a_silent_model_leaves_even_if_it_was_best(nothing):
    rolling = fed(squared_errors(0, 2_000, [1, 3]))
    assert rolling.members == ["a"]
    rolling.update(squared_errors(1, 300, [nothing, 3]))
    assert (rolling.members, rolling.pvalues[0]) == (["b"], 0)
    rolling.update(squared_errors(2, 2_000, [1, 3]))
    assert rolling.members == ["a"]


def test_rows_that_nobody_answers_change_nothing():
    rolling = fed(squared_errors(0, 2_000, [1, 3]))
    before = rolling.snapshot()
    rolling.update(np.full((5_000, 2), np.nan))
    assert rolling.snapshot() == before


@pytest.mark.parametrize(("variance", "outcome"), [(0.3, "c"), (0.95, "abc"), (3, "ab")])
def test_a_newcomer_waits_and_is_then_judged_on_its_own_rows(variance, outcome):
    rolling = fed(squared_errors(0, 2_050, [1, 1]) * 50)
    rolling.add("c")
    assert (rolling.pvalues[2], rolling.mean_losses[2]) == (1, np.inf)
    losses = squared_errors(1, 1_050, [1, 1, variance])
    sets = sets_after_each(rolling, losses, 50)
    assert set(sets[:10]) == {"ab"}
    assert sets[-1] == outcome
    best = rolling.mean_losses[:2].argmin()
    gap = rolling.mean_losses[2] - rolling.mean_losses[best]
    assert gap == pytest.approx(np.mean(losses[50:, 2] - losses[50:, best]))


def test_removing_the_only_member_promotes_the_best_of_the_rest():
    rolling = fed(squared_errors(0, 2_000, [4, 1, 2]))
    rolling.add("d")
    for name, members in (("b", ["c"]), ("c", ["a"]), ("a", ["d"])):
        rolling.remove(name)
        assert rolling.members == members


@pytest.mark.parametrize("window", [20, 57, 101, 333, 2_000])
def test_cuts_and_restarts_change_nothing(window):
    """One instance takes whole tables. The other takes pieces and is often stored and restored."""
    rng = np.random.default_rng(window)
    whole, pieces = (RollingCVC(["a", "b", "c"], window) for _ in range(2))
    for turn in range(30):
        models = len(whole.names)
        losses = squared_errors(turn, rng.integers(1, window), 10.0 ** rng.integers(-1, 2, models))
        odd = rng.random(losses.shape) < rng.choice([0, 0, 0.02, 1], models)
        losses[odd] = rng.choice([np.nan, np.nan, np.inf, 1e100, 1.7e308])
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            whole.update(np.asfortranarray(losses))
            assert ((whole.pvalues >= 0) & (whole.pvalues <= 1)).all()
            assert not np.isnan(whole.mean_losses).any()
        for piece in np.split(losses, np.sort(rng.integers(len(losses), size=4))):
            before, room = (pieces.members, pieces.pvalues.tolist()), pieces.rows_until_test
            pieces.update(piece[0].tolist() if len(piece) == 1 else piece)
            assert room >= 1
            assert len(piece) >= room or before == (pieces.members, pieces.pvalues.tolist())
        facts, arrays = pieces.stored()
        pieces = RollingCVC.from_stored(json.loads(json.dumps(facts)), arrays)
        pieces = pickle.loads(pickle.dumps(pieces))
        assert whole.snapshot() == pieces.snapshot()
        assert whole.pvalues.tolist() == pieces.pvalues.tolist()
        assert whole.mean_losses.tolist() == pieces.mean_losses.tolist()
        leaver, change = rng.choice(whole.names), rng.integers(4)
        for rolling in (whole, pieces):
            if change == 0:
                rolling.add(f"new {turn}")
            elif change == 1 and models > 1:
                rolling.remove(leaver)
            assert rolling.members
    assert whole.tests


def test_a_frame_with_the_models_in_another_order_is_refused():
    losses = pd.DataFrame(squared_errors(0, 2_000, [1, 9]), columns=["good", "bad"])
    rolling = RollingCVC(["bad", "good"])
    for rows in (losses, losses.iloc[0]):
        with pytest.raises(InputError, match=r"in the order \['bad', 'good'\]"):
            rolling.update(rows)
    rolling.update(losses[rolling.names])
    assert rolling.members == ["good"]


def test_no_test_is_run_on_too_few_rows():
    rolling = fed(squared_errors(0, 499, [1, 100]))
    assert (rolling.tests, rolling.rows_until_test, rolling.members) == (0, 1, ["a", "b"])
    rolling.update([1, 100])
    assert (rolling.tests, rolling.rows_until_test, rolling.pvalues[1]) == (1, 100, 0)


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda _: RollingCVC([]), SettingsError, "number of models"),
        (lambda _: RollingCVC("ab"), SettingsError, "list of names"),
        (lambda _: RollingCVC({"a", "b"}), SettingsError, "a set has none"),
        (lambda _: RollingCVC(["a"], window=5), SettingsError, "window"),
        (lambda _: RollingCVC(["a"], alpha=0), SettingsError, "alpha"),
        (lambda rolling: rolling.add("a"), SettingsError, "two models are named 'a'"),
        (lambda rolling: rolling.remove("z"), SettingsError, "no model named 'z'"),
        (lambda rolling: rolling.remove("a"), SettingsError, "only model"),
        (lambda rolling: rolling.update([1, 2]), InputError, "one per model"),
        (lambda rolling: rolling.update([[1], ["x"]]), InputError, "must be numbers"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(action, error, message):
    rolling = fed(np.ones((7, 1)))
    before = rolling.snapshot()
    with pytest.raises(error, match=message):
        action(rolling)
    assert rolling.snapshot() == before
