"""The cells of a cohort, or the rows of a table, with all that can colour them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ammd.errors import InputError
from ammd.plot.content.axes import Axis
from ammd.plot.content.colours import Colouring, by_sign

_NEAR_COPY = 0.93  # a correlation
_PARTNERS_TRIED = 20


@dataclass(frozen=True, eq=False)
class Points:
    """They are in random order."""

    axes: dict[str, Axis]  # by the column's full name, most telling first
    samples: np.ndarray  # each point's sample, as a position
    colourings: dict[str, Colouring]  # the most telling first

    def axis(self, column: str) -> Axis:
        if str(column) not in self.axes:
            raise InputError(f"There is no column {column!r}. The columns are: {', '.join(self.axes)}.")
        return self.axes[str(column)]

    def pair(self, x: str | None = None, y: str | None = None, among: Sequence[str] = ()) -> tuple[str, str]:
        """The columns asked for, else the first of `among`, else the most telling. One alone comes twice."""
        ranked = list(dict.fromkeys([*among, *self.axes]))
        if x is not None and y is not None:
            return str(x), str(y)
        if y is not None:
            return self._partner(str(y), ranked), str(y)
        first = ranked[0] if x is None else str(x)
        return first, self._partner(first, ranked)

    def histogram(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the bins, and the percentage of each sample's points in each."""
        axis, sizes = self.axis(column), np.bincount(self.samples)
        edges = axis.bin_edges(int(np.clip(np.sqrt(sizes.mean()), 8, 32)))
        counts = np.histogram2d(self.samples, axis.places, [np.arange(len(sizes) + 1), edges])[0]
        return edges, 100 * counts / np.maximum(sizes, 1)[:, None]

    def _partner(self, column: str, ranked: list[str]) -> str:
        """The first that is no near copy of `column`, since that would give a plot of one line."""
        candidates = [name for name in ranked if name != column][:_PARTNERS_TRIED]
        places = [self.axis(name).places for name in (column, *candidates)]
        if not candidates:
            return column
        with np.errstate(invalid="ignore", divide="ignore"):
            likeness = np.nan_to_num(np.abs(np.corrcoef(places)[0, 1:]), nan=1)
        return candidates[np.maximum(likeness, _NEAR_COPY).argmin()]


def by_witness(values: np.ndarray, ends: tuple[str, str]) -> Colouring:
    """The witness grows with density, so the scale is of its root: sparse populations must show too."""
    sizes = np.abs(values)
    top = max(np.quantile(sizes, 0.99), sizes.max() / 3) or 1
    return by_sign("the witness", np.sign(values) * np.sqrt(sizes / top), ends, ["fewer", "same", "more"])
