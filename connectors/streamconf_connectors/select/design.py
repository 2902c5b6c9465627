"""From features to a matrix of numbers, and from its coefficients to a model file."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf_connectors.hosting.linear import LinearModel, dump_linear
from streamconf_connectors.select.sample import Categories, Sample, require_size

_FEWEST_OF_A_CATEGORY = 5
_MAX_TERMS = 2_500


class Coding(NamedTuple):
    """A row of `table` for each code. Missing, rare and unseen values get zeros, as when hosted."""

    kept: list[int]
    table: Floats


@dataclass(frozen=True)
class ModelMatrix:
    """Learned from the rows for fitting alone."""

    sample: Sample
    medians: dict[str, float]
    codings: dict[str, Coding]
    left_out: dict[str, str]

    @cached_property
    def term_features(self) -> np.ndarray:
        """The feature behind each column of the matrix."""
        coded = (name for name, coding in self.codings.items() for _ in coding.table.T)
        return np.array([*self.medians, *coded], object)

    def matrix(self, rows: slice) -> Floats:
        matrix = np.empty((len(self.sample.actuals[rows]), len(self.term_features)), order="F")
        columns = iter(matrix.T)
        for name, median in self.medians.items():
            next(columns)[:] = _filled(self.sample.numbers[name][rows], median)
        for name, coding in self.codings.items():
            codes = self.sample.categories[name].codes[rows].astype(np.intp)
            for values in coding.table.T:
                values.take(codes, out=next(columns), mode="clip")  # the default mode buffers
        return matrix

    def model_file(self, intercept: float, coefficients: Floats) -> bytes:
        """With only the features that count, so that records need no others."""
        terms = self.term_features
        own = {name: coefficients[terms == name] for name in terms[coefficients != 0]}
        slopes = {name: own[name][0] for name in self.medians if name in own}
        effects = {
            name: {self.sample.categories[name].labels[n]: table[n] @ own[name] for n in kept}
            for name, (kept, table) in self.codings.items()
            if name in own
        }
        fill = {name: self.medians[name] for name in slopes} | dict.fromkeys(effects, "")
        return dump_linear(intercept, slopes, effects, fill)


def make_model_matrix(sample: Sample, rows: slice, max_categories: int) -> ModelMatrix:
    medians, codings, left_out = {}, {}, dict(sample.left_out)
    for name, values in sample.numbers.items():
        present = values[rows][~np.isnan(values[rows])]
        if len(present) and present.min() < present.max():
            medians[name] = float(np.median(present))
        else:
            left_out[name] = "has only one value" if len(present) else "is empty"
    for name, categories in sample.categories.items():
        coding = _coding(categories, rows, max_categories)
        if coding.table.shape[1]:
            codings[name] = coding
        else:
            left_out[name] = f"has no two categories with {_FEWEST_OF_A_CATEGORY} rows each"
    design = ModelMatrix(sample, medians, codings, dict(sorted(left_out.items())))
    terms = len(design.term_features)
    if not terms:
        reasons = "".join(f"; {name!r} {why}" for name, why in list(left_out.items())[:20])
        raise InputError(f"no column can be a feature{reasons}")
    if terms > _MAX_TERMS:
        raise InputError(
            f"the features make {terms:,} terms, and the limit is {_MAX_TERMS:,}: "
            "give fewer features or --max-categories"
        )
    require_size(len(sample.actuals), terms)
    return design


def predict(model: LinearModel, sample: Sample, rows: slice) -> Floats:
    """The hosted model's own sums in its own order, so that every bit agrees."""
    total = np.full(len(sample.actuals[rows]), model.intercept)
    for name, coefficient in model.coefficients.items():
        total += coefficient * _filled(sample.numbers[name][rows], float(model.fill[name]))
    for name, effects in model.categories.items():
        labels, codes = sample.categories[name]
        total += np.array([*(effects.get(label, 0.0) for label in labels), 0.0])[codes[rows]]
    return total


def _filled(values: Floats, fill: float) -> Floats:
    return np.where(np.isnan(values), fill, values)


def _coding(categories: Categories, rows: slice, most: int) -> Coding:
    """Each category against the commonest. The others are one more, or if few, an average one."""
    counts = np.bincount(categories.codes[rows], minlength=len(categories.labels) + 1)
    commonest = np.argsort(-counts[:-1], kind="stable")[:most]
    kept = commonest[counts[commonest] >= _FEWEST_OF_A_CATEGORY]
    has_others = counts.sum() - counts[kept].sum() >= _FEWEST_OF_A_CATEGORY
    indicators = np.eye(len(kept) + has_others)[:, 1:]
    table = np.zeros((len(counts), indicators.shape[1]))
    if table.size:
        others = indicators[-1] if has_others else np.average(indicators, 0, counts[kept])
        table[kept] = indicators[: len(kept)] - others
    return Coding(sorted(kept.tolist()), table)
