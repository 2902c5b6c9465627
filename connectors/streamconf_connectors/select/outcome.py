"""From a sample to the chosen model, by either method, and all that is said about it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError
from streamconf.inference.importance import FeatureSummary, excess_errors, summarise
from streamconf.monitor import Prediction, key_fields
from streamconf.selection.cvc import FEWEST_ROWS, MOST_MODELS_IN_TIME, cvc
from streamconf.selection.gcv.select import gcv_select
from streamconf.selection.paths import Moments, Standardised, lasso, ridge
from streamconf.times import as_datetime
from streamconf_connectors.hosting.candidate import digest_of
from streamconf_connectors.hosting.linear import LinearModel, load_linear
from streamconf_connectors.select.design import ModelMatrix, make_model_matrix, predict
from streamconf_connectors.select.job import SelectJob
from streamconf_connectors.select.sample import Sample

_MOST_TESTED = 50  # of a long path, those with the least estimated risk
MAX_HELD_OUT = 200_000
_FORMAT, _VERSION = "streamconf-selection", 1
_TOO_GOOD = 1e-4  # of the target's own spread
MOST_FEATURES = 50
_TIME_BLOCKS = 10  # few and long, so that neighbours hardly depend on each other


@dataclass(frozen=True)
class Choice:
    """Candidates run from simple to complex."""

    names: list[str]
    supports: Flags
    """Candidates by terms."""
    sizes: Floats
    """Terms besides the intercept; for ridge, degrees of freedom."""
    risks: Floats
    """Estimates of the squared error on new rows."""
    pvalues: Floats
    """NaN for a candidate that was not tested."""
    members: list[int]
    chosen: int
    intercept: float
    coefficients: Floats
    penalty: float = 0.0
    """That of a lasso or ridge fit. The other searches end in least squares."""


def choose_by_cvc(design: ModelMatrix, fitting: slice, job: SelectJob) -> Choice:
    from streamconf.sklearn.path import PathCVC  # scikit-learn takes a second to import

    sample = design.sample
    fit = PathCVC(
        job.search_name, max_steps=MOST_MODELS_IN_TIME - 1, alpha=job.alpha, seed=job.seed
    )
    times = None if sample.times is None else sample.times[fitting]
    fit.fit(design.matrix(fitting), sample.actuals[fitting], times)
    return Choice(
        fit.candidates_,
        fit.coef_path_ != 0,
        fit.complexities_,
        fit.result_.mean_losses,
        fit.result_.pvalues,
        fit.result_.members.tolist(),
        fit.best_index_,
        fit.intercept_,
        fit.coef_,
        float(fit.grid_[fit.best_index_]) if job.search_name in ("lasso", "ridge") else 0.0,
    )


def choose_by_gcv(design: ModelMatrix, fitting: slice, held_out: slice, job: SelectJob) -> Choice:
    """GCV has no test of its own. The held-out rows give the set, but not the choice."""
    sample = design.sample
    matrix, actuals = design.matrix(fitting), sample.actuals[fitting]
    fit = gcv_select(matrix, actuals, design.term_features, job.search_name)
    supports = np.array([step.support for step in fit.path])
    risks = np.array([step.risk for step in fit.path])
    chosen = int((supports == fit.support).all(axis=1).argmax())
    pvalues, members = np.full(len(risks), np.nan), []
    if len(sample.actuals[held_out]) >= FEWEST_ROWS:
        tested = np.union1d(np.argsort(risks, kind="stable")[:_MOST_TESTED], [chosen])
        slopes, intercepts = _least_squares(matrix, actuals, supports[tested])
        errors = design.matrix(held_out) @ slopes.T + intercepts - sample.actuals[held_out, None]
        result = cvc(errors**2, job.alpha, seed=job.seed, time_ordered=sample.times is not None)
        pvalues[tested], members = result.pvalues, tested[result.members].tolist()
    sizes = np.array([step.parameters - 1.0 for step in fit.path])
    names = [f"step={step}" for step in range(len(risks))]
    return Choice(names, supports, sizes, risks, pvalues, members, chosen, fit.intercept, fit.coef)


def _least_squares(matrix: Floats, actuals: Floats, supports: Flags) -> tuple[Floats, Floats]:
    problem = Standardised(Moments.of(matrix, actuals, np.arange(len(actuals))))
    coefficients = np.zeros((len(supports), len(problem.gram)))
    for row, used in zip(coefficients, supports[:, problem.kept], strict=True):
        gram = problem.gram[np.ix_(used, used)]
        row[used] = np.linalg.lstsq(gram, problem.correlations[used])[0]
    return problem.in_input_units(coefficients)


@dataclass(frozen=True)
class Outcome:
    job: SelectJob
    design: ModelMatrix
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
        return sorted(set(self.design.term_features[self.choice.supports[candidate]]))

    def calibration_records(self) -> list[Prediction]:
        """The held-out rows, oldest first, for a warm start."""
        name, fields = self.name, [each[self.fitted_rows :] for each in self.sample.keys]
        keys: Iterable[Any] = zip(*fields, strict=True) if fields else [None] * len(self.actuals)
        if len(fields) == 1:  # from Kafka, that is the text of the record's whole key
            keys = fields[0] if self.job.file else (text and key_fields(text) for text in fields[0])
        rows = zip(keys, self.predictions.tolist(), self.actuals.tolist(), strict=True)
        return [
            Prediction(row, key=key, actual=actual, predictions={name: value})
            for row, (key, value, actual) in enumerate(rows)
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
    design = make_model_matrix(sample, fitting, job.max_categories)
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


def measure_importance(
    design: ModelMatrix, choice: Choice, fitted_rows: int, job: SelectJob
) -> list[FeatureSummary]:
    """The chosen features, most important first, each left out and judged on the held-out rows.

    Swapping halves, as `loco` does, would judge features on the rows that chose them, and would
    predict the past from the future.
    """
    used = choice.coefficients != 0
    if not used.any():
        return []
    fitting, held_out = slice(fitted_rows), slice(fitted_rows, None)
    terms, slopes = design.term_features[used], choice.coefficients[used]
    actuals = design.sample.actuals
    moments = Moments.of(design.matrix(fitting)[:, used], actuals[fitting], np.arange(fitted_rows))
    features = _most_influential(terms, slopes, moments)
    matrix = design.matrix(held_out)[:, used]
    refits = (_refit(moments, terms != name, choice.penalty, job.search_name) for name in features)
    reduced = np.column_stack([matrix @ slope + intercept for slope, intercept in refits])
    excess = excess_errors(actuals[held_out], matrix @ slopes + choice.intercept, reduced)

    rows = np.arange(len(excess))
    units = rows if design.sample.times is None else rows * _TIME_BLOCKS // len(rows)
    summary = summarise(features, excess, [rows], units, "mean", 1 - job.alpha)
    return sorted(summary, key=lambda each: -each.estimate)


def _most_influential(terms: np.ndarray, slopes: Floats, moments: Moments) -> list[str]:
    """By the variance that each adds to the fit. The held-out rows must have no say in this."""

    def variance(name: str) -> float:
        own = np.flatnonzero(terms == name)
        return float(slopes[own] @ moments.products[np.ix_(own, own)] @ slopes[own])

    return sorted(dict.fromkeys(terms), key=variance, reverse=True)[:MOST_FEATURES]


def _refit(moments: Moments, kept: Flags, penalty: float, search: str) -> tuple[Floats, float]:
    """Slopes and intercept, by the chosen model's own kind of fit."""
    places = np.flatnonzero([*kept, True])  # the target comes last
    products = moments.products[np.ix_(places, places)]
    problem = Standardised(Moments(moments.rows, moments.means[places], products))
    fit = lasso if search == "lasso" else ridge  # with no penalty, least squares
    found, intercepts = problem.in_input_units(fit(problem, np.array([penalty])))
    slopes = np.zeros(len(kept))
    slopes[kept] = found[0]
    return slopes, float(intercepts[0])
