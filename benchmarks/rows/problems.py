"""Two-sample problems: the shared ones with their targets, and more of the kinds that users meet.

Each generator takes (rng, n, effect) and returns X and Y; an effect of 0 is the null.
"""

from functools import cache

import numpy as np

from benchmarks.harness import SHARED, shared


def shared_problems():
    return shared("problems").PROBLEMS


@cache
def table(name, header):
    return np.loadtxt(SHARED / "data" / "tables" / f"{name}.csv.gz", delimiter=",", skiprows=header)


def cauchy_shift(rng, n, effect):
    x, y = rng.standard_cauchy((2, n, 5))
    y[:, :2] += effect
    return x, y


def student_scale(rng, n, effect):
    x, y = rng.standard_normal((2, n, 8)) / np.sqrt(rng.chisquare(3, (2, n, 1)) / 3)
    return x, y * (1 + effect)


def student_tails(rng, n, effect):
    """Gaussian against Student's t with the same covariance and 1 / effect degrees of freedom."""
    x, y = rng.standard_normal((2, n, 5))
    return x, y / np.sqrt(rng.chisquare(1 / effect, (n, 1)) / (1 / effect - 2)) if effect else y


def strays(rng, n, effect):
    centres = 4 * np.random.default_rng(1).standard_normal((4, 4))
    x, y = rng.standard_normal((2, n, 4))
    y[rng.random(n) < effect] *= 2.5
    return x + centres[rng.integers(4, size=n)], y + centres[rng.integers(4, size=n)]


def lognormal(rng, n, effect):
    x, y = rng.standard_normal((2, n, 6)) + 0.7 * rng.standard_normal((2, n, 1))
    y[:, 0] += effect
    return np.exp(1.5 * x), np.exp(1.5 * y)


def rare_far(rng, n, effect):
    x, y = rng.standard_normal((2, n, 8))
    odd = rng.random(n) < effect
    y[odd] = 0.6 * y[odd] + 1.5
    return x, y


def rare_inside(rng, n, effect):
    centres = 3 * np.random.default_rng(1).standard_normal((4, 4))
    x, y = rng.standard_normal((2, n, 4)) + centres[rng.integers(4, size=(2, n))]
    odd = rng.random(n) < effect
    y[odd] = centres[0] + 0.8 + 0.25 * rng.standard_normal((odd.sum(), 4))
    return x, y


def overdispersed_counts(rng, n, effect):
    rates = np.array([0.3, 1, 2, 5, 0.1, 3])
    return rng.poisson(rates, (n, 6)), rng.poisson(
        rates * np.exp(effect * rng.standard_normal((n, 1)) - effect**2 / 2)
    )


def linked_binary(rng, n, effect):
    x, y = rng.random((2, n, 12)) < 0.3
    copied = rng.random(n) < effect
    y[copied, 1] = y[copied, 0]
    return x.astype(float), y.astype(float)


def mixed_units(rng, n, effect):
    def draw(extra):
        income, age, flag = rng.lognormal(10, 1, n), rng.integers(18, 90, n), rng.random(n) < 0.2
        return np.c_[
            income, age, flag, 1e-4 * (1 + extra) * rng.standard_normal(n), rng.exponential(50, (n, 3))
        ]

    return draw(0), draw(effect)


def spiral(rng, n, effect):
    def draw(offset):
        turn = rng.uniform(2, 12, n)
        curve = (turn + offset)[:, None] * np.c_[np.cos(turn), np.sin(turn)]
        return np.c_[curve + 0.2 * rng.standard_normal((n, 2)), rng.uniform(0, 10, n)]

    return draw(0), draw(effect)


def sphere(rng, n, effect):
    x, y = rng.standard_normal((2, n, 5))
    x, y = (v / np.linalg.norm(v, axis=1, keepdims=True) + 0.05 * rng.standard_normal((n, 5)) for v in (x, y))
    return x, y * (1 + effect)


def dense_shift(rng, n, effect):
    x, y = rng.standard_normal((2, n, 50))
    return x, y + effect


def wide_scale(rng, n, effect):
    x, y = rng.standard_normal((2, n, 100))
    return x, y * (1 + effect)


def wide_correlation(rng, n, effect):
    x, y = rng.standard_normal((2, n, 50))
    y[:, 1] = effect * y[:, 0] + np.sqrt(1 - effect**2) * y[:, 1]
    return x, y


def split_column(rng, n, effect):
    """One of six columns parts into two modes, and keeps its mean and variance."""
    x, y = rng.standard_normal((2, n, 6))
    y[:, 0] = np.sqrt(1 - effect**2) * y[:, 0] + effect * rng.choice([-1, 1], n)
    return x, y


def laplace(rng, n, effect):
    x, y = rng.standard_normal((2, n, 3))
    return x, np.where(rng.random((n, 1)) < effect, rng.laplace(scale=0.5**0.5, size=(n, 3)), y)


def mixture_weights(rng, n, effect):
    centres = 2 * np.random.default_rng(3).standard_normal((6, 10))
    shares = np.full(6, 1 / 6), np.r_[1 + effect, 1 - effect, 1, 1, 1, 1] / 6
    return tuple(centres[rng.choice(6, n, p=p)] + rng.standard_normal((n, 10)) for p in shares)


