import numpy as np
from sklearn.metrics import adjusted_rand_score

from ammd.geometry.coordinates import Coordinates
from ammd.geometry.mixture import fit_mixture
from ammd.geometry.rare_clusters import find_rare_clusters
from ammd.geometry.references import spread_out


def mixture_of(points, rng):
    return fit_mixture(points, points[spread_out(points, 24, rng)], np.zeros(points.shape[1]))[0]


def test_a_gaussian_is_one_component_without_clusters(rng):
    points = rng.standard_normal((600, 4))
    assert len(mixture_of(points, rng).counts) == 1
    assert all(cluster.prominence < 12 for cluster in find_rare_clusters(points, np.zeros(4)))


def test_components_are_the_true_clusters(rng):
    labels = rng.integers(3, size=600)
    points = rng.standard_normal((600, 3)) + 9 * np.eye(3)[labels]
    assert adjusted_rand_score(labels, mixture_of(points, rng).nearest(points)) == 1


def test_a_tight_group_is_the_first_cluster(rng):
    points = rng.standard_normal((500, 5))
    points[:12] = 0.8 + 0.1 * points[:12]
    first = find_rare_clusters(rng.permutation(points), np.zeros(5))[0]
    assert np.allclose(first.centre, 0.8, atol=0.15)
    assert first.share == 12 / 500


def test_coordinates_keep_the_order_and_tame_the_tails(rng):
    points = np.c_[rng.standard_cauchy(1000), np.full(1000, 7.0)]
    local = Coordinates.fit(points).place(points).local
    assert local.shape == (1000, 1)
    assert (np.diff(local[np.argsort(points[:, 0]), 0]) >= 0).all()
    assert np.abs(local).max() < 10 * local.std()
