"""What sampling a large cloud loses, against the kernel at every cell, on real cells."""

from unittest.mock import patch

import numpy as np

import ammd
from ammd.cohort.embedding.fitting import SHARES, Recipe
from ammd.cohort.embedding.kernel import fit_cohort_kernel, pool_cells
from ammd.cohort.embedding.means import embed_clouds
from ammd.cohort.embedding.sampling import Sampling
from ammd.data.clouds import as_clouds
from ammd.data.shuffle import Shuffle
from benchmarks import harness
from benchmarks.speed.cohorts import groups, real_cells, resampled


def speed_error(quick):
    """All of a cohort's cells as one cloud, sampled ten times, as if in a study of 20 or of 500 clouds."""
    for name in ["melanoma_pd1"] if quick else ["melanoma_pd1", "bcrxl", "tnbc_mibi"]:
        [rng], cells = harness.generators(f"error {name}", 1), real_cells(name)[: 20_000 if quick else None]
        clouds = as_clouds([cells])
        pool = pool_cells(clouds, rng)
        kernel = fit_cohort_kernel(pool, Recipe(), rng).kernel
        exact = embed_clouds(kernel, clouds)[0]
        for n_clouds in 20, 500:
            sampling = Sampling.fit(kernel, pool.points[:6000], n_clouds)
            shuffles = [Shuffle.drawn(rng) for _ in range(10)]
            sampled = embed_clouds(kernel, clouds * 10, shuffles=shuffles, sampling=sampling)[0]
            squares = np.square(sampled.means - exact.means).mean(axis=0)
            errors = np.sqrt(squares) / exact.means[0]
            yield {
                "Cells of": f"`{name}`",
                "Cells": len(cells),
                "Clouds in the study": n_clouds,
                "Plain affinities, median error": np.median(errors[0]),
                "Shares, median error": np.median(errors[SHARES]),
                "Shares, 90th percentile": np.quantile(errors[SHARES], 0.9),
                "Variance, found over stated": squares.sum()
                / (sampled.noise.mean(axis=0) - exact.noise).sum(),
            }


def speed_spikes(quick):
    """Eight cases with a rare population against eight controls, sampled and at every cell."""
    runs, n_cells = (1, 2000) if quick else (6, 60_000)
    for share in [0.01] if quick else [0.001, 0.0003]:
        results = []
        for rng in harness.generators(f"spikes {share}", runs):
            clouds, seed = list(resampled(rng, 16, n_cells, 20, share)), int(rng.integers(1 << 30))
            sampled = ammd.compare_groups(clouds, groups(16), rng=seed)
            with patch.object(Sampling, "fit", return_value=None):
                exact = ammd.compare_groups(clouds, groups(16), rng=seed)
            results.append([sampled.pvalue <= 0.05, exact.pvalue <= 0.05, sampled.auc, exact.auc])
        names = "Power, sampled", "Power, every cell", "AUC, sampled", "AUC, every cell"
        yield {
            "Share of the cells": share,
            "Runs": runs,
            **dict(zip(names, np.mean(results, axis=0), strict=True)),
        }


if __name__ == "__main__":
    harness.run(__doc__, speed_error=speed_error, speed_spikes=speed_spikes)
