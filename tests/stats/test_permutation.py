import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ammd.stats.multiplicity import holm
from ammd.stats.permutation import adjusted_pvalues, flip_signs, pvalue, relabel


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=7))
def test_enumeration_lists_each_labelling_once(units):
    labels, strata = np.array(units).T
    design = relabel(labels, strata, n_permutations=999, rng=np.random.default_rng(0))
    assert design.enumerated
    assert design.draws[0].tolist() == list(range(len(units)))
    assert len(np.unique(labels[design.draws], axis=0)) == design.n_distinct
    assert (strata[design.draws] == strata).all()


@pytest.mark.parametrize("paired", [False, True])
def test_enumerated_pvalues_equal_scipys(paired, rng):
    x, y = rng.integers(5, size=(2, 6)) * 0.1 + [[0], [0.1]]
    signs, strata = np.repeat([1, -1], 6), np.tile(np.arange(6), 2) if paired else None
    design = relabel(signs, strata, n_permutations=999, rng=rng)
    statistics = design.evaluate(lambda orders: np.abs(signs[orders] @ np.r_[x, y]))
    kind = "samples" if paired else "independent"
    expected = stats.permutation_test(
        (x, y), lambda a, b: round(abs(a.sum() - b.sum()), 9), permutation_type=kind, alternative="greater"
    )
    assert design.n_distinct == (2**6 if paired else math.comb(12, 6))
    assert pvalue(statistics) == pytest.approx(expected.pvalue)


def test_random_orders_are_uniform_within_strata(rng):
    strata = np.r_[0, 1, 0, 0, np.ones(30, int)]
    orders = relabel(np.arange(34), strata, n_permutations=6000, rng=rng).draws
    assert (strata[orders] == strata).all()
    assert (np.sort(orders, axis=1) == np.arange(34)).all()
    counts = np.unique(orders[:, [0, 2, 3]], axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert stats.chisquare(counts).pvalue > 0.001


def test_the_observed_labelling_and_ties_count():
    assert pvalue(np.r_[5.0, np.zeros(999)]) == 0.001
    assert pvalue(np.array([0.1 + 0.2, 0.3, 0.0, 0.0])) == 0.5
    assert pvalue(np.zeros(10)) == 1


def test_step_down_follows_its_definition(rng):
    statistics = rng.random((200, 5))
    statistics[0] = [0.9, 0.999, 0.2, 0.97, 0.5]
    expected, running = np.empty(5), 0
    for column in np.argsort(-statistics[0]):
        weaker = statistics[0] <= statistics[0, column]
        running = max(running, np.mean(statistics[:, weaker].max(axis=1) >= statistics[0, column]))
        expected[column] = running
    np.testing.assert_allclose(adjusted_pvalues(statistics), expected)


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


def test_few_sign_flips_are_all_listed(rng):
    flips = flip_signs(5, n_permutations=99, rng=rng)
    assert flips.enumerated
    assert (flips.observed == 1).all()
    assert len(np.unique(flips.draws, axis=0)) == 32


def test_relabellings_are_not_held(rng):
    tracemalloc.start()
    relabellings = relabel(np.arange(100) % 2, n_permutations=200_000, rng=rng)
    firsts = relabellings.evaluate(lambda orders: orders[:, 0] % 2 == 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # all the orders would take 80 MB
    assert firsts.mean() == pytest.approx(0.5, abs=0.01)
