"""Figures of a test of two or more samples."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from ammd.plot.charts import draw_chance, draw_effects, draw_heatmap, draw_ranking
from ammd.plot.content.charts import Chance
from ammd.plot.content.colours import Colouring
from ammd.plot.content.points import by_witness
from ammd.plot.content.rows import Rows, column_ranking, column_sizes, pairs_heatmap, result_rows
from ammd.plot.points import draw_histograms, draw_points
from ammd.plot.style import Canvas, choose, quarters, resize, to_pyplot

if TYPE_CHECKING:
    from ammd.rows.result import TestResult


def plot_test(result: TestResult, kind: str | None = None, **options: Any) -> Figure:
    """Draw one view of a test; by default, four in one figure.

    The kinds are "points", "witness", "histograms", "null", "columns", "sizes" and, for three samples or
    more, "pairs". `x` and `y` choose the columns under the points and the witness.
    """
    views = _views(result)
    if kind is not None:
        return to_pyplot(partial(choose(views, kind), **options))

    def overview(canvas: Canvas) -> None:
        resize(canvas, 11, 7.5)
        panels = quarters(canvas, height_ratios=(4, 3))
        views["points"](panels[0], **options)
        views["witness"](panels[1], **options)
        views["pairs" if result.pairs else "null"](panels[2])
        views["columns"](panels[3])

    return to_pyplot(overview)


def _views(result: TestResult) -> dict[str, Callable[..., None]]:
    """The drawings that this result has, by name. None is worked out until it is drawn."""
    rows = result_rows(result)
    points, by_sample = rows.points, rows.points.colourings["sample"]
    views: dict[str, Callable[..., None]] = {
        "points": partial(draw_points, points=points, colouring=by_sample),
        "witness": lambda canvas, **pair: draw_points(canvas, points, _witness(result, rows), **pair),
        "histograms": partial(draw_histograms, points=points, by_sample=by_sample),
        "null": partial(
            draw_chance, chance=Chance.of(result.null_distribution, result.statistic, result.pvalue)
        ),
        "columns": lambda canvas: draw_ranking(canvas, column_ranking(result)),
        "sizes": lambda canvas: draw_effects(canvas, column_sizes(result)),
    }
    if result.pairs:
        views["pairs"] = lambda canvas: draw_heatmap(canvas, pairs_heatmap(result))
    return views


def _witness(result: TestResult, rows: Rows) -> Colouring:
    """Among several samples, the enrichment of the one that stands out most takes its place."""
    if len(result.names) > 2:
        return next(iter(rows.points.colourings.values()))
    first, second = result.names
    return by_witness(result.differences.witness(rows.values), (f"more in {first}", f"more in {second}"))
