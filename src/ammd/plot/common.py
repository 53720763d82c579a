"""The views that a cohort and a test of samples both have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from ammd.plot.style import BLUE, DIVERGING, FAINT, RED, Canvas, legend, literal, palette, resize
from ammd.words import p_equals

WITNESS_LEVELS = 21
OTHERS = "all other regions"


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
        """Steps of the colour scale, whose middle is 0. A few extreme values do not wash out the rest."""
        sizes = np.abs(self.values)
        top = max(np.quantile(sizes, 0.99), sizes.max() / 3) or 1
        return np.rint((np.clip(self.values / top, -1, 1) + 1) * (WITNESS_LEVELS // 2)).astype(int)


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
            raise ValueError(f"There is no column {column!r}. The columns are: {', '.join(self.columns)}.")
        return self.columns.index(str(column))

    def pair(self, x: str | None, y: str | None) -> list[str]:
        """The columns asked for, else the most telling. With one column in all, there is only one."""
        spare = iter([column for column in self.ranked if column not in (x, y)])
        chosen = (next(spare, None) if column is None else column for column in (x, y))
        return [column for column in chosen if column is not None]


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
        edges = np.linspace(*limits(points), 40)
        for code in np.unique(codes):
            density = np.histogram(points[codes == code], edges, density=True)[0]
            axes.stairs(density, edges, color=colours[code], linewidth=1.3)
        axes.set_ylabel("Density")
    else:
        # In turns, so that no colour lies wholly on top of another.
        for part in np.array_split(np.arange(len(points)), max(1, 24 // len(names))):
            for code in np.unique(codes[part]):
                _dots(axes, points[part[codes[part] == code]], colours[code], len(points))
    legend(
        canvas, [Line2D([], [], marker="o", ls="", ms=5, color=colour) for colour in colours], names, title
    )


def _coordinates(axes: Axes, scatter: Scatter, pair: list[str]) -> np.ndarray:
    columns = [scatter.points[:, scatter.position(column)] for column in pair]
    for axis, column, values in zip("xy", pair, columns, strict=False):
        axes.set(**{f"{axis}label": literal(column, 40)})
        if len(pair) == 2 and (width := linear_width(values)):
            getattr(axes, f"set_{axis}scale")("asinh", linear_width=width)
    return np.column_stack([np.clip(values, *limits(values)) for values in columns])


def _dots(axes: Axes, points: np.ndarray, colour: object, total: int) -> None:
    size = float(np.clip(150 / total**0.5, 2, 5))
    axes.plot(*points.T, "o", color=colour, ms=size, mew=0)


def draw_null(canvas: Canvas, null: np.ndarray, statistic: float, pvalue: float) -> None:
    resize(canvas, 3.7, 2.9)
    axes = canvas.subplots()
    low, high = np.min(null, initial=statistic), np.max(null, initial=statistic)
    margin = 0.03 * (high - low) if high - low > 1e-9 * abs(high) else max(1, abs(high))
    counts, edges = np.histogram(null, 60, (low - margin, high + margin))
    axes.stairs(counts, edges, fill=True, color="#9fb0c3")
    axes.axvline(statistic, color=RED, linewidth=1.6)
    side = -1 if statistic > (low + high) / 2 else 1
    axes.annotate(
        f"Observed\n{p_equals(pvalue)}",
        (statistic, 0.97),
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
