"""Diffusion quadrature: a few weighted points whose sum stands for the mean over all points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ammd.jit import jit

_RIDGE = 1e-3  # keeps the weights near even, which guards against what the diffusion smooths away
_SWEEPS = 3


@dataclass(frozen=True, eq=False)
class Diffusion:
    """A symmetric, doubly stochastic matrix P on N points, held as P - 1/N. It is run for a time of 1/2."""

    excess: np.ndarray

    @classmethod
    def between(cls, affinities: np.ndarray) -> "Diffusion":
        """The walk among references that favours those whose affinities, (points, N), vary together.

        Under sampling noise, the squared gaps at two references covary as the square of their affinities'
        covariance. With that as the excess, the factor is in proportion to a rule's typical error.
        """
        centred = affinities - affinities.mean(axis=0)
        excess = np.square(centred.T @ centred)
        means = excess.mean(axis=0)
        excess -= means
        excess -= (means - means.mean())[:, None]
        deepest = -excess.min()  # scaled to the longest step that leaves no entry of P negative
        excess *= 1 / (len(excess) * deepest) if deepest > 1e-12 * means.mean() > 0 else 0
        return cls(excess)

    def factor(self, rows: np.ndarray, weights: np.ndarray) -> float:
        """(|P^t w|^2 - 1/N)^(1/2)."""
        return float(np.sqrt(max(weights @ self.excess[np.ix_(rows, rows)] @ weights, 0)))

    def bound(self, rows: np.ndarray, weights: np.ndarray, values: np.ndarray) -> float:
        """The most that the rule's sum of `values` can be from their mean, at the spectrum's best cut."""
        eigenvalues, vectors = self._spectrum
        squares = np.square((values - values.mean()) @ vectors)
        usable = eigenvalues > 1e-9 * eigenvalues[0]
        smooth = np.sqrt(np.cumsum([0, *(squares[usable] / eigenvalues[usable])]))
        rough = np.sqrt(np.cumsum([0, *squares[::-1]])[::-1])[: len(smooth)]
        uneven = np.linalg.norm(np.bincount(rows, weights, len(values)) - 1 / len(values))
        return float(np.min(smooth * self.factor(rows, weights) + rough * uneven))

    def rule(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` points and their positive weights, which together make the factor small.

        Points are added greedily, then each in turn is exchanged for the best other, always with the best
        weights for the whole set. Fewer are returned only if no further point can lower the factor.
        """
        size = len(self.excess)
        if count >= size or not self.excess.any():
            count = min(count, size)
            return np.arange(count), np.full(count, 1 / count)
        rule = _Rule(self.excess, count)
        for _ in range(1 + _SWEEPS):
            if not sum(rule.improve(slot) for slot in range(count)):
                break
        filled = rule.rows >= 0
        return rule.rows[filled], rule.weights[filled] / rule.weights[filled].sum()

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        eigenvalues, vectors = np.linalg.eigh(self.excess)
        return eigenvalues[::-1], vectors[:, ::-1]


class _Rule:
    """Least squares for v'Gv - 2 sum(v) on a few points, where G = excess + 1. Then w = v / sum(v).

    A point enters or leaves by an update of rank one, in time proportional to count x N.
    """

    def __init__(self, excess: np.ndarray, count: int) -> None:
        size = len(excess)
        self.excess, self.scale = excess, size / np.trace(excess)
        self.rows, self.weights = np.full(count, -1), np.zeros(count)
        self.inverse = np.zeros((count, count))  # of G among the chosen points
        self.fits = np.zeros((count, size))  # each point's regression on the chosen ones
        self.residuals, self.unexplained = np.ones(size), np.diag(excess) * self.scale + 1 + _RIDGE

    def improve(self, slot: int) -> bool:
        """Put in this slot the point that helps most and leaves every weight positive."""
        old, residuals, unexplained, weights = self.rows[slot], self.residuals, self.unexplained, self.weights
        fit, pull = self.fits[slot].copy(), np.zeros(len(weights))
        if old >= 0:
            pull = self.inverse[slot] / self.inverse[slot, slot]
            residuals = residuals + fit * (weights[slot] / self.inverse[slot, slot])
            unexplained = unexplained + fit**2 / self.inverse[slot, slot]
            weights = weights - pull * weights[slot]
        steps = np.maximum(residuals, 0) / np.maximum(unexplained, _RIDGE)
        gains, others = steps * residuals, (self.rows >= 0) & (np.arange(len(weights)) != slot)
        gains[self.rows[others]] = 0
        better = np.flatnonzero(gains > (1.001 * gains[old] if old >= 0 else 0))
        for new in better[np.argsort(-gains[better], kind="stable")]:
            shares = self.fits[:, new] - pull * fit[new]
            if (weights - steps[new] * shares)[others].min(initial=1) > 0:
                break
        else:
            return False
        self.inverse -= np.outer(pull, self.inverse[slot])
        _subtract_outer(self.fits, pull, fit)
        row = self.excess[new] * self.scale + 1
        novel = row - (row[self.rows] * others) @ self.fits
        novel[new], shares[slot], self.rows[slot] = unexplained[new], -1, new
        self.inverse += np.outer(shares, shares / unexplained[new])
        _subtract_outer(self.fits, shares / unexplained[new], novel)
        self.weights, self.residuals = weights - steps[new] * shares, residuals - steps[new] * novel
        self.unexplained = unexplained - novel**2 / unexplained[new]
        return True


@jit
def _subtract_outer(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for i in range(len(left)):
        if left[i] != 0:
            for j in range(len(right)):
                matrix[i, j] -= left[i] * right[j]


def pivots(affinities: np.ndarray, count: int) -> np.ndarray:
    """The first columns that pivoted QR takes, up to the numerical rank. Any prefix is such a choice too."""
    from scipy.linalg.lapack import dpstrf  # slow to import, and the default test does not need it

    # Pivoted Cholesky of the Gram matrix takes the same columns, and stops at the rank.
    gram = affinities.T @ affinities
    _, order, rank, _ = dpstrf(gram, tol=1e-10 * gram.diagonal().max())
    return order[: min(count, rank)] - 1
