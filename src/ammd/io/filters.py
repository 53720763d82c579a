"""Rules that choose events, such as `CD3 > 500` or `cell_type == T|NK`."""

import operator
import re
from typing import NamedTuple

import numpy as np

from ammd.data.numbers import is_number
from ammd.errors import InputError
from ammd.io.faults import quoted
from ammd.io.names import fold
from ammd.io.source import Source

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


class Rule(NamedTuple):
    column: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return " ".join(self)

    @property
    def is_threshold(self) -> bool:
        return self.comparison[0] in "<>"

    def numbers(self) -> list[float]:
        values = [value.strip() for value in self.value.split("|")]
        if not all(map(is_number, values)) or (self.is_threshold and len(values) > 1):
            raise InputError(f"The filter '{self}' needs a number after {self.comparison}.")
        return _numbers(self.column, values).tolist()

    def passes(self, values: np.ndarray) -> np.ndarray:
        numbers = np.array(self.numbers(), values.dtype)
        if self.is_threshold:
            return _COMPARISONS[self.comparison](values, numbers[0])
        return np.isin(values, numbers, invert=self.comparison == "!=")


def _numbers(name: str, cells: list[str]) -> np.ndarray:
    try:
        return np.array(cells, np.float64)
    except ValueError:
        from ammd.data.arrow import to_numbers

        return to_numbers(name, cells)


def parse_rule(text: str) -> Rule:
    found = re.fullmatch(rf"\s*([^<>=!]+?)\s*({'|'.join(_COMPARISONS)})\s*([^<>=\s][^<>=]*?)\s*", text)
    if not found:
        raise InputError(
            f"The filter {text!r} must be one column, one comparison and a value, as in 'CD3 > 500' or "
            "'cell_type == T|NK'. Give several filters for a range."
        )
    return Rule(found[1].strip("'\""), found[2], found[3].strip("'\""))


def find_column(name: str, columns: tuple[str, ...] | list[str]) -> str | None:
    """The column of that name, or the only one that differs from it in letter case or spacing."""
    alike = [name] if name in columns else [column for column in columns if fold(column) == fold(name)]
    return alike[0] if len(alike) == 1 else None


def passes_annotation(rule: Rule, source: Source, column: str) -> np.ndarray:
    """Which events pass a rule about a column of text or of `obs`."""
    whole = source.whole
    if rule not in whole.memo:
        whole.memo[rule] = _passes_annotation(rule, whole, column, has_samples=whole is not source)
    return whole.memo[rule][source.positions(slice(0, source.n_events))].copy()


def _passes_annotation(rule: Rule, source: Source, column: str, *, has_samples: bool) -> np.ndarray:
    cells = source.annotations([column])[column].cat
    levels = list(cells.categories)
    if rule.is_threshold:
        numbers = _numbers(column, [level if is_number(level) else "" for level in levels])
        if np.isnan(numbers).all():
            raise InputError(f"The filter '{rule}' compares numbers, but {column!r} holds text.")
        return rule.passes(numbers)[cells.codes]
    wanted = {value.strip().casefold().removesuffix(".0") for value in rule.value.split("|")}
    known = [level.casefold().removesuffix(".0") for level in levels]
    # One file may lack a cell type. A whole study that lacks it points to a slip of the keyboard.
    if has_samples and (unknown := wanted - set(known)):
        raise InputError(
            f"The filter '{rule}' names {quoted(sorted(unknown))}, but {column!r} holds only "
            f"{quoted(filter(None, levels))}."
        )
    return np.isin(known, list(wanted), invert=rule.comparison == "!=")[cells.codes]
