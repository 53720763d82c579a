import pickle
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ammd
from ammd.data.clouds import as_cloud
from ammd.kernel import compiled, dense
from ammd.kernel.definition import Band, Kernel


def by_formula(points, references, covariances):
    means = []
    for reference, covariance in zip(references, covariances, strict=True):
        offsets = points - reference
        means.append(np.exp(-(offsets * np.linalg.solve(covariance, offsets.T).T).sum(axis=1)).mean())
    return np.array(means)


def assert_accurate(actual, expected):
    assert expected.max() > 0
    assert (np.abs(actual - expected) <= 1e-4 * expected + 1e-7 * expected.max()).all()


def scene(rng, width, thinness=1.0, count=19, spacing=1.0, rows=500):
    """Rotated covariances, with points that follow them."""
    references = spacing * rng.standard_normal((count, width))
    roots = np.linalg.qr(rng.standard_normal((count, width, width)))[0] * np.geomspace(thinness, 1, width)
    near = rng.integers(count, size=rows)
    noise = rng.standard_normal((rows, width, 1)) * rng.uniform(1, 3) / np.sqrt(width)
    return references[near] + (roots[near] @ noise)[:, :, 0], references, roots @ roots.mT


@pytest.mark.parametrize("width", range(1, 51))
def test_matches_the_formula_for_thin_covariances_far_from_the_origin(width, rng):
    for thinness in (1, 0.02, 1e-4):
        points, references, covariances = scene(rng, width, thinness)
        arguments = points + 1e6, references + 1e6, covariances
        assert_accurate(ammd.mean_affinity(*arguments), by_formula(*arguments))


@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 40), st.integers(1, 120), st.floats(-2, 6))
def test_matches_the_formula_for_any_sizes_and_spacing(seed, width, count, rows, spacing):
    arguments = scene(np.random.default_rng(seed), width, 0.1, count, 10**spacing, rows)
    assert_accurate(ammd.mean_affinity(*arguments), by_formula(*arguments))


def test_affinities_too_small_for_float32_are_kept(rng):
    arguments = rng.standard_normal((200, 50)), rng.standard_normal((5, 50)), [np.eye(50) / 3] * 5
    assert by_formula(*arguments).max() < 1e-45
    assert_accurate(ammd.mean_affinity(*arguments), by_formula(*arguments))


@pytest.mark.parametrize("noise", [30.0, 1.0, 1e-4])
@pytest.mark.parametrize("rank", [0, 4])
def test_low_rank_covariances_match_their_full_form(noise, rank, rng):
    references, directions = rng.standard_normal((7, 120)), rng.standard_normal((7, rank, 120))
    near = rng.integers(7, size=300)
    points = references[near] + (rng.standard_normal((300, 1, rank)) @ directions[near])[:, 0]
    points += np.sqrt(noise / 120) * rng.standard_normal(points.shape)
    actual = ammd.mean_affinity(points, references, ammd.LowRankCovariances(directions, np.full(7, noise)))
    assert_accurate(actual, by_formula(points, references, directions.mT @ directions + noise * np.eye(120)))


def test_bands_units_and_distances_match_the_dense_kernel(rng):
    points, references, covariances = scene(rng, 4, 0.2)
    kernel = Kernel.from_covariances(references, covariances)
    kernel = kernel.with_bands(Band(rng.uniform(0.1, 2, 19)), Band(0.5, kernel.log_volumes(), True))
    expected, units = dense.affinities(kernel, points), rng.integers(5, size=len(points))
    np.testing.assert_allclose(compiled.affinities(kernel, points), expected, rtol=1e-3, atol=1e-6)
    sums = [expected[units == unit].sum(axis=0) for unit in range(6)]
    np.testing.assert_allclose(compiled.unit_sums(kernel, points, units, 6), sums, rtol=1e-4, atol=1e-6)
    distances = dense.squared_distances(kernel, points)
    np.testing.assert_allclose(compiled.squared_distances(kernel, points), distances, rtol=1e-4, atol=1e-5)
    weights = rng.standard_normal((2, 19))
    witness = compiled.weighted_affinities(kernel, as_cloud(points, "X"), weights)
    np.testing.assert_allclose(witness, (expected * weights).sum(axis=(1, 2)), atol=1e-4)
    for copy in (Kernel.from_arrays(kernel.to_arrays()), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_array_equal(dense.affinities(copy, points), expected)


def test_log_volumes_are_log_determinants(rng):
    directions = rng.standard_normal((3, 2, 6))
    full = directions.mT @ directions + 0.3 * np.eye(6)
    for covariances in (full, ammd.LowRankCovariances(directions, np.full(3, 0.3))):
        kernel = Kernel.from_scaled(np.zeros((3, 6)), np.ones(6), covariances)
        np.testing.assert_allclose(kernel.log_volumes(), np.linalg.slogdet(full)[1])


def test_an_extreme_outlier_counts_as_zero(rng):
    points, references, covariances = scene(rng, 3)
    with_outlier = ammd.mean_affinity(np.vstack([points, [1e300, -1e300, 0]]), references, covariances)
    assert_accurate(with_outlier, by_formula(points, references, covariances) * 500 / 501)


def test_the_thread_count_changes_nothing(rng):
    arguments, results = scene(rng, 9, rows=60_000), []
    for threads in (1, numba.config.NUMBA_NUM_THREADS):
        numba.set_num_threads(threads)
        results.append(ammd.mean_affinity(*arguments))
    np.testing.assert_array_equal(*results)


def test_memory_is_far_below_a_points_by_references_matrix(rng):
    points, references, covariances = scene(rng, 3, count=256)
    ammd.mean_affinity(points, references, covariances)
    points = rng.standard_normal((1_000_000, 3))
    tracemalloc.start()
    ammd.mean_affinity(points, references, covariances)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_dataframes_are_matched_by_name(rng):
    points, references, covariances = scene(rng, 3)
    frame, anchors = (pd.DataFrame(values, columns=list("abc")) for values in (points, references))
    actual = ammd.mean_affinity(frame[["c", "a", "b"]], anchors, covariances)
    assert_accurate(actual, by_formula(points, references, covariances))


@pytest.mark.parametrize(
    ("covariances", "message"),
    [
        ([np.eye(2)], r"shape \(2, 2, 2\)"),
        ([np.eye(2), np.ones((2, 2))], "Covariance 1 is not positive definite"),
        ([np.eye(2), [[1, 0.5], [0, 1]]], "Covariance 1 is not symmetric"),
        ([np.eye(2), np.eye(2) * np.nan], "NaN"),
    ],
)
def test_bad_covariances_are_named(covariances, message):
    with pytest.raises(ValueError, match=message):
        ammd.mean_affinity(np.zeros((3, 2)), np.zeros((2, 2)), covariances)
