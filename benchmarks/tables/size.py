"""How near the size of the difference comes to the truth, and how often its interval misses."""

from statistics import NormalDist

import numpy as np
from scipy.signal import lfilter

import ammd
from benchmarks import harness
from benchmarks.tables import problems

TOLERANCE = 0.03


def shift(rng, n, truth):
    """Along an oblique direction in 10 columns."""
    x, y = rng.standard_normal((2, n, 10))
    direction = rng.standard_normal(10)
    return x, y + 2 * NormalDist().inv_cdf((1 + truth) / 2) * direction / np.linalg.norm(direction)


def new_cluster(rng, n, truth):
    x, y = rng.standard_normal((2, n, 10))
    new = rng.random(n) < truth
    y[new] = 0.5 * y[new] + 1.7
    return x, y


def tight_cluster(rng, n, truth):
    return harness.shared("problems").bump(rng, n, truth)


def overwritten(rng, n, truth):
    def change(values, rng, share, sample):
        return values.mask(rng.random(len(values)) < share, "unknown trade")

    return problems.faulty(rng, n, truth, source=problems.adult, column="occupation", change=change)


def shifted_series(rng, n, truth):
    x, y = lfilter([(1 - 0.9**2) ** 0.5], [1, -0.9], rng.standard_normal((2, n + 100, 3)), axis=1)[:, 100:]
    y[:, 0] += 2 * NormalDist().inv_cdf((1 + truth) / 2)
    return x, y


# The generator, the truth, the rows in each sample, and the runs.
CASES = [
    (shift, 0.0, 200, 200),
    (shift, 0.0, 4000, 60),
    (shift, 0.1, 4000, 60),
    (shift, 0.1, 40_000, 15),
    (shift, 0.3, 200, 200),
    (shift, 0.3, 4000, 60),
    (shift, 0.3, 40_000, 15),
    (shift, 0.8, 4000, 30),
    (new_cluster, 0.07, 200, 200),
    (new_cluster, 0.07, 4000, 60),
    (new_cluster, 0.07, 40_000, 15),
    (new_cluster, 0.3, 4000, 30),
    (tight_cluster, 0.05, 4000, 30),
    (overwritten, 0.1, 4000, 20),
    (shifted_series, 0.0, 4000, 60),
    (shifted_series, 0.2, 4000, 60),
]


def measure(draw, truth, n, runs, purpose="sizes"):
    found, block_length = [], 100 if draw is shifted_series else None
    for rng in harness.generators(f"{purpose} {draw.__name__} {truth} {n}", runs):
        result = ammd.two_sample_test(
            *draw(rng, n, truth), block_length=block_length, n_permutations=19, rng=rng
        )
        found.append((result.effect_size, *result.effect_interval))
    estimates, lows, highs = np.transpose(found)
    return {
        "Change": draw.__name__.replace("_", " "),
        "Rows in each": n,
        "Truth": truth,
        "Runs": runs,
        "Mean estimate": f"{estimates.mean():.3f}",
        f"Within {TOLERANCE}": int(np.sum(np.abs(estimates - truth) <= TOLERANCE)),
        "Lower limit too high": int(np.sum(lows > truth)),
        "Upper limit too low": int(np.sum(highs < truth)),
    }


def tables_size(quick):
    for draw, truth, n, runs in CASES[4:5] if quick else CASES:
        yield measure(draw, truth, n, 3 if quick else runs)


if __name__ == "__main__":
    harness.run(__doc__, tables_size=tables_size)
