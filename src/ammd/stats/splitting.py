"""The chance of a rare value of any statistic, as a product of chances that are not rare."""

from collections.abc import Callable

import numpy as np

from ammd.jit import jit
from ammd.stats.permutation import Statistic

WALKERS = 320
_KEPT = 0.25
_STEPS = 8

Move = Callable[[np.ndarray, float], np.ndarray]  # reversible under the null; its size is from 0 to 1


def tail_chance(
    statistic: Statistic,
    states: np.ndarray,
    move: Move,
    observed: float,
    least: float,
    rng: np.random.Generator,
) -> float:
    """Multilevel splitting from null `states`: keep the most extreme, copy them, and let the copies wander.

    It stops at `least`. Walkers that get stuck give the chance of the level that they reached, which is more.
    """
    values, chance, size = statistic(states), 1.0, 0.3
    rounding = 1e-5 * (abs(observed) + np.abs(values).mean())
    observed -= 10 * rounding
    while chance > least:
        level = np.quantile(values, 1 - _KEPT, method="lower")
        if level >= observed:
            return max(least, chance * float(np.mean(values >= observed)))
        level += rounding
        kept = np.flatnonzero(values > level)
        if not len(kept):
            return chance
        chance *= len(kept) / len(values)
        copies = np.resize(rng.permutation(kept), len(values))
        states, values = states[copies], values[copies]
        for _ in range(_STEPS):
            moved = move(states, size)
            found = statistic(moved)
            beyond = found > level
            states[beyond], values[beyond] = moved[beyond], found[beyond]
            size = min(1.0, size * np.exp(beyond.mean() - 0.35))
    return least


def relabelled_tail(
    statistic: Statistic, strata: np.ndarray, observed: float, least: float, rng: np.random.Generator
) -> float:
    """The permutation p-value of a statistic of orders, by splitting. `strata` must be sorted."""
    sizes = np.bincount(strata)
    starts, lengths = (np.cumsum(sizes) - sizes)[strata], sizes[strata]

    def swapped(orders: np.ndarray, size: float) -> np.ndarray:
        orders = orders.copy()
        _swap(orders, starts, lengths, rng.random((WALKERS, 1 + int(size * len(strata)), 2)))
        return orders

    orders = np.argsort(strata + rng.random((WALKERS, len(strata))), axis=1)
    return tail_chance(statistic, orders, swapped, observed, least, rng)


@jit
def _swap(orders: np.ndarray, starts: np.ndarray, lengths: np.ndarray, uniforms: np.ndarray) -> None:
    for walker in range(len(orders)):
        for turn in range(uniforms.shape[1]):
            i = int(uniforms[walker, turn, 0] * len(starts))
            j = starts[i] + int(uniforms[walker, turn, 1] * lengths[i])
            orders[walker, i], orders[walker, j] = orders[walker, j], orders[walker, i]
