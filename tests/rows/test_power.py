"""For each family of features, a difference that the test finds, and loses without that family."""

import numpy as np
import pytest

import ammd
from ammd.rows import families

RUNS, LEAST_FOUND = 20, 14


def a_twist_that_no_moment_shows(rng):
    x, y = rng.random((2, 600, 2))
    kept = (
        rng.random(600)
        < 0.5 + 0.5 * np.sign(np.sin(3 * np.pi * y[:, 0]) * np.sin(4 * np.pi * y[:, 1])) * 0.55
    )
    return x[:300], y[kept]


def one_of_many_columns_shifts(rng):
    x, y = rng.normal(size=(2, 100, 100))
    y[:, 0] += 0.88
    return x, y


def a_shift_across_a_thin_cloud(rng):
    turn = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    x, y = rng.normal(size=(2, 100, 12)) * np.r_[0.03, np.ones(11)]
    y[:, 0] += 0.027
    return x @ turn, y @ turn


def distant_clusters_all_move_a_little(rng):
    x, y = rng.normal(size=(2, 200, 3))
    centres = 10 * rng.normal(size=(10, 3))[rng.integers(10, size=(2, 200))]
    return x + centres[0], y + centres[1] + 0.28


def two_of_many_columns_are_linked(rng):
    x, y = rng.normal(size=(2, 200, 40))
    y[:, 1] = 0.55 * y[:, 0] + 0.835 * y[:, 1]
    return x, y


def a_tight_cluster_appears(rng):
    x, y = rng.normal(size=(2, 300, 20))
    y[:10] = 0.5 * y[:10] + np.r_[2.5, -2.5, 2.5, np.zeros(17)]
    return x, rng.permutation(y)


def tails_grow(rng):
    x, y = rng.normal(size=(2, 200, 5))
    return x, y / np.sqrt(rng.chisquare(6, (200, 1)) / 4)


DIFFERENCES = {
    "affinities": a_twist_that_no_moment_shows,
    "columns": one_of_many_columns_shifts,
    "whole cloud": a_shift_across_a_thin_cloud,
    "clusters": distant_clusters_all_move_a_little,
    "correlations": two_of_many_columns_are_linked,
    "rare clusters": a_tight_cluster_appears,
    "tails": tails_grow,
}


def found(draw):
    generators = np.random.default_rng(0).spawn(RUNS)
    return sum(
        ammd.two_sample_test(*draw(rng), n_permutations=99, rng=rng).pvalue <= 0.05 for rng in generators
    )


@pytest.mark.parametrize("family", DIFFERENCES)
def test_each_family_finds_what_the_others_miss(family, monkeypatch):
    assert found(DIFFERENCES[family]) >= LEAST_FOUND
    monkeypatch.delitem(families.FAMILIES, family)
    assert found(DIFFERENCES[family]) < LEAST_FOUND


def test_one_of_several_clusters_widens():
    def draw(rng):
        which = rng.integers(4, size=(2, 200))
        x, y = 20.0 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])[which] + rng.normal(size=(2, 200, 2))
        y[which[1] == 0] += 1.35 * rng.normal(size=((which[1] == 0).sum(), 2))
        return x, y

    assert found(draw) >= LEAST_FOUND
