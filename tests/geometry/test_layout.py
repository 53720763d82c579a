import numpy as np
import pytest
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier

from ammd.geometry.layout import map_points


def test_clusters_stay_apart_where_two_components_would_mix_them(rng):
    types = rng.integers(12, size=1500)
    points = rng.normal(size=(1500, 20)) + 9 * np.eye(20)[types]
    places = map_points(points, rng)
    assert KNeighborsClassifier().fit(places[:1000], types[:1000]).score(places[1000:], types[1000:]) > 0.98
    assert trustworthiness(points, places) > 0.95


@pytest.mark.parametrize(
    ("shape", "n_values"), [((1, 1), 9), ((30, 5), 9), ((500, 1), 9), ((500, 4), 1), ((500, 4), 2)]
)
def test_any_points_get_a_place(rng, shape, n_values):
    places = map_points(rng.integers(n_values, size=shape).astype(float), rng)
    assert places.shape == (shape[0], 2)
    assert np.isfinite(places).all()
