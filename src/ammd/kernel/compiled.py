"""The default kernel: compiled, tiled and threaded. Its results do not depend on the thread count."""

from collections.abc import Callable
from functools import cache
from itertools import chain, pairwise

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ammd.data.clouds import Cloud, as_cloud, match_columns
from ammd.jit import readable
from ammd.kernel.definition import Kernel, LowRankCovariances
from ammd.kernel.simd import VECTOR_BYTES
from ammd.kernel.tiles import Layout, add_affinities, aligned_zeros, fill_distances
from ammd.kernel.triangular import invert_lower
from ammd.parallel import single_threaded_blas, thread_count, thread_map

_ROWS_PER_SUM = 480  # partial sums cover fixed rows, so that threads cannot reorder the additions
_WORK_PER_THREAD = 2e7  # multiplications below which waking a thread costs more than it saves
_HELD_VALUES = 1 << 19  # affinities that a thread holds at a time
_SINGLE_PRECISION_REACH = 150  # in kernel widths from the centre; float32 errors stay under 1e-4 up to here
_SINGLE_PRECISION_FLOOR = 1e-20


def mean_affinity(
    X: ArrayLike, references: ArrayLike, covariances: ArrayLike | LowRankCovariances
) -> np.ndarray:
    """The mean over the rows x of X of exp(-(x - r)' S_r^-1 (x - r)), at each reference r.

    Parameters
    ----------
    X : (n, d) array, list or DataFrame
    references : (R, d) array or DataFrame
    covariances : (R, d, d) array of positive definite matrices, or `LowRankCovariances`

    Returns
    -------
    (R,) array, within 1e-4 of each value plus 1e-7 of the largest. Memory does not grow with n.

    Examples
    --------
    >>> mean_affinity([[0.0], [1.0]], references=[[0.0]], covariances=[[[1.0]]]).round(4)
    array([0.6839])
    """
    anchors = as_cloud(references, "references")
    cloud = match_columns(as_cloud(X, "X"), anchors.columns, anchors.n_columns, "references")
    with single_threaded_blas():
        kernel = Kernel.from_covariances(anchors.to_array(), covariances)
    means = embed(kernel, cloud)[0]
    return means if means.max() > _SINGLE_PRECISION_FLOOR else embed(kernel, cloud, double=True)[0]


def embed(kernel: Kernel, cloud: Cloud, *, double: bool = False) -> np.ndarray:
    """A cloud's mean affinities, with shape (bands, R), in one pass."""
    total, count = np.zeros((len(kernel.bands), len(kernel))), 0
    rows, units = _runs()
    for chunk in cloud.chunks():
        for start in range(0, len(chunk), len(rows)):
            points = chunk[start : start + len(rows)]
            size, count = len(points), count + len(points)
            sums = _ordered_sums(kernel, points, rows[:size], units[:size], units[size - 1] + 1, double)
            total += sums.sum(axis=0)
    return total / count


@cache
def _runs() -> tuple[np.ndarray, np.ndarray]:
    # Made once: touching fresh memory for them took a third of the time in few columns.
    rows = np.arange(256 * _ROWS_PER_SUM)
    return rows, rows // _ROWS_PER_SUM


def unit_sums(
    kernel: Kernel,
    points: np.ndarray,
    units: np.ndarray,
    n_units: int,
    *,
    double: bool = False,
    squares: bool = False,
) -> np.ndarray:
    """Affinities summed over the points of each unit, with shape (n_units, bands, R).

    `units` gives each point's unit, from 0 to n_units - 1, in any order. With `squares`, the bands are
    followed by as many that sum the squared affinities.
    """
    # NumPy sorts 16-bit integers by radix, several times as fast.
    rows = np.argsort(units.astype(np.int16) if n_units < 1 << 15 else units, kind="stable")
    units = units[rows].astype(np.intp, copy=False)
    return _ordered_sums(kernel, points, rows, units, n_units, double, squares)


def _ordered_sums(
    kernel: Kernel,
    points: np.ndarray,
    rows: np.ndarray,
    units: np.ndarray,
    n_units: int,
    double: bool,
    squares: bool = False,
) -> np.ndarray:
    """points[rows[i]] belongs to units[i], which never falls."""
    layout, points = _layout(kernel, double), readable(np.asarray(points, float))
    bands, padded = layout.sharpness.shape
    out = np.zeros((n_units, 2 * bands if squares else bands, padded))

    def add(part: slice) -> None:
        # Moved back to the start of a unit, so that no two threads add to one.
        start, stop = (
            np.searchsorted(units, units[i]) if i < len(units) else i for i in (part.start, part.stop)
        )
        add_affinities(layout, points, rows[start:stop], units[start:stop], out)

    _share(add, len(points), layout)
    return out[:, :, : len(kernel)]


