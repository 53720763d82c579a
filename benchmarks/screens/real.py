"""A CRISPR screen, and the days of an electricity market with faults planted in them."""

import numpy as np
import pandas as pd

import ammd
from benchmarks import harness

ROWS_PER_DAY = 48
FAULTS = {
    "none": lambda day, rng: day,
    "demand doubled": lambda day, rng: day.assign(nswdemand=2 * day.nswdemand),
    "demand up by 1 s.d.": lambda day, rng: day.assign(nswdemand=day.nswdemand + 0.16),
    "demand 0 for 6 hours": lambda day, rng: day.assign(nswdemand=day.nswdemand.where(day.period > 0.25, 0)),
    "demand shuffled": lambda day, rng: day.assign(nswdemand=rng.permutation(day.nswdemand.to_numpy())),
    "price missing for 3 hours": lambda day, rng: day.assign(nswprice=day.nswprice.where(day.period > 0.125)),
    "price times 10": lambda day, rng: day.assign(nswprice=10 * day.nswprice),
}


def screens_elec(quick):
    table = pd.read_csv(harness.SHARED / "data/tables/elec.csv.gz")
    days = [table[start : start + ROWS_PER_DAY] for start in range(0, len(table), ROWS_PER_DAY)]
    streams = harness.generators("screens elec", 1 if quick else 6)
    designs = {
        "200 random days; 60 others": [np.split(rng.permutation(len(days))[:260], [200]) for rng in streams],
        "90 days; the next 7": [np.split(np.arange(start, start + 97), [90]) for start in range(0, 848, 49)],
        "90 days; the next 60": [
            np.split(np.arange(start, start + 150), [90]) for start in range(0, 795, 150)
        ],
    }
    alarms = {fault: {} for fault in [*FAULTS, "none, without units"]}
    for design, splits in designs.items():
        pvalues = {fault: [] for fault in alarms}
        for rng, (past, future) in zip(
            harness.generators(design, 1 if quick else len(splits)), splits, strict=False
        ):
            rows, future = pd.concat([days[day] for day in past]), future[: 2 if quick else None]
            baseline = ammd.Baseline(rows, units=np.repeat(past, ROWS_PER_DAY), rng=rng)
            for fault, plant in FAULTS.items():
                pvalues[fault] += list(baseline.screen([plant(days[day], rng) for day in future]).pvalue)
            by_rows = ammd.Baseline(rows.sample(frac=1, random_state=rng), rng=rng)
            pvalues["none, without units"] += list(by_rows.screen([days[day] for day in future]).pvalue)
        for fault, own in pvalues.items():
            alarms[fault][design] = np.mean(np.array(own) <= harness.LEVEL)
    yield from ({"Fault": fault, **own} for fault, own in alarms.items())


def screens_papalexi(quick):
    cells = pd.read_parquet(harness.SHARED / "data/crispr_papalexi/cells.parquet")
    guides = dict(list(cells.groupby("sample")))
    controls = [name for name in guides if name.startswith("NT")]
    strong = [name for name in guides if name.startswith(("IFNGR", "JAK2", "STAT1"))]
    for null in "rows", "units, within replicates":
        counts = []
        for rng in harness.generators("screens papalexi", 1 if quick else 6):
            held_out = rng.choice(controls, 3, replace=False).tolist()
            rows = pd.concat(guides[name] for name in controls if name not in held_out)
            screened = [name for name in guides if name not in controls or name in held_out]
            samples = {name: guides[name] for name in (strong + held_out if quick else screened)}
            if null == "rows":
                labels = ["sample", "replicate"]
                baseline = ammd.Baseline(rows.drop(columns=labels), rng=rng)
                samples = {name: own.drop(columns=labels) for name, own in samples.items()}
            else:
                baseline = ammd.Baseline(rows, units="sample", strata="replicate", rng=rng)
            clusters = baseline.screen(samples).cluster
            found = clusters[strong][clusters[strong] > 0]
            counts.append(
                [len(found), found.value_counts().max(), (clusters[held_out] > 0).sum(), (clusters > 0).sum()]
            )
        found, together, false, hits = np.transpose(counts)
        yield {
            "Null": null,
            f"Of the {len(strong)} guides, found": f"{found.min()} to {found.max()}",
            "In one cluster": f"{together.min()} to {together.max()}",
            "Held-out controls found": f"{false.sum()} of {3 * len(counts)}",
            "All hits": f"{hits.min()} to {hits.max()}",
        }


if __name__ == "__main__":
    harness.run(__doc__, screens_elec=screens_elec, screens_papalexi=screens_papalexi)
