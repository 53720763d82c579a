"""The report of a test of two or more samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ammd.plot.samples import result_scatter, result_views
from ammd.plot.style import to_svg
from ammd.report.answer import NOT_SHOWN, Answer, floor_reached
from ammd.report.page import explorer_data, render
from ammd.words import ALPHA, joined, p_equals

if TYPE_CHECKING:
    from ammd.inference.result import TestResult


def samples_report(
    result: TestResult, *, flags: Sequence[str], reading: Sequence[str], settings: Mapping[str, Any]
) -> str:
    """The page. `reading` says in sentences how the files were read."""
    scatter, differences = result_scatter(result), result.differences
    views = result_views(result, scatter)
    order = np.argsort(-differences.column_scores, kind="stable")
    return render(
        "samples.html",
        result=result,
        answer=_answer(result),
        figures={name: to_svg(views[name], name) for name in ("null", "columns", "pairs") if name in views},
        columns=[
            (result.columns[k], differences.column_scores[k], differences.column_pvalues[k]) for k in order
        ],
        flags=flags,
        reading=reading,
        settings=settings,
        data=explorer_data(scatter, "row", scatter.labels),
    )


def _answer(result: TestResult) -> Answer:
    p, names = p_equals(result.pvalue), result.names
    samples = joined(names) if len(names) == 2 else f"the {len(names)} samples"
    if result.pvalue > ALPHA:
        headline = f"No clear difference between {samples} was found ({p})."
        return Answer("none", headline, NOT_SHOWN.format("rows"), notes=result.notes)
    lead = []
    if result.at_floor:
        lead.append(floor_reached(len(result.null_distribution)))
    if result.pairs:
        differing = sum(pair.pvalue_adjusted <= ALPHA for pair in result.pairs)
        lead.append(f"Of the {len(result.pairs)} pairs, {differing} differ{'s' * (differing == 1)}.")
    scores = np.sort(result.differences.column_scores)[::-1]
    if len(scores) > 1 and scores[0] > 0:
        most = result.top_columns[: min(3, int((scores >= scores[0] / 3).sum()))]
        lead.append(f"The difference shows most in {joined(most)}.")
    headline = f"{samples if len(names) == 2 else samples.capitalize()} differ ({p})."
    return Answer("found", headline, " ".join(lead), notes=result.notes)
