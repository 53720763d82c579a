"""A study's regions: what they are, and how common in each sample."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ammd.errors import InputError
from ammd.plot.common import Categories
from ammd.plot.marks import (
    GROUP_COLUMN,
    is_outcome,
    jitter,
    main_column,
    places,
    plot_samples,
    sample_categories,
    samples_id,
    segments,
)
from ammd.plot.style import (
    BLUE,
    FAINT,
    INK,
    SLANTED,
    Canvas,
    colour_bar,
    literal,
    resize,
    unframe,
)
from ammd.words import leading_regions, p_equals

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study


def first_regions(study: Study, count: int) -> list[int]:
    return sorted(list(dict.fromkeys([*leading_regions(study.regions, count), *study.regions.index]))[:count])


def cell_regions(study: Study) -> Categories:
    names = [f"{number}: {name}" for number, name in study.regions["name"].items()]
    return Categories("Region", names, study.cells.regions - 1)


def region_levels(study: Study) -> pd.DataFrame:
    """Each region's markers, in standard deviations from the mean of all cells."""
    points = study.cells.points
    spread = points.std(axis=0)
    return (study.region_profiles - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def draw_regions(
    canvas: Canvas, study: Study, *, regions: Sequence[int] | None = None, group_column: str = GROUP_COLUMN
) -> None:
    table, column = study.regions, main_column(study)
    if regions is None:
        regions = first_regions(study, 8 if len(leading_regions(table, 8)) > 4 else 4)
    if not len(regions) or not set(regions) <= set(table.index):
        raise InputError(f"The regions are numbered from 1 to {len(table)}; got {list(regions)}.")
    wide = 4 if is_outcome(study, column) or len(sample_categories(study, column).names) <= 4 else 2
    wide = min(wide, len(regions))
    rows = -(-len(regions) // wide)
    resize(canvas, min(10, 3.5 * wide + 3 * (len(regions) > wide)), 2.6 * rows)
    grid = canvas.add_gridspec(rows, wide)
    for place, region in enumerate(regions):
        axes, shares = canvas.add_subplot(grid[place]), 100 * study.region_shares[region].to_numpy()
        if is_outcome(study, column):
            gid = samples_id(axes, np.arange(len(shares)))
            axes.plot(
                study.samples[column].to_numpy(), shares, "o", color=BLUE, ms=4, mew=0, alpha=0.7, gid=gid
            )
            axes.set_xlabel(literal(group_column))
        else:
            _draw_strips(axes, study, sample_categories(study, column), shares)
        # Lines break between markers, never between a marker and its level.
        name = re.sub("(?<!,) ", "\N{NO-BREAK SPACE}", table.at[region, "name"])
        title = literal(f"{region}: {name}", 34, lines=3)
        if study.test:
            title += f"\nadjusted {p_equals(table.at[region, 'pvalue_adjusted'])}"
        axes.set_title(title, loc="left", y=1)
        axes.set(ylim=(-0.04 * shares.max(), 1.06 * shares.max() or 1))
        axes.set_ylabel("" if place % wide else "Share of the sample's cells (%)")
        axes.locator_params(axis="y", nbins=4)


def _draw_strips(axes: Axes, study: Study, categories: Categories, shares: np.ndarray) -> None:
    """One dot for each sample, a bar at each group's median, and lines within subjects."""
    title, names, codes = categories
    ticks, offsets = places(categories), jitter(study)
    points = np.column_stack([ticks[codes] + offsets / 2 * (title != "Sample"), shares])
    order = np.lexsort((ticks[codes], offsets))
    pairs = np.column_stack([order[:-1], order[1:]])
    pairs = pairs[(np.diff(offsets[order]) == 0) & (np.diff(codes[order]) != 0)]
    segments(axes, points, pairs, color=FAINT, linewidth=0.7)
    plot_samples(axes, points, categories, float(np.clip(32 / len(codes) ** 0.5, 2.6, 5.5)))
    if title != "Sample":
        medians = [np.median(shares[codes == code]) for code in range(len(names))]
        axes.hlines(medians, ticks - 0.33, ticks + 0.33, INK, linewidth=1.3, zorder=3)
    labels = [literal(name, 16) for name in names]
    crowded = len(names) * max(map(len, labels)) > (28 if len(names) <= 4 else 56)
    axes.set_xticks(ticks, labels, **(SLANTED if crowded else {}))
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel=title * (title == "Cluster"))


def draw_profiles(canvas: Canvas, study: Study, ranked: Sequence[str]) -> None:
    regions = study.regions.loc[first_regions(study, 16)]
    markers = set(ranked[:50])
    kept = [marker in markers for marker in study.markers]
    scaled = region_levels(study).loc[regions.index, kept]
    rows, columns = scaled.shape
    resize(canvas, min(10.5, 4.6 + 0.42 * columns), 1.3 + 0.23 * max(rows, 3))
    axes = canvas.subplots()
    image = axes.imshow(scaled, "PuOr_r", vmin=-3, vmax=3, aspect="auto", interpolation="none")
    labels = [literal(marker, 16) for marker in scaled.columns]
    turned = {"rotation": 90} if columns > 10 else SLANTED if max(map(len, labels)) > 4 else {}
    axes.set_xticks(range(columns), labels, size=8 if columns > 30 else 9, **turned)
    axes.set_yticks(
        range(rows), [literal(f"{number}: {name}", 72) for number, name in regions["name"].items()]
    )
    unframe(axes)
    colour_bar(canvas, axes, image, "Level (s.d.)")
