"""CSV and its kin, as people and spreadsheets save them: the separator, the header and the decimal mark."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from ammd.errors import InputError
from ammd.io.formats.numbers import is_missing, is_number

_UNIT = re.compile(r"|-+|[(\[]\D.*[)\]]|a\.?u\.?", re.IGNORECASE)
_HEAD_LINES, _HEAD_CELLS, _MAX_LINE = 200, 1000, 1 << 22
_FEWEST_LINES, _VOTES = 80, 15


Lines = list[tuple[int, list[str]]]  # the cells of each row, after the number of the line on which it ends


@dataclass(frozen=True)
class Layout:
    delimiter: str
    skip: int  # lines before the first row of values
    header: tuple[str, ...] | None
    numeric: tuple[bool, ...]


@contextmanager
def text_lines(path: Path) -> Iterator[Iterator[str]]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield iter(lambda: file.readline(_MAX_LINE), "")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path.name} cannot be read: {error}.") from None


def sniff(path: Path) -> Layout:
    """The layout of a table of numbers, from its first lines."""
    with text_lines(path) as lines:
        head, cells = [], 0
        for line in lines:
            head.append(line)
            cells += sum(map(line.count, ",;\t"))
            if len(head) >= _HEAD_LINES or (cells > _HEAD_CELLS and len(head) >= _FEWEST_LINES):
                break
        delimiter = find_delimiter(head, "\t;,| ")
        rows = split(head, delimiter)
    if not rows:
        raise InputError(f"{path.name} is empty.")
    if delimiter == " " and "  " in head[rows[-1][0] - 1].rstrip():
        raise InputError(f"The columns of {path.name} are lined up with spaces. Save it with commas or tabs.")
    width = _usual_width(rows)
    body = [cells for _, cells in rows if len(cells) == width]
    numeric = tuple(map(_mostly_numbers, zip(*body, strict=True)))
    header, skip = _header(rows, numeric, path.name)
    if not any(numeric) and len(rows) == 1:
        raise InputError(f"{path.name} is empty: it has a header and no rows.")
    return Layout(delimiter, skip, header, numeric)


def split(lines: list[str], delimiter: str) -> Lines:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _usual_width(rows: Lines) -> int:
    return Counter(len(cells) for _, cells in rows[len(rows) // 2 :]).most_common(1)[0][0] if rows else 0


def find_delimiter(lines: list[str], candidates: str) -> str:
    text = "".join(lines)
    for delimiter in (candidate for candidate in candidates if candidate in text):
        numbered = split(lines, delimiter)
        rows, width = [cells for _, cells in numbered], _usual_width(numbered)
        if width < 2 or all(len(cells) < width - 1 for cells in rows[: len(rows) // 2] or rows):
            continue
        if delimiter == " " and not any(map(is_number, rows[-1])):
            continue
        if not (delimiter == "," and _is_one_column(rows)):
            return delimiter
    return ";"


def _is_one_column(rows: list[list[str]]) -> bool:
    """Whether rows that were split at commas are decimal numbers: by one heading, a whole one, or 1,05."""
    first = next((index for index, cells in enumerate(rows) if is_number(cells[0])), len(rows))
    numbers = [",".join(cells) for cells in rows[first:]]
    if not numbers or not all(re.fullmatch(r"-?\d+(,\d+)?", number) for number in numbers):
        return False
    unsplit = any(len(cells) == 1 for cells in rows[max(0, first - 1) :][:2])
    return unsplit or (first == 0 and any(re.search(r"^-0,|,0\d", number) for number in numbers))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    """By the last cells that hold anything, since titles and headings come first."""
    filled = (cell for cell in reversed(cells) if not is_missing(cell))
    votes = list(map(is_number, islice(filled, min(_VOTES, (len(cells) + 1) // 2))))
    if any(votes):
        return 2 * sum(votes) >= len(votes)
    return cells[-1].casefold() == "nan" and len(votes) <= 1


def _header(rows: Lines, numeric: tuple[bool, ...], name: str) -> tuple[tuple[str, ...] | None, int]:
    """The column names, if any, and the count of lines before the values."""
    width = len(numeric)
    filled = min(width, _filled(rows))
    header, most_words, skip = None, 1, 0
    for index, (line, cells) in enumerate(rows):
        if len(cells) == width - 1 and not any(map(is_number, cells)):
            cells = _padded(cells, rows[index + 1 :])
        if len(cells) != width:
            continue
        if width > 2 and not cells[filled - 1] and 2 * sum(map(bool, cells)) <= filled:
            continue  # a title
        wanted = [cell for cell, is_wanted in zip(cells, numeric, strict=True) if is_wanted] or cells
        n_words = sum(not is_number(cell) and not is_missing(cell) for cell in wanted)
        if header and any(wanted) and all(map(_UNIT.fullmatch, wanted)):
            skip = line
        elif n_words >= most_words and not (header and not any(numeric)):
            header, most_words, skip = (cells[0].lstrip("# "), *cells[1:]), n_words, line
        elif not n_words and any(wanted):
            return (header, skip) if header else _without_words(rows, index, numeric, name)
    return header, skip


def _padded(header: list[str], body: Lines) -> list[str]:
    """Some writers end each row with a separator, and R gives its row names no heading."""
    if body and not body[-1][1][-1]:
        return [*header, ""]
    return ["", *header] if len({cells[0] for _, cells in body}) == len(body) else header


def _without_words(
    rows: Lines, first: int, numeric: tuple[bool, ...], name: str
) -> tuple[tuple[str, ...] | None, int]:
    """`_header`, where no row of the table's width comes before the `first` row of numbers."""
    line, cells = rows[first]
    skip, above = rows[first - 1] if first else (0, [])
    if skip == line - 1 and sum(map(bool, above)) > 1 and not above[0].startswith("#"):
        raise InputError(
            f"The header of {name} has {len(above)} names, but its rows have {len(cells)} cells."
        )
    # pandas heads the columns of a bare array 0, 1, 2, ..., and spectra are headed by their wavelengths.
    counting = [str(number) for number in range(len(cells))]
    columns = [at for at, cell in enumerate(cells) if numeric[at] and cell]
    below = [row[at] for _, row in rows[first + 1 :] if len(row) == len(cells) for at in columns]
    whole = sum(cell.lstrip("-").isdecimal() for cell in below)
    if cells == counting and (whole < len(below) or len(cells) > 3):
        return None, line
    headings = [int(cells[at]) for at in columns if cells[at].isdecimal()]
    rising = len(headings) == len(columns) > 2 and all(a < b for a, b in pairwise(headings))
    if cells == ["", *counting[:-1]] or (rising and len(below) >= 20 and whole <= len(below) / 20):
        return tuple(cells), line
    return None, skip


def _filled(rows: Lines) -> int:
    """The width without the empty columns that a spreadsheet leaves on the right."""
    return max(index + 1 for _, cells in rows[-3:] for index, cell in enumerate(cells) if cell)
