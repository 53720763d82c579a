"""Level and power of the test on time series of 3,000 steps."""

import warnings
from functools import partial

import numpy as np
from scipy import signal

import ammd
from benchmarks import harness

STEPS, WARM_UP, PERMUTATIONS = 3000, 5000, 199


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


def slow_drift(rng):
    """White noise, with a faint drift whose memory is a third of the series."""
    return 0.15 * ar(rng, 0.999) + rng.standard_normal((STEPS, 1))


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
    "slow drift": (slow_drift, {}),
    "cycle": (cycle, {}),
    "cycle, period=48": (cycle, {"period": 48}),
}
CHANGES = {  # the process, and what is done to the second series
    "AR(1), 0.5: shift of 0.14": (partial(ar, rho=0.5), lambda y: y + 0.14),
    "AR(1), 0.9: shift of 0.36": (partial(ar, rho=0.9), lambda y: y + 0.36),
    "GARCH: scale of 1.22": (garch, lambda y: 1.22 * y),
    "switching regimes: shift of 0.12": (regimes, lambda y: y + 0.12),
}


def count(name, runs, process, change=None, **options):
    """How many runs reject at 0.05, and how many are refused."""
    rejected = refused = 0
    for rng in harness.generators(f"series {name}", runs):
        x, y = process(rng), change(rng) if change else process(rng)
        try:
            result = ammd.two_sample_test(x, y, n_permutations=PERMUTATIONS, rng=rng, **options)
            rejected += result.pvalue <= harness.LEVEL
        except ammd.InputError:
            refused += 1
    return rejected, refused


def series_level(quick):
    for name, (process, options) in NULLS.items():
        rejected, refused = count(name, 1 if quick else 1000, process, dependent=True, **options)
        with warnings.catch_warnings(action="ignore"):  # that the rows look like a series
            plain = count(name, 1 if quick else 50, process)[0]
        yield {
            "Process": name,
            "Plain test, of 50": plain,
            "Of 1,000, rejected": rejected,
            "Refused": refused,
        }


def series_power(quick):
    runs = 1 if quick else 200
    for name, (process, change) in CHANGES.items():
        changed = partial(lambda rng, process, change: change(process(rng)), process=process, change=change)
        yield {"Change": name, "Power": count(name, runs, process, changed, dependent=True)[0] / runs}
    for delays in None, 1:
        name = f"AR(1), 0.5 against 0.58, `delays={delays}`"
        found = count(name, runs, partial(ar, rho=0.5), partial(ar, rho=0.58), dependent=True, delays=delays)
        yield {"Change": name, "Power": found[0] / runs}


if __name__ == "__main__":
    harness.run(__doc__, series_level=series_level, series_power=series_power)
