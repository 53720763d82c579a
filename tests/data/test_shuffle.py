import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ammd.data.shuffle import Shuffle


@given(st.integers(1, 5000), st.integers(0, 1000))
def test_ranks_are_a_permutation_that_rows_undoes(size, seed):
    shuffle = Shuffle.drawn(np.random.default_rng(seed))
    ranks = shuffle.ranks(0, size, size)
    assert np.array_equal(np.sort(ranks), np.arange(size))
    assert np.array_equal(shuffle.rows(ranks, size), np.arange(size))


def test_neighbouring_rows_get_unrelated_ranks(rng):
    pairs = np.array([Shuffle.drawn(rng).ranks(0, 2, 1000) for _ in range(4000)])
    counts = np.histogram2d(*pairs.T, bins=5, range=[[0, 1000]] * 2)[0]
    assert stats.chisquare(counts.ravel()).pvalue > 0.01


def test_the_order_that_saved_models_rely_on_stays_the_same():
    assert Shuffle(np.arange(1, 5, dtype=np.uint64)).first(4, 30_000).tolist() == [1581, 16640, 23508, 8184]
