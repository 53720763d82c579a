"""The one permutation engine: draw or list the relabellings, score them, and count."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ammd.errors import InputError
from ammd.jit import jit
from ammd.parallel import thread_map

MAX_PERMUTATIONS = 1_000_000

Statistic = Callable[[np.ndarray], np.ndarray]  # gives a value, or a row of them, for each draw of a batch


@dataclass(frozen=True, eq=False)
class Relabellings:
    """`count` relabellings, the observed one first. They are drawn in batches, so that none need be held.

    A draw of `relabel` is an order, in which unit i takes the label of unit `order[i]`. A draw of
    `flip_signs` is a sign for each unit.
    """

    batch: Callable[[int, int], np.ndarray]  # the draws from a start, a multiple of `batch_size`, to a stop
    count: int
    n_distinct: int  # how many different labellings the design allows
    batch_size: int = 250

    @property
    def enumerated(self) -> bool:
        return self.count == self.n_distinct

    @property
    def observed(self) -> np.ndarray:
        """The first draw, as a batch of one."""
        return self.batch(0, 1)

    @property
    def draws(self) -> np.ndarray:
        """All of them, with shape (count, units)."""
        return self.evaluate(np.asarray)

    def at_most(self, count: int) -> "Relabellings":
        """The observed labelling and a fair sample of the others."""
        return replace(self, count=min(count, self.count))

    def evaluate(self, statistic: Statistic) -> np.ndarray:
        """`statistic` of each batch of draws, joined."""

        def of_batch(start: int) -> np.ndarray:
            return statistic(self.batch(start, min(start + self.batch_size, self.count)))

        return np.concatenate(thread_map(of_batch, range(0, self.count, self.batch_size)))


def check_permutations(n_permutations: int) -> None:
    if not isinstance(n_permutations, Integral) or not 1 <= n_permutations <= MAX_PERMUTATIONS:
        raise InputError(
            f"n_permutations must be an integer from 1 to {MAX_PERMUTATIONS:,}, not {n_permutations!r}."
        )


def relabel(
    labels: np.ndarray, strata: np.ndarray | None = None, *, n_permutations: int, rng: np.random.Generator
) -> Relabellings:
    """Permute the labels within each stratum: all the distinct ways if that few exist, else at random.

    A free design has one stratum. In a paired design each subject is a stratum.
    """
    check_permutations(n_permutations)
    codes = np.unique(labels, return_inverse=True)[1]
    strata = np.zeros(len(codes), int) if strata is None else np.unique(strata, return_inverse=True)[1]
    members = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
    n_distinct = math.prod(_count_arrangements(codes[units]) for units in members)
    if n_distinct > n_permutations + 1:
        movable = [units for units in members if len(units) > 1]
        return Relabellings(
            partial(_shuffled, len(codes), movable, _seed(rng)), n_permutations + 1, n_distinct
        )
    choices = [np.array(list(_arrangements(units, codes[units]))) for units in members]
    return Relabellings(partial(_listed, members, choices, _scrambled(n_distinct)), n_distinct, n_distinct)


def flip_signs(n_units: int, *, n_permutations: int, rng: np.random.Generator) -> Relabellings:
    """A sign for each unit, after a first row of ones: all the ways if that few exist, else at random."""
    check_permutations(n_permutations)
    n_distinct = 2**n_units
    if n_distinct > n_permutations + 1:
        return Relabellings(partial(_random_signs, n_units, _seed(rng)), n_permutations + 1, n_distinct)
    return Relabellings(partial(_listed_signs, n_units, _scrambled(n_distinct)), n_distinct, n_distinct)


def pvalue(statistics: np.ndarray, *, tolerance: float = 1e-6) -> float:
    """The share of labellings at least as extreme as the first, the observed one, which counts too.

    Values within `tolerance` of it, relative to their size, are ties that rounding has parted.
    """
    return float(np.mean(statistics >= _threshold(statistics, tolerance, statistics[0])))


def adjusted_pvalues(statistics: np.ndarray, *, tolerance: float = 1e-6) -> np.ndarray:
    """Family-wise p-values for each column of (labellings, hypotheses), by Westfall and Young's step-down."""
    step_down = StepDown.of(statistics[0], tolerance)
    return step_down.pvalues(step_down.matches(statistics) / len(statistics))


