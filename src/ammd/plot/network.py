"""The map of a study's samples, and their distances."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from ammd.errors import InputError
from ammd.plot.marks import (
    GROUP_COLUMN,
    is_outcome,
    main_column,
    plot_samples,
    sample_categories,
    samples_id,
    segments,
)
from ammd.plot.style import (
    FAINT,
    INK,
    Canvas,
    colour_bar,
    legend,
    literal,
    palette,
    resize,
    unframe,
)

if TYPE_CHECKING:
    from ammd.cohort.study import Study

_OUTCOME_COLOURS = "viridis"


def draw_map(
    canvas: Canvas, study: Study, *, color: str | None = None, group_column: str = GROUP_COLUMN
) -> None:
    column = color or main_column(study)
    known = [*(name for name in ("group", "batch", "subject", "cluster") if name in study.samples), "sample"]
    if column not in known:
        raise InputError(f"The map can be coloured by {', '.join(known)}; not by {column!r}.")
    resize(canvas, 5.2, 4.2)
    axes, network = canvas.subplots(), study.network
    points, count = network.coordinates, len(study.names)
    size = float(np.clip(48 / count**0.5, 3.8, 8))
    segments(axes, points, network.edges, color=FAINT, linewidth=0.6 if count < 100 else 0.3)
    if is_outcome(study, column):
        style: Any = {
            "cmap": _OUTCOME_COLOURS,
            "ec": "white",
            "lw": 0.5,
            "gid": samples_id(axes, np.arange(count)),
        }
        dots = axes.scatter(points[:, 0], points[:, 1], size**2, study.samples[column], **style)
        colour_bar(canvas, axes, dots, literal(group_column))
    else:
        categories = sample_categories(study, column)
        handles = plot_samples(axes, points, categories, size)
        sizes = np.bincount(categories.codes)
        names = [f"{name} ({n})" for name, n in zip(categories.names, sizes, strict=True)]
        if len(names) > 1 and column != "sample":
            legend(axes, handles, names, categories.title)
    axes.plot(*points[network.odd].T, "o", ms=size + 5, mfc="none", mec=INK, mew=0.8)
    odd = np.flatnonzero(network.odd)
    for index in range(count) if count <= 8 else odd if len(odd) <= 3 else ():
        side = 1 if points[index, 0] <= points[:, 0].mean() else -1
        place: Any = {
            "xytext": (9 * side, 0),
            "textcoords": "offset points",
            "ha": "left" if side > 0 else "right",
        }
        axes.annotate(_short_names(study)[index], points[index], size=7.5, va="center", **place)
    axes.set(xticks=[], yticks=[], xlabel="Spectral coordinate 1", ylabel="Spectral coordinate 2")
    axes.margins(0.07)


def draw_distances(canvas: Canvas, study: Study) -> None:
    resize(canvas, 5.2, 4.2)
    axes, order, column = canvas.subplots(), study.network.order, main_column(study)
    order = order[:: -(-len(order) // 1000)]  # more would be finer than print
    count = len(order)
    distances = np.asarray(study.distances)[np.ix_(order, order)]
    top = np.quantile(distances, 0.98) or distances.max() or 1  # one odd sample must not darken all others
    image = axes.imshow(distances, "bone", vmin=0, vmax=top, interpolation="none", aspect="auto")
    colours: Any = _OUTCOME_COLOURS
    thickness = 0.035 * count
    if is_outcome(study, column):
        strip = study.samples[column].to_numpy()[order]
    else:
        title, names, codes = sample_categories(study, column)
        strip, colours = codes[order], ListedColormap(palette(len(names)))
        if len(names) > 1 and column != "sample":
            legend(axes, [Patch(color=colour) for colour in palette(len(names))], names, title)
    near, far, end = -0.5 - 0.25 * thickness, -0.5 - 1.25 * thickness, count - 0.5
    for values, extent in (strip[None], (-0.5, end, near, far)), (strip[:, None], (far, near, end, -0.5)):
        axes.imshow(values, colours, extent=extent, interpolation="none", aspect="auto")
    named = order[: count * (count <= 40)]
    labels = _short_names(study)
    axes.set_yticks(range(len(named)), [labels[index] for index in named], size=min(8, 240 / count))
    axes.set(
        xlim=(far, end),
        ylim=(end, far),
        xticks=[],
        xlabel=f"{len(study.names)} samples, ordered by similarity",
    )
    unframe(axes)
    bar = canvas.colorbar(image, axes.inset_axes((1.04, 0, 0.035, 0.24)), label="Distance")
    bar.ax.locator_params(nbins=3)
    bar.ax.spines[:].set_linewidth(0.4)


def _short_names(study: Study) -> list[str]:
    """Long names lose the words that they all start with."""
    first = study.names[0] if max(map(len, study.names)) > 22 else ""
    starts = [first[: gap.end()] for gap in re.finditer(r"[\W_]", first)]
    shared = max((s for s in starts if all(name.startswith(s) for name in study.names)), key=len, default="")
    return [literal(name.removeprefix(shared) or name, 22) for name in study.names]
