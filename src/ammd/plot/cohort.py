"""Figures of a cohort study."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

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
from ammd.plot.style import (
    BLUE,
    FAINT,
    GREY,
    INK,
    RED,
    Canvas,
    choose,
    legend,
    literal,
    palette,
    resize,
    to_pyplot,
    unframe,
)
from ammd.words import ALPHA, leading_regions, p_equals

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study

_SHAPES = "osD^v"
_OUTCOME_COLOURS = "viridis"


def plot_study(study: Study, kind: str | None = None, **options: Any) -> Figure:
    """Draw one view of a study; by default, the main ones in one figure.

    The kinds are "map" (with `color=` "group", "batch", "subject" or "cluster"), "distances", "profiles",
    "regions" (with `regions=` their numbers) and "cells" (with `x=` and `y=` two markers). Groups add
    "witness" (with `x=` and `y=`), "null", "markers" and "roc".
    """
    views = study_views(study, study_scatter(study))
    if kind is not None:
        return to_pyplot(partial(choose(views, kind), **options))

    def overview(canvas: Canvas) -> None:
        resize(canvas, 10, 7.5)
        panels = canvas.subfigures(2, 2).ravel()
        views["map"](panels[0])
        views.get("witness", views["cells"])(panels[1], **options)
        views["distances"](panels[2])
        views.get("null", views["profiles"])(panels[3])

    return to_pyplot(overview)


def study_views(study: Study, scatter: Scatter) -> dict[str, Callable[..., None]]:
    """The drawings that this study has, by name."""
    views: dict[str, Callable[..., None]] = {
        "map": partial(_draw_map, study=study),
        "distances": partial(_draw_distances, study=study),
        "regions": partial(_draw_regions, study=study),
        "profiles": partial(_draw_profiles, study=study, ranked=scatter.ranked),
        "cells": partial(draw_points, scatter=scatter),
    }
    if scatter.witnesses:
        views["witness"] = partial(draw_witness, scatter=scatter)
    if test := study.test:
        views["null"] = lambda canvas: draw_null(canvas, test.null_distribution, test.statistic, test.pvalue)
        views["markers"] = partial(_draw_markers, study=study)
    return views | {"roc": partial(_draw_roc, study=study)} if study.validation else views


def study_scatter(study: Study) -> Scatter:
    cells = study.cells
    regions, first = cell_regions(study), np.array(_first_regions(study, 8)) - 1
    codes = np.full(len(regions.names), len(first))
    codes[first] = np.arange(len(first))
    names = [regions.names[code] for code in first] + [OTHERS] * (len(first) < len(codes))
    labels = [Categories("Region", names, codes[regions.codes])]
    for column in ("group",) * bool(study.levels) + ("batch",) * ("batch" in study.samples):
        title, names, codes = _categories(study, column)
        labels.append(Categories(title, names, codes[cells.samples]))
    if cells.witness is None:
        ranked = list(study.region_profiles.std().sort_values(ascending=False, kind="stable").index)
        return Scatter(cells.points, list(study.markers), ranked, [], labels)
    if study.levels:
        rest = "the rest" if len(study.levels) > 2 else _categories(study, "group").names[1]
        witness = Witness(cells.witness, f"more in {study.case}", f"more in {rest}")
    else:
        witness = Witness(cells.witness, "more at high outcomes", "more at low outcomes")
    return Scatter(cells.points, list(study.markers), study.top_markers, [witness], labels)


def cell_regions(study: Study) -> Categories:
    names = [f"{number}: {name}" for number, name in study.regions["name"].items()]
    return Categories("Region", names, study.cells.regions - 1)


def region_levels(study: Study) -> pd.DataFrame:
    """Each region's markers, in standard deviations from the mean of all cells."""
    points = study.cells.points
    spread = points.std(axis=0)
    return (study.region_profiles - points.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _categories(study: Study, column: str) -> Categories:
    """The case group comes first, and so has the witness's positive colour."""
    codes, levels = study.samples[column].factorize(sort=True)
    order = sorted(range(len(levels)), key=lambda code: column != "group" or levels[code] != study.case)
    return Categories(column.capitalize(), [str(levels[code]) for code in order], np.argsort(order)[codes])


def _first_regions(study: Study, count: int) -> list[int]:
    return sorted(list(dict.fromkeys([*leading_regions(study.regions, count), *study.regions.index]))[:count])


def _short_names(study: Study) -> list[str]:
    """Long names lose the words that they all start with."""
    first = study.names[0] if max(map(len, study.names)) > 22 else ""
    starts = [first[: gap.end()] for gap in re.finditer(r"[\W_]", first)]
    shared = max((s for s in starts if all(name.startswith(s) for name in study.names)), key=len, default="")
    return [literal(name.removeprefix(shared) or name, 22) for name in study.names]


def _main_column(study: Study) -> str:
    return "group" if "group" in study.samples else "cluster"


def _is_outcome(study: Study, column: str) -> bool:
    return column == "group" and not study.levels


def _samples_id(axes: Axes, samples: np.ndarray) -> str:
    # The report reads the samples' positions from this, to name the point under the pointer.
    return f"samples{len(axes.figure.axes)}_{'_'.join(map(str, samples))}"


def _plot_samples(axes: Axes, points: np.ndarray, categories: Categories, size: float) -> list[Any]:
    handles = []
    for code, colour in enumerate(palette(len(categories.names))):
        members = np.flatnonzero(categories.codes == code)
        style = {"color": colour, "ms": size, "mec": "white", "mew": size / 12, "alpha": 0.9}
        handles += axes.plot(*points[members].T, _SHAPES[code % 5], gid=_samples_id(axes, members), **style)
    return handles


def _segments(axes: Axes, points: np.ndarray, pairs: np.ndarray, **style: Any) -> None:
    broken = np.concatenate([points[pairs], np.full((len(pairs), 1, 2), np.nan)], axis=1)
    axes.plot(*broken.reshape(-1, 2).T, zorder=1, **style)


def _draw_map(canvas: Canvas, study: Study, *, color: str | None = None) -> None:
    column = color or _main_column(study)
    if column not in (known := [c for c in ("group", "batch", "subject", "cluster") if c in study.samples]):
        raise ValueError(f"The map can be coloured by {', '.join(known)}; not by {column!r}.")
    resize(canvas, 5.2, 4.2)
    axes, network = canvas.subplots(), study.network
    points, count = network.coordinates, len(study.names)
    size = float(np.clip(48 / count**0.5, 3.8, 8))
    _segments(axes, points, network.edges, color=FAINT, linewidth=0.6 if count < 100 else 0.3)
    if _is_outcome(study, column):
        style = {
            "cmap": _OUTCOME_COLOURS,
            "ec": "white",
            "lw": 0.5,
            "gid": _samples_id(axes, np.arange(count)),
        }
        dots = axes.scatter(points[:, 0], points[:, 1], size**2, study.samples[column], **style)
        _colour_bar(canvas, axes, dots, "Outcome")
    else:
        categories = _categories(study, column)
        handles = _plot_samples(axes, points, categories, size)
        sizes = np.bincount(categories.codes)
        names = [f"{name} ({n})" for name, n in zip(categories.names, sizes, strict=True)]
        legend(canvas, handles, names, categories.title)
    axes.plot(*points[network.odd].T, "o", ms=size + 5, mfc="none", mec=INK, mew=0.8)
    for index in range(count) if count <= 8 else np.flatnonzero(network.odd)[:6]:
        side = 1 if points[index, 0] <= points[:, 0].mean() else -1
        place = {
            "xytext": (9 * side, 0),
            "textcoords": "offset points",
            "ha": "left" if side > 0 else "right",
        }
        axes.annotate(_short_names(study)[index], points[index], size=7.5, va="center", **place)
    axes.set(xticks=[], yticks=[], xlabel="Spectral coordinate 1", ylabel="Spectral coordinate 2")
    axes.margins(0.07)


def _draw_distances(canvas: Canvas, study: Study) -> None:
    resize(canvas, 5.2, 4.2)
    axes, order, column = canvas.subplots(), study.network.order, _main_column(study)
    count = len(order)
    distances = np.asarray(study.distances)[np.ix_(order, order)]
    top = np.quantile(distances, 0.98) or distances.max() or 1  # one odd sample must not darken all others
    image = axes.imshow(distances, "bone", vmin=0, vmax=top, interpolation="none", aspect="auto")
    strip, colours, thickness = study.samples[column].to_numpy()[order], _OUTCOME_COLOURS, 0.035 * count
    if not _is_outcome(study, column):
        title, names, codes = _categories(study, column)
        strip, colours = codes[order], ListedColormap(palette(len(names)))  # type: ignore[assignment]
        legend(canvas, [Patch(color=colour) for colour in palette(len(names))], names, title)
    near, far, end = -0.5 - 0.25 * thickness, -0.5 - 1.25 * thickness, count - 0.5
    for values, extent in (strip[None], (-0.5, end, near, far)), (strip[:, None], (far, near, end, -0.5)):
        axes.imshow(values, colours, extent=extent, interpolation="none", aspect="auto")
    named = order if count <= 40 else []
    labels = _short_names(study)
    axes.set_yticks(range(len(named)), [labels[index] for index in named], size=min(8, 240 / count))
    axes.set(xlim=(far, end), ylim=(end, far), xticks=[], xlabel=f"{count} samples, like next to like")
    unframe(axes)
    bar = canvas.colorbar(image, axes.inset_axes((1.04, 0, 0.035, 0.24)), label="Distance")
    bar.ax.locator_params(nbins=3)
    bar.ax.spines[:].set_linewidth(0.4)


def _draw_regions(canvas: Canvas, study: Study, *, regions: Sequence[int] | None = None) -> None:
    table, column = study.regions, _main_column(study)
    if regions is None:
        regions = _first_regions(study, 8 if len(leading_regions(table, 8)) > 4 else 4)
    if not len(regions) or not set(regions) <= set(table.index):
        raise ValueError(f"The regions are numbered from 1 to {len(table)}; got {list(regions)}.")
    wide = 4 if _is_outcome(study, column) or study.samples[column].nunique() <= 4 else 2
    wide = min(wide, len(regions))
    rows = -(-len(regions) // wide)
    resize(canvas, min(10, 3.5 * wide + 3 * (len(regions) > wide)), 2.8 * rows)
    grid = canvas.add_gridspec(rows, wide)
    for place, region in enumerate(regions):
        axes, shares = canvas.add_subplot(grid[place]), 100 * study.region_shares[region].to_numpy()
        if _is_outcome(study, column):
            gid = _samples_id(axes, np.arange(len(shares)))
            axes.plot(
                study.samples[column].to_numpy(), shares, "o", color=BLUE, ms=4, mew=0, alpha=0.7, gid=gid
            )
            axes.set_xlabel("Outcome")
        else:
            _draw_strips(axes, study, _categories(study, column), shares)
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
    subjects = (
        study.samples["subject"].factorize()[0] if "subject" in study.samples else np.arange(len(codes))
    )
    points = np.column_stack([codes + (subjects * 0.618034 % 1 - 0.5) * 0.5, shares])
    order = np.lexsort((codes, subjects))
    pairs = np.column_stack([order[:-1], order[1:]])
    pairs = pairs[(np.diff(subjects[order]) == 0) & (np.diff(codes[order]) != 0)]
    _segments(axes, points, pairs, color=FAINT, linewidth=0.7)
    _plot_samples(axes, points, categories, float(np.clip(32 / len(codes) ** 0.5, 2.6, 5.5)))
    medians = [np.median(shares[codes == code]) for code in range(len(names))]
    places = np.arange(len(names))
    axes.hlines(medians, places - 0.33, places + 0.33, INK, linewidth=1.3, zorder=3)
    labels = [literal(name, 14) for name in names]
    crowded = len(names) * max(map(len, labels)) > (28 if len(names) <= 4 else 56)
    axes.set_xticks(places, labels, **({"rotation": 40, "ha": "right"} if crowded else {}))
    axes.set(xlim=(-0.6, len(names) - 0.4), xlabel="" if title == "Group" else title)


def _draw_profiles(canvas: Canvas, study: Study, ranked: Sequence[str]) -> None:
    regions = study.regions.loc[_first_regions(study, 16)]
    markers = set(ranked[:50])
    kept = [marker in markers for marker in study.markers]
    scaled = region_levels(study).loc[regions.index, kept]
    rows, columns = scaled.shape
    resize(canvas, min(10.5, 4.6 + 0.42 * columns), 1.3 + 0.23 * max(rows, 3))
    axes = canvas.subplots()
    image = axes.imshow(scaled, "PuOr_r", vmin=-3, vmax=3, aspect="auto", interpolation="none")
    labels = [literal(marker, 16) for marker in scaled.columns]
    axes.set_xticks(
        range(columns), labels, rotation=90 if columns > 10 else 40, size=8 if columns > 30 else 9
    )
    axes.set_yticks(
        range(rows), [literal(f"{number}: {name}", 60) for number, name in regions["name"].items()]
    )
    if columns <= 10:
        mpl.artist.setp(axes.get_xticklabels(), ha="right", rotation_mode="anchor")
    unframe(axes)
    _colour_bar(canvas, axes, image, "Level (s.d.)")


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
            label = f"{unit} held out: AUC {validation.auc:.2f}"
            axes.plot(*validation.roc.T, color=colour, linestyle=dashes, linewidth=1.8, label=label)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="False positive rate")
    axes.set_ylabel(f"True positive rate ({literal(study.case, 18)})")
    axes.legend(loc="lower right")


def _colour_bar(canvas: Canvas, axes: Axes, colours: ScalarMappable, label: str) -> None:
    bar = canvas.colorbar(colours, ax=axes, label=label, shrink=0.7, aspect=14, pad=0.03)
    bar.ax.locator_params(nbins=4)
    bar.ax.spines[:].set_visible(False)
