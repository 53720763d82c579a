"""The kernel as plain float64 arrays: slow, short, and the oracle for the compiled version."""

import numpy as np

from ammd.kernel.definition import Kernel


def squared_distances(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """q for each point and reference, with shape (n, R)."""
    offsets = (points[None] - kernel.references[:, None]) * kernel.scales
    projected = np.square(offsets @ kernel.factors.mT).sum(axis=2).T
    if kernel.isotropic is None:
        return projected
    return kernel.isotropic * np.square(offsets).sum(axis=2).T - projected


def affinities(kernel: Kernel, points: np.ndarray) -> np.ndarray:
    """The affinities in every band, with shape (n, bands, R)."""
    distances, bands = squared_distances(kernel, points), []
    for sharpness, offset, normalised in kernel.bands:
        exponents = sharpness * distances + offset
        if normalised:
            weights = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
            bands.append(weights / weights.sum(axis=1, keepdims=True))
        else:
            bands.append(np.exp(-exponents))
    return np.stack(bands, axis=1)
