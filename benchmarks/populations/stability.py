"""Whether the first region stays the same with another seed, and without 5% of the cells."""

from itertools import combinations

import numpy as np

import ammd
from benchmarks import harness

TASKS = ["crohn_200", "melanoma", "pd1_healthy", "cooling_water", "tnbc_architecture"]
RUNS = 8


def stability(quick):
    for name in TASKS[1:2] if quick else [*TASKS, "pd1_response", "all_relapse"]:
        clouds, labels, subjects = harness.shared("cohorts").task(name)
        cells, firsts, pvalues = np.concatenate(clouds), [], []
        for rng in harness.generators(f"stability {name}", 2 if quick else RUNS):
            thinned = [cloud[rng.random(len(cloud)) > 0.05] for cloud in clouds]
            study = ammd.compare_groups(thinned, labels, subjects, n_permutations=999, rng=rng)
            firsts.append(study.region_of(cells) == 1)
            pvalues.append(study.regions.at[1, "pvalue_adjusted"])
        indices = [(a & b).sum() / (a | b).sum() for a, b in combinations(firsts, 2)]
        yield {
            "Task": f"`{name}`",
            "Mean Jaccard index": f"{np.mean(indices):.2f}",
            "Median": f"{np.median(indices):.2f}",
            "Median adjusted p": np.median(pvalues),
        }


if __name__ == "__main__":
    harness.run(__doc__, populations_stability=stability)
