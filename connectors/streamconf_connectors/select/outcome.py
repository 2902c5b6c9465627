"""From a sample to the chosen model, and all that is said about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.inference.importance import FeatureSummary
from streamconf.monitor.records import Prediction, key_text
from streamconf.times import as_datetime
from streamconf_connectors.hosting.candidate import digest_of
from streamconf_connectors.hosting.linear import LinearModel, load_linear
from streamconf_connectors.select.design import Design, make_design, predict
from streamconf_connectors.select.importance import measure_importance
from streamconf_connectors.select.job import SelectJob
from streamconf_connectors.select.sample import Sample
from streamconf_connectors.select.search import Choice, choose_by_cvc, choose_by_gcv

MAX_HELD_OUT = 200_000
_FORMAT, _VERSION = "streamconf-selection", 1
_TOO_GOOD = 1e-4  # of the target's own spread


@dataclass(frozen=True)
class Outcome:
    job: SelectJob
    design: Design
    choice: Choice
    file: bytes
    fitted_rows: int
    """The first so many of the sample. The rest are held out."""
    importance: list[FeatureSummary] | None
    """None unless it was asked for."""

    @property
    def sample(self) -> Sample:
        return self.design.sample

    @property
    def name(self) -> str:
        return f"{self.job.method}-{digest_of(self.file)[:12]}"

    @cached_property
    def model(self) -> LinearModel:
        return load_linear(self.file)

    @cached_property
    def predictions(self) -> Floats:
        return predict(self.model, self.sample, slice(self.fitted_rows, None))

    @property
    def actuals(self) -> Floats:
        return self.sample.actuals[self.fitted_rows :]

    @property
    def error(self) -> float:
        """The root mean square, on the held-out rows."""
        return _root_mean_square(self.predictions - self.actuals)

    @property
    def error_of_mean(self) -> float:
        return _root_mean_square(self.sample.actuals[: self.fitted_rows].mean() - self.actuals)

    def features_of(self, candidate: int) -> list[str]:
        return sorted(set(np.array(self.design.owners, object)[self.choice.supports[candidate]]))

    def history(self) -> list[Prediction]:
        """The held-out rows, oldest first, as a calibration."""
        name, fields = self.name, [each[self.fitted_rows :] for each in self.sample.keys]
        keys = fields[0] if len(fields) == 1 else list(zip(*fields, strict=True))
        pairs = zip(self.predictions.tolist(), self.actuals.tolist(), strict=True)
        return [
            Prediction(
                row,
                key=key_text(keys[row]) if fields else None,
                actual=actual,
                predictions={name: value},
            )
            for row, (value, actual) in enumerate(pairs)
        ]

    def warnings(self) -> Iterator[str]:
        choice = self.choice
        if not choice.coefficients.any():
            yield "No feature helps enough to be chosen: the model is a constant."
        elif self.error > self.error_of_mean:
            yield "On the held-out rows the model does worse than a constant."
        if self.error < _TOO_GOOD * self.error_of_mean:
            yield "The model is all but exact. If a feature gives the target away, --exclude it."
        if choice.members and choice.chosen not in choice.members:
            yield "On the held-out rows, another candidate does clearly better than the chosen one."

    def record(self) -> dict[str, Any]:
        """The content of selection.json. NaN is written as null."""
        choice, times = self.choice, self.sample.times
        candidates = [
            {
                "name": name,
                "size": float(choice.sizes[index]),
                "risk": float(choice.risks[index]),
                "pvalue": float(choice.pvalues[index]),
                "features": self.features_of(index),
            }
            for index, name in enumerate(choice.names)
        ]
        record = {
            "format": _FORMAT,
            "version": _VERSION,
            "model": self.name,
            "method": self.job.method,
            "search": self.job.search_name,
            "alpha": self.job.alpha,
            "seed": self.job.seed,
            "fitted_rows": self.fitted_rows,
            "held_out_rows": len(self.actuals),
            "held_out_rmse": self.error,
            "first_time": None if times is None else as_datetime(int(times[0])),
            "last_time": None if times is None else as_datetime(int(times[-1])),
            "skipped": self.sample.skipped,
            "left_out": self.design.left_out,
            "chosen": choice.names[choice.chosen],
            "members": [choice.names[index] for index in choice.members],
            "candidates": candidates,
        }
        if self.importance is not None:
            record["importance"] = [each._asdict() for each in self.importance]
        return record


def select_model(sample: Sample, job: SelectJob) -> Outcome:
    rows = len(sample.actuals)
    count = rows - min(math.ceil(job.holdout * rows), MAX_HELD_OUT)
    fitting, held_out = slice(count), slice(count, None)
    if not np.ptp(sample.actuals[fitting]):
        which = " but those held out" if np.ptp(sample.actuals) else ""
        raise InputError(
            f"the target {job.target_name!r} is {sample.actuals[0]:g} in every row{which}"
        )
    design = make_design(sample, fitting, job.max_categories)
    # The last bits of a sum depend on how many threads share it, and the model's name on those.
    with threadpool_limits(1):
        if job.method == "cvc":
            choice = choose_by_cvc(design, fitting, job)
        else:
            choice = choose_by_gcv(design, fitting, held_out, job)
        importance = measure_importance(design, choice, count, job) if job.importance else None
    file = design.model_file(choice.intercept, choice.coefficients)
    return Outcome(job, design, choice, file, count, importance)


def _root_mean_square(errors: Floats) -> float:
    return math.sqrt(np.mean(errors**2)) if len(errors) else math.nan
