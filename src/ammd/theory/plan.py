"""From a pilot's strength of evidence to power against size, checked by running the test itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ammd.errors import InputError
from ammd.words import ALPHA, p_equals, percent

CONFIDENCE = 0.9  # so that the interval for the size is bounded when the pilot is significant
TAILS = np.array([(1 - CONFIDENCE) / 2, 0.5, (1 + CONFIDENCE) / 2])
LEAST_ALPHA = 1e-3
_LARGEST = 1 << 40
_TRIALS, _SEARCHING_TRIALS = 160, 16
_CORRECTIONS = np.linspace(-4, 14, 901)  # logarithms; a pilot's evidence saturates, so most are upward
_PROBIT = np.linspace(-2.5, 2.5, 101)
_CHANCE = np.array([NormalDist().cdf(z) for z in _PROBIT])


class Curve(Protocol):
    @property
    def least(self) -> int:
        """The smallest size at which the p-value can reach the level."""

    def __call__(self, sizes: Any, strengths: Any) -> np.ndarray:
        """The power, where the noncentrality is in proportion to size times strength."""


class Subsampling(NamedTuple):
    """The real test, run on random parts of the pilot."""

    rejects: Callable[[int], bool]  # at that size
    available: int  # the size that the parts are drawn from
    most: int  # the largest part
    budget: float = np.inf  # for the sum of the sizes


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Power against size, from `plan_rows` or `plan_subjects`. Print it, or call `plot`."""

    power: float  # the one asked for
    alpha: float
    unit: str  # what a size counts
    pilot_size: int
    pilot_pvalue: float
    _curve: Curve
    _strengths: np.ndarray  # the lower limit, the estimate and the upper limit

    @property
    def n(self) -> int | None:
        """The size that gives the power asked for, or None where the pilot shows no difference."""
        return _needed(self._curve, self._strengths[1], self.power)

    @property
    def interval(self) -> tuple[int | None, int | None]:
        """The 90% confidence interval for `n`. None stands for no limit."""
        weak, _, strong = self._strengths
        return _needed(self._curve, strong, self.power), _needed(self._curve, weak, self.power)

    def power_at(self, sizes: ArrayLike) -> np.ndarray:
        """The estimated power at each size."""
        return self._powers(sizes, 1)

    def power_interval(self, sizes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The 90% confidence limits for the power at each size."""
        return self._powers(sizes, 0), self._powers(sizes, 2)

    @property
    def sizes(self) -> np.ndarray:
        """Sizes over which the power changes, for a table or a plot."""
        middle = self.n or 2 * (self.interval[0] or self.pilot_size)
        least = max(self._curve.least, middle / 8)
        return np.unique(np.geomspace(least, max(4 * middle, 2 * least), 41).round().astype(np.int64))

    def plot(self) -> Any:
        """A Matplotlib figure of power against size, with its confidence band."""
        from ammd.plot.theory import plot_plan

        return plot_plan(self)

    def __repr__(self) -> str:
        (low, high), pilot = self.interval, p_equals(self.pilot_pvalue)
        goal = f"{percent(self.power)} power at level {self.alpha:g}"
        if self.n is None:
            least = f" If there is one, {goal} needs at least {low:,} {self.unit}." if low else ""
            return f"The pilot shows no difference ({pilot}), so no size can be promised.{least}"
        limits = f"{low:,} to {high:,}" if high else f"{low:,} or more"
        text = f"For {goal}, plan for {self.n:,} {self.unit} (90% interval: {limits}). The pilot has {pilot}."
        if high is None or high > 4 * self.n:
            text += "\nA pilot that only just shows a difference tends to overstate it, so allow for more."
        return text

    def _powers(self, sizes: ArrayLike, which: int) -> np.ndarray:
        sizes = np.asarray(sizes, float)
        if not (np.isfinite(sizes) & (sizes >= 1)).all():
            raise InputError("Sizes must be finite and at least 1.")
        return self._curve(np.maximum(sizes, self._curve.least), self._strengths[which]) * (
            sizes >= self._curve.least
        )


def check_goal(power: float, alpha: float) -> None:
    if not LEAST_ALPHA <= alpha <= 0.5:
        raise InputError(f"alpha must be from {LEAST_ALPHA} to 0.5, not {alpha!r}.")
    if not alpha < power <= 0.99:
        raise InputError(f"power must be above alpha ({alpha:g}) and at most 0.99, not {power!r}.")


def finish(plan: Plan, make_subsampling: Callable[[], Subsampling]) -> Plan:
    """Promise nothing from a pilot without a difference, and check the law where the pilot is ample."""
    if plan.pilot_pvalue > ALPHA:
        return replace(plan, _strengths=plan._strengths * [0, 0, 1])
    if plan.n is None or plan.n > 0.6 * plan.pilot_size:
        return plan
    weak, usual, strong = plan._strengths
    correction, doubt = _correction(plan._curve, usual, min(plan.power, 0.85), make_subsampling())
    down, up = np.hypot(np.log([usual / max(weak, 1e-300), strong / usual]), doubt)
    return replace(plan, _strengths=usual * np.exp(correction + np.array([-down, 0, up])))


def _correction(curve: Curve, strength: float, power: float, subsampling: Subsampling) -> tuple[float, float]:
    """The logarithm of the factor on the strength that fits the real test, and its margin of error.

    Each trial is run at the size that is now thought to give the power, and updates a posterior.
    """
    posterior, spent = (1 + (_CORRECTIONS / 0.3) ** 2) ** -0.75, 0
    for trial in range(_TRIALS if subsampling.most >= curve.least else 0):
        searching = trial < _SEARCHING_TRIALS
        size = (
            _needed(curve, strength * np.exp(_quantiles(posterior)[1]), 0.5 if searching else power)
            or _LARGEST
        )
        if not searching and (size > 2 * subsampling.most or spent > subsampling.budget):
            break
        size = min(size, subsampling.most)
        # Parts of one pilot vary less than new samples would.
        probits = np.interp(curve(size, strength * np.exp(_CORRECTIONS)), _CHANCE, _PROBIT)
        chances = np.interp(probits / np.sqrt(1 - size / subsampling.available), _PROBIT, _CHANCE)
        posterior, spent = posterior * (chances if subsampling.rejects(size) else 1 - chances), spent + size
    if not spent:
        return 0, 0
    low, middle, _ = _quantiles(posterior)
    return middle, middle - low


def _quantiles(posterior: np.ndarray) -> np.ndarray:
    return np.interp(TAILS, np.cumsum(posterior) / posterior.sum(), _CORRECTIONS)


def _needed(curve: Curve, strength: float, power: float) -> int | None:
    low, high = curve.least - 1, curve.least
    while not curve(high, strength) >= power:
        if high > _LARGEST or strength == 0:
            return None
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if curve(middle, strength) >= power else (middle, high)
    return high
