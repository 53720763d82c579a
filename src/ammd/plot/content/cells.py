"""A study's cells, and the gates of its regions among them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.geometry.gates.rules import Box, Ellipsoid
from ammd.plot.content.axes import Axis, Reading, marker_axis, number_axis
from ammd.plot.content.colours import Colouring, by_category, by_fold
from ammd.plot.content.points import Points
from ammd.plot.content.samples import main_column
from ammd.words import joined

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study

_FEWEST_OUTLINED = 10  # cells; fewer say too little of an ellipsoid's reach
_BEYOND_END = 0.015  # an open side of a gate is drawn this share of the axis past the last cell


def study_points(study: Study, sample_colourings: dict[str, Colouring]) -> Points:
    cells, colourings = study.cells, {}
    if cells.enrichment is not None:
        colourings["enrichment"] = by_fold("enrichment", cells.enrichment, more_in(study))
    colourings["region"] = by_category("region", region_names(study), cells.regions - 1, "in no region")
    if cells.types is not None:
        colourings["type"] = by_category("cell type", list(cells.types.categories), cells.types.codes)
    for column in main_column(study), "batch":
        if colouring := sample_colourings.get(column):
            colourings[column] = replace(colouring, codes=colouring.codes[cells.samples])
    axes = {marker: _axis(study, study.markers.index(marker)) for marker in _ranked_markers(study)}
    return Points(axes, cells.samples, colourings)


def more_in(study: Study, more: str = "more") -> tuple[str, str]:
    """What red and blue mean."""
    if modifiers := study.labels.modifiers:
        more = f"a greater rise with {joined(modifier.name for modifier in modifiers)}"
    (case, rest), among = study.sides, "in" if study.levels else "with"
    return f"{more} {among} {case}", f"{more} {among} {rest}"


def region_names(study: Study) -> list[str]:
    return [f"{number}: {name}" for number, name in study.regions["name"].items()]


def of_type(types: pd.Categorical, name: str) -> np.ndarray:
    """Which cells have this type, or one that is nested in it, as "T/CD4" is in "T"."""
    return types.isin([own for own in types.categories if f"{own}/".startswith(f"{name}/")])


def _ranked_markers(study: Study) -> list[str]:
    """Without groups, those that the gates use come first."""
    in_gates = [marker for gate in study.gates.values() for marker in gate.markers]
    return list(dict.fromkeys([*study.top_markers, *in_gates, *study.markers]))


def _axis(study: Study, column: int) -> Axis:
    title, values, units = (
        study.marker_labels[column],
        study.cells.points[:, column].astype(float),
        study.units,
    )
    if units is None:
        return number_axis(title, values)
    return marker_axis(
        title, values, Reading(partial(units.to_reading, column), partial(units.from_reading, column))
    )


class Step(NamedTuple):
    """A gate on one pair of markers."""

    x: str
    y: str
    outline: np.ndarray  # (corners, 2), as places on the two axes
    parent: np.ndarray | None  # which cells passed the steps before
    parent_text: str


def gate_steps(study: Study, points: Points, region: int) -> list[Step]:
    """Thresholds come two markers at a time, as a sorter runs them. An ellipsoid is shown by its shadow."""
    gate = study.gates[region]
    if isinstance(gate.shape, Ellipsoid):
        x, y = points.pair(among=gate.markers)
        across, up = _shadow(gate.shape, [study.markers.index(x), study.markers.index(y)], study.cells.points)
        outline = np.column_stack([points.axis(x).place(across), points.axis(y).place(up)])
        return [Step(x, y, outline, None, "")]

    box, steps = gate.shape, []
    limits = {study.markers[column]: (low, high) for column, low, high in box.sides()}
    for start in range(0, max(1, len(limits)), 2):
        own = list(limits)[start : start + 2]
        x, y = own if len(own) == 2 else points.pair(among=[*own, *gate.markers])
        left, right = _ends(points.axis(x), *limits.get(x, (-np.inf, np.inf)))
        bottom, top = _ends(points.axis(y), *limits.get(y, (-np.inf, np.inf)))
        outline = np.array([(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)])
        before = Box(box.columns[:start], box.lows[:start], box.highs[:start])
        parent = before.contains(study.cells.points) if start else None
        steps.append(Step(x, y, outline, parent, before.describe(study.marker_labels, study.units)))
    return steps


def _ends(axis: Axis, low: float, high: float) -> tuple[float, float]:
    margin = _BEYOND_END * (axis.high - axis.low)
    start, stop = axis.place(np.array([low, high]))
    return start - margin if start == axis.low else start, stop + margin if stop == axis.high else stop


def _shadow(ellipsoid: Ellipsoid, columns: list[int], cells: np.ndarray) -> np.ndarray:
    """The ellipsoid's outline on two columns, shrunk until it just holds its cells: shape (2, corners).

    In many columns the whole outline is far wider than the cells, since its rim holds next to nothing.
    """
    centre, covariance = ellipsoid.centre[columns], ellipsoid.covariance[np.ix_(columns, columns)]
    offsets = cells[ellipsoid.contains(cells)][:, columns] - centre
    squares = (offsets @ np.linalg.pinv(covariance) * offsets).sum(axis=1)
    radius = np.sqrt(squares.max()) if len(squares) >= _FEWEST_OUTLINED else ellipsoid.radius
    variances, directions = np.linalg.eigh(covariance)
    angles = np.linspace(0, 2 * np.pi, 61)
    circle = radius * np.array([np.cos(angles), np.sin(angles)])
    return centre[:, None] + directions * np.sqrt(np.maximum(variances, 0)) @ circle
