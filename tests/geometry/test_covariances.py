import numpy as np
import pytest

from ammd.geometry.fitting import fit_kernel, reach
from ammd.geometry.references import spread_out
from ammd.geometry.scaling import Scaler
from ammd.kernel import compiled, dense


def fitted(points, rng, share=0.1):
    scaler = Scaler.fit(points)
    references = scaler.restore(scaler.transform(points)[spread_out(scaler.transform(points), 16, rng)])
    return fit_kernel(points, references, scaler, neighbours=share)


def test_covariances_are_long_along_the_data_and_thin_across_it(rng):
    angles = rng.uniform(0, 2 * np.pi, 3000)
    kernel = fitted(np.c_[np.cos(angles), np.sin(angles)] + 0.005 * rng.standard_normal((3000, 2)), rng, 0.05)
    outward = kernel.references
    across, along = (
        np.diag(dense.squared_distances(kernel, outward + 0.02 * step))
        for step in (outward, outward[:, ::-1] * [1, -1])
    )
    assert (across > 50 * along).all()


AWKWARD = {
    "duplicates": lambda rng: np.repeat(rng.standard_normal((3, 4)), 40, axis=0),
    "zeros": lambda rng: rng.poisson(0.1, (200, 8)).astype(float),
    "constant column": lambda rng: np.c_[rng.standard_normal(100), np.full(100, 7.0)],
    "all constant": lambda rng: np.ones((30, 3)),
    "more columns than rows": lambda rng: rng.standard_normal((12, 40)),
    "wide": lambda rng: rng.standard_normal((12, 300)),
    "outlier": lambda rng: np.r_[rng.standard_normal((99, 2)), [[1e200, 0]]],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_gives_a_usable_kernel(name, rng):
    points = AWKWARD[name](rng)
    kernel = fitted(points, rng)
    values = compiled.affinities(kernel, points)
    assert ((values >= 0) & (values <= 1 + 1e-6)).all()
    assert values.max() > 0.99
    assert (reach(kernel, points, [0.01, 0.5]) > 0).all()


def test_references_are_distinct_and_find_a_far_cluster(rng):
    points = np.repeat(np.r_[rng.standard_normal((500, 2)), [[60, 60]]], 2, axis=0)
    chosen = points[spread_out(points, 20, rng)]
    assert len(np.unique(chosen, axis=0)) == 20
    assert [60, 60] in chosen.tolist()
    assert len(spread_out(np.repeat(np.eye(3), 5, axis=0), 10, rng)) == 3
