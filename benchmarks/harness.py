"""What all benchmarks share: their options, seeds, public data, and the tables that the manual includes.

Run one from the root of a checkout, as in `python -m benchmarks.rows.power [--quick] [PART ...]`.
"""

import argparse
import runpy
import time
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
TABLES = ROOT / "docs" / "benchmarks" / "tables"
IMAGES = ROOT / "docs" / "images"
LEVEL = 0.05


@cache
def shared(name):
    """A module of ../shared/bench, such as "cohorts"."""
    return SimpleNamespace(**runpy.run_path(str(SHARED / "bench" / f"{name}.py")))


def generators(name, count):
    """Independent generators for the runs of one case. Develop under another name than you report."""
    return np.random.default_rng(list(name.encode())).spawn(count)


def seconds(work, repeats=3):
    """The best wall-clock time of a few calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def level_table(cases, runs):
    """How often each case's p-value, a function of a generator, is at most the level; and the total."""
    from scipy import stats

    total, heading = 0, f"Rejected of {runs:,}"
    for name, pvalue in cases.items():
        rejected = int(sum(pvalue(rng) <= LEVEL for rng in generators(f"level {name}", runs)))
        total += rejected
        yield {"Null case": name, heading: rejected}
    lean = stats.binomtest(total, runs * len(cases), LEVEL, "greater").pvalue
    yield {
        "Null case": "In all",
        heading: f"{total / runs / len(cases):.1%} (for a lean above 5%, p = {lean:.2f})",
    }


def markdown(rows):
    """A table from dicts that share their keys. Floats keep three significant digits."""

    def text(value):
        if isinstance(value, float | np.floating):
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
        return f"{value:,}" if isinstance(value, int | np.integer) else str(value)

    lines = [list(rows[0]), ["---"] * len(rows[0]), *([text(v) for v in row.values()] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def run(description, **parts):
    """Run the parts named on the command line, or all.

    A part takes `quick` and yields the rows of one table, which is saved under the part's name. A quick run
    only shows that the script works, so its table is not saved.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"one of {', '.join(parts)}")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    for name in options.parts or parts:
        rows = []
        for row in parts[name](options.quick):
            print(f"{name}: {markdown([row]).splitlines()[-1]}", flush=True)
            rows.append(row)
        if rows and not options.quick:
            TABLES.mkdir(parents=True, exist_ok=True)
            (TABLES / f"{name}.md").write_text(markdown(rows), "utf-8")
