import math

import numpy as np
import pytest
from scipy import stats

import ammd
from ammd.rows.limit import LimitLaw, limit_pvalue
from ammd.rows.scores import Score, ScoreSet
from ammd.stats.fusion import Fusion


@pytest.mark.parametrize("method", ["plain", "spectral"])
def test_the_quantiles_are_within_5_percent_of_a_long_permutation_runs(rng, method):
    x, y = rng.normal(size=(2, 1000, 3))
    result = ammd.two_sample_test(x, y, method=method, n_permutations=20_000, rng=0)
    for chance in (0.05, 0.01):
        quantile = np.quantile(result.null_distribution, 1 - chance)
        low, high = (LimitLaw.of(result._fused).sf(quantile * ratio) for ratio in (1.05, 0.95))
        assert low < chance < high


@pytest.mark.parametrize(("n", "m"), [(1000, 1000), (40, 40), (15, 200)])
def test_the_default_tests_tail_matches_a_long_permutation_run(rng, n, m):
    result = ammd.two_sample_test(
        rng.normal(size=(n, 3)), rng.normal(size=(m, 3)), n_permutations=40_000, rng=0
    )
    null = result.null_distribution
    assert 5e-4 < limit_pvalue(result._fused, np.quantile(null, 0.999), null[:999]) < 3e-3


@pytest.mark.parametrize("chance", [1e-3, 1e-15, 1e-60])
def test_importance_sampling_finds_a_known_tail(chance):
    # Two copies of one score on 5 of 200 orthonormal features: its share of the whole is Beta.
    scores = ScoreSet(["", ""], [Score("", np.arange(5)[None], np.eye(5)[None])] * 2, np.ones(2))
    law = LimitLaw(np.tile(np.eye(200)[:, :5], 2), scores, Fusion(np.zeros(2), np.ones(2), np.zeros(2)), 1)
    energy = 200 * stats.beta.isf(chance, 2.5, 97.5)
    assert law.sf(law.fusion(np.full(2, energy))) == pytest.approx(chance, rel=0.3, abs=0)


def test_the_pvalue_falls_below_the_floor_as_the_difference_grows(rng):
    x, y = rng.normal(size=(2, 300, 3))
    results = [ammd.two_sample_test(x, y + shift, rng=0) for shift in (0.4, 0.7, 1.2)]
    first, second, third = (result.asymptotic_pvalue for result in results)
    assert 0 < third < second < first < 1e-4
    assert "asymptotic p-value is about" in str(results[0])
    assert ammd.asymptotic_pvalue(results[0]) == first


def test_above_the_floor_it_agrees_with_the_exact_pvalue_among_three_samples(rng):
    result = ammd.k_sample_test(*rng.normal(size=(3, 150, 2)), rng=0)
    assert result.asymptotic_pvalue == pytest.approx(result.pvalue, abs=0.07)


def test_it_is_never_below_the_chance_of_the_labelling(rng):
    x, y = rng.normal(size=(2, 8, 2))
    assert ammd.two_sample_test(x, y + 50, rng=0).asymptotic_pvalue >= 2 / math.comb(16, 8) * (1 - 1e-9)


def test_a_few_outliers_in_a_small_sample_do_not_give_a_gaussian_tail():
    # All 3 ones fall among the 15 rows of 315 with a chance of 9e-5. A Gaussian tail would say 1e-14.
    x, y = np.r_[np.ones(3), np.zeros(12)], np.zeros(300)
    assert 3e-5 < ammd.two_sample_test(x, y, rng=0).asymptotic_pvalue < 3e-4


def test_constant_samples_and_baselines():
    same = np.ones((20, 2))
    assert ammd.two_sample_test(same, same, rng=0).asymptotic_pvalue == 1
    assert ammd.two_sample_test(same, same, method="plain", rng=0).asymptotic_pvalue == 1
    with pytest.raises(ValueError, match="baseline"):
        ammd.asymptotic_pvalue(ammd.two_sample_test(same, same, method="ks", rng=0))
