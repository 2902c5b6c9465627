"""The library gives what is worked out here, and every other interface gives what it gives."""

import math
from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import pytest

import drivers
from cases import CASES, DAY

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        pytest.param(driver, name, id=f"{driver.__name__}-{name}")
        for driver in (drivers.replay, drivers.backtest, drivers.kafka, drivers.spark)
        for name, case in CASES.items()
        if case.fits_a_table or driver is drivers.kafka
    ],
)
def test_an_interface_equals_the_library(driver, name, request):
    found = driver(CASES[name], request.getfixturevalue)
    for ours, theirs in zip(found, drivers.library(CASES[name], None), strict=True):
        assert ours == theirs


@pytest.mark.parametrize("name", CASES)
def test_the_library_gives_what_the_case_says(name):
    case = CASES[name]
    found = drivers.library(case, None)
    answered = [row for row, is_label in case.arrivals() if not is_label and row.is_answered]
    assert [each[:3] for each in found.intervals] == [
        (row.id, case.key_texts[row.key], row.time / 1000) for row in answered
    ]
    assert [(each.target_time, each.horizon) for each in found.intervals] == [
        (row.target_time / 1000, f"P{(row.target_time - row.time) // DAY}D")
        if row.target_time
        else (None, None)
        for row in answered
    ]
    assert found.rejections == sorted((row.id, *row.rejected) for row in case.rows if row.rejected)
    assert case.alerts <= {each["alert"] for each in found.alerts}
    assert {each.model for each in found.intervals} == set(case.champions)
    assert bool(found.model_sets) == (len(case.champions) > 1)


@pytest.mark.parametrize("name", [n for n in CASES if CASES[n].settings["method"] == "split"])
def test_split_intervals_equal_brute_force(name):
    case, scores = CASES[name], defaultdict(dict)
    forecasts, actuals = defaultdict(list), {}  # by what a label is for
    intervals = iter(drivers.library(case, None).intervals)
    for row, is_label in case.arrivals():
        if row.rejected and (is_label or not row.is_answered):
            continue
        if not is_label:
            found = next(intervals)
            bases, bounds = zip(*split_bands(case, scores, row, found.model), strict=True)
            assert (found.prediction, found.bases) == (row.predictions[found.model], list(bases))
            assert found.bounds == pytest.approx([side for pair in bounds for side in pair])
        subject = (row.key, row.target_time) if row.target_time else row.id
        if is_label:
            actuals[subject] = row.actual
        else:
            forecasts[subject].append(row)
        # A correction replaces a score where it stands.
        for each in forecasts[subject] if subject in actuals else ():
            for model, prediction in each.predictions.items():
                if prediction is not None:
                    low, high = each.quantiles or (prediction, prediction)
                    score = max(low - actuals[subject], actuals[subject] - high) / (each.scale or 1)
                    scores[model, each.key][id(each)] = scores[model, "pool"][id(each)] = score


def split_bands(case, scores, row, model):
    """The basis and the bounds at each level."""
    least, most = case.settings.get("minimum", -math.inf), case.settings.get("maximum", math.inf)
    low, high = row.quantiles or [row.predictions[model]] * 2
    if row.served:
        lower, upper = row.served
        yield "served", (lower, math.inf if upper is None else upper)
    for level in case.settings["confidence_level"][bool(row.served) :]:
        basis, reach = "warming_up", math.inf
        for source, key in (("pooled", "pool"), ("key", row.key)):
            recent = sorted(list(scores[model, key].values())[-case.settings["window"] :])
            rank = math.ceil((len(recent) + 1) * Fraction(str(level)))
            if rank <= len(recent):
                basis, reach = source, recent[rank - 1] * (row.scale or 1)
        yield basis, (max(low - reach, least), min(high + reach, most))


@pytest.mark.parametrize("name", [n for n in CASES if "features" in CASES[n].settings])
def test_each_feature_bears_on_the_intervals(name):
    case = CASES[name]
    for feature in case.settings["features"]:
        others = [each for each in case.settings["features"] if each != feature]
        without = replace(case, settings=case.settings | {"features": others})
        assert drivers.library(without, None).intervals != drivers.library(case, None).intervals


def test_counts_get_whole_bounds_and_each_level_its_own_basis():
    intervals = drivers.library(CASES["counts_at_several_levels"], None).intervals
    finite = [bound for each in intervals for bound in each.bounds if math.isfinite(bound)]
    assert len(finite) > 1_400
    assert all(bound == round(bound) >= 0 for bound in finite)
    assert ["key", "warming_up"] in [each.bases for each in intervals]
