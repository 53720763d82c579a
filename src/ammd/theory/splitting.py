"""The chance of a rare value of any statistic, as a product of chances that are not rare."""

from collections.abc import Callable

import numpy as np

WALKERS = 400
_KEPT = 0.25
_STEPS = 12

Move = Callable[[np.ndarray, float], np.ndarray]  # reversible under the null; its size is from 0 to 1


def tail_chance(
    statistic: Callable[[np.ndarray], np.ndarray],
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
    observed -= 1e-6 * (1 + abs(observed))
    while chance > least:
        level = np.quantile(values, 1 - _KEPT, method="lower")
        if level >= observed:
            return max(least, chance * float(np.mean(values >= observed)))
        level += 1e-9 * (1 + abs(level))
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
