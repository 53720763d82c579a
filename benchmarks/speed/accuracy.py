"""What sampling a large cloud loses, against the kernel at every cell, on real cells."""

from functools import partial
from unittest.mock import patch

import numpy as np

import ammd
from ammd.cohort.embedding.fitting import SHARES, Recipe
from ammd.cohort.embedding.kernel import fit_cohort_kernel, pool_cells
from ammd.cohort.embedding.means import embed_clouds
from ammd.cohort.embedding.sampling import Sampling
from ammd.data.clouds import as_clouds
from ammd.data.shuffle import Shuffle
from ammd.geometry.nearest import nearest_references
from benchmarks import harness
from benchmarks.populations.rare import detections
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
            nearest, listed = (
                nearest_references(kernel, cells, reach)[0] for reach in (0, sampling.outlying)
            )
            shuffles = [Shuffle.drawn(rng) for _ in range(10)]
            sampled = embed_clouds(kernel, clouds * 10, shuffles=shuffles, sampling=sampling)[0]
            squares = np.square(sampled.means - exact.means).mean(axis=0)
            errors = np.sqrt(squares) / exact.means[0]
            yield {
                "Cells of": f"`{name}`",
                "Cells": len(cells),
                "Clouds in the study": n_clouds,
                "Counted at the nearest reference": np.mean(listed == nearest),
                "Plain affinities, median error": np.median(errors[0]),
                "Shares, median error": np.median(errors[SHARES]),
                "Shares, 90th percentile": np.quantile(errors[SHARES], 0.9),
                "Variance, found over stated": squares.sum()
                / (sampled.noise.mean(axis=0) - exact.noise).sum(),
            }


def findings(study):
    return *detections(study), study.auc


def speed_spikes(quick):
    """Eight cases with a rare population against eight controls, sampled and at every cell."""
    runs, n_cells = (1, 2000) if quick else (20, 60_000)
    for share in [0.01] if quick else [0.0003, 0.0001, 0.00005]:
        results = {"a sample": [], "every cell": []}
        for rng in harness.generators(f"spikes {share}", runs):
            clouds, seed = list(resampled(rng, 16, n_cells, 20, share)), int(rng.integers(1 << 30))
            results["a sample"].append(findings(ammd.compare_groups(clouds, groups(16), rng=seed)))
            with patch.object(Sampling, "fit", return_value=None):
                results["every cell"].append(findings(ammd.compare_groups(clouds, groups(16), rng=seed)))
        for name, rows in results.items():
            tests, regions, aucs = zip(*rows, strict=True)
            yield {
                "Rare cells in a case": round(share * n_cells),
                "Kernel at": name,
                "Runs": runs,
                "Test": sum(tests),
                "A rising region": int(sum(regions)),
                "Mean AUC": np.mean(aucs),
            }


def null_pvalue(rng, sizes):
    """Twelve subjects, each with a shift of its own. The clouds are small, and so is the sample of each."""
    cells = real_cells("bcrxl")[:, :6]
    clouds = [
        cells[rng.integers(len(cells), size=size)] + rng.normal(0, 0.05, (size, 6)) + rng.normal(0, 0.03, 6)
        for size in 6 * sizes
    ]
    with patch("ammd.cohort.embedding.sampling._FIRST_CELLS", (400, 400)):
        return ammd.compare_groups(clouds, groups(12), n_references=128, n_permutations=199, rng=rng).pvalue


def speed_level(quick):
    sizes = {"Equal counts": [1000, 1000], "The cases have four times the cells": [750, 3000]}
    cases = {name: partial(null_pvalue, sizes=own) for name, own in sizes.items()}
    yield from harness.level_table(cases, 1 if quick else 1000)


if __name__ == "__main__":
    harness.run(__doc__, speed_error=speed_error, speed_spikes=speed_spikes, speed_level=speed_level)
