"""The map of a study's samples, and their distances."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap

from ammd.errors import InputError
from ammd.plot.content.colours import FAINT, INK, Colouring
from ammd.plot.content.samples import distances, main_column, named_on_map, sample_colourings, short_names
from ammd.plot.style import Canvas, colour_bar, legend, literal, resize, unframe

if TYPE_CHECKING:
    from ammd.cohort.study import Study

_SHAPES = "osD^v"
_MOST_NAMED_ROWS = 40


def draw_map(canvas: Canvas, study: Study, *, color: str | None = None) -> None:
    colourings = sample_colourings(study)
    if (column := color or main_column(study)) not in colourings:
        raise InputError(f"The map can be coloured by {', '.join(colourings)}; not by {column!r}.")
    resize(canvas, 5.4, 4.2)
    axes, network, colouring = canvas.subplots(), study.network, colourings[column]
    places, count = network.coordinates, len(study.names)
    size = float(np.clip(48 / count**0.5, 3.8, 8))
    draw_lines(axes, list(places[network.edges]), 0.6 if count < 100 else 0.3)
    draw_samples(axes, places, colouring, size)
    axes.plot(*places[network.odd].T, "o", markersize=size + 5, markerfacecolor="none", markeredgecolor=INK)
    names = [literal(name, 22) for name in short_names(study)]
    for sample in named_on_map(study):
        is_left = places[sample, 0] <= places[:, 0].mean()
        offset, side = ((9, 0), "left") if is_left else ((-9, 0), "right")
        axes.annotate(
            names[sample], places[sample], offset, textcoords="offset points", ha=side, va="center", size=7.5
        )
    if colouring.bar:
        colour_bar(canvas, axes, colouring.bar, colouring.title)
    elif column != "sample":
        legend(axes, colouring.key, _SHAPES)
    axes.set(xticks=[], yticks=[], xlabel="Map 1", ylabel="Map 2")
    axes.margins(0.07)


def draw_samples(axes: Axes, places: np.ndarray, colouring: Colouring, size: float) -> None:
    """Shapes tell the groups apart where colour cannot."""
    for code in np.unique(colouring.codes):
        shape = "o" if colouring.bar else _SHAPES[code % len(_SHAPES)]
        own = places[colouring.codes == code]
        axes.plot(*own.T, shape, color=colouring.colours[code], ms=size, mec="white", mew=size / 12)


def draw_lines(axes: Axes, lines: list[np.ndarray], width: float) -> None:
    axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=width, zorder=1))


def draw_distances(canvas: Canvas, study: Study) -> None:
    resize(canvas, 5.6, 4.2)
    axes, (order, steps, bar) = canvas.subplots(), distances(study)
    colouring, count = sample_colourings(study)[main_column(study)], len(order)
    thickness, end = 0.035 * count, count - 0.5
    near, far = -0.5 - 0.25 * thickness, -0.5 - 1.25 * thickness
    for codes, colours, extent in (
        (steps, bar.colours, (-0.5, end, end, -0.5)),
        (colouring.codes[order, None], colouring.colours, (far, near, end, -0.5)),
    ):
        axes.imshow(
            codes,
            ListedColormap(colours),
            vmin=0,
            vmax=len(colours),
            extent=extent,
            interpolation="nearest",
            aspect="auto",
        )
    named, names = order if count <= _MOST_NAMED_ROWS else order[:0], short_names(study)
    axes.set_yticks(
        range(len(named)), [literal(names[sample], 22) for sample in named], size=min(8, 240 / count)
    )
    axes.set(xlim=(far, end), ylim=(end, -0.5), xticks=[])
    axes.set_xlabel(f"{len(study.names)} samples, ordered by similarity")
    unframe(axes)
    if colouring.key:
        legend(axes, colouring.key, "s")
    colour_bar(canvas, axes, bar, "Distance")
