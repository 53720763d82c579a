"""Figures of a test of two or more samples."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from ammd.plot.common import (
    Categories,
    Scatter,
    Witness,
    draw_histograms,
    draw_null,
    draw_points,
    draw_ranking,
    draw_witness,
)
from ammd.plot.style import INK, RED, Canvas, choose, literal, quarters, resize, to_pyplot, unframe
from ammd.words import ALPHA, p_value

if TYPE_CHECKING:
    from ammd.rows.result import TestResult

_MOST_POINTS = 6000


def plot_test(result: TestResult, kind: str | None = None, **options: Any) -> Figure:
    """Draw "points", "witness", "histograms", "null", "columns" or "pairs"; by default, four in one figure.

    `x` and `y` choose the columns under the points and the witness.
    """
    views = result_views(result, result_scatter(result))
    if kind is not None:
        return to_pyplot(partial(choose(views, kind), **options))

    def overview(canvas: Canvas) -> None:
        resize(canvas, 10, 7)
        panels = quarters(canvas, height_ratios=(4, 3))
        views["points"](panels[0], **options)
        views["witness"](panels[1], **options)
        views["pairs" if result.pairs else "null"](panels[2])
        views["columns"](panels[3])

    return to_pyplot(overview)


def result_views(result: TestResult, scatter: Scatter) -> dict[str, Callable[..., None]]:
    """The drawings that this result has, by name."""
    views: dict[str, Callable[..., None]] = {
        "points": partial(draw_points, scatter=scatter),
        "witness": partial(draw_witness, scatter=scatter),
        "histograms": partial(draw_histograms, scatter=scatter),
        "null": lambda canvas: draw_null(canvas, result.null_distribution, result.statistic, result.pvalue),
        "columns": partial(_draw_columns, result=result),
    }
    return views | {"pairs": partial(_draw_pairs, result=result)} if result.pairs else views


def result_scatter(result: TestResult) -> Scatter:
    examples = [rows[: max(20, _MOST_POINTS // len(result.names))] for rows in result.examples]
    # The examples are in random order, so dealing them out evenly mixes the samples.
    order = np.argsort(np.concatenate([np.linspace(0, 1, len(rows)) for rows in examples]), kind="stable")
    points = np.concatenate(examples)[order]
    codes = np.repeat(np.arange(len(examples)), [len(rows) for rows in examples])[order]
    values, names = result.differences.witness(points), list(result.names)
    if values.ndim == 1:
        witnesses = [Witness(values, f"more in {names[0]}", f"more in {names[1]}")]
    else:
        strongest = np.argsort(-np.abs(values).mean(axis=0), kind="stable")
        witnesses = [Witness(values[:, k], f"more in {names[k]}", "more in the rest") for k in strongest]
    labels = [Categories("Sample", names, codes)]
    return Scatter(points, list(result.columns), result.top_columns, witnesses, labels)


def _draw_columns(canvas: Canvas, result: TestResult) -> None:
    scores = np.sort(result.differences.column_scores)[::-1]
    pale = np.full(len(scores), result.pvalue > ALPHA)
    draw_ranking(canvas, result.top_columns, 100 * scores, "Share of the difference (%)", pale=pale)


def _draw_pairs(canvas: Canvas, result: TestResult) -> None:
    count = len(result.names)
    resize(canvas, 4.2, 3.3)
    axes, pvalues = canvas.subplots(), np.full((count, count), np.nan)
    for pair in result.pairs:
        first, second = sorted(result.names.index(name) for name in (pair.first, pair.second))
        pvalues[second, first] = pair.pvalue_adjusted
    pvalues = pvalues[1:, :-1]
    differ = np.ma.array(pvalues <= ALPHA, mask=np.isnan(pvalues))
    axes.pcolormesh(differ, cmap=ListedColormap(["#e9ecef", RED]), vmin=0, vmax=1, ec="white", lw=8 / count)
    if count <= 10:
        for row, column in np.argwhere(~differ.mask):
            text, colour = p_value(pvalues[row, column]), "white" if differ[row, column] else INK
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=7, color=colour)
    names = [literal(name, 18) for name in result.names]
    ticks = np.arange(0, count - 1, -(-count // 24))
    axes.set_xticks(ticks + 0.5, [names[tick] for tick in ticks], rotation=45, ha="right", size=8)
    axes.set_yticks(ticks + 0.5, [names[tick + 1] for tick in ticks], size=8)
    axes.set_title(f"Adjusted p; red is at most {ALPHA}", loc="left")
    axes.invert_yaxis()
    unframe(axes)
