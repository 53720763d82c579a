"""The time and memory of a test of two large frames with 6 columns of numbers and 9 categories."""

import tracemalloc

import numpy as np

import ammd
from benchmarks import harness
from benchmarks.tables.problems import adult


def census(rng, n):
    """Census records drawn with replacement, and a weight that is jittered so that they are not copies."""
    rows = adult().sample(n, replace=True, random_state=rng, ignore_index=True)
    return rows.assign(fnlwgt=rows["fnlwgt"] + rng.integers(10_000, size=n))


def measure(n, rng):
    x, y = census(rng, n), census(rng, n)
    y["hours"] = y["hours"].mask(rng.random(n) < 0.05)
    test = harness.seconds(lambda: ammd.two_sample_test(x, y, rng=0), 2)
    printed = harness.seconds(lambda: str(ammd.two_sample_test(x, y, rng=0)), 2)
    tracemalloc.start()
    ammd.two_sample_test(x, y, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "Rows in all": 2 * n,
        "Test (s)": test,
        "With sizes, blame and rules (s)": printed,
        "Peak of arrays (MB)": peak / 1e6,
    }


def tables_speed(quick):
    for n in [200] if quick else [1000, 50_000, 500_000, 1_000_000]:
        yield measure(n, np.random.default_rng(0))


if __name__ == "__main__":
    harness.run(__doc__, tables_speed=tables_speed)
