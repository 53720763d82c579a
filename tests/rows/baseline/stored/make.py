"""Add a folder for a new baseline format: python tests/rows/baseline/stored/make.py

The folders of released formats are never made again, since they stand for the files that users have.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import ammd
from ammd.workflow.baseline_file import BASELINE_VERSION


def day(rng, n=80):
    """Rows that call on most families of features: clusters, ties, gaps, categories, links and a pattern."""
    kinds, angles = rng.integers(2, size=n), rng.uniform(0, 6, n)
    return pd.DataFrame(
        {
            "length": 8 * kinds + rng.normal(0.2 * rng.normal(), size=n),
            "angle": angles,
            "wave": np.sin(3 * angles) + rng.normal(0, 0.2, n),
            "price": np.where(rng.random(n) < 0.05, np.nan, rng.lognormal(size=n).round(1)),
            "kind": np.array(["short", "long"])[kinds],
            "site": rng.choice(["north", "south"], n),
        }
    ).round(5)


def main():
    folder, rng = Path(__file__).resolve().with_name(f"format-{BASELINE_VERSION}"), np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    history = pd.concat(day(rng).assign(day=number) for number in range(30))
    baselines = {
        "rows": ammd.Baseline(history.drop(columns=["day", "site"]), rng=0),
        "units": ammd.Baseline(history, units="day", strata="site", rng=0),
    }
    changes = {
        "ordinary": {},
        "longer": {"length": lambda own: own.length + 1.5},
        "flat": {"wave": lambda own: rng.permutation(own.wave.to_numpy())},
        "new kind": {"kind": lambda own: own.kind.where(own.angle > 1, "odd")},
        "rounded": {"angle": lambda own: own.angle.round(1)},
    }
    samples = {name: day(rng).assign(**change) for name, change in changes.items()}
    pd.concat(samples, names=["sample"]).droplevel(1).to_csv(folder / "samples.csv")
    for name, baseline in baselines.items():
        baseline.save(folder / f"{name}.ammd")
        read = {key: own if name == "units" else own.drop(columns="site") for key, own in samples.items()}
        baseline.screen(read).to_csv(folder / f"{name}.csv")


if __name__ == "__main__":
    main()
