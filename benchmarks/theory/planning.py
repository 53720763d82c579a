"""Planned power against simulated power, and what null pilots are promised.

python benchmarks/planning.py [rows] [subjects] [null]
"""

import sys
from functools import partial

import numpy as np
from cohort_problems import cells, donor, effect, two_groups
from power import ours, power
from problems import shared_problems

import ammd

PROBLEMS = shared_problems()
HEADER = "| Problem | Size | Simulated power | Pilot size | Median planned power | Interval covers |"


def pilots(count, *key):
    return np.random.default_rng([6, *key]).spawn(count)


def report(name, size, simulated, pilot, plans):
    planned = np.median([plan.power_at(size) for plan in plans])
    limits = np.array([plan.power_interval(size) for plan in plans])
    covered = np.mean((limits[:, 0] <= simulated) & (simulated <= limits[:, 1]))
    print(f"| {name} | {size} | {simulated:.2f} | {pilot:,} | {planned:.2f} | {covered:.0%} |", flush=True)


def rows():
    print(f"{HEADER}\n{'|---' * 6}|")
    for name, n in {"arc": 170, "needles": 150, "blobs": 130, "mixture": 210, "shift_10d": 260}.items():
        draw, _, change = PROBLEMS[name][:3]
        simulated = power(ours, draw, n, change, 400)
        for pilot, count in (n, 60), (5 * n, 15):
            plans = [ammd.plan_rows(*draw(rng, pilot, change), rng=rng) for rng in pilots(count, pilot)]
            report(f"`{name}`", n, simulated, pilot, plans)


def unpaired(rng, size, change):
    return two_groups(rng, (size // 2, size // 2), change=change)


def paired(rng, size, change):
    donors = [donor(rng) for _ in range(size)]
    clouds = [cells(rng, 200, own + donor(rng, 0.5) + after * change) for own in donors for after in (0, 1)]
    return {"clouds": clouds, "groups": [0, 1] * size, "subjects": np.arange(2 * size) // 2}


def study(draw, size, rng):
    return ammd.compare_groups(**draw(rng, size), n_references=32, n_permutations=399, rng=rng)


def subjects():
    print(f"{HEADER}\n{'|---' * 6}|")
    cohorts = {
        "a shift": (partial(unpaired, change=effect(shift=0.27)), 34),
        "one population grows": (partial(unpaired, change=effect(growth=1.8)), 20),
        "pairs": (partial(paired, change=effect(shift=0.28)), 10),
    }
    for name, (draw, n) in cohorts.items():
        simulated = np.mean([study(draw, n, rng).pvalue <= 0.05 for rng in pilots(300)])
        for pilot, count in (n, 40), (4 * n, 15):
            plans = [ammd.plan_subjects(study(draw, pilot, rng), rng=rng) for rng in pilots(count, pilot)]
            report(name, n, simulated, pilot, plans)


def null():
    plans = {
        "`arc`, 200 rows": [
            ammd.plan_rows(*PROBLEMS["arc"].draw(rng, 200, 0), rng=rng) for rng in pilots(300)
        ],
        "20 subjects": [
            ammd.plan_subjects(study(partial(unpaired, change=0), 20, rng), rng=rng) for rng in pilots(300)
        ],
    }
    print("| Null pilot | Given a size | With an upper limit under ten times the pilot |\n|---|---|---|")
    for name, own in plans.items():
        sized = sum(plan.n is not None for plan in own)
        bounded = sum((plan.interval[1] or np.inf) < 10 * plan.pilot_size for plan in own)
        print(f"| {name} | {sized} of {len(own)} | {bounded} |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["rows", "subjects", "null"]:
        {"rows": rows, "subjects": subjects, "null": null}[part]()
