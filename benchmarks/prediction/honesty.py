"""Whether the AUC is a half when the cells add nothing, and whether its interval covers the truth."""

from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

import ammd
from benchmarks import harness
from benchmarks.designs.problems import NULLS, batched, effect, two_groups, with_covariate

QUICK_STUDY = {"n_references": 32, "n_permutations": 1}


def survival(rng):
    durations = rng.exponential(size=30)
    return two_groups(rng, (15, 15)) | {"groups": np.minimum(durations, 1.2), "events": durations < 1.2}


DESIGNS = {
    "4 against 4": partial(two_groups, sizes=(4, 4)),
    "10 against 10": two_groups,
    "18 against 6, who have a tenth of the cells": NULLS["One group has a tenth of the cells"],
    "ragged counts": NULLS["Counts from 20 to 2,000 that follow the group"],
    "paired, unequal counts": NULLS["Paired, with unequal counts"],
    "repeated samples": NULLS["Repeated samples"],
    "three groups": NULLS["Three groups"],
    "only the batch acts": batched,
    "only a covariate acts": with_covariate,
    "only a strong covariate acts, 30 against 10": NULLS["Strong covariate, 30 against 10"],
    "continuous outcome": NULLS["Continuous outcome"],
    "survival": survival,
}


def prediction_null(quick):
    runs = 2 if quick else 80
    for name, draw in DESIGNS.items():
        results = [
            ammd.compare_groups(**draw(rng), **QUICK_STUDY, rng=rng).validation
            for rng in harness.generators(f"null AUC {name}", runs)
        ]
        areas, (lows, highs) = [r.auc for r in results], np.transpose([r.auc_interval for r in results])
        yield {
            "Design": name,
            "Runs": runs,
            "Mean AUC": np.mean(areas),
            "Its standard error": np.std(areas) / np.sqrt(runs),
            "Interval holds 0.5": np.mean((lows <= 0.5) & (highs >= 0.5)),
        }


def prediction_coverage(quick):
    """The truth is the AUC of the study's model on 200 new subjects."""
    runs = 1 if quick else 40
    for size, growth in (8, 2.5), (20, 1.6), (20, 2.5):
        draw, rows = partial(two_groups, change=effect(growth=growth)), []
        for rng in harness.generators(f"coverage {size} {growth}", runs):
            study, new = (
                ammd.compare_groups(**draw(rng, (size, size)), **QUICK_STUDY, rng=rng),
                draw(rng, (100, 100)),
            )
            truth = roc_auc_score(new["groups"], study.model.predict(new["clouds"]).probabilities[1])
            low, high = study.validation.auc_interval
            rows.append((study.auc, truth, low <= truth <= high, high - low))
        means = zip(["Mean AUC", "On new subjects", "Coverage", "Width"], np.mean(rows, axis=0), strict=True)
        yield {"Subjects in each group": size, "Fold change": growth, "Runs": runs, **dict(means)}


if __name__ == "__main__":
    harness.run(__doc__, prediction_null=prediction_null, prediction_coverage=prediction_coverage)
