"""The law of a sum of squared Gaussians, with the same relative accuracy at any depth of its tail."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ammd.errors import InputError

_STEP = 0.1
# A ray that leans to the right of the vertical, along which the integrand dies away and hardly oscillates.
_RAY = np.exp(np.arange(-25, 6, _STEP) + 3j * np.pi / 8)


def crossing(rising: Callable[[float], float], low: float, high: float, steps: int = 44) -> float:
    """Where a rising function passes 0, or the end that is nearest; to within 2^-steps of the range."""
    from scipy.optimize import brentq  # slow to import, and the default test does not need it

    if rising(low) >= 0:
        return low
    return high if rising(high) <= 0 else brentq(rising, low, high, xtol=(high - low) / 2**steps)


@dataclass(frozen=True, eq=False)
class WeightedChiSquare:
    """The sum over k of (sqrt(variances[k]) Z_k + shifts[k])^2, for independent standard normal Z_k.

    Examples
    --------
    >>> law = WeightedChiSquare(np.ones(2))
    >>> f"{law.sf(200.0):.6g}", f"{np.exp(-100):.6g}"
    ('3.72008e-44', '3.72008e-44')
    """

    variances: np.ndarray
    shifts: np.ndarray | float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "variances", np.asarray(self.variances, float))

    def mean(self) -> float:
        return self._slope(0)

    def std(self) -> float:
        return self._bend(0) ** 0.5

    def sf(self, value: float) -> float:
        """The chance of `value` or more, by inverting the Laplace transform through its saddle point."""
        if not self.variances.any():
            return float(value <= self.mean())
        if value <= np.sum(np.square(self.shifts) * (self.variances == 0)):
            return 1.0
        saddle, clear = self.tilt(value), 0.25 / self.std()  # the integrand has a pole at 0
        start = max(saddle, clear) if saddle >= 0 else min(saddle, -clear)
        steps = _RAY / self._bend(start) ** 0.5
        path = start + steps
        tail = np.sum(np.exp(self.cumulant(path) - path * value) * steps / path).imag * _STEP / np.pi
        return float(np.clip(tail + (start < 0), 0, 1))

    def quantile(self, share: float) -> float:
        """The value that this share of the law lies below."""
        if not 0 < share < 1:
            raise InputError(f"A quantile needs a share between 0 and 1, not {share!r}.")
        top = self.mean() + self.std() * (3 - 2 * np.log1p(-share))
        return crossing(lambda root: 1 - share - self.sf(root**2), 0, top**0.5, 30) ** 2

    def cumulant(self, tilts: np.ndarray | float) -> np.ndarray:
        """The logarithm of the mean of exp(tilt * value)."""
        column = np.expand_dims(tilts, -1)
        left = 1 - 2 * column * self.variances
        return np.sum(column * np.square(self.shifts) / left - np.log(left) / 2, axis=-1)

    def tilt(self, value: float) -> float:
        """The exponential tilt that moves the mean to `value`."""
        pole = 0.5 / self.variances.max()
        return -pole * np.expm1(crossing(lambda gap: value - self._slope(-pole * np.expm1(gap)), -30, 60, 32))

    def _slope(self, tilt: float) -> float:
        left = 1 - 2 * tilt * self.variances
        return float(np.sum((self.variances + np.square(self.shifts) / left) / left))

    def _bend(self, tilt: float) -> float:
        left = 1 - 2 * tilt * self.variances
        return float(
            np.sum(2 * self.variances * (self.variances + 2 * np.square(self.shifts) / left) / left**2)
        )
