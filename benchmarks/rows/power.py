"""The power of the default test at level 0.05, on samples that the fit of the weights did not see."""

from importlib.util import find_spec

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.rows import peers
from benchmarks.rows.problems import HELD_OUT, MORE_PROBLEMS, shared_problems


def ours(x, y, rng):
    return ammd.two_sample_test(x, y, rng=rng).pvalue <= harness.LEVEL


def power(test, draw, n, effect, runs):
    """Every test sees the same samples."""
    generators = harness.generators(f"power {draw.__name__} {n}", runs)
    return np.mean([test(*draw(rng, n, effect), rng) for rng in generators])


def rows_targets(quick):
    for name, problem in list(shared_problems().items())[: 1 if quick else None]:
        runs = 2 if quick else 300 if problem.n >= 1000 else 1000
        found = power(ours, *problem[:3], runs)
        halved = power(ours, problem.draw, problem.n // 2, problem.effect, runs // 5 + 1)
        least = problem.target - 2 * np.sqrt(problem.target * (1 - problem.target) / runs)
        yield {
            "Problem": f"`{name}`",
            "Rows": problem.n,
            "Runs": runs,
            "ammd": f"{found:.3f}" if found >= least else f"{found:.3f} (missed)",
            "Target": problem.target,
            "Best known": problem.best,
            "ammd, half the rows": f"{halved:.2f}",
        }


def rows_other_problems(quick):
    rivals = {"hyppo MMD": ("hyppo", peers.hyppo_mmd), "ACTT": ("goodpoints", peers.actt)}
    tests = {"ammd": ours} | {name: test for name, (package, test) in rivals.items() if find_spec(package)}
    for name in sorted(MORE_PROBLEMS, key=lambda name: name not in HELD_OUT)[: 1 if quick else None]:
        draw, n, effect = MORE_PROBLEMS[name]
        row = {"Problem": f"`{name}`", "Held out": "yes" if name in HELD_OUT else "no", "Rows": n}
        for label, test in tests.items():
            runs = 200 if test is ours else 100 if n <= 500 else 10
            row[label] = f"{power(test, draw, n, effect, 2 if quick else runs):.2f}"
        yield row


if __name__ == "__main__":
    harness.run(__doc__, rows_targets=rows_targets, rows_other_problems=rows_other_problems)
