"""The report of a test of two or more samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd.plot.content import rows as content
from ammd.plot.content.charts import Chance
from ammd.plot.content.colours import by_category
from ammd.report import tables
from ammd.report.packing import packed_bits, record
from ammd.report.page import render
from ammd.report.parts import Part, gather
from ammd.report.points import axis_data, colouring_data, menus, points_data, with_fewer_axes
from ammd.words import ALPHA, percent

if TYPE_CHECKING:
    from ammd.plot.content.points import Points
    from ammd.rows.result import TestResult
    from ammd.wording.answer import Answer

_MOST_SHARE_COLUMNS = 6
_SIZE = "Rows that would have to change (interval)"


def samples_report(
    result: TestResult,
    answer: Answer,
    *,
    flags: Sequence[str],
    reading: Sequence[str],
    settings: Mapping[str, Any],
) -> str:
    """The page. `reading` says in sentences how the files were read."""
    values, points = content.result_rows(result)
    needed = [column for rule in result.rules for column in rule.columns]
    points = with_fewer_axes(
        points, [*needed, *(column for pair in result.pairs for column in pair.top_columns)]
    )
    data = gather(
        _samples_part(result, points),
        _columns_part(result, points),
        _rules_part(result, points, values),
        _pairs_part(result, points),
    )
    return render(
        "samples.html", data, result=result, answer=answer, flags=flags, reading=reading, settings=settings
    )


def _samples_part(result: TestResult, points: Points) -> Part:
    positions = np.arange(len(result.names))
    sides = [{"name": name, "samples": [position]} for position, name in enumerate(result.names)]
    return {
        "choices": {"sample": {"noun": "Sample", "names": result.names}},
        "samples": {"colourings": [colouring_data(by_category("sample", result.names, positions))]},
        "points": points_data(points, "row") | {"sides": sides},
        "chance": Chance.of(result.null_distribution, result.statistic, result.pvalue),
    }


def _columns_part(result: TestResult, points: Points) -> Part:
    changes = pd.DataFrame(result.changes)
    shown = changes[changes["column"].isin(points.axes)]
    names = shown["column"].tolist()
    histograms = []
    for name in names:
        edges, shares = points.histogram(name)
        histograms.append({"axis": axis_data(points.axis(name)), "edges": edges, "shares": shares.round(2)})
    columns = [
        tables.text("Column", names),
        tables.text("What changed", shown["change"]),
        tables.text("How", shown["detail"]),
        tables.estimates(_SIZE, shown[["effect_size", "effect_low", "effect_high"]], percent),
        tables.pvalues("Adjusted p", shown["pvalue_adjusted"]),
    ]
    pairs = [menus(points, points.pair(name)) for name in names]
    return {
        "choices": {"column": {"noun": "Column", "names": names, "menus": pairs}},
        "histograms": histograms,
        "effects": {"columns": record(content.column_sizes(result)) | {"chooses": "column"}},
        "ranking": content.column_ranking(result),
        "tables": {
            "columns": tables.table("Columns", changes, columns, {"column": range(len(names))}, _tones(shown))
        },
    }


def _rules_part(result: TestResult, points: Points, values: np.ndarray) -> Part:
    if not (rules := result.rules):
        return {}
    texts, pvalues = [rule.text for rule in rules], [rule.pvalue_adjusted for rule in rules]
    shares = pd.DataFrame([rule.shares for rule in rules], pd.Index(texts, name="rule"), list(result.names))
    columns = [
        tables.text("Rule", texts),
        *(tables.numbers(name, shares[name], percent) for name in result.names[:_MOST_SHARE_COLUMNS]),
        tables.pvalues("Adjusted p", pvalues),
    ]
    frame = shares.add_prefix("share_").assign(pvalue_adjusted=pvalues)
    pairs = [menus(points, points.pair(among=rule.columns)) for rule in rules]
    return {
        "choices": {"rule": {"noun": "Rule", "names": texts, "menus": pairs}},
        "points": {"members": {"rule": [packed_bits(rule.contains(values)) for rule in rules]}},
        "tables": {"rules": tables.table("Rows that differ", frame, columns, {"rule": range(len(rules))})},
    }


def _pairs_part(result: TestResult, points: Points) -> Part:
    if len(result.pairs) <= 1:
        return {}
    pairs, positions = pd.DataFrame(result.pairs), content.pair_positions(result)
    pairs["top_columns"] = pairs["top_columns"].map(", ".join)
    names = [f"{pair.first} and {pair.second}" for pair in result.pairs]
    choices = np.full((len(result.names),) * 2, -1)
    for position, (first, second) in enumerate(positions):
        choices[first, second] = choices[second, first] = position
    columns = [
        tables.text("Pair", names),
        tables.estimates(_SIZE, pairs[["effect_size", "effect_low", "effect_high"]], percent),
        tables.text("Leading columns", pairs["top_columns"]),
        tables.pvalues("Adjusted p", pairs["pvalue_adjusted"]),
    ]
    # A chosen pair is shown on its own leading columns, and coloured by sample.
    colour = {"colour": list(points.colourings).index("sample")}
    views = [menus(points, points.pair(among=pair.top_columns)) | colour for pair in result.pairs]
    return {
        "choices": {"pair": {"noun": "Pair", "names": names, "samples": positions, "menus": views}},
        "heatmaps": {
            "pairs": record(content.pairs_heatmap(result)) | {"chooses": "pair", "choices": choices}
        },
        "tables": {
            "pairs": tables.table(
                "Pairs of samples", pairs, columns, {"pair": range(len(names))}, _tones(pairs)
            )
        },
    }


def _tones(table: pd.DataFrame) -> list[str]:
    return np.where(table["pvalue_adjusted"] <= ALPHA, "up", "").tolist()
