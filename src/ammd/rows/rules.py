"""Rules that describe the rows which differ, such as "age < 30 and sex = Female"."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ammd.data.frames import Layout
from ammd.geometry.gates.bits import count_pairs
from ammd.geometry.gates.cuts import QUANTILES, quantile_cuts
from ammd.geometry.gates.rules import threshold_text
from ammd.rows.preparation import Part
from ammd.words import ALPHA

_MOST_RULES = 3
_SEARCHED_COLUMNS = 16
_LEVELS, _REPEATED_VALUES = 13, 2
_MOST_CONDITIONS = 2 + max(2 * _LEVELS, 2 * len(QUANTILES) + _REPEATED_VALUES)  # in one column
_MOST_SHARE = 0.6  # of all rows; a larger set is better described by what it leaves out
_WORTH_A_CONDITION = 1.15  # times the evidence of the best rule that has only one


class Condition(NamedTuple):
    column: int
    relation: str  # "<", "≥", "=", "≠", "is missing" or "is not missing"
    value: float = math.nan

    def holds(self, rows: np.ndarray) -> np.ndarray:
        values = rows[:, self.column]
        match self.relation:
            case "<":
                return values < self.value
            case "≥":
                return values >= self.value
            case "=":
                return values == self.value
            case "≠":
                return (values != self.value) & ~np.isnan(values)
        return np.isnan(values) == (self.relation == "is missing")


class Rule(NamedTuple):
    """A set of rows, and the share of each sample that lies in it."""

    text: str
    shares: tuple[float, ...]
    pvalue_adjusted: float  # over every rule that could have been tried
    columns: tuple[str, ...]
    conditions: tuple[Condition, ...]

    def contains(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row, in the form of a result's `examples`, meets the rule."""
        return np.logical_and.reduce([condition.holds(rows) for condition in self.conditions])


def find_rules(
    parts: Sequence[Part], names: Sequence[str], ranking: np.ndarray, block_length: int | None
) -> tuple[Rule, ...]:
    """The clearest rules of one or two conditions. Each must differ also outside the rules before it.

    Conditions come from the pooled rows, without their labels. So Bonferroni's correction over all of them
    holds for whichever are picked.
    """
    pooled, layout = np.concatenate([part.rows for part in parts]), Layout.of([part.cloud for part in parts])
    levels = [layout.levels.get(key) for key in layout.column_keys]
    searched = ranking[:_SEARCHED_COLUMNS].tolist()
    conditions = [each for at in searched for each in _conditions(pooled[:, at], at, levels[at] is not None)]
    if not conditions:
        return ()
    n_possible = len(conditions) + _MOST_CONDITIONS * (len(ranking) - len(searched))
    firsts, seconds = np.triu_indices(len(conditions))
    is_single = firsts == seconds
    # Half of the level goes to single conditions, and half to pairs.
    n_tried = np.where(is_single, 2 * n_possible, n_possible**2) * (len(parts) if len(parts) > 2 else 1)
    bits = [_packed(np.array([condition.holds(part.rows) for condition in conditions])) for part in parts]
    sizes, rules = np.array([len(part.rows) for part in parts]), list[Rule]()
    counts = left = np.array([count_pairs(own, firsts, seconds) for own in bits])
    sizes_left = sizes
    while len(rules) < _MOST_RULES:
        evidence = _evidence(left, sizes_left) * (counts.sum(axis=0) <= _MOST_SHARE * sizes.sum())
        best = int(np.argmax(evidence / np.where(is_single, 1, _WORTH_A_CONDITION) - np.log(n_tried)))
        chosen = tuple(conditions[at] for at in dict.fromkeys([firsts[best], seconds[best]]))
        columns = tuple(dict.fromkeys(names[condition.column] for condition in chosen))
        text = " and ".join(_text(each, names[each.column], levels[each.column]) for each in chosen)
        if len(columns) == 1 and {each.relation for each in chosen} == {"<", "≥"}:
            low, high = sorted(threshold.value for threshold in chosen)
            text = f"{threshold_text(low)} ≤ {columns[0]} < {threshold_text(high)}"
        rule = Rule(text, tuple((counts[:, best] / sizes).tolist()), 1.0, columns, chosen)
        inflation = _inflation(rule, parts, block_length) if block_length else 1.0
        overall, anew = (
            n_tried[best] * _pvalue(own[:, best] / inflation, total / inflation)
            for own, total in ((counts, sizes), (left, sizes_left))
        )
        if max(overall, anew) > ALPHA:
            break
        rules.append(rule._replace(pvalue_adjusted=float(overall)))
        bits = [own & ~(own[firsts[best]] & own[seconds[best]]) for own in bits]
        sizes_left = sizes_left - left[:, best]
        left = np.array([count_pairs(own, firsts, seconds) for own in bits])
    return tuple(rules)


