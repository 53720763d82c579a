"""Measure what a cell and a sample cost, and estimate a study of a billion cells in 10,000 samples.

python benchmarks/cohort_cost.py

Times are processor seconds, summed over threads.
"""

import tempfile
import time
from pathlib import Path

import flowio
import numpy as np
from cohort_problems import two_groups

import ammd

CELLS, SAMPLES = 10**9, 10_000


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def per_million_cells(folder, width, rng):
    """The difference between long and short files, which leaves out what does not grow with the cells."""
    centres, names, times = rng.uniform(0, 5, (10, width)), [f"CD{j + 1}" for j in range(width)], []
    for n_cells in 40_000, 40_000, 540_000:  # the first warms up
        place = Path(tempfile.mkdtemp(dir=folder))
        for number in range(4):
            cells = 150 * np.sinh(rng.choice(centres, n_cells) + rng.normal(0, 0.3, (n_cells, width)))
            with (place / f"{number}.fcs").open("wb") as file:
                flowio.create_fcs(file, cells.ravel().tolist(), names, names)
        times.append(seconds(lambda place=place: ammd.compare(place, rng=0, cache=place / ".cache")))
    return (times[2] - times[1]) / 2


def per_stage(count, rng):
    cohort, marks = two_groups(rng, (count // 2, count // 2), counts=(100, 100)), []
    study = ammd.compare_groups(**cohort, rng=0, progress=lambda *_: marks.append(time.process_time()))
    test = time.process_time() - marks[-1]
    return test, seconds(lambda: study.network), seconds(lambda: (study.auc, study.model))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("| Markers | Seconds for a million cells | Estimate for a billion (minutes) |\n|---|---|---|")
    for width in 9, 24, 40:
        with tempfile.TemporaryDirectory() as scratch:
            cost = per_million_cells(scratch, width, rng)
        print(f"| {width} | {cost:.2f} | {cost * CELLS / 1e6 / 60:.0f} |", flush=True)
    _, small, large = (per_stage(count, rng) for count in (20, 1000, 2000))
    print(
        "\n| Step | Grows as | Seconds, 1,000 samples | 2,000 | Estimate for 10,000 |\n|---|---|---|---|---|"
    )
    steps = {"Group test and regions": 1, "Distances, map and clusters": 2, "Classifier and its AUC": 1}
    for (step, power), first, second in zip(steps.items(), small, large, strict=True):
        estimate = second * (SAMPLES / 2000) ** power
        print(f"| {step} | {'K²' if power == 2 else 'K'} | {first:.1f} | {second:.1f} | {estimate:.0f} |")
