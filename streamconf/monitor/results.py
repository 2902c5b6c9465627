"""`Results`: what a `Monitor` made of some events. The one home of the output fields."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamconf.arrays import Records, Rows
from streamconf.errors import InputError
from streamconf.monitor.events import Basis, Bounds, Events, Served, Status
from streamconf.monitor.outcomes import Answer, Outcome
from streamconf.monitor.records import (
    Band,
    IntervalRecord,
    Notice,
    Output,
    Rejection,
    ShardReport,
)
from streamconf.structs import Array
from streamconf.times import NO_TIME, as_datetime, horizon_text

_BASES = Basis.names()
_BAND_FIELDS = ("lower", "upper", "basis")
_PAIR = np.dtype([("row", np.intp), ("id", "V16"), ("actual", float)])


@dataclass(slots=True)
class Results:
    """Intervals, rejections, notices and matched pairs. A row is an event's number.

    >>> from streamconf import Monitor
    >>> events = Events.from_columns(
    ...     id=[1, 2], predictions={"forest": [10.0, 20.0]}, actual=[12.0, None])
    >>> results = Monitor(0.5, "split").run(events)
    >>> results.intervals()["upper"].tolist(), results.pairs["row"].tolist()
    ([inf, 22.0], [0])
    """

    events: Events
    levels: tuple[float, ...]
    answers: Array[Answer]
    bounds: Array[Array[Bounds]]  # by event and level
    outcomes: Array[Outcome]
    notices: list[tuple[int, Notice]]
    """Alerts and model sets, each with the row that caused it."""
    shard_reports: list[ShardReport]

    @property
    def statuses(self) -> Records:
        """A `Status` for each event."""
        return np.ascontiguousarray(self.answers["status"])

    @property
    def answered(self) -> Rows:
        """The rows of the predictions that were accepted."""
        return np.flatnonzero(self.events.rows["is_prediction"] & (self.statuses == 0))

    @property
    def rejected(self) -> Rows:
        return np.flatnonzero(self.statuses)

    @property
    def served(self) -> Served:
        """For the `answered` rows."""
        rows = self.answered
        models = np.array(self.events.models, object)[self.answers["model"][rows]].tolist()
        return Served(models, *(self.bounds[field][rows] for field in Served._fields[1:]))

    @property
    def pairs(self) -> Records:
        """Each prediction that met its label: the `row` at which, its `id` digest, the `actual`."""
        pairs = self.outcomes[self.outcomes["is_pair"]]
        return np.rec.fromarrays([pairs["row"], pairs["id"].view("V16"), pairs["actual"]], _PAIR)

    @staticmethod
    def interval_fields(levels: Sequence[float]) -> list[str]:
        """The names of `intervals`, in order."""
        bands = [f"{field}_{level}" for level in levels for field in _BAND_FIELDS]
        return ["model", "prediction", "lower", "upper", "basis", *bands * (len(levels) > 1)]

    def intervals(self, as_codes: bool = False) -> dict[str, Records]:
        """Columns for the `answered` rows. Codes point into `events.models` and `Basis`."""
        rows = self.answered
        model, bounds = self.answers["model"][rows], self.bounds
        prediction = self.events.forecasts["prediction"][rows, model]
        bands = [level[field][rows] for level in bounds.T for field in _BAND_FIELDS]
        if not as_codes:
            model = np.array(self.events.models, object)[model]
            bases = np.array(_BASES, object)
            bands = [band if band.dtype == float else bases[band] for band in bands]
        columns = [model, prediction, *bands[: len(_BAND_FIELDS)], *bands]
        return dict(zip(self.interval_fields(self.levels), columns, strict=False))

    def keys(self, rows: Rows) -> Records:
        """The text of each row's key. A label that came by id has none."""
        events = self.events.rows
        codes = np.where(
            (events["is_prediction"] | events["is_for_moment"])[rows], events["key"][rows], -1
        )
        texts: Records = np.array([*self.events.keys, None], object)[codes]
        return texts

    def times(self, rows: Rows) -> Records:
        """In epoch milliseconds, or `NO_TIME`."""
        return np.asarray(self.events.rows["time"][rows])

    def target_times(self, rows: Rows) -> Records:
        return np.asarray(self.events.rows["target_time"][rows])

    def horizons(self, rows: Rows) -> Records:
        """As ISO 8601 durations, or None."""
        times = zip(self.times(rows).tolist(), self.target_times(rows).tolist(), strict=True)
        return np.array([horizon_text(*pair) for pair in times], object)

    def records(self) -> list[Output]:
        """As `Monitor.process` gives them, for events that were made from records."""
        [rows] = np.logical_or(self.events.rows["is_prediction"], self.answers["status"]).nonzero()
        outputs = self._answers(rows) if len(rows) else []
        for row, notice in reversed(self.notices):
            outputs.insert(int(np.searchsorted(rows, row, "right")), notice)
        outputs += self.shard_reports
        return outputs

    def _answers(self, rows: Rows) -> list[Output]:
        events, records, levels = self.events, self.events.records, self.levels
        if records is None:
            raise InputError("these events were not made from records: use `intervals`")
        served, first = self.answers["model"][rows], self.bounds[:, 0]
        columns = (
            rows,
            self.answers["status"][rows],
            events.rows["key"][rows],
            events.rows["time"][rows],
            events.rows["target_time"][rows],
            served,
            events.forecasts["prediction"][rows, served],
            first["lower"][rows],
            first["upper"][rows],
            first["basis"][rows],
        )
        keys, models, has_bands = events.keys, events.models, len(levels) > 1
        return [
            Rejection(Status(status).reason, Status(status).detail, records[row])
            if status
            else IntervalRecord(
                records[row].id,
                keys[key],
                as_datetime(time),
                models[model],
                prediction,
                lower,
                upper,
                levels[0],
                _BASES[basis],
                self._bands(row) if has_bands else (),
                as_datetime(target) if target != NO_TIME else None,
                horizon_text(time, target) if target != NO_TIME else None,
            )
            for row, status, key, time, target, model, prediction, lower, upper, basis in zip(
                *map(np.ndarray.tolist, columns), strict=True
            )
        ]

    def _bands(self, row: int) -> tuple[Band, ...]:
        bounds = zip(self.levels, self.bounds[row].tolist(), strict=True)
        return tuple(Band(level, low, up, _BASES[basis]) for level, (low, up, basis, *_) in bounds)
