"""Sets of points as bits, 64 to a word, so that counting the points in two sets at once is a popcount."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ammd.jit import jit
from ammd.kernel.simd import splat

_RUN = 8  # words that are worked on at a time, so that their points stay in the cache
_OVERLAP_RUN = 256  # words of each of a few hundred sets, which then stay in the cache


def _popcount_code(typing: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


def _at_least_code(typing: Any, values: Any, start: Any, cut: Any) -> tuple[Any, Callable[..., Any]]:
    """The word of 64 contiguous values that are at least the cut. Numba's own loop is five times slower."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        vector = ir.VectorType(arguments[2].type, 64)
        loaded = builder.load(
            builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=1
        )
        cuts = splat(builder, arguments[2], 64)
        return builder.bitcast(builder.fcmp_ordered(">=", loaded, cuts), ir.IntType(64))

    return types.uint64(values, types.intp, values.dtype), generate


_popcount: Callable[..., Any] = intrinsic(_popcount_code)
_at_least: Callable[..., Any] = intrinsic(_at_least_code)


@jit
def bits_above(points: np.ndarray, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each column and cut, the points at or above it, with shape (cuts, words)."""
    bits = np.empty((len(cuts), -(-len(points) // 64)), np.uint64)
    block = np.empty((points.shape[1], 64 * _RUN + 8), cuts.dtype)  # the 8 spreads its rows over the cache
    for start in range(0, len(points), 64 * _RUN):
        filled = min(64 * _RUN, len(points) - start)
        for row in range(filled):
            for column in range(points.shape[1]):
                block[column, row] = points[start + row, column]
        block[:, filled:] = -np.inf
        for index in range(len(cuts)):
            for word in range(-(-filled // 64)):
                offset = columns[index] * block.shape[1] + 64 * word
                bits[index, start // 64 + word] = _at_least(block, offset, cuts[index])
    return bits


@jit
def fill_bits(
    values: np.ndarray, rows: np.ndarray, cuts: np.ndarray, among: np.ndarray, bits: np.ndarray
) -> None:
    """Like `bits_above`, of the points `among`, for C-ordered values with a column for each of their bits."""
    for index in range(len(cuts)):
        for word in range(len(among)):
            offset = rows[index] * values.shape[1] + 64 * word
            bits[index, word] = _at_least(values, offset, cuts[index]) & among[word]


@jit
def count_pairs(bits: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """How many points lie in both sets of each pair."""
    counts = np.empty(len(firsts), np.int64)
    for pair in range(len(firsts)):
        first, second, total = bits[firsts[pair]], bits[seconds[pair]], 0
        for word in range(len(first)):
            total += _popcount(first[word] & second[word])
        counts[pair] = total
    return counts


@jit
def count_sets(
    bits: np.ndarray, sides: np.ndarray, among: np.ndarray, edges: np.ndarray, everything: int
) -> np.ndarray:
    """How many of the points `among` lie in all four sets of each row of `sides`, with shape (units, rows).

    Unit k has the words from `edges[k]` to `edges[k + 1]`. The set `everything` need not be read.
    """
    counts, joint = np.empty((len(sides), len(edges) - 1), np.int32), np.empty(len(among), np.int32)
    for row in range(len(sides)):
        a, b, c, d = bits[sides[row, 0]], bits[sides[row, 1]], bits[sides[row, 2]], bits[sides[row, 3]]
        if sides[row, 2] == sides[row, 3] == everything:
            for word in range(len(among)):
                joint[word] = _popcount(a[word] & b[word] & among[word])
        else:
            for word in range(len(among)):
                joint[word] = _popcount(a[word] & b[word] & c[word] & d[word] & among[word])
        for unit in range(len(edges) - 1):
            own, total = joint[edges[unit] : edges[unit + 1]], np.int32(0)
            for word in range(len(own)):
                total = np.int32(total + own[word])
            counts[row, unit] = total
    return counts.T


@jit
def total_sets(bits: np.ndarray, sides: np.ndarray, among: np.ndarray) -> np.ndarray:
    """As `count_sets` for all units together, and for each row of `among`: shape (among, rows)."""
    totals = np.empty((len(among), len(sides)), np.int64)
    for row in range(len(sides)):
        a, b, c, d = bits[sides[row, 0]], bits[sides[row, 1]], bits[sides[row, 2]], bits[sides[row, 3]]
        for index, own in enumerate(among):
            total = 0
            for word in range(len(own)):
                total += _popcount(a[word] & b[word] & c[word] & d[word] & own[word])
            totals[index, row] = total
    return totals


@jit
def sum_sets(bits: np.ndarray, values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's sum of the rows of `values` in each set, and each set's sum of their squares."""
    sums = np.zeros((len(edges) - 1, len(bits), values.shape[1]), values.dtype)
    squares = np.zeros((len(bits), values.shape[1]), values.dtype)
    for unit in range(len(edges) - 1):
        for start in range(edges[unit], edges[unit + 1], _RUN):
            for index in range(len(bits)):
                total, square = sums[unit, index], squares[index]
                for word in range(start, min(start + _RUN, edges[unit + 1])):
                    left = bits[index, word]
                    while left:
                        lower = left - np.uint64(1)
                        row = values[64 * word + _popcount(lower & ~left)]
                        for column in range(len(row)):
                            total[column] += row[column]
                            square[column] += row[column] * row[column]
                        left &= lower
    return sums, squares


@jit
def weigh_sets(bits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each point, the total weight of the sets that hold it."""
    totals = np.zeros((2 * bits.shape[1], 32), weights.dtype)
    for index in range(len(bits)):
        halves, weight = bits[index].view(np.uint32), weights[index]
        for half in range(len(halves)):
            if halves[half]:
                for bit in range(32):
                    totals[half, bit] += weight * np.float32(np.int32((halves[half] >> bit) & 1))
    return totals.ravel()


@jit
def overlaps(bits: np.ndarray) -> np.ndarray:
    """The Jaccard index of each two sets: the points in both, over the points in either."""
    both, indices = np.zeros((len(bits), len(bits)), np.int64), np.empty((len(bits), len(bits)))
    for start in range(0, bits.shape[1], _OVERLAP_RUN):
        stop = min(start + _OVERLAP_RUN, bits.shape[1])
        for i in range(len(bits)):
            for j in range(i + 1):
                total = 0
                for word in range(np.uint64(start), np.uint64(stop)):
                    total += _popcount(bits[i, word] & bits[j, word])
                both[i, j] += total
    for i in range(len(bits)):
        for j in range(i + 1):
            indices[i, j] = indices[j, i] = both[i, j] / max(both[i, i] + both[j, j] - both[i, j], 1)
    return indices


def pack(inside: np.ndarray) -> np.ndarray:
    """From booleans on the last axis, whose length is a multiple of 64, to bits."""
    return np.packbits(inside, axis=-1, bitorder="little").view("<u8")


def unpack(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1, bitorder="little").view(bool)


def size(bits: np.ndarray) -> np.ndarray:
    """How many points each set has."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)
