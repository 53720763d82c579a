import numpy as np
import pytest
from scipy import stats

from ammd.rows.baseline.laws import Tail
from ammd.rows.baseline.variation import signed_roots, student_to_normal


def test_small_jumps_give_the_usual_score():
    gaps, own, baseline = np.array([-0.3, 0.05, 0.2]), 1 / 100, 1 / 400
    assert signed_roots(gaps, own, baseline, np.zeros(3)) == pytest.approx(
        gaps / np.sqrt(own + baseline), rel=0.02
    )


@pytest.mark.parametrize(("n", "seen", "m", "usual"), [(20, 3, 1000, 2), (500, 40, 100, 1), (50, 2, 50, 1)])
def test_counts_give_the_likelihood_ratio_test(n, seen, m, usual):
    rate = usual / m
    root = signed_roots(np.array(seen / n - rate), rate / n, rate / m, np.array(1 / n))
    expected = (seen + usual) * np.array([n, m]) / (n + m)
    assert root**2 == pytest.approx(stats.power_divergence([seen, usual], expected, lambda_=0).statistic)


@pytest.mark.parametrize("freedom", [3, 10, 200])
def test_student_tails_are_matched_and_never_overstated(freedom):
    values = np.array([1.0, 2, 4, 10])
    exact = stats.norm.isf(stats.t.sf(values, freedom))
    assert student_to_normal(-values, freedom) == pytest.approx(-exact, rel=0.04)
    assert (student_to_normal(values, freedom) <= exact + 1e-9).all()


def test_a_tail_counts_where_it_can_and_is_cautious_beyond(rng):
    values = np.sort(rng.exponential(size=4000))
    tail, observed = Tail(values, 160, 1.0, 0.06), np.linspace(-1, 60, 2000)
    chances = tail.sf(observed)
    assert (np.diff(chances) <= 0).all()
    assert tail.sf(values[[0, 2000]]) == pytest.approx([1, 2001 / 4001], rel=2e-3)
    assert (chances[observed > 9] > np.exp(-observed[observed > 9])).all()
    assert chances[-1] < 1e-12
