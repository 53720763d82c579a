"""How often the sample tests reject a true null hypothesis at 0.05.

python benchmarks/level.py [--runs 1000] [name ...]
"""

import argparse

import numpy as np
from problems import MORE_PROBLEMS, shared_problems
from scipy import stats

import ammd


def two(draw, **options):
    return lambda rng: ammd.two_sample_test(*draw(rng), rng=rng, **options).pvalue


def null_of(draw, n):
    return two(lambda rng: draw(rng, n, 0))


def unequal(n, m, width):
    return lambda rng: (rng.standard_normal((n, width)), rng.standard_normal((m, width)))


def duplicates(rng):
    return rng.random((50, 3)) < 0.1, rng.random((200, 3)) < 0.1


def sorted_rows(rng):
    return [rows[np.argsort(rows[:, 0])] for rows in rng.standard_normal((2, 50_000, 2))]


def three_samples(rng):
    samples = [rng.standard_normal((n, 3)) for n in (20, 60, 150)]
    return ammd.k_sample_test(*samples, rng=rng, n_permutations=199).pvalue


def pair_beside_a_third(rng):
    x, y, z = rng.standard_normal((3, 60, 3))
    return ammd.k_sample_test(x, y, 0.3 * z + 2, rng=rng, n_permutations=199).pairs[0].pvalue_adjusted


def any_place(kind):
    def run(rng):
        return getattr(ammd.two_sample_test(*unequal(60, 120, 4)(rng), rng=rng).differences, kind).min()

    return run


CASES = {
    "continuous": two(unequal(100, 100, 5)),
    "counts with ties": null_of(MORE_PROBLEMS["overdispersed_counts"][0], 100),
    "50 against 200, mostly duplicates": two(duplicates),
    "15 against 900": two(unequal(15, 900, 3)),
    "30 against 3,000": two(unequal(30, 3000, 2)),
    "20 rows of 200 columns": two(unequal(20, 20, 200)),
    "Cauchy tails": null_of(MORE_PROBLEMS["cauchy_shift"][0], 100),
    "clusters": null_of(shared_problems()["blobs"].draw, 180),
    "100,000 sorted rows": two(sorted_rows),
    "three samples": three_samples,
    "X and Y, when only Z differs": pair_beside_a_third,
    "any reference": any_place("reference_pvalues"),
    "any column": any_place("column_pvalues"),
    **{
        f"{method}, 15 against 900": two(unequal(15, 900, 3), method=method, n_permutations=199)
        for method in ("plain", "spectral", "gaussian", "ks")
    },
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CASES)
    parser.add_argument("--runs", type=int, default=1000)
    options, total = parser.parse_args(), 0
    print(f"| Null case | Rejected of {options.runs:,} |\n|---|---|")
    for name in options.names:
        seeds = np.random.default_rng([2027, *name.encode()]).spawn(options.runs)
        rejected = sum(CASES[name](rng) <= 0.05 for rng in seeds)
        total += rejected
        print(f"| {name} | {rejected} |", flush=True)
    runs = options.runs * len(options.names)
    lean = stats.binomtest(int(total), runs, 0.05, "greater").pvalue
    print(f"\nIn all {total / runs:.4f}; against a true rate of 0.05, one-sided p = {lean:.2f}.")
