"""A cloud's profile: its markers' quantiles, its shares in gates, and its local means and spreads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ammd.cohort.embedding.tree import Tree
from ammd.geometry.gates.bits import bits_above, count_pairs
from ammd.geometry.gates.grid import GateGrid
from ammd.geometry.nearest import nearest_references
from ammd.geometry.scaling import central_range
from ammd.jit import jit
from ammd.kernel.definition import Kernel

_QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
_CUTS = 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97  # the pool's quantiles at which gates cut a marker
_MOST_PAIRS = 1500  # of cuts; gates overlap so much that more add nothing
_MOST_COLUMNS = 64
_TRIM = 0.005
_NEIGHBOURHOODS = 16, 64  # references are also taken together, in this many groups
_MOST_LOCAL_VALUES = 20_000_000  # over all clouds; beyond this the finest neighbourhoods are left out
_PRIOR_CELLS = 5  # a local mean or spread is shrunk toward the pool's, which counts as this many cells
_LEAST_VARIANCE = 0.01  # as a share of the column's
_LEAST_VARIANCE_RATIO = 0.02


@dataclass(frozen=True, eq=False)
class Profiler:
    """Fitted to a pool without the labels. A neighbourhood is the cells nearest to some of the references."""

    kernel: Kernel
    columns: np.ndarray  # (c,): those whose quantiles and local moments are taken
    limits: np.ndarray  # (3, c): their medians, and the values beyond which they are clipped
    cut_columns: np.ndarray  # (cuts,)
    cuts: np.ndarray  # (cuts,)
    pairs: np.ndarray  # (2, P): the cuts that make four quadrants
    neighbourhoods: np.ndarray  # (N, R): 1 where it holds the reference; the coarsest come first
    level_sizes: np.ndarray  # how many neighbourhoods each level of fineness has
    local_means: np.ndarray  # (N, c): of the pool
    local_variances: np.ndarray  # (N, c)

    @classmethod
    def fit(cls, kernel: Kernel, tree: Tree, pool: np.ndarray, n_clouds: int) -> Profiler:
        """The pool must be in random order."""
        few = pool[:6000]
        columns = np.sort(np.argsort(-few.std(axis=0), kind="stable")[:_MOST_COLUMNS])
        grid = GateGrid.fit(few[:, columns], _CUTS)
        n_pairs = min(grid.pairs.shape[1], _MOST_PAIRS)
        pairs = grid.pairs[:, np.arange(n_pairs) * grid.pairs.shape[1] // max(n_pairs, 1)]
        levels = _levels(tree, _MOST_LOCAL_VALUES // (2 * len(columns) * n_clouds))
        unfitted = cls(
            kernel,
            columns,
            central_range(few[:, columns], _TRIM),
            columns[grid.columns],
            grid.cuts,
            pairs,
            np.vstack(levels),
            np.array([len(level) for level in levels]),
            np.empty(0),
            np.empty(0),
        )
        many = pool[:24_000]
        counts, sums, squares = unfitted._local_sums(many, unfitted._scaled(many))
        means = sums / np.maximum(counts, 1)
        variances = np.maximum(squares / np.maximum(counts, 1) - np.square(means), 0)
        return replace(unfitted, local_means=means, local_variances=variances)

    def check(self) -> None:
        """Compiled loops trust their indices, so those from a file are checked first."""
        width, n_cuts = len(self.kernel.scales), len(self.cuts)
        indices = (self.columns, width), (self.cut_columns, width), (self.pairs, n_cuts)
        if not (
            all(own.dtype == np.int64 and ((own >= 0) & (own < end)).all() for own, end in indices)
            and self.limits.shape == (3, *self.columns.shape) == (3, self.columns.size)
            and self.cut_columns.shape == self.cuts.shape == (n_cuts,)
            and self.pairs.shape == (2, self.pairs.size // 2)
            and self.neighbourhoods.shape[1:] == (len(self.kernel),)
            and self.limits.dtype == self.cuts.dtype == np.float64
        ):
            raise ValueError("the profile does not fit the markers")

    @property
    def sizes(self) -> list[int]:
        """The lengths of a profile's parts: quantiles, gates, each level's means, and each one's spreads."""
        local = (self.level_sizes * len(self.columns)).tolist()
        return [len(_QUANTILES) * len(self.columns), len(self.cuts) + 4 * self.pairs.shape[1], *local, *local]

    def profile(self, cells: np.ndarray) -> np.ndarray:
        scaled = self._scaled(cells)
        parts = _quantiles(scaled), self._gate_shares(cells), *self._local_moments(cells, scaled)
        return np.concatenate([part.ravel() for part in parts], dtype=np.float32)

    def _scaled(self, cells: np.ndarray) -> np.ndarray:
        """The columns as rows, clipped, centred, and in about standard deviations."""
        centre, low, high = self.limits
        return _clip_and_scale(
            cells, self.columns, centre, low, high, 5 / np.where(high > low, high - low, 1)
        )

    def _gate_shares(self, cells: np.ndarray) -> np.ndarray:
        """The arcsine of the root makes the sampling noise of every share the same."""
        bits, each = bits_above(cells, self.cut_columns, self.cuts), np.arange(len(self.cuts))
        above, both = count_pairs(bits, each, each), count_pairs(bits, self.pairs[0], self.pairs[1])
        first, second = above[self.pairs]
        counts = np.concatenate(
            [above, both, first - both, second - both, len(cells) - first - second + both]
        )
        return np.arcsin(np.sqrt(counts / len(cells)))

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        rows, references = np.nonzero(self.neighbourhoods)
        return np.ascontiguousarray(rows), np.ascontiguousarray(references)

    def _local_sums(self, cells: np.ndarray, scaled: np.ndarray) -> list[np.ndarray]:
        nearest = nearest_references(self.kernel, cells)[0]
        sums = _power_sums(scaled, nearest, *self._members, *self.neighbourhoods.shape)
        return np.split(sums, [1, 1 + len(self.columns)], axis=1)

    def _local_moments(self, cells: np.ndarray, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each neighbourhood's shift in the pool's local deviations, and the log ratio of its variance."""
        counts, sums, squares = self._local_sums(cells, scaled)
        means, variances = self.local_means, self.local_variances + _LEAST_VARIANCE
        shifts = (sums - counts * means) / ((counts + _PRIOR_CELLS) * np.sqrt(variances))
        excess = squares - 2 * means * sums + counts * (np.square(means) - self.local_variances)
        ratios = 1 + excess / ((counts + _PRIOR_CELLS) * variances) - np.square(shifts)
        return shifts, np.log(np.maximum(ratios, _LEAST_VARIANCE_RATIO))


def _levels(tree: Tree, most: int) -> list[np.ndarray]:
    """Ever finer ways to share out the references, ending with each alone, up to `most` parts in all."""
    n_nodes, n_references = tree.members.shape
    levels: list[np.ndarray] = []
    for size in [*(size for size in _NEIGHBOURHOODS if size < n_references), n_references]:
        if levels and sum(map(len, levels)) + size > most:
            break
        # The last `size - 1` nodes are the last merges, so what they merged and is not among them is left.
        merged = tree.children[len(tree.children) - size + 1 :].ravel()
        levels.append(tree.members[np.sort(merged[merged <= n_nodes - size])] if size > 1 else tree.members)
    return levels


def _quantiles(rows: np.ndarray) -> np.ndarray:
    # A full sort is vectorised, and several times as fast as np.quantile's partitions.
    ordered, places = np.sort(rows, axis=1), _QUANTILES * (rows.shape[1] - 1)
    below, above = ordered[:, np.floor(places).astype(int)], ordered[:, np.ceil(places).astype(int)]
    return below + places % 1 * (above - below)


@jit
def _clip_and_scale(
    cells: np.ndarray,
    columns: np.ndarray,
    centre: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    out = np.empty((len(columns), len(cells)), np.float32)
    for row in range(len(cells)):
        for k, column in enumerate(columns):
            out[k, row] = (min(max(cells[row, column], low[k]), high[k]) - centre[k]) * scales[k]
    return out


@jit
def _power_sums(
    scaled: np.ndarray,
    nearest: np.ndarray,
    neighbourhoods: np.ndarray,
    members: np.ndarray,
    n_neighbourhoods: int,
    n_references: int,
) -> np.ndarray:
    """For each neighbourhood: its cells, then their sum in each column, then their sum of squares."""
    width = len(scaled)
    own, out = np.zeros((n_references, 1 + 2 * width)), np.zeros((n_neighbourhoods, 1 + 2 * width))
    for cell, reference in enumerate(nearest):
        own[reference, 0] += 1
        for column in range(width):
            own[reference, 1 + column] += scaled[column, cell]
            own[reference, 1 + width + column] += scaled[column, cell] ** 2
    for index, neighbourhood in enumerate(neighbourhoods):
        for column in range(1 + 2 * width):
            out[neighbourhood, column] += own[members[index], column]
    return out
