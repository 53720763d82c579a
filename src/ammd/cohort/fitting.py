"""From pooled cells to a cohort's kernel: the one place where its references are chosen."""

from numbers import Integral

import numpy as np

from ammd.geometry.centres import covering_centres
from ammd.geometry.covariances import local_kernel, reach
from ammd.geometry.pool import Pool
from ammd.kernel.compiled import squared_distances
from ammd.kernel.definition import Band, Kernel

PLAIN, SHARES = 0, 1  # the bands
MAX_REFERENCES = 2048
_REFERENCES = 256
_CELLS_PER_REFERENCE = 25
_SHAPE_CELLS = 3000  # are enough for the covariances
_NEIGHBOURS = 0.3  # as a share of the pool
_PLAIN_REACH = 0.01
_SPREAD = 0.047  # over what share of the references a cell is spread, in the normalised band
_MOST_EMPHASIS = 2


def check_references(n_references: int | None) -> None:
    if n_references is not None and not (
        isinstance(n_references, Integral) and 2 <= n_references <= MAX_REFERENCES
    ):
        raise ValueError(f"n_references must be an integer from 2 to {MAX_REFERENCES}, not {n_references!r}.")


def fit_kernel(points: np.ndarray, n_references: int | None, rng: np.random.Generator) -> Kernel:
    """A kernel with a plain and a normalised band. The points must be in random order."""
    count = n_references or int(np.clip(len(points) // _CELLS_PER_REFERENCE // 16 * 16, 16, _REFERENCES))
    pool = _pool(points)
    references = covering_centres(pool.standardise(points), count, rng)
    kernel = local_kernel(pool, references, _NEIGHBOURS, shrinkage=0.2)
    volumes = kernel.log_volumes()
    volumes -= volumes.min()
    temperature = _temperature(squared_distances(kernel, points[:300]) + volumes)
    return kernel.with_bands(
        Band(1 / reach(kernel, points[:1500], [_PLAIN_REACH])[0]),
        Band(1 / temperature, volumes / temperature, normalised=True),
    )


def _pool(points: np.ndarray) -> Pool:
    """Markers and principal components that vary more say more, so columns keep their relative spreads.

    They do so only up to a point, lest a column's units decide whether it is seen.
    """
    whole = Pool.of(points[: 4 * _SHAPE_CELLS])
    if not whole.scales.all():  # a column may be constant there, and not in the rest
        whole = Pool.of(points)
    scales = whole.scales
    if scales.any():
        typical = np.exp(np.median(np.log(scales[scales > 0])))
        scales = np.clip(typical, scales / _MOST_EMPHASIS, scales * _MOST_EMPHASIS)
    return Pool(points[:_SHAPE_CELLS], whole.centre, scales)


def _temperature(energies: np.ndarray) -> float:
    """The divisor at which the softmax of -energies spreads a cell over enough references, by bisection."""
    energies = (energies - energies.min(axis=1, keepdims=True)).astype(np.float32)
    low, high, wanted = -6.0, 6.0, 1 + _SPREAD * energies.shape[1]
    for _ in range(10):
        middle = (low + high) / 2
        weights = np.exp(-np.minimum(energies / 2**middle, 40))
        spread = 1 / np.mean(np.square(weights).sum(axis=1) / weights.sum(axis=1) ** 2)
        low, high = (low, middle) if spread > wanted else (middle, high)
    return 2**high
