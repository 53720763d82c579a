import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from ammd import CloudEmbedding, compare_groups, pairwise_distances
from ammd.cohort.embedding.means import embed_clouds, squared_distances
from ammd.cohort.network import build_network
from ammd.geometry.centres import covering_centres
from ammd.kernel import dense
from ammd.simulate import COFACTOR, simulate_marrow


def test_squared_distances_estimate_the_u_statistic(rng):
    clouds = [rng.normal(0, 1, (n, 2)) for n in (40, 60, 3000)]
    fitted = CloudEmbedding(rng=0).fit(clouds).kernel_
    x, y = (
        (dense.affinities(fitted.kernel, c) * fitted.weights**0.5).reshape(len(c), -1) for c in clouds[:2]
    )
    within = [((v @ v.T).sum() - np.square(v).sum()) / (len(v) * (len(v) - 1)) for v in (x, y)]
    unbiased, biased = sum(within) - 2 * (x @ y.T).mean(), np.square(x.mean(axis=0) - y.mean(axis=0)).sum()
    embeddings = embed_clouds(fitted.kernel, fitted.match_all(clouds))[0]
    found = squared_distances(fitted.weights, embeddings, embeddings)[0, 1]
    assert abs(found - unbiased) < 0.15 * (biased - unbiased)


def test_a_small_cloud_is_no_further_from_the_rest_than_a_large_one(rng):
    clouds = [rng.normal(size=(n, 3)) for n in [50] * 30 + [2000] * 5]
    embedding = CloudEmbedding(rng=0).fit(clouds)
    rows = embedding.transform(clouds)
    noisy = cdist(rows[:30], rows[30:], "sqeuclidean", w=embedding.weights_)
    assert np.median(pairwise_distances(clouds, rng=0)[:30, 30:] ** 2) < 0.1 * np.median(noisy)


@given(st.lists(st.integers(1, 40), min_size=2, max_size=6), st.integers(1, 4), st.integers(1, 50))
def test_any_small_cohort_gives_a_whole_study(counts, width, n_values):
    rng = np.random.default_rng(counts)
    clouds = [rng.integers(n_values, size=(count, width)) for count in counts]
    study = compare_groups(clouds, np.arange(len(counts)) % 2, rng=0)
    assert (study.distances >= 0).all()
    np.testing.assert_array_equal(study.distances, study.distances.T)
    assert not study.distances.diagonal().any()
    assert np.isfinite(study.network.coordinates).all()
    assert study.pvalue is None or 0 < study.pvalue <= 1
    for number, gate in study.gates.items():
        np.testing.assert_allclose(study.region_shares[number], [gate.contains(c).mean() for c in clouds])
    np.testing.assert_allclose(study.model.predict(clouds).probabilities.sum(axis=1), 1)


def test_identical_constant_clouds_do_not_differ():
    study = compare_groups(np.ones((8, 30, 2)), [0, 1] * 4, rng=0)
    assert study.pvalue == 1
    assert not study.distances.any()


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1, 1e9)])
def test_units_and_origin_change_nothing(simulate, rng, factor, offset):
    cohort = simulate.two_groups(rng, sizes=(5, 5))
    moved = cohort | {"clouds": [cloud * factor + offset for cloud in cohort["clouds"]]}
    first, second = compare_groups(**cohort, rng=0), compare_groups(**moved, rng=0)
    # Gates are cut on round numbers, and which of those suit depends on the origin.
    assert first.pvalue == pytest.approx(second.pvalue, abs=0.03 if offset else 0)
    np.testing.assert_allclose(first.distances, second.distances, atol=0.01 * first.distances.max())


@pytest.mark.parametrize("sizes", [[24], [14, 10], [10, 8, 6], [8, 8, 8, 8]])
def test_the_number_of_clusters_is_chosen(simulate, rng, sizes):
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    changes = [simulate.effect(growth=8, population=kind + 1) for kind in kinds]
    clouds = [simulate.cells(rng, 400, simulate.donor(rng, 0.5) + change) for change in changes]
    network = compare_groups(clouds, rng=0).network
    assert adjusted_rand_score(kinds, network.clusters) == 1
    assert (kinds[network.edges[:, 0]] == kinds[network.edges[:, 1]]).all()
    assert not network.odd.any()


@pytest.mark.parametrize("n_kinds", [1, 3])
def test_many_samples_are_clustered_even_where_their_distances_tie(rng, n_kinds):
    kinds = np.arange(600) % n_kinds
    network = build_network(1.0 * (kinds[:, None] != kinds), np.full(600, 1e-3), np.arange(600), rng)
    assert adjusted_rand_score(kinds, network.clusters) == 1
    assert np.isfinite(network.coordinates).all()


def test_the_clusters_of_aml_are_its_groups(shared, simulate):
    cohort = simulate.real("aml")[0]
    assert (
        adjusted_rand_score(cohort["groups"], compare_groups(cohort["clouds"], rng=0).network.clusters) == 1
    )


@pytest.mark.parametrize("sizes", [(4, 4), (10, 10), (12, 3)])
def test_one_odd_sample_is_flagged_and_makes_no_region_significant(simulate, rng, sizes):
    cohort = simulate.two_groups(rng, sizes, counts=(500, 500), donors=0.5)
    cohort["clouds"][-1][:250] = rng.normal(-5, 0.5, (250, 4))
    study = compare_groups(**cohort, rng=0)
    assert np.flatnonzero(study.samples["odd"]).tolist() == [sum(sizes) - 1]
    assert study.regions["pvalue_adjusted"].min() > 0.05


def test_patients_are_not_odd_only_for_being_ill(rng):
    shares = [*rng.uniform(0.02, 0.4, 20), *[0] * 60]
    clouds = [np.arcsinh(simulate_marrow(1000, blasts=share, rng=rng) / COFACTOR) for share in shares]
    assert compare_groups(clouds, rng=0).network.odd.sum() <= 1


def test_references_cover_a_rare_population_and_a_crowded_one(rng):
    sizes = {0.05: 9000, 3: 990}
    points = np.vstack([*(rng.normal(0, s, (n, 3)) for s, n in sizes.items()), rng.normal(15, 0.2, (10, 3))])
    centres = covering_centres(rng.permutation(points).astype(np.float32), 64, rng)
    assert len(centres) <= 64
    assert cdist(centres, [[15] * 3]).min() < 1
    assert (np.linalg.norm(centres, axis=1) < 0.2).sum() >= 12


def test_one_far_sample_leaves_the_map_of_the_rest_as_it_was(rng):
    places = rng.uniform(size=(30, 2))
    maps = [
        build_network(cdist(points, points), np.zeros(len(points)), np.arange(len(points)), rng).coordinates
        for points in (places, np.vstack([places, [100, 100]]))
    ]
    np.testing.assert_allclose(maps[1][:30], maps[0], atol=1e-9)
    assert (np.ptp(maps[0], axis=0) > 0.7 * np.ptp(maps[1], axis=0)).all()
    assert (np.ptp(maps[0], axis=0) < np.ptp(maps[1], axis=0)).any()
