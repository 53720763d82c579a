"""Raw RNA counts: whether depth poses as a group difference, and whether planted genes are found.

The 5,000 blood cells of Kang and others (2018) are dealt at random into twelve samples, six of them cases.
"""

from functools import cache

import anndata
import numpy as np
from scipy import sparse

import ammd
from ammd.io import open_cohort
from benchmarks import harness


@cache
def kang():
    return anndata.read_h5ad(harness.SHARED / "data/kang/cells.h5ad")


def cohort(rng, n_cells, n_genes, depth=1.0, added=0.0):
    """`added` is the mean count that 20 genes gain in half of the cases' B cells."""
    adata = kang()[rng.permutation(kang().n_obs)[:n_cells], rng.permutation(kang().n_vars)[:n_genes]].copy()
    samples, counts = rng.integers(12, size=n_cells), adata.X.toarray().astype(int)
    case = samples < 6
    changed = case & (adata.obs["cell_type"] == "B cells").to_numpy() & (rng.random(n_cells) < 0.5)
    counts[changed, :20] += rng.poisson(added, (changed.sum(), 20))
    counts[case] = rng.binomial(counts[case], depth)
    obs = adata.obs[[]].assign(sample=samples.astype(str), case=case)
    return anndata.AnnData(sparse.csr_matrix(counts.astype(np.float32)), obs, adata.var)


def rejects(adata, rng, **options):
    opened = open_cohort(adata, group="case", **options)
    return ammd.compare_groups(opened.clouds, opened.groups, rng=rng).pvalue <= harness.LEVEL


def reading_counts(quick):
    cases = [
        ("Cases 30% less deep", 1000, {"n_cells": 1200, "n_genes": 300, "depth": 0.7}),
        ("Cases 70% less deep", 100, {"n_cells": 1200, "n_genes": 300, "depth": 0.3}),
        ("Cases 30% less deep", 40, {"n_cells": 5000, "n_genes": 2511, "depth": 0.7}),
        ("20 genes gain 1 count", 20, {"n_cells": 5000, "n_genes": 2511, "added": 1}),
    ]
    for name, runs, settings in cases[:1] if quick else cases:
        generators = harness.generators(f"{name} {runs}", 1 if quick else runs)
        yield {
            "Cohort": name,
            "Cells": settings["n_cells"],
            "Genes": settings["n_genes"],
            "Runs": len(generators),
            "Rejected at 0.05": sum(bool(rejects(cohort(rng, **settings), rng)) for rng in generators),
        }


if __name__ == "__main__":
    harness.run(__doc__, reading_counts=reading_counts)
