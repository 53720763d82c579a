"""Simulated screens and days, and the energy distance that they are measured against."""

import numpy as np
from scipy.spatial.distance import cdist

WIDTH = 30


def direction(rng):
    vector = rng.normal(size=WIDTH)
    return vector / np.linalg.norm(vector)


# Each changes standard normal rows. At a strength of 1, 100 rows show it about half the time.
CHANGES = {
    "shift of all columns": lambda rows, rng, strength: rows + 0.55 * strength * direction(rng),
    "shift of one column": lambda rows, rng, strength: (
        rows + 0.5 * strength * np.eye(WIDTH)[rng.integers(WIDTH)]
    ),
    "a tenth of the rows moved": lambda rows, rng, strength: (
        rows + (rng.random((len(rows), 1)) < 0.1) * 4.5 * strength**0.5 * direction(rng)
    ),
    "a tenth in a tight cluster": lambda rows, rng, strength: np.where(
        rng.random((len(rows), 1)) < 0.1 * strength**0.5, rows / 2 + 2 * direction(rng), rows
    ),
    "spread of all columns": lambda rows, rng, strength: rows * (1 + 0.05 * strength),
}


def screen(rng, n_samples, changed=0.2):
    """A baseline of 2,000 rows, samples of 60 to 140, and which of them are changed."""
    samples = [rng.normal(size=(rng.integers(60, 141), WIDTH)) for _ in range(n_samples)]
    is_changed, changes = np.arange(n_samples) < changed * n_samples, list(CHANGES.values())
    for index in np.flatnonzero(is_changed):
        samples[index] = changes[index % len(changes)](samples[index], rng, rng.uniform(0.5, 2))
    return rng.normal(size=(2000, WIDTH)), samples, is_changed


def energy_distances(baseline, samples):
    """Unbiased, as in scPerturb and pertpy."""

    def within(rows):
        return cdist(rows, rows).sum() / len(rows) / (len(rows) - 1)

    usual = within(baseline)
    return np.array([2 * cdist(rows, baseline).mean() - within(rows) - usual for rows in samples])


def energy_pvalues(baseline, samples, rng, n_permutations=999):
    """The E-test. The baseline's distances are worked out once, and a permutation sums only the sample's."""
    among, m, pvalues, draws = cdist(baseline, baseline).astype(np.float32), len(baseline), [], {}
    for rows in samples:
        n, across = len(rows), cdist(rows, baseline).astype(np.float32)
        distances = np.block([[cdist(rows, rows).astype(np.float32), across], [across.T, among]])
        if n not in draws:
            others = [np.sort(rng.choice(n + m, n, replace=False)) for _ in range(n_permutations)]
            draws[n] = np.array([np.arange(n), *others])
        totals = distances.sum(axis=1, dtype=float)
        within = np.array([distances[own[:, None], own].sum(dtype=float) for own in draws[n]])
        between = totals[draws[n]].sum(axis=1) - within
        statistics = 2 * between / n / m - within / n**2 - (totals.sum() - 2 * between - within) / m**2
        pvalues.append(np.mean(statistics >= statistics[0]))
    return np.array(pvalues)


def _clusters(rng, n):
    owners = rng.choice(4, n, p=[0.6, 0.3, 0.095, 0.005])
    return (
        rng.normal(size=(n, 4)) * np.array([1, 0.5, 2, 0.1])[owners, None]
        + np.array([0, 4, -6, 10])[owners, None]
    )


def _table(rng, n):
    import pandas as pd

    return pd.DataFrame(
        {
            "price": rng.lognormal(size=n).round(1),
            "weight": np.where(rng.random(n) < 0.002, np.nan, rng.normal(size=n)),
            "shop": np.minimum(rng.zipf(2, n), 99).astype(str).astype(object) + " Street",
        }
    )


ROWS = {
    "normal, 10 columns": lambda rng, n: rng.normal(size=(n, 10)),
    "log-normal": lambda rng, n: rng.lognormal(0, 1.5, (n, 5)),
    "Student's t, 2 degrees": lambda rng, n: rng.normal(size=(n, 12)) / np.sqrt(rng.chisquare(2, (n, 1))),
    "rare counts": lambda rng, n: rng.poisson([0.001, 0.002, 0.01, 0.05, 0.3, 2], (n, 6)),
    "clusters, one rare": _clusters,
    "rare levels and gaps": _table,
}

# Each gives one day's change of 6 standard normal columns: factors, and then shifts.
DAYS = {
    "days do not differ": lambda rng: (1, 0),
    "each column drifts": lambda rng: (1, 0.3 * rng.normal(size=6)),
    "all columns drift together": lambda rng: (1, 0.7 * rng.normal()),
    "centres and spreads drift far": lambda rng: (rng.lognormal(0, 0.2, 6), 2 * rng.normal(size=6)),
    "drift with heavy tails": lambda rng: (1, 0.2 * rng.standard_t(3, 6)),
}


def day(kind, rng):
    factors, shifts = DAYS[kind](rng)
    return rng.normal(size=(rng.integers(100, 201), 6)) * factors + shifts