class StepDown(NamedTuple):
    """`adjusted_pvalues` in parts, so that batches can be counted without holding them all."""

    ascending: np.ndarray  # the hypotheses, by their observed statistic
    thresholds: np.ndarray

    @classmethod
    def of(cls, observed: np.ndarray, tolerance: float = 1e-6) -> "StepDown":
        ascending = np.argsort(observed, kind="stable")
        return cls(ascending, _threshold(observed, tolerance, observed[ascending]))

    def matches(self, statistics: np.ndarray) -> np.ndarray:
        """In how many of these labellings each hypothesis is matched by itself or a weaker one."""
        largest = np.maximum.accumulate(statistics[:, self.ascending], axis=1)
        return np.count_nonzero(largest >= self.thresholds, axis=0)

    def pvalues(self, shares: np.ndarray) -> np.ndarray:
        """From the matches in all labellings, the observed one included, over their number."""
        adjusted = np.empty(len(shares))
        adjusted[self.ascending] = np.maximum.accumulate(shares[::-1])[::-1]
        return adjusted


def _threshold(statistics: np.ndarray, tolerance: float, observed: np.ndarray) -> np.ndarray:
    if not np.isfinite(statistics).all():
        raise FloatingPointError("A test statistic is not finite, so no p-value can be given.")
    return observed - tolerance * (np.abs(observed) + np.abs(statistics).mean())


def _count_arrangements(codes: np.ndarray) -> int:
    return math.factorial(len(codes)) // math.prod(math.factorial(count) for count in np.bincount(codes))


def _arrangements(units: np.ndarray, codes: np.ndarray) -> Iterator[np.ndarray]:
    """One order of `units` for each distinct arrangement of their codes, starting with the given one."""
    yield units
    for order in _placements(units, codes):
        if not np.array_equal(order, units):
            yield order


def _placements(units: np.ndarray, codes: np.ndarray) -> Iterator[np.ndarray]:
    first = codes == codes[0]
    if first.all():
        yield units
        return
    for rest in _placements(units[~first], codes[~first]):
        for places in combinations(range(len(units)), int(first.sum())):
            chosen = np.zeros(len(units), bool)
            chosen[list(places)] = True
            order = np.empty_like(units)
            order[chosen], order[~chosen] = units[first], rest
            yield order


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1 << 63))


def _scrambled(count: int) -> np.ndarray:
    """0, and then the other numbers below `count` out of order, so that any first few are a fair sample."""
    return np.append(0, 1 + np.random.default_rng(0).permutation(count - 1))


def _listed(
    members: list[np.ndarray], choices: list[np.ndarray], numbers: np.ndarray, start: int, stop: int
) -> np.ndarray:
    """A relabelling's number, in mixed radix, gives the arrangement of each stratum."""
    remaining, orders = numbers[start:stop], np.empty((stop - start, sum(map(len, members))), np.int32)
    for units, arrangements in zip(members, choices, strict=True):
        remaining, chosen = np.divmod(remaining, len(arrangements))
        orders[:, units] = arrangements[chosen]
    return orders


def _shuffled(n_units: int, members: list[np.ndarray], seed: int, start: int, stop: int) -> np.ndarray:
    orders = np.tile(np.arange(n_units, dtype=np.int32), (stop - start, 1))
    uniforms = np.random.default_rng([seed, start]).random(orders.shape)
    for units in members:
        _fisher_yates(orders, units, uniforms)
    if start == 0:
        orders[0] = np.arange(n_units)
    return orders


def _listed_signs(n_units: int, numbers: np.ndarray, start: int, stop: int) -> np.ndarray:
    flipped = (numbers[start:stop, None] >> np.arange(n_units)) & 1
    return np.where(flipped, -1, 1).astype(np.int8)


def _random_signs(n_units: int, seed: int, start: int, stop: int) -> np.ndarray:
    flipped = np.random.default_rng([seed, start]).random((stop - start, n_units)) < 0.5
    if start == 0:
        flipped[0] = False
    return np.where(flipped, -1, 1).astype(np.int8)


@jit
def _fisher_yates(orders: np.ndarray, units: np.ndarray, uniforms: np.ndarray) -> None:
    # Several times as fast as Generator.permuted, which would be a fifth of a small test's time.
    for b in range(len(orders)):
        for last in range(1, len(units)):
            i, j = units[last], units[int(uniforms[b, units[last]] * (last + 1))]
            orders[b, i], orders[b, j] = orders[b, j], orders[b, i]
