"""What a study found: its regions, cell types and states, as effects and heat maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ammd.plot.content.cells import more_in, region_names
from ammd.plot.content.charts import Effect, Effects, Heatmap, Ranking, signed_scale
from ammd.plot.content.colours import BLUE, GREY, LEVELS, RED, Entry, fold_tick
from ammd.words import ALPHA, p_equals

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study

_MOST_DOUBLINGS = 10  # an interval that reaches further, or has no end, is drawn to here
_MOST_STATES = 10  # whose intervals are drawn
MOST_MARKERS = 50  # in a heat map


def is_found(table: pd.DataFrame) -> np.ndarray:
    """Which rows are significant."""
    if "pvalue_adjusted" not in table:
        return np.zeros(len(table), bool)
    return (table["pvalue_adjusted"] <= ALPHA).to_numpy()


def ratio_column(table: pd.DataFrame) -> tuple[str, str]:
    """The column that holds a table's effects, and its name in words."""
    if "hazard_ratio" in table:
        return "hazard_ratio", "Hazard ratio for a doubling"
    return "fold_change", "Adjusted fold change" if "fold_change_counted" in table else "Fold change"


def ratio(value: float) -> str:
    return "\N{INFINITY}" if np.isinf(value) else f"{float(f'{value:.2g}'):g}"


def change_texts(table: pd.DataFrame) -> list[str]:
    """For each row, its effect with the interval and the p-value."""
    if "pvalue_adjusted" not in table:
        return [""] * len(table)
    column, name = ratio_column(table)
    rows = table[[column, f"{column}_low", f"{column}_high", "pvalue_adjusted"]].to_numpy(float)
    return [
        f"{name} {ratio(value)} (95% interval {ratio(low)} to {ratio(high)}), adjusted {p_equals(pvalue)}"
        for value, low, high, pvalue in rows
    ]


def effects(study: Study, table: pd.DataFrame, names: list[str], noun: str) -> Effects:
    """Of the regions or the cell types, on a scale of doublings."""
    column, name = ratio_column(table)
    with np.errstate(divide="ignore"):
        doublings = np.log2(table[[column, f"{column}_low", f"{column}_high"]].to_numpy(float))
    doublings = np.clip(np.nan_to_num(doublings), -_MOST_DOUBLINGS, _MOST_DOUBLINGS)
    colours = np.where(is_found(table), np.where(doublings[:, 0] > 0, RED, BLUE), GREY).tolist()
    rows = list(map(Effect, names, *doublings.T.tolist(), colours, change_texts(table)))
    ticks = [(float(step), fold_tick(step)) for step in range(-_MOST_DOUBLINGS, _MOST_DOUBLINGS + 1)]
    key = _key(more_in(study), colours)
    return Effects(f"Each {noun}'s effect, with its 95% interval", name, ticks, rows, key)


def state_effects(study: Study, states: pd.DataFrame) -> Effects:
    """The strongest few changes of state."""
    states, labels = states.head(_MOST_STATES), marker_labels(study)
    colours = np.where(is_found(states), np.where(states["shift"] > 0, RED, BLUE), GREY).tolist()
    rows = [
        Effect(
            f"{labels[row.marker]} in {row.population}",
            row.shift,
            row.shift_low,
            row.shift_high,
            colour,
            _shift_text(row.shift, row.pvalue_adjusted),
        )
        for row, colour in zip(states.itertuples(), colours, strict=True)
    ]
    key = _key(more_in(study, "higher"), colours)
    return Effects("The clearest changes of state, with their 95% intervals", "Shift", None, rows, key)


def _shift_text(shift: float, pvalue: float) -> str:
    return "not tested" if np.isnan(shift) else f"Shift {shift:+.2g}, adjusted {p_equals(pvalue)}"


def _key(ends: Sequence[str], used: list[str]) -> list[Entry]:
    key = map(Entry, [*ends, "not significant"], [RED, BLUE, GREY])
    return [entry for entry in key if entry.colour in used]


def states_heatmap(study: Study, states: pd.DataFrame) -> Heatmap:
    """Populations by markers, each with its strongest change first."""
    labels = marker_labels(study)
    populations, markers = states["population"].unique(), states["marker"].unique()[:MOST_MARKERS]
    shifts, pvalues = (
        states.pivot(index="population", columns="marker", values=column)
        .loc[populations, markers]
        .to_numpy(float)
        for column in ("shift", "pvalue_adjusted")
    )
    texts = [
        [_shift_text(shift, pvalue) for shift, pvalue in zip(*row, strict=True)]
        for row in zip(shifts, pvalues, strict=True)
    ]
    red, blue = more_in(study, "higher")
    values, bar = signed_scale(shifts, np.nanmax(np.abs(shifts)))
    return Heatmap(
        "Changes of state: the shift of each marker within each population",
        f"Red: {red}. Blue: {blue}. White: not tested.",
        list(populations),
        [labels[marker] for marker in markers],
        values,
        texts,
        bar,
        np.argwhere(pvalues <= ALPHA).tolist(),
    )


def profiles_heatmap(study: Study, ranked: list[str]) -> Heatmap:
    points, labels, shown = study.cells.points, marker_labels(study), set(ranked[:MOST_MARKERS])
    spread = points.std(axis=0)
    levels = (study.region_profiles - points.mean(axis=0)) / np.where(spread > 0, spread, 1)
    levels = levels[[marker for marker in study.markers if marker in shown]]
    values, bar = signed_scale(levels.to_numpy(), 3, LEVELS)
    return Heatmap(
        "Each marker's level in each region",
        "In standard deviations from the mean of all cells.",
        region_names(study),
        [labels[marker] for marker in levels.columns],
        values,
        [[f"{level:+.1f} s.d." for level in row] for row in levels.to_numpy()],
        bar,
    )


def marker_ranking(study: Study) -> Ranking:
    ranking, labels = study.marker_ranking, marker_labels(study)
    assert ranking is not None
    return Ranking.of("Markers", [labels[marker] for marker in ranking.index], ranking.to_numpy())


def marker_labels(study: Study) -> dict[str, str]:
    return dict(zip(study.markers, study.marker_labels, strict=True))
