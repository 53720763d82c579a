"""The views that a cohort and a test of samples both have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from ammd.errors import InputError
from ammd.plot.style import BLUE, DIVERGING, FAINT, RED, Canvas, legend, literal, palette, resize
from ammd.words import p_equals

WITNESS_LEVELS = 21
OTHERS = "all other regions"

_NEAR_COPY = 0.93  # a correlation


class Categories(NamedTuple):
    """One label for each item, as codes into `names`."""

    title: str
    names: list[str]
    codes: np.ndarray

    def colours(self) -> list[str]:
        return [
            FAINT if name == OTHERS else colour
            for name, colour in zip(self.names, palette(len(self.names)), strict=True)
        ]


class Witness(NamedTuple):
    values: np.ndarray
    positive: str  # what has more mass where the witness is positive
    negative: str

    def levels(self) -> np.ndarray:
        """Steps of the colour scale, whose middle is 0.

        The witness grows with density, so the scale is of its root: sparse populations must show too.
        """
        sizes = np.abs(self.values)
        top = max(np.quantile(sizes, 0.99), sizes.max() / 3) or 1
        depths = np.sign(self.values) * np.sqrt(np.minimum(sizes / top, 1))
        return np.rint((depths + 1) * (WITNESS_LEVELS // 2)).astype(int)


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points in random order, with all that can colour them."""

    points: np.ndarray
    columns: list[str]
    ranked: list[str]  # the columns, most telling first
    witnesses: list[Witness]
    labels: list[Categories]

    def position(self, column: str) -> int:
        if str(column) not in self.columns:
            raise InputError(f"There is no column {column!r}. The columns are: {', '.join(self.columns)}.")
        return self.columns.index(str(column))

    def pair(self, x: str | None, y: str | None, ranked: Sequence[str] | None = None) -> list[str]:
        """The columns asked for, else the first in rank. With one column in all, there is only one."""
        spare = [column for column in ranked or self.ranked if column not in (x, y)]
        if x is None and y is None:
            x = spare.pop(0)
        if (x is None or y is None) and spare:
            partner = self._partner(str(y if x is None else x), spare[:20])
            x, y = (partner, y) if x is None else (x, partner)
        return [column for column in (x, y) if column is not None]

    def _partner(self, column: str, candidates: list[str]) -> str:
        """The first that is no near copy of `column`, since that would give a plot of one line."""
        values = self.points[:, [self.position(name) for name in (column, *candidates)]]
        with np.errstate(invalid="ignore", divide="ignore"):
            likeness = np.nan_to_num(np.abs(np.corrcoef(values.T)[0, 1:]), nan=1)
        return candidates[np.maximum(likeness, _NEAR_COPY).argmin()]


def limits(values: np.ndarray) -> tuple[float, float]:
    """An axis range that a few far points cannot stretch; those are drawn at its ends."""
    least, low, high, most = np.quantile(values, [0, 0.002, 0.998, 1])
    margin = (high - low) / 2 or np.inf
    low, high = max(least, low - margin), min(most, high + margin)
    return (low, high) if high > low else (low - 1, high + 1)


def linear_width(values: np.ndarray) -> float:
    """For a column with a long tail, the width of the linear part of an arcsinh axis; for any other, 0."""
    sizes = np.abs(values[values != 0])
    if len(sizes) < 50:
        return 0
    small, median, large = np.quantile(sizes, [0.1, 0.5, 0.995])
    # Cytometry that has been transformed once already stays below 20.
    return float(small) if large > 20 * max(median, 1) else 0


def draw_witness(
    canvas: Canvas, scatter: Scatter, *, x: str | None = None, y: str | None = None, which: int = 0
) -> None:
    resize(canvas, 5.2, 4)
    axes, witness = canvas.subplots(), scatter.witnesses[which]
    pair, levels = scatter.pair(x, y), witness.levels()
    points = _coordinates(axes, scatter, pair)
    if len(pair) == 1:
        points = np.column_stack([points, witness.values])
        axes.set_ylabel("Witness")
    middle = WITNESS_LEVELS // 2
    for level in sorted(set(levels), key=lambda level: (abs(level - middle), level)):
        _dots(axes, points[levels == level], DIVERGING(level / (WITNESS_LEVELS - 1)), len(points))
    bar = canvas.colorbar(ScalarMappable(Normalize(-1, 1), DIVERGING), ax=axes, shrink=0.6, aspect=16)
    ends = [literal(text, 14, lines=3) for text in (witness.negative, "no difference", witness.positive)]
    bar.set_ticks([-1, 0, 1], labels=ends)
    bar.ax.spines[:].set_visible(False)
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]


