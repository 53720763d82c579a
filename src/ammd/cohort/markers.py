"""Which markers tell the groups apart."""

import numpy as np

_MOST_PAIRED = 100


def marker_scores(points: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """How much of the relative change in density at each point a marker explains. The scores sum to 1.

    A marker counts alone, and with its best partner for what shows only in the two together.
    """
    changes = changes - changes.mean(axis=0)
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    places = np.clip((points - low) / np.where(high > low, high - low, np.inf), 0, 1 - 1e-9)
    scores = np.array([_explained(bins, changes) for bins in (12 * places.T).astype(int)])
    if points.shape[1] <= _MOST_PAIRED:
        thirds = (points > np.quantile(points, 1 / 3, axis=0)) * 1 + (
            points > np.quantile(points, 2 / 3, axis=0)
        )
        alone, together = [_explained(bins, changes) for bins in thirds.T], np.zeros((len(scores),) * 2)
        for i, j in zip(*np.triu_indices(len(scores), 1), strict=True):
            both = _explained(3 * thirds[:, i] + thirds[:, j], changes)
            together[i, j] = together[j, i] = both - alone[i] - alone[j]
        scores += together.max(axis=1) / 2
    return scores / scores.sum() if scores.sum() > 0 else np.full(len(scores), 1 / len(scores))


def _explained(bins: np.ndarray, changes: np.ndarray) -> float:
    sizes = np.maximum(np.bincount(bins), 1)
    return sum((np.bincount(bins, column) ** 2 / sizes).sum() for column in changes.T)
