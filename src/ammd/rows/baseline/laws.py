"""The null law of the fused statistic at a ladder of sample sizes, which all samples share."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ammd.geometry.whitening import inverse_spreads
from ammd.jit import jit
from ammd.parallel import thread_map
from ammd.rows.baseline.features import Features
from ammd.rows.baseline.variation import RowVariation, signed_roots
from ammd.rows.scores import TIE_TOLERANCE
from ammd.stats.fusion import Fusion

SIZES = np.array([1, 3, 10, 30, 100, 300, 1000, 3000, 30_000])
LEAST_PVALUE = 1e-300

_BATCHES, _BATCH = 20, 200
_BLOCKS_PER_DRAW = 16
_KEPT_DRAWS, _MOST_PROBES = 30, 256  # of each batch, and of each score's features, to see correlations
_LOOSE = 0.3  # a feature whose squared correlation with a far one is less than this stays within its noise
_SCALE_DRAWS, _TAIL_DRAWS = (
    (160, 40),
    12,
)  # the largest, that set the smooth tail's scale, and that it replaces
# The tail is a little heavier than the exponential one that theory gives, which covers the error in its
# scale. `benchmarks/screens/level.py` shows the level that results.
_TAIL_BEND = 0.06

Draw = Callable[[int, np.random.Generator], np.ndarray]  # a batch of null deviates, for samples of a size


class Tail(NamedTuple):
    """A law that is counted where it has enough values, and continued by a smooth tail.

    There -log p rises at first as the excess does, and further out as its root.
    """

    values: np.ndarray  # ascending
    n_top: int  # the largest values, which the smooth tail stands for
    scale: float
    bend: float  # 0 would give an exponential tail

    def sf(self, observed: np.ndarray) -> np.ndarray:
        total, start = len(self.values) + 1, self.values[-self.n_top - 1]
        ties = TIE_TOLERANCE * (1 + np.abs(observed))
        counted = len(self.values) - np.searchsorted(self.values, observed - ties)
        excess = np.maximum(observed - ties - start, 0) / self.scale
        smooth = (self.n_top + 1) * np.exp((1 - np.sqrt(1 + 2 * self.bend * excess)) / self.bend)
        return np.maximum(
            np.where(excess > 0, np.maximum(smooth, counted), counted + 1) / total, LEAST_PVALUE
        )


class Law(NamedTuple):
    """The null for samples of one size."""

    fusion: Fusion
    tail: Tail
    means: np.ndarray  # (scores,)
    spreads: np.ndarray  # (scores,)

    @classmethod
    def fit(cls, features: Features, values: np.ndarray, deviates: np.ndarray) -> Self:
        """From null scores, with shape (draws, scores), and the deviates of some of the draws."""
        fusion = Fusion.fit(values, features.scores.weights)
        # A score of rare features hardly moves in the draws, but a new sample can move it as theory says.
        steepest = _limiting_slopes(features, deviates)
        fusion = fusion._replace(
            slopes=np.where(fusion.slopes > 0, np.minimum(fusion.slopes, steepest), steepest)
        )
        fused = np.sort(fusion(values)).astype(np.float32)
        scale = max(1.0, *(float(fused[-top:].mean() - fused[-top - 1]) for top in _SCALE_DRAWS))
        return cls(
            fusion, Tail(fused, _TAIL_DRAWS, scale, _TAIL_BEND), values.mean(axis=0), values.std(axis=0)
        )


def _limiting_slopes(features: Features, deviates: np.ndarray) -> np.ndarray:
    """How fast -log p rises with each score, far out in the tail of normal features."""
    standard, slopes = deviates * inverse_spreads(deviates), []
    for score, positions in zip(features.scores.scores, features.scores.positions, strict=True):
        far = np.zeros((len(positions), 2))
        far[0] = 1000, 1001
        own = positions.ravel()
        probes = own[:: -(-len(own) // _MOST_PROBES)]
        # When one feature is far out, so are those that are closely correlated with it.
        shared = np.square(standard[:, probes].T @ standard[:, own] / len(standard))
        following = np.maximum(shared - _LOOSE, 0) / (1 - _LOOSE) @ features.weights[own]
        most = max(following.max(), features.weights[own].max(), 1e-3)
        slopes.append(0.5 / np.diff(score.of(far, 1))[0] / most)
    return np.array(slopes)


@dataclass(frozen=True, eq=False)
class Simulation:
    """Draws each law when it is first needed. It holds rows, so only its laws are ever saved."""

    features: Features
    draw: Draw
    largest: int  # beyond this size the law no longer changes
    seed: int
    laws: dict[int, Law] = field(default_factory=dict)

    def __getitem__(self, step: int) -> Law:
        size = min(int(SIZES[step]), self.largest)
        if size not in self.laws:  # two threads may both draw it, and then they get the same

            def batch(index: int) -> tuple[np.ndarray, np.ndarray]:
                deviates = self.draw(size, np.random.default_rng([self.seed, size, index]))
                return self.features.measure(deviates), deviates[:_KEPT_DRAWS].copy()

            values, deviates = map(np.concatenate, zip(*thread_map(batch, range(_BATCHES)), strict=True))
            self.laws[size] = Law.fit(self.features, values, deviates)
        return self.laws[size]

    def __iter__(self) -> Iterator[Law]:
        return (self[step] for step in range(len(SIZES)))


def interpolate(
    laws: Sequence[Law] | Simulation, sizes: np.ndarray, read: Callable[[Law, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each sample, what `read(law, samples)` gives under the laws on either side of its size."""
    places, total = np.interp(np.log(sizes), np.log(SIZES), np.arange(len(SIZES))), np.zeros(len(sizes))
    for step in range(len(SIZES)):
        # Near a step its own law is enough, so that most screens draw only one or two.
        weights = np.clip(1.75 - 2.5 * np.abs(places - step), 0, 1)
        if len(near := np.flatnonzero(weights > 1e-9)):
            total[near] += weights[near] * read(laws[step], near)
    return total


