"""Alignment on real batches, and failed or swapped stains planted in real samples."""

import numpy as np

import ammd
from ammd.cohort.technical.stains import find_marker_faults
from benchmarks import harness

COHORTS = "aml", "bcrxl", "crohn", "itn", "gvhd", "hiv_bcells", "melanoma_pd1", "all_relapse", "tnbc_mibi"


def planted_in_batches(rng, kind):
    """Made-up groups on `melanoma_pd1`'s real batches, which hold a third and two thirds of the cases."""
    sheet, frames = harness.shared("cohorts").samples("melanoma_pd1")
    clouds = [rng.permutation(frame.to_numpy())[:1000] for frame in frames]
    batches, groups = sheet["batch"].to_numpy(), np.zeros(len(sheet), int)
    for batch, share in zip(np.unique(batches), (1 / 3, 2 / 3), strict=True):
        own = rng.permutation(np.flatnonzero(batches == batch))
        groups[own[: round(share * len(own))]] = 1
    first, second = rng.choice(clouds[0].shape[1], 2, replace=False)
    spread = np.concatenate(clouds)[:, first].std()
    for batch in np.unique(batches):
        own = np.flatnonzero(batches == batch)
        pool = np.concatenate([clouds[k] for k in own])
        lowest = np.quantile(pool[:, first], 0.7)
        corner = lowest, np.quantile(pool[pool[:, first] > lowest, second], 0.8)
        for k in own:
            if kind == "shift":
                clouds[k][:, first] += 0.5 * spread * groups[k]
            elif kind == "added":
                count = round(0.1 * len(clouds[k])) * groups[k]
                rows = rng.permutation(len(clouds[k]))[:count]
                clouds[k][rows] = rng.choice(pool[(pool[:, [first, second]] >= corner).all(axis=1)], count)
            elif not groups[k]:
                inside = (clouds[k][:, [first, second]] > corner).all(axis=1)
                clouds[k] = clouds[k][~inside | (rng.random(len(inside)) < 0.25)]
    return {"clouds": [cloud[:800] for cloud in clouds], "groups": groups, "batches": batches}, first, second


def designs_alignment(quick):
    runs = 1 if quick else 20
    changes = {
        "gate": "A gate of 6% is 4 times as full",
        "added": "A tenth of the cells are from that gate",
        "shift": "One marker rises by half an s.d.",
    }
    for kind, change in changes.items():
        for align in True, False:
            rows = []
            for rng in harness.generators(f"alignment: {kind}", runs):
                cohort, *columns = planted_in_batches(rng, kind)
                study = ammd.compare_groups(
                    **cohort, align=align, n_references=64, n_permutations=199, rng=rng
                )
                planted = {study.markers[column] for column in columns[: 1 if kind == "shift" else 2]}
                apart = cohort["batches"][:, None] != cohort["batches"]
                together = ~apart & ~np.eye(len(apart), dtype=bool)
                ratio = study.distances[apart].mean() / study.distances[together].mean()
                rows.append([study.pvalue <= harness.LEVEL, study.top_markers[0] in planted, ratio])
            found, named, ratio = np.sum(rows, axis=0)
            yield {
                "In the cases": change,
                "Aligned": "yes" if align else "no",
                "Runs": runs,
                "Test rejects": int(found),
                "Top marker is right": int(named),
                "Distance across batches, over that within": ratio / runs,
            }


def designs_stains(quick):
    for name in COHORTS[:1] if quick else COHORTS:
        sheet, frames = harness.shared("cohorts").samples(name)
        (rng,) = harness.generators(f"stains of {name}", 1)
        clouds = [rng.permutation(frame.to_numpy(float))[:1000] for frame in frames]
        names, markers = [str(row) for row in sheet.index], list(frames[0].columns)
        runs, failed, swapped = 2 if quick else 50, 0, 0
        for k in rng.choice([k for k, cloud in enumerate(clouds) if len(cloud) >= 100], runs):
            first, second = np.sort(rng.choice(len(markers), 2, replace=False))
            dark, crossed = clouds[k].copy(), clouds[k].copy()
            dark[:, first] = rng.choice(np.sort(dark[:, first])[: len(dark) // 4], len(dark))
            crossed[:, [first, second]] = crossed[:, [second, first]]
            in_dark, in_crossed = (
                find_marker_faults([*clouds[:k], own, *clouds[k + 1 :]], names, markers)
                for own in (dark, crossed)
            )
            failed += (names[k], "failed", (markers[first],)) in in_dark
            swapped += (names[k], "swapped", (markers[first], markers[second])) in in_crossed
        yield {
            "Cohort": f"`{name}`",
            "Samples": len(clouds),
            "Markers": len(markers),
            "Flags as published": len(find_marker_faults(clouds, names, markers)),
            f"Failed stains named, of {runs}": failed,
            f"Swaps named, of {runs}": swapped,
        }


if __name__ == "__main__":
    harness.run(__doc__, designs_alignment=designs_alignment, designs_stains=designs_stains)
