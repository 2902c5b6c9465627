"""What `cvc` returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class CVCResult:
    """A confidence set of models. Arrays are in column order, and it prints as a table."""

    names: list[str]
    pvalues: Floats
    mean_losses: Floats
    """With missing rows charged. Infinite for a model that never answered."""
    missing: NDArray[np.intp]
    """How many of the `rows` each model missed."""
    complexities: Floats | None
    winner: int
    """The column that plain cross-validation picks."""
    alpha: float
    rows: int
    """How many rows some model answered."""

    @property
    def members(self) -> NDArray[np.intp]:
        """The columns in the set. The winner is always one."""
        is_member = self.pvalues > self.alpha
        is_member[self.winner] = True
        return np.flatnonzero(is_member)

    @property
    def simplest(self) -> int:
        """Lei's cvc.min: the member of least complexity, then of least loss.

        Without complexities, the columns are taken to run from simple to complex.
        """
        members = self.members
        if self.complexities is None:
            return int(members[0])
        return int(members[np.lexsort((self.mean_losses[members], self.complexities[members]))[0]])

    def __repr__(self) -> str:
        members, models = set(self.members.tolist()), range(len(self.names))
        columns = {"model": self.names, "mean loss": [f"{x:.6g}" for x in self.mean_losses]}
        if self.complexities is not None:
            columns["complexity"] = [f"{x:g}" for x in self.complexities]
        if self.missing.any():
            columns["missing"] = [f"{x:,}" for x in self.missing]
        columns["p-value"] = [f"{x:.3f}" for x in self.pvalues]
        columns["in set"] = ["yes" if model in members else "no" for model in models]
        columns["in set"][self.winner] += ", winner"
        columns["in set"][self.simplest] += ", simplest"
        padded = []
        for title, cells in columns.items():
            align = str.ljust if title in ("model", "in set") else str.rjust
            width = max(map(len, [title, *cells]))
            padded.append([align(cell, width) for cell in [title, *cells]])
        heading = (
            f"{len(members)} of {len(models)} models in the set "
            f"(alpha {self.alpha:g}, {self.rows:,} rows)"
        )
        return "\n".join([heading, *("  ".join(x).rstrip() for x in zip(*padded, strict=True))])
