import doctest
import re
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as sql

from spark_logs import COLUMNS, MODELS, SETTINGS, collected, records_of, replayed, sales_log
from streamconf.errors import InputError, SettingsError
from streamconf.monitor import MonitorSettings, key_text
from streamconf_connectors import spark as package
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.spark import alerts, intervals, monitor, shard
from streamconf_connectors.spark.events import event_rows

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


def shuffled_file(rows, path):
    path.parent.mkdir(exist_ok=True)
    rows.sample(frac=1, random_state=0).to_parquet(path, index=False, coerce_timestamps="us")
    return str(path)


def assert_same(found, expected):
    for kind, records in expected.items():
        assert len(found[kind]) == len(records), kind
        for ours, theirs in zip(found[kind], records, strict=True):
            assert ours == theirs


def test_a_table_with_bad_rows_equals_replay(spark, tmp_path):
    log = sales_log().astype({"order id": "string"}).assign(line=lambda rows: rows.index)
    log.loc[10, MODELS], log.loc[11, "spread"], log.loc[12, "région"] = None, 0, "x" * 600
    log.loc[13, "made.at"] = log.loc[14, "known at"] = log.loc[15, "order id"] = None
    # Repeats of a row with a label, of one without, and of one that was rejected.
    log.loc[[500, 501, 502], "order id"] = ["2", "18", "11"]
    expected = replayed(log, tmp_path, **COLUMNS, **SETTINGS)
    assert expected["alerts"]
    assert {each["model"] for each in expected["intervals"]} == set(MODELS)
    assert len({each[1:] for each in expected["rejections"]}) == 7

    table = spark.read.parquet(shuffled_file(log, tmp_path / "table.parquet"))
    results = monitor(table, **COLUMNS, order="line", **SETTINGS).persist()
    assert_same(collected(results), expected)


def test_each_shard_equals_a_replay_of_its_keys(spark, tmp_path):
    log = sales_log(900).assign(low=lambda rows: rows[MODELS[1]] - rows["spread"])
    log["high"], log["made.at"] = log["low"] + 3, log["made.at"].dt.tz_localize("UTC")
    options = {"id": "order id", "time": "made.at", "prediction": MODELS[1], "actual": "y"}
    options |= {"key": "région", "quantiles": ("low", "high"), "delay": "5m"}
    table = spark.read.parquet(shuffled_file(log, tmp_path / "table.parquet"))
    results = monitor(table, shards=2, **options).persist()
    shard_of = dict(results.select("key", "shard").distinct().collect())
    shards = [shard_of[key_text(key) if isinstance(key, str) else None] for key in log["région"]]
    for number in (0, 1):
        expected = replayed(log[np.equal(shards, number)], tmp_path / str(number), **options)
        found = intervals(results).where(sql.col("shard") == number)
        assert_same({"intervals": records_of(found)}, {"intervals": expected["intervals"]})


class Stream:
    """Predictions and labels in one folder. Each file is a micro-batch, each run a restart."""

    def __init__(self, spark, folder, log):
        self.spark, self.folder, self.files = spark, folder, 0
        predictions = log.assign(is_label=False, at=log["made.at"], y=np.nan)
        labels = log.dropna(subset="y").assign(is_label=True, at=log["known at"])
        self.events = pd.concat([predictions, labels]).sort_values(["at", "is_label", "order id"])

    def add(self, start, stop):
        self.files += 1
        shuffled_file(self.events[start:stop], self.folder / "in" / f"{self.files}.parquet")

    def run(self, **changes):
        source, sink = str(self.folder / "in"), str(self.folder / "out")
        events = self.spark.readStream.schema(self.spark.read.parquet(source).schema)
        events = events.option("maxFilesPerTrigger", 1).parquet(source)
        both = events.where("NOT is_label"), events.where("is_label")
        writer = monitor(*both, **COLUMNS | SETTINGS | changes).writeStream
        writer = writer.option("checkpointLocation", str(self.folder / "checkpoint"))
        writer.trigger(availableNow=True).start(sink, format="parquet").awaitTermination()
        return self.spark.read.parquet(sink)


def test_a_stream_equals_replay_across_restarts(spark, tmp_path):
    log = sales_log()
    expected = replayed(log, tmp_path / "replay", **COLUMNS, **SETTINGS)
    assert all(expected.values())

    stream = Stream(spark, tmp_path, log)
    stream.add(0, 3100)
    stream.run()
    stream.add(3100, -101)
    for name, old, new in (("window", 100, 200), ("shards", 1, 2)):
        refusal = f"made with {name} {old}, and cannot take {new}. Set it back"
        with pytest.raises(StreamingQueryException, match=refusal):
            stream.run(**{name: new})
    stream.add(-101, None)
    assert_same(collected(stream.run()), expected)

    # Events older than all the rest are still taken, and a new model can be pinned.
    stream.events["order id"] += len(log)
    stream.add(0, 1)
    results = stream.run(prediction=[*MODELS, "spread"], pin="spread")
    last = intervals(results).orderBy(sql.desc("sequence")).first()
    assert (last.id, last.model) == (str(stream.events["order id"].iloc[0]), "spread")
    assert last.sequence == len(stream.events)


