"""CSV and its kin, as people and spreadsheets save them: which separator, which header, which decimal mark."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ammd.io.names import fold

MISSING = r"|na|n/a|#n/a|nan|null|none"
_NUMBER = re.compile(r"[+\-−]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)|true|false", re.IGNORECASE)  # noqa: RUF001
_IS_MISSING = re.compile(MISSING, re.IGNORECASE)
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


def read_cells(path: Path, *, limit: int | None = None) -> list[list[str]]:
    """The rows of a small table or a workbook's first sheet, as trimmed text. Empty rows are left out."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _workbook_cells(path)
    with text_lines(path) as lines:
        text = list(lines) if limit is None else [line for line, _ in zip(lines, range(limit), strict=False)]
        return [cells for _, cells in _split(text, _delimiter(text[:_HEAD_LINES], "\t;,|"))]


def under_header(rows: list[list[str]], known: Collection[str]) -> tuple[list[str], list[list[str]]] | None:
    """The first row with a cell that folds to a `known` name, and the rows after it, padded to its length."""
    found = [index for index, row in enumerate(rows[:50]) if any(fold(cell) in known for cell in row)]
    if not found:
        return None
    # A title may hold such a word too, but fills fewer cells.
    start = max(found, key=lambda index: sum(map(bool, rows[index])))
    header, body = rows[start], rows[start + 1 :]
    if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header]  # R's write.table gives its row names no heading
    for row in body:
        if any(row[len(header) :]):
            raise ValueError(f"The row that starts {row[0]!r} has more cells than the header: {row}.")
    return header, [(row + [""] * len(header))[: len(header)] for row in body]


def sniff(path: Path) -> Layout:
    """The layout of a table of numbers, from its first lines."""
    with text_lines(path) as lines:
        head, cells = [], 0
        for line in lines:
            head.append(line)
            cells += sum(map(line.count, ",;\t"))
            if len(head) >= _HEAD_LINES or (cells > _HEAD_CELLS and len(head) >= 24):
                break
        delimiter = _delimiter(head, "\t;,| ")
        rows = _split(head, delimiter)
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


def _split(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, after the number of the line on which it ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return [(line, cells) for line, cells in rows if any(cells)]


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    return Counter(len(cells) for _, cells in rows[len(rows) // 2 :]).most_common(1)[0][0] if rows else 0


def _delimiter(lines: list[str], candidates: str) -> str:
    text = "".join(lines)
    for delimiter in (candidate for candidate in candidates if candidate in text):
        rows = _split(lines, delimiter)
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


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not re.fullmatch(r"\d+\.\d\d?\.\d+|\d+(\.\d+){3}", cell)


def is_missing(cell: str) -> bool:
    return bool(_IS_MISSING.fullmatch(cell))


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
        if n_words >= best and not (header and not any(numeric)):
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


def grouped(mark: str) -> str:
    """The pattern of a number with `mark` between its thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{',' if mark == '.' else '.'}\d+)?$"


def decimal_mark(cells: Iterable[str], name: str, delimiter: str = ";") -> str:
    """Whether these numbers are written 1.5 or 1,5. Only 1,234 could be either."""
    cells = [cell for cell in cells if "," in cell or "." in cell]
    sure = {}
    for mark in ",.":
        pattern = re.compile(grouped(mark))
        sure[mark] = next((c for c in cells if mark in c and is_number(c) and not pattern.match(c)), None)
    if sure[","] and sure["."]:
        raise ValueError(
            f"{name} mixes decimal commas and points: it has both {sure[',']!r} and {sure['.']!r}."
        )
    if sure[","] or sure["."]:
        return "," if sure[","] else "."
    unsure = next((cell for cell in cells if "," in cell and is_number(cell)), None)
    if unsure and delimiter != ";":
        raise ValueError(
            f"In {name}, the comma of {unsure!r} could mark decimals or thousands. "
            "Save it with decimal points and no thousands separators."
        )
    return "," if unsure or (delimiter == ";" and not cells) else "."


def to_numbers(cells: Collection[str], name: str) -> list[float | None]:
    """Each cell's value, or None where it is not a number."""
    decimal = decimal_mark(cells, name)
    thousands = "." if decimal == "," else ","
    values: list[float | None] = []
    for cell in cells:
        text = cell.replace("\N{MINUS SIGN}", "-")
        text = text.replace(thousands, "") if re.match(grouped(thousands), text) else text
        try:
            values.append(float(text.replace(decimal, ".")) if is_number(cell) else None)
        except ValueError:
            values.append(None)
    return values


def _workbook_cells(path: Path) -> list[list[str]]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        sheets = ([[_shown(cell) for cell in row] for row in sheet.iter_rows()] for sheet in book.worksheets)
        filled = [[row for row in rows if any(row)] for rows in sheets]
        book.close()
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(f"{path.name} cannot be read as a workbook: {error}.") from None
    return next((rows for rows in filled if len(rows) > 1), [])


def _shown(cell: object) -> str:
    """A workbook's cell as its user sees it: 7 formatted as 000 is the identifier 007."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, int) and set(style) == {"0"}:
        return str(value).zfill(len(style))
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00")
