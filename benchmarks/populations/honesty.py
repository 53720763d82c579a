"""What is said of simulated populations that did not change, and whether intervals cover those that did."""

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.designs import problems

GROWTH = 3


def kinds(cells):
    return np.square(cells[:, None] - problems.CENTRES).sum(axis=2).argmin(axis=1)


def one_grows(rng, population, growth=GROWTH):
    """Whether the answer names that population, whether it names another, and whether the interval covers."""
    change = problems.effect(growth=growth, population=population)
    cohort = problems.two_groups(rng, (12, 12), (1000, 1000), donors=0.5, change=change)
    study, cells = (
        ammd.compare_groups(**cohort, n_permutations=199, rng=rng),
        np.concatenate(cohort["clouds"]),
    )
    regions, states = study.regions, study.states
    regions = regions[(regions["pvalue_adjusted"] <= harness.LEVEL) & ~regions["diluted"]]
    is_changed = kinds(cells) == population
    right = np.array(
        [is_changed[study.gates[number].contains(cells)].mean() > 0.5 for number in regions.index]
    )
    fold = growth / (1 + (growth - 1) * problems.SHARES[population])
    covers = (regions["fold_change_low"] <= fold) & (fold <= regions["fold_change_high"])
    state = ((states["pvalue_adjusted"] <= harness.LEVEL) & ~states["by_abundance"]).any()
    return right.any(), not right.all(), state, covers[right].iloc[0] if right.any() else np.nan


def dilution(quick):
    for population, growth in [(3, 3)] if quick else [(4, 3), (3, 3), (1, 3), (0, 3), (1, 1 / 3)]:
        runs = harness.generators(f"dilution {population} {growth}", 2 if quick else 50)
        rates = np.nanmean([one_grows(rng, population, growth) for rng in runs], axis=0)
        names = "It is named", "Another is named", "A change of state is claimed", "Interval covers"
        yield {
            "Population's share": f"{problems.SHARES[population]:.0%}",
            "Its cells are multiplied by": f"{growth:.2g}",
            "Runs": len(runs),
            **{name: f"{rate:.2f}" for name, rate in zip(names, rates, strict=True)},
        }


def level(quick):
    for name in ["Donor effects"] if quick else ["Donor effects", "Paired, with unequal counts", "Covariate"]:
        rejected = []
        for rng in harness.generators(f"populations level {name}", 2 if quick else 200):
            cohort = problems.NULLS[name](rng)
            types = [kinds(cloud) for cloud in cohort["clouds"]]
            study = ammd.compare_groups(**cohort, n_references=32, n_permutations=99, rng=rng)
            typed = ammd.compare_groups(
                **cohort, cell_types=types, n_references=32, n_permutations=99, rng=rng
            )
            tables = study.regions, study.states, typed.populations, typed.states
            rejected.append([(table["pvalue_adjusted"] <= harness.LEVEL).any() for table in tables])
        names = "Regions", "States", "Cell types", "States of cell types"
        yield {
            "Null cohort": name,
            "Runs": len(rejected),
            **dict(zip(names, np.sum(rejected, axis=0), strict=True)),
        }


if __name__ == "__main__":
    harness.run(__doc__, populations_dilution=dilution, populations_level=level)
