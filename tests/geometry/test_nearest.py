"""The nearest reference, exactly and from a shortlist, against all the distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ammd.geometry.nearest import nearest_references
from ammd.kernel.definition import Kernel


def squares_to(kernel, points):
    return cdist(points * kernel.scales, kernel.references * kernel.scales, "sqeuclidean")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n_points", "n_references", "width"),
    [(1, 1, 1), (7, 33, 2), (9000, 130, 9), (300, 2048, 3), (600, 31, 300)],
)
def test_the_exact_search_finds_the_least_distance(rng, dtype, n_points, n_references, width):
    kernel = Kernel.spherical(rng.normal(50, 1, (n_references, width)), rng.uniform(0.5, 2, width))
    points = rng.normal(50, 1, (n_points, width)).astype(dtype)
    squares, (found, least) = squares_to(kernel, points), nearest_references(kernel, points)
    np.testing.assert_allclose(least, squares.min(axis=1), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(squares[np.arange(n_points), found], squares.min(axis=1), rtol=1e-3, atol=1e-4)


@pytest.fixture
def crowd(rng):
    """Points with no clusters, 256 references among them, and how far all but 1% lie from the nearest."""
    points = rng.standard_t(6, (6000, 10))
    kernel = Kernel.spherical(0.7 * rng.standard_t(6, (256, 10)), np.ones(10))
    return kernel, points, np.quantile(squares_to(kernel, points).min(axis=1), 0.99)


def test_a_shortlist_gives_a_reference_within_reach_or_else_the_nearest(crowd):
    kernel, points, trusted = crowd
    squares, (found, least) = squares_to(kernel, points), nearest_references(kernel, points, trusted)
    own = squares[np.arange(len(points)), found]
    np.testing.assert_allclose(least, own, rtol=1e-3)
    assert (own <= 1.001 * np.maximum(squares.min(axis=1), trusted)).all()
    assert 0.75 < (found == squares.argmin(axis=1)).mean() < 1


def test_every_reference_is_found_from_a_shortlist(crowd):
    kernel, _, trusted = crowd
    np.testing.assert_array_equal(nearest_references(kernel, kernel.references, trusted)[0], np.arange(256))


def test_a_points_reference_does_not_depend_on_the_other_points(crowd, rng):
    kernel, points, trusted = crowd
    rows = rng.permutation(len(points))[:101]
    among_all, alone = (nearest_references(kernel, own, trusted) for own in (points, points[rows]))
    np.testing.assert_array_equal(np.array(among_all)[:, rows], alone)


def test_references_that_coincide_and_points_far_beyond_them_are_handled():
    kernel = Kernel.spherical(np.repeat([[0.0], [1.0]], 100, axis=0), np.ones(1))
    found, least = nearest_references(kernel, np.array([[0.1], [0.9], [1e300]]), 1.0)
    assert (found // 100)[:2].tolist() == [0, 1]
    assert found[2] < 200
    assert 1 < least[2] < np.inf
