"""Every threshold on one column and every quadrant of two, as a family of features."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ammd.geometry.gates.bits import bits_above, count_pairs
from ammd.geometry.gates.cuts import QUANTILES, Units, quantile_cuts
from ammd.geometry.gates.rules import Box

MOST_PAIRED = 64


@dataclass(frozen=True, eq=False)
class GateGrid:
    """C cuts, and the P pairs of them that lie in different columns.

    Its gates are numbered in six runs: above each cut, below each cut, and then each pair's quadrant that is
    above both, above only the first, above only the second, and below both.
    """

    columns: np.ndarray  # (C,), ascending
    cuts: np.ndarray  # (C,)
    paired: np.ndarray  # (C,): whether the cut takes part in quadrants

    @classmethod
    def fit(
        cls,
        points: np.ndarray,
        quantiles: Sequence[float] = QUANTILES,
        *,
        most_paired: int = MOST_PAIRED,
        units: Units | None = None,
    ) -> GateGrid:
        """Cut each column near these quantiles. Of many columns, those that vary most are paired.

        Gaps (NaN) are left out of the quantiles; give `sums` -inf or inf in their place.
        """
        cuts = []
        for column, values in enumerate(np.sort(points.T)):
            ordered = values[np.isfinite(values)]
            cuts.append(quantile_cuts(ordered, column, quantiles, units) if len(ordered) else [])
        columns = np.repeat(np.arange(len(cuts)), [len(own) for own in cuts])
        spreads = np.ma.masked_invalid(points).std(axis=0).filled(0) if len(cuts) > most_paired else 0
        widest = np.argsort(-np.broadcast_to(spreads, len(cuts)), kind="stable")[:most_paired]
        return cls(columns, np.concatenate(cuts), np.isin(columns, widest))

    def __len__(self) -> int:
        return 2 * len(self.cuts) + 4 * self.pairs.shape[1]

    @cached_property
    def pairs(self) -> np.ndarray:
        """The two cuts of each pair, with shape (2, P)."""
        paired = np.flatnonzero(self.paired)
        return paired[np.array(np.nonzero(self.columns[paired, None] < self.columns[paired]))]

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
        """For each unit: its points, those above each cut, and those above both cuts of each pair."""
        each = np.arange(len(self.cuts))
        firsts, seconds = np.hstack([[each, each], self.pairs])
        sums = np.zeros((n_units, 1 + len(firsts)), np.int64)
        sums[:, 0] = np.bincount(units, minlength=n_units)
        for unit, rows in enumerate(np.split(np.argsort(units, kind="stable"), np.cumsum(sums[:-1, 0]))):
            sums[unit, 1:] = count_pairs(bits_above(points[rows], self.columns, self.cuts), firsts, seconds)
        return sums

    def counts(self, sums: np.ndarray) -> np.ndarray:
        """From `sums`, or sums of them, to the points in each gate: shape (..., gates)."""
        totals, above, both = np.split(sums, [1, 1 + len(self.cuts)], axis=-1)
        first, second = above[..., self.pairs[0]], above[..., self.pairs[1]]
        runs = [above, totals - above, both, first - both, second - both, totals - first - second + both]
        return np.concatenate(runs, axis=-1)

    @cached_property
    def sides(self) -> np.ndarray:
        """The two sides that make each gate, with shape (gates, 2).

        Side c is above cut c, and side C + c below it. A single threshold has its side twice.
        """
        count, (first, second) = len(self.cuts), self.pairs
        singles = np.arange(2 * count)
        firsts = [singles, first, first, first + count, first + count]
        seconds = [singles, second, second + count, second, second + count]
        return np.column_stack([np.concatenate(firsts), np.concatenate(seconds)])

    def gate_columns(self) -> np.ndarray:
        """The 2-D slice that each gate lies in, with shape (gates, 2). A threshold repeats its column."""
        return self.columns[self.sides % len(self.cuts)]

    def side(self, side: int) -> Box:
        below, cut = divmod(int(side), len(self.cuts))
        return Box.beyond(self.columns[cut], self.cuts[cut], above=not below)

    def gate(self, index: int) -> Box:
        first, second = self.sides[index]
        return self.side(first) & self.side(second)

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"columns": self.columns, "cuts": self.cuts, "paired": self.paired}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> GateGrid:
        return cls(arrays["columns"], arrays["cuts"], arrays["paired"].astype(bool))
