"""Splitting a pool into the clusters and flat pieces that it plainly has, each a Gaussian component."""

from typing import NamedTuple

import numpy as np

from ammd.geometry.covariances import weighted_moments
from ammd.geometry.references import euclidean_squares
from ammd.jit import jit
from ammd.kernel.triangular import inverse_root

_MOST_COMPONENTS = 24
_PENALTY = 1.25  # log-likelihood that each parameter of a component must earn


class GaussianMixture(NamedTuple):
    counts: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    covariances: np.ndarray  # (K, d, d)

    def nearest(self, points: np.ndarray) -> np.ndarray:
        """Each point's likeliest component."""
        if len(self.counts) == 1:
            return np.zeros(len(points), np.intp)
        return self.costs(points).argmin(axis=0)

    def costs(self, points: np.ndarray) -> np.ndarray:
        """-2 log of each share times its density, up to a constant, with shape (components, points)."""
        factors = inverse_root(self.covariances)
        offsets = -2 * np.log(np.einsum("kii->ki", factors)).sum(axis=1) - 2 * np.log(self.counts)
        white = factors.reshape(-1, points.shape[1]) @ points.T
        white -= (factors @ self.means[:, :, None]).reshape(-1, 1)
        squares = np.square(white, out=white).reshape(*self.means.shape, -1).sum(axis=1)
        return squares + offsets[:, None]


def one_gaussian(points: np.ndarray, steps: np.ndarray) -> GaussianMixture:
    means, covariances = weighted_moments(points, np.full((1, len(points)), 1 / len(points)))
    return GaussianMixture(np.array([len(points)]), means, covariances + np.diag(steps**2 / 100 + 1e-6))


def fit_mixture(points: np.ndarray, seeds: np.ndarray, steps: np.ndarray) -> tuple[GaussianMixture, float]:
    """Start from many components at `seeds`, and merge until that costs more likelihood than it is worth.

    `steps` are the gaps between discrete values, which no component may be thinner than. Also returned
    is the penalised log-likelihood that the components gain over a single one.
    """
    size, width = points.shape
    centres = seeds[: max(1, min(_MOST_COMPONENTS, size // (3 * width + 6)))]
    for _ in range(3):
        members = euclidean_squares(centres, points).argmin(axis=0)
        centres = _shares(members) @ points
    for rounds in (1, 2):
        for _ in range(rounds):
            members = _fitted(points, members, steps).nearest(points)
        groups, gain = _merge(_fitted(points, members, steps))
        members = groups[np.unique(members, return_inverse=True)[1]]
        if not members.any():
            break
    return _fitted(points, members, steps), gain


def _shares(members: np.ndarray) -> np.ndarray:
    counts = np.bincount(members)
    present = np.flatnonzero(counts)[:, None]
    return (members == present) / counts[present]


def _fitted(points: np.ndarray, members: np.ndarray, steps: np.ndarray) -> GaussianMixture:
    counts = np.bincount(members)
    counts, (means, covariances) = counts[counts > 0], weighted_moments(points, _shares(members))
    # A component of few points would look thin by chance, so it borrows from the others.
    common, pull = np.tensordot(counts / len(points), covariances, 1), points.shape[1] / 2 + 1
    covariances += (pull / (counts + pull))[:, None, None] * (common - covariances)
    return GaussianMixture(counts, means, covariances + np.diag(steps**2 / 4 + 1e-6))


def _merge(mixture: GaussianMixture) -> tuple[np.ndarray, float]:
    """The best grouping of components on the way from all of them down to one, and its gain."""
    counts, means, covariances = (part.astype(float) for part in mixture)
    count, width = means.shape
    penalty = _PENALTY * (width + 1) * (width + 2) / 2
    groups, total = np.arange(count), 0.0
    best = total, groups
    for kept, gone, rise in _greedy_merges(counts, means, covariances):
        total += rise - penalty
        groups = np.where(groups == gone, kept, groups)
        if total <= best[0]:
            best = total, groups
    return best[1], total - best[0]


@jit
def _greedy_merges(
    counts: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> list[tuple[int, int, float]]:
    """Join the pair that loses least log-likelihood, again and again. The arrays are overwritten."""
    count, joined = len(counts), np.empty_like(covariances[0])
    costs, rises = np.empty(count), np.full((count, count), 1e300)
    for first in range(count):
        _join(counts, means, covariances, first, first, joined)
        costs[first] = _cost(counts[first], joined)
    merges, changed = [(0, 0, 0.0) for _ in range(count - 1)], -1
    for step in range(count - 1):
        kept, gone = 0, 0
        for first in range(count):
            for second in range(first + 1, count):
                if counts[first] == 0 or counts[second] == 0:
                    continue
                if changed in (-1, first, second):
                    _join(counts, means, covariances, first, second, joined)
                    together = _cost(counts[first] + counts[second], joined)
                    rises[first, second] = together - costs[first] - costs[second]
                if rises[first, second] < rises[kept, gone]:
                    kept, gone = first, second
        merges[step], changed = (kept, gone, rises[kept, gone]), kept
        _join(counts, means, covariances, kept, gone, covariances[kept])
        costs[kept] += costs[gone] + rises[kept, gone]
        for column in range(means.shape[1]):
            gap = means[gone, column] - means[kept, column]
            means[kept, column] += gap * counts[gone] / (counts[kept] + counts[gone])
        counts[kept], counts[gone] = counts[kept] + counts[gone], 0
    return merges


@jit
def _join(
    counts: np.ndarray, means: np.ndarray, covariances: np.ndarray, first: int, second: int, out: np.ndarray
) -> None:
    """The lower triangle of the covariance of two components together."""
    share = counts[second] / (counts[first] + counts[second])
    for i in range(len(out)):
        for j in range(i + 1):
            gaps = (means[second, i] - means[first, i]) * (means[second, j] - means[first, j])
            within = (1 - share) * covariances[first, i, j] + share * covariances[second, i, j]
            out[i, j] = within + share * (1 - share) * gaps


@jit
def _cost(count: float, covariance: np.ndarray) -> float:
    """Minus the log-likelihood of a component's points. Cholesky's factor overwrites the covariance."""
    log_volume = 0.0
    for i in range(len(covariance)):
        for j in range(i + 1):
            left = covariance[i, j]
            for k in range(j):
                left -= covariance[i, k] * covariance[j, k]
            covariance[i, j] = left / covariance[j, j] if j < i else np.sqrt(max(left, 1e-300))
        log_volume += np.log(covariance[i, i])
    return count * (log_volume - np.log(count))