def affinities(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """The affinities of a bounded number of points, with shape (n, bands, R)."""
    return unit_sums(kernel, points, np.arange(len(points)), len(points))


def weighted_affinities(kernel: Kernel, cloud: Cloud, weights: np.ndarray) -> np.ndarray:
    """Each row's affinities times `weights`, of shape (bands, R, ...), summed: a witness, for one."""
    step = max(1, _HELD_VALUES // (len(kernel) * len(kernel.bands)))
    _layout(kernel, double=False)  # so that threads find it ready

    def of_part(points: np.ndarray) -> np.ndarray:
        return np.tensordot(affinities(kernel, points), weights, axes=2)

    parts = (thread_map(of_part, np.split(chunk, range(step, len(chunk), step))) for chunk in cloud.chunks())
    with single_threaded_blas():
        return np.concatenate(list(chain.from_iterable(parts)))


def squared_distances(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """q for a bounded number of points, as float32 with shape (n, R)."""
    layout, points = _layout(kernel, double=False), readable(np.asarray(points, float))
    rows, out = np.arange(len(points)), np.empty((len(points), len(kernel)), np.float32)
    _share(lambda part: fill_distances(layout, points, rows[part], out[part]), len(points), layout)
    return out


def needs_double(kernel: Kernel) -> bool:
    """Whether float32 would cost the affinities more than 1e-4 of their size."""
    return _layout(kernel, double=False).weights.dtype == np.float64


def _share(work: Callable[[slice], None], n_rows: int, layout: Layout) -> None:
    cost = n_rows * (layout.weights.size + 20 * layout.sharpness.size)
    parts = int(np.clip(cost // _WORK_PER_THREAD, 1, thread_count()))
    thread_map(work, [slice(a, b) for a, b in pairwise(n_rows * part // parts for part in range(parts + 1))])


def _layout(kernel: Kernel, double: bool) -> Layout:
    if double not in kernel.packed:
        kernel.packed[double] = _arrange(kernel, np.float64 if double else None)
    return kernel.packed[double]


def _arrange(kernel: Kernel, dtype: DTypeLike | None) -> Layout:
    """Without a dtype, the narrowest that is accurate enough."""
    centre = np.median(kernel.references, axis=0)
    references, factors = (kernel.references - centre) * kernel.scales, kernel.factors
    sharpness, offsets, normalised = kernel.band_table()
    if dtype is None:
        dtype = np.float64 if _cancels_badly(kernel, references, sharpness) else np.float32
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize

    def padded(table: np.ndarray, fill: float = 0.0) -> np.ndarray:
        out = np.full((len(table), -(-len(kernel) // lanes) * lanes), fill, dtype)
        out[:, : len(kernel)] = table
        return out

    lengths = (factors.any(axis=0) * np.arange(1, len(centre) + 1)).max(axis=1)
    terms = np.concatenate([-factors @ references[:, :, None], factors], axis=2)
    terms = terms[:, np.arange(len(centre) + 1) <= lengths[:, None]]
    if kernel.isotropic is not None:
        last = np.column_stack([np.square(references).sum(axis=1), -2 * references, np.ones(len(kernel))])
        terms = np.hstack([terms, kernel.isotropic[:, None] * last])
        lengths = np.append(lengths, len(centre) + 1)
    vectors = padded(terms.T).reshape(terms.shape[1], -1, lanes).transpose(1, 0, 2)
    weights = aligned_zeros(vectors.size, np.empty(0, dtype))
    weights[:] = vectors.ravel()
    bands = padded(sharpness / np.log(2)), padded(offsets / np.log(2), fill=1e38), normalised[:, 0] > 0
    return Layout(
        centre, np.array(kernel.scales, float), weights, lengths, kernel.isotropic is not None, *bands
    )


def _cancels_badly(kernel: Kernel, references: np.ndarray, sharpness: np.ndarray) -> bool:
    """Whether the terms that cancel in q are too large for float32."""
    sharpest = sharpness.max(axis=0)
    if kernel.isotropic is not None:
        # These cancel as squares, and the more so along a long direction.
        along = np.square(kernel.factors).sum(axis=2).max(axis=1, initial=0) / kernel.isotropic
        squares = kernel.isotropic * sharpest * np.square(references).sum(axis=1)
        return bool((squares + 4 / np.maximum(1 - along, 1e-12)).max() > _SINGLE_PRECISION_REACH)
    # Points that count lie within about one spread of a reference, which the factors' row norms bound.
    spreads = _spreads(kernel.factors) / np.sqrt(np.maximum(sharpest, 1e-300))[:, None]
    squares = np.square(kernel.factors) @ np.square(np.abs(references) + 2 * spreads)[:, :, None]
    return bool((squares.max(axis=(1, 2)) * sharpest).max() > _SINGLE_PRECISION_REACH**2)


def _spreads(factors: np.ndarray) -> np.ndarray:
    """Each covariance's standard deviations; 1 scaled unit where the factors are not triangular."""
    count, rank, width = factors.shape
    if rank != width or not np.einsum("rii->ri", factors).all() or np.triu(factors, 1).any():
        return np.ones((count, width))
    return np.linalg.norm(invert_lower(factors), axis=2)
