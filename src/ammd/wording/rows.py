"""A test of rows in sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ammd.wording.answer import NOT_SHOWN, Answer, beyond_floor, floor_reached
from ammd.wording.changes import shares_apart
from ammd.words import ALPHA, DEEPEST_PVALUE, counted, joined, p_equals, percent

if TYPE_CHECKING:
    from ammd.rows.explain import Change
    from ammd.rows.result import Pair, TestResult

_LISTED_PAIRS = 10  # of more, only those with the rarer verdict are printed
_LEAST_SIZE = 0.001  # worth printing


def describe(result: TestResult) -> str:
    """What printing a result shows."""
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
        lines += [
            _size(result),
            f"The evidence is strongest in {result.scale}.",
            *_columns(result),
            *_rules(result),
        ]
        if result.counted_rows != result.sizes:
            lines.append(f"These figures are counted on a random {sum(result.counted_rows):,} of the rows.")
    if len(result.pairs) > 1:
        lines += _pairs(result)
    return "\n".join([*lines, *result.notes])


def answer(result: TestResult) -> Answer:
    """What the report opens with."""
    p, names = p_equals(result.pvalue), result.names
    samples = joined(names) if len(names) == 2 else f"the {len(names)} samples"
    if result.pvalue > ALPHA:
        headline = f"No clear difference between {samples} was found ({p})."
        return Answer("none", headline, NOT_SHOWN.format("rows"), notes=result.notes)
    lead = [_size(result)]
    if changes := result.leading_changes(3):
        lead.append(f"What changed: {joined(f'{each.column} ({each.change})' for each in changes)}.")
    elif len(result.columns) > 1:
        lead.append(_no_column(result))
    if len(result.pairs) > 1:
        differing = sum(pair.pvalue_adjusted <= ALPHA for pair in result.pairs)
        count = "all" if differing == len(result.pairs) else differing or "none"
        lead.append(f"Of the {len(result.pairs)} pairs, {count} {'differ' if differing > 1 else 'differs'}.")
    if result.at_floor:
        lead.append(floor_reached(len(result.null_distribution)))
        lead.append(beyond_floor(result.asymptotic_pvalue, result.pvalue))
    headline = f"{samples if len(names) == 2 else samples.capitalize()} differ ({p})."
    return Answer("found", headline, " ".join(filter(None, lead)), notes=result.notes)


def _size(result: TestResult) -> str:
    (low, high), which = result.effect_interval, "them" if len(result.names) == 2 else "the furthest two"
    figures = f"size {result.effect_size:.3f}, 95% interval {low:.3f} to {high:.3f}"
    if low < _LEAST_SIZE:
        return f"The difference is too small to measure with these rows ({figures})."
    return f"At least {percent(low)} of the rows would have to change to make {which} alike ({figures})."


def _columns(result: TestResult) -> list[str]:
    if changes := result.leading_changes():
        return ["What changed, with adjusted p-values:", *map(_change, changes)]
    return [_no_column(result)] if len(result.columns) > 1 else []


def _no_column(result: TestResult) -> str:
    likeliest = joined(result.top_columns[:2])
    return f"No change in one column or link is significant alone. The likeliest are {likeliest}."


def _change(change: Change) -> str:
    figures = [change.detail, f"size {change.effect_size:.3f}" if change.effect_low >= _LEAST_SIZE else ""]
    details = "; ".join(filter(None, [*figures, p_equals(change.pvalue_adjusted)]))
    return f"  {change.column}: {change.change} ({details})"


def _rules(result: TestResult) -> list[str]:
    lines = [f"  {rule.text}: {shares_apart(result.names, rule.shares)}" for rule in result.rules]
    return ["Rows whose share differs:", *lines] if lines else []


def _pairs(result: TestResult) -> list[str]:
    heading, shown = "Pairs, with adjusted p-values:", list(result.pairs)
    if len(shown) > _LISTED_PAIRS:
        differing = [pair for pair in shown if pair.pvalue_adjusted <= ALPHA]
        shown = min(differing, [pair for pair in shown if pair not in differing], key=len)
        heading = f"{len(differing)} of the {len(result.pairs)} pairs differ, after adjustment."
    return [heading, *(f"  {pair.first} and {pair.second}: {_pair(pair)}" for pair in shown)]


def _pair(pair: Pair) -> str:
    if pair.pvalue_adjusted > ALPHA:
        return f"no difference found, {p_equals(pair.pvalue_adjusted)}"
    where = f", most in {joined(pair.top_columns)}" if pair.top_columns else ""
    return f"differ, {p_equals(pair.pvalue_adjusted)}; size {pair.effect_size:.3f}{where}"
