"""The pool: the rows, without their labels, to which everything is fitted before permuting.

Every unit that is permuted must give an equal share. Where rows are the units that is a uniform draw from
them all, and in a cohort it is a quota from each cloud.
"""

from collections.abc import Sequence

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.shuffle import Order

_SMALL_POOL = 400


def uniform_rows(
    clouds: Sequence[Cloud],
    size: int,
    rng: np.random.Generator,
    among: Sequence[tuple[Order, int]] | None = None,
) -> np.ndarray:
    """A uniform draw in random order. `among` limits each cloud to so many first rows of an order."""
    counts = [cloud.n_rows for cloud in clouds] if among is None else [count for _, count in among]
    bounds = np.cumsum([0, *counts])
    drawn = rng.choice(bounds[-1], min(size, bounds[-1]), replace=False)
    points = np.empty((len(drawn), clouds[0].n_columns))
    for index, cloud in enumerate(clouds):
        inside = (drawn >= bounds[index]) & (drawn < bounds[index + 1])
        rows = drawn[inside] - bounds[index]
        points[inside] = cloud.take(rows if among is None else among[index][0].rows(rows, cloud.n_rows))
    return points


def equal_quotas(counts: np.ndarray, size: int, limits: np.ndarray | None = None) -> np.ndarray:
    """How many rows each cloud gives to a pool of at most `size`: as many as any other with the same limit.

    A fit suits its own pool a little too well. That would give away a cloud's number of rows if a much
    larger part of some clouds were pooled than of others, so then less is taken from all.
    """
    limits = counts if limits is None else limits
    most, least = max(1, size // len(limits)), -(-_SMALL_POOL // len(limits))
    halves, sixths = (np.minimum(np.clip(limits // part, least, most), limits) for part in (2, 6))
    pooled_parts = (halves / counts)[limits > 0]
    return sixths if np.ptp(np.quantile(pooled_parts, [0.1, 0.9])) > 0.25 else halves
