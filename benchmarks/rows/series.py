"""Level and power of the test on time series of 3,000 steps.

python benchmarks/series.py {level,power,uncorrected,dynamics} [--runs N] [name ...]
"""

import argparse
import warnings
from functools import partial
from unittest import mock

import numpy as np
from scipy import signal, stats

import ammd

STEPS, WARM_UP, PERMUTATIONS = 3000, 1000, 199
LENGTHS = (12, 25, 50, 100, 200, 375)


def ar(rng, rho, width=1, steps=STEPS):
    """Autoregression of order 1, with variance 1."""
    noise = np.sqrt(1 - rho**2) * rng.standard_normal((steps + WARM_UP, width))
    return signal.lfilter([1], [1, -rho], noise, axis=0)[WARM_UP:]


def garch(rng):
    """Uncorrelated returns whose size is remembered: GARCH(1, 1) with weights 0.15 and 0.8."""
    values, variance = rng.standard_normal(STEPS + WARM_UP).tolist(), 1.0
    for step, noise in enumerate(values):
        values[step] = variance**0.5 * noise
        variance = 0.05 + 0.15 * values[step] ** 2 + 0.8 * variance
    return np.array(values[WARM_UP:])[:, None]


def regimes(rng):
    """Two columns that jump between three centres, about once in 15 steps."""
    visits = np.cumsum(rng.random(STEPS) < 0.1)
    centres = np.array([[0, 0], [3, 0], [0, 3]])[rng.integers(3, size=STEPS + 1)[visits]]
    return centres + rng.standard_normal((STEPS, 2))


def faint_drift(rng):
    """White noise, with a tenth of its variance in a slow drift."""
    return 0.1**0.5 * ar(rng, 0.95) + 0.9**0.5 * rng.standard_normal((STEPS, 1))


def cycle(rng):
    """A cycle of 48 steps, entered at a random phase, over autoregressive noise."""
    return 2 * np.sin(2 * np.pi * (np.arange(STEPS)[:, None] / 48 + rng.random())) + ar(rng, 0.8)


NULLS = {
    "independent rows": (partial(ar, rho=0), {}),
    "AR(1), 0.5": (partial(ar, rho=0.5), {}),
    "AR(1), 0.9": (partial(ar, rho=0.9), {}),
    "AR(1), 0.9, 8 columns": (partial(ar, rho=0.9, width=8), {}),
    "AR(1), 0.9, delays=3": (partial(ar, rho=0.9), {"delays": 3}),
    "GARCH": (garch, {}),
    "switching regimes": (regimes, {}),
    "faint drift": (faint_drift, {}),
    "cycle": (cycle, {}),
    "cycle, period=48": (cycle, {"period": 48}),
}
CHANGES = {  # the process, and what is done to the second series
    "AR(1), 0.5: shift of 0.14": (partial(ar, rho=0.5), lambda y: y + 0.14),
    "AR(1), 0.9: shift of 0.36": (partial(ar, rho=0.9), lambda y: y + 0.36),
    "GARCH: scale of 1.22": (garch, lambda y: 1.22 * y),
    "switching regimes: shift of 0.12": (regimes, lambda y: y + 0.12),
}


def rejections(name, runs, draw, **options):
    """How many runs reject at 0.05, how many are refused, and the median block length."""
    rejected, lengths = 0, []
    for rng in np.random.default_rng([2027, *name.encode()]).spawn(runs):
        try:
            result = ammd.two_sample_test(*draw(rng), n_permutations=PERMUTATIONS, rng=rng, **options)
        except ValueError as error:
            if "too short" not in str(error):
                raise
            continue
        rejected += result.pvalue <= 0.05
        lengths.append(result.block_length or 0)
    return rejected, runs - len(lengths), np.median(lengths)


def pair(process, change=lambda y: y):
    return lambda rng: (process(rng), change(process(rng)))


def level(names, runs):
    print(f"| Process | Plain test, of 100 | `dependent=True`, of {runs:,} | Refused | Median block |")
    print("|---|---|---|---|---|")
    total = tested = 0
    for name in names or NULLS:
        process, options = NULLS[name]
        plain = rejections(name, 100, pair(process))[0]
        rejected, refused, length = rejections(name, runs, pair(process), dependent=True, **options)
        total, tested = total + rejected, tested + runs - refused
        print(f"| {name} | {plain} | {rejected} | {refused} | {length:.0f} |", flush=True)
    lean = stats.binomtest(int(total), tested, 0.05, "greater").pvalue
    print(f"\nIn all {total / tested:.4f}; against a true rate of 0.05, one-sided p = {lean:.2f}.")


def power(names, runs):
    """Each fixed length's power, with its rate of false alarms in brackets. All see the same series."""
    print(f"| Change | Chosen | {' | '.join(map(str, LENGTHS))} |\n|---|---|{'---|' * len(LENGTHS)}")
    for name in names or CHANGES:
        process, change = CHANGES[name]
        cells, powers = [], []
        for length in (None, *LENGTHS):
            options = {"dependent": True, "block_length": length}
            powers.append(rejections(name, runs, pair(process, change), **options)[0] / runs)
            # Whether a length holds the level matters most where it beats the chosen one.
            nulls = 1000 if powers[-1] > powers[0] + 0.1 else runs
            false = rejections(name, nulls, pair(process), **options)[0] / nulls
            cells.append(f"{powers[-1]:.2f} ({false:.{2 if nulls == runs else 3}f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def uncorrected(names, runs):
    """The usual block permutation, whose blocks keep their correlation, on the series of `power`."""
    print("| Change | 25 | 50 | 100 |\n|---|---|---|---|")
    for name in names or list(CHANGES)[1:3]:
        process, change = CHANGES[name]
        with mock.patch("ammd.rows.series._MOST_CORRELATION", 0):
            cells = [
                f"{rejections(name, runs, pair(process, change), block_length=length)[0] / runs:.2f} "
                f"({rejections(name, 2 * runs, pair(process), block_length=length)[0] / (2 * runs):.3f})"
                for length in (25, 50, 100)
            ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def dynamics(names, runs):
    print("| Equal marginals | No delays | `delays=1` | `delays=3` |\n|---|---|---|---|")
    draws = {
        "AR(1), 0.5 against 0.58": lambda rng: (ar(rng, 0.5), ar(rng, 0.58)),
        "GARCH against itself shuffled": lambda rng: (garch(rng), rng.permutation(garch(rng))),
    }
    for name in names or draws:
        found = [rejections(name, runs, draws[name], dependent=True, delays=k)[0] for k in (None, 1, 3)]
        print(f"| {name} | {' | '.join(f'{count / runs:.2f}' for count in found)} |", flush=True)


if __name__ == "__main__":
    tables = {
        "level": (level, 1000),
        "power": (power, 200),
        "uncorrected": (uncorrected, 200),
        "dynamics": (dynamics, 100),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_intermixed_args()
    warnings.filterwarnings("ignore", "The rows of .* look like a time series")
    table, usual_runs = tables[arguments.table]
    table(arguments.names, arguments.runs or usual_runs)
