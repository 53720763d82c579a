"""A kernel driven by a function F: each inverse covariance is the local mean of grad F grad F'."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.mapping import FeatureMap
from ammd.data.pool import uniform_rows
from ammd.errors import InputError
from ammd.geometry.fitting import with_reaches
from ammd.geometry.references import euclidean_squares, spread_out
from ammd.geometry.scaling import Scaler
from ammd.geometry.whitening import smooth_whitener
from ammd.kernel.compiled import affinities
from ammd.kernel.definition import Kernel

MAX_OUTPUTS = 100
_POOL_ROWS = 2048
_MOST_PROBES, _FEWEST_PROBES, _PROBE_VALUES = 512, 32, 1 << 24
_STRIDE = 0.15  # the share of a column's values that a difference spans on each side
_MOST_DIRECTIONS = 24
_REFERENCES = 96
_NEIGHBOURS = 0.1
_SHRINKAGE = 0.05  # toward the mean over all rows, so that a kernel has a width where F is flat
_REACH = 0.5
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class GradientKernel:
    kernel: Kernel
    imitation: np.ndarray  # (R, outputs): the mixtures of affinities that come closest to F
    sensitivities: np.ndarray  # (d,): how much F changes with each scaled column; 0 if it is not read

    @classmethod
    def fit(cls, model: FeatureMap, clouds: Sequence[Cloud], rng: np.random.Generator) -> "GradientKernel":
        if len(model.columns) > MAX_OUTPUTS:
            raise InputError(
                f"The model has {len(model.columns):,} outputs, over {MAX_OUTPUTS}. Give it as features."
            )
        pool = uniform_rows(clouds, _POOL_ROWS, rng)
        scaler = Scaler.fit(pool)
        outputs, width = model(pool), pool.shape[1]
        count = int(
            np.clip(_PROBE_VALUES // (width * max(width, outputs.shape[1])), _FEWEST_PROBES, _MOST_PROBES)
        )
        slopes = _slopes(model, pool, scaler, count) / np.maximum(outputs.std(axis=0), 1e-300)[:, None]
        sensitivities = np.square(slopes).sum(axis=1).mean(axis=0)
        if not sensitivities.any():
            raise InputError("The model's output does not change with any column, so it defines no kernel.")
        kernel = _kernel(pool, scaler, slopes, sensitivities > 0, rng)
        return cls(kernel, _imitation(affinities(kernel, pool)[:, 0], outputs), sensitivities)


def _slopes(model: FeatureMap, pool: np.ndarray, scaler: Scaler, count: int) -> np.ndarray:
    """Gradients by the scaled columns at the first rows, with shape (count, outputs, d).

    Differences are wide, so that trees have slopes, and end at values that occur, so that F accepts them.
    """
    points = pool[:count]
    slopes = np.zeros((len(points), len(model.columns), points.shape[1]))
    for column in np.flatnonzero(scaler.scales):
        values = np.unique(pool[:, column])
        places, stride = np.searchsorted(values, points[:, column]), max(1, int(_STRIDE * len(values)))
        low, high = values[np.clip([places - stride, places + stride], 0, len(values) - 1)]
        below, above = points.copy(), points.copy()
        below[:, column], above[:, column] = low, high
        slopes[:, :, column] = (model(above) - model(below)) / ((high - low) * scaler.scales[column])[:, None]
    return slopes


def _kernel(
    pool: np.ndarray, scaler: Scaler, slopes: np.ndarray, read: np.ndarray, rng: np.random.Generator
) -> Kernel:
    """References and their neighbours are found in the mean metric, so unread columns play no part."""
    _, strengths, directions = np.linalg.svd(slopes[:, :, read].reshape(-1, read.sum()), full_matrices=False)
    rank = min(_MOST_DIRECTIONS, int((strengths > 0.02 * strengths[0]).sum()))
    strengths, basis = strengths[:rank] / np.linalg.norm(strengths), np.zeros((rank, len(read)))
    basis[:, read] = directions[:rank]
    placed = scaler.transform(pool) @ basis.T * strengths
    rows = spread_out(placed, _REFERENCES, rng)
    nearest = np.argsort(euclidean_squares(placed[rows], placed[: len(slopes)]), axis=1, kind="stable")
    along = slopes @ basis.T
    products = along.mT @ along
    local = products[nearest[:, : max(16, int(_NEIGHBOURS * len(slopes)))]].mean(axis=1)
    local += _SHRINKAGE * (products.mean(axis=0) - local)
    factors = np.linalg.cholesky(local / np.einsum("rii->r", local)[:, None, None]).mT @ basis
    kernel = Kernel(pool[rows], scaler.scales * read, factors)
    return with_reaches(kernel, pool, [_REACH])


def _imitation(values: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A ridge regression of the outputs' normal scores, which neither long tails nor saturation distort."""
    grid = np.linspace(0.002, 0.998, 100)
    scores = [NormalDist().inv_cdf(share) for share in grid]
    targets = np.empty_like(outputs)
    for target, output in zip(targets.T, outputs.T, strict=True):
        _, places, counts = np.unique(output, return_inverse=True, return_counts=True)
        target[:] = np.interp((np.cumsum(counts) - counts / 2)[places] / len(output), grid, scores)
    values = values - values.mean(axis=0)
    whiten = smooth_whitener(values, _RIDGE)
    return whiten @ (whiten.T @ (values.T @ targets)) / len(values)
