"""The compiled loops. They work on one tile of points at a time, so that everything stays in cache."""

from typing import NamedTuple

import numpy as np

from ammd.jit import jit
from ammd.kernel.simd import GROUP, VECTOR_BYTES, exp2_negative, group_distances, smaller

TILE = 48
FAR = 1e12  # in scaled units; keeps the squares of outliers finite in float32
RUN = 32  # points summed in the working precision before they join a float64 total
NEGLIGIBLE = 1e-18  # keeps squares clear of subnormal numbers, which are very slow


class Layout(NamedTuple):
    """A kernel arranged for the loops: references padded to whole vectors, and the origin at their centre."""

    centre: np.ndarray  # (d,)
    scales: np.ndarray  # (d,)
    weights: np.ndarray  # flat (vector of references, row, 1 + that row's length, lane)
    lengths: np.ndarray  # of each row, less its trailing zeros
    isotropic: bool  # whether the last row is linear in u and |u|^2, and the squares are taken from it
    sharpness: np.ndarray  # (bands, padded R), in base 2
    offsets: np.ndarray  # (bands, padded R), in base 2
    normalised: np.ndarray  # (bands,)


@jit
def _tile_distances(
    layout: Layout, points: np.ndarray, rows: np.ndarray, tile: np.ndarray, out: np.ndarray
) -> None:
    weights, lengths, width = layout.weights, layout.lengths, points.shape[1]
    for point in range(len(rows)):
        first, norm = (point - point % GROUP) * (width + 1) + point % GROUP, 0.0
        for column in range(width):
            value = (points[rows[point], column] - layout.centre[column]) * layout.scales[column]
            value = min(max(value, -FAR), FAR)
            tile[np.uint64(first + column * GROUP)] = value
            norm += value * value
        tile[first + width * GROUP] = norm
    n_vectors = len(lengths) + lengths.sum()
    for block in range(layout.sharpness.shape[1] * weights.itemsize // VECTOR_BYTES):
        for point in range(0, len(rows), GROUP):
            group = tile[point * (width + 1) :]
            group_distances(out[point:], block, weights, block * n_vectors, lengths, layout.isotropic, group)


@jit
def aligned_zeros(size: int, like: np.ndarray) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two costs twice as much."""
    values = np.zeros(size + VECTOR_BYTES, like.dtype)
    start = -np.intp(values.ctypes.data) % VECTOR_BYTES // like.itemsize
    return values[start : start + size]


@jit
def _scratch(layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    # One spare vector in each row keeps the rows from sharing a cache set.
    stride = layout.sharpness.shape[1] + VECTOR_BYTES // layout.weights.itemsize
    tile = aligned_zeros(TILE * (len(layout.centre) + 1), layout.weights)
    return tile, aligned_zeros(TILE * stride, layout.weights).reshape(TILE, stride)


@jit
def fill_distances(layout: Layout, points: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    tile, distances = _scratch(layout)
    for start in range(0, len(rows), TILE):
        _tile_distances(layout, points, rows[start : start + TILE], tile, distances)
        for point in range(min(TILE, len(rows) - start)):
            for reference in range(out.shape[1]):
                out[start + point, reference] = distances[point, reference]


@jit
def add_affinities(
    layout: Layout, points: np.ndarray, rows: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    """Add the affinities of points[rows[i]] to out[units[i]], which has shape (bands, padded R).

    If it has twice as many rows, the rest get the squares of the affinities.
    """
    tile, distances = _scratch(layout)
    sharpness, offsets, real = layout.sharpness, layout.offsets, distances.dtype.type
    bands, padded = sharpness.shape
    values, n_sums = aligned_zeros(padded, layout.weights), out.shape[1]
    sums, run = aligned_zeros(n_sums * padded, layout.weights).reshape(n_sums, padded), 0
    for index in range(len(rows)):
        point = index % TILE
        if point == 0:
            _tile_distances(layout, points, rows[index : index + TILE], tile, distances)
        for band in range(bands):
            scale = real(1)
            if layout.normalised[band]:
                least, total = real(3e38), real(0)
                for r in range(padded):
                    values[r] = sharpness[band, r] * distances[point, r] + offsets[band, r]
                    least = smaller(least, values[r])
                for r in range(padded):
                    values[r] = exp2_negative(values[r] - least)
                    total += values[r]
                scale /= total
                for r in range(padded):
                    sums[band, r] += values[r] * scale
            else:
                for r in range(padded):
                    values[r] = exp2_negative(sharpness[band, r] * distances[point, r] + offsets[band, r])
                    sums[band, r] += values[r]
            if n_sums > bands:
                for r in range(padded):
                    value = values[r] * scale + real(NEGLIGIBLE)
                    sums[bands + band, r] += value * value
        run, unit = run + 1, units[index]
        if run == RUN or index + 1 == len(rows) or units[index + 1] != unit:
            run = 0
            for row in range(n_sums):
                for r in range(padded):
                    out[unit, row, r] += sums[row, r]
                    sums[row, r] = 0
