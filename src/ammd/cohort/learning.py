"""From embeddings and labels to calibrated probabilities. Everything that sees a label is here.

Three kinds of linear score are tried: two ridge regressions, for broad differences, and an average of
single places, for a rare population. Each has its leave-one-subject-out predictions in closed form.
Those predictions weigh the scores against each other, and then set the probabilities.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ammd.cohort.embedding import Embeddings
from ammd.cohort.fitting import SHARES

_RIDGES = np.geomspace(0.03, 3, 4)  # as shares of the mean squared length of a sample
_FLOOR_CELLS, _FLOOR_FOR_GAP = 2, 10
_TRUST = 0.25  # a half would weigh the scores by their likelihood, which is too sure of the best
_CHANCE_GAIN = 1.5  # in log-likelihood
_TINY = 1e-12


def choose_floor(counts: np.ndarray, codes: np.ndarray) -> float:
    """A few cells' worth. Where counts follow the groups it is higher, since any bias would do so too."""
    gap = np.ptp(np.bincount(codes, 1 / counts) / np.bincount(codes))
    return float(_FLOOR_CELLS / np.quantile(counts, 0.05) + _FLOOR_FOR_GAP * gap)


def features(embeddings: Embeddings, floor: float) -> np.ndarray:
    """Logarithms of the embeddings, with shape (K, bands, R).

    The logarithm of a noisy mean is too low, which would give away a cloud's number of cells. The floor makes
    that bias small even in the smallest clouds, and the second term removes most of the rest.
    """
    raised = embeddings.means + floor
    return np.log(raised) + embeddings.noise / (2 * np.square(raised))


class Rule(NamedTuple):
    """Log-probabilities, up to a constant, that are linear in the features."""

    centre: np.ndarray  # (bands, R)
    slopes: np.ndarray  # (bands, R, classes)
    intercepts: np.ndarray  # (classes,)

    def scores(self, features: np.ndarray) -> np.ndarray:
        return np.tensordot(features - self.centre, self.slopes, axes=2) + self.intercepts


class _Candidate(NamedTuple):
    slopes: np.ndarray  # (features, classes)
    held_out: np.ndarray  # (K, classes): each sample's prediction, made without its subject


def softmax(scores: np.ndarray) -> np.ndarray:
    values = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return values / values.sum(axis=-1, keepdims=True)


def learn(
    features: np.ndarray, codes: np.ndarray, subjects: np.ndarray, n_classes: int, windows: np.ndarray
) -> Rule:
    """Each row of `windows` weighs the references of one place where a population may lie."""
    centre, targets = features.mean(axis=0), np.eye(n_classes)[codes]
    x, y = (features - centre).reshape(len(features), -1), targets - targets.mean(axis=0)
    subjects = np.unique(subjects, return_inverse=True)[1]
    if subjects.max() == 0:
        subjects = np.arange(len(subjects))
    blocks, spreads = _blocks(subjects), x.std(axis=0)
    shares = np.repeat(np.arange(len(centre)) == SHARES, centre.shape[1])
    candidates = [
        *_ridges(x, y, blocks, 1 / (spreads + 0.05 * np.median(spreads) + 1e-7)),
        *_ridges(x, y, blocks, shares * 1.0),
        _focal(x, y, subjects, shares, windows, np.exp(centre[SHARES] / 2)),
    ]
    slopes, held_out = map(np.array, zip(*candidates, strict=True))
    errors = np.square(held_out - y).sum(axis=(1, 2))
    weights = softmax(-_TRUST * (subjects.max() + 1) * np.log(errors + _TINY))
    # Leaving a subject out tilts the mean label against it, which says nothing about its cells.
    sizes = np.bincount(subjects)[subjects, None]
    evidence = np.tensordot(weights, held_out, 1) + _subject_sums(y, subjects)[subjects] / (len(y) - sizes)
    sharpness, intercepts = _calibrate(evidence, targets)
    return Rule(centre, sharpness * np.tensordot(weights, slopes, 1).reshape(*centre.shape, -1), intercepts)


def _blocks(subjects: np.ndarray) -> list[np.ndarray]:
    """For each number of samples that a subject has, those subjects' samples, a subject to a row."""
    order = np.argsort(subjects, kind="stable")
    sizes = np.bincount(subjects)[subjects[order]]
    return [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]


