"""Inverse Cholesky factors. NumPy's general inverse is several times as slow, and SciPy slow to import."""

from math import prod

import numpy as np

from ammd.jit import jit


def inverse_root(covariances: np.ndarray) -> np.ndarray:
    """The lower triangular F with F' F = the inverse of each positive definite matrix."""
    return invert_lower(np.linalg.cholesky(covariances))


def invert_lower(lower: np.ndarray) -> np.ndarray:
    stack = np.ascontiguousarray(lower, dtype=np.float64).reshape(prod(lower.shape[:-2]), *lower.shape[-2:])
    out = np.zeros_like(stack)
    _substitute(stack, out)
    return out.reshape(lower.shape)


@jit
def _substitute(lower: np.ndarray, out: np.ndarray) -> None:
    row = np.empty(lower.shape[1])
    for index in range(len(lower)):
        for i in range(len(row)):
            for j in range(i + 1):
                row[j] = i == j
            for k in range(i):
                factor = lower[index, i, k]
                for j in range(k + 1):
                    row[j] -= factor * out[index, k, j]
            for j in range(i + 1):
                out[index, i, j] = row[j] / lower[index, i, i]
