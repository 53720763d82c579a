import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import ammd


def plain_mmd(x, y, bandwidth):
    xx, yy, xy = (np.exp(-cdist(a, b, "sqeuclidean") / bandwidth**2) for a, b in ((x, x), (y, y), (x, y)))
    n, m = xy.shape
    return (xx.sum() - n) / (n * (n - 1)) + (yy.sum() - m) / (m * (m - 1)) - 2 * xy.mean()


@pytest.mark.parametrize(
    ("n", "m", "width", "offset"), [(20, 20, 1, 0), (700, 451, 5, 1e6), (40, 90, 200, 0)]
)
def test_mmd_matches_the_formula(n, m, width, offset, rng):
    x, y = rng.normal(offset, size=(n, width)), rng.normal(offset + 0.1, size=(m, width))
    bandwidth = np.sqrt(width)
    expected = pytest.approx(plain_mmd(x, y, bandwidth), rel=1e-9, abs=1e-12)
    assert ammd.mmd(x, y, bandwidth=bandwidth) == expected
    assert ammd.two_sample_test(x, y, method="gaussian", bandwidth=bandwidth, rng=0).statistic == expected


def test_an_unbiased_square_may_be_negative_and_is_named(rng):
    x = rng.normal(size=(20, 2))
    result = ammd.two_sample_test(x, x, method="gaussian", rng=0)
    assert result.statistic < 0
    assert "unbiased squared MMD" in str(result)


@pytest.mark.parametrize("decimals", [0, 9])
def test_ks_matches_scipy(decimals, rng):
    x, y = rng.normal(size=900).round(decimals), rng.normal(0.1, size=701).round(decimals)
    ours, theirs = ammd.two_sample_test(x, y, method="ks", n_permutations=9999, rng=0), stats.ks_2samp(x, y)
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.pvalue <= theirs.pvalue + 0.03  # SciPy's is conservative with ties
    assert decimals == 0 or ours.pvalue >= theirs.pvalue - 0.03
