"""A test of rows in sentences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ammd.words import ALPHA, DEEPEST_PVALUE, counted, joined, p_equals, p_value, percent

if TYPE_CHECKING:
    from ammd.data.clouds import Cloud
    from ammd.rows.result import TestResult

_LISTED_PAIRS = 10  # of more, only those with the rarer verdict are printed


def like_series(names: Sequence[str]) -> str:
    return (
        f"The rows of {joined(names)} look like a time series: each is close to the one before. If so, the "
        "p-value is far too small. Use dependent=True, or --dependent."
    )


def copies_counted_once(given: Sequence[Cloud], kept: Sequence[Cloud]) -> str:
    pairs = zip(given, kept, strict=True)
    lost = [f"{old.n_rows - new.n_rows:,} in {old.name}" for old, new in pairs if new.n_rows < old.n_rows]
    return f"Exact copies of a row are not independent draws, so they were left out: {joined(lost)}."


def describe(result: TestResult) -> str:
    found, count = result.pvalue <= ALPHA, len(result.null_distribution)
    samples = joined(
        f"{name} ({counted(size, 'row')})" for name, size in zip(result.names, result.sizes, strict=True)
    )
    verdict = f"{samples} differ" if found else f"No difference was found between {samples}"
    name = "unbiased squared MMD" if result.method == "gaussian" else f"{result.method} statistic"
    detail = f"{name} {result.statistic:.4g}, {counted(count, 'relabelling')}"
    lines = [f"{verdict}: {p_equals(result.pvalue)} ({detail})."]
    if result.at_floor:
        lines.append("That is the floor, the smallest p-value that this many relabellings can give.")
        if (asymptotic := result.asymptotic_pvalue) is not None and asymptotic < result.pvalue / 2:
            lines[-1] += f" The asymptotic p-value is about {asymptotic:.0e}"
            lines[-1] += " or less." if asymptotic <= DEEPEST_PVALUE else "."
    if found:
        lines += [f"The evidence is strongest in {result.scale}.", *_where(result)]
    if len(result.pairs) > 1:
        lines += _pairs(result)
    return "\n".join([*lines, *result.notes])


def _pairs(result: TestResult) -> list[str]:
    heading, shown = "Pairs, with adjusted p-values:", list(result.pairs)
    if len(shown) > _LISTED_PAIRS:
        differing = [pair for pair in shown if pair.pvalue_adjusted <= ALPHA]
        shown = min(differing, [pair for pair in shown if pair not in differing], key=len)
        heading = f"{len(differing)} of the {len(result.pairs)} pairs differ, after adjustment."
    return [heading] + [
        f"  {first} and {second}: {'differ' if p <= ALPHA else 'no difference found'}, {p_equals(p)}"
        for first, second, _, p in shown
    ]


def _where(result: TestResult) -> list[str]:
    found = result.differences
    order = np.argsort(-found.column_scores, kind="stable")
    lines = []
    if len(result.columns) > 1:
        lines.append("Columns that matter most, with adjusted p-values for their own centre or spread:")
        lines += [
            f"  {result.columns[index]}: {percent(found.column_scores[index])} of the difference, "
            f"{p_equals(found.column_pvalues[index])}"
            for index in order[:5]
            if index == order[0] or found.column_scores[index] >= 0.1 or found.column_pvalues[index] <= ALPHA
        ]
    differing = np.flatnonzero(found.reference_pvalues <= ALPHA)
    lines.append(f"The samples differ at {len(differing)} of {len(found.references)} reference points.")
    means = found.means[:, differing]
    leads = means - np.sort(means, axis=0)[-2]  # positive only for the sample that has the most
    for sample in np.flatnonzero(leads.max(axis=1, initial=0) > leads.max(initial=0) / 4):
        best = differing[leads[sample].argmax()]
        place = ", ".join(f"{result.columns[i]} = {found.references[best, i]:.3g}" for i in order[:3])
        adjusted = p_value(found.reference_pvalues[best])
        lines.append(f"  More of {result.names[sample]} near {place} (adjusted p = {adjusted})")
    return lines
