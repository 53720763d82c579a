"""Sets of points as bits, 64 to a word, so that counting the points in two sets at once is a popcount."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ammd.jit import jit


@intrinsic
def _popcount(typing: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@jit
def bits_above(points: np.ndarray, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """For each column and cut, the points at or above it, with shape (cuts, words)."""
    n_words = -(-len(points) // 64)
    bits, block = np.zeros((len(cuts), n_words), np.uint64), np.empty((points.shape[1], 64), cuts.dtype)
    for word in range(n_words):
        filled = min(64, len(points) - 64 * word)
        for row in range(filled):
            for column in range(points.shape[1]):
                block[column, row] = points[64 * word + row, column]
        block[:, filled:] = -np.inf
        for index in range(len(cuts)):
            values, cut, packed = block[columns[index]], cuts[index], np.uint64(0)
            for row in range(64):
                packed |= np.uint64(values[row] >= cut) << np.uint64(row)
            bits[index, word] = packed
    return bits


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
def count_sets(bits: np.ndarray, sides: np.ndarray, among: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """How many of the points `among` lie in all four sets of each row of `sides`, with shape (units, rows).

    Unit k has the words from `edges[k]` to `edges[k + 1]`.
    """
    counts, joint = np.empty((len(sides), len(edges) - 1), np.int32), np.empty(len(among), np.int64)
    for row in range(len(sides)):
        a, b, c, d = bits[sides[row, 0]], bits[sides[row, 1]], bits[sides[row, 2]], bits[sides[row, 3]]
        for word in range(len(among)):
            joint[word] = _popcount(a[word] & b[word] & c[word] & d[word] & among[word])
        for unit in range(len(edges) - 1):
            counts[row, unit] = joint[edges[unit] : edges[unit + 1]].sum()
    return counts.T


@jit
def sum_sets(bits: np.ndarray, values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's sum of the rows of `values` in each set, and each set's sum of their squares."""
    sums = np.zeros((len(edges) - 1, len(bits), values.shape[1]), values.dtype)
    squares = np.zeros((len(bits), values.shape[1]), values.dtype)
    for unit in range(len(edges) - 1):
        for start in range(edges[unit], edges[unit + 1], 8):  # so that the rows stay in the cache
            for index in range(len(bits)):
                total, square = sums[unit, index], squares[index]
                for word in range(start, min(start + 8, edges[unit + 1])):
                    left = bits[index, word]
                    while left:
                        lower = left - np.uint64(1)
                        row = values[64 * word + _popcount(lower & ~left)]
                        for column in range(len(row)):
                            total[column] += row[column]
                            square[column] += row[column] * row[column]
                        left &= lower
    return sums, squares


def overlaps(bits: np.ndarray) -> np.ndarray:
    """The Jaccard index of each two sets: the points in both, over the points in either."""
    firsts, seconds = np.triu_indices(len(bits))
    both = np.empty((len(bits), len(bits)))
    both[firsts, seconds] = both[seconds, firsts] = count_pairs(bits, firsts, seconds)
    sizes = np.diagonal(both)
    return both / np.maximum(sizes[:, None] + sizes - both, 1)


def pack(inside: np.ndarray) -> np.ndarray:
    """From booleans on the last axis, whose length is a multiple of 64, to bits."""
    return np.packbits(inside, axis=-1, bitorder="little").view("<u8")


def unpack(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(np.ascontiguousarray(bits).view(np.uint8), axis=-1, bitorder="little").view(bool)


def size(bits: np.ndarray) -> np.ndarray:
    """How many points each set has."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)
