"""Samples that are not independent, where the user has not said so: unstated subjects, and copied files."""

from functools import partial

import numpy as np
import pandas as pd

import ammd
from ammd.data.clouds import as_clouds
from ammd.data.twins import find_twins
from ammd.io.design import Columns
from benchmarks import harness

COWS = np.repeat(np.arange(8), 4)
SHEET = pd.DataFrame({"cow": COWS.astype(str), "diet": np.where(COWS < 4, "hay", "oats")}, dtype=object)
SAMPLE_SPREAD = 0.2


def herd(rng, cow_spread):
    """Whether `cow` is taken as the subject, and the p-values with that choice and with no subjects."""
    means = SAMPLE_SPREAD * (cow_spread * rng.normal(size=(8, 3))[COWS] + rng.normal(size=(32, 3)))
    clouds = as_clouds([mean + rng.normal(size=(100, 3)) for mean in means])
    subjects = Columns(SHEET, "the sheet").subjects_by_likeness(clouds, SHEET["diet"], ["diet"])
    compare = partial(ammd.compare_groups, clouds, list(SHEET["diet"]), n_permutations=199, rng=rng)
    unaware = compare().pvalue
    return subjects is not None, unaware if subjects is None else compare(list(subjects)).pvalue, unaware


def unstated_subjects(quick, name="unstated subjects", runs=1000):
    runs = 1 if quick else runs
    for spread in [1] if quick else [0, 0.5, 1]:
        found, aware, unaware = np.transpose(
            [herd(rng, spread) for rng in harness.generators(f"{name} {spread}", runs)]
        )
        yield {
            "Spread of cows, over that of samples": spread,
            f"Taken as subjects, of {runs:,}": int(found.sum()),
            "Rejected": int((aware <= harness.LEVEL).sum()),
            "Rejected with --subject none": int((unaware <= harness.LEVEL).sum()),
        }


def twin_samples(quick):
    runs = 2 if quick else 300
    draws = {
        "10 continuous columns": lambda rng, n: rng.normal(size=(n, 10)),
        "1 column, with two decimals": lambda rng, n: rng.normal(size=(n, 1)).round(2),
        "3 columns of counts": lambda rng, n: rng.poisson(3, (n, 3)).astype(float),
    }
    for name, draw in draws.items():
        caught = false = 0
        for rng in harness.generators(f"twins {name}", runs):
            clouds = [draw(rng, n) for n in rng.integers(20, 1000, 12)]
            copy = np.char.mod("%.6g", rng.permutation(clouds[0])).astype(float)
            twins = find_twins(as_clouds([*clouds, copy]))
            caught, false = caught + ((0, 12) in twins), false + bool(set(twins) - {(0, 12)})
        yield {"Data": name, f"Copy found, of {runs}": caught, "Runs with a false pair": false}


if __name__ == "__main__":
    harness.run(__doc__, unstated_subjects=unstated_subjects, twin_samples=twin_samples)
