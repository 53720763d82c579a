"""Each case has enough runs to catch a true level of 10%. The benchmarks have more cases."""

import numpy as np
import pytest
from scipy import signal, stats

import ammd

RUNS, MOST_REJECTIONS = 500, 37

CASES = {
    "continuous": lambda rng: rng.normal(size=(2, 20, 2)),
    "mostly duplicates": lambda rng: (rng.random((20, 2)) < 0.1, rng.random((60, 2)) < 0.1),
    "unequal and sorted, in blocks": lambda rng: (
        np.sort(rng.normal(size=130)),
        np.sort(rng.normal(size=500)),
    ),
    "every row twice": lambda rng: np.tile(rng.normal(size=(2, 20, 1)), (1, 2, 1)),
}


def pvalues(draw, **options):
    rng = np.random.default_rng(1)
    return np.array(
        [ammd.two_sample_test(*draw(rng), n_permutations=59, rng=rng, **options).pvalue for _ in range(RUNS)]
    )


def test_the_limit_tells_a_level_of_5_percent_from_10():
    assert stats.binom.sf(MOST_REJECTIONS, RUNS, 0.05) < 0.01
    assert stats.binom.sf(MOST_REJECTIONS, RUNS, 0.10) > 0.97


@pytest.mark.parametrize("name", CASES)
def test_the_level_holds(name):
    found = pvalues(CASES[name])
    assert np.sum(found <= 0.05) <= MOST_REJECTIONS
    if name == "continuous":  # nor is the test too cautious
        assert stats.kstest(found - 1 / 120, "uniform").pvalue > 0.005


def test_the_level_holds_for_series():
    def series(rng):
        return signal.lfilter([1], [1, -0.7], rng.normal(size=(2, 650)))[:, 50:]

    assert np.sum(pvalues(series, block_length=30) <= 0.05) <= MOST_REJECTIONS
