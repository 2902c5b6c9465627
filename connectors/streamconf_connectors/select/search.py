"""Running either method, with one form for what it found."""

from dataclasses import dataclass

import numpy as np

from streamconf.arrays import Flags, Floats
from streamconf.selection.cvc import FEWEST_ROWS, MOST_MODELS_IN_TIME, cvc
from streamconf.selection.gcv.select import gcv_select
from streamconf.selection.paths_moments import Moments, Standardised
from streamconf.selection.result import CVCResult
from streamconf_connectors.select.design import Design
from streamconf_connectors.select.job import SelectJob

_MOST_TESTED = 50  # of a long path, those with the least estimated risk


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


def choose_by_cvc(design: Design, fitting: slice, job: SelectJob) -> Choice:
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


def choose_by_gcv(design: Design, fitting: slice, held_out: slice, job: SelectJob) -> Choice:
    """GCV has no test of its own. The held-out rows give the set, but not the choice."""
    matrix, actuals = design.matrix(fitting), design.sample.actuals[fitting]
    fit = gcv_select(matrix, actuals, design.owners, job.search_name)
    supports = np.array([step.support for step in fit.path])
    risks = np.array([step.risk for step in fit.path])
    chosen = int((supports == fit.support).all(axis=1).argmax())
    pvalues, members = np.full(len(risks), np.nan), []
    if len(design.sample.actuals[held_out]) >= FEWEST_ROWS:
        tested = np.union1d(np.argsort(risks, kind="stable")[:_MOST_TESTED], [chosen])
        fits = _least_squares(matrix, actuals, supports[tested])
        result = _test(design, held_out, *fits, job)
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


def _test(
    design: Design, rows: slice, coefficients: Floats, intercepts: Floats, job: SelectJob
) -> CVCResult:
    errors = design.matrix(rows) @ coefficients.T + intercepts - design.sample.actuals[rows, None]
    return cvc(errors**2, job.alpha, seed=job.seed, time_ordered=design.sample.times is not None)
