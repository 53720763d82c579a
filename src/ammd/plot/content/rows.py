"""The rows of a test of two or more samples, and how its columns and pairs differ."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ammd.data.kinds import Kind
from ammd.plot.content.axes import Axis, category_axis, number_axis
from ammd.plot.content.charts import Effect, Effects, Heatmap, Ranking
from ammd.plot.content.colours import GREY, RED, SIZE, Bar, Colouring, Entry, by_category, by_fold
from ammd.plot.content.points import Points
from ammd.words import ALPHA, p_equals, percent

if TYPE_CHECKING:
    from ammd.rows.result import TestResult

SIZE_TITLE = "Rows that would have to change (%)"

_MOST_POINTS = 6000
_LEADING_COLUMNS = 4  # in which a row's neighbours are sought; more would blur what these show
_NEIGHBOURS = 40
_CHANCE_ERRORS = 1.5  # a ratio is shrunk by this many of its standard errors
_MOST_EFFECTS = 12
_MOST_LABELLED = 6  # samples whose pairs have room for their sizes in print


class Rows(NamedTuple):
    values: np.ndarray  # as they were tested
    points: Points


def result_rows(result: TestResult) -> Rows:
    examples = [rows[: max(20, _MOST_POINTS // len(result.names))] for rows in result.examples]
    # The examples are in random order, so dealing them out evenly mixes the samples.
    order = np.argsort(np.concatenate([np.linspace(0, 1, len(rows)) for rows in examples]), kind="stable")
    values = np.concatenate(examples)[order]
    samples = np.repeat(np.arange(len(examples)), [len(rows) for rows in examples])[order]
    axes = {column: _axis(result, column, values) for column in result.top_columns}
    colourings = _enrichments(result, list(axes.values())[:_LEADING_COLUMNS], samples)
    colourings["sample"] = by_category("sample", result.names, samples)
    return Rows(values, Points(axes, samples, colourings))


def _axis(result: TestResult, column: str, values: np.ndarray) -> Axis:
    position = result.columns.index(column)
    if result.kinds[position] == Kind.CATEGORY:
        return category_axis(column, values[:, position], result.levels[column])
    return number_axis(column, values[:, position].astype(float))


def _enrichments(result: TestResult, axes: list[Axis], samples: np.ndarray) -> dict[str, Colouring]:
    """For each sample, how much commoner its rows are around each row than those of the next commonest.

    Set against the mean of the others, a sample would look enriched where a third has nearly all the rows.
    The sample that stands out most comes first. Of two, the first tells all.
    """
    places = np.column_stack([(axis.places - axis.low) / (axis.high - axis.low) for axis in axes])
    count = max(1, min(_NEIGHBOURS, len(places) // 4))
    neighbours = KDTree(places).query(places, range(1, count + 1))[1]
    counts = np.zeros((len(places), len(result.names)))
    np.add.at(counts, (np.arange(len(places))[:, None], samples[neighbours]), 1)
    sizes = np.bincount(samples)
    densities = counts * sizes.mean() / sizes + 0.5
    rivals = np.argsort(densities, axis=1)[:, -2:]

    folds, every = [], np.arange(len(places))
    for sample in range(len(sizes) if len(sizes) > 2 else 1):
        rival = np.where(rivals[:, 1] == sample, rivals[:, 0], rivals[:, 1])
        ratios = np.log(densities[:, sample] / densities[every, rival])
        # The error of a log ratio of two counts, where the two samples do not differ.
        share, both = sizes[sample] / (sizes[sample] + sizes[rival]), counts[:, sample] + counts[every, rival]
        errors = 1 / np.sqrt(np.maximum(both, 1) * share * (1 - share))
        folds.append(np.sign(ratios) * np.maximum(np.abs(ratios) - _CHANCE_ERRORS * errors, 0) / np.log(2))

    other = result.names[1] if len(sizes) == 2 else "another sample"
    order = np.argsort([-np.maximum(fold, 0).sum() for fold in folds], kind="stable")
    return {
        f"enrichment {sample}": by_fold(
            f"enrichment in {result.names[sample]}",
            folds[sample],
            (f"more in {result.names[sample]}", f"more in {other}"),
        )
        for sample in order
    }


def column_ranking(result: TestResult) -> Ranking:
    return Ranking.of("Columns", result.top_columns, np.sort(result.differences.column_scores)[::-1])


def column_sizes(result: TestResult) -> Effects:
    rows = [
        Effect(
            change.column,
            100 * change.effect_size,
            100 * change.effect_low,
            100 * change.effect_high,
            RED if change.pvalue_adjusted <= ALPHA else GREY,
            f"{percent(change.effect_size)}, adjusted {p_equals(change.pvalue_adjusted)}",
        )
        for change in result.changes[:_MOST_EFFECTS]
    ]
    key = [Entry("significant", RED), Entry("not significant", GREY)]
    return Effects("How much each column differs by itself, with its interval", SIZE_TITLE, None, rows, key)


def pair_positions(result: TestResult) -> list[tuple[int, int]]:
    return [(result.names.index(pair.first), result.names.index(pair.second)) for pair in result.pairs]


def pairs_heatmap(result: TestResult) -> Heatmap:
    count, top = len(result.names), max(max(pair.effect_size for pair in result.pairs), 0.05)
    values, texts = np.full((count, count), np.nan), [[""] * count for _ in range(count)]
    starred = []
    for pair, (first, second) in zip(result.pairs, pair_positions(result), strict=True):
        for row, column in (first, second), (second, first):
            values[row, column] = pair.effect_size / top
            texts[row][column] = f"{percent(pair.effect_size)}, adjusted {p_equals(pair.pvalue_adjusted)}"
            if pair.pvalue_adjusted <= ALPHA:
                starred.append([row, column])
    names, bar = list(result.names), Bar(SIZE, [(0, "0%"), (1, percent(top))])
    note = "The share of rows that would have to change."
    labels = [[text.partition(",")[0] for text in row] for row in texts] if count <= _MOST_LABELLED else None
    title = "How much each pair of samples differs"
    return Heatmap(title, note, names, names, values, texts, bar, starred, labels)
