"""Cohorts for the benchmarks: real ones, spike-ins, and simulations with and without a group effect.

Each generator takes a NumPy Generator and returns the arguments of `compare_groups`.
"""

from functools import cache, partial
from pathlib import Path

import numpy as np

from ammd.io import open_cohort
from ammd.simulate import COFACTOR, simulate_marrow

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
CENTRES = np.array([[0, 0, 0, 0], [4, 0, 1, 0], [0, 4, 0, 1], [3, 3, 3, 0], [0, 1, 4, 4]], float)
SHARES = np.array([0.4, 0.25, 0.2, 0.1, 0.05])


@cache
def real(name):
    """A public cohort after the default preprocessing, and its markers."""
    source = DATA / name / ("cells.csv.gz" if name == "melanoma" else "samples.csv")
    cohort = open_cohort(source, group="label")
    subjects = None if cohort.subjects is None else cohort.subjects.to_numpy(str)
    clouds = [cloud.to_array() for cloud in cohort.clouds]
    return {
        "clouds": clouds,
        "groups": cohort.groups.to_numpy(str),
        "subjects": subjects,
    }, cohort.panel.markers


def thinned(rng, name, n_cells):
    cohort = real(name)[0]
    return cohort | {"clouds": [rng.permutation(cloud)[:n_cells] for cloud in cohort["clouds"]]}


