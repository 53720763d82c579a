"""Small tables of text, such as sample sheets and panels, from CSV and its kin or from a workbook."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ammd.errors import InputError
from ammd.io.formats import delimited
from ammd.io.names import fold

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_TITLE_ROWS = 50

Cells = list[list[str]]  # trimmed text, without the empty rows


class Table(NamedTuple):
    above: Cells
    header: list[str]
    body: Cells  # as wide as the header


def read_cells(path: Path, *, limit: int | None = None) -> Cells:
    return next(_readings(path, limit), [])


def read_table(path: Path, known: Collection[str], *, limit: int | None = None) -> Table | None:
    """The table whose header has a cell that folds to a `known` name, on whichever worksheet it is."""
    found = [
        (sum(map(bool, row)), column, index, rows)
        for rows in _readings(path, limit)
        for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
        for column, cell in enumerate(row)
        if fold(cell) in known
    ]
    if not found:
        return None
    # A title may hold such a word too. So may a row, but not in the column that the word heads.
    best = max(found, key=lambda candidate: candidate[0])
    *_, start, rows = [c for c in found if c[:2] == best[:2] and c[3] is best[3]][-1]
    header, body = rows[start], rows[start + 1 :]
    if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
        header = ["", *header]  # R's write.table gives its row names no heading
    for row in body:
        if any(row[len(header) :]):
            raise InputError(f"A row of {path.name} has more cells than the header: {row}.")
    return Table(rows[:start], header, [(row + [""] * len(header))[: len(header)] for row in body])


def _readings(path: Path, limit: int | None) -> Iterator[Cells]:
    """The ways to see the file as rows: one for each worksheet, or for each delimiter, likeliest first."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        yield from _worksheets(path)
        return
    with delimited.text_lines(path) as file:
        lines = [unicodedata.normalize("NFC", line) for line in islice(file, limit)]
        for delimiter in dict.fromkeys(delimited.find_delimiter(lines[:200], "\t;,|") + ",;\t"):
            yield [cells for _, cells in delimited.split(lines, delimiter)]


def _worksheets(path: Path) -> list[Cells]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        sheets = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state a size that cuts rows off
            rows = ([_shown(cell) for cell in row] for row in sheet.iter_rows())
            sheets.append([row for row in rows if any(row)])
        book.close()
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from None
    return sheets


def _shown(cell: object) -> str:
    """A workbook's cell as its user sees it: 7 formatted as 000 is the identifier 007."""
    value, style = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
    if isinstance(value, int) and set(style) == {"0"}:
        return str(value).zfill(len(style))
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip().removesuffix(" 00:00:00")