def shift_1d(rng, n, effect):
    x, y = rng.standard_normal((2, n))
    return x, y + effect


def scale_1d(rng, n, effect):
    x, y = rng.standard_normal((2, n))
    return x, y * (1 + effect)


def skew_1d(rng, n, effect):
    x, y = rng.standard_normal((2, n))
    return x, (y + effect * (y**2 - 1)) / np.sqrt(1 + 2 * effect**2)


def oblique_shift(rng, n, effect):
    mixing = np.eye(12) + 0.2 * np.random.default_rng(4).standard_normal((12, 12))
    direction, (x, y) = rng.standard_normal(12), rng.standard_normal((2, n, 12)) @ mixing
    return x, y + effect * direction / np.linalg.norm(direction)


def shift_2d(rng, n, effect):
    angle, (x, y) = rng.uniform(0, 2 * np.pi), rng.standard_normal((2, n, 2))
    return x, y + effect * np.array([np.cos(angle), np.sin(angle)])


def moons(rng, n, effect):
    def draw(noise):
        angle, side = rng.uniform(0, np.pi, n), rng.choice([-1, 1], (n, 1))
        return side * np.c_[np.cos(angle) - 0.5, np.sin(angle) - 0.25] + noise * rng.standard_normal((n, 2))

    return draw(0.05), draw(0.05 * (1 + effect))


def helix(rng, n, effect):
    def draw(radius):
        turn = rng.uniform(0, 4 * np.pi, n)
        return np.c_[radius * np.cos(turn), radius * np.sin(turn), turn / 4] + 0.04 * rng.standard_normal(
            (n, 3)
        )

    return draw(1), draw(1 + effect)


def wave(rng, n, effect):
    def draw(lift):
        along = rng.uniform(0, 4 * np.pi, n)
        return np.c_[along, np.sin(along) + lift] + 0.05 * rng.standard_normal((n, 2))

    return draw(0), draw(effect)


def zero_inflated(rng, n, effect):
    x, y = rng.negative_binomial(2, 0.3, (2, n, 5))
    y[rng.random(n) < effect, 0] = 0
    return x, y


def rare_wide(rng, n, effect):
    x, y = rng.standard_normal((2, n, 20))
    odd = rng.random(n) < effect
    y[odd] = 0.5 * y[odd] + np.r_[2.5, -2.5, 2.5, np.zeros(17)]
    return x, y


def many_correlations(rng, n, effect):
    """Every correlation changes a little."""
    x, y = rng.standard_normal((2, n, 10))
    return x, y @ (np.eye(10) + effect * rng.standard_normal((10, 10)) * (1 - np.eye(10)))


def _from_table(rng, n, effect, rows, special):
    """X from the ordinary rows; in Y a share `effect` of them gives way to the special ones."""
    count, ordinary = rng.binomial(n, effect), rng.permutation(np.flatnonzero(~special))
    extra = rng.choice(np.flatnonzero(special), count, replace=False)
    return rows[ordinary[:n]], rows[rng.permutation(np.r_[ordinary[n : 2 * n - count], extra])]


def higgs(rng, n, effect):
    rows = table("higgs", 1)
    return _from_table(rng, n, effect, rows[:, 1:], rows[:, 0] == 1)


def higgs_angles(rng, n, effect):
    rows = table("higgs", 1)
    return _from_table(rng, n, effect, rows[:, [8, 12, 16, 20]], rows[:, 0] == 1)


def mnist(rng, n, effect):
    rows = table("mnist_5k", 0)
    return _from_table(rng, n, effect, rows[:, :-1], rows[:, -1] == 8)


# name: (generator, rows in each sample, effect)
MORE_PROBLEMS = {
    draw.__name__: (draw, n, effect)
    for draw, n, effect in [
        (cauchy_shift, 200, 0.5),
        (student_scale, 200, 0.22),
        (student_tails, 200, 0.125),
        (strays, 300, 0.07),
        (lognormal, 200, 0.38),
        (rare_far, 400, 0.03),
        (rare_inside, 400, 0.04),
        (overdispersed_counts, 200, 0.25),
        (linked_binary, 300, 0.4),
        (mixed_units, 200, 0.3),
        (spiral, 300, 0.12),
        (sphere, 150, 0.025),
        (dense_shift, 150, 0.08),
        (wide_scale, 100, 0.035),
        (wide_correlation, 250, 0.4),
        (split_column, 300, 0.89),
        (laplace, 250, 0.8),
        (mixture_weights, 200, 0.45),
        (shift_1d, 100, 0.4),
        (scale_1d, 100, 0.35),
        (skew_1d, 200, 0.2),
        (shift_2d, 100, 0.45),
        (oblique_shift, 150, 0.35),
        (moons, 200, 0.35),
        (helix, 200, 0.015),
        (wave, 200, 0.03),
        (zero_inflated, 300, 0.15),
        (rare_wide, 300, 0.03),
        (higgs, 100, 1.0),
        (higgs_angles, 1500, 1.0),
        (mnist, 200, 0.15),
        (many_correlations, 200, 0.075),
    ]
}

# Every third problem is kept from the fit of the weights.
HELD_OUT = list(MORE_PROBLEMS)[2::3]


def all_problems():
    return {name: problem[:3] for name, problem in shared_problems().items()} | MORE_PROBLEMS
