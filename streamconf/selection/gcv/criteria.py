"""Criteria, as the factor that each puts on the residual sum of squares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamconf.arrays import Floats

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


def factors(criterion: str, rows: int, most_parameters: int) -> Floats:
    """At [k], the factor for k parameters. It rises with k, and AICc's ends at infinity."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(_FACTORS[criterion](rows, np.arange(most_parameters + 1.0)))
