"""The samples: their map, their distances, their markers' densities, and their table."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.plot.content import samples as content
from ammd.plot.content.colours import Colouring, by_category
from ammd.plot.content.evidence import misclassified
from ammd.report import tables
from ammd.report.packing import TOP_STEP, Json, packed, record
from ammd.report.parts import Part
from ammd.report.points import axis_data, colouring_data
from ammd.words import near_one, percent

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study
    from ammd.plot.content.axes import Axis
    from ammd.plot.content.points import Points

_BINS = 48
_MOST_HEIGHTS = 1_000_000  # of all the densities together, so that the page stays small


def samples_part(study: Study, samples: pd.DataFrame, colourings: dict[str, Colouring]) -> Part:
    network, across, distances = study.network, content.across(study), content.distances(study)
    odd, wrong = np.flatnonzero(network.odd), misclassified(study)
    main = content.main_column(study)
    offered = [
        colouring_data(colouring)
        for column, colouring in colourings.items()
        if column == main or (column != "sample" and 1 < len(colouring.key) < len(study.names))
    ]
    if wrong.any():
        by_result = by_category("misclassification", ["misclassified"], np.where(wrong, 0, -1), "the others")
        offered.append(colouring_data(by_result) | {"named": np.flatnonzero(wrong)})
    return {
        "choices": {"sample": {"noun": "Sample", "names": study.names}},
        "samples": {
            "shortNames": content.short_names(study),
            "colourings": offered,
            "across": record(across) | {"axis": _across_axis(across)},
            "map": {
                "x": network.coordinates[:, 0],
                "y": network.coordinates[:, 1],
                "edges": network.edges,
                "odd": odd,
                "named": content.named_on_map(study),
            },
            "distances": record(distances) | {"steps": packed(distances.steps)},
        },
        "tables": {"samples": _table(study, samples, wrong)},
    }


def _across_axis(across: content.Across) -> dict[str, Json]:
    if across.ticks is None:
        return {"title": across.title}
    return {"ticks": across.ticks, "range": [-0.6, len(across.strips) - 0.4]}


def _table(study: Study, samples: pd.DataFrame, wrong: np.ndarray) -> tables.Table:
    columns = [tables.text("Sample", samples.index)]
    for name, values in study.labels.table.items():
        title = (study.labels.name or name) if name == "group" else name
        is_quantity = values.dtype.kind == "f"
        columns.append(
            tables.numbers(title, values, "{:g}".format) if is_quantity else tables.text(title, values)
        )
    columns += [
        tables.counts("Cluster", samples["cluster"]),
        tables.counts("Cells", samples["n_cells"]),
        tables.numbers("Events kept", samples["share_kept"], percent),
    ]
    if study.validation and study.levels:
        columns.append(
            tables.numbers(f"Held-out P({study.sides[0]})", study.validation.predictions, near_one)
        )
    uninformative = ~study.test.informative if study.test else np.zeros(len(samples), bool)
    reasons = {
        "Misclassified.": wrong,
        "Far from all other samples.": samples["odd"].to_numpy(),
        "Did not inform the test.": uninformative,
    }
    notes = [
        " ".join([*(reason for reason, holds in reasons.items() if holds[row]), warnings]).strip()
        for row, warnings in enumerate(samples["warnings"])
    ]
    columns.append(tables.text("Flags", notes))
    tones = ["alert" if note else "" for note in notes]
    return tables.table("Samples", samples, columns, {"sample": range(len(samples))}, tones)


def densities_part(study: Study, points: Points) -> Part:
    """The most telling markers' densities in every sample, and before alignment if there was any."""
    stages = {"densities": study.marker_histograms}
    if study.alignment is not None:
        stages["unaligned"] = study.alignment.before
    count = max(1, _MOST_HEIGHTS // (len(stages) * len(study.names) * _BINS))
    shown = [(study.markers.index(marker), axis) for marker, axis in list(points.axes.items())[:count]]
    return {
        stage: [_densities(axis, found.edges[column], found.counts[:, column]) for column, axis in shown]
        for stage, found in stages.items()
    }


def _densities(axis: Axis, edges: np.ndarray, counts: np.ndarray) -> dict[str, Json]:
    """The histograms, moved to even bins along the axis and lightly smoothed."""
    even, places = np.linspace(axis.low, axis.high, _BINS + 1), axis.place(edges)
    below = np.clip((even[:, None] - places[:-1]) / np.maximum(np.diff(places), 1e-30), 0, 1)
    below[0], below[-1] = 0, 1
    blur = np.exp(-np.square(np.subtract.outer(range(_BINS), range(_BINS))) / 2)
    heights = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) @ np.diff(below, axis=0).T
    heights = heights @ (blur / blur.sum(axis=0))
    # A few samples with a sharp peak must not flatten the others.
    top = min(heights.max(), 3 * np.median(heights.max(axis=1))) or 1
    steps = np.rint(np.minimum(heights / top, 1) * TOP_STEP)
    return {"axis": axis_data(axis), "bins": _BINS, "heights": packed(steps)}
