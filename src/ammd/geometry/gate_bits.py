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
    bits, block = np.zeros((len(cuts), n_words), np.uint64), np.empty((points.shape[1], 64))
    for word in range(n_words):
        size = min(64, len(points) - 64 * word)
        for row in range(size):
            for column in range(points.shape[1]):
                block[column, row] = points[64 * word + row, column]
        block[:, size:] = -np.inf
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
