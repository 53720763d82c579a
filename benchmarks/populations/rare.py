"""How often a rare population is found, by the group test and as a region."""

from functools import partial

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.populations.problems import enlarged, residual_disease, spike_in

PROBLEMS = {  # with a share, in percent, that is found in some runs only
    "CD20": (spike_in, 0.3),
    "CD4": (partial(spike_in, marker="CD4"), 0.75),
    "Blasts": (residual_disease, 0.05),
    "`crohn`": (partial(enlarged, name="crohn"), 1.3),
    "`melanoma`": (partial(enlarged, name="melanoma"), 3.5),
}


def detections(study):
    """Whether the test is significant, and whether a region that rises is."""
    rising = study.regions[study.regions["direction"] == "up"]
    return study.pvalue <= harness.LEVEL, (rising["pvalue_adjusted"] <= harness.LEVEL).any()


def rare(quick):
    for name in ["Blasts"] if quick else PROBLEMS:
        (draw, share), found = PROBLEMS[name], []
        for rng in harness.generators(f"rare {name}", 1 if quick else 20):
            study = ammd.compare_groups(**draw(rng, share=share / 100), n_permutations=499, rng=rng)
            found.append(detections(study))
        test, region = np.sum(found, axis=0)
        yield {
            "Problem": name,
            "Added cells": f"{share}%",
            "Runs": len(found),
            "Test": test,
            "A rising region": region,
        }


if __name__ == "__main__":
    harness.run(__doc__, populations_rare=rare)
