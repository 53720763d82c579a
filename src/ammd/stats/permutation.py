"""The one permutation engine: draw or list the relabellings, score them, and count."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from numbers import Integral

import numpy as np

from ammd.errors import InputError
from ammd.jit import jit
from ammd.parallel import thread_map

MAX_PERMUTATIONS = 1_000_000
_BATCH = 250


@dataclass(frozen=True, eq=False)
class Relabellings:
    """In relabelling b, unit i takes the label of unit `orders[b, i]`. Row 0 is the observed labelling."""

    orders: np.ndarray
    n_distinct: int  # how many different labellings the design allows

    @property
    def enumerated(self) -> bool:
        return len(self.orders) == self.n_distinct

    def at_most(self, count: int) -> "Relabellings":
        """The observed labelling and a fair sample of the others."""
        if len(self.orders) <= count:
            return self
        # A list of all labellings is in a systematic order, so its first rows would not be fair.
        others = 1 + np.random.default_rng(0).permutation(len(self.orders) - 1)[: count - 1]
        return Relabellings(self.orders[np.r_[0, others]], self.n_distinct)

    def evaluate(self, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`statistic` of batches of orders, joined. It returns one value or row for each order."""
        batches = [self.orders[start : start + _BATCH] for start in range(0, len(self.orders), _BATCH)]
        return np.concatenate(thread_map(statistic, batches))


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
    orders = np.tile(np.arange(len(codes), dtype=np.int32), (min(n_distinct, n_permutations + 1), 1))
    if n_distinct == len(orders):
        choices = [list(_arrangements(units, codes[units])) for units in members]
        orders[:, np.concatenate(members)] = [np.concatenate(choice) for choice in product(*choices)]
    else:
        for units in members:
            _shuffle(orders[1:], units, rng)
    return Relabellings(orders, n_distinct)


def pvalue(statistics: np.ndarray, *, tolerance: float = 1e-6) -> float:
    """The share of labellings at least as extreme as the first, the observed one, which counts too.

    Values within `tolerance` of it, relative to their size, are ties that rounding has parted.
    """
    return float(np.mean(statistics >= _threshold(statistics, tolerance)))


def adjusted_pvalues(statistics: np.ndarray, *, tolerance: float = 1e-6) -> np.ndarray:
    """Family-wise p-values for each column of (labellings, hypotheses), by Westfall and Young's step-down."""
    ascending = np.argsort(statistics[0], kind="stable")
    ordered = statistics[:, ascending]
    shares = np.mean(np.maximum.accumulate(ordered, axis=1) >= _threshold(ordered, tolerance), axis=0)
    adjusted = np.empty(len(shares))
    adjusted[ascending] = np.maximum.accumulate(shares[::-1])[::-1]
    return adjusted


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Family-wise p-values for tests that share no permutations."""
    ascending = np.argsort(pvalues)
    adjusted = np.empty(len(pvalues))
    adjusted[ascending] = np.maximum.accumulate(pvalues[ascending] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1)


def _threshold(statistics: np.ndarray, tolerance: float) -> np.ndarray:
    if not np.isfinite(statistics).all():
        raise FloatingPointError("A test statistic is not finite, so no p-value can be given.")
    return statistics[0] - tolerance * (np.abs(statistics[0]) + np.abs(statistics).mean(axis=0))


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


def _shuffle(orders: np.ndarray, units: np.ndarray, rng: np.random.Generator) -> None:
    for start in range(0, len(orders), 4 * _BATCH):
        batch = orders[start : start + 4 * _BATCH]
        _fisher_yates(batch, units, rng.random((len(batch), len(units))))


@jit
def _fisher_yates(orders: np.ndarray, units: np.ndarray, uniforms: np.ndarray) -> None:
    # Several times as fast as Generator.permuted, which would be a fifth of a small test's time.
    for b in range(len(orders)):
        for last in range(1, len(units)):
            i, j = units[last], units[int(uniforms[b, last] * (last + 1))]
            orders[b, i], orders[b, j] = orders[b, j], orders[b, i]
