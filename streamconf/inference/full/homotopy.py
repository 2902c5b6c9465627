"""The lasso's solution, followed exactly while its target moves along a straight line."""

from collections.abc import Iterator
from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import qr, qr_delete, qr_insert
from scipy.linalg.blas import dtrsv

from streamconf.arrays import Floats

_FLAT = 1e-10
_STEPS_A_COLUMN = 50


class PathError(ArithmeticError):
    """Ties or nearly dependent columns keep the path from being followed."""


class Homotopy:
    """Minimises half the sum of squared residuals plus `penalty` times the sum of |coef|.

    The design is `X` and one more row, at first zero. The target is at first zero too.
    An intercept is an active column, the first, with sign 0: it can never leave.
    """

    _q: Floats
    _r: Floats
    """The QR factors of the active columns."""

    def __init__(self, X: Floats, penalty: float, intercept: bool) -> None:
        self.columns, self.row = np.ascontiguousarray(X.T), np.zeros(X.shape[1])
        self.penalty, self.intercept = penalty, intercept
        self.norms = np.linalg.norm(X, axis=0)
        self.residuals, self.correlations = np.zeros(len(X) + 1), np.zeros(X.shape[1])
        self.active: list[int] = []
        self.coef, self.signs = np.zeros(int(intercept)), np.zeros(int(intercept))
        self._constant = np.append(np.ones(len(X)), 0)
        self._factorise()

    def with_row(self, row: Floats) -> Self:
        """The last row filled in, its label being the prediction: the solution stays as it is."""
        path = copy(self)
        path.row, path.norms = row, np.hypot(self.norms, row)
        path._constant = np.ones(len(self.residuals))
        path._factorise()
        return path

    def predict(self, row: Floats) -> float:
        return float(np.concatenate(([1.0] * self.intercept, row[self.active])) @ self.coef)

    def pieces(self, direction: Floats, distance: float) -> Iterator[tuple[Floats, float]]:
        """Move the target. Before each straight piece, yield the residuals' slopes and its length.

        Arrays are replaced and never changed, so a shallow copy can go another way.
        """
        size = np.sqrt(direction @ direction)
        flat = _FLAT * size * self.norms  # columns in the span of the active ones cannot enter
        for _ in range(_STEPS_A_COLUMN * (min(self.columns.shape) + 2)):
            along = direction @ self._q
            slopes = direction - self._q @ along
            if slopes @ slopes <= (_FLAT * size) ** 2:
                slopes = np.zeros(len(slopes))
            coef_slopes = dtrsv(self._r, along) if len(along) else along
            drifts = self.columns @ slopes[:-1] + self.row * slopes[-1]
            room = np.copysign(self.penalty, drifts) - self.correlations
            entering, to_entry = _first(room, drifts, np.abs(drifts) > flat)
            leaving, to_exit = _first(-self.coef, coef_slopes, self.signs * coef_slopes < 0)
            length = min(to_entry, to_exit, distance)
            yield slopes, length
            if length == np.inf:
                return
            self.residuals = self.residuals + length * slopes
            self.correlations = self.correlations + length * drifts
            self.coef = self.coef + length * coef_slopes
            if length == distance:
                return
            distance -= length
            if to_exit <= to_entry:
                self._drop(leaving)
            else:
                self._add(entering, np.sign(drifts[entering]))
        raise PathError("the active columns keep changing")

    def move(self, direction: Floats, distance: float) -> None:
        for _ in self.pieces(direction, distance):
            pass

    def _add(self, column: int, sign: float) -> None:
        self.active = [*self.active, column]
        self.coef = np.concatenate((self.coef, [0.0]))
        self.signs = np.concatenate((self.signs, [sign]))
        if len(self.coef) == 1:
            self._factorise()
            return
        values = np.concatenate((self.columns[column], self.row[column : column + 1]))
        try:
            self._q, self._r = qr_insert(
                self._q, self._r, values, len(self._r), "col", check_finite=False
            )
        except np.linalg.LinAlgError:
            raise PathError("the active columns are nearly dependent") from None

    def _drop(self, place: int) -> None:
        at = place - self.intercept
        self.active = self.active[:at] + self.active[at + 1 :]
        self.coef, self.signs = np.delete(self.coef, place), np.delete(self.signs, place)
        if not (kept := len(self.coef)):
            self._factorise()
            return
        q, r = qr_delete(self._q, self._r, place, which="col", check_finite=False)
        self._q, self._r = q[:, :kept], r[:kept]  # a square Q comes back whole

    def _factorise(self) -> None:
        design = np.empty((len(self.coef), len(self.residuals)))
        design[: self.intercept] = self._constant
        design[self.intercept :, :-1] = self.columns[self.active]
        design[self.intercept :, -1] = self.row[self.active]
        if len(design):
            self._q, self._r = qr(design.T, overwrite_a=True, mode="economic", check_finite=False)
        else:
            self._q, self._r = design.T, np.empty((0, 0))


def _first(gaps: Floats, speeds: Floats, moving: np.ndarray) -> tuple[int, float]:
    """Which gap closes first, and when."""
    if not len(gaps):
        return 0, np.inf
    times = np.divide(gaps, speeds, out=np.full(len(gaps), np.inf), where=moving)
    first = int(times.argmin())
    return first, max(float(times[first]), 0.0)
