"""From features and an outcome to calibrated scores.

Four linear scores are mixed. Ridge regressions on all the features, or on the embedding alone, find broad
differences. One on the most telling quantiles and gates finds a difference in a few markers, and an average
of single places finds a rare population. Leave-one-subject-out errors, in a closed form that no library
offers, weigh the scores and then calibrate the mixture. The batch and covariates are regressed out first, so
the slopes are those within a batch.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ammd.cohort.predictor.calibration import calibrate_classes, calibrate_number, softmax
from ammd.cohort.predictor.outcome import Outcome

_RIDGES = np.geomspace(0.03, 30, 4)  # as shares of the mean squared length of a sample
_TRUST = 0.25  # a half would weigh the scores by their likelihood, which is too sure of the best
# Of the broad, the embedding's and the focal score. A small cohort cannot tell which is best, and the first
# most often is. benchmarks/prediction/accuracy.py has both broad and rare differences.
_PRIOR_ODDS = 1, 0.1, 0.3
_SPARSE_PART, _SPARSE_FEATURES = 0.2, 500
_TINY = 1e-12


class Inputs(NamedTuple):
    """The samples' features, as each kind of score sees them."""

    broad: np.ndarray
    embedding: np.ndarray
    marginal: np.ndarray  # the quantiles and gates
    places: np.ndarray  # the log share of the cells in each place where a population may lie


class Learned(NamedTuple):
    slopes: Inputs  # each with a column for each target
    intercepts: np.ndarray

    def __call__(self, inputs: Inputs) -> np.ndarray:
        return _scores(inputs, self.slopes) + self.intercepts


def _scores(inputs: Iterable[np.ndarray], slopes: Inputs) -> np.ndarray:
    return np.sum([x @ own.astype(x.dtype) for x, own in zip(inputs, slopes, strict=True)], axis=0)


class _Candidate(NamedTuple):
    slopes: np.ndarray  # (features, targets)
    errors: np.ndarray  # (K, targets): of each sample's prediction, made without its subject


