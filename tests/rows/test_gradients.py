import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import ammd
from ammd.data.clouds import as_clouds
from ammd.data.mapping import FeatureMap
from ammd.geometry.gradients import GradientKernel


def precisions(function, rows, rng):
    pooled = as_clouds([rows])
    kernel = GradientKernel.fit(FeatureMap.of(function, pooled), pooled, rng).kernel
    factors = kernel.factors * kernel.scales
    matrices = factors.mT @ factors
    return kernel.references, matrices / np.einsum("rii->r", matrices)[:, None, None]


def test_a_linear_function_gives_the_outer_product_of_its_weights(rng):
    weights = np.array([3.0, 0.0, -4.0]) / 5
    _, found = precisions(lambda rows: rows @ weights, rng.normal(size=(500, 3)) * [1, 5, 10], rng)
    np.testing.assert_allclose(found, np.broadcast_to(np.outer(weights, weights), found.shape), atol=1e-9)


def test_kernels_turn_with_the_gradient(rng):
    references, found = precisions(lambda rows: np.hypot(*rows.T), rng.normal(size=(2000, 2)), rng)
    radii = np.hypot(*references.T)
    normals = references / radii[:, None]
    assert np.einsum("ri,rij,rj->r", normals, found, normals)[radii > 1].min() > 0.75


def test_columns_that_the_model_does_not_read_change_nothing(rng):
    x, y = rng.normal(size=(2, 200, 12))
    moved = np.hstack([y[:, :2], 3 * y[:, 2:] + 5])
    calm, shifted = (ammd.two_sample_test(x, v, model=lambda v: v[:, 0] * v[:, 1], rng=0) for v in (y, moved))
    assert shifted.pvalue == calm.pvalue > 0.05
    assert not shifted.differences.column_scores[2:].any()
    assert (shifted.differences.column_pvalues[2:] == 1).all()


def test_a_shift_that_matters_is_found_more_often_than_by_default(rng):
    weights = np.r_[np.resize([1, -1], 10) / 10**0.5, np.zeros(50)]
    found = np.zeros(2)
    for x, y in rng.normal(size=(20, 2, 150, 60)):
        options = {}, {"model": lambda rows: np.tanh(rows @ weights)}
        found += [
            ammd.two_sample_test(x, y + 0.4 * weights, rng=0, **each).pvalue <= 0.05 for each in options
        ]
    assert found[0] < 10 < 15 < found[1]


def test_a_model_that_knows_one_sample_by_heart_keeps_the_level(rng):
    rejected = 0
    for x, y in rng.normal(size=(60, 2, 100, 3)):
        tree = DecisionTreeRegressor(random_state=0).fit(x, x[:, 0] + rng.normal(size=100))
        rejected += ammd.two_sample_test(x, y, model=tree, n_permutations=99, rng=rng).pvalue <= 0.05
    assert stats.binomtest(int(rejected), 60, 0.05, "greater").pvalue > 0.005


def test_a_fitted_model_is_kept_and_an_unfitted_one_spends_rows(rng):
    x, y = (pd.DataFrame(v, columns=list("abc")) for v in rng.normal(size=(2, 300, 3)))
    y["b"] += 1
    fitted = ammd.two_sample_test(x, y, model=LogisticRegression().fit(x, x.b > 0), rng=0)
    fresh = ammd.two_sample_test(x, y, model=LogisticRegression(), rng=0)
    assert (fitted.sizes, fresh.sizes) == ((300, 300), (200, 200))
    assert (fitted.pvalue, fresh.pvalue, fitted.top_columns[0]) == (0.001, 0.001, "b")
    assert fitted.witness(x).mean() > 0 > fitted.witness(y).mean()


def test_the_model_sees_only_values_that_occur(rng):
    x, y = rng.poisson(1, (2, 200, 2))

    def table(rows):
        assert np.isin(rows, np.r_[x, y]).all()
        return np.sqrt(rows[:, 0])

    assert ammd.two_sample_test(x, y[np.argsort(y[:, 0])[80:]], model=table, rng=0).pvalue == 0.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": lambda rows: np.ones(len(rows))}, "does not change with any column"),
        ({"model": lambda rows: np.tile(rows, 60)}, "120 outputs"),
        ({"model": np.sin, "features": np.sin}, "cannot go with"),
    ],
)
def test_bad_models_name_their_cause(options, message, rng):
    with pytest.raises(ValueError, match=message):
        ammd.two_sample_test(*rng.normal(size=(2, 50, 2)), **options)
