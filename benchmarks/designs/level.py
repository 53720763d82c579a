"""The level and the power of the group test and of the regions, in each design."""

import numpy as np

import ammd
from benchmarks import harness

# The level does not rest on these, and few of each make the runs affordable.
SETTINGS = {"n_references": 16, "n_permutations": 199}


def study_of(draw, rng, **options):
    cohort = draw(rng, **options)
    contrast = cohort.pop("contrast", None)
    study = ammd.compare_groups(**cohort, **SETTINGS, rng=rng)
    return study if contrast is None else study.contrast(*contrast)


def significant(table):
    return table is not None and bool((table["pvalue_adjusted"] <= harness.LEVEL).any())


def tally(name, draw, runs, **options):
    """In how many runs the test rejects, some region is significant, and some gate varies unequally."""
    found = []
    for rng in harness.generators(name, runs):
        study = study_of(draw, rng, **options)
        found.append(
            [study.pvalue <= harness.LEVEL, significant(study.regions), significant(study.variability)]
        )
    return np.sum(found, axis=0)


def levels(designs, runs):
    for name, draw in designs.items():
        rejected, with_region, with_spread = tally(name, draw, runs)
        yield {
            "Null cohort": name,
            "Runs": runs,
            "Rejected": rejected,
            "With a region": with_region,
            "Varies more": with_spread,
        }
