import pickle
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import ammd
from ammd.data import clouds
from ammd.rows.settings import METHODS


def pvalue(x, y, **options):
    return ammd.two_sample_test(x, y, **{"rng": 0} | options).pvalue


@pytest.mark.parametrize("method", METHODS)
def test_a_large_shift_reaches_the_floor_and_says_so(method, rng):
    x, y = rng.normal(size=(2, 80, 3))
    result = ammd.two_sample_test(x, y + 10, method=method, rng=0)
    assert result.pvalue == 1 / 1000
    assert len(result.null_distribution) == 999
    assert "floor" in str(result)
    assert result.witness(x).mean() > 0 > result.witness(y + 10).mean()


@pytest.mark.parametrize("method", METHODS)
def test_identical_constant_samples_give_one(method):
    result = ammd.two_sample_test(np.ones((30, 2)), np.ones((40, 2)), method=method, rng=0)
    assert result.pvalue == 1
    assert "No difference" in str(result)
    assert np.isfinite(result.witness([[1, 1]])).all()


@pytest.mark.parametrize("width", [1, 4, 60])
def test_units_offsets_and_constant_columns_change_nothing(width, rng):
    x, y = rng.normal(size=(2, 150, width))
    expected, units = pvalue(x, y), 10.0 ** rng.integers(-8, 8, width)
    assert pvalue(x * 1000, y * 1000) == expected
    assert pvalue(x * units, y * units) == expected
    assert pvalue(x + 1e9, y + 1e9) == pytest.approx(expected, abs=0.003)
    assert pvalue(*(np.insert(v, [0, width], [7, -1e6], axis=1) for v in (x, y))) == expected


def test_counts_keep_their_pvalue_in_other_units(rng):
    x, y = rng.poisson(1.5, (2, 200, 3))
    assert pvalue(0.1 * x + 32, 0.1 * y + 32) == pvalue(x, y)


def test_threads_do_not_change_the_answer(rng):
    x, y = rng.normal(size=(2, 20_000, 3))
    threads, results = numba.get_num_threads(), []
    for count in (1, numba.config.NUMBA_NUM_THREADS):
        numba.set_num_threads(count)
        results.append(ammd.two_sample_test(x, y, rng=3))
    numba.set_num_threads(threads)
    np.testing.assert_array_equal(*(result.null_distribution for result in results))


def test_chunks_do_not_change_the_answer(rng, monkeypatch):
    x, y = rng.normal(size=(2, 300, 1))
    expected = ammd.two_sample_test(x, y, rng=0).statistic, ammd.mmd(x, y, bandwidth=1)
    for size in range(1, 21):
        monkeypatch.setattr(clouds, "CHUNK_VALUES", size)
        assert (ammd.two_sample_test(x, y, rng=0).statistic, ammd.mmd(x, y, bandwidth=1)) == expected


def test_sorted_rows_keep_their_power(rng):
    x, y = np.sort(rng.normal(size=(2, 20_000)))
    assert pvalue(x, y + 0.07) <= 0.005


def test_a_small_sample_is_told_from_a_huge_one(rng):
    assert pvalue(rng.normal(2, size=(12, 2)), rng.normal(size=(100_000, 2))) <= 0.002


def test_a_column_that_is_almost_constant_is_not_lost(rng):
    x, y = np.stack([rng.normal(size=(2, 100_000)), np.zeros((2, 100_000))], axis=2)
    y[:40, 1] = 1e-3
    assert pvalue(x, y) <= 0.002