def draw_points(canvas: Canvas, scatter: Scatter, *, x: str | None = None, y: str | None = None) -> None:
    resize(canvas, 5.2, 4)
    axes, (title, names, codes) = canvas.subplots(), scatter.labels[0]
    points, colours = _coordinates(axes, scatter, scatter.pair(x, y)), scatter.labels[0].colours()
    if points.shape[1] == 1:
        _histograms(axes, scatter, scatter.columns[0])
    else:
        behind = np.array(names)[codes] == OTHERS
        # In turns, so that no colour lies wholly on top of another.
        for part in (
            np.flatnonzero(behind),
            *np.array_split(np.flatnonzero(~behind), max(1, 24 // len(names))),
        ):
            for code in np.unique(codes[part]):
                _dots(axes, points[part[codes[part] == code]], colours[code], len(points))
    legend(axes, [Line2D([], [], marker="o", ls="", ms=5, color=colour) for colour in colours], names, title)


def draw_histograms(canvas: Canvas, scatter: Scatter) -> None:
    """The most telling columns, one at a time."""
    columns, labels = scatter.ranked[:4], scatter.labels[0]
    resize(canvas, min(10.5, 1.6 + 3 * len(columns)), max(2.3, 0.6 + 0.2 * min(len(labels.names), 14)))
    row = canvas.subplots(1, len(columns), squeeze=False)[0]
    for axes, column in zip(row, columns, strict=True):
        _histograms(axes, scatter, column)
        axes.yaxis.label.set_visible(axes is row[0])
    legend(row[-1], [Line2D([], [], color=colour) for colour in labels.colours()], labels.names, labels.title)


def _histograms(axes: Axes, scatter: Scatter, column: str) -> None:
    values, labels = _on_axis(axes, "x", scatter, column), scatter.labels[0]
    scale, distinct = axes.xaxis.get_transform(), np.unique(values)
    if 1 < len(distinct) <= 30:  # a bin for each value, so that none is empty or holds two by chance
        gaps = np.diff(distinct) / 2
        edges = np.r_[distinct[0] - gaps[0], distinct[:-1] + gaps, distinct[-1] + gaps[-1]]
    else:
        count = int(np.clip((len(values) / len(labels.names)) ** 0.5, 8, 32))
        low, high = scale.transform(np.array(limits(values)))
        edges = scale.inverted().transform(np.linspace(low, high, count))
    for code in np.unique(labels.codes):
        own = np.clip(values[labels.codes == code], edges[0], edges[-1])
        axes.stairs(100 * np.histogram(own, edges)[0] / len(own), edges, color=labels.colours()[code], lw=1.3)
    axes.set_ylabel("Share in each bin (%)")
    axes.locator_params(axis="y", nbins=4)


def _coordinates(axes: Axes, scatter: Scatter, pair: list[str]) -> np.ndarray:
    return np.column_stack([_on_axis(axes, xy, scatter, name) for xy, name in zip("xy", pair, strict=False)])


def _on_axis(axes: Axes, axis: str, scatter: Scatter, column: str) -> np.ndarray:
    """Give the axis a column's name and scale, and return the column's values within its limits."""
    values = scatter.points[:, scatter.position(column)]
    axes.set(**{f"{axis}label": literal(column, 40)})
    low, high = limits(values)
    if width := linear_width(values):
        getattr(axes, f"set_{axis}scale")("asinh", linear_width=width)
        powers = 10.0 ** np.arange(np.ceil(np.log10(width)), np.log10(max(-low, high)))
        powers = powers[:: len(powers) // 6 + 1]
        ticks = [tick for tick in (*-powers, 0, *powers) if low <= tick <= high]
        getattr(axes, f"set_{axis}ticks")(ticks, [f"{tick:g}" for tick in ticks])
        getattr(axes, f"set_{axis}ticks")([], minor=True)
    return np.clip(values, low, high)


def _dots(axes: Axes, points: np.ndarray, colour: object, total: int) -> None:
    size = float(np.clip(150 / total**0.5, 2, 5))
    axes.plot(*points.T, "o", color=colour, ms=size, mew=0)


def draw_null(canvas: Canvas, null: np.ndarray, statistic: float, pvalue: float) -> None:
    resize(canvas, 3.7, 2.9)
    axes = canvas.subplots()
    # Neither the farthest few relabellings nor a statistic far beyond them may squeeze the rest into one bar.
    bottom, top = np.quantile(null, [0, 0.995]) if len(null) else (statistic, statistic)
    low, high, spread = min(bottom, statistic), max(top, statistic), top - bottom
    off_scale = spread > 0 and statistic > bottom + 6 * spread
    if off_scale:
        high = low + 2 * spread
    margin = 0.03 * (high - low) if high - low > 1e-9 * abs(high) else max(1, abs(high))
    counts, edges = np.histogram(
        np.minimum(null, high + margin), 60 if len(null) > 500 else 30, (low - margin, high + margin)
    )
    axes.stairs(counts, edges, fill=True, color="#9fb0c3")
    if not off_scale:
        axes.axvline(statistic, color=RED, linewidth=1.6)
    side = -1 if statistic > (low + high) / 2 else 1
    beyond = f": {statistic:,.4g},\noff the scale \N{RIGHTWARDS ARROW}" * int(off_scale)
    axes.annotate(
        f"Observed{beyond}\n{p_equals(pvalue)}",
        (min(statistic, high), 0.97),
        (6 * side, 0),
        ("data", "axes fraction"),
        "offset points",
        ha="left" if side > 0 else "right",
        va="top",
        color=RED,
    )
    axes.set(xlabel="Test statistic", ylabel="Relabellings", ylim=(0, 1.2 * max(1, counts.max())))
    axes.locator_params(axis="y", integer=True, nbins=5)


def draw_ranking(
    canvas: Canvas, names: Sequence[str], scores: np.ndarray, label: str, *, pale: np.ndarray | None = None
) -> None:
    """Bars for the first of `names`, which are already in order."""
    resize(canvas, 3.7, 2.9)
    axes, shown = canvas.subplots(), min(len(names), 12)
    colours = BLUE if pale is None else np.where(pale[:shown], FAINT, BLUE)
    axes.barh(range(shown), scores[:shown], 0.7, color=colours)
    axes.set_yticks(range(shown), [literal(name, 22) for name in names[:shown]])
    axes.set(ylim=(max(shown, 5) - 0.4, -0.6), xlabel=label)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    if shown < len(names):
        axes.set_title(f"The first {shown} of {len(names)}", loc="left")
