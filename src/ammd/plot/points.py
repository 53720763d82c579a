"""The cells of a cohort, or the rows of a table, on one or two axes."""

import numpy as np
from matplotlib.axes import Axes

from ammd.plot.content.axes import Axis
from ammd.plot.content.colours import Colouring
from ammd.plot.content.points import Points
from ammd.plot.style import SLANTED, Canvas, colour_bar, legend, literal, resize

_MOST_HISTOGRAMS = 4


def draw_points(
    canvas: Canvas, points: Points, colouring: Colouring, *, x: str | None = None, y: str | None = None
) -> None:
    resize(canvas, 5.6, 4)
    axes, (across, up) = canvas.subplots(), map(points.axis, points.pair(x, y))
    set_axis(axes, "x", across)
    set_axis(axes, "y", up)
    # The sort is stable, so colours of equal depth stay mixed, as the points are.
    order = np.argsort(np.array(colouring.depths)[colouring.codes], kind="stable")
    colours = np.array(colouring.colours)[colouring.codes[order]]
    axes.scatter(across.places[order], up.places[order], dot_area(len(order)), colours, linewidths=0)
    if colouring.key:
        legend(axes, colouring.key)
    if colouring.bar:
        colour_bar(canvas, axes, colouring.bar, colouring.title.capitalize())


def draw_histograms(canvas: Canvas, points: Points, by_sample: Colouring) -> None:
    """The most telling columns, one at a time."""
    columns, key = list(points.axes)[:_MOST_HISTOGRAMS], by_sample.key
    resize(canvas, min(10.5, 1.6 + 3 * len(columns)), max(2.6, 0.6 + 0.2 * min(len(key), 14)))
    row = canvas.subplots(1, len(columns), squeeze=False)[0]
    for axes, column in zip(row, columns, strict=True):
        edges, shares = points.histogram(column)
        for own, entry in zip(shares, key, strict=True):
            axes.stairs(own, edges, color=entry.colour, linewidth=1.3)
        set_axis(axes, "x", points.axis(column))
        axes.locator_params(axis="y", nbins=4)
    row[0].set_ylabel("Share of rows (%)")
    legend(row[-1], key)


def set_axis(axes: Axes, letter: str, axis: Axis) -> None:
    drawn = axes.xaxis if letter == "x" else axes.yaxis
    drawn.set_label_text(literal(axis.title, 40))
    if axis.ticks is not None:
        texts = [literal(text) for _, text in axis.ticks]
        is_crowded = letter == "x" and sum(map(len, texts)) > 24
        drawn.set_ticks([place for place, _ in axis.ticks], texts, **(SLANTED if is_crowded else {}))
        drawn.set_ticks(axis.minor_ticks or [], minor=True)


def dot_area(count: int) -> float:
    return float(np.clip(15_000 / max(count, 1), 3, 25))
