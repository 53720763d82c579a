import numpy as np
import pytest
from scipy import stats

from ammd import WeightedChiSquare


@pytest.mark.parametrize("freedom", [1, 3, 400])
@pytest.mark.parametrize("chance", [0.999, 0.55, 0.45, 0.05, 1e-12, 1e-200])
def test_equal_weights_give_the_chi_square_at_any_depth(freedom, chance):
    law = WeightedChiSquare(np.full(freedom, 1e-7))
    assert law.sf(1e-7 * stats.chi2.isf(chance, freedom)) == pytest.approx(chance, rel=1e-7, abs=0)


@pytest.mark.parametrize("value", [1, 30, 300])
def test_shifts_give_the_noncentral_chi_square(value):
    law = WeightedChiSquare(np.ones(3), np.array([1.0, -2, 3]))
    assert law.sf(value) == pytest.approx(stats.ncx2.sf(value, 3, 14), rel=1e-7, abs=0)
    assert (law.mean(), law.std()) == pytest.approx((17, stats.ncx2.std(3, 14)))


@pytest.mark.parametrize("value", [0.1, 5, 1000])
def test_pairs_of_weights_give_a_sum_of_exponentials(value):
    exact = (3 * np.exp(-value / 6) - 0.5 * np.exp(-value)) / 2.5
    assert WeightedChiSquare(np.array([3, 3, 0.5, 0.5])).sf(value) == pytest.approx(exact, rel=1e-7, abs=0)


def test_quantiles_invert_the_tail():
    law = WeightedChiSquare(0.7 ** np.arange(30), 0.3)
    assert [law.sf(law.quantile(share)) for share in (0.01, 0.99)] == pytest.approx([0.99, 0.01], rel=1e-5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        law.quantile(1)


def test_terms_without_variance_are_constants():
    law = WeightedChiSquare(np.array([1.0, 0]), np.array([0, 2.0]))
    assert (law.sf(3.9), law.sf(8)) == pytest.approx((1, stats.chi2.sf(4, 1)))
    assert [WeightedChiSquare(np.zeros(2)).sf(value) for value in (0, 1)] == [1, 0]