def _conditions(values: np.ndarray, column: int, is_category: bool) -> Iterator[Condition]:
    present = np.sort(values[~np.isnan(values)])
    if 0 < len(present) < len(values):
        yield from (Condition(column, "is missing"), Condition(column, "is not missing"))
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) < 2:
        return
    commonest = np.argsort(-counts, kind="stable")
    if is_category:
        for relation in ("=", "≠") if len(distinct) > 2 else ("=",):
            yield from (Condition(column, relation, code) for code in distinct[commonest[:_LEVELS]].tolist())
        return
    for place in commonest[:_REPEATED_VALUES]:
        if counts[place] >= 10:
            yield Condition(column, "=", float(distinct[place]))
    for cut in quantile_cuts(present, column, QUANTILES):
        yield from (Condition(column, "<", cut), Condition(column, "≥", cut))


def _text(condition: Condition, name: str, levels: Mapping[float, str] | None) -> str:
    if math.isnan(condition.value):
        return f"{name} {condition.relation}"
    value = threshold_text(condition.value) if levels is None else levels[condition.value]
    return f"{name} {condition.relation} {value}"


def _packed(holds: np.ndarray) -> np.ndarray:
    return np.packbits(np.pad(holds, ((0, 0), (0, -holds.shape[1] % 64))), axis=1).view(np.uint64)


def _evidence(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The log likelihood ratio, for each column of (samples, rules) counts, that the shares differ."""
    total = np.zeros(counts.shape[1])
    for observed in counts, sizes[:, None] - counts:
        expected = np.outer(sizes / max(sizes.sum(), 1), observed.sum(axis=0))
        total += (observed * np.log(np.maximum(observed, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=0)
    return total


def _pvalue(counts: np.ndarray, sizes: np.ndarray) -> float:
    """Fisher's exact test, doubled, of the sample that stands out most against the rest."""
    counts, sizes = counts.round().astype(int), sizes.round().astype(int)
    inside, total = counts.sum(), sizes.sum()
    log_factorials = np.append(0, np.log(np.arange(1, total + 1)).cumsum())
    least = 1.0
    for count, size in zip(counts, sizes, strict=True):
        possible = np.arange(max(0, inside + size - total), min(inside, size) + 1)
        cells = possible, inside - possible, size - possible, total - inside - size + possible
        logs = -log_factorials[np.array(cells)].sum(axis=0)
        chances = np.exp(logs - logs.max())
        tails = chances[possible <= count].sum(), chances[possible >= count].sum()
        least = min(least, 2 * min(tails) / chances.sum())
    return max(least, 1e-300)


def _inflation(rule: Rule, parts: Sequence[Part], block_length: int) -> float:
    """How many rows of a series are worth one independent row, for counting this rule."""
    between = within = 0.0
    for part, share in zip(parts, rule.shares, strict=True):
        residuals = rule.contains(part.rows) - share
        between += np.square(np.bincount(part.positions // block_length, residuals)).sum()
        within += np.square(residuals).sum()
    return max(1.0, between / within) if within else float(block_length)
