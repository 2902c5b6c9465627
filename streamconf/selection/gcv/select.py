"""Choose a least-squares model by an estimate of its error on new rows."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError, SettingsError
from streamconf.selection.gcv import inputs
from streamconf.selection.gcv.design import TIE, Design, Model, reduce_rows
from streamconf.selection.gcv.diagnostics import Diagnostics
from streamconf.selection.gcv.inputs import Group
from streamconf.selection.gcv.result import GCVResult, PathStep
from streamconf.selection.gcv.search import backward, exact, forward, require_feasible
from streamconf.settings import require_choice, whole_number

SEARCHES = ("greedy", "forward", "exact")
MOST_DIMENSIONS = 5_000
_FACTORS: dict[str, Callable[[int, Any], Any]] = {
    "rho2": lambda n, k: n / (n - k) / (n + 1 - k),
    "gcv": lambda n, k: n / (n - k) ** 2,
    "sp": lambda n, k: (n - 2) / (n - k) / (n - 1 - k),
    "aic": lambda n, k: np.exp(2 * k / n) / n,
    "aicc": lambda n, k: np.exp(2 * (k + 1) / (n - k - 2)) / n,
    "fpe": lambda n, k: (n + k) / (n - k) / n,
    "bic": lambda n, k: n ** (k / n) / n,
}
CRITERIA = tuple(_FACTORS)


def gcv_select(
    X: ArrayLike,
    y: ArrayLike,
    groups: Iterable[Any] | None = None,
    search: str = "greedy",
    criterion: str = "rho2",
    *,
    candidates: Iterable[Any] | None = None,
    max_parameters: int | None = None,
) -> GCVResult:
    """Choose columns of X to predict y by least squares with an intercept.

    Columns with one label in `groups` enter and leave together. `candidates`, a list of masks or
    of lists of columns, takes the place of a search. `max_parameters` counts the intercept.

    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 4))
    >>> fit = gcv_select(X, 1 + 2 * X[:, 2])
    >>> fit.support.tolist(), round(fit.intercept, 6)
    ([False, False, True, False], 1.0)

    H. Leeb, "Conditional Predictive Inference Post Model Selection" (2008).
    """
    require_choice("search", search, SEARCHES)
    require_choice("criterion", criterion, CRITERIA)
    features, target = inputs.checked_data(X, y)
    (rows, columns), names = features.shape, inputs.column_names(X)
    if min(rows, columns) > MOST_DIMENSIONS:
        raise InputError(
            f"X is {rows:,} by {columns:,}: rows or columns must be at most {MOST_DIMENSIONS:,}"
        )
    most = min(rows - 2, columns + 1)
    if max_parameters is not None:
        most = min(most, whole_number("max_parameters", max_parameters, 1, 10**9))

    if candidates is not None:
        if groups is not None or search != "greedy":
            raise SettingsError("candidates take the place of groups and search: give only one")
        supports = inputs.checked_candidates(candidates, columns, names)
        design = reduce_rows(features, target, names)
        models = _listed(design, supports, most)
        log_count, most = math.log(len(models)), max(model.parameters for model in models)
    else:
        members = inputs.checked_groups(groups, columns)
        if search == "exact":
            require_feasible(members)
        design = reduce_rows(features, target, names)
        wide = max_parameters is None and search != "exact" and columns + 1 > most
        if wide:
            most = min(most, max(rows // 2, 1 + min(map(len, members))))
        models = _search(design, members, search, factors(criterion, rows, most), wide)
        log_count = _log_count(members, most)
    return _choose(design, models, criterion, Diagnostics(rows, log_count, most), names)


def _listed(design: Design, supports: list[Flags], most: int) -> list[Model]:
    models = [design.model(support) for support in supports]
    for number, model in enumerate(models):
        if model.parameters > most:
            raise InputError(
                f"candidate {number} has {model.parameters:,} parameters, and the limit is "
                f"{most:,}: too few rows ({design.rows:,}), or too low a max_parameters"
            )
    return models


def _search(
    design: Design, groups: list[Group], search: str, penalty: Floats, screen: bool
) -> list[Model]:
    if search == "forward":
        return forward(design, groups, penalty, screen)
    start = groups
    if design.columns + 1 >= len(penalty):
        reached = forward(design, groups, penalty, screen)[-1].support
        start = [group for group in groups if reached[group[0]]]
    path = backward(design, start, penalty)
    if search == "greedy":
        return path
    survivals = np.sum([model.support for model in path], axis=0)
    return exact(design, sorted(groups, key=lambda group: -survivals[group[0]]), penalty)


def _log_count(groups: list[Group], most_parameters: int) -> float:
    """The log of the number of subsets with no more groups than can fit."""
    fitting = np.count_nonzero(np.cumsum(sorted(map(len, groups))) < most_parameters)
    counts = np.arange(fitting)
    log_binomials = np.log((len(groups) - counts) / (counts + 1)).cumsum()
    return float(np.logaddexp.reduce(log_binomials, initial=0.0))


def _choose(
    design: Design,
    models: list[Model],
    criterion: str,
    diagnostics: Diagnostics,
    names: list[str] | None,
) -> GCVResult:
    models = sorted(models, key=lambda model: (model.parameters, model.support.sum()))
    penalty = factors(criterion, design.rows, models[-1].parameters)
    values = np.array([model.rss * penalty[model.parameters] for model in models])
    place = int(np.argmax(values <= values.min() * TIE))
    chosen, unit = models[place], float(design.scales[-1]) ** 2
    path = [
        PathStep(model.parameters, value * unit, model.support)
        for model, value in zip(models, values.tolist(), strict=True)
    ]
    coef, intercept = design.coefficients(chosen.support)
    return GCVResult(
        support=chosen.support,
        coef=coef,
        intercept=intercept,
        parameters=chosen.parameters,
        criterion=criterion,
        risk=path[place].risk,
        rho2=float(chosen.rss * factors("rho2", design.rows, chosen.parameters)[-1] * unit),
        path=path,
        diagnostics=diagnostics,
        names=names,
    )


def factors(criterion: str, rows: int, most_parameters: int) -> Floats:
    """At [k], the criterion's factor on the RSS of k parameters. It rises, AICc's to infinity."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(_FACTORS[criterion](rows, np.arange(most_parameters + 1.0)))
