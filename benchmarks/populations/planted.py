"""How well changes of known place, planted in real samples, are found: by ammd, CNA, Milo and MELD."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import ammd
from benchmarks import harness
from benchmarks.populations import peers

PLANTED_FOLD = 4


@cache
def base(name):
    return harness.shared("cohorts").base(name)


def studies(kind, runs, quick):
    """Each base's name, with a planted cohort, its study and its generator."""
    bench = harness.shared("cohorts")
    for name in ["crohn"] if quick else bench.BASES:
        clouds, paired = base(name)
        for rng in harness.generators(f"planted {kind} {name}", 1 if quick else runs):
            planted = bench.plant(clouds, rng, kind, paired=paired)
            yield name, planted, ammd.compare_groups(*planted.cohort, n_permutations=999, rng=rng), rng


def by_base(records, **labels):
    """The means for each base, and over all."""
    table = pd.DataFrame(records).set_index("Base").astype(float)
    for name, part in [*table.groupby("Base", sort=False), ("**All**", table)]:
        yield {**labels, "Base": name, "Runs": len(part), **{k: f"{v:.2f}" for k, v in part.mean().items()}}


def abundance(quick):
    for kind in "gate", "ball":
        records = []
        for name, planted, study, _ in studies(kind, 20, quick):
            cells, regions = np.concatenate(planted.cohort.clouds), study.regions
            found = regions[(regions["pvalue_adjusted"] <= harness.LEVEL) & ~regions["diluted"]]
            rising = found[found["direction"] == "up"]
            called = np.isin(study.region_of(cells), rising.index)
            covers = (rising["fold_change_low"] <= PLANTED_FOLD) & (
                rising["fold_change_high"] >= PLANTED_FOLD
            )
            records.append(
                {
                    "Base": name,
                    "Power": study.pvalue <= harness.LEVEL,
                    "AP": average_precision_score(planted.changed, study.enrichment(cells)),
                    "F1": 2 * (called & planted.changed).sum() / (called.sum() + planted.changed.sum()),
                    "Interval covers": covers.iloc[0] if len(rising) else np.nan,
                    "Regions found": len(found),
                    "A fall is named": (found["direction"] == "down").any(),
                }
            )
        yield from by_base(records, Change=kind)


def states(quick):
    records = []
    for name, planted, study, _ in studies("state", 20, quick):
        found, marker, first = (
            study.pvalue <= harness.LEVEL,
            study.markers[planted.marker],
            study.states.iloc[0],
        )
        in_states = first["marker"] == marker and first["pvalue_adjusted"] <= harness.LEVEL
        records.append(
            {
                "Base": name,
                "Power": found,
                "And first in `top_markers`": found and study.top_markers[0] == marker,
                "And first in `states`, significantly": found and in_states,
            }
        )
    yield from by_base(records)


def against_peers(quick):
    if quick or not peers.installed():
        return
    for kind in "gate", "ball":
        records = []
        for name, planted, study, rng in studies(kind, 2, quick):
            scores = {"ammd": study.enrichment(np.concatenate(planted.cohort.clouds))}
            scores |= peers.scores(planted.cohort, rng)
            precisions = {
                k: average_precision_score(planted.changed, np.nan_to_num(v)) for k, v in scores.items()
            }
            records.append({"Base": name, **precisions})
        yield from by_base(records, Change=kind)


if __name__ == "__main__":
    harness.run(
        __doc__, populations_planted=abundance, populations_states=states, populations_peers=against_peers
    )
