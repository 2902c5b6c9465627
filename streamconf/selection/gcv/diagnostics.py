"""Leeb's finite-sample bounds, for independent Gaussian rows."""

import math
from dataclasses import dataclass

from streamconf.settings import require_level

_LARGEST_EPSILON = math.log(2)


@dataclass(frozen=True)
class Diagnostics:
    """What holds for the chosen model, except on a share `failure_probability` of samples.

    The bounds count every model that the search could have chosen, not only those it visited.
    """

    rows: int
    log_models: float
    most_parameters: int
    failure_probability: float = 0.05

    def __post_init__(self) -> None:
        require_level("failure_probability", self.failure_probability)

    def _epsilon(self, multiple: int, constant: int) -> float:
        """Solve multiple * #M * exp(-(n - K) / c * e^2 / (e + c)) = failure_probability for e."""
        exponent = self.log_models + math.log(multiple / self.failure_probability)
        ratio = exponent * constant / (self.rows - self.most_parameters)
        return (ratio + math.sqrt(ratio**2 + 4 * ratio * constant)) / 2

    @property
    def coverage_error(self) -> float:
        """How far coverage can be from the level. 1 if the bound says nothing."""
        epsilon = self._epsilon(11, 2)
        return min(self.rows**-0.5 + epsilon, 1.0) if epsilon <= _LARGEST_EPSILON else 1.0

    @property
    def vacuous(self) -> bool:
        return self.coverage_error >= 1

    @property
    def log_risk_error(self) -> float:
        """A bound on |log(rho2 / true risk)| of the chosen model."""
        return self._epsilon(6, 8)

    @property
    def log_regret(self) -> float:
        """A bound on log(true risk / least true risk) among the models that rho2 compared."""
        return self._epsilon(6, 16)

    def __str__(self) -> str:
        search = (
            f"{self.rows:,} rows and 2^{self.log_models / math.log(2):.4g} models "
            f"of up to {self.most_parameters:,} parameters"
        )
        if self.vacuous:
            return (
                f"Leeb's bound is vacuous for {search}: the interval may cover less than its "
                "level. Calibrate it on held-out rows."
            )
        return (
            f"With {search}, coverage is within {100 * self.coverage_error:.1f} points of the "
            f"level with probability {1 - self.failure_probability:g}, if rows are independent "
            "and Gaussian."
        )
