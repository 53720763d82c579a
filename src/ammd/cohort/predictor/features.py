"""What the predictor knows of a cloud: its profile and its embedding, on scales that make them comparable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ammd.cohort.embedding.fitting import SHARES
from ammd.cohort.embedding.means import Embeddings
from ammd.cohort.predictor.outcome import Outcome
from ammd.cohort.predictor.profiles import Profiler
from ammd.parallel import thread_map

# How much each kind of feature counts. benchmarks/prediction/accuracy.py shows what each is worth.
WEIGHTS = {"quantiles": 1.0, "gates": 2.0, "local moments": 1.0, "embedding": 1.0, "extremeness": 1.5}

_MOST_CELLS = 5000
_FLOOR_CELLS, _FLOOR_FOR_GAP = 2, 10
_HARMLESS_GAP = 1e-3  # between the groups' means of 1 / cells
_CHANCE_ERRORS = 2  # a gap within this many standard errors is too small for a predictor to use
_SQUASH = 1.5  # in standard deviations; a sample far beyond this counts little more than one at it
# The embedding is noisier in a cloud of few cells, and a bend would turn that noise into a bias.
_EMBEDDING_SQUASH = 10
_LEAST_SPREAD = 0.1  # as a share of the median among a part's features


@dataclass(frozen=True, eq=False)
class Features:
    """Fitted without the labels, but for guarding against numbers of cells that follow them."""

    profiler: Profiler
    n_cells: int  # how many of a cloud's first cells are profiled
    floor: float  # of the embedding, before its logarithm
    centres: np.ndarray
    scales: np.ndarray  # before squashing
    weights: np.ndarray  # after it

    @classmethod
    def fit_transform(
        cls,
        profiler: Profiler,
        first_cells: Sequence[np.ndarray],
        embeddings: Embeddings,
        counts: np.ndarray,
        outcome: Outcome,
    ) -> tuple[Features, np.ndarray, np.ndarray]:
        """The fitted features, and what `transform` would give for these clouds."""
        n_cells = _fair_count(counts, min(max(map(len, first_cells)), _MOST_CELLS), outcome)
        gap = _gap(1 / counts, outcome)[0]
        floor = float(_FLOOR_CELLS / np.quantile(counts, 0.05) + _FLOOR_FOR_GAP * gap)
        logs = log_embeddings(embeddings, floor)
        values = _table(profiler, first_cells, n_cells, logs)
        parts = _parts(profiler, logs[0].size)
        centres, scales = np.empty((2, parts[-1].columns.start), np.float32)
        for part in parts[:-1]:
            own = values[:, part.columns]
            centres[part.columns], spreads = own.mean(axis=0), own.std(axis=0)
            squash = _EMBEDDING_SQUASH if part.kind == "embedding" else _SQUASH
            scales[part.columns] = 1 / (squash * (spreads + _LEAST_SPREAD * np.median(spreads) + 1e-4))
        _squash(values, centres, scales)
        weights = np.empty(values.shape[1], np.float32)
        for part in parts:
            weight = WEIGHTS[part.kind] / sum(other.kind == part.kind for other in parts)
            weights[part.columns] = np.sqrt(weight / (values[:, part.columns].var(axis=0).sum() + 1e-2))
        values *= weights
        return cls(profiler, n_cells, floor, centres, scales, weights), values, logs[:, SHARES]

    @property
    def marginal(self) -> slice:
        """The columns of the quantiles and gates."""
        return slice(sum(self.profiler.sizes[:2]))

    @property
    def embedding(self) -> slice:
        return slice(sum(self.profiler.sizes), len(self.centres))

    def transform(
        self, first_cells: Sequence[np.ndarray], embeddings: Embeddings
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cloud's squashed features, for broad differences, and its log shares, for rare populations."""
        logs = log_embeddings(embeddings, self.floor)
        values = _table(self.profiler, first_cells, self.n_cells, logs)
        _squash(values, self.centres, self.scales)
        return values * self.weights, logs[:, SHARES]


def log_embeddings(embeddings: Embeddings, floor: float) -> np.ndarray:
    """Logarithms of the embeddings, with shape (K, bands, R).

    The logarithm of a noisy mean is too low, which would give away a cloud's number of cells. The floor makes
    that bias small even in the smallest clouds, and the second term removes most of the rest.
    """
    raised = embeddings.means + floor
    return np.log(raised) + embeddings.noise / (2 * np.square(raised))


class _Part(NamedTuple):
    kind: str
    columns: slice


def _parts(profiler: Profiler, n_embedding: int) -> list[_Part]:
    n_quantiles, n_gates, *local = profiler.sizes
    kinds = ["quantiles", "gates", *["local moments"] * len(local), "embedding", "extremeness"]
    edges = np.cumsum([0, n_quantiles, n_gates, *local, n_embedding, n_quantiles + n_gates]).tolist()
    spans = zip(kinds, edges[:-1], edges[1:], strict=True)
    return [_Part(kind, slice(start, stop)) for kind, start, stop in spans if stop > start]


def _table(
    profiler: Profiler, first_cells: Sequence[np.ndarray], n_cells: int, logs: np.ndarray
) -> np.ndarray:
    """The profiles and the embeddings, with room after them for what `_squash` adds."""
    *_, embedding, last = _parts(profiler, logs[0].size)
    values = np.empty((len(logs), last.columns.stop), np.float32)
    values[:, embedding.columns] = logs.reshape(len(logs), -1)

    def fill(row: int) -> None:
        values[row, : embedding.columns.start] = profiler.profile(first_cells[row][:n_cells])

    thread_map(fill, range(len(values)))
    return values


def _squash(values: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> None:
    """Also squares the quantiles and gates, since patients often stray each in their own direction."""
    linear, squares = values[:, : len(centres)], values[:, len(centres) :]
    linear -= centres
    linear *= scales
    np.tanh(linear, out=linear)
    np.square(linear[:, : squares.shape[1]], out=squares)


def _fair_count(counts: np.ndarray, most: int, outcome: Outcome) -> int:
    """The most cells that can be profiled before their number follows the outcome.

    A profile is biased by about one over its cells, so such a number would pass for a difference.
    """
    while most > counts.min():
        gap, error = _gap(1 / np.minimum(counts, most), outcome)
        if gap < max(_HARMLESS_GAP, _CHANCE_ERRORS * error):
            break
        most = max(int(0.8 * most), int(counts.min()))
    return most


def _gap(values: np.ndarray, outcome: Outcome) -> tuple[float, float]:
    """How far apart the values lie in the groups, or in the outcome's halves, and its standard error."""
    codes = outcome.values
    if outcome.kind != "groups":
        targets = outcome.targets()[:, 0]
        codes = targets > np.median(targets)
    codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)[1:]
    means = np.bincount(codes, values) / sizes
    error = values.std() * np.sqrt(1 / sizes[means.argmax()] + 1 / sizes[means.argmin()])
    return float(np.ptp(means)), float(error)
