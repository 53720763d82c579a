"""What each way of choosing references costs in accuracy, power and time, and how tight the bound is.

python benchmarks/references.py [error] [power] [speed]
"""

import sys
import time
from collections import defaultdict
from itertools import combinations

import numpy as np
from cohort_problems import real
from power import power
from problems import shared_problems

import ammd
from ammd.data.clouds import as_cloud
from ammd.geometry.choice import CHOICES
from ammd.kernel.compiled import embed

PROBLEMS = shared_problems()
RULES = [("quadrature", 16), ("quadrature", 32), ("quadrature", 64), ("quadrature", 128)]
RULES += [("random", 64), ("random", 128), ("random", 256), ("spread", 128), ("qr", 128)]


def samples(name, rng):
    if name == "arc":
        return PROBLEMS["arc"].draw(rng, 2000, PROBLEMS["arc"].effect)
    clouds = real(name)[0]["clouds"]
    return [clouds[index] for index in rng.choice(len(clouds), 4, replace=False)]


def squared_gaps(kernel, clouds):
    means = [embed(kernel, as_cloud(cloud, ""))[0] for cloud in clouds]
    return np.square([first - second for first, second in combinations(means, 2)])


def errors(name, runs):
    """Relative to the squared distance: errors against the subsample and against all rows, and bounds."""
    found = defaultdict(list)
    for rng in np.random.default_rng([2027, *name.encode()]).spawn(runs):
        clouds = samples(name, rng)
        candidates = ammd.fit_references(*clouds, method="random", rng=rng).candidates
        gaps, size = squared_gaps(candidates.everywhere, clouds), len(candidates.pool.points)
        rows = candidates.pool.standardise(np.concatenate(clouds))
        whole = squared_gaps(candidates.kernel_at(rows), clouds).mean(axis=1)
        for method, count in RULES:
            # Random references are cheap, so their error is averaged over many draws.
            for repeat in range(50 if method == "random" else 1):
                chosen, weights = candidates.rules(method, count, rng)(count)
                chosen = rng.choice(size, count, replace=False) if repeat else chosen
                few, full = gaps[:, chosen] @ weights, gaps.mean(axis=1)
                found[method, count, "subsample"] += list(few / full - 1)
                found[method, count, "all"] += list(few / whole - 1)
                if method == "quadrature":
                    bounds = np.array([candidates.diffusion.bound(chosen, weights, gap) for gap in gaps])
                    found[count, "bound"] += list(bounds / full)
                    found[count, "slack"] += list(bounds / np.abs(few - full))
                    found[count, "factor"].append(candidates.diffusion.factor(chosen, weights))
    return found


def error_tables():
    found = {name: errors(name, runs) for name, runs in {"arc": 40, "crohn": 20, "bcrxl": 15}.items()}
    print(f"| References | {' | '.join(f'`{name}`' for name in found)} |\n|---|---|---|---|")
    for method, count in RULES:
        cells = [
            " / ".join(
                f"{np.mean(np.square(own[method, count, of])) ** 0.5:.1%}" for of in ("subsample", "all")
            )
            for own in found.values()
        ]
        print(f"| {method}, {count} | {' | '.join(cells)} |")
    print("\n| Data | References | Factor | Bound, of the squared distance | Bound / error | Least |")
    print("|---|---|---|---|---|---|")
    for name, own in found.items():
        for count in (32, 128):
            factor, bound, slack = (np.median(own[count, what]) for what in ("factor", "bound", "slack"))
            least = min(own[count, "slack"])
            print(f"| `{name}` | {count} | {factor:.1e} | {bound:.0%} | {slack:.0f} | {least:.1f} |")


def power_table(runs=60):
    names = ["arc", "needles", "blobs", "mixture", "ripples_1d", "shift_10d"]
    print(
        f"| References | {' | '.join(f'`{name}`' for name in names)} | Mean |\n{'|---' * (len(names) + 2)}|"
    )
    for choice in CHOICES:

        def rejects(x, y, rng, choice=choice):
            chosen = ammd.fit_references(x, y, method=choice, rng=rng)
            options = {"references": chosen, "n_permutations": 199, "rng": rng}
            methods = "plain", "spectral", "adaptive"
            return [ammd.two_sample_test(x, y, method=method, **options).pvalue <= 0.05 for method in methods]

        powers = [power(rejects, *PROBLEMS[name][:3], runs) for name in names]
        print(f"| {choice} | {' | '.join(f'{p:.2f}' for p in [*powers, np.mean(powers)])} |", flush=True)


def speed_table():
    print(f"| Data | {' | '.join(CHOICES)} |\n{'|---' * (len(CHOICES) + 1)}|")
    for name in ("arc", "crohn", "bcrxl"):
        clouds, cells = samples(name, np.random.default_rng(0)), []
        for choice in CHOICES:
            times = []
            for seed in range(5):
                start = time.perf_counter()
                ammd.fit_references(*clouds, method=choice, rng=seed)
                times.append(time.perf_counter() - start)
            cells.append(f"{1000 * np.median(times):.0f} ms")
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["error", "power", "speed"]:
        {"error": error_tables, "power": power_table, "speed": speed_table}[part]()
