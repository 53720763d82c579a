"""From embeddings and labels to calibrated probabilities. Everything that sees a label is here."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_RIDGES = np.geomspace(1e-3, 3, 8)


class Rule(NamedTuple):
    """Log-odds that are linear in the features."""

    centre: np.ndarray  # (F,)
    slopes: np.ndarray  # (F, classes)
    intercepts: np.ndarray  # (classes,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) @ self.slopes + self.intercepts


def softmax(scores: np.ndarray) -> np.ndarray:
    return np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))


def learn(features: np.ndarray, codes: np.ndarray, subjects: np.ndarray, n_classes: int) -> Rule:
    targets = np.eye(n_classes)[codes]
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
    x = (features - centre) / spread
    slopes = x.T @ np.linalg.solve(
        x @ x.T + 0.1 * x.shape[1] * np.eye(len(x)), targets - targets.mean(axis=0)
    )
    return Rule(centre, 4 * slopes / spread[:, None], np.log(targets.mean(axis=0)))