class _Subjects:
    """Regressing out the nuisance, and leaving out one subject at a time."""

    def __init__(self, subjects: np.ndarray, nuisance: np.ndarray) -> None:
        self.codes = np.unique(subjects, return_inverse=True)[1]
        if self.codes.max() == 0:
            self.codes = np.arange(len(subjects))
        sizes, self.order = np.bincount(self.codes), np.argsort(self.codes, kind="stable")
        self.count, self.starts = len(sizes), np.cumsum(sizes) - sizes
        # For each number of samples that a subject has, those subjects' samples, a subject to a row.
        own_sizes = sizes[self.codes[self.order]]
        self.blocks = [self.order[own_sizes == size].reshape(-1, size) for size in np.unique(sizes)]
        vectors, lengths, _ = np.linalg.svd(nuisance, full_matrices=False)
        self.basis = vectors[:, lengths > 1e-9 * lengths[0]]
        self.freedom = self.count * (1 - self.basis.shape[1] / len(subjects))

    def residuals(self, values: np.ndarray) -> np.ndarray:
        basis = self.basis.astype(values.dtype)
        fitted = np.dot(basis, basis.T @ values)  # with one column, `@` would not use BLAS
        return np.subtract(values, fitted, out=fitted)

    def held_out(self, residuals: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
        """A fit's residuals, each without its own subject. `factors @ factors.T` is the cells' leverage."""
        factors = self.basis if factors is None else np.hstack([self.basis, factors])
        out = np.empty_like(residuals)
        for rows in self.blocks:
            # A subject that is alone in its batch has a leverage of 1, and residuals of 0.
            remaining = (1 + 1e-9) * np.eye(rows.shape[1]) - factors[rows] @ factors[rows].mT
            if rows.shape[1] == 1:  # a division is many times as fast
                out[rows] = residuals[rows] / remaining
            else:
                out[rows] = np.linalg.inv(remaining) @ residuals[rows]
        return out

    def sums_without_each(self, values: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """From products of two residuals, and the same with one held out: the sums, lastly without none."""
        own = held_out[self.order]
        own = own if self.count == len(own) else np.add.reduceat(own, self.starts)
        return values.sum(axis=0) - np.concatenate([own, np.zeros_like(own[:1])])


def learn(inputs: Inputs, outcome: Outcome) -> Learned:
    subjects, targets = _Subjects(outcome.subjects, outcome.nuisance), outcome.targets()
    x, y = Inputs(*map(subjects.residuals, inputs)), subjects.residuals(targets)
    blind = subjects.held_out(y)
    # A subject's samples count once, unless their outcomes differ.
    n_observations = len(set(zip(subjects.codes.tolist(), outcome.values.tolist(), strict=True)))

    def fit(errors: np.ndarray) -> np.ndarray:
        """A tempered log-likelihood."""
        unexplained = np.square(errors).sum(axis=(-2, -1)) / (np.square(blind).sum() + _TINY**2)
        return -_TRUST * n_observations * np.log(unexplained + _TINY)

    def averaged_ridges(features: np.ndarray) -> tuple[_Candidate, float]:
        slopes, errors = map(np.array, zip(*_ridges(features, y, subjects, _RIDGES), strict=True))
        weights = softmax(fit(errors))
        return _Candidate(np.tensordot(weights, slopes, 1), np.tensordot(weights, errors, 1)), weights @ fit(
            errors
        )

    (broad, broad_fit), (embedding, embedding_fit) = averaged_ridges(x.broad), averaged_ridges(x.embedding)
    sparse, focal = _sparse(x.marginal, y, subjects), _focal(x.places, y, subjects)
    weights = softmax(np.log(_PRIOR_ODDS) + np.array([broad_fit, embedding_fit, fit(focal.errors)]))
    of_broad, of_embedding, of_focal = weights
    # The sparse score's errors flatter it, since its features were chosen. So it stands in for a fixed part
    # of the broad one, at that one's scale.
    scale = np.linalg.norm(blind - broad.errors) / (np.linalg.norm(blind - sparse.errors) + _TINY**2)
    slopes = Inputs(
        of_broad * (1 - _SPARSE_PART) * broad.slopes,
        of_embedding * embedding.slopes,
        of_broad * _SPARSE_PART * scale * sparse.slopes,
        of_focal * focal.slopes,
    )
    # A new sample comes without its batch and covariates, so their part of the score is calibrated too.
    scores = _scores(inputs, slopes)
    centre = scores.mean(axis=0)
    of_nuisance = scores - subjects.residuals(scores) - centre
    evidence = blind - np.tensordot(weights, [broad.errors, embedding.errors, focal.errors], 1) + of_nuisance
    calibrate = calibrate_classes if outcome.kind == "groups" else calibrate_number
    factor, intercepts = calibrate(evidence, targets)
    return Learned(Inputs(*(factor * own for own in slopes)), intercepts - factor * centre)


def principal_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's coordinates on the principal axes, and their sums of squares, smallest first."""
    if values.shape[1] < len(values):
        squares, turns = np.linalg.eigh(values.T @ values)
        return values @ turns, np.maximum(squares, 0)
    squares, vectors = np.linalg.eigh(values @ values.T)
    return vectors * np.sqrt(np.maximum(squares, 0)), np.maximum(squares, 0)


def _ridges(x: np.ndarray, y: np.ndarray, subjects: _Subjects, ridges: np.ndarray) -> Iterator[_Candidate]:
    components, squares = principal_components(x)
    for ridge in ridges * (squares.sum() / len(x) + _TINY):
        factors = components / np.sqrt(squares + ridge)
        residuals = y - factors @ (factors.T @ y)
        yield _Candidate(x.T @ residuals / ridge, subjects.held_out(residuals, factors))


def _sparse(x: np.ndarray, y: np.ndarray, subjects: _Subjects) -> _Candidate:
    """A ridge regression on the features that explain most, each scaled by how much that is."""
    explained = np.square(y.T.astype(x.dtype) @ x).sum(axis=0) / (np.einsum("kf,kf->f", x, x) + _TINY)
    best = np.argsort(-explained)[:_SPARSE_FEATURES]
    scales = explained[best].astype(float) / (explained.max() + _TINY**2)
    [ridge] = _ridges(x[:, best] * scales, y, subjects, np.ones(1))
    slopes = np.zeros((x.shape[1], y.shape[1]))
    slopes[best] = scales[:, None] * ridge.slopes
    return _Candidate(slopes, ridge.errors)


def _focal(x: np.ndarray, y: np.ndarray, subjects: _Subjects) -> _Candidate:
    """Regressions on one place each, averaged by their posterior odds of being the one that matters."""
    x_out, blind = subjects.held_out(x), subjects.held_out(y)
    xx = subjects.sums_without_each(x * x, x * x_out)
    xx += 0.02 * np.median(xx[-1]) + _TINY
    slopes, errors = np.empty((x.shape[1], y.shape[1])), blind.copy()
    mirrored = y.shape[1] == 2  # the second of two groups says nothing new
    for column in range(1 if mirrored else y.shape[1]):
        own, own_out = y[:, [column]], blind[:, [column]]
        xy = subjects.sums_without_each(x * own, x_out * own)
        yy = subjects.sums_without_each(own * own, own_out * own)
        single = xy / xx
        unexplained = np.clip(1 - single * xy / (yy + _TINY**2), _TINY, 1)
        single *= softmax(-0.5 * subjects.freedom * np.log(unexplained))
        slopes[:, column] = single[-1]
        errors[:, column] -= np.vecdot(x_out, single[subjects.codes])
    if mirrored:
        slopes[:, 1], errors[:, 1] = -slopes[:, 0], -errors[:, 0]
    return _Candidate(slopes, errors)
