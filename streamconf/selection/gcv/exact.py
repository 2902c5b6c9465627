"""The best of all subsets of groups, by branch and bound on triangular factors.

One factor gives the models of all its leading groups at no cost. Every other subset leaves out
a first group, and lies under the factor with that group deleted.
"""

import numpy as np

from streamconf.arrays import Floats
from streamconf.errors import SettingsError
from streamconf.selection.gcv.design import Design, Group, Model, absorb, echelon, prefixes

MOST_GROUPS = 25
_MOST_OPERATIONS = 5e12


def require_feasible(groups: list[Group]) -> None:
    """Refuse by the cost with nothing pruned, since pruning cannot be known beforehand."""
    sizes = np.array([len(group) for group in groups], float)
    if len(groups) <= MOST_GROUPS:
        sizes.sort()  # the largest groups last is the dearest order
        after = sizes.sum() - sizes.cumsum()
        if 2.0 ** np.arange(len(sizes)) @ (2 * sizes * after**2) <= _MOST_OPERATIONS:
            return
    raise SettingsError(
        f"an exact search of 2^{len(groups)} models over {sizes.sum():,.0f} columns is too large: "
        f"the limit is {MOST_GROUPS} groups, and fewer if they are wide (22 of 50 columns). "
        "Use the greedy search, or fewer groups"
    )


def exact(design: Design, groups: list[Group], factors: Floats) -> list[Model]:
    """The best model met at each size; the optimum is one. Strong groups first prune most."""
    sizes = np.array([len(group) for group in groups], int)
    ends = [np.append(0, sizes[first:].cumsum()) for first in range(len(groups) + 1)]
    factor_of = factors.tolist()
    met: dict[int, tuple[float, tuple[int, ...]]] = {}
    best = np.inf

    def visit(triangle: Floats, first: int, held: tuple[int, ...], parameters: int) -> None:
        """Search the models of the `held` groups with any from `first` on, as in `triangle`."""
        nonlocal best
        added, residuals = prefixes(triangle, ends[first])
        counts, sums = (added + parameters).tolist(), residuals.tolist()
        leading = [held]
        for step, (count, rss) in enumerate(zip(counts, sums, strict=True)):
            if count >= len(factor_of) or (step and count == counts[step - 1]):
                break  # too large, or the same models are found without this redundant group
            if step:
                leading.append((*leading[-1], first + step - 1))
            if count not in met or rss < met[count][0]:
                met[count] = rss, leading[-1]
                best = min(best, rss * factor_of[count])
        # Weak groups are dropped first: that finds good models soonest.
        for step in reversed(range(min(len(leading), len(counts) - 2))):
            if counts[step] + 1 >= len(factor_of):
                continue
            least_factor = factor_of[counts[step] + 1]
            if sums[-1] * least_factor < best:
                start, end = ends[first][step : step + 2]
                rest = absorb(triangle[end:, end:], triangle[start:end, end:])
                if rest[-1, -1] ** 2 * least_factor < best:
                    rest = echelon(rest) if design.gram is None else rest
                    visit(rest, first + step + 1, leading[step], counts[step])

    visit(design.triangle(groups), 0, (), 1)
    return [
        Model(count, rss, design.support([groups[number] for number in held]))
        for count, (rss, held) in met.items()
    ]