def _subject_sums(values: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    sizes = np.bincount(subjects)
    ordered = values[np.argsort(subjects, kind="stable")]
    return ordered if len(sizes) == len(values) else np.add.reduceat(ordered, np.cumsum(sizes) - sizes)


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's coordinates on the principal axes, and their sums of squares, smallest first."""
    if values.shape[1] < len(values):
        squares, turns = np.linalg.eigh(values.T @ values)
        return values @ turns, np.maximum(squares, 0)
    squares, vectors = np.linalg.eigh(values @ values.T)
    return vectors * np.sqrt(np.maximum(squares, 0)), np.maximum(squares, 0)


def _ridges(
    x: np.ndarray, y: np.ndarray, blocks: list[np.ndarray], scales: np.ndarray
) -> Iterator[_Candidate]:
    components, squares = principal_components((x * scales)[:, scales > 0])
    for ridge in _RIDGES * (squares.sum() / len(x) + _TINY):
        damped = components / (squares + ridge)
        residuals = y - damped @ (components.T @ y)
        held_out = np.empty_like(y)
        for rows in blocks:
            leverage = 1 / len(x) + damped[rows] @ components[rows].mT
            held_out[rows] = y[rows] - np.linalg.solve(np.eye(rows.shape[1]) - leverage, residuals[rows])
        yield _Candidate(np.square(scales)[:, None] * (x.T @ residuals) / ridge, held_out)


def _focal(
    x: np.ndarray,
    y: np.ndarray,
    subjects: np.ndarray,
    shares: np.ndarray,
    windows: np.ndarray,
    sizes: np.ndarray,
) -> _Candidate:
    """Regressions on one window each, averaged by their posterior odds of being the one that matters."""
    slopes, lengths = np.zeros((x.shape[1], y.shape[1])), np.sqrt(np.square(windows) @ np.square(sizes))
    x = ((x[:, shares] * sizes) @ windows.T / lengths)[:, None]
    binary = y.shape[1] == 2  # then the second class only mirrors the first
    y = y[:, :1, None] if binary else y[:, :, None]

    def without(values: np.ndarray) -> np.ndarray:
        """The sum without each subject in turn, and lastly without none."""
        sums = _subject_sums(values, subjects)
        return sums.sum(axis=0) - np.concatenate([sums, np.zeros_like(sums[:1])])

    count = without(np.ones((len(y), 1, 1)))
    mean_x, mean_y = without(x) / count, without(y) / count
    xx, yy = without(x * x) - count * mean_x**2, without(y * y) - count * mean_y**2
    xy = without(x * y) - count * mean_x * mean_y
    single = xy / (xx + 0.02 * np.median(xx[-1]) + _TINY)
    unexplained = np.clip(1 - single * xy / (yy + _TINY), _TINY, 1)
    single *= softmax(-0.5 * count * subjects.max() / len(x) * np.log(unexplained))
    held_out = np.vecdot(x - mean_x[subjects], single[subjects]) + mean_y[subjects, :, 0]
    mirror = [1, -1] if binary else 1
    slopes[shares] = (single[-1] / lengths @ windows * sizes).T * mirror
    return _Candidate(slopes, held_out * mirror)


def _calibrate(evidence: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Platt's scaling, with one slope for all classes, by Newton's method.

    His softened targets keep it finite when the groups part cleanly, and a weak prior keeps it positive.
    """
    count, n_classes = targets.shape
    doubt = 1 / (targets @ targets.sum(axis=0) + 2)[:, None]
    soft = targets * (1 - doubt) + (1 - targets) * doubt / (n_classes - 1)
    terms = np.concatenate([evidence[:, :, None], np.tile(np.eye(n_classes), (count, 1, 1))], axis=2)

    def loss(values: np.ndarray) -> float:
        if values[0] <= 0:
            return np.inf
        scores = terms @ values
        prior = values[0] ** 2 / 400 - 0.1 * np.log(values[0])
        return np.logaddexp.reduce(scores, axis=1).sum() - (soft * scores).sum() + prior

    values = blind = np.append(0.1, np.log(soft.mean(axis=0)))
    for _ in range(50):
        chances = softmax(terms @ values)
        offsets = terms - (chances[:, :, None] * terms).sum(axis=1, keepdims=True)
        gradient = np.tensordot(chances - soft, terms, 2)
        curvature = np.tensordot(chances[:, :, None] * offsets, offsets, ((0, 1), (0, 1)))
        gradient[0] += values[0] / 200 - 0.1 / values[0]
        curvature[0, 0] += 1 / 200 + 0.1 / values[0] ** 2
        step, before = np.linalg.solve(curvature + 1e-6 * np.eye(len(values)), gradient), loss(values)
        if gradient @ step < 1e-10:
            break
        while loss(values - step) > before:
            step /= 2
        values = values - step
    # The best of many scores fits a little by chance alone, so a small gain is not believed.
    gain = max(loss(blind) - loss(values), _TINY)
    values = blind + (values - blind) * gain**2 / (gain**2 + _CHANCE_GAIN**2)
    return float(values[0]), values[1:]
