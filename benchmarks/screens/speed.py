"""The time and memory of a screen, beside energy distances and tests of them."""

import importlib.util
import tracemalloc

import numpy as np
import pandas as pd

import ammd
from benchmarks import harness
from benchmarks.screens import problems


def distance_test(rows, samples):
    import anndata
    import pertpy

    names = np.repeat(["control", *map(str, range(len(samples)))], [len(rows), *map(len, samples)])
    cells = anndata.AnnData(obs=pd.DataFrame({"guide": pd.Categorical(names)}).rename(index=str))
    cells.obsm["X_pca"] = np.concatenate([rows, *samples])
    test = pertpy.tl.DistanceTest("edistance", n_perms=999, obsm_key="X_pca")
    return test(cells, groupby="guide", contrast="control", show_progressbar=False)


def screens_speed(quick):
    [rng] = harness.generators("screens speed", 1)
    rows, samples, _ = problems.screen(rng, 20 if quick else 10_000)
    samples = [samples[index] for index in rng.permutation(len(samples))]
    ammd.Baseline(rows, rng=0).screen(samples[:20])  # which loads the compiled code

    def ours(some):
        return ammd.Baseline(rows, rng=0).screen(some)

    methods = [
        ("Baseline.screen, with the fit", ours, 1000, 1000),
        ("Baseline.screen, with the fit", ours, 10_000, 10_000),
        ("Energy distances alone, by SciPy", lambda some: problems.energy_distances(rows, some), 1000, 1000),
        (
            "A loop of two_sample_test",
            lambda some: [ammd.two_sample_test(own, rows, rng=0) for own in some],
            1000,
            20,
        ),
        ("E-test", lambda some: problems.energy_pvalues(rows, some, rng), 1000, 10),
    ]
    if importlib.util.find_spec("pertpy") and not quick:
        distance_test(rows[:50], samples[:1])  # which imports and compiles it
        methods.append(("pertpy's DistanceTest", lambda some: distance_test(rows, some), 1000, 1))
    for name, work, count, timed in methods:
        some = samples[: 2 if quick else timed]
        seconds = harness.seconds(
            lambda work=work, some=some: work(some), 2 if timed == 1000 and not quick else 1
        )
        memory = ""
        if work is ours:
            tracemalloc.start()
            work(some)
            memory = round(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        yield {
            "Method": name,
            "Samples": count,
            "Timed": len(some),
            "Seconds": seconds * count / len(some),
            "Peak MB": memory,
        }


if __name__ == "__main__":
    harness.run(__doc__, screens_speed=screens_speed)
