"""CNA, Milo and MELD, each giving every cell a score that is higher where the cases have more cells.

They need `cna`, `milopy` and `meld`, and get markers of unit variance, in which a planted ball is round.
"""

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.neighbors import NearestNeighbors


def installed():
    return all(map(find_spec, ("cna", "milopy", "meld")))


def scores(cohort, rng):
    """By name, for the cohort's cells in turn."""
    cells = np.concatenate(cohort.clouds)
    cells = ((cells - cells.mean(axis=0)) / cells.std(axis=0)).astype(np.float32)
    owners = np.repeat(np.arange(len(cohort.clouds)), [len(cloud) for cloud in cohort.clouds])
    nearest = NearestNeighbors(n_neighbors=30, algorithm="brute").fit(cells).kneighbors(cells)
    with warnings.catch_warnings(action="ignore"):
        return {
            "CNA": cna_scores(graph(cells, owners, nearest, 15), cohort),
            "Milo": milo_scores(graph(cells, owners, nearest, 30), cohort, rng),
            "MELD": meld_scores(cells, cohort.labels[owners]),
        }


def graph(cells, owners, nearest, count):
    """The graph that Scanpy makes: UMAP's weights on each cell's neighbours."""
    import anndata
    from umap.umap_ import fuzzy_simplicial_set

    gaps, neighbours = (np.ascontiguousarray(part[:, :count]) for part in nearest)
    weights = fuzzy_simplicial_set(cells, count, None, None, knn_indices=neighbours, knn_dists=gaps)[0]
    adata = anndata.AnnData(cells, obsm={"X_pca": cells})
    adata.obs["sample"] = owners
    adata.obsp["connectivities"] = adata.obsp["distances"] = csr_matrix(weights)
    return adata


def cna_scores(adata, cohort):
    """The correlation of each cell's neighbourhood abundance with the group, within any pairs."""
    import cna

    table = cna.tl.nam(adata, "sample")[0].sort_index()
    if cohort.subjects is not None:
        table -= table.groupby(cohort.subjects).transform("mean")
    return ((cohort.labels - cohort.labels.mean()) @ (table - table.mean()) / table.std()).to_numpy()


def milo_scores(adata, cohort, rng):
    """The mean log fold change of the neighbourhoods that hold each cell, without the pairing."""
    import milopy

    milopy.make_nhoods(adata, d=adata.n_vars, random_state=int(rng.integers(1 << 30)))
    milopy.count_cells(adata, "sample")
    milopy.test_nhoods(adata, "~ group", pd.DataFrame({"group": cohort.labels}))
    members = adata.obsm["nhoods"].tocsr()
    changes = adata.uns["nhood_test_results"]["logFC"].to_numpy()
    return members @ changes / np.maximum(members @ np.ones(len(changes)), 1)


def meld_scores(cells, labels):
    """The relative likelihood of the case group."""
    import meld

    densities = meld.MELD(verbose=False, n_pca=None).fit_transform(cells, labels)
    return (densities[1] / densities.sum(axis=1)).to_numpy()
