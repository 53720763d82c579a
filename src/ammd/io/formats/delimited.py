"""CSV and its kin, as people and spreadsheets save them: the separator, the header and the decimal mark."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ammd.io.formats.numbers import decimal_mark, is_missing, is_number

_UNIT = re.compile(r"|-+|[(\[].*[)\]]|a\.?u\.?", re.IGNORECASE)
_HEAD_LINES, _HEAD_CELLS, _MAX_LINE = 200, 3000, 1 << 22


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skip: int  # lines before the first row of values
    header: tuple[str, ...] | None
    numeric: tuple[bool, ...]
    decimal: str


@contextmanager
def text_lines(path: Path) -> Iterator[Iterator[str]]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield iter(lambda: file.readline(_MAX_LINE), "")
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise ValueError(f"{path.name} cannot be read: {error}.") from None


def sniff(path: Path) -> Layout:
    """The layout of a table of numbers, from its first lines."""
    with text_lines(path) as lines:
        head, cells = [], 0
        for line in lines:
            head.append(line)
            cells += sum(map(line.count, ",;\t"))
            if len(head) >= _HEAD_LINES or (cells > _HEAD_CELLS and len(head) >= 24):
                break
        delimiter = find_delimiter(head, "\t;,| ")
        rows = split(head, delimiter)
    if not rows:
        raise ValueError(f"{path.name} is empty.")
    width = _usual_width(rows)
    body = [cells for _, cells in rows[len(rows) // 2 :] if len(cells) == width]
    numeric = tuple(_mostly_numbers(column) for column in zip(*body, strict=True))
    header, skip = _header(rows, numeric)
    values = [(line, cells) for line, cells in rows if line > skip and len(cells) == width]
    if not any(numeric) and len(rows) == 1:
        raise ValueError(f"{path.name} is empty: it has a header and no rows.")
    numbers = [cell for _, cells in values for cell, wanted in zip(cells, numeric, strict=True) if wanted]
    return Layout(delimiter, skip, header, numeric, decimal_mark(numbers, path.name, delimiter))


def split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, after the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    return Counter(len(cells) for _, cells in rows[len(rows) // 2 :]).most_common(1)[0][0] if rows else 0


def find_delimiter(lines: list[str], candidates: str) -> str:
    text = "".join(lines)
    for delimiter in (candidate for candidate in candidates if candidate in text):
        rows = split(lines, delimiter)
        if (width := _usual_width(rows)) < 2:
            continue
        first, last = rows[0][1], rows[-1][1]
        if delimiter == " " and not any(map(is_number, last)):
            continue
        if all(len(cells) < width - 1 for _, cells in rows[: len(rows) // 2] or rows):
            continue
        # One column of decimal commas under its heading, or among whole numbers, is not two columns.
        lone = (
            width == 2 and len(first) == 1 and all(len(cells) < 2 or cells[1].isdigit() for _, cells in rows)
        )
        if not (delimiter == "," and lone and all(is_number(cells[0]) for _, cells in rows[1:])):
            return delimiter
    return ";"


def _mostly_numbers(cells: Iterable[str]) -> bool:
    cells = list(cells)
    votes = [is_number(cell) for cell in cells if not is_missing(cell)]
    return 2 * sum(votes) >= len(votes) if votes else any(cell.casefold() == "nan" for cell in cells)


def _header(
    rows: list[tuple[int, list[str]]], numeric: tuple[bool, ...]
) -> tuple[tuple[str, ...] | None, int]:
    """The column names, if any, and the count of lines before the values."""
    width, best, header, skip, first_values = len(numeric), 1, None, 0, None
    for index, (line, cells) in enumerate(rows):
        if len(cells) == width - 1 and width > 1 and not any(map(is_number, cells)):
            # R gives its row names no heading, and some writers end each row with a separator.
            cells = ["", *cells] if rows[-1][1][-1] else [*cells, ""]
        if len(cells) != width or (width > 2 and 2 * sum(map(bool, cells[: _filled(rows)])) <= _filled(rows)):
            continue
        wanted = [cell for cell, is_wanted in zip(cells, numeric, strict=True) if is_wanted] or cells
        n_words = sum(not is_number(cell) and not is_missing(cell) for cell in wanted)
        if header and all(map(_UNIT.fullmatch, wanted)):
            skip = line
        elif n_words >= best and not (header and not any(numeric)):
            best, header, skip = n_words, (cells[0].lstrip("# "), *cells[1:]), line
        elif not n_words and any(map(is_number, wanted)):
            first_values = index
            break
    if header is not None or first_values is None:
        return header, skip
    line, cells = rows[first_values]
    later = [row for _, row in rows[first_values + 1 :]]
    # pandas heads the columns of a bare array 0, 1, 2, ..., and a spectrum's are headed by wavelengths.
    counting = [str(number) for number in range(width)]
    fractional = any(re.search("[.,]", cell) for row in later for cell in row)
    if cells == counting and (fractional or width > 3):
        return None, line
    if width > 1 and cells == ["", *counting[:-1]]:
        return tuple(cells), line
    return None, rows[first_values - 1][0] if first_values else 0


def _filled(rows: list[tuple[int, list[str]]]) -> int:
    """The width without the empty columns that a spreadsheet leaves on the right."""
    return max(index + 1 for _, cells in rows[-3:] for index, cell in enumerate(cells) if cell)
