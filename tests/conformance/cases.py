"""The logs that every interface must answer alike. To add one, write a function with `@case`."""

from dataclasses import dataclass, field

import numpy as np

from streamconf import Label, Prediction

START, MINUTE, DAY = 1_700_000_000_000, 60_000, 86_400_000
CASES = {}


@dataclass
class Row:
    id: str | None
    time: int | None
    """None is a time that cannot be read."""
    label_time: int | None
    predictions: dict
    actual: float | None
    key: tuple = ()
    scale: float | None = None
    quantiles: tuple | None = None
    served: tuple | None = None
    rejected: tuple | None = None
    """What must be turned away, `row` or `label`, and the reason."""
    target_time: int | None = None
    features: dict | None = None

    @property
    def is_answered(self):
        return not self.rejected or self.rejected[0] == "label"


@dataclass
class Actual:
    """A row of a second table."""

    key: tuple
    target_time: int
    actual: float
    label_time: int | None = None
    rejected = None


@dataclass
class Case:
    rows: list
    settings: dict = field(default_factory=dict)
    key_texts: dict = field(default_factory=lambda: {(): None})
    alerts: set = field(default_factory=set)
    """Those that must fire."""
    champions: tuple = ("m",)
    """The models that must serve."""
    actuals: list = field(default_factory=list)

    def __post_init__(self):
        self.settings = {"method": "split", "window": 30, "confidence_level": [0.8]} | self.settings

    @property
    def fits_a_table(self):
        """A job over a table holds back a label that is dated before its prediction."""
        is_early = any(row.label_time and row.label_time < (row.time or 0) for row in self.rows)
        return len({len(row.key) for row in self.rows}) == 1 and not is_early

    def arrivals(self):
        """Each row and whether it is its label that comes. A bad row's label is never sent."""
        events = [
            (row.time or 0, 0 if row.target_time and row.target_time == row.time else 2, row)
            for row in self.rows
        ]
        events += [(each.label_time or each.target_time, 1, each) for each in self.actuals]
        events += [
            (row.label_time or 0, 3, row)
            for row in self.rows
            if row.is_answered and row.actual is not None
        ]
        return [(row, rank in (1, 3)) for _, rank, row in sorted(events, key=lambda e: e[:2])]

    def records(self):
        return [
            Label(None, row.actual, row.label_time, row.key[0], row.target_time)
            if isinstance(row, Actual)
            else Label(row.id, row.actual, row.label_time or "never")
            if is_label
            else Prediction(
                row.id,
                key=row.key[0] if len(row.key) == 1 else row.key or None,
                time=row.time or "never",
                predictions=row.predictions,
                scale=row.scale,
                quantiles=row.quantiles,
                served=row.served,
                features=row.features,
                target_time=row.target_time,
            )
            for row, is_label in self.arrivals()
        ]


def case(make):
    CASES[make.__name__] = make(np.random.default_rng(0))


def plain_rows(rng, count, keys=((),), lateness=(0, 1, 7)):
    """Two rows a minute. Each key has errors of its own size, and a tenth of labels never come."""
    rows = []
    for n in range(count):
        time, which, value = START + n // 2 * MINUTE, rng.integers(len(keys)), rng.uniform(20, 80)
        actual = value + rng.normal(0, 1 + which) if n % 10 != 9 else None
        label_time = time + int(rng.choice(lateness)) * MINUTE
        rows.append(Row(f"r{n}", time, label_time, {"m": value}, actual, keys[which]))
    return rows


@case
def keys_of_one_field_with_late_labels(rng):
    texts = {("a|b",): r"a\|b", ("a",): "a", ("007",): "007", ("é",): "é", (None,): None}
    return Case(plain_rows(rng, 300, list(texts), lateness=(0, 0, 1, 40)), key_texts=texts)


@case
def labels_that_arrive_before_their_prediction(rng):
    """In a stream they really have. In a table their time is wrong, and they are held back."""
    return Case(plain_rows(rng, 300, lateness=(-3, 0, 1, 40)))


@case
def a_plain_key_beside_its_fields(rng):
    texts = {("a|b",): r"a\|b", ("a", "b"): "a|b"}
    return Case(plain_rows(rng, 100, list(texts)), key_texts=texts)


@case
def keys_of_several_fields_with_bad_rows_and_limits(rng):
    texts = {
        ("a", "b"): "a|b",
        ("a|b", None): r"a\|b|",
        ("a", "b|"): r"a|b\|",
        ("a\\", "b"): r"a\\|b",
        (None, None): "|",
    }
    rows = plain_rows(rng, 300, list(texts))
    for row in rows:
        row.scale = 1.0
    longest = ("k" * 255, "k" * 256)
    changes = [
        ({"id": ""}, "row", "bad_id"),
        ({"id": "i" * 1_025}, "row", "bad_id"),
        ({"time": None}, "row", "bad_time"),
        ({"key": ("k" * 256, "k" * 256)}, "row", "bad_key"),
        ({"key": ("|" * 256, "")}, "row", "bad_key"),
        ({"predictions": {"m": 1e200}}, "row", "bad_number"),
        ({"scale": 0.0}, "row", "bad_number"),
        ({"id": "", "scale": -1.0}, "row", "bad_id"),
        ({"id": "r0"}, "row", "repeated_prediction"),
        ({"id": "r9"}, "row", "repeated_prediction"),  # which has no label, and gains none
        ({"actual": 1e200}, "label", "bad_number"),
        ({"label_time": None}, "label", "bad_time"),
        ({"actual": 90.5}, "label", "outside_limits"),
        ({"actual": 14.5}, "label", "outside_limits"),
        ({"id": "r100"},),  # free, since the row that had it was rejected
        ({"id": "é" * 1_024, "key": longest},),
    ]
    rows[100].scale, rows[100].rejected = 0.0, ("row", "bad_number")
    for row in rows:
        row.actual = row.actual and min(max(row.actual, 15.0), 90.0)
    for row, (change, *rejected) in zip(rows[110::10], changes, strict=False):
        vars(row).update(change, rejected=tuple(rejected) or None)
    return Case(rows, {"minimum": 15, "maximum": 90}, texts | {longest: "|".join(longest)})


