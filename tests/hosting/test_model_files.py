import io
import json
import math
import pickle
import subprocess
import sys
import zipfile
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import skops.io
from river import linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import Prediction
from streamconf_connectors.cli import main
from streamconf_connectors.hosting import (
    Host,
    dump_learner,
    dump_linear,
    load_model,
    model_files,
)
from streamconf_connectors.hosting import estimator as estimator_files

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(120, 2)), columns=["a", "b"])
TABLE = NUMBERS.assign(text=RANDOM.choice(["x", "y"], 120), gate=RANDOM.integers(3, size=120))
TARGET = 3 * TABLE.a - TABLE.b + 4 * (TABLE.text == "x") + TABLE.gate
LINEAR = {"format": "streamconf-linear", "version": 1, "intercept": 1}


def answers(data, rows, size=1000):
    host, records = Host(10), [Prediction(i, features=row) for i, row in enumerate(rows)]
    host.add("m", data)
    for start in range(0, len(rows), size):
        host.fill(records[start : start + size])
    return [record.predictions["m"] for record in records]


def encoding_pipeline():
    encoder = (OneHotEncoder(handle_unknown="ignore"), ["text", "gate"])
    return make_pipeline(make_column_transformer(encoder, remainder=SimpleImputer()), Ridge())


def test_linear_model_with_categories_and_fills():
    categories = {"a": {"b": 10, np.int64(7): 20, np.True_: 30, "": 40}}
    data = dump_linear(
        np.float32(1), {np.str_("a=b"): 2, "c": 100}, categories, {"a=b": 3, "a": ""}
    )
    cases = [
        ({"a=b": 1, "a": "b", "c": 0}, 13),
        ({"a=b": None, "a": 7.0, "c": True}, 127),
        ({"a=b": math.nan, "a": True, "c": 0}, 37),
        ({"a=b": 0, "c": 0, "other": []}, 41),
        ({"a=b": 0, "a": "unseen", "c": 0}, 1),
        ({"a=b": 0, "a": "b"}, None),
        ({"a=b": "1", "a": "b", "c": 0}, None),
        ({"a": ["b"], "c": 0}, None),
        ({"c": 10**400}, None),
    ]
    assert answers(data, [row for row, _ in cases]) == [answer for _, answer in cases]
    assert answers(b"\xef\xbb\xbf\n" + json.dumps(LINEAR).encode(), [{}]) == [1]
    with pytest.raises(InputError, match="c needs a finite number"):
        dump_linear(0, {"c": math.nan})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "must be linear JSON"),
        (b"{", "truncated"),
        (b"PK\x03\x04 and no more", "skops file cannot be used"),
        (pickle.dumps(1), "unsigned pickle"),
        ({"version": 2, "new": 1}, "version 2"),
        ({"format": "other"}, "format must be"),
        ({"coeficients": {}}, "coeficients"),
        ({"fill": {"x": 1}}, "'x', which is not a feature"),
        ({"coefficients": {"x": 1}, "fill": {"x": "a"}}, "must be a number"),
        ({"coefficients": {"x": 1}, "categories": {"x": {}}}, "in both"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        load_model(content if isinstance(content, bytes) else json.dumps(LINEAR | content).encode())


@pytest.mark.parametrize(
    ("estimator", "table"),
    [
        (RandomForestRegressor(3), NUMBERS),
        (GradientBoostingRegressor(n_estimators=3), NUMBERS),
        (HistGradientBoostingRegressor(max_iter=3), TABLE.astype({"text": "category"})),
        (GridSearchCV(Ridge(), {"alpha": [1, 2]}), NUMBERS),
        (encoding_pipeline(), TABLE),
        (make_pipeline(DictVectorizer(), Ridge()), TABLE.to_dict("records")),
    ],
)
def test_estimators_answer_as_they_do_directly(estimator, table):
    data = skops.io.dumps(estimator.fit(table, TARGET), compression=zipfile.ZIP_DEFLATED)
    rows = TABLE[TABLE.columns[::-1]].to_dict("records")
    assert answers(data, rows) == pytest.approx(estimator.predict(table), abs=1e-12)


def test_odd_rows_get_the_same_answer_alone_and_together():
    pipeline = encoding_pipeline().fit(TABLE, TARGET)
    good = {"a": 1, "b": 2.5, "text": "x", "gate": 1}
    changes = [{}, {"text": None}, {"text": 5}, {"a": None}, {"a": "no"}, {"b": [1]}, {"gate": "?"}]
    rows, data = [good | change for change in changes], skops.io.dumps(pipeline)
    together = answers(data, rows)
    assert together == pytest.approx(answers(data, rows, size=1), abs=1e-12)
    assert together[:4] == pytest.approx(pipeline.predict(pd.DataFrame(rows[:4])))
    assert together[4:6] == [None, None]


def test_estimators_that_cannot_be_hosted():
    strange = Ridge().fit(NUMBERS, TARGET)
    strange.note = Fraction(1, 2)
    for estimator, cause in [
        (strange, "not trusted: fractions.Fraction"),
        (Ridge(), "not a fitted regressor"),
        ([1], "not a fitted regressor"),
        (LogisticRegression().fit(NUMBERS, TARGET > 2), "not a fitted regressor"),
        (Ridge().fit(NUMBERS.to_numpy(), TARGET), "no feature_names_in_"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_model(skops.io.dumps(estimator))


@pytest.mark.parametrize(("side", "node", "feature"), [(0, 10**6, 0), (1, 0, 0), (0, 1, 2)])
def test_a_damaged_tree_is_refused(side, node, feature):
    forest = GradientBoostingRegressor(n_estimators=2).fit(NUMBERS, TARGET)
    tree = forest.estimators_[1, 0].tree_
    (tree.children_left, tree.children_right)[side][0], tree.feature[0] = node, feature
    boosted = HistGradientBoostingRegressor(max_iter=2).fit(NUMBERS, TARGET)
    root = boosted._predictors[1][0].nodes[0]
    root[("left", "right")[side]], root["feature_idx"] = node, feature
    for estimator in (forest, boosted):
        with pytest.raises(InputError, match="does not exist"):
            load_model(skops.io.dumps(estimator))


def test_sizes_are_limited(monkeypatch):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as target:
        target.writestr("schema.json", bytes(100_001))
    monkeypatch.setattr(estimator_files, "MAX_UNZIPPED_BYTES", 100_000)
    monkeypatch.setattr(model_files, "MAX_MODEL_BYTES", 1_000)
    with pytest.raises(InputError, match="unzips to 100,001 bytes"):
        load_model(archive.getvalue())
    with pytest.raises(InputError, match="has 1,001 bytes"):
        load_model(bytes(1_001))


def test_nothing_is_unpickled_without_the_right_signature(monkeypatch):
    data = dump_learner(linear_model.LinearRegression())
    monkeypatch.setattr(pickle, "loads", lambda _: pytest.fail("it was unpickled"))
    for changed in (data[:-1], data + b".", data[:30], data.replace(b"river", b"rivet")):
        with pytest.raises(InputError, match="signature does not match"):
            load_model(changed)
    for key, cause in [("x" * 32, "does not match"), ("k" * 31, "too short"), ("", "not set")]:
        monkeypatch.setenv("STREAMCONF_SIGNING_KEY", key)
        with pytest.raises((InputError, SettingsError), match=cause):
            load_model(data)


def test_the_sign_command(tmp_path, monkeypatch):
    source, out = tmp_path / "in.pickle", tmp_path / "out.river"
    monkeypatch.setattr(sys, "argv", ["streamconf", "sign", str(source), "--out", str(out)])
    source.write_bytes(pickle.dumps(preprocessing.StandardScaler() | linear_model.Perceptron()))
    with pytest.raises(SystemExit, match=r"must be a river regressor.* not Perceptron"):
        main()
    assert not out.exists()
    source.write_bytes(pickle.dumps(linear_model.LinearRegression(intercept_init=5)))
    with pytest.raises(SystemExit, match=r"^0$"):
        main()
    assert answers(out.read_bytes(), [{"a": 1}]) == [5]


def test_extras_are_needed_only_by_their_models(monkeypatch):
    program = (
        "import sys; from streamconf_connectors.hosting import *;"
        "Host(1).add('m', dump_linear(0, {})); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"skops", "pandas", "river", "sklearn"} & set(loaded)
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(SettingsError, match="'sklearn' extra"):
        load_model(b"PK\x03\x04")
