"""How often each method finds a rare population at 0.05, from a large share down.

python benchmarks/cohort_power.py [--runs 20] [--methods ammd means FlowSOM isotropic CNA] [problem ...]

A peer's summary is tested in two ways, and is credited with the better one at each share.
"""

import argparse
from functools import partial

import numpy as np
from cohort_peers import SUMMARIES, cna_pvalue, summary_pvalues
from cohort_problems import enlarged, residual_disease, spike_in

import ammd

PROBLEMS = {  # with the shares to try, in percent
    "CD20": (spike_in, [2, 1, 0.5, 0.3, 0.15]),
    "CD4": (partial(spike_in, marker="CD4"), [4, 2, 1, 0.5]),
    "CD33": (partial(spike_in, marker="CD33"), [4, 2, 1, 0.5]),
    "CD123": (partial(spike_in, marker="CD123"), [4, 2, 1, 0.5]),
    "blasts": (residual_disease, [0.8, 0.4, 0.2, 0.1, 0.05]),
    "crohn": (partial(enlarged, name="crohn"), [4, 2, 1, 0.5]),
    "melanoma": (partial(enlarged, name="melanoma"), [16, 8, 4, 2]),
}


def pvalues(method, cohort, rng):
    if method == "ammd":
        return [ammd.compare_groups(**cohort, rng=rng).pvalue]
    if method == "CNA":
        return [cna_pvalue(cohort, rng)]
    return summary_pvalues(SUMMARIES[method](cohort["clouds"], rng), cohort, rng)


def rates(name, method, runs):
    """The power at each share, until it is 10% or less."""
    draw, shares = PROBLEMS[name]
    for share in shares:
        seeds = np.random.default_rng([4, *name.encode()]).spawn(runs)
        found = [np.less_equal(pvalues(method, draw(rng, share=share / 100), rng), 0.05) for rng in seeds]
        yield (rate := np.mean(found, axis=0).max())
        if rate <= 0.1:
            return


def half_point(shares, power):
    """The share that is found in half the runs, interpolated on a logarithmic scale."""
    if min(power) >= 0.5:
        return f"< {shares[-1]}"
    miss = int(np.argmax(np.less(power, 0.5)))
    if miss == 0:
        return f"> {shares[0]}"
    steps = [miss, miss - 1]
    return f"{np.exp(np.interp(0.5, np.take(power, steps), np.log(shares)[steps])):.2g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PROBLEMS)
    parser.add_argument("--methods", nargs="+", default=["ammd", *SUMMARIES])
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    print(
        "| Problem | Method | Power at each share (%) | Share found in half the runs (%) |\n|---|---|---|---|"
    )
    for name in options.names:
        for method in options.methods:
            shares, power = PROBLEMS[name][1], list(rates(name, method, options.runs))
            listed = ", ".join(f"{rate:.2f} at {share}" for rate, share in zip(power, shares, strict=False))
            print(f"| {name} | {method} | {listed} | {half_point(shares, power)} |", flush=True)
