"""How often a cohort with no group effect gives p <= 0.05, and what its cross-validated AUC is.

python benchmarks/cohort_level.py [--runs 1000] [name ...]
"""

import argparse

import numpy as np
from cohort_problems import NULLS
from scipy import stats

import ammd

AUC_RUNS = 50


def run(name, number, rng):
    study = ammd.compare_groups(**NULLS[name](rng), n_permutations=199, rng=rng)
    auc = study.auc if number < AUC_RUNS else None
    return study.pvalue <= 0.05, study.regions["pvalue_adjusted"].min() <= 0.05, auc or np.nan


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NULLS)
    parser.add_argument("--runs", type=int, default=1000)
    options, totals = parser.parse_args(), np.zeros(2, int)
    print(f"| Null cohort | Rejected of {options.runs:,} | With any region | Mean AUC |\n|---|---|---|---|")
    for name in options.names:
        seeds = np.random.default_rng([2027, *name.encode()]).spawn(options.runs)
        results = np.array([run(name, number, rng) for number, rng in enumerate(seeds)])
        counts, auc = results[:, :2].sum(axis=0).astype(int), results[:AUC_RUNS, 2].mean()
        totals += counts
        print(f"| {name} | {counts[0]} | {counts[1]} | {'' if np.isnan(auc) else f'{auc:.2f}'} |", flush=True)
    runs = options.runs * len(options.names)
    for what, total in zip(("The group test", "Any region"), totals, strict=True):
        lean = stats.binomtest(int(total), runs, 0.05, "greater").pvalue
        print(f"\n{what}: {total / runs:.4f} in all; against a true rate of 0.05, one-sided p = {lean:.2f}.")
