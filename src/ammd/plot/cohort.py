"""The views of a cohort study."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from ammd.plot.charts import draw_chance, draw_effects, draw_heatmap, draw_ranking
from ammd.plot.content import findings
from ammd.plot.content.cells import more_in, region_names, study_points
from ammd.plot.content.charts import Chance
from ammd.plot.content.colours import GREY
from ammd.plot.content.evidence import roc_curves, survival_curves
from ammd.plot.content.points import by_witness
from ammd.plot.content.samples import outcome_name, sample_colourings
from ammd.plot.network import draw_distances, draw_map
from ammd.plot.points import draw_points
from ammd.plot.regions import draw_gate, draw_shares
from ammd.plot.style import Canvas, choose, literal, quarters, resize, to_pyplot, to_svg

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def plot_study(
    study: Study, kind: str | None = None, *, group_column: str | None = None, **options: Any
) -> Figure:
    """Draw one view of a study; by default, the main ones in one figure.

    Every study has "map" (with `color=` "group", "batch", "subject" or "cluster"), "distances", "gate"
    (with `region=` its number), "regions" (with `regions=` their numbers), "profiles" and "cells". Groups
    add "enrichment", "witness", "effects", "states", "null", "markers", and "roc" or "survival". Cell types
    add "types". The views of cells take two markers as `x=` and `y=`.
    `group_column` is the name that a continuous outcome, or groups with numbers for names, are shown with.
    """
    if group_column and group_column != study.labels.name:
        study = replace(study, labels=replace(study.labels, name=group_column))
    views = _views(study)
    if kind is not None:
        return to_pyplot(partial(choose(views, kind), **options))

    def overview(canvas: Canvas) -> None:
        resize(canvas, 11, 7.5)
        panels = quarters(canvas)
        views["map"](panels[0])
        views.get("enrichment", views["cells"])(panels[1], **options)
        views["distances"](panels[2])
        views.get("null", views["profiles"])(panels[3])

    return to_pyplot(overview)


def study_figures(study: Study) -> dict[str, str]:
    """Every view of a study as the text of an SVG file, by name, with a gate for each significant region."""
    views = _views(study)
    gate = views.pop("gate")
    for region in study.regions.index[findings.is_found(study.regions)]:
        views[f"gate_{region}"] = partial(gate, region=region)
    if "batch" in study.samples:
        views["map_by_batch"] = partial(views["map"], color="batch")
    return {name: to_svg(draw, name) for name, draw in views.items()}


def _views(study: Study) -> dict[str, Callable[..., None]]:
    """The drawings that this study has, by name. None is worked out until it is drawn."""
    points = study_points(study, sample_colourings(study))
    views: dict[str, Callable[..., None]] = {
        "map": partial(draw_map, study=study),
        "distances": partial(draw_distances, study=study),
        "gate": partial(draw_gate, study=study, points=points),
        "regions": partial(draw_shares, study=study),
        "profiles": lambda canvas: draw_heatmap(canvas, findings.profiles_heatmap(study, list(points.axes))),
    }
    colourings = dict(points.colourings)
    if study.cells.witness is not None:
        colourings["witness"] = by_witness(study.cells.witness, more_in(study))
    for kind, name in {
        "cells": "region",
        "types": "type",
        "enrichment": "enrichment",
        "witness": "witness",
    }.items():
        if name in colourings:
            views[kind] = partial(draw_points, points=points, colouring=colourings[name])
    if test := study.test:
        effects = partial(findings.effects, study, study.regions, region_names(study), "region")
        views["effects"] = lambda canvas: draw_effects(canvas, effects())
        views["null"] = partial(
            draw_chance, chance=Chance.of(test.null_distribution, test.statistic, test.pvalue)
        )
        views["markers"] = lambda canvas: draw_ranking(canvas, findings.marker_ranking(study))
    if (states := study.states) is not None and not states.empty:
        views["states"] = lambda canvas: draw_heatmap(canvas, findings.states_heatmap(study, states))
    if study.levels and study.validation:
        views["roc"] = partial(_draw_roc, study=study)
    if study.survival is not None:
        views["survival"] = partial(_draw_survival, study=study)
    return views


def _draw_roc(canvas: Canvas, study: Study) -> None:
    resize(canvas, 3.7, 2.9)
    axes = canvas.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, linestyle=":")
    for curve in roc_curves(study):
        axes.plot(*curve.points.T, color=curve.colour, linewidth=1.8, label=curve.name)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="False positive rate")
    axes.set_ylabel(f"True positive rate ({literal(study.sides[0], 18)})")
    axes.legend(loc="lower right")


def _draw_survival(canvas: Canvas, study: Study) -> None:
    resize(canvas, 4.4, 3.2)
    axes = canvas.subplots()
    for name, colour, times, survival, at_risk, censored in survival_curves(study):
        axes.step(times, survival, where="post", color=colour, label=f"{name} ({at_risk[0]})")
        axes.plot(times[censored], survival[censored], "|", color=colour)
    axes.set(
        xlim=(0, None), ylim=(0, 1.04), xlabel=literal(outcome_name(study)), ylabel="Share without the event"
    )
    axes.set_title("Kaplan-Meier curves by held-out risk", loc="left")
    axes.legend(loc="lower left")