def surprises(
    laws: Sequence[Law] | Simulation, sizes: np.ndarray, values: np.ndarray, widths: np.ndarray | float = 1.0
) -> np.ndarray:
    """-log p, from (samples, scores). `widths` say how much more each score varies than the laws have it."""
    widths = np.broadcast_to(widths, values.shape)

    def read(law: Law, near: np.ndarray) -> np.ndarray:
        fusion = law.fusion._replace(slopes=law.fusion.slopes / widths[near])
        return -np.log(law.tail.sf(fusion(values[near])))

    return np.minimum(interpolate(laws, sizes, read), -math.log(LEAST_PVALUE))


def nearest(laws: Sequence[Law] | Simulation, size: int) -> Law:
    return laws[int(np.abs(np.log(SIZES / size)).argmin())]


@dataclass(frozen=True, eq=False)
class RowDraws:
    """Null samples: some of the baseline's held-out rows, set against the rest of them."""

    residuals: np.ndarray  # (rows, features) float32, which sum to 0
    rows: RowVariation

    @property
    def largest(self) -> int:
        return len(self.residuals) // 2

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        total, length = len(self.residuals), -(-min(size, self.largest) // _BLOCKS_PER_DRAW)
        count, n_blocks = min(size, self.largest) // length, total // length
        # The draws of a batch share random blocks of rows, so their cost does not grow with their size.
        blocks = self.residuals
        if length > 1:
            blocks = _sum_chosen(blocks, rng.permutation(total)[: length * n_blocks].reshape(-1, length))
        # Each random order of the blocks is cut into as many draws as it holds.
        per_order = n_blocks // count
        orders = rng.permuted(np.tile(np.arange(n_blocks), (-(-_BATCH // per_order), 1)), axis=1)
        chosen = orders[:, : per_order * count].reshape(-1, count)[:_BATCH]
        size = count * length
        gaps = _sum_chosen(blocks, np.ascontiguousarray(chosen)) * (total / size / (total - size))
        variances, (down, up) = self.rows.pooled.astype(np.float32), self.rows.jumps.astype(np.float32) / size
        return signed_roots(gaps, variances / size, variances / (total - size), np.where(gaps > 0, up, down))


@jit
def _sum_chosen(table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`table[chosen].sum(axis=1)`, without the copy."""
    sums = np.zeros((len(chosen), table.shape[1]), table.dtype)
    for draw in range(len(chosen)):
        for row in chosen[draw]:
            for column in range(table.shape[1]):
                sums[draw, column] += table[row, column]
    return sums


@dataclass(frozen=True, eq=False)
class UnitDraws:
    """Null samples that also vary as a whole, in the directions in which the baseline's units do."""

    within: RowDraws
    patterns: np.ndarray  # (units, features) float32: the units' deviates, with a length of 1 in each column
    ratios: np.ndarray  # (features,): the variance between units over that between rows

    def __call__(self, size: int, rng: np.random.Generator) -> np.ndarray:
        between = rng.standard_normal((_BATCH, len(self.patterns)), np.float32) @ self.patterns
        shares = (self.ratios / (self.ratios + 1 / size)).astype(np.float32)
        return np.sqrt(1 - shares) * self.within(size, rng) + np.sqrt(shares) * between