@case
def models_and_levels_with_a_scale(rng):
    rows = plain_rows(rng, 500)
    for n, row in enumerate(rows):
        good = row.predictions["m"]
        row.predictions = {"old": good + 6 * (n > 150), "new": good + rng.normal(0, 1)}
        row.predictions["old"] = None if n % 50 == 49 else row.predictions["old"]
        row.scale = rng.uniform(1, 2)
    settings = {"confidence_level": [0.8, 0.5], "model_window": 100}
    return Case(rows, settings, champions=("old", "new"))


@case
def quantiles_and_served_bounds_that_are_too_narrow(rng):
    """The engine's own intervals would cover, so only scoring as served can raise the alert."""
    rows = plain_rows(rng, 600)
    for n, row in enumerate(rows):
        value = row.predictions["m"]
        row.quantiles = value - rng.uniform(0, 1), value + rng.uniform(0, 1)
        if n > 200 and n % 5:
            row.served = value - 0.1, None if n % 7 == 0 else value + 0.1
    rows[50].served, rows[50].rejected = (2.0, 1.0), ("row", "bad_served")
    return Case(rows, alerts={"under_coverage"})


@case
def errors_that_grow_under_the_default_method(rng):
    rows = plain_rows(rng, 1_200, [("a",), ("b",)])
    for row in rows[900:]:
        row.actual = row.actual and row.actual + rng.normal(0, 30)
    settings = {"method": "adaptive", "window": 200}
    return Case(rows, settings, {("a",): "a", ("b",): "b"}, alerts={"error_growth"})


def two_tables(rng, horizons, **settings):
    """Daily forecasts of three series. The last days have no actual yet."""
    keys, days = [("a",), ("b",), ("c",)], [START + n * DAY for n in range(70)]
    rows = [
        Row(None, day, None, {"m": rng.normal()}, None, key, target_time=day + horizon * DAY)
        for day in days
        for horizon in horizons
        for key in keys
    ]
    actuals = [Actual(key, day, rng.normal(0, 3)) for day in days[min(horizons) :] for key in keys]
    return Case(rows, settings, {key: key[0] for key in keys}, actuals=actuals)


@case
def two_tables_with_several_horizons(rng):
    return two_tables(rng, (1, 2, 7))


@case
def horizon_zero(rng):
    return two_tables(rng, (0, 1))


def with_corrections(rng, made):
    """A fifth are wrong at first, and put right up to three days later."""
    for each in list(made.actuals):
        each.label_time = each.target_time + int(rng.integers(2)) * DAY
        if rng.random() < 0.2:
            known = each.label_time + int(rng.integers(1, 4)) * DAY
            made.actuals.append(Actual(each.key, each.target_time, each.actual, known))
            each.actual += 50
    return made


@case
def corrections(rng):
    return with_corrections(rng, two_tables(rng, (1, 3)))


@case
def corrections_under_the_default_method(rng):
    return with_corrections(rng, two_tables(rng, (1, 3), method="adaptive", window=200))


def with_features(rng, made, *names):
    """Errors grow with the load and in rain. A seventh of the values are missing."""
    for n, row in enumerate(made.rows):
        skies = ["sun", "rain", "7", *["hail"] * (n > len(made.rows) - 30)]
        values = {"load": rng.uniform(0, 3), "stops": int(rng.integers(4))}
        values |= {"sky": str(rng.choice(skies)), "holiday": bool(rng.random() < 0.2)}
        if row.actual is not None:
            row.actual += rng.normal(0, values["load"] + 4 * (values["sky"] == "rain"))
        row.features = {name: None if rng.random() < 1 / 7 else values[name] for name in names}
    made.settings |= {"method": "adaptive", "window": 200, "features": list(names)}
    return made


@case
def features_of_numbers_and_categories_with_missing_and_unseen_values(rng):
    made = Case(plain_rows(rng, 600, [("a",), ("b",)]), key_texts={("a",): "a", ("b",): "b"})
    return with_features(rng, made, "load", "sky", "stops", "holiday")


@case
def features_in_two_tables(rng):
    return with_features(rng, two_tables(rng, (1, 3)), "sky", "load")


@case
def counts_at_several_levels(rng):
    rows = plain_rows(rng, 400)
    for row in rows:
        row.predictions["m"] /= 10
        row.actual = row.actual and float(rng.poisson(row.predictions["m"]))
    settings = {"method": "adaptive", "window": 200, "confidence_level": [0.5, 0.95]}
    return Case(rows, settings | {"integer": True, "minimum": 0})
