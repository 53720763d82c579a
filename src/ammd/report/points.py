"""The cells of a cohort, or the rows of a table, as data for scripts/page/dots.js."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from ammd.plot.content.axes import Axis
from ammd.plot.content.colours import Colouring
from ammd.plot.content.points import Points
from ammd.report.packing import TOP_STEP, Json, packed, record

_MOST_AXES = 64


def with_fewer_axes(points: Points, needed: Iterable[str]) -> Points:
    """The most telling columns, and any others that a figure needs."""
    kept = {*list(points.axes)[:_MOST_AXES], *needed}
    return replace(points, axes={name: axis for name, axis in points.axes.items() if name in kept})


def menus(points: Points, pair: Sequence[str]) -> dict[str, int]:
    """Where the menus of the two axes stand for a pair of columns."""
    columns = list(points.axes)
    return {"x": columns.index(pair[0]), "y": columns.index(pair[1])}


def points_data(points: Points, noun: str) -> dict[str, Json]:
    return {
        "noun": noun,
        "axes": [axis_with_steps(axis) for axis in points.axes.values()],
        "pair": menus(points, points.pair()),
        "samples": packed(points.samples),
        "colourings": [colouring_data(colouring) for colouring in points.colourings.values()],
    }


def axis_data(axis: Axis) -> dict[str, Json]:
    return {name: value for name, value in record(axis).items() if name not in ("places", "width", "bands")}


def axis_with_steps(axis: Axis) -> dict[str, Json]:
    steps = np.rint((axis.places - axis.low) / (axis.high - axis.low) * TOP_STEP)
    return axis_data(axis) | {"steps": packed(steps)}


def colouring_data(colouring: Colouring) -> dict[str, Json]:
    return record(colouring) | {"codes": packed(colouring.codes)}
