import numpy as np
import pandas as pd
import pytest

import ammd

pytestmark = pytest.mark.filterwarnings("ignore:The rows of")

REAL_TIES = {
    "a rare level": lambda rng: (
        pd.DataFrame({"plan": ["basic"] * 30 + ["gold"] * 10}),
        pd.DataFrame({"plan": ["basic"] * 10 + ["gold"] * 25 + [None] * 5}),
    ),
    "many new levels": lambda rng: [
        pd.DataFrame({"town": rng.choice(list(names), 60)}) for names in ("abcdefghijkl", "mnopqrstuvwx")
    ],
    "one sample rounded": lambda rng: (rng.normal(size=300), rng.normal(size=300).round(2)),
    "one sample rounded, skewed": lambda rng: (rng.lognormal(size=500), rng.lognormal(size=500).round(2)),
    "counts that do not overlap": lambda rng: (rng.integers(0, 30, 80), rng.integers(40, 70, 80)),
    "one repeated row": lambda rng: (
        rng.normal(size=(50, 2)),
        np.r_[rng.normal(size=(42, 2)), np.ones((8, 2))],
    ),
}


@pytest.mark.parametrize("name", REAL_TIES)
def test_ties_that_are_no_copies_are_all_tested(name, rng):
    x, y = REAL_TIES[name](rng)
    assert ammd.two_sample_test(x, y, rng=0).sizes == (len(x), len(y))


@pytest.mark.parametrize(("n", "width", "decimals"), [(40, 1, 12), (200, 5, 1), (30_000, 2, 12)])
def test_copies_count_once(n, width, decimals, rng):
    x, y = rng.normal(size=(2, n, width)).round(decimals)
    result = ammd.two_sample_test(np.r_[x, x], np.r_[y, y[: n // 2]], rng=0)
    assert result.sizes == (n, n)
    assert f"{n:,} in X" in str(result)
