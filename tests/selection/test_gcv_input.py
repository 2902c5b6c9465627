import numpy as np
import pandas as pd
import pytest

from streamconf import InputError, SettingsError, gcv_select

X = np.random.default_rng(0).normal(size=(30, 3))
Y = X[:, 0] + 0.1 * np.random.default_rng(1).normal(size=30)
TABLE = pd.DataFrame(X, columns=["age", "size", "rooms"])


def with_value(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:3], "y": Y[:3]}, "too few rows: 3"),
        ({"X": X[:, 0]}, "rows by at least one column"),
        ({"y": Y[1:]}, "each of 30 rows"),
        ({"y": ["cheap"] * 30}, "target y must be numbers.*cheap"),
        ({"y": Y + 1j}, "target y must be numbers"),
        ({"y": with_value(Y, 4, np.nan)}, "target y is missing.*row 4"),
        ({"X": with_value(X, (7, 2), np.inf)}, "column 2 of X.*row 7"),
        ({"X": TABLE.assign(size=np.nan)}, "column 'size' of X is missing"),
        ({"X": TABLE.assign(city="Graz")}, "column 'city' of X must be numbers"),
        ({"X": np.broadcast_to(0.0, (5001, 5001)), "y": np.zeros(5001)}, "at most 5,000"),
        ({"groups": [0, 1]}, "each of 3 columns"),
        ({"groups": [0, 1, np.nan]}, "no label for column 2"),
        ({"groups": [[0, 1], [2]]}, "one label for each column"),
        ({"X": TABLE, "groups": {"age": 1, "size": 2, "rooms": 2}}, "not be a dict"),
        ({"candidates": []}, "at least one"),
        ({"candidates": [0, 1]}, "candidate 0 must be a mask or a list"),
        ({"candidates": [[0], [3]]}, "candidate 1 has the unknown column 3"),
        ({"candidates": [[1, 0, 1]]}, "a mask must be True and False"),
        ({"candidates": [[True, False]]}, "mask of 2 for 3"),
        ({"X": TABLE, "candidates": [["agee"]]}, "unknown column agee"),
        ({"X": X[:5], "y": Y[:5], "candidates": [[0, 1, 2]]}, "4 parameters.*too few rows"),
    ],
)
def test_bad_data_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        gcv_select(**{"X": X, "y": Y, **changes})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": "best"}, "greedy, forward, exact"),
        ({"criterion": "cp"}, "rho2, gcv"),
        ({"max_parameters": 0}, "max_parameters"),
        ({"candidates": [[0]], "groups": [0, 0, 1]}, "take the place of"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        gcv_select(X, Y, **settings)


@pytest.mark.parametrize(("groups", "size"), [(26, 1), (2000, 1), (23, 50)])
def test_a_large_exact_search_is_refused_before_the_data_is_read(groups, size):
    unusable = np.full((30, groups * size), np.nan)
    with pytest.raises(SettingsError, match=rf"2\^{groups} models.*too large"):
        gcv_select(unusable, Y, np.arange(groups).repeat(size), "exact")


@pytest.mark.parametrize("search", ["greedy", "forward", "exact"])
def test_the_fewest_rows_are_enough(search):
    fit = gcv_select(X[:4], 2 * X[:4, 1], search=search)
    assert fit.coef == pytest.approx([0, 2, 0])


def test_predictions_check_the_columns_that_they_use():
    fit = gcv_select(TABLE, Y, candidates=[["age"], ["size", "rooms"]])
    assert fit.predict(TABLE.assign(size=np.nan)) == pytest.approx(fit.predict(X))
    with pytest.raises(InputError, match="column 'age'"):
        fit.predict(TABLE.assign(age=np.nan))
    with pytest.raises(InputError, match="must have the columns"):
        fit.predict(TABLE[["size", "age", "rooms"]])
    with pytest.raises(InputError, match="rows by 3 columns"):
        fit.predict(X[:, :2])
    with pytest.raises(SettingsError, match="confidence_level"):
        fit.predict_interval(X, 90)
