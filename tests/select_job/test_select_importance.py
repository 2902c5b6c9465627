import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sales import sales
from streamconf_connectors.select import outcome


def by_feature(result):
    return {each["feature"]: each for each in result.selection["importance"]}


def test_it_is_added_to_every_output_and_leaves_the_model_alone(select):
    frame = sales(2_000).rename(columns={"price": "<b>price"})
    plain, result = select(frame), select(frame, "--importance")
    found = by_feature(result)
    assert [name for name in found if found[name]["important"]] == ["<b>price", "city", "size"]
    assert ": <b>price, city, size." in result.printed
    page = result.files["report.html"].decode()
    assert f'data-value="{found["city"]["lower"]}"' in page
    assert "<b>" not in page
    assert result.model_file == plain.model_file
    assert "importance" not in plain.selection
    assert b"Importance" not in plain.files["report.html"]


@pytest.mark.parametrize(
    ("search", "columns"),
    [(search, "abc") for search in ("greedy", "stepwise", "lasso", "lasso_ls", "ridge")]
    + [(search, "a") for search in ("greedy", "lasso", "ridge")],
)
def test_it_agrees_with_refitting(select, search, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 3)) + rng.normal(size=(500, 1)), columns=list("abc"))
    y = X @ [3, -2, 1] + rng.normal(size=500)
    flags = f"--method {'gcv' if search == 'greedy' else 'cvc'} --search {search} --time day"
    result = select(X[list(columns)].assign(y=y, day=X.index), flags, "--importance")
    found, penalty = by_feature(result), float(result.selection["chosen"].split("=")[1])
    penalised = {"lasso": Lasso(penalty, tol=1e-10), "ridge": Ridge(400 * penalty)}
    model = make_pipeline(StandardScaler(), penalised.get(search, LinearRegression()))

    def errors(names):
        fit = (model if names else DummyRegressor()).fit(X[names][:400], y[:400])
        return abs(y[400:] - fit.predict(X[names][400:])).to_numpy()

    assert sorted(found) == list(columns)
    for name, each in found.items():
        excess = errors([other for other in columns if other != name]) - errors(list(columns))
        blocks = stats.ttest_1samp(excess.reshape(10, 10).mean(1), 0)
        expected = [excess.mean(), *blocks.confidence_interval(1 - 0.05 / len(columns))]
        assert [each["estimate"], each["lower"], each["upper"]] == pytest.approx(expected, abs=5e-3)


def test_a_feature_that_stopped_mattering_is_not_important(select):
    frame = sales(2_000)
    frame.loc[1_600:, "y"] -= 3 * frame.price
    found = by_feature(select(frame, "--importance --time day"))
    assert found["price"]["upper"] < 0
    assert not found["price"]["important"]


def test_only_the_most_influential_of_many_are_measured(select, monkeypatch):
    monkeypatch.setattr(outcome, "MOST_FEATURES", 1)
    result = select(sales(), "--importance")
    assert list(by_feature(result)) == ["price"]
    assert "most influential" in result.printed


def test_with_nothing_to_measure_it_says_why(select):
    few = select(sales(40), "--importance")
    assert by_feature(few)["price"]["lower"] is None
    assert "Too few rows were held out to tell" in few.printed
    constant = select(sales()[["noise", "y"]], "--importance --method cvc")
    assert constant.selection["importance"] == []
    assert b"no feature to leave out" in constant.files["report.html"]
    assert "needs a --holdout" in select(sales(), "--importance --holdout 0").error
