"""Where the table is in a text file: its separator and its header. Arrow then reads the rows."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

from ammd.data.numbers import NUMBER_GAPS, is_number, unit_of
from ammd.errors import InputError

SEPARATORS = "\t;|,"
_UNIT = re.compile(r"|-+|[(\[]\D.*[)\]]|a\.?u\.?", re.IGNORECASE)
_BELOW_LIMIT = re.compile(r"[<>≤≥]=? ?[\w.,]+|n\.?d\.?|b[dl]l?q?|b?l?lo[dq]|#.*[!?]", re.IGNORECASE)
_HEAD_LINES, _HEAD_COLUMNS, _LONGEST_LINE = 100, 50, 1 << 22


class Row(NamedTuple):
    line: int  # on which it ends, counted from 1
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    skip: int  # lines before the first row of values
    header: list[str] | None
    width: int


def read_lines(path: Path, limit: int | None) -> list[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), limit))
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} cannot be read: {error}.") from None


def split(lines: Sequence[str], separator: str, name: str) -> list[Row]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{name} cannot be read near line {reader.line_num}: {error}.") from None
    return [row for row in rows if any(row.cells)]


def _usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(row.cells) for row in rows[len(rows) // 2 :]).most_common(1)[0][0] if rows else 0


def find_separator(lines: Sequence[str], name: str) -> str:
    """The one that gives the most rows the same width. A table of one column has none, and gets a tab."""
    text, agreeing = "".join(lines).strip(), {}
    if _is_one_column([line.strip() for line in lines if line.strip()]):
        return "\t"
    for separator in [mark for mark in SEPARATORS if mark in text] or " ":
        rows = split(lines, separator, name)
        width = _usual_width(rows)
        if width > 1 and (separator != " " or all(map(is_number, filter(None, rows[-1].cells[1:])))):
            # R's header lacks a cell, and some writers end the other rows with a separator.
            agreeing[separator] = sum(
                len(row.cells) >= max(2, width - 1) for row in rows[: len(rows) // 2 + 1]
            )
    return max(agreeing, key=agreeing.__getitem__, default="\t")


def _is_one_column(lines: list[str]) -> bool:
    """Whether the commas are all decimal marks: under a single heading, or as in 1,05."""
    numbers = list(takewhile(re.compile(r'-?\d+(,\d+)?(e[+-]?\d+)?|NA|""', re.I).fullmatch, reversed(lines)))
    if len(numbers) == len(lines):
        return any(re.search(r"^-0,|,0\d", number) for number in numbers)
    return bool(numbers) and not re.search("[,;\t|#]", lines[-len(numbers) - 1])


def find_layout(path: Path, separator: str | None, header: int | None) -> Layout:
    """`header` is the line of the names, or 0 for none. It and the separator are found if they are None."""
    name, lines = path.name, read_lines(path, _HEAD_LINES + (header or 0))
    above = max(0, (header or 0) - 1)
    lines[:above] = ["\n"] * above
    separator = separator or find_separator(lines, name)
    rows = split(lines, separator, name)
    if not rows:
        raise InputError(f"{name} is empty.")
    if separator == " " and "  " in lines[rows[-1].line - 1].rstrip():
        raise InputError(f"The columns of {name} are lined up with spaces. Save it with commas or tabs.")
    width = _usual_width(rows)
    if header is None:
        names, skip = _find_header(rows, width, name)
    else:
        names, skip = (_fitted(rows[0].cells, rows[1:], width), rows[0].line) if header else (None, 0)
    if skip >= rows[-1].line:
        raise InputError(f"{name} is empty: it has a header and no rows.")
    if names and len(names) != width:
        raise InputError(
            f"The header of {name}, in line {skip}, has {len(names)} names, but its rows have {width} cells. "
            "Give --separator, or --header with the right line."
        )
    return Layout(separator, skip, names and [names[0].lstrip("# "), *names[1:]], width)


def _fitted(names: list[str], body: Sequence[Row], width: int) -> list[str]:
    """Some writers end rows with a separator, and R gives its row names no heading."""
    if len(names) != width - 1 or not body or any(map(is_number, names)):
        return names if any(names[width:]) else names[:width]
    if not body[-1].cells[-1]:
        return [*names, ""]
    return ["", *names] if len({row.cells[0] for row in body}) == len(body) else names


def _find_header(rows: list[Row], width: int, name: str) -> tuple[list[str] | None, int]:
    """The row with words where the last rows have numbers, and the lines up to it. Titles are narrower."""
    last = [row.cells for row in rows[len(rows) // 2 :][-15:] if len(row.cells) == width]
    filled = max(at + 1 for cells in last for at, cell in enumerate(cells) if cell)
    units = {}  # of the columns of numbers
    for at in range(min(width, _HEAD_COLUMNS)):
        values = [cells[at] for cells in last if cells[at] not in NUMBER_GAPS]
        if (found := list(filter(is_number, values))) and 2 * len(found) >= len(values):
            units[at] = unit_of(found[-1])

    def words(row: Row) -> list[bool]:
        cells = ((row.cells[at], unit) for at, unit in units.items() if row.cells[at] not in NUMBER_GAPS)
        return [not (_BELOW_LIMIT.fullmatch(c) or (is_number(c) and unit_of(c) == u)) for c, u in cells]

    def is_title(cells: list[str]) -> bool:
        sparse = not cells[filled - 1] and 2 * sum(map(bool, cells)) <= filled
        return sparse and not is_number(next(filter(None, cells)))

    fitted = [Row(row.line, _fitted(row.cells, rows[at + 1 :], width)) for at, row in enumerate(rows)]
    full = [row for row in fitted if len(row.cells) == width and not is_title(row.cells)] or rows[-1:]
    if len(full[0].cells) != width or not units:
        if not all(any(row.cells[at] == cell for row in full[1:]) for at, cell in enumerate(full[0].cells)):
            return full[0].cells, full[0].line
        raise _unsure(name, full[0])
    top = list(takewhile(lambda row: any(words(row)), full))
    unit_rows = [row for row in full[1 : len(top) + 1] if _is_units([row.cells[at] for at in units])]
    if top:
        *earlier, header = [row for row in top if all(words(row)) and row not in unit_rows] or top[:1]
        if earlier and earlier[-1].line + 1 == header.line:
            raise InputError(
                f"{name} has words for its numbers in both line {header.line - 1} and line {header.line}. "
                "Remove a row of units, or give --header with the line of the column names."
            )
        return header.cells, max(row.line for row in (header, *unit_rows))
    if _is_heading(full[0], full[1:], list(units), name):
        counting = full[0].cells == [str(at) for at in range(width)]  # how pandas heads a bare array
        return None if counting else full[0].cells, full[0].line
    line, cells = next((row for row in reversed(rows) if row.line < full[0].line), Row(0, [""]))
    # A narrower row just above is a header that does not fit, unless it is a title or a comment.
    misfit = line + 1 == full[0].line and sum(map(bool, cells)) > 1 and not cells[0].startswith("#")
    return cells if misfit else None, line


def _is_units(cells: list[str]) -> bool:
    return any(cells) and all(map(_UNIT.fullmatch, cells))


def _is_heading(first: Row, body: list[Row], columns: list[int], name: str) -> bool:
    """Whether a first row of numbers is a header, such as years or wavelengths, and not values."""
    heads, unlike = [], []
    for at in columns:
        head, *below = (_plain_value(row.cells[at]) for row in (first, *body))
        if head is not None and (values := [value for value in below if value is not None]):
            reach = (max(values) - min(values)) * (1 + 20 / len(values))
            alone_whole = first.cells[at].isdecimal() and sum(v % 1 != 0 for v in values) > len(values) / 3
            heads.append(head)
            unlike.append(
                alone_whole or (len(values) > 4 and not min(values) - reach <= head <= max(values) + reach)
            )
    rising = len(heads) > 1 and all(a < b for a, b in pairwise(heads))
    whole = all(first.cells[at].isdecimal() for at in columns if first.cells[at])
    counting = whole and heads == list(range(len(heads))) and first.cells[-1] == str(len(heads) - 1)
    if (counting and (any(unlike) or len(heads) > 3)) or (whole and rising and all(unlike) and len(body) > 9):
        return True
    if (unlike and all(unlike)) or (whole and rising):
        raise _unsure(name, first)
    return False


def _plain_value(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if re.fullmatch(r"-?\d+([.,]\d+)?([eE][+-]?\d+)?", cell) else None


def _unsure(name: str, row: Row) -> InputError:
    return InputError(
        f"In {name}, line {row.line} ({', '.join(row.cells)[:40]}) could be the column names or values. "
        f"Give --header {row.line} for names, or --header 0 for values."
    )
