import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import ammd


def measured(x, y, rng=0, **options):
    return ammd.two_sample_test(x, y, n_permutations=19, rng=rng, **options)


@pytest.mark.parametrize("n", [4000, 40_000])
def test_a_gaussian_shift_has_its_size_at_any_number_of_rows(n, rng):
    x, y = rng.normal(size=(2, n, 4))
    shift = np.array([0.6, 0.3, 0, 0])
    result = measured(x, y + shift)
    truth = 2 * stats.norm.cdf(np.linalg.norm(shift) / 2) - 1
    assert result.effect_size == pytest.approx(truth, abs=0.03)
    assert result.effect_interval[0] < truth < result.effect_interval[1]
    sizes = {change.column: change.effect_size for change in result.changes}
    assert [sizes[name] for name in result.columns] == pytest.approx(
        2 * stats.norm.cdf(shift / 2) - 1, abs=0.03
    )


@pytest.mark.parametrize("method", ["adaptive", "plain"])
def test_a_new_cluster_has_its_share_as_its_size(method, rng):
    x, y = rng.normal(size=(3000, 5)), rng.normal(size=(1500, 5))
    y[:150] = 0.3 * y[:150] + 2
    assert measured(x, y, method=method).effect_size == pytest.approx(0.1, abs=0.02)


def test_a_category_s_size_is_half_the_gaps_in_its_shares(rng):
    shares = np.array([[0.5, 0.3, 0.2, 0], [0.35, 0.35, 0.2, 0.1]])
    x, y = (pd.Series(rng.choice(["a", "b", "c", None], 5000, p=own)) for own in shares)
    assert measured(x, y).effect_size == pytest.approx(np.abs(shares[0] - shares[1]).sum() / 2, abs=0.02)


def test_a_change_off_a_thin_curve_is_measured(rng):
    angles, noise = rng.uniform(0, np.pi, (2, 3000, 1)), rng.normal(0, 0.02, (2, 3000, 2))
    x, y = (
        np.array([1, 1.02])[:, None, None] * np.concatenate([np.cos(angles), np.sin(angles)], axis=2) + noise
    )
    assert measured(x, y).effect_size == pytest.approx(2 * stats.norm.cdf(0.5) - 1, abs=0.05)


@pytest.mark.parametrize("shift", [0, 1])
def test_the_lower_limit_is_seldom_above_the_truth(shift, rng):
    draws = rng.normal(size=(50, 2, 60, 2))
    lows = np.array([measured(x, y + np.array([shift, 0]), rng).effect_interval[0] for x, y in draws])
    assert (lows > 2 * stats.norm.cdf(shift / 2) - 1).sum() <= 4


def test_a_series_is_not_told_from_its_like_by_heart(rng):
    x, y = lfilter([1], [1, -0.95], rng.normal(size=(2, 5000, 6)), axis=1)
    result = measured(x, y, dependent=True)
    assert (result.effect_interval[0], result.rules) == (0, ())


def test_samples_that_do_not_overlap_have_size_one(rng):
    x, y = rng.normal(size=(2, 100, 2))
    result = measured(x, y + 20)
    assert (result.effect_size, result.effect_interval[1]) == (1, 1)
    assert 0.9 < result.effect_interval[0] < 0.99
