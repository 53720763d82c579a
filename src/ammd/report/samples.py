"""The report of a test of two or more samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ammd.plot.samples import result_scatter, result_views
from ammd.plot.style import to_svg
from ammd.report.page import explorer_data, render
from ammd.wording.answer import NOT_SHOWN, Answer, beyond_floor, floor_reached
from ammd.words import ALPHA, joined, p_equals

if TYPE_CHECKING:
    from ammd.rows.result import TestResult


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
        figures={name: to_svg(views[name], name) for name in views if name not in ("points", "witness")},
        places=_places(result, order[:4]),
        columns=[
            (result.columns[k], differences.column_scores[k], differences.column_pvalues[k]) for k in order
        ],
        flags=flags,
        reading=reading,
        settings=settings,
        data=explorer_data(scatter, "row", scatter.labels),
    )


def _places(result: TestResult, columns: np.ndarray) -> list[tuple[list[float], str, float]]:
    """The significant reference points, clearest first, each with the sample that has most rows there."""
    found = result.differences
    order = np.lexsort((-np.ptp(found.means, axis=0), found.reference_pvalues))
    return [
        (found.references[k, columns].tolist(), result.names[found.means[:, k].argmax()], p)
        for k in order
        if (p := found.reference_pvalues[k]) <= ALPHA
    ]


def _answer(result: TestResult) -> Answer:
    p, names = p_equals(result.pvalue), result.names
    samples = joined(names) if len(names) == 2 else f"the {len(names)} samples"
    if result.pvalue > ALPHA:
        headline = f"No clear difference between {samples} was found ({p})."
        return Answer("none", headline, NOT_SHOWN.format("rows"), notes=result.notes)
    lead = []
    if result.at_floor:
        lead.append(floor_reached(len(result.null_distribution)))
        lead.append(beyond_floor(result.asymptotic_pvalue, result.pvalue))
    if result.pairs:
        differing = sum(pair.pvalue_adjusted <= ALPHA for pair in result.pairs)
        count = "all" if differing == len(result.pairs) else differing or "none"
        lead.append(f"Of the {len(result.pairs)} pairs, {count} differ{'s' * (differing <= 1)}.")
    scores = np.sort(result.differences.column_scores)[::-1]
    if len(scores) > 1 and scores[0] > 0:
        most = result.top_columns[: min(3, int((scores >= scores[0] / 3).sum()))]
        lead.append(f"The difference shows most in {joined(most)}.")
    headline = f"{samples if len(names) == 2 else samples.capitalize()} differ ({p})."
    return Answer("found", headline, " ".join(filter(None, lead)), notes=result.notes)