def test_memory_is_bounded(rng):
    x, y = rng.normal(size=(2, 50_000, 10))
    pvalue(x[:50], y[:50])
    tracemalloc.start()
    pvalue(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 + 25e6 * numba.get_num_threads()


def test_few_labellings_are_enumerated():
    result = ammd.two_sample_test([0.0, 0.1, 0.2], [5.0, 5.1, 5.2], method="ks", rng=0)
    assert (result.pvalue, len(result.null_distribution)) == (2 / 20, 19)


def test_a_tight_cluster_is_found_and_located(rng):
    x, y = rng.normal(size=(2, 400, 6))
    y[:16] = 0.7 + 0.1 * y[:16]
    result = ammd.two_sample_test(x, y, rng=0)
    assert result.pvalue <= 0.005
    assert "tight cluster" in result.scale
    assert set(np.argsort(result.witness(y))[:16]) == set(range(16))


def test_the_changed_columns_come_first(rng):
    x, y = (pd.DataFrame(v, columns=list("abcdef")) for v in rng.normal(size=(2, 600, 6)))
    moved = ammd.two_sample_test(x, y.assign(e=1e-6 + 1.5 * y.e)[list("fedcba")], rng=0)
    assert moved.top_columns[0] == "e"
    assert list(moved.differences.column_pvalues <= 0.05) == [column == "e" for column in "abcdef"]
    linked = ammd.two_sample_test(x, y.assign(b=0.8 * y.b + 0.6 * y.d), rng=0)
    assert set(linked.top_columns[:2]) == {"b", "d"}


def test_references_differ_only_where_the_samples_do(rng):
    x, y = rng.normal(size=(2, 900, 2)) + np.repeat([[0, 0], [30, 0], [60, 0]], 300, axis=0)
    y[:300, 1] += 1.5
    found = ammd.two_sample_test(x, y, rng=0).differences
    differing = found.references[found.reference_pvalues <= 0.05]
    assert len(differing) >= 10
    assert np.mean(differing[:, 0] < 15) > 0.9


def test_the_witness_finds_a_sparse_shift_in_wide_data(rng):
    x, y, fresh = rng.normal(size=(3, 200, 300))
    shift = np.where(np.arange(300) < 4, 0.6, 0)
    result = ammd.two_sample_test(x, y + shift, rng=0)
    assert (
        stats.mannwhitneyu(result.witness(fresh), result.witness(fresh + shift), alternative="greater").pvalue
        < 1e-6
    )


def test_plain_and_spectral_match_their_formulas(rng):
    x, y, references = rng.normal(size=(700, 2)), rng.normal(0.2, size=(333, 2)), rng.normal(size=(40, 2))
    covariances = np.tile([[0.5, 0.2], [0.2, 0.3]], (40, 1, 1))
    offsets = np.r_[x, y][:, None] - references
    a = np.exp(-np.einsum("nri,rij,nrj->nr", offsets, np.linalg.inv(covariances), offsets))
    gap, v = a[:700].mean(axis=0) - a[700:].mean(axis=0), np.linalg.svd(a, full_matrices=False)[0]
    cut = 1 / (1 + np.exp(2 * (np.arange(1, 41) - 16)))
    plain, spectral, fused = (
        ammd.two_sample_test(x, y, method=method, references=references, covariances=covariances, rng=0)
        for method in ("plain", "spectral", "adaptive")
    )
    assert plain.statistic == pytest.approx(np.mean(gap**2), rel=1e-4)
    np.testing.assert_allclose(plain.witness(x), a[:700] @ gap / 40, atol=1e-7)
    assert spectral.statistic == pytest.approx(
        cut @ (v[:700].mean(axis=0) - v[700:].mean(axis=0)) ** 2, rel=1e-3
    )
    np.testing.assert_array_equal(fused.differences.references, references)


def test_k_samples_name_the_pairs_that_differ(rng):
    x, y, z = rng.normal(size=(3, 150, 3))
    result = ammd.k_sample_test({"x": x, "y": y, "z": z + 1}, rng=0)
    assert result.pvalue == 0.001
    assert [pair.pvalue_adjusted <= 0.01 for pair in result.pairs] == [False, True, True]
    assert result.witness(z + 1).mean(axis=0).argmax() == 2
    assert "x and z: differ" in str(result)


def test_every_sachs_perturbation_differs(shared):
    files = pd.read_csv(shared / "data/sachs/samples.csv").file
    result = ammd.k_sample_test({file: pd.read_csv(shared / "data/sachs" / file) for file in files}, rng=0)
    assert len(result.pairs) == 36
    assert all(pair.pvalue_adjusted <= 0.05 for pair in result.pairs)


@pytest.mark.parametrize("method", METHODS)
def test_results_pickle(method, rng):
    x, y = rng.normal(size=(2, 60, 2))
    result = ammd.two_sample_test(x, y + 1, method=method, rng=0)
    expected = result.witness(x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).witness(x), expected)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[0.0, 1.0]], {}, "X has only 1 row"),
        ([[0.0, 1.0], [2.0, np.inf]], {}, "X has an infinite value in row 1, column 1"),
        ([[0.0, 1.0], [2.0, np.nan]], {"method": "ks"}, "X has NaN in row 1, column 1. method='ks' cannot"),
        (np.empty((0, 2)), {}, "X is empty"),
        (np.eye(3), {}, "Y has 2 columns, but X has 3"),
        (np.eye(2), {"method": "best"}, "method must be one of"),
        (np.eye(2), {"bandwidth": 1}, "only to method"),
        (np.eye(2), {"method": "gaussian", "bandwidth": 0}, "positive"),
        (np.eye(2), {"covariances": [np.eye(2)]}, "need the references"),
        (np.eye(2), {"references": [[1e6, 0]], "covariances": [np.eye(2)]}, "No row is near"),
    ],
)
def test_bad_input_names_its_cause(x, options, message, rng):
    with pytest.raises(ValueError, match=message):
        ammd.two_sample_test(x, rng.normal(size=(100, 2)), **options)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 90), st.integers(2, 90), st.sampled_from([1, 2, 7, 33, 120]), st.integers(0, 2**30))
