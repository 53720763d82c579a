from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

from ammd.geometry.quadrature import Diffusion, pivots


def affinities(rng, size, width=0.3):
    points = rng.random((size, 2))
    return np.exp(-np.square(points[:, None] - points).sum(axis=2) / width**2)


def test_the_diffusion_is_symmetric_and_doubly_stochastic(rng):
    walk = Diffusion.between(affinities(rng, 50)).excess + 1 / 50
    np.testing.assert_allclose(walk, walk.T, atol=1e-15)
    np.testing.assert_allclose(walk.sum(axis=0), 1)
    assert walk.min() > -1e-15


@given(st.integers(0, 10**6), st.integers(3, 60), st.floats(0.02, 2), st.booleans())
def test_the_bound_holds_and_is_within_the_published_one(seed, size, width, smooth):
    rng = np.random.default_rng(seed)
    table = affinities(rng, size, width)
    diffusion, values = Diffusion.between(table), rng.normal(size=size)
    values = np.square(table @ values) if smooth else values
    rows = rng.choice(size, rng.integers(1, size), replace=False)
    weights = rng.dirichlet(np.ones(len(rows)))
    bound, spread = diffusion.bound(rows, weights, values), np.bincount(rows, weights, size)
    assert abs(spread @ values - values.mean()) <= bound * (1 + 1e-6)

    eigenvalues, vectors = np.linalg.eigh(diffusion.excess + 1 / size)
    half_step = vectors * np.sqrt(np.maximum(eigenvalues, 0)) @ vectors.T
    factor = np.sqrt(np.square(half_step @ spread).sum() - 1 / size)
    assert diffusion.factor(rows, weights) == pytest.approx(factor, rel=1e-4, abs=1e-7)
    parts = (values - values.mean()) @ vectors
    for least in eigenvalues[eigenvalues > 1e-6]:
        inside, outside = (
            np.linalg.norm(parts[eigenvalues >= least]),
            np.linalg.norm(parts[eigenvalues < least]),
        )
        assert bound <= 1.001 * (inside * least**-0.5 * factor + outside * np.linalg.norm(spread - 1 / size))


@given(st.integers(0, 10**6), st.integers(1, 45), st.floats(0.02, 2))
def test_a_rule_has_distinct_points_and_positive_weights(seed, count, width):
    rows, weights = Diffusion.between(affinities(np.random.default_rng(seed), 40, width)).rule(count)
    assert 0 < len(set(rows)) == len(rows) <= count
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(1)


def test_a_rule_is_near_the_best_of_all_subsets(rng):
    diffusion = Diffusion.between(affinities(rng, 20))

    def factor(rows):
        weights = np.linalg.solve(diffusion.excess[np.ix_(rows, rows)], np.ones(len(rows)))
        return diffusion.factor(rows, weights / weights.sum())

    rows, weights = diffusion.rule(4)
    assert diffusion.factor(rows, weights) == pytest.approx(factor(rows), rel=1e-3)
    assert factor(rows) <= np.quantile([factor(list(rows)) for rows in combinations(range(20), 4)], 0.002)


def test_pivots_are_those_of_scipy(rng):
    table = affinities(rng, 80)
    np.testing.assert_array_equal(pivots(table, 20), linalg.qr(table, pivoting=True)[2][:20])
