"""From Arrow's columns to a cloud's floats. Arrow is slow to import, so import this only where needed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ammd.data import numbers
from ammd.data.kinds import Kind, kind_of, level_code
from ammd.errors import InputError

MOST_LEVELS = 100_000
_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)$"
_LIST_AS_TEXT = re.compile(r"\[\s*-?[\d.][-+\d.e,\s]*\]")


def as_array(values: Iterable[object]) -> pa.Array:
    """Any column as one Arrow array. Objects of several types become their text."""
    try:
        array = (
            values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
        )
    except (pa.ArrowException, OverflowError):
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    return array.cast(pa.string()) if array.type in (pa.large_string(), pa.string_view()) else array


def as_text(values: pa.Array) -> pa.Array:
    try:
        return pc.utf8_trim_whitespace(values.cast(pa.string()))
    except pa.ArrowException:  # lists, and bytes that are no text
        return as_array([None if value is None else str(value) for value in values.to_pylist()])


def without(texts: pa.Array, gaps: tuple[str, ...]) -> pa.Array:
    """The texts, with nulls for the `gaps`."""
    return pc.if_else(pc.is_in(texts, _texts(gaps)), pa.nulls(len(texts), texts.type), texts)


@cache
def _texts(texts: tuple[str, ...]) -> pa.Array:
    # pa.array would import pandas, which takes longer than reading most tables.
    ends = np.cumsum([0, *(len(text.encode()) for text in texts)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer("".join(texts).encode()))


def plain_numbers(values: pa.Array) -> np.ndarray | None:
    """The values as float64 with NaN for nulls, if Arrow can read them all as they stand."""
    if pa.types.is_duration(values.type):  # in seconds, since tables store them in different units
        return _floats(values.cast(pa.int64())) / (
            np.timedelta64(1, "s") / np.timedelta64(1, values.type.unit)
        )
    try:
        _floats(values[:20])  # failing on a whole column of text is slow
        return _floats(values)
    except pa.ArrowException:
        return None


def _floats(values: pa.Array) -> np.ndarray:
    floats = values.cast(pa.float64(), safe=False)  # its to_numpy would import pandas
    result = np.frombuffer(floats.buffers()[1] or b"", np.float64)[floats.offset :][: len(floats)]
    if floats.null_count:
        return np.where(np.from_dlpack(floats.is_null().cast("uint8")), np.nan, result)
    return result


def flatten(name: str, values: pa.Array, widths: dict[str, int]) -> Iterator[tuple[str, pa.Array]]:
    """A column, or its parts: `name[0]`, `name[1]`... of a list of numbers, and `name.field` of a struct.

    `widths` remembers each list's length from one batch to the next. A list of another length is left whole.
    """
    if pa.types.is_struct(values.type):
        for part, child in zip(values.type, values.flatten(), strict=True):
            yield from flatten(f"{name}.{part.name}", child, widths)
        return
    lists = _as_lists(values)
    lengths = [] if lists is None else pc.list_value_length(lists).drop_null().unique().to_pylist()
    if (
        lists is None
        or lengths not in ([], [widths.setdefault(name, max(lengths, default=0))])
        or not widths[name]
    ):
        yield name, values
    else:
        for at in range(widths[name]):
            yield from flatten(f"{name}[{at}]", pc.list_element(lists, at), widths)


def _as_lists(values: pa.Array) -> pa.Array | None:
    """The column if it holds lists of numbers, which a CSV file writes as text."""
    if values.type == pa.string():
        first = values.drop_null()[:1].to_pylist()
        if not (first and _LIST_AS_TEXT.fullmatch(first[0])):
            return None
        return pc.split_pattern_regex(pc.utf8_trim(without(values, numbers.GAPS), "[] \n"), r"[,\s]+")
    values = getattr(values, "storage", values)
    inner = values.type
    while pa.types.is_nested(inner) and hasattr(inner, "value_type"):
        inner = inner.value_type
    return (
        values
        if inner != values.type and (pa.types.is_floating(inner) or pa.types.is_integer(inner))
        else None
    )


@dataclass
class Column:
    """Turns one column into float64, a batch at a time. Its first values decide its kind, unless it is given.

    Gaps become NaN, levels their `level_code`, and times and identifiers that are not numbers NaN.
    """

    name: str
    kind: Kind = Kind.MISSING
    decimal: str = ""
    unit: str | None = None
    levels: dict[float, str] = field(default_factory=dict)
    numeric: bool = False  # whether it gives numbers, as some times and identifiers do too
    has_gaps: bool = False
    n_rows: int = 0
    _known: dict[str | None, float] = field(default_factory=dict, init=False)  # each text's code

    def convert(self, values: pa.Array, *, separator: str = ",", hint: str = "") -> np.ndarray:
        """`hint` is the decimal mark that the rest of the table proves. A bad cell raises `InputError`."""
        undecided = self.kind == Kind.MISSING
        plain = None if self.kind == Kind.CATEGORY else plain_numbers(values)
        if undecided:
            if plain is None and values.null_count < len(values) and _as_lists(values) is not None:
                raise InputError(f"lists of several lengths in column {self.name!r}")
            is_text = values.type == pa.string()
            self.kind = kind_of(self.name, plain if is_text and plain is not None else values)
        counts = self.kind in (Kind.TIME, Kind.IDENTIFIER) and plain is not None
        self.numeric |= self.kind == Kind.NUMBER or counts
        if self.kind == Kind.CATEGORY:
            result = self._codes(values)
        elif plain is not None and (values.type != pa.string() or self._has_points(separator, hint)):
            result = plain
        elif self.kind == Kind.NUMBER or plain is not None:
            result = self._numbers(without(as_text(values), numbers.NUMBER_GAPS), separator, hint)
            self.kind = kind_of(self.name, result) if undecided else self.kind
        else:
            result = np.full(len(values), np.nan)
        self.n_rows += len(values)
        self.has_gaps |= bool(np.isnan(result).any())
        return result

    def _has_points(self, separator: str, hint: str) -> bool:
        return not self.unit and (self.decimal or hint or ("." if separator == "," else "")) == "."

    def _codes(self, values: pa.Array) -> np.ndarray:
        encoded = as_text(values).dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary.to_pylist()
        for text in set(texts).difference(self._known):
            level = _level(text or "")
            self._known[text] = level_code(level) if level else np.nan
            if level:
                self.levels[self._known[text]] = level
        if len(self.levels) > MOST_LEVELS:
            raise InputError(f"over {MOST_LEVELS:,} levels in column {self.name!r}")
        return np.take(
            [self._known[text] for text in texts], np.asarray(np.from_dlpack(encoded.indices), np.intp)
        )

    def _numbers(self, cells: pa.Array, separator: str, hint: str) -> np.ndarray:
        if self.unit is None and (first := cells.drop_null()[:1].to_pylist()):
            self.unit = numbers.unit_of(first[0])
        self.decimal = self.decimal or self._decimal_mark(cells, separator, hint)
        text, thousands = cells, "." if self.decimal == "," else ","
        if self.unit:  # every cell must have it: beside "300", the k of "5k" is no unit
            self._refuse(cells, pc.invert(pc.match_substring(cells, self.unit)))
            text = pc.utf8_trim_whitespace(pc.replace_substring(cells, self.unit, ""))
        ungrouped = not pc.match_substring(text, thousands).true_count
        if ungrouped and (plain := plain_numbers(pc.replace_substring(text, ",", "."))) is not None:
            return plain
        text = pc.replace_substring(pc.utf8_lower(text), numbers.MINUS, "-")
        for _ in range(2):  # a match uses up the digit that the next one starts with
            text = pc.replace_substring_regex(text, rf"(\d)[{numbers.SPACERS}](\d\d\d)", r"\1\2")
        in_groups = pc.match_substring_regex(text, numbers.grouped(thousands))
        text = pc.if_else(in_groups, pc.replace_substring(text, thousands, ""), text)
        self._refuse(cells, pc.match_substring(text, thousands))
        for written, meant in (",", "."), ("^true$", "1"), ("^false$", "0"):
            text = pc.replace_substring_regex(text, written, meant)
        self._refuse(cells, pc.invert(pc.match_substring_regex(text, _PLAIN)))
        return _floats(text)

    def _refuse(self, cells: pa.Array, odd: pa.Array) -> None:
        if odd.true_count:
            row = pc.indices_nonzero(odd)[0].as_py()
            style = (
                f" in {self.unit}" if self.unit else " with a decimal comma" if self.decimal == "," else ""
            )
            raise InputError(
                f"{cells[row].as_py()[:40]!r} in row {self.n_rows + row + 1} of column {self.name!r}, among "
                f"numbers{style}. Correct it, or give --kind '{self.name}=category'"
            )

    def _decimal_mark(self, cells: pa.Array, separator: str, hint: str) -> str:
        has_mark = pc.match_substring_regex(cells, r"[.,]\d")
        marked = cells.filter(has_mark)[:1000].to_pylist()
        if not marked or (hint := numbers.decimal_mark(marked) or hint):
            return hint
        # Three fixed decimals put a mark in every cell, and grouping puts none in those below 1000.
        usual = "," if separator == ";" else "."
        if usual in marked[0] and (separator == "," or not has_mark.false_count):
            return usual
        raise InputError(
            f"{marked[0]!r} in column {self.name!r}, which could mark decimals or thousands. "
            "Give --decimal '.' or --decimal ','"
        )


def _level(text: str) -> str:
    """Programs differ in how they write gaps, booleans and whole numbers."""
    if text in numbers.GAPS:
        return ""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    return text[:-2] if re.fullmatch(r"-?\d+\.0", text) else unicodedata.normalize("NFC", text)


def to_numbers(name: str, values: Iterable[object], decimal: str = "", separator: str = ",") -> np.ndarray:
    """A whole column as floats, with NaN for gaps. A bad cell raises `InputError`."""
    try:
        return Column(name, Kind.NUMBER, decimal).convert(as_array(values), separator=separator)
    except InputError as error:
        raise InputError(f"There is {error}.") from None
