"""Cohorts for the benchmarks: real ones, and some with a rare population added.

Each generator takes a NumPy Generator and returns the arguments of `compare_groups`.
"""

from functools import cache
from pathlib import Path

import numpy as np

from ammd.io import open_cohort
from ammd.simulate import COFACTOR, simulate_marrow

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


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