def test_awkward_data_gives_a_finite_answer_and_is_not_changed(n, m, width, seed):
    rng = np.random.default_rng(seed)
    size = n + m
    kinds = [
        rng.standard_cauchy((size, width)) ** 3,
        rng.poisson(0.05, (size, width)),
        np.repeat(rng.normal(size=(size, 1)), width, axis=1),
        rng.normal(size=(3, width))[rng.integers(3, size=size)],
        np.where(rng.random((size, width)) < 0.02, 1e150, rng.normal(size=(size, width))),
    ]
    rows = np.choose(rng.choice(rng.integers(5, size=2), width), kinds) * 10.0 ** rng.integers(-100, 100)
    rows[rng.random(rows.shape) < rng.choice([0, 0, 0.1, 0.95], width) * rng.integers(2)] = np.nan
    rows.flags.writeable = False
    with np.errstate(all="raise", under="ignore"):
        result = ammd.two_sample_test(rows[:n], rows[n:], n_permutations=49, rng=0)
        assert 0 < result.pvalue <= 1
        assert np.isfinite(result.witness(rows)).all()
        assert np.isfinite(result.differences.column_scores).all()
        assert 0 <= result.effect_interval[0] <= result.effect_size <= result.effect_interval[1] <= 1
        assert "nan" not in f"{result.leading_changes()} {[rule.text for rule in result.rules]}"


def test_heavier_tails_are_found_at_equal_variance(rng):
    x, y = rng.standard_normal((2, 600, 5))
    result = ammd.two_sample_test(x, y / np.sqrt(rng.chisquare(6, (600, 1)) / 4), rng=0)
    assert (result.pvalue, result.scale) == (0.001, "the weight of the tails")


def test_of_many_pairs_only_the_rarer_verdict_is_printed(rng):
    samples = rng.standard_normal((6, 40, 1)) + np.array([0, 0, 4, 8, 12, 16])[:, None, None]
    printed = str(ammd.k_sample_test(*samples, rng=0))
    assert "14 of the 15 pairs differ" in printed
    assert printed.endswith("adjustment.\n  sample 0 and sample 1: " + printed.rsplit(": ", 1)[1])


@pytest.mark.parametrize("width", [25, 60])
def test_a_new_link_among_many_columns_is_found_and_named(rng, width):
    x, y = rng.standard_normal((2, 500, width))
    y[:, 7] = 0.5 * y[:, 20] + 0.75**0.5 * y[:, 7]
    result = ammd.two_sample_test(x, y, rng=0)
    assert result.pvalue == 0.001
    assert set(result.top_columns[:2]) == {"column 7", "column 20"}
    rescaled = [rows * np.geomspace(1e-3, 1e3, width) + 50 for rows in (x, y)]
    assert ammd.two_sample_test(*rescaled, rng=0).statistic == pytest.approx(result.statistic, rel=1e-3)


def test_a_column_that_only_changes_its_shape_is_found_and_named(rng):
    x, y = rng.standard_normal((2, 600, 6))
    y[:, 4] = 0.4 * y[:, 4] + 0.84**0.5 * rng.choice([-1, 1], 600)
    result = ammd.two_sample_test(x, y, rng=0)
    assert (result.pvalue, result.top_columns[0]) == (0.001, "column 4")


def test_columns_that_are_linked_without_correlation_are_named(rng):
    x, y = rng.standard_normal((2, 1500, 6))
    y[:, 3] = rng.choice([-1, 1], 1500) * (0.95 * y[:, 1] + 0.0975**0.5 * y[:, 3])
    assert set(ammd.two_sample_test(x, y, rng=0).top_columns[:2]) == {"column 1", "column 3"}
