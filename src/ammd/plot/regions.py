"""A study's regions: their gates, and how common each is in each sample."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ammd.errors import InputError
from ammd.plot.content.cells import gate_steps, region_names
from ammd.plot.content.colours import BLUE, FAINT, INK
from ammd.plot.content.findings import is_found
from ammd.plot.content.points import Points
from ammd.plot.content.samples import Across, across, main_column, sample_colourings, sides
from ammd.plot.network import draw_lines, draw_samples
from ammd.plot.points import dot_area, set_axis
from ammd.plot.style import SLANTED, Canvas, literal, resize
from ammd.words import p_equals, percent

if TYPE_CHECKING:
    from ammd.cohort.study import Study

_FEWEST_SHOWN, _MOST_SHOWN = 4, 8


def draw_gate(canvas: Canvas, study: Study, points: Points, *, region: int = 1) -> None:
    """A column for each side of the comparison, and a row for each step of the gate."""
    _check_regions(study, [region])
    steps, shown = gate_steps(study, points, region), sides(study)
    inside, shares = study.gates[region].contains(study.cells.points), study.region_shares[region].to_numpy()
    resize(canvas, 0.6 + 2.7 * len(shown), 0.4 + 2.8 * len(steps))
    grid = canvas.subplots(len(steps), len(shown), squeeze=False, sharex="row", sharey="row")
    for step, row in zip(steps, grid, strict=True):
        x, y = points.axis(step.x), points.axis(step.y)
        for side, axes in zip(shown, row, strict=True):
            own, title = np.isin(points.samples, side.samples), side.name
            if step is steps[-1]:
                title += f": {percent(side.mean(shares))} of all cells"
            if step.parent is not None:
                own, title = own & step.parent, f"{title}. Drawn: {step.parent_text}"
            for holds, colour in (own & ~inside, FAINT), (own & inside, BLUE):
                axes.scatter(x.places[holds], y.places[holds], dot_area(own.sum()), colour, linewidths=0)
            axes.plot(*step.outline.T, color=INK, linewidth=1.1)
            axes.set_title(literal(title, 36, lines=3), loc="left")
            set_axis(axes, "x", x)
        set_axis(row[0], "y", y)
    canvas.suptitle(literal(f"Region {region_names(study)[region - 1]}", 40 * len(shown), lines=2))


def draw_shares(canvas: Canvas, study: Study, *, regions: Sequence[int] | None = None) -> None:
    table, layout = study.regions, across(study)
    if regions is None:
        regions = list(table.index[: np.clip(is_found(table).sum(), _FEWEST_SHOWN, _MOST_SHOWN)])
    _check_regions(study, regions)
    n_columns = min(4 if len(layout.strips) <= 4 else 2, len(regions))
    n_rows = -(-len(regions) // n_columns)
    resize(canvas, min(10, 3.5 * n_columns + (3 if n_rows > 1 else 0)), 2.8 * n_rows)
    grid, colouring = canvas.add_gridspec(n_rows, n_columns), sample_colourings(study)[main_column(study)]
    for place, region in enumerate(regions):
        axes, shares = canvas.add_subplot(grid[place]), 100 * study.region_shares[region].to_numpy()
        places = np.column_stack([layout.places, shares])
        draw_lines(axes, [places[chain] for chain in layout.chains], 0.7)
        draw_samples(axes, places, colouring, float(np.clip(32 / len(shares) ** 0.5, 2.6, 5.5)))
        _draw_strips(axes, layout, shares)
        title = literal(region_names(study)[region - 1], 34, lines=3)
        if "pvalue_adjusted" in table:
            title += f"\nadjusted {p_equals(table.at[region, 'pvalue_adjusted'])}"
        axes.set_title(title, loc="left", y=1)
        axes.set(ylim=(-0.04 * shares.max(), 1.06 * shares.max() or 1), xlabel=literal(layout.title))
        axes.set_ylabel("" if place % n_columns else "Share of the sample's cells (%)")
        axes.locator_params(axis="y", nbins=4)


def _draw_strips(axes: Axes, layout: Across, shares: np.ndarray) -> None:
    """Each group's name, and a bar at its mean over subjects."""
    if not (strips := layout.strips):
        return
    places, names = np.arange(len(strips)), [literal(strip.name, 20) for strip in strips]
    means = [strip.mean(shares) for strip in strips]
    axes.hlines(means, places - 0.33, places + 0.33, INK, linewidth=1.3, zorder=3)
    is_crowded = len(names) * max(map(len, names)) > (28 if len(names) <= 4 else 56)
    axes.set_xticks(places, names, **(SLANTED if is_crowded else {}))
    axes.set_xlim(-0.6, len(strips) - 0.4)


def _check_regions(study: Study, regions: Sequence[int]) -> None:
    if not len(regions) or not set(regions) <= set(study.regions.index):
        raise InputError(f"The regions are numbered from 1 to {len(study.regions)}; got {list(regions)}.")
