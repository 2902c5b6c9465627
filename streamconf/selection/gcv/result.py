"""What `gcv_select` returns."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError
from streamconf.intervals.settings import checked_level
from streamconf.selection.gcv.diagnostics import Diagnostics
from streamconf.selection.gcv.inputs import as_numbers, column_names, require_finite


class PathStep(NamedTuple):
    parameters: int
    """The rank of its columns, and one for the intercept."""
    risk: float
    """The criterion's value."""
    support: Flags


@dataclass(frozen=True, eq=False, repr=False)
class GCVResult:
    """The chosen least-squares model. Arrays are in column order."""

    support: Flags
    coef: Floats
    intercept: float
    parameters: int
    criterion: str
    risk: float
    """The criterion's value."""
    rho2: float
    """The estimate of the squared error on new rows that intervals use, whatever the criterion."""
    path: list[PathStep]
    """The models visited, from small to large."""
    diagnostics: Diagnostics
    names: list[str] | None
    """The columns' names, if X had any."""

    def predict(self, X: ArrayLike) -> Floats:
        """One prediction a row. Columns outside the support may have gaps."""
        given = column_names(X)
        if given and self.names and given != self.names:
            raise InputError(f"X must have the columns {self.names!s:.200}, not {given!s:.200}")
        features = as_numbers("X", X)
        if features.ndim != 2 or features.shape[1] != len(self.coef):
            raise InputError(
                f"X must be rows by {len(self.coef):,} columns, not of shape {features.shape}"
            )
        if not np.isfinite(features).all():
            features = np.where(self.support, features, 0.0)
            require_finite(features, self.names)
        return features @ self.coef + self.intercept

    def predict_interval(
        self, X: ArrayLike, confidence_level: float = 0.9
    ) -> tuple[Floats, Floats]:
        """Leeb's interval. After a large search it covers too little: see `diagnostics`."""
        radius = NormalDist().inv_cdf((1 + checked_level(confidence_level)) / 2) * self.rho2**0.5
        predictions = self.predict(X)
        return predictions - radius, predictions + radius

    def __repr__(self) -> str:
        return (
            f"{self.support.sum():,} of {len(self.support):,} columns, "
            f"{self.criterion} {self.risk:.6g}\n{self.diagnostics}"
        )
