"""A study of clouds in memory, beside k-means frequencies; and the memory that many groups take."""

import subprocess
import sys
from functools import partial

import numpy as np
from sklearn.cluster import KMeans

import ammd
from benchmarks import harness
from benchmarks.speed.cohorts import groups, resampled, simulated

_FITTED_CELLS = 20_000


def study(clouds):
    result = ammd.compare_groups(clouds, groups(len(clouds)), rng=0)
    return result.pvalue, result.regions, result.auc


def frequencies(clouds, n_centres):
    pool = np.concatenate([cloud[-_FITTED_CELLS // len(clouds) :] for cloud in clouds])
    centres = KMeans(n_centres, n_init=1, random_state=0).fit(pool)
    return [np.bincount(centres.predict(cloud), minlength=n_centres) / len(cloud) for cloud in clouds]


def speed_study(quick):
    """Wall-clock seconds for twenty clouds, the best of three runs."""
    cases = [
        ("real", resampled, 40, "float64"),
        ("simulated", simulated, 40, "float64"),
        ("real", resampled, 40, "float32"),
        ("real", resampled, 9, "float64"),
    ]
    n_cells, repeats = (200, 1) if quick else (200_000, 3)
    for kind, draw, width, dtype in cases[-1:] if quick else cases:
        [rng] = harness.generators(f"study {kind} {width}", 1)
        clouds = [cloud.astype(dtype) for cloud in draw(rng, 20, n_cells, width)]
        ours = harness.seconds(partial(study, clouds), repeats)
        peers = [harness.seconds(partial(frequencies, clouds, count), repeats) for count in (256, 100)]
        yield {
            "Cells": kind,
            "Markers": width,
            "Type": dtype,
            "ammd, with regions and AUC": ours,
            "256 centres": peers[0],
            "100 centres": peers[1],
            "Speed against 256 centres": peers[0] / ours,
        }


# A process of its own, so that the peak is this study's. VmHWM is Linux's.
_MEMORY = """
import sys, numpy as np, ammd
n_groups, size, n_cells, n_permutations = map(int, sys.argv[1:])
rng = np.random.default_rng(0)
clouds = [rng.normal(size=(n_cells, 9)) for _ in range(n_groups * size)]
groups = [f"group {k % n_groups}" for k in range(len(clouds))]
try:
    study = ammd.compare_groups(clouds, groups, n_permutations=n_permutations, rng=0)
    study.pvalue, study.regions, study.auc, study.model, study.network
    print("ran")
except ammd.InputError:
    print("refused")
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


def speed_memory(quick):
    cases = [(2, 10, 200, 1999), (100, 3, 200, 1999), (2, 10, 200, 100_000), (2, 1000, 100, 1999)]
    refused = [(500, 3, 200, 1999), (2, 10, 200, 1_000_000)]
    for case in refused[-1:] if quick else cases + refused:
        outcome, peak = subprocess.check_output([sys.executable, "-c", _MEMORY, *map(str, case)]).split()
        names = "Groups", "Samples in each", "Cells in each", "Permutations"
        yield {
            **dict(zip(names, case, strict=True)),
            "Result": outcome.decode(),
            "Peak (MB)": int(peak) // 1000,
        }


if __name__ == "__main__":
    harness.run(__doc__, speed_study=speed_study, speed_memory=speed_memory)