def test_a_long_micro_batch_and_a_state_too_large(monkeypatch):
    count = 2 * shard.CHUNK_EVENTS + 1
    numbers = np.arange(count)
    events = pd.DataFrame({"id": numbers.astype(str), "time": -numbers, "prediction_0": numbers})
    events = events.assign(key="[]", is_label=False, actual=np.nan, rank_text="")
    events = events.assign(rank=0, fingerprint=0, shard=0, moment=-numbers, phase=2, target_time=0)
    runner = shard.ShardRunner(LogColumns(prediction=["p"], actual="y"), MonitorSettings(), 1)
    state = Mock(exists=False)
    results = pd.concat(runner.run_micro_batch((0,), [events[:5], events[5:]], state))
    answers = results[results["kind"] == "interval"]
    assert answers["prediction"].tolist() == numbers[::-1].tolist()
    assert answers["sequence"].tolist() == numbers.tolist()

    monkeypatch.setattr(shard, "MAX_SNAPSHOT_BYTES", 100)
    with pytest.raises(SettingsError, match="more shards"):
        list(runner.run_micro_batch((0,), [events[:5]], state))
    state.update.assert_called_once()


def test_labels_in_a_table_of_their_own(spark):
    """With dates against milliseconds, and integer ids against text."""
    predictions = spark.sql("""FROM VALUES (1, DATE '1970-01-02', 10), (2, DATE '1970-01-03', 20),
        (3, DATE '1970-01-04', 30) AS predictions (id, t, p)""")
    labels = spark.sql(f"""FROM VALUES ('1', 172800000, 12), ('1', 172800001, 12),
        ('2', {2**62}, 0), ('3', 0, NULL), (NULL, 0, 0) AS labels (id, t, y)""")
    columns = {"id": "id", "time": "t", "prediction": "p", "actual": "y"}
    results = monitor(predictions, labels, **columns, method="split", confidence_level=0.5)
    found = collected(results.persist())
    assert [each["upper"] for each in found["intervals"]] == [np.inf, np.inf, 32]
    reasons = [("", "bad_id"), ("1", "repeated_label"), ("2", "bad_time"), ("3", "bad_number")]
    assert found["rejections"] == [(*each, "label") for each in reasons]


PANEL = {"key": "store", "time": "cutoff", "target_time": "day", "prediction": "p", "actual": "y"}


def panel():
    days = pd.date_range("2024-01-01", periods=40, tz="UTC")
    actuals = pd.DataFrame([(s, day) for day in days for s in "ab"], columns=["store", "day"])
    actuals["y"] = np.random.default_rng(0).normal(size=len(actuals))
    horizons = (actuals.assign(cutoff=actuals["day"] - pd.Timedelta(days=h)) for h in (0, 1, 2))
    return pd.concat(horizons).drop(columns="y").assign(p=0.0), actuals


def test_actuals_in_the_forecasts_in_a_table_or_in_a_stream_give_the_same(spark, tmp_path):
    forecasts, actuals = panel()
    frames = [spark.createDataFrame(each) for each in (forecasts, actuals)]
    expected = collected(monitor(*frames, **PANEL, method="split").persist())
    assert {each["horizon"] for each in expected["intervals"]} == {"P0D", "P1D", "P2D"}
    assert np.isfinite(expected["intervals"][-1]["upper"])
    joined = spark.createDataFrame(forecasts.merge(actuals))
    assert collected(monitor(joined, **PANEL, method="split").persist()) == expected

    for name, frame in zip("fa", frames, strict=True):
        frame.write.parquet(str(tmp_path / name))
    streams = (
        spark.readStream.schema(frame.schema).parquet(str(tmp_path / name))
        for name, frame in zip("fa", frames, strict=True)
    )
    writer = monitor(*streams, **PANEL, method="split").writeStream.trigger(availableNow=True)
    writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
    writer.start(str(tmp_path / "out"), format="parquet").awaitTermination()
    assert collected(spark.read.parquet(str(tmp_path / "out"))) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f, a: (pd.concat([f, f[3:4]]), a),
            "repeated: 2 rows have store 'b', cutoff '2024-01-02.*', day '2024-01-02",
        ),
        (
            lambda f, a: (f, pd.concat([a, a[2:3].assign(y=7.0)])),
            "disagree: store 'a', day '2024-01-02.* and 7.0.*label_time",
        ),
        (lambda f, a: (f, a.assign(store=a["store"].str.upper())), "spelled.*store 'a'.*store 'A'"),
        (
            lambda f, a: (f, a.assign(day=a["day"] + pd.Timedelta(hours=5))),
            "time zone .* by 5:00:00.*day '2024-01-01 05:00",
        ),
    ],
)
def test_tables_that_do_not_fit_stop_with_an_example(spark, change, message):
    with pytest.raises(InputError, match=message):
        monitor(*map(spark.createDataFrame, change(*panel())), **PANEL)


@pytest.fixture(scope="module")
def table(spark):
    return spark.sql("SELECT 1 id, 0 t, 1.5 p, 2 y, 'a' text, array(1) list, 1 twin, 2 twin")


