"""A baseline, and what it says of samples, in sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ammd.wording.answer import NOT_SHOWN, Answer
from ammd.wording.notes import left_out
from ammd.words import ALPHA, counted, joined, p_equals, percent

if TYPE_CHECKING:
    import pandas as pd

    from ammd.rows.baseline.result import BaselineResult
    from ammd.workflow.baseline import Baseline

LIKE_SERIES = (
    "The baseline's rows look like a time series: each is close to the one before. If so, nearly every "
    "sample will be found to differ. Name each row's day, or other stretch, with units=, or --unit."
)

_MOST_NAMED = 3


def leading(columns: Sequence[str], scores: np.ndarray) -> list[str]:
    """The few columns that have a fair part of the first one's share of the difference."""
    order = np.argsort(-scores, kind="stable")[:_MOST_NAMED]
    return [columns[index] for index in order if scores[index] > scores[order[0]] / 5]


def null_used(baseline: Baseline) -> str:
    within = f", within each of {len(baseline.strata)} strata" if baseline.strata else ""
    if baseline.null == "units":
        return (
            f"Samples are judged against how much the baseline's {baseline.n_units:,} units differ from "
            f"each other{within}."
        )
    return (
        f"Samples are judged against the chance variation of the baseline's rows{within}. The baseline has "
        "no units, so ordinary variation between days or wells counts as a difference."
    )


def notes(baseline: Baseline) -> tuple[str, ...]:
    unused = {name: why for name, why in baseline.layout.left_out.items() if why not in ("unit", "stratum")}
    return tuple(filter(None, [null_used(baseline), left_out(unused)]))


def describe_baseline(baseline: Baseline) -> str:
    size = f"A baseline of {counted(baseline.n_rows, 'row')} in {counted(len(baseline.columns), 'column')}."
    return " ".join([size, *notes(baseline)])


def describe(result: BaselineResult) -> str:
    sample, baseline = (
        f"{name} ({counted(size, 'row')})" for name, size in zip(result.names, result.sizes, strict=True)
    )
    figures = f"{p_equals(result.pvalue)}, distance {result.distance:.2f}"
    if result.pvalue > ALPHA:
        return "\n".join(
            [f"No difference was found between {sample} and {baseline}: {figures}.", *result.notes]
        )
    lines = [f"{sample.capitalize()} differs from {baseline}: {figures}.", _size(result.effect_interval[0])]
    lines.append(f"The evidence is strongest in {result.scale}.")
    if len(result.columns) > 1 and (columns := leading(result.columns, result.column_scores)):
        lines.append(f"It shows most in {joined(columns)}.")
    return "\n".join(filter(None, [*lines, *result.notes]))


def _size(low: float) -> str:
    return f"At least {percent(low)} of its rows would have to change to match." if low > 0 else ""


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """Hits first, and the farthest first among them and among the rest."""
    return table.iloc[np.lexsort((-table["distance"], table["pvalue_adjusted"] > ALPHA))]


def answer(table: pd.DataFrame, baseline: Baseline) -> Answer:
    hits = ranked(table[table["pvalue_adjusted"] <= ALPHA])
    if len(table) == 1:
        name, p = table.index[0], p_equals(table["pvalue"].iloc[0])
        found, none = (
            f"{name} differs from the baseline ({p}).",
            f"{name} was not found to differ from the baseline ({p}).",
        )
    else:
        rate, verb = (
            f"at a false discovery rate of {percent(ALPHA)}",
            "differs" if len(hits) == 1 else "differ",
        )
        found = f"{len(hits):,} of {len(table):,} samples {verb} from the baseline, {rate}."
        none = f"None of the {len(table):,} samples was found to differ from the baseline, {rate}."
    if hits.empty:
        return Answer("none", none, NOT_SHOWN.format(baseline.null), notes=notes(baseline))
    first = hits.iloc[0]
    lead = (
        [f"The farthest is {hits.index[0]}." if len(hits) > 1 else f"It is {hits.index[0]}."]
        if len(table) > 1
        else []
    )
    if len(baseline.columns) > 1 and first["top_columns"]:
        lead.append(f"It differs most in {first['top_columns']}.")
    lead.append(_size(first["effect_size_low"]))
    if len(hits) > 1:
        lead.append(f"By how they differ, the hits form {counted(int(hits['cluster'].max()), 'cluster')}.")
    return Answer("found", found, " ".join(filter(None, lead)), notes=notes(baseline))


def method(baseline: Baseline) -> str:
    """A paragraph for a paper."""
    if baseline.null == "units":
        null = (
            "Each feature was scaled by its variation between the held-out units, and the statistic's "
            "simulated null law was recalibrated on those units, each left out in turn"
        )
    else:
        null = (
            "The statistic's null law was found by resampling the held-out rows at a ladder of sample sizes"
        )
    within = " Rows were compared only within their stratum." if baseline.strata else ""
    return (
        f"Features (kernel affinities, moments and ranks) were fitted to a random part of the baseline's "
        f"{baseline.n_rows:,} rows, and each sample's mean features were compared with those of the rest."
        f"{within} {null}; it was continued by a smooth tail. P-values were adjusted by the method "
        "of Benjamini and Hochberg. Hits were clustered by average linkage on their changes' angles."
    )
