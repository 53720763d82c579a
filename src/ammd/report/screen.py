"""The report of many samples, each tested against one baseline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd.plot.content.charts import Heatmap, signed_scale
from ammd.plot.content.colours import Colouring, by_category
from ammd.report import tables
from ammd.report.packing import Json, record
from ammd.report.page import render
from ammd.report.parts import Part, gather
from ammd.report.points import colouring_data
from ammd.words import ALPHA, p_value, percent

if TYPE_CHECKING:
    from ammd.wording.answer import Answer

_MOST_HEATMAP_ROWS, _MOST_HEATMAP_COLUMNS = 40, 30
_MOST_COLOURS = 8
_DATE_TICKS = 4


def screen_report(
    table: pd.DataFrame,
    answer: Answer,
    *,
    shifts: pd.DataFrame,
    flags: Sequence[str],
    reading: Sequence[str],
    settings: Mapping[str, Any],
    method: str,
) -> str:
    """The page. `shifts` is samples by columns: how far each moved, in the baseline's standard deviations."""
    ranked = table.sort_values(["pvalue", "distance"], ascending=[True, False]).rename_axis("sample")
    data = gather(_samples_part(ranked), {"scatters": _scatters(ranked)}, _shifts_part(ranked, shifts))
    return render(
        "screen.html",
        data,
        n_rows=int(ranked["n_rows"].sum()),
        answer=answer,
        flags=flags,
        reading=reading,
        settings=settings,
        method=method,
    )


def _samples_part(ranked: pd.DataFrame) -> Part:
    is_hit, clusters = ranked["pvalue_adjusted"] <= ALPHA, ranked["cluster"].to_numpy()
    columns = [
        tables.text("Sample", ranked.index),
        tables.counts("Rows", ranked["n_rows"]),
        tables.numbers("Distance", ranked["distance"]),
        tables.estimates(
            "Rows that would have to change (interval)",
            ranked[["effect_size", "effect_size_low", "effect_size_high"]],
            percent,
        ),
        tables.pvalues("p", ranked["pvalue"]),
        tables.pvalues("FDR", ranked["pvalue_adjusted"]),
        tables.counts("Cluster", ranked["cluster"].where(clusters > 0)),
        tables.text("Leading columns", ranked["top_columns"]),
    ]
    about = [
        f"distance {row.distance:.3g}, FDR {p_value(row.pvalue_adjusted)}" for row in ranked.itertuples()
    ]
    chooses, tones = {"sample": range(len(ranked))}, np.where(is_hit, "up", "").tolist()
    return {
        "choices": {"sample": {"noun": "Sample", "names": [str(name) for name in ranked.index]}},
        "samples": {"colourings": [colouring_data(_by_cluster(clusters))], "about": about},
        "tables": {"samples": tables.table("Samples, strongest first", ranked, columns, chooses, tones)},
    }


def _by_cluster(clusters: np.ndarray) -> Colouring:
    """The hits' clusters are numbered from 1, largest first. The other samples have 0."""
    names = [f"hits of cluster {number + 1}" for number in range(min(clusters.max(), _MOST_COLOURS))]
    if len(names) == 1:
        names = ["hits"]
    elif clusters.max() > _MOST_COLOURS:
        names[-1] = "hits of smaller clusters"
    return by_category("cluster", names, np.minimum(clusters, _MOST_COLOURS) - 1, "not significant")


def _scatters(ranked: pd.DataFrame) -> dict[str, Json]:
    distance = {"title": "Distance from the baseline", "values": ranked["distance"].to_numpy()}
    evidence = -np.log10(np.maximum(ranked["pvalue_adjusted"].to_numpy(), 1e-300))
    scatters: dict[str, Json] = {
        "volcano": {
            "title": "Volcano plot: how far each sample is from the baseline, and how surely",
            "x": distance,
            "y": {"title": "\N{MINUS SIGN}log10 of the false discovery rate", "values": evidence},
            "level": -np.log10(ALPHA),
        }
    }
    if ranked["map_1"].count() > 1:
        x, y = ({"title": f"Map {n}", "ticks": [], "values": ranked[f"map_{n}"].to_numpy()} for n in (1, 2))
        scatters["map"] = {"title": "Map of the hits, by how they differ from the baseline", "x": x, "y": y}
    if "date" in ranked:
        scatters["course"] = {
            "title": "The course in time",
            "x": _date_axis(ranked["date"]),
            "y": distance,
            "joined": np.argsort(ranked["date"].to_numpy(), kind="stable"),
        }
    return scatters


def _date_axis(dates: pd.Series) -> dict[str, Json]:
    """In days from the first."""
    start, day = dates.min().normalize(), pd.Timedelta(days=1)
    days = ((dates - start) / day).to_numpy()
    marked = np.unique(np.linspace(0.1 * days.max(), 0.9 * days.max(), _DATE_TICKS).round()).tolist()
    return {
        "title": "Date",
        "values": days,
        "ticks": [(place, f"{start + place * day:%Y-%m-%d}") for place in marked],
    }


def _shifts_part(ranked: pd.DataFrame, shifts: pd.DataFrame) -> Part:
    """The strongest hits, cluster by cluster, in the columns that moved most."""
    hits = (
        ranked[ranked["pvalue_adjusted"] <= ALPHA]
        .head(_MOST_HEATMAP_ROWS)
        .sort_values("cluster", kind="stable")
    )
    shown = shifts.loc[hits.index]
    if shown.empty:
        return {}
    shown = shown[shown.abs().max().sort_values(ascending=False, kind="stable").index[:_MOST_HEATMAP_COLUMNS]]
    values, bar = signed_scale(shown.to_numpy(), shown.abs().fillna(0).to_numpy().max())
    heatmap = Heatmap(
        f"How each column moved in the {len(hits)} strongest hits"
        if len(hits) > 1
        else "How each column moved in the hit",
        "In the baseline's standard deviations.",
        [str(name) for name in shown.index],
        [str(name) for name in shown.columns],
        values,
        [[f"{shift:+.2g} s.d." for shift in row] for row in shown.to_numpy()],
        bar,
    )
    choices = [[position] * shown.shape[1] for position in ranked.index.get_indexer(shown.index)]
    return {"heatmaps": {"shifts": record(heatmap) | {"chooses": "sample", "choices": choices}}}
