"""The views of a cohort study."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from ammd.plot.common import (
    OTHERS,
    Categories,
    Scatter,
    Witness,
    draw_null,
    draw_points,
    draw_ranking,
    draw_witness,
)
from ammd.plot.marks import GROUP_COLUMN, is_outcome, main_column, sample_categories
from ammd.plot.network import draw_distances, draw_map
from ammd.plot.regions import cell_regions, draw_profiles, draw_regions, first_regions
from ammd.plot.style import (
    BLUE,
    GREY,
    RED,
    Canvas,
    choose,
    literal,
    quarters,
    resize,
    to_pyplot,
)
from ammd.words import ALPHA, group_name, near_one

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def plot_study(
    study: Study, kind: str | None = None, *, group_column: str = GROUP_COLUMN, **options: Any
) -> Figure:
    """Draw one view of a study; by default, the main ones in one figure.

    The kinds are "map" (with `color=` "group", "batch", "subject" or "cluster"), "distances", "profiles",
    "regions" (with `regions=` their numbers) and "cells" (with `x=` and `y=` two markers). Groups add
    "witness" (with `x=` and `y=`), "null", "markers" and "roc".
    `group_column` is the name that a continuous outcome, or groups with numbers for names, are shown with.
    """
    views = study_views(study, study_scatter(study, group_column), group_column)
    if kind is not None:
        return to_pyplot(partial(choose(views, kind), **options))

    def overview(canvas: Canvas) -> None:
        resize(canvas, 10, 7.5)
        panels = quarters(canvas)
        views["map"](panels[0])
        views.get("witness", views["cells"])(panels[1], **options)
        views["distances"](panels[2])
        views.get("null", views["profiles"])(panels[3])

    return to_pyplot(overview)


def study_views(
    study: Study, scatter: Scatter, group_column: str = GROUP_COLUMN
) -> dict[str, Callable[..., None]]:
    """The drawings that this study has, by name."""
    views: dict[str, Callable[..., None]] = {
        "map": partial(draw_map, study=study, group_column=group_column),
        "distances": partial(draw_distances, study=study),
        "regions": partial(draw_regions, study=study, group_column=group_column),
        "profiles": partial(draw_profiles, study=study, ranked=scatter.ranked),
        "cells": partial(draw_points, scatter=scatter),
    }
    if scatter.witnesses:
        views["witness"] = partial(draw_witness, scatter=scatter)
    if test := study.test:
        views["null"] = lambda canvas: draw_null(canvas, test.null_distribution, test.statistic, test.pvalue)
        views["markers"] = partial(_draw_markers, study=study)
    return views | {"roc": partial(_draw_roc, study=study)} if study.levels and study.validation else views


def study_scatter(study: Study, group_column: str = GROUP_COLUMN) -> Scatter:
    cells = study.cells
    regions, first = cell_regions(study), np.array(first_regions(study, 8)) - 1
    codes = np.full(len(regions.names), len(first))
    codes[first] = np.arange(len(first))
    names = [regions.names[code] for code in first] + [OTHERS] * (len(first) < len(codes))
    labels = [Categories("Region", names, codes[regions.codes])]
    for column in dict.fromkeys([main_column(study), "batch", "cluster", "sample"]):
        if column == "sample" or (column in study.samples and not is_outcome(study, column)):
            title, names, codes = sample_categories(study, column)
            labels += [Categories(title, names, codes[cells.samples])] * (len(names) > 1)
    if cells.witness is None:
        spreads = study.region_profiles.loc[cells.regions].std()  # a rare region counts for little
        ranked = list(spreads.sort_values(ascending=False, kind="stable").index)
        return Scatter(cells.points, list(study.markers), ranked, [], labels)
    if study.levels:
        case, *rest = (group_name(name, group_column) for name in sample_categories(study, "group").names)
        witness = Witness(cells.witness, f"more in {case}", f"more in {'the rest' if rest[1:] else rest[0]}")
    else:
        witness = Witness(cells.witness, f"more at high {group_column}", f"more at low {group_column}")
    return Scatter(cells.points, list(study.markers), study.top_markers, [witness], labels)


def _draw_markers(canvas: Canvas, study: Study) -> None:
    ranking = study.marker_ranking
    assert ranking is not None
    pale = np.full(len(ranking), study.pvalue > ALPHA)
    draw_ranking(
        canvas, list(ranking.index), 100 * ranking.to_numpy(), "Share of the difference (%)", pale=pale
    )


def _draw_roc(canvas: Canvas, study: Study) -> None:
    resize(canvas, 3.7, 2.9)
    axes = canvas.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    curves = (study.validation, "Subjects", RED, "-"), (study.batch_validation, "Batches", BLUE, "--")
    for validation, unit, colour, dashes in curves:
        if validation:
            label = f"{unit} held out: {'mean ' * (len(study.levels) > 2)}AUC {near_one(validation.auc)}"
            axes.plot(*validation.roc.T, color=colour, linestyle=dashes, linewidth=1.8, label=label)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="False positive rate")
    axes.set_ylabel(f"True positive rate ({literal(study.case, 18)})")
    axes.legend(loc="lower right")
