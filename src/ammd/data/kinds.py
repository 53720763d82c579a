"""The one place that decides what a column of a table or a sample sheet holds."""

from __future__ import annotations

import hashlib
import re
from enum import StrEnum
from typing import TYPE_CHECKING

import numpy as np

from ammd.data.numbers import GAPS, NUMBER_GAPS, is_number, unit_of

if TYPE_CHECKING:
    import pyarrow as pa

# The patterns of names are searched for in lower-case words with single spaces.
_IDENTIFIER = re.compile(
    r"^(unnamed \d+|(index )?level \d+|index|idx|rownames?|row( names?)?|)$|\b(id|uu?id|guid)$|^id\b"
    r"|\b(row|event|obs|record|order|invoice|ticket|serial|account|transaction|customer|phone)"
    r" ?(id|idx|index|number|num|no|nr)$|^cell ?(id|idx|index)$"
)
_ORIGIN = re.compile(r"\b(sample|subject|patient|donor|user|session|batch|run|file)\b")
# People give these names to row numbers and to measurements alike.
_COUNTER = re.compile(r"^(x ?1?|v ?1|[01]|n|obs|cell|event|step)$|\b(number|num|no|nr|key|seq|code)$")
_SHUFFLED_COUNTER = re.compile(r"^(obs|cell|event)$|\b(number|num|no|nr|key|seq|code)$")
_CLOCK = re.compile(r"^(date|date ?time|time ?stamp)$")
_DATED = re.compile(r"\b(date|datetime|timestamp|created|updated|modified)\b| (at|on)$")
_TIMED = re.compile(r"\b(day|time|ts|dt|epoch)\b")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|(19|20)\d\d[-/]\d\d|(\d\d?[-. ]*)?{_MONTH}[-., ]*\d[\d, ]+"
)
_TIME = re.compile(rf"({_DATE})([T_, ]+\d\d?:\d\d.*)?|\d\d?:\d\d([:.]\d+)*( ?[ap]m)?", re.IGNORECASE)

_MOST_CODES = 12  # as many as a scale of grades has, such as 0, 1, 2 and 3+
_MOST_KEYS = 50  # as many as there are stores or regions, and fewer than there are customers
_INSPECTED = 200  # of a column's different texts
_NEARLY_ALL = 0.98


class Kind(StrEnum):
    """Where tables disagree about a column, the earlier kind wins."""

    NUMBER = "number"
    CATEGORY = "category"
    TIME = "time"
    IDENTIFIER = "identifier"
    MISSING = "missing"  # no value at all


def level_code(level: str) -> float:
    """The number that stands for a category's level in a cloud.

    It depends on the text alone, so every file, chunk and saved baseline agrees without being compared.
    Its 48 bits fit a float64 exactly.
    """
    return float(int.from_bytes(hashlib.blake2b(level.encode(), digest_size=6).digest()))


def kind_of(name: str, values: np.ndarray | pa.Array | pa.ChunkedArray) -> Kind:
    """What a column holds, by its name and its values in order. Booleans are categories.

    Text that is mostly numbers is numbers, so that converting it names the odd cell and drops no column.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        return _kind_of_numbers(name, values.astype(np.float64, copy=False))
    import pyarrow as pa

    from ammd.data import arrow

    values = arrow.as_array(values)
    if values.null_count == len(values):
        return Kind.MISSING
    if pa.types.is_temporal(values.type) and not pa.types.is_duration(values.type):
        return Kind.TIME
    declared = pa.types.is_dictionary(values.type) or pa.types.is_boolean(values.type)
    if not declared and (numbers := arrow.plain_numbers(values)) is not None:
        return _kind_of_numbers(name, numbers)
    texts = arrow.without(arrow.as_text(values), GAPS)
    encoded = texts.drop_null().dictionary_encode()
    distinct = encoded.dictionary
    few = distinct[:: max(1, len(distinct) // _INSPECTED)].to_pylist()
    if not few:
        return Kind.MISSING
    if 2 * sum(bool(_TIME.fullmatch(text)) for text in few) > len(few):
        return Kind.TIME
    if _IDENTIFIER.search(words := _words(name)):
        return _kind_of_key(words, np.from_dlpack(encoded.indices))
    return Kind.CATEGORY if declared else _kind_of_text(few, len(distinct), len(encoded))


def _words(name: str) -> str:
    name = re.sub(r"^\.\.\.\d+$", "", name)  # what readr puts for no heading
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).casefold()))


def _kind_of_numbers(name: str, values: np.ndarray) -> Kind:
    values, words = values[~np.isnan(values)], _words(name)
    if not len(values):
        return Kind.MISSING
    if not np.isfinite(values).all():
        return Kind.NUMBER
    steps, whole = np.diff(values), (values == np.round(values)).all()
    rising = len(values) >= 10 and steps.any() and steps.min() >= 0
    if _CLOCK.search(words) or (words == "time" and rising):
        return Kind.TIME
    if _are_instants(words, values.min(), values.max(), rising=rising):
        return Kind.TIME
    if re.fullmatch(r"(unnamed \d+)?", words) or (whole and _IDENTIFIER.search(words)):
        return _kind_of_key(words, values)
    if whole and len(values) >= 4:
        counts_rows = (steps == 1).all() or (_COUNTER.search(words) and steps.min() > 0)
        may_be_shuffled = name == "X" or _SHUFFLED_COUNTER.search(words)  # R calls row names X
        if counts_rows or (may_be_shuffled and len(np.unique(values)) == len(values) >= 20):
            return Kind.IDENTIFIER
    return Kind.NUMBER


def _are_instants(words: str, low: float, high: float, *, rising: bool) -> bool:
    """Unix times in seconds down to nanoseconds, dates such as 20240105, or a spreadsheet's day numbers."""
    dated = bool(_DATED.search(words))
    named = dated or bool(_TIMED.search(words))
    if any(1e9 * unit <= low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9)):  # 2001 to 2039
        return named or rising
    return (named and low >= 19000101 and high <= 21001231) or (dated and low >= 30000 and high <= 55000)


def _kind_of_key(words: str, values: np.ndarray) -> Kind:
    """Of a column named like an identifier. A store_id of a few values, in no order, is a category."""
    n_distinct, n_changes = len(np.unique(values)), np.count_nonzero(np.diff(values))
    recurring = 1 < n_distinct <= min(_MOST_KEYS, len(values) / 20) and n_changes > 3 * n_distinct
    return (
        Kind.CATEGORY if recurring and words.endswith("id") and not _ORIGIN.search(words) else Kind.IDENTIFIER
    )


def _kind_of_text(few: list[str], n_distinct: int, n_values: int) -> Kind:
    numbers = [text for text in few if is_number(text)]
    others = [text for text in few if text not in NUMBER_GAPS and not is_number(text)]
    if numbers and not others and len(set(map(unit_of, numbers))) == 1:
        return Kind.NUMBER
    # Such as <0.1, 5+, or the (12.5) of accounts.
    numbers += [text for text in others if is_number(text.strip("()<>≤≥=~+-* "))]
    fractions = any(re.search(r"[.,]\d", text) for text in numbers)
    # Whole numbers beside words are codes if they are few grades, or if the words are many.
    codes = n_distinct <= min(_MOST_CODES, n_values / 3) or len(few) - len(numbers) > _MOST_CODES
    if 3 * len(numbers) >= len(few) and (fractions or not codes):
        return Kind.NUMBER
    return Kind.IDENTIFIER if n_distinct >= max(20, _NEARLY_ALL * n_values) else Kind.CATEGORY
