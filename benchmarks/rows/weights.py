"""Fit the fusion's weights on some problems, and check them on others.

The part `weights_fit` rewrites src/ammd/rows/weights.csv. `weights_check` and `weights_scores` use new
samples. Each run is tested once, and its scores are kept, so that any weights can then be tried quickly.
"""

import csv
from functools import cache
from typing import NamedTuple

import numpy as np

from ammd.data.frames import as_tables
from ammd.parallel import single_threaded_blas
from ammd.rows import pipeline, weights
from ammd.rows.settings import Settings
from ammd.stats.fusion import SHARPNESS
from benchmarks import harness
from benchmarks.rows import problems as numeric
from benchmarks.tables.problems import TABLE_PROBLEMS, shared_faults

PROBLEMS = numeric.all_problems() | TABLE_PROBLEMS
TARGETS = {name: problem.target for name, problem in numeric.shared_problems().items()}
TARGETS |= {"more_sales": 0.58, "beside_needles": 0.4}  # within 0.05 of release 0.1.0, and above MMDAgg
HELD_OUT = [*numeric.HELD_OUT, *(name for name in shared_faults() if name not in TARGETS)]
RUNS, LABELLINGS = 300, 200
CRITICAL = slice(-14, -6)  # of the sorted null statistics: those around the 95th percentile
SOFTNESS = 0.25  # of the smoothed step from accepting to rejecting, in units of the log statistic
MARGIN = 0.02  # above a target, within which a problem still counts as short of it
SHORTFALL_COST = 160  # a problem that is 0.05 short counts as nine
# The power that one unit of each term must earn. With more, targets are missed.
SHRINKAGE = np.array([1.5e-4, 5e-4])
STEPS = 100


class Runs(NamedTuple):
    """One problem's runs. A run's statistic is `terms @ weights`, and its first labelling is the true one."""

    names: list[str]
    terms: np.ndarray  # (runs, labellings, scores)
    conditions: np.ndarray  # (runs, the terms of a weight)

    def weights(self, table):
        terms = np.array([table.get(name, np.zeros(len(weights.TERMS))) for name in self.names])
        return np.exp(self.conditions @ terms.T).astype(np.float32)

    def power(self, table):
        statistics = (self.terms @ self.weights(table)[:, :, None])[:, :, 0]
        return np.mean(np.mean(statistics >= statistics[:, :1], axis=1) <= harness.LEVEL)

    def slopes(self, table):
        """The gradient of the smoothed power, with shape (scores, the terms of a weight)."""
        own = self.weights(table)
        statistics = (self.terms @ own[:, :, None])[:, :, 0] + 1e-30
        critical = np.argsort(statistics[:, 1:], axis=1)[:, CRITICAL] + 1
        chosen = np.arange(len(own))[:, None], np.column_stack([np.zeros(len(own), int), critical])
        logs, shares = (
            np.log(statistics[chosen]),
            self.terms[chosen] * own[:, None] / statistics[chosen][..., None],
        )
        steepness = (1 - np.tanh((logs[:, 0] - logs[:, 1:].mean(axis=1)) / SOFTNESS / 2) ** 2) / 4 / SOFTNESS
        return (
            (steepness[:, None] * (shares[:, 0] - shares[:, 1:].mean(axis=1))).T @ self.conditions / len(own)
        )


@cache
@single_threaded_blas()
def collect(problem, purpose, quick):
    draw, n, effect = PROBLEMS[problem]
    runs, conditions = [], []
    count = RUNS // 3 if n >= 1000 or problem in TABLE_PROBLEMS or purpose == "check" else RUNS
    for rng in harness.generators(f"{purpose} {problem}", 3 if quick else count):
        outcome = pipeline.run(
            as_tables(dict(enumerate(draw(rng, n, effect)))), Settings(n_permutations=LABELLINGS - 1), rng
        )
        sums, fusion = outcome.fused
        evidence = (outcome.relabellings.evaluate(sums.measure) - fusion.origins) * fusion.slopes
        terms = np.exp(np.clip(SHARPNESS * evidence, -30, 40))
        runs.append(
            {score.name: score.trust * own for score, own in zip(sums.scores.scores, terms.T, strict=True)}
        )
        conditions.append(sums.fitted.conditions)
    names, absent = sorted({name for run in runs for name in run}), np.zeros(LABELLINGS)
    terms = np.array([[run.get(name, absent) for name in names] for run in runs], np.float32)
    return Runs(names, np.ascontiguousarray(terms.mT), np.array(conditions))


def fit(problems, steps=STEPS):
    """Adam's ascent on the mean power. A problem counts for more while it is short of its target."""
    names = sorted({name for runs in problems.values() for name in runs.names})
    values, mean, square = np.zeros((3, len(names), len(weights.TERMS)))
    for step in range(1, steps + 1):
        table, slopes = dict(zip(names, values, strict=True)), np.zeros_like(values)
        for name, runs in problems.items():
            shortfall = max(0, TARGETS[name] + MARGIN - runs.power(table)) if name in TARGETS else 0
            rows = [names.index(score) for score in runs.names]
            slopes[rows] += (1 + SHORTFALL_COST * shortfall) * runs.slopes(table) / len(problems)
        slopes -= SHRINKAGE * np.tanh(values / 0.05)
        mean, square = 0.8 * mean + 0.2 * slopes, 0.98 * square + 0.02 * slopes**2
        rate = 0.15 * (1 - step / steps) + 0.01
        values = values + rate * mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.98**step)) + 1e-6)
    return dict(zip(names, values.round(1) + 0.0, strict=True))


def chosen(quick):
    return ["arc", "shift_10d", HELD_OUT[0]] if quick else list(PROBLEMS)


def weights_fit(quick):
    table = fit({name: collect(name, "fit", quick) for name in chosen(quick) if name not in HELD_OUT})
    if not quick:
        with weights.TABLE.open("w", encoding="utf-8", newline="") as file:
            rows = [["score", *weights.TERMS], *([name, *values] for name, values in table.items())]
            csv.writer(file, lineterminator="\n").writerows(rows)
        weights.table.cache_clear()
    return []


def weights_check(quick):
    """The mean power with the table, and with every weight equal."""
    for label, held in ("Used in the fit", False), ("Held out", True):
        problems = [collect(name, "check", quick) for name in chosen(quick) if (name in HELD_OUT) == held]
        yield {
            "Problems": f"{label} ({len(problems)})",
            "Fitted weights": np.mean([runs.power(weights.table()) for runs in problems]),
            "Equal weights": np.mean([runs.power({}) for runs in problems]),
        }


def weights_scores(quick):
    """What each score is worth: the power that is lost without it."""
    problems, table = {name: collect(name, "check", quick) for name in chosen(quick)}, weights.table()
    powers = {name: runs.power(table) for name, runs in problems.items()}
    for score in table:
        without = table | {score: np.array([-50, 0])}
        losses = {name: powers[name] - runs.power(without) for name, runs in problems.items()}
        worst = max(losses, key=losses.get)
        yield {
            "Score": score,
            "Mean loss": f"{np.mean(list(losses.values())):.3f}",
            "Mean loss, held out": f"{np.mean([losses[name] for name in losses if name in HELD_OUT]):.3f}",
            "Greatest loss": f"{losses[worst]:.2f} on `{worst}`",
        }


if __name__ == "__main__":
    harness.run(__doc__, weights_fit=weights_fit, weights_check=weights_check, weights_scores=weights_scores)
