"""The usual ways to study a cohort. Each summary takes (clouds, rng) and gives a row for each cloud.

They see no labels, so, like ammd's kernel, they are fitted once to the whole cohort.
"""

import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

PERMUTATIONS = 999


def marker_means(clouds, rng):
    return np.array([cloud.mean(axis=0) for cloud in clouds])


def flowsom_frequencies(clouds, rng):
    """Square roots of the shares of a 10 x 10 map's nodes, and of 20 metaclusters."""
    from flowsom.models import FlowSOMEstimator

    cells, owners = np.concatenate(clouds), _owners(clouds)
    order = rng.permutation(len(cells))
    model = FlowSOMEstimator(n_clusters=20, seed=int(rng.integers(1 << 30)))
    merged = model.fit_predict(cells[order])
    tables = [pd.crosstab(owners[order], part, normalize="index") for part in (model.cluster_labels_, merged)]
    return np.sqrt(np.hstack(tables))


def isotropic_affinities(clouds, rng):
    """Square roots of mean Gaussian affinities to 256 k-means centres, each reaching 1% of the cells."""
    pool = rng.permutation(np.concatenate(clouds))[:10_000]
    centres = KMeans(256, n_init=1, max_iter=10, random_state=0).fit(pool).cluster_centers_
    widths = np.quantile(cdist(pool[:2000], centres, "sqeuclidean"), 0.01, axis=0)
    return np.sqrt([np.exp(-cdist(cloud, centres, "sqeuclidean") / widths).mean(axis=0) for cloud in clouds])


def cna_abundances(clouds, rng):
    """The principal components of CNA's matrix of neighbourhood abundances."""
    import cna

    table = cna.tl.nam(_graph(clouds), "sample")[0].sort_index().to_numpy()
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    squares, vectors = np.linalg.eigh(table @ table.T)
    return vectors * np.sqrt(np.maximum(squares, 0) / squares.max())


def cna_pvalue(cohort, rng):
    """CNA's own global test, with each donor of a paired design as a batch."""
    import cna

    outcome = pd.Series(np.unique(cohort["groups"], return_inverse=True)[1], dtype=float)
    batches = pd.Series(cohort["subjects"]) if "subjects" in cohort else None
    # Most of CNA's time would go on looking up each cell's FDR afterwards, which the p-value does not need.
    with warnings.catch_warnings(action="ignore"), patch("pandas.Series.apply", return_value=1.0):
        graph, seed = _graph(cohort["clouds"]), int(rng.integers(1 << 30))
        return cna.tl.association(graph, outcome, "sample", batches=batches, seed=seed, Nnull=199)


def summary_pvalues(table, cohort, rng):
    """Two permutation tests of two groups: the largest |t|, and the sum of squared differences."""
    signs = 2.0 * np.unique(cohort["groups"], return_inverse=True)[1] - 1
    if "subjects" in cohort:  # pairs, one after another: all the ways to swap them
        table = table[1::2] - table[::2]
        relabelled = 1 - 2.0 * (np.arange(2 ** len(table))[:, None] >> np.arange(len(table)) & 1)
    else:
        table, relabelled = table - table.mean(axis=0), np.tile(signs, (PERMUTATIONS + 1, 1))
        rng.permuted(relabelled[1:], axis=1, out=relabelled[1:])
    squares = np.square(relabelled @ table)
    statistics = (squares / (np.square(table).sum(axis=0) + 1e-30)).max(axis=1), squares.sum(axis=1)
    return [np.mean(values >= values[0] * (1 - 1e-9)) for values in statistics]


def _owners(clouds):
    return np.repeat(np.arange(len(clouds)), [len(cloud) for cloud in clouds])


def _graph(clouds):
    """The graph that Scanpy makes by default: UMAP's weights on 15 neighbours."""
    import anndata
    from umap.umap_ import fuzzy_simplicial_set

    cells = anndata.AnnData(np.concatenate(clouds, dtype=np.float32))
    cells.obs["sample"] = _owners(clouds)
    gaps, neighbours = NearestNeighbors(n_neighbors=15, algorithm="brute").fit(cells.X).kneighbors(cells.X)
    weights = fuzzy_simplicial_set(cells.X, 15, None, None, knn_indices=neighbours, knn_dists=gaps)[0]
    cells.obsp["connectivities"] = csr_matrix(weights)
    return cells


SUMMARIES = {
    "means": marker_means,
    "FlowSOM": flowsom_frequencies,
    "isotropic": isotropic_affinities,
    "CNA": cna_abundances,
}
