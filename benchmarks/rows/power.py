"""The power of the default test at level 0.05, on seeds that were not used to develop it.

python benchmarks/power.py [targets] [peers] [curves]
"""

import sys
from pathlib import Path

import numpy as np
import peers
from problems import MORE_PROBLEMS, shared_problems

import ammd

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
SEED = 20270105
TARGET_SEED = 20270106


def ours(x, y, rng):
    return ammd.two_sample_test(x, y, rng=rng).pvalue <= 0.05


def power(test, draw, n, effect, runs, seed=SEED):
    """Every test sees the same samples."""
    return np.mean([test(*draw(rng, n, effect), rng) for rng in np.random.default_rng([seed, n]).spawn(runs)])


def targets():
    print("| Problem | Rows | Target | ammd | Best known | ammd, half the rows |\n|---|---|---|---|---|---|")
    for name, (draw, n, effect, best, _, target, _) in shared_problems().items():
        runs = 300 if n >= 1000 else 1000
        full, half = (power(ours, draw, n // part, effect, runs // part, TARGET_SEED) for part in (1, 2))
        missed = " (missed)" * int(full < target - 2 * np.sqrt(target * (1 - target) / runs))
        print(f"| `{name}` | {n:,} | {target} | {full:.3f}{missed} | {best} | {half:.2f} |", flush=True)


def beside_peers(runs=200):
    print("| Problem | Rows | ammd | hyppo MMD | dcor energy | ACTT |\n|---|---|---|---|---|---|")
    for name, (draw, n, effect) in MORE_PROBLEMS.items():
        powers = [power(ours, draw, n, effect, runs)]
        for test in (peers.hyppo_mmd, peers.energy, peers.actt):
            # The first two are quadratic in the rows.
            powers.append(
                power(test, draw, n, effect, runs if n <= 500 or test is peers.actt else runs // 10)
            )
        cells = [f"**{value:.2f}**" if value == max(powers) else f"{value:.2f}" for value in powers]
        print(f"| `{name}` | {n:,} | {' | '.join(cells)} |", flush=True)


def curves(runs=100):
    import matplotlib.pyplot as plt

    problems = {name: problem for name, problem in shared_problems().items() if problem.n <= 500}
    figure, grid = plt.subplots(3, 3, figsize=(9, 7), sharey=True, layout="constrained")
    for axes, (name, (draw, n, effect, best, *_)) in zip(grid.flat, problems.items(), strict=True):
        sizes = [n // 4, n // 2, n, 3 * n // 2]
        for label, test in {"ammd": ours, "ACTT": peers.actt, "hyppo MMD": peers.hyppo_mmd}.items():
            axes.plot(sizes, [power(test, draw, size, effect, runs) for size in sizes], "o-", label=label)
        axes.plot(n, best, "k*", markersize=11, label="best known")
        axes.set(title=name, ylim=(0, 1.03))
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("Rows in each sample")
    figure.supylabel("Power at level 0.05")
    figure.savefig(IMAGES / "power.png", dpi=90)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["targets", "peers", "curves"]:
        {"targets": targets, "peers": beside_peers, "curves": curves}[part]()
