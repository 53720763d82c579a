"""The gates that a study may report, fitted without the labels, with the cells in each held as bits.

The search for regions runs in memory, on the first cells of each sample's random order: all of them, unless
the study is large. Each sample's cells fill whole 64-bit words, so that it can be counted apart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from ammd.geometry.gates.bits import bits_above, count_sets, fill_bits, pack, total_sets
from ammd.geometry.gates.cuts import QUANTILES, Units, quantile_cuts, valley_cuts
from ammd.geometry.gates.grid import MOST_PAIRED, GateGrid
from ammd.geometry.gates.rules import Box, Ellipsoid, Shape
from ammd.geometry.gates.tree import MOST_SIDES, GateTree, grow_tree
from ammd.parallel import thread_map

# Between the quantiles of the quadrants lie finer ones, to which a gate that was found may move its sides.
_FINE_QUANTILES = (0.001, 0.015, 0.06, 0.15, 0.25, 0.4, 0.6, 0.75, 0.85, 0.94, 0.985, 0.999)
# The share of cells in each ball around a reference, which may lie in a rare population, or around a cell.
_REFERENCE_BALLS = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.03, 0.06, 0.12)
_CELL_BALLS = (0.02, 0.04, 0.07, 0.12, 0.2, 0.35)
_MOST_CELL_CENTRES, _CELLS_PER_CENTRE = 256, 25
_CUT_CELLS, _RADIUS_CELLS, _TREE_CELLS = 30_000, 8000, 4000
_TILE_CENTRES, _TILE_WORDS = 64, 32  # whose distances stay in the cache
_WORDS_OF_A_TASK = 1_000_000
_FARTHEST = 1e4  # in standard deviations, so that squares stay finite in single precision


class Balls(NamedTuple):
    """Ellipsoids that are round once each column is divided by its standard deviation."""

    centres: np.ndarray  # (centres, d), standardised
    owners: np.ndarray  # (balls,): each one's centre
    squares: np.ndarray  # (balls,): of the radii


@dataclass(frozen=True, eq=False)
class Candidates:
    """A gate is a row of four numbers, its sides, and holds the cells that all four hold.

    Sides are numbered as in `GateGrid`. Then come `everything`, which fills up short rows, and the balls.
    """

    cells: Sequence[np.ndarray]  # each sample's first cells
    fitted: np.ndarray  # (K,): how many of them the gates are fitted to
    references: np.ndarray
    units: Units | None
    seed: int

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(cells) for cells in self.cells])

    @cached_property
    def edges(self) -> np.ndarray:
        """The first word of each sample, and the end of the last."""
        return np.concatenate([[0], np.cumsum(-(-self.sizes // 64))])

    @cached_property
    def owners(self) -> np.ndarray:
        """The sample of each bit."""
        return np.repeat(np.arange(len(self.cells), dtype=np.int32), 64 * np.diff(self.edges))

    def first(self, counts: np.ndarray) -> np.ndarray:
        """The set of so many first cells of each sample."""
        ends = 64 * self.edges[:-1] + np.minimum(counts, self.sizes)
        return pack(np.arange(len(self.owners)) < ends[self.owners])

    def padded(self, values: Sequence[np.ndarray], fill: float = 0) -> np.ndarray:
        """From an array for each sample's cells, to one with a row for each bit."""
        joined = np.full((len(self.owners), *values[0].shape[1:]), fill, values[0].dtype)
        for start, own in zip(64 * self.edges, values, strict=False):
            joined[start : start + len(own)] = own
        return joined

    @cached_property
    def pool(self) -> np.ndarray:
        """The cells that the gates are fitted to, in random order. Exchangeable samples give equally many."""
        counts = np.minimum(self.fitted, self.sizes)
        counts = np.ceil(counts * min(1, _CUT_CELLS / counts.sum())).astype(int)
        points = np.concatenate([cells[:count] for cells, count in zip(self.cells, counts, strict=True)])
        return points[np.random.default_rng(self.seed).permutation(len(points))]

    @cached_property
    def centre(self) -> np.ndarray:
        return self.pool.mean(axis=0)

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.where(np.ptp(self.pool, axis=0) > 0, self._deviations, 1)

    def standardise(self, points: np.ndarray) -> np.ndarray:
        places = points - self.centre
        places /= self.spreads
        return places.clip(-_FARTHEST, _FARTHEST, out=places).astype(np.float32)

    @cached_property
    def places(self) -> np.ndarray:
        """The standardised cell of each bit."""
        return self.padded(thread_map(self.standardise, self.cells))

    @property
    def grid(self) -> GateGrid:
        return self._cuts[0]

    @property
    def valleys(self) -> np.ndarray:
        """Whether each cut lies between two modes of its marker."""
        return self._cuts[1]

    @cached_property
    def tree(self) -> GateTree:
        points, grid = self.pool[:_TREE_CELLS], self.grid
        usable = np.flatnonzero(grid.paired)
        above = points[:, grid.columns[usable]] >= grid.cuts[usable]
        sides = np.concatenate([usable, usable + len(grid.cuts)]).tolist()
        nodes, leaves = (
            [tuple(sides[side] for side in node) for node in part]
            for part in grow_tree(self.standardise(points), above, self.valleys[usable])
        )
        return GateTree(nodes, leaves)

    @cached_property
    def balls(self) -> Balls:
        places = self.standardise(self.pool[:_RADIUS_CELLS])
        n_cells = min(_MOST_CELL_CENTRES, len(places) // _CELLS_PER_CENTRE)
        centres = np.vstack([self.standardise(self.references), places[:n_cells]])
        squares = _lifted(centres, first=True) @ -_lifted(places, first=False).T
        squares.sort(axis=1)
        owners, ranks = [], []
        for owner in range(len(centres) if places.shape[1] > 1 else 0):  # in one column, a ball is a box
            shares = _REFERENCE_BALLS if owner < len(self.references) else _CELL_BALLS
            own = sorted({int(share * len(places)) for share in shares} - {0, 1})
            owners += [owner] * len(own)
            ranks += own
        rows, columns = np.array(owners, int), np.array(ranks, int)
        # Just short of a cell, so that rounding cannot decide on which side it and its copies lie.
        return Balls(centres, rows, np.maximum(0.999 * squares[rows, columns], 1e-3))

    @property
    def everything(self) -> int:
        return 2 * len(self.grid.cuts)

    @cached_property
    def bits(self) -> np.ndarray:
        """The cells of each side, with shape (sides, words)."""
        grid, balls, n_cuts = self.grid, self.balls, len(self.grid.cuts)
        bits = np.empty((self.everything + 1 + len(balls.owners), self.edges[-1]), np.uint64)
        bits[self.everything] = valid = self.first(self.sizes)
        places, centres, limits = self.places, _lifted(balls.centres, first=True), -balls.squares
        firsts = np.arange(0, len(centres) + _TILE_CENTRES, _TILE_CENTRES)
        tiles = list(zip(firsts, starmap(slice, pairwise(balls.owners.searchsorted(firsts))), strict=False))

        def fill_sides(sample: int) -> None:
            words = slice(*self.edges[sample : sample + 2])
            above = bits_above(self.cells[sample], grid.columns, grid.cuts)
            bits[:n_cuts, words], bits[n_cuts : 2 * n_cuts, words] = above, ~above & valid[words]

        def fill_balls(start: int) -> None:
            words, of_balls = slice(start, start + _TILE_WORDS), bits[self.everything + 1 :]
            cells = _lifted(places[64 * words.start : 64 * words.stop], first=False)
            for first, own in tiles:
                closeness = centres[first : first + _TILE_CENTRES] @ cells.T
                fill_bits(
                    closeness, balls.owners[own] - first, limits[own], valid[words], of_balls[own, words]
                )

        thread_map(fill_sides, range(len(self.cells)))
        thread_map(fill_balls, range(0, self.edges[-1], _TILE_WORDS))
        return bits

    def gates(self, rows: Sequence[Sequence[int]] | np.ndarray) -> np.ndarray:
        """Rows of sides, each filled up to four."""
        gates = np.full((len(rows), MOST_SIDES), self.everything)
        if isinstance(rows, np.ndarray):
            gates[:, : rows.shape[1]] = rows
        else:
            for gate, sides in zip(gates, rows, strict=True):
                gate[: len(sides)] = sides
        return gates

    def ball_gates(self) -> np.ndarray:
        return self.gates(np.arange(self.everything + 1, len(self.bits))[:, None])

    def is_ball(self, gates: np.ndarray) -> np.ndarray:
        return gates[..., 0] > self.everything

    def columns(self, gates: np.ndarray) -> np.ndarray:
        """The column that each side cuts, or -1."""
        columns = np.concatenate([self.grid.columns, self.grid.columns, [-1]])
        return columns[np.minimum(gates, self.everything)]

    def count(self, gates: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Each sample's cells in each gate, with shape (K, gates)."""
        count = partial(count_sets, self.bits, among=among, edges=self.edges, everything=self.everything)
        return self._in_parts(count, gates)

    def totals(self, gates: np.ndarray, *among: np.ndarray) -> np.ndarray:
        """All samples' cells in each gate, with a row for each of some sets of cells."""
        return self._in_parts(partial(total_sets, self.bits, among=np.array(among)), gates)

    def _in_parts(self, count: Callable[[np.ndarray], np.ndarray], gates: np.ndarray) -> np.ndarray:
        parts = np.array_split(gates, 1 + len(gates) * self.edges[-1] // _WORDS_OF_A_TASK)
        return np.hstack(thread_map(count, parts))

    def count_members(self, members: np.ndarray) -> np.ndarray:
        """Each sample's cells in each of some sets of bits, with shape (K, sets)."""
        return np.add.reduceat(np.bitwise_count(members), self.edges[:-1], axis=-1, dtype=np.int32).T

    def members(self, gates: np.ndarray) -> np.ndarray:
        """The cells of each gate, as bits."""
        members = self.bits.take(gates[..., 0], axis=0)
        for sides in gates.T[1:]:
            if (sides != self.everything).any():
                members &= self.bits[sides]
        return members

    def shape(self, gate: np.ndarray) -> Shape:
        if self.is_ball(gate):
            ball = gate[0] - self.everything - 1
            return self.ellipsoid(self.balls.centres[self.balls.owners[ball]], self.balls.squares[ball])
        return self.box(gate)

    def box(self, gate: np.ndarray) -> Box:
        sides = (self.grid.side(side) for side in gate if side < self.everything)
        return reduce(Box.__and__, sides, Box((), (), ()))

    def ellipsoid(self, centre: np.ndarray, square: float) -> Ellipsoid:
        """The ball with this standardised centre and squared radius."""
        return Ellipsoid(self.centre + centre * self.spreads, self._covariance, float(np.sqrt(square)))

    def blocks(self, count: int, width: int = 1) -> Iterator[slice]:
        """Runs of gates, so short that `width` numbers for each gate and sample take little memory."""
        step = max(16, (1 << 17) // (width * len(self.cells)))
        return (slice(start, start + step) for start in range(0, max(count, 1), step))

    @cached_property
    def _deviations(self) -> np.ndarray:
        return self.pool.std(axis=0)

    @cached_property
    def _covariance(self) -> np.ndarray:
        return np.diag(np.square(self.spreads))

    @cached_property
    def _cuts(self) -> tuple[GateGrid, np.ndarray]:
        widest = set(np.argsort(-self._deviations, kind="stable")[:MOST_PAIRED].tolist())
        rows: list[tuple[float, ...]] = []
        for column, ordered in enumerate(thread_map(np.sort, self.pool.T)):
            paired = column in widest
            # Of cuts that part the same cells, a later one replaces an earlier one.
            kinds = [
                (quantile_cuts(ordered, column, _FINE_QUANTILES if paired else (), self.units), False, False),
                (quantile_cuts(ordered, column, QUANTILES, self.units), paired, False),
                (valley_cuts(ordered, column, self.units), paired, True),
            ]
            by_rank = {ordered.searchsorted(cut): (cut, *marks) for cuts, *marks in kinds for cut in cuts}
            rows += [(column, cut, in_pairs, valley) for cut, in_pairs, valley in sorted(by_rank.values())]
        columns, cuts, in_pairs, valleys = np.array(rows, float).reshape(-1, 4).T
        return GateGrid(columns.astype(int), cuts.copy(), in_pairs > 0), valleys > 0


def _lifted(points: np.ndarray, *, first: bool) -> np.ndarray:
    """With two more columns, so that the product of a first and a second is minus their squared distance."""
    lengths, ones = -np.einsum("nd,nd->n", points, points), np.ones(len(points), points.dtype)
    return np.column_stack([2 * points, lengths, ones] if first else [points, ones, lengths])
