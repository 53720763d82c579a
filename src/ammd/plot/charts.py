"""Charts that several kinds of result have."""

import numpy as np
from matplotlib.colors import ListedColormap

from ammd.plot.content.charts import Chance, Effects, Heatmap, Ranking
from ammd.plot.content.colours import BLUE, CHANCE, GREY, INK, RED
from ammd.plot.style import Canvas, colour_bar, legend, literal, resize, unframe


def draw_chance(canvas: Canvas, chance: Chance) -> None:
    resize(canvas, 3.7, 2.9)
    axes, (title, edges, counts, observed, is_off_scale) = canvas.subplots(), chance
    axes.stairs(counts, edges, fill=True, color=CHANCE)
    if is_off_scale:
        label = f"Observed: {observed:,.4g},\noff the scale \N{RIGHTWARDS ARROW}"
    else:
        label = "Observed"
        axes.axvline(observed, color=RED, linewidth=1.6)
    is_right = observed > edges.mean()
    axes.annotate(
        label,
        (min(observed, edges[-1]), 0.97),
        (-6 if is_right else 6, 0),
        ("data", "axes fraction"),
        "offset points",
        ha="right" if is_right else "left",
        va="top",
        color=RED,
    )
    axes.set(xlabel="Test statistic", ylabel="Shuffles", ylim=(0, 1.2 * max(1, counts.max())))
    axes.set_title(title, loc="left")
    axes.locator_params(axis="y", integer=True, nbins=5)


def draw_ranking(canvas: Canvas, ranking: Ranking) -> None:
    resize(canvas, 4.2, 2.9)
    axes, count = canvas.subplots(), len(ranking.names)
    axes.barh(range(count), ranking.shares, 0.7, color=BLUE)
    axes.set_yticks(range(count), [literal(name, 22) for name in ranking.names])
    axes.set(ylim=(max(count, 5) - 0.4, -0.6), xlabel="Share of the difference (%)")
    axes.set_title(literal(ranking.title, 44, lines=2), loc="left")
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)


def draw_effects(canvas: Canvas, effects: Effects) -> None:
    rows = effects.rows
    resize(canvas, 8, 1.2 + 0.32 * len(rows))
    axes, places, colours = canvas.subplots(), np.arange(len(rows)), [row.colour for row in rows]
    axes.axvline(0, color=GREY, linewidth=0.7, linestyle=":")
    axes.hlines(places, [row.low for row in rows], [row.high for row in rows], colours)
    axes.scatter([row.value for row in rows], places, 30, colours)
    axes.set_yticks(places, [literal(row.name, 44, lines=2) for row in rows])
    if effects.ticks:
        # An interval that reaches the last tick goes on beyond it.
        arrows = {effects.ticks[0][0]: "<", effects.ticks[-1][0]: ">"}
        for place, row in enumerate(rows):
            for end in arrows.keys() & {row.low, row.high}:
                axes.plot(end, place, arrows[end], color=row.colour)
        low, high = axes.get_xlim()
        stride = int(high - low) // 7 + 1
        ticks = {place: text for place, text in effects.ticks if low <= place <= high and place % stride == 0}
        axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=effects.axis_title)
    axes.set_title(effects.title, loc="left")
    legend(axes, effects.key)


def draw_heatmap(canvas: Canvas, heatmap: Heatmap) -> None:
    n_rows, n_columns = heatmap.values.shape
    resize(canvas, min(11, 4.6 + 0.42 * n_columns), min(11, 1.9 + 0.3 * max(n_rows, 3)))
    axes, colours = canvas.subplots(), ListedColormap(heatmap.bar.colours)
    axes.pcolormesh(
        np.arange(n_columns + 1) - 0.5,
        np.arange(n_rows + 1) - 0.5,
        heatmap.values,
        cmap=colours,
        vmin=0,
        vmax=1,
    )
    axes.invert_yaxis()
    if heatmap.starred:
        rows, columns = np.transpose(heatmap.starred)
        axes.plot(columns, rows, "o", color=INK, markersize=4, markeredgecolor="white", markeredgewidth=0.5)
    for row, labels in enumerate(heatmap.labels or []):
        for column, label in enumerate(labels):
            colour = "white" if heatmap.values[row, column] > 0.6 else INK
            axes.annotate(
                label, (column, row), (0, -4), textcoords="offset points", ha="center", va="top", color=colour
            )
    axes.set_xticks(range(n_columns), [literal(name, 18) for name in heatmap.columns], rotation=90, size=8)
    axes.set_yticks(range(n_rows), [literal(name, 48, lines=2) for name in heatmap.rows], size=8)
    axes.set_title(f"{heatmap.title}\n{literal(heatmap.note, 70, lines=2)}", loc="left")
    unframe(axes)
    colour_bar(canvas, axes, heatmap.bar)
