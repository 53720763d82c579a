"""Planned power against simulated power."""

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.rows.power import ours, power
from benchmarks.rows.problems import shared_problems

ROWS = {"arc": 170, "blobs": 130, "mixture": 210, "shift_10d": 260}
CELLS, MARKERS, DONOR_SPREAD = 200, 4, 0.2


def compared(name, size, simulated, plans):
    limits = np.array([plan.power_interval(size) for plan in plans])
    covered = np.mean((limits[:, 0] <= simulated) & (simulated <= limits[:, 1]))
    return {
        "Problem": name,
        "Size": size,
        "Simulated power": f"{simulated:.2f}",
        "Median planned power": f"{np.median([plan.power_at(size) for plan in plans]):.2f}",
        "The 90% interval covers": f"{covered:.0%}",
    }


def study(rng, n_subjects, paired):
    """Gaussian cells around each donor's own centre. In the second group, the first marker is higher."""
    groups = np.arange(n_subjects * (2 if paired else 1)) % 2
    subjects = np.arange(len(groups)) // 2 if paired else np.arange(n_subjects)
    centres = rng.normal(0, DONOR_SPREAD, (n_subjects, MARKERS))[subjects]
    centres[:, 0] += groups * (0.16 if paired else 0.3)
    clouds = [rng.normal(centre, 1, (CELLS, MARKERS)) for centre in centres]
    return ammd.compare_groups(clouds, groups, subjects, n_references=32, n_permutations=399, rng=rng)


def theory_planning(quick):
    runs, pilots = (2, 1) if quick else (200, 30)
    for name, n in list(ROWS.items())[: 1 if quick else None]:
        draw, _, effect = shared_problems()[name][:3]
        plans = [ammd.plan_rows(*draw(rng, n, effect), rng=rng) for rng in harness.generators(name, pilots)]
        yield compared(f"`{name}`, rows", n, power(ours, draw, n, effect, runs), plans)
    for name, n, paired in ("two groups, subjects", 24, False), ("pairs, subjects", 10, True):
        simulated = np.mean(
            [study(rng, n, paired).pvalue <= harness.LEVEL for rng in harness.generators(name, runs)]
        )
        plans = [
            ammd.plan_subjects(study(rng, n, paired), rng=rng)
            for rng in harness.generators(f"{name} pilot", pilots)
        ]
        yield compared(name, n, simulated, plans)


if __name__ == "__main__":
    harness.run(__doc__, theory_planning=theory_planning)
