"""Charts that several kinds of result have: heat maps, effects with intervals, and the permutation test."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ammd.plot.content.axes import Tick
from ammd.plot.content.colours import DIVERGING, Bar, Entry
from ammd.words import p_equals

_MOST_RANKED = 12


@dataclass(frozen=True, eq=False)
class Heatmap:
    title: str
    note: str
    rows: list[str]
    columns: list[str]
    values: np.ndarray  # from 0 to 1 along the bar, or NaN for a blank
    texts: list[list[str]]  # each value in words
    bar: Bar
    starred: list[list[int]] = field(default_factory=list)  # the row and column of each significant value
    labels: list[list[str]] | None = None  # printed in the cells, where there is room


def signed_scale(values: np.ndarray, top: float, colours: list[str] = DIVERGING) -> tuple[np.ndarray, Bar]:
    """Values from -`top` to `top`, as places along a bar."""
    top = float(f"{top:.2g}") or 1
    bar = Bar(colours, [(0, f"{-top:g}"), (0.5, "0"), (1, f"+{top:g}")])
    return np.clip(values / top, -1, 1) / 2 + 0.5, bar


class Effect(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    colour: str
    text: str  # the estimate and its interval in words


class Effects(NamedTuple):
    title: str
    axis_title: str
    ticks: list[Tick] | None
    rows: list[Effect]  # 0 is no effect
    key: list[Entry]


class Ranking(NamedTuple):
    title: str
    names: list[str]
    shares: np.ndarray  # in percent

    @classmethod
    def of(cls, noun: str, names: list[str], shares: np.ndarray) -> Ranking:
        """The first of `names`, which are already in order."""
        first = f" (the first {_MOST_RANKED} of {len(names)})" if len(names) > _MOST_RANKED else ""
        title = f"{noun}, by their part in the difference{first}"
        return cls(title, names[:_MOST_RANKED], 100 * shares[:_MOST_RANKED])


class Chance(NamedTuple):
    """A histogram of the statistic under shuffled labels, and its value under the real ones."""

    title: str
    edges: np.ndarray
    counts: np.ndarray
    observed: float
    is_off_scale: bool

    @classmethod
    def of(cls, null: np.ndarray, statistic: float, pvalue: float) -> Chance:
        # Neither the farthest few shuffles nor a statistic far beyond them may squeeze the rest into one bar.
        bottom, top = np.quantile(null, [0, 0.995]) if len(null) else (statistic, statistic)
        low, high, spread = min(bottom, statistic), max(top, statistic), top - bottom
        is_off_scale = bool(spread > 0 and statistic > bottom + 6 * spread)
        if is_off_scale:
            high = low + 2 * spread
        margin = 0.03 * (high - low) if high - low > 1e-9 * abs(high) else max(1, abs(high))
        bins = 50 if len(null) > 500 else 30
        counts, edges = np.histogram(np.minimum(null, high + margin), bins, (low - margin, high + margin))
        return cls(f"The permutation test ({p_equals(pvalue)})", edges, counts, statistic, is_off_scale)