def spike_in(rng, share, marker="CD20"):
    """Each unstimulated `bcrxl` sample in two halves, one with a few of that donor's stimulated cells."""
    cohort, markers = real("bcrxl")
    samples = dict(zip(zip(cohort["subjects"], cohort["groups"], strict=True), cohort["clouds"], strict=True))
    clouds = []
    for donor in np.unique(cohort["subjects"]):
        cells, stimulated = rng.permutation(samples[donor, "Ref"]), samples[donor, "BCRXL"]
        level, half = stimulated[:, list(markers).index(marker)], len(cells) // 2
        count = round(share * half)
        cells[half : half + count] = rng.permutation(stimulated[level > np.quantile(level, 0.96)])[:count]
        clouds += [cells[:half], cells[half : 2 * half]]
    return {"clouds": clouds, "groups": ["control", "spiked"] * 8, "subjects": np.arange(16) // 2}


def residual_disease(rng, share, per_group=20, n_cells=2000):
    """Simulated marrow, in which each patient has this share of blasts."""
    groups = np.repeat([0, 1], per_group)
    clouds = [np.arcsinh(simulate_marrow(n_cells, blasts=share * ill, rng=rng) / COFACTOR) for ill in groups]
    return {"clouds": clouds, "groups": groups}


def enlarged(rng, name, share, per_group=12):
    """Real subjects of one group. Half get a few cells of a random population, from the other subjects."""
    cohort = real(name)[0]
    groups, sizes = np.unique(cohort["groups"], return_counts=True)
    chosen = rng.permutation(np.flatnonzero(cohort["groups"] == groups[sizes.argmax()]))[: 2 * per_group]
    others = np.concatenate([cloud for i, cloud in enumerate(cohort["clouds"]) if i not in chosen])
    gaps = np.square(others - rng.choice(others)).sum(axis=1)
    population = rng.permutation(others[np.argsort(gaps)[: max(len(others) // 200, 150)]])
    clouds = [rng.permutation(cohort["clouds"][i]) for i in chosen]
    for cloud in clouds[per_group:]:
        count = rng.binomial(len(cloud), share)
        cloud[:count] = rng.choice(population, count, replace=False)
    return {"clouds": clouds, "groups": np.repeat([0, 1], per_group)}


def donor(rng, size=1.0):
    """How far one donor's populations are moved, and the logarithms of how much each is enlarged."""
    moves = rng.normal(0, 0.15 * size, 4) + rng.normal(0, 0.1 * size, CENTRES.shape)
    return np.column_stack([moves, rng.normal(0, 0.25 * size, len(SHARES))])


def cells(rng, n_cells, effects, spread=0.7):
    shares = SHARES * np.exp(effects[:, -1])
    kinds = rng.choice(len(shares), n_cells, p=shares / shares.sum())
    return (CENTRES + effects[:, :-1])[kinds] + rng.normal(0, spread, (n_cells, 4))


def effect(*, shift=0.0, growth=1.0, population=3):
    """A move of every population along the first marker, and the growth of one."""
    effects = np.zeros((len(SHARES), 5))
    effects[:, 0], effects[population, -1] = shift, np.log(growth)
    return effects


def two_groups(rng, sizes=(10, 10), counts=(200, 200), donors=1.0, change=0):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    clouds = [cells(rng, counts[g], donor(rng, donors) + (g == 1) * change) for g in groups]
    return {"clouds": clouds, "groups": groups}


def ragged(rng):
    """Counts from 20 to 2,000 that partly follow the group."""
    groups = np.repeat([0, 1], [16, 8])
    counts = np.clip(rng.lognormal(6 - groups, 1), 20, 2000).astype(int)
    return {"clouds": [cells(rng, count, donor(rng, 0.3)) for count in counts], "groups": groups}


def repeated(rng, mixed=False):
    """One to three samples for each subject, and more in one group."""
    subjects = np.repeat(np.arange(14), [1, 1, 1, 1, 1, 2, 2, 1, 3, 2, 3, 2, 3, 3])
    groups, donors = (subjects >= 8).astype(int), [donor(rng) for _ in range(14)]
    if mixed:
        groups[[5, -1, -4]] ^= 1
    clouds = [cells(rng, 150, donors[subject] + donor(rng, 0.3)) for subject in subjects]
    return {"clouds": clouds, "groups": groups, "subjects": subjects}


def paired(rng):
    donors, groups = [donor(rng) for _ in range(9)], np.arange(18) % 2
    clouds = [cells(rng, 400 if g else 100, donors[i // 2] + donor(rng, 0.3)) for i, g in enumerate(groups)]
    return {"clouds": clouds, "groups": groups, "subjects": np.arange(18) // 2}


def batched(rng):
    """Three strong batches, which hold 25%, 50% and 75% of cases."""
    batches, groups = np.repeat([0, 1, 2], 8), np.concatenate([np.arange(8) < n for n in (2, 4, 6)])
    offsets = [donor(rng, 3) for _ in range(3)]
    clouds = [cells(rng, 150, donor(rng) + offsets[batch]) for batch in batches]
    return {"clouds": clouds, "groups": groups, "batches": batches}


def with_covariate(rng, sizes=(12, 12), strength=0.3, donors=1.0, change=0):
    """Age is correlated 0.6 with the group. It moves every population, and enlarges one."""
    groups = np.repeat([0, 1], sizes)
    ages = 0.6 * (groups - groups.mean()) / groups.std() + 0.8 * rng.normal(size=len(groups))
    ageing = effect(shift=strength, growth=1 + strength, population=1)
    clouds = [
        cells(rng, 150, donor(rng, donors) + age * ageing + g * change)
        for age, g in zip(ages, groups, strict=True)
    ]
    return {"clouds": clouds, "groups": groups, "covariates": {"age": 50 + 10 * ages}}


def continuous(rng):
    return two_groups(rng) | {"groups": rng.lognormal(size=20)}


NULLS = {
    "donor effects": two_groups,
    "donor effects, 4 against 4": partial(two_groups, sizes=(4, 4)),
    "a tenth of the cells": partial(two_groups, sizes=(18, 6), counts=(600, 60), donors=0),
    "a tenth of the cells, donor effects": partial(two_groups, sizes=(18, 6), counts=(600, 60)),
    "ragged counts": ragged,
    "paired, unequal counts": paired,
    "repeated samples": repeated,
    "mixed design": partial(repeated, mixed=True),
    "batches": batched,
    "three groups": partial(two_groups, sizes=(8, 6, 4), counts=(200, 200, 100)),
    "continuous outcome": continuous,
    "covariate": with_covariate,
    "covariate, 6 against 6": partial(with_covariate, sizes=(6, 6)),
    "strong covariate, 30 against 10": partial(with_covariate, sizes=(30, 10), strength=1, donors=0.3),
}
