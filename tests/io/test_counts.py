import json
import pickle
import tracemalloc

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import ammd
from ammd.data.counts import thinned
from ammd.errors import InputError
from ammd.io import open_clouds, open_cohort
from ammd.io.panels.file import panel_text


def study(rng, depth=1.0, large_share=0.3, n_cells=250, n_genes=120):
    """Ten samples of two cell types, one with three times the RNA. The first five are cases."""
    profiles = rng.gamma(0.6, 3, (2, n_genes)) * [[1], [3]]
    samples = np.repeat(np.arange(10), n_cells)
    case = samples < 5
    large = rng.random(len(case)) < np.where(case, large_share, 0.3)
    sizes = rng.lognormal(0, 0.25, len(case)) * np.where(case, depth, 1)
    counts = rng.poisson(profiles[large.astype(int)] * sizes[:, None]).astype(np.float32)
    obs = {"sample": [f"s{n}" for n in samples], "group": np.where(case, "case", "control"), "large": large}
    genes = pd.DataFrame(index=[f"G{number}" for number in range(n_genes)])
    return anndata.AnnData(sparse.csr_matrix(counts), pd.DataFrame(obs).rename(index=str), genes)


@pytest.mark.parametrize("count", [1, 12, 2000])
def test_thinning_is_binomial(count):
    counts = np.column_stack([np.full(20_000, count), np.arange(20_000)])  # no two cells are alike
    kept, law = thinned(sparse.csr_array(counts), 0.3).toarray()[:, 0], stats.binom(count, 0.3)
    values = np.arange(count + 1)
    assert np.abs(np.searchsorted(np.sort(kept), values, "right") / len(kept) - law.cdf(values)).max() < 0.015


def test_components_are_those_of_the_usual_steps(rng):
    adata = study(rng)
    panel, (cloud,) = open_clouds([adata])  # one sample, so nothing is thinned
    counts = adata.X.toarray().astype(float)
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * panel.components.total)
    assert_allclose(
        np.concatenate(list(cloud.expression(np.array([5, 2])))),
        logs[[5, 2]][:, [*map(adata.var_names.get_loc, cloud.genes)]],
        rtol=1e-5,
    )
    logs = logs[:, (logs > 0).sum(axis=0) >= 3]
    scaled = np.minimum((logs - logs.mean(axis=0)) / logs.std(axis=0), 10)
    left, sizes, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    assert_allclose(np.abs(cloud.to_array()[:, 0]), np.abs(left[:, 0] * sizes[0]), atol=0.01)
    assert_allclose(np.linalg.norm(cloud.to_array(), axis=0), sizes[:30], rtol=1e-3)
    assert "raw counts of 120 genes" in " ".join(panel.describe())


def largest_shift(cohort, rows=lambda cloud: slice(None)):
    """Between the cases' cells and the controls', in standard errors."""
    cells = [cloud.to_array()[rows(cloud)] for cloud in cohort.clouds]
    return np.abs(stats.ttest_ind(np.vstack(cells[:5]), np.vstack(cells[5:])).statistic).max()


@pytest.mark.parametrize("depth", [0.7, 0.2])
def test_depth_does_not_pose_as_biology(rng, depth):
    adata = study(rng, depth)
    assert largest_shift(open_cohort(adata)) < 4
    assert largest_shift(open_cohort(adata, counts=False)) > 5


def test_more_of_a_large_cell_type_is_not_taken_for_depth(rng):
    cohort = open_cohort(study(rng, large_share=0.7))
    depths = [cloud.depth for cloud in cohort.clouds]
    assert max(depths) < 1.12 * min(depths)  # the medians of their totals differ twofold
    assert largest_shift(cohort, lambda cloud: np.asarray(cloud.annotation("large")) == "False") < 4


def test_stored_components_read_later_cells_alike(rng, tmp_path):
    adata = study(rng, 0.7)
    panel, clouds = open_clouds(adata, sample="sample")
    stored = json.loads(json.dumps(panel.to_dict()))
    later = adata[adata.obs["sample"] == "s7", rng.permutation(adata.n_vars)].copy()
    later.X = later.X.toarray()
    later.write_h5ad(tmp_path / "later.h5ad")
    (cloud,) = open_clouds([tmp_path / "later.h5ad"], panel=stored)[1]
    assert_allclose(pickle.loads(pickle.dumps(cloud)).to_array(), clouds[7].to_array(), atol=1e-4)
    assert not cloud.quality().warnings
    with pytest.raises(InputError, match="lack G"):
        open_clouds([later[:, 20:]], panel=stored)
    later.X = rng.binomial(later.X.astype(int), 0.3)
    assert "of the study's depth" in open_clouds([later], panel=stored)[1][0].quality().warnings[0]
    later.X = np.log1p(later.X)
    with pytest.raises(InputError, match=r"Raw counts are in the study.*--layer"):
        open_clouds([later], panel=stored)


def test_options_choose_genes_and_tables_need_the_flag(rng, save):
    adata = study(rng, n_cells=30)
    assert list(ammd.read_cloud(adata, markers=["G3", "PC1"])) == ["PC1", "G3"]
    panel, (cloud,) = open_clouds([adata], exclude=["G3", "PC2"], keep="G4 > 0")
    assert "G3" not in cloud.genes
    assert cloud.to_array().shape == ((adata.X[:, 4] > 0).sum(), 29)
    assert_array_equal(ammd.read_cloud(adata, panel=save(panel_text(panel), "panel.csv")), cloud.to_array())
    assert_array_equal(ammd.read_cloud(adata, counts=False)[adata.var_names], adata.to_df())
    table = adata.to_df().reset_index(drop=True)
    assert ammd.read_cloud(table).shape == adata.shape
    assert_allclose(ammd.read_cloud(table, counts=True), ammd.read_cloud(adata), atol=1e-4)


def test_counts_are_never_dense_as_a_whole(rng):
    counts = sparse.csr_matrix(
        (rng.integers(1, 5, 600_000), rng.integers(30_000, size=600_000), np.arange(6001) * 100),
        (6000, 30_000),
    )
    counts.sum_duplicates()
    tracemalloc.start()
    assert ammd.read_cloud(anndata.AnnData(counts)).shape == (6000, 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6  # dense, it is 720 MB in float32


def test_planted_genes_are_found_and_the_model_predicts(shared, rng, tmp_path):
    adata = anndata.read_h5ad(shared / "data/kang/cells.h5ad")
    samples, counts = rng.integers(10, size=adata.n_obs), adata.X.toarray()
    changed = (samples < 5) & (adata.obs["cell_type"] == "B cells") & (rng.random(adata.n_obs) < 0.5)
    counts[np.ix_(changed, rng.choice(adata.n_vars, 20, replace=False))] += rng.poisson(
        2, (changed.sum(), 20)
    )
    adata.X, adata.obs = (
        sparse.csr_matrix(counts),
        adata.obs.assign(sample=samples.astype(str), ill=samples < 5),
    )
    assert ammd.compare(adata, group="ill", out=tmp_path, rng=0).pvalue < 0.01
    assert [row["label"] for row in ammd.predict(tmp_path, adata)] == ["True"] * 5 + ["False"] * 5
