"""Drawing the pool: the rows, without their labels, to which everything is fitted before permuting."""

from collections.abc import Sequence

import numpy as np

from ammd.data.clouds import Cloud


def uniform_rows(clouds: Sequence[Cloud], size: int, rng: np.random.Generator) -> np.ndarray:
    """A uniform draw from all rows. This is the label-free pool where rows are permuted."""
    bounds = np.cumsum([0, *(cloud.n_rows for cloud in clouds)])
    rows = rng.choice(bounds[-1], min(size, bounds[-1]), replace=False)
    points = np.empty((len(rows), clouds[0].n_columns))
    for cloud, start, stop in zip(clouds, bounds, bounds[1:], strict=False):
        inside = (rows >= start) & (rows < stop)
        points[inside] = cloud.take(rows[inside] - start)
    return points
