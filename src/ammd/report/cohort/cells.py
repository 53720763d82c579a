"""The cells: on any pair of markers, on the pairs that differ most, and on a map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.geometry.layout import map_points
from ammd.plot.content.axes import Axis, limits
from ammd.plot.content.findings import MOST_MARKERS, marker_labels
from ammd.plot.content.samples import side_colours
from ammd.report import tables
from ammd.report.parts import Part, gather
from ammd.report.points import axis_with_steps, menus, points_data
from ammd.words import p_equals

if TYPE_CHECKING:
    from ammd.cohort.study import Study
    from ammd.plot.content.points import Points
    from ammd.plot.content.samples import Side

_MOST_SLICES = 30


def needed_markers(study: Study) -> list[str]:
    """Those that a gate, a state or a slice is drawn on."""
    needed = [marker for gate in study.gates.values() for marker in gate.markers]
    if study.states is not None:
        needed += study.states["marker"].unique()[:MOST_MARKERS].tolist()
    if study.slices is not None:
        needed += study.slices[["x", "y"]].head(_MOST_SLICES).to_numpy().ravel().tolist()
    return needed


def cells_part(study: Study, points: Points, sides: list[Side], umap: np.ndarray | None) -> Part:
    if umap is None:
        # The map is a picture, not a result, so its seed is fixed.
        name, places = "Map", map_points(study.cells.points, np.random.default_rng(0))
    else:
        name, places = "UMAP", umap
    data = points_data(points, "cell") | {
        "sides": [
            {"name": side.name, "samples": side.samples, "colour": colour}
            for side, colour in zip(sides, side_colours(study, sides), strict=True)
        ],
        "map": [axis_with_steps(_map_axis(f"{name} {index + 1}", places[:, index])) for index in (0, 1)],
    }
    if study.slices is None or study.slices.empty:
        return {"points": data}
    data["pair"] = menus(points, study.slices[["x", "y"]].iloc[0].tolist())
    return gather({"points": data}, _slices_part(study, points))


def _map_axis(title: str, places: np.ndarray) -> Axis:
    places = np.nan_to_num(places.astype(float))
    low, high = limits(places)
    return Axis(title, np.clip(places, low, high), low, high, ticks=[])


def _slices_part(study: Study, points: Points) -> Part:
    assert study.slices is not None
    shown, labels = study.slices.head(_MOST_SLICES), marker_labels(study)
    pairs = [menus(points, pair) for pair in zip(shown["x"], shown["y"], strict=True)]
    titles = [f"{rank}: adjusted {p_equals(p)}" for rank, p in enumerate(shown["pvalue_adjusted"], 1)]
    columns = [
        tables.text(
            "Markers", [f"{labels[x]} and {labels[y]}" for x, y in zip(shown["x"], shown["y"], strict=True)]
        ),
        tables.numbers("Score", shown["score"]),
        tables.pvalues("Adjusted p", shown["pvalue_adjusted"]),
    ]
    chooses = {axis: [pair[axis] for pair in pairs] for axis in "xy"}
    return {
        "points": {"slices": [pair | {"title": title} for pair, title in zip(pairs, titles, strict=True)]},
        "tables": {"slices": tables.table("Pairs of markers", study.slices, columns, chooses)},
    }
