"""The level and the power of the group test and of the regions, in each design."""

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.designs import problems

# The level does not rest on these, and few of each make the runs affordable.
SETTINGS = {"n_references": 16, "n_permutations": 199}
GROWTHS = {
    "Trend": 6,
    "Four visits as categories": 6,
    "Survival": 6,
    "Survival with a covariate": 6,
}  # and 3 for the rest
# Variants of a design get fewer runs than the design itself, and the exact ones fewest.
RUNS = dict.fromkeys(["Four visits as categories", "Arm by three visits", "Arm by sex", "Survival"], 400)
RUNS |= dict.fromkeys(["Covariate", "Strong covariate, 30 against 10"], 400)
RUNS |= dict.fromkeys(["Donor effects", "Paired, with unequal counts"], 1000)


def study_of(draw, rng, **options):
    cohort = draw(rng, **options)
    contrast = cohort.pop("contrast", None)
    study = ammd.compare_groups(**cohort, **SETTINGS, rng=rng)
    return study if contrast is None else study.contrast(*contrast)


def significant(table):
    return table is not None and bool((table["pvalue_adjusted"] <= harness.LEVEL).any())


def has_region(study):
    # Half the time would go on drawing the borders of leads, where no gate is significant.
    search = study._search
    return search.statistics.max() > search.gate_maxima.critical and significant(study.regions)


def finds_the_population(study):
    regions = study.regions
    found = regions.index[(regions["pvalue_adjusted"] <= harness.LEVEL) & (regions["direction"] == "up")]
    return any(study.gates[number].contains(problems.CENTRES[3:4])[0] for number in found)


def tally(name, draw, runs, checks, **options):
    studies = (study_of(draw, rng, **options) for rng in harness.generators(name, runs))
    counts = np.sum([[check(study) for check in checks.values()] for study in studies], axis=0)
    return {"Runs": runs, **dict(zip(checks, counts, strict=True))}


TEST = {"Test rejects": lambda study: study.pvalue <= harness.LEVEL}
NULL = TEST | {"A region is significant": has_region}


def designs_level(quick):
    for name, draw in problems.WITH_POWER.items():
        yield {"Null cohort": name} | tally(
            f"level of {name}", draw, 1 if quick else RUNS.get(name, 1000), NULL
        )


def designs_level_of_groups(quick):
    for name, draw in problems.NULLS.items():
        yield {"Null cohort": name} | tally(
            f"level of {name}", draw, 1 if quick else RUNS.get(name, 150), NULL
        )


def designs_unequal_spread(quick):
    checks = NULL | {"Said to vary more": lambda study: significant(study.variability)}
    for name, draw in problems.UNEQUAL_SPREADS.items():
        yield {"The patients": name} | tally(f"spread: {name}", draw, 1 if quick else 500, checks)


def designs_power(quick):
    checks = TEST | {
        "A rising region holds it": lambda study: has_region(study) and finds_the_population(study)
    }
    for name, draw in (
        problems.WITH_POWER | {"Unequal spread": problems.UNEQUAL_SPREADS["One share varies"]}
    ).items():
        growth = GROWTHS.get(name, 3)
        row = tally(
            f"power of {name}", draw, 1 if quick else 40, checks, change=problems.effect(growth=growth)
        )
        yield {"Design": name, "Growth": growth} | row


if __name__ == "__main__":
    harness.run(
        __doc__,
        designs_level=designs_level,
        designs_level_of_groups=designs_level_of_groups,
        designs_unequal_spread=designs_unequal_spread,
        designs_power=designs_power,
    )