PLAIN = {"id": "id", "time": "t", "prediction": "p", "actual": "y"}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"actual": "Y"}, InputError, "no column 'Y'. They have 'id', 't', 'p'"),
        ({"actual": "twin"}, InputError, "2 columns named 'twin'"),
        ({"prediction": "text"}, InputError, "'text' .* must hold numbers, not string"),
        ({"time": "text"}, InputError, "must hold timestamps"),
        ({"id": "p"}, InputError, "must hold text or integers"),
        ({"key": "list"}, InputError, "must hold plain values"),
        ({"prediction": []}, SettingsError, "prediction takes 1 to 100 columns"),
        ({"prediction": ["p", "p"]}, SettingsError, "'p' is given twice"),
        ({"pin": "q"}, SettingsError, "'q', which is no prediction: 'p'"),
        ({"quantiles": "p"}, SettingsError, "two columns"),
        ({"served": "p"}, SettingsError, "served takes two columns"),
        ({"delay": "1h", "label_time": "t"}, SettingsError, "not both"),
        ({"delay": "91d", "max_wait": "90d"}, SettingsError, "longer than max_wait"),
        ({"delay": None}, SettingsError, "does not say when the actuals became known"),
        ({"id": None}, SettingsError, "give id or target_time"),
        ({"shards": 2}, SettingsError, "needs a key"),
        ({"shards": 0}, SettingsError, "shards must be from 1"),
        ({"partitions": 2}, SettingsError, "use shards"),
        ({"windw": 5}, SettingsError, "did you mean 'window'"),
    ],
)
def test_wrong_arguments_are_refused_before_any_job(table, changes, error, message):
    with pytest.raises(error, match=message):
        monitor(table, **PLAIN | {"delay": "0"} | changes)


def test_frames_that_do_not_fit_are_refused(spark, table, tmp_path):
    stream = spark.readStream.schema("id int, t long, p double, y double").parquet(str(tmp_path))
    with pytest.raises(SettingsError, match="a stream of their own"):
        monitor(stream, **PLAIN, delay="1h")
    with pytest.raises(SettingsError, match="a stream of their own"):
        monitor(stream, **PLAIN, target_time="t")
    assert monitor(stream, **PLAIN, delay="0").isStreaming
    with pytest.raises(InputError, match="both be streams"):
        monitor(stream, table, **PLAIN)
    with pytest.raises(SettingsError, match="give label_time, not delay"):
        monitor(table, table, **PLAIN, delay="1h")
    with pytest.raises(InputError, match="the labels have no column 'text'"):
        monitor(table, table.drop("text"), **PLAIN, key="text", shards=2)
    with pytest.raises(InputError, match="not the results"):
        alerts(table)


def test_every_exported_name_has_an_example_that_runs(spark):
    names = vars(package) | {"spark": spark, "sql": sql}
    for name in sorted(package.__all__, key=lambda name: name != "monitor"):
        example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, None)
        outcome = doctest.DocTestRunner().run(example, clear_globs=False)
        assert outcome.attempted
        assert not outcome.failed
        names = example.globs


def test_keys_stay_in_the_shards_that_checkpoints_have_them_in(spark):
    table = spark.sql(r"""FROM VALUES (1, 'a|b', 'c'), (2, 'a\\', NULL), (3, NULL, 'c'),
        (4, 'a', 'b') AS log (id, a, b) SELECT *, 0 t, 1.5 p, 2 y""")
    for key, texts in (
        ("a", ["a|b", "a\\", None, "a"]),
        (["a", "b"], [r"a\|b|c", r"a\\|", "|c", "a|b"]),
    ):
        hashes = (sql.pmod(sql.xxhash64(sql.lit(text).cast("string")), 997) for text in texts)
        events = event_rows(table, table, LogColumns(**PLAIN | {"key": list(key)}), "id", 997)
        found = events.where("is_label").orderBy("id").select("shard").collect()
        assert [each.shard for each in found] == list(table.select(*hashes).first())


def test_the_doc_prints_what_it_says(spark, tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    program = "\n".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    # Java cannot change its working directory.
    program = re.sub('"(?=(forecasts|labels|checkpoint|results)")', f'"{tmp_path}/', program)
    exec(program, {"spark": spark})
    promised = re.findall(r"^print\(.*\)  # (.*)$", program, re.MULTILINE)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


def test_rows_dated_1970_or_2099_are_rejected_and_leak_no_label(spark):
    days = np.arange(20_000, 20_030)
    days[20:23], days[25] = 10, 47_200
    columns = {"id": range(30), "time": days * 86_400_000, "forecast": 0.0, "sold": 1.0}
    frame, names = spark.createDataFrame(pd.DataFrame(columns)), {"id": "id", "time": "time"}
    results = monitor(frame, **names, prediction="forecast", actual="sold", delay="1h").persist()
    rejected = {(row.id, row.reason) for row in package.rejections(results).collect()}
    assert rejected == {(id_, "bad_time") for id_ in ("20", "21", "22", "25")}
    assert intervals(results).where("basis = 'warming_up' AND id < 9").count() == 9
