import numpy as np
from sklearn.metrics import adjusted_rand_score

from ammd.geometry.coordinates import Coordinates
from ammd.geometry.mixture import find_cells
from ammd.geometry.rare_clusters import find_lumps
from ammd.geometry.references import spread_out


def cells_of(points, rng):
    return find_cells(points, points[spread_out(points, 24, rng)], np.zeros(points.shape[1]))[0]


def test_a_gaussian_is_one_cell_without_lumps(rng):
    points = rng.standard_normal((600, 4))
    assert len(cells_of(points, rng).counts) == 1
    assert all(lump.prominence < 12 for lump in find_lumps(points, np.zeros(4)))


def test_cells_are_the_true_clusters(rng):
    labels = rng.integers(3, size=600)
    points = rng.standard_normal((600, 3)) + 9 * np.eye(3)[labels]
    assert adjusted_rand_score(labels, cells_of(points, rng).nearest(points)) == 1


def test_a_tight_group_is_the_first_lump(rng):
    points = rng.standard_normal((500, 5))
    points[:12] = 0.8 + 0.1 * points[:12]
    first = find_lumps(rng.permutation(points), np.zeros(5))[0]
    assert np.allclose(first.centre, 0.8, atol=0.15)
    assert first.share == 12 / 500


def test_coordinates_keep_the_order_and_tame_the_tails(rng):
    points = np.c_[rng.standard_cauchy(1000), np.full(1000, 7.0)]
    local = Coordinates.fit(points)[1]
    assert local.shape == (1000, 1)
    assert (np.diff(local[np.argsort(points[:, 0]), 0]) >= 0).all()
    assert np.abs(local).max() < 10 * local.std()
