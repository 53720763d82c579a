"""How often the tests of rows reject a true null hypothesis at 0.05."""

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.rows.problems import MORE_PROBLEMS, shared_problems


def two(draw, **options):
    return lambda rng: ammd.two_sample_test(*draw(rng), rng=rng, n_permutations=199, **options).pvalue


def null_of(draw, n):
    return two(lambda rng: draw(rng, n, 0))


def unequal(n, m, width):
    return lambda rng: (rng.standard_normal((n, width)), rng.standard_normal((m, width)))


def duplicates(rng):
    return rng.random((50, 3)) < 0.1, rng.random((200, 3)) < 0.1


def sorted_rows(rng):
    return [rows[np.argsort(rows[:, 0])] for rows in rng.standard_normal((2, 10_000, 2))]


def three_samples(rng):
    samples = [rng.standard_normal((n, 3)) for n in (20, 60, 150)]
    return ammd.k_sample_test(*samples, rng=rng, n_permutations=199).pvalue


def pair_beside_a_third(rng):
    x, y, z = rng.standard_normal((3, 60, 3))
    return ammd.k_sample_test(x, y, 0.3 * z + 2, rng=rng, n_permutations=199).pairs[0].pvalue_adjusted


def any_place(kind):
    def run(rng):
        return getattr(
            ammd.two_sample_test(*unequal(60, 120, 4)(rng), rng=rng, n_permutations=199).differences, kind
        ).min()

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
    "20,000 sorted rows": two(sorted_rows),
    "every row twice": two(lambda rng: np.repeat(rng.standard_normal((2, 60, 3)), 2, axis=1)),
    "three samples": three_samples,
    "X and Y, when only Z differs": pair_beside_a_third,
    "any reference": any_place("reference_pvalues"),
    "any column": any_place("column_pvalues"),
    **{
        f"{method}, 15 against 900": two(unequal(15, 900, 3), method=method)
        for method in ("plain", "spectral", "gaussian", "ks")
    },
}


def rows_level(quick):
    return harness.level_table(CASES, 1 if quick else 1000)


if __name__ == "__main__":
    harness.run(__doc__, rows_level=rows_level)
