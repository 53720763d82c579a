"""Matrices that make centred features uncorrelated, with a variance of about 1."""

import numpy as np

from ammd.kernel.triangular import inverse_root


def inverse_spreads(centred: np.ndarray) -> np.ndarray:
    """1 / each feature's standard deviation, or 0 for a constant one."""
    spreads = np.sqrt(np.square(centred).mean(axis=0))
    return (spreads > 1e-5) / np.maximum(spreads, 1e-5)


def whitener(covariance: np.ndarray, ridge: np.ndarray | float) -> np.ndarray:
    """W such that features @ W are uncorrelated, each after allowing for those before it."""
    padded = covariance + np.eye(covariance.shape[-1]) * np.expand_dims(ridge, -1)
    return inverse_root(padded).mT


def smooth_whitener(centred: np.ndarray, ridge: float) -> np.ndarray:
    """A whitener that leaves small what varies less than `ridge` times the leading component."""
    covariance = centred.T @ centred / len(centred)
    leading = np.diag(covariance)  # power iteration: only the size of the leading component is needed
    for _ in range(10):
        leading = covariance @ (leading / (np.linalg.norm(leading) + 1e-300))
    return whitener(covariance, ridge * np.linalg.norm(leading) + 1e-12)


def band_pass_whitener(centred: np.ndarray, ridge: float) -> np.ndarray:
    """Like `smooth_whitener`, but the leading component is left small too."""
    variances, vectors = np.linalg.eigh(centred.T @ centred / len(centred))
    leading = variances[-1] + 1e-12
    shares = np.maximum(variances, 0) / leading
    return vectors * np.sqrt((1 - 0.9 * shares**3) / (shares + ridge) / leading)
