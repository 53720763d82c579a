"""The stratified estimate of a large cloud's embedding, against the dense kernel."""

import numpy as np
import pytest

from ammd.cohort.embedding import sampling
from ammd.cohort.embedding.fitting import Recipe
from ammd.cohort.embedding.kernel import fit_cohort_kernel, pool_cells
from ammd.cohort.embedding.means import embed_clouds
from ammd.data.clouds import as_clouds
from ammd.data.shuffle import Shuffle
from ammd.kernel import compiled, dense


@pytest.fixture
def few_first_cells(monkeypatch):
    monkeypatch.setattr(sampling, "_FIRST_CELLS", (400, 400))
    monkeypatch.setattr(sampling, "_FIRST_CELLS_PER_QUOTA", 20)


@pytest.fixture
def cells(rng):
    """Heavy tails with no clusters, and a population of 15 cells apart from them."""
    return rng.permutation(np.vstack([rng.standard_t(6, (6000, 5)), rng.normal(15, 0.3, (15, 5))]))


@pytest.fixture
def kernel(cells, rng):
    references = np.vstack([cells[np.abs(cells).max(axis=1) < 9][:29], np.full(5, 15)])
    return fit_cohort_kernel(pool_cells(as_clouds([cells]), rng), Recipe(references=references), rng).kernel


def test_a_small_cloud_has_the_dense_means_and_their_variances(kernel, cells):
    values = dense.affinities(kernel, cells)
    embeddings = embed_clouds(kernel, as_clouds([cells]))[0]
    np.testing.assert_allclose(embeddings.means[0], values.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(embeddings.noise[0], values.var(axis=0, ddof=1) / len(cells), rtol=1e-3)


def test_the_estimate_is_unbiased_and_errs_by_its_stated_noise(few_first_cells, kernel, cells, rng):
    values, runs = dense.affinities(kernel, cells), 200
    plan = sampling.Sampling.fit(kernel, cells, runs)
    shuffles = [Shuffle.drawn(rng) for _ in range(runs)]
    embeddings = embed_clouds(kernel, as_clouds([cells] * runs), shuffles=shuffles, sampling=plan)[0]
    errors = embeddings.means - values.mean(axis=0)
    added = embeddings.noise.mean(axis=0) - values.var(axis=0) / len(cells)
    assert np.abs(errors.mean(axis=0) / np.sqrt(added / runs))[:, :-1].max() < 4
    np.testing.assert_allclose(errors.var(axis=0).sum(axis=1), added.sum(axis=1), rtol=0.15)
    # The rare population is evaluated whole, and so is known as well as its number of cells allows.
    assert added[1, -1] < 2 * values[:, 1, -1].var() / len(cells)


@pytest.mark.parametrize("n_matched", [150, 400, 2345])
def test_the_matched_means_are_those_of_a_cloud_with_no_other_cells(
    few_first_cells, kernel, cells, rng, n_matched
):
    ranks = rng.permutation(len(cells))

    def estimate(kept, n_chunks):
        total = sampling.estimator(
            kernel, compiled.unit_sums, kept.sum(), n_matched, sampling.Sampling(400, 9.0)
        )
        for rows in np.array_split(np.flatnonzero(kept), n_chunks):
            total.add(cells[rows], ranks[rows])
        return total.result()

    whole, cut = estimate(ranks >= 0, 7), estimate(ranks < n_matched, 1)
    np.testing.assert_allclose(whole.matched_means, cut.means, rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("n_references", [64, 256])  # without shortlists, and with them
def test_on_real_cells_the_error_is_the_stated_one(shared, simulate, rng, n_references):
    cells = np.concatenate(simulate.real("bcrxl")[0]["clouds"])[::4, :12]
    fitted = fit_cohort_kernel(pool_cells(as_clouds([cells]), rng), Recipe(n_references), rng)
    values = np.concatenate([dense.affinities(fitted.kernel, part) for part in np.array_split(cells, 40)])
    plan, shuffles = fitted.sampling._replace(n_first=4000), [Shuffle.drawn(rng) for _ in range(30)]
    embeddings = embed_clouds(fitted.kernel, as_clouds([cells] * 30), shuffles=shuffles, sampling=plan)[0]
    squares = np.square(embeddings.means - values.mean(axis=0)).mean(axis=0)
    stated = embeddings.noise.mean(axis=0) - values.var(axis=0) / len(cells)
    assert np.median(squares / stated, axis=1) == pytest.approx([1, 1], abs=0.25)
    assert np.median(np.sqrt(squares) / values.mean(axis=0)) < 0.05


def test_a_rare_population_is_counted_whole_through_the_shortlists(rng):
    cells = rng.permutation(np.vstack([rng.normal(size=(20_000, 8)), rng.normal(4, 0.3, (15, 8))]))
    references = np.vstack([cells[cells.mean(axis=1) < 2][:255], np.full(8, 4)])
    fitted = fit_cohort_kernel(pool_cells(as_clouds([cells]), rng), Recipe(references=references), rng)
    plan, shuffles = fitted.sampling._replace(n_first=4000), [Shuffle.drawn(rng) for _ in range(10)]
    embeddings = embed_clouds(fitted.kernel, as_clouds([cells] * 10), shuffles=shuffles, sampling=plan)[0]
    # A plain sample of 4,000 would hold 3 of these cells, give or take 2.
    np.testing.assert_allclose(embeddings.means[:, 1, -1] * len(cells), 15, atol=0.5)
