"""Small tables of text, such as sample sheets and panels, from CSV and its kin or from a workbook."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ammd.errors import InputError
from ammd.io.faults import quoted
from ammd.io.formats import delimited
from ammd.io.names import fold

if TYPE_CHECKING:
    from openpyxl.worksheet.worksheet import Worksheet

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_TITLE_ROWS = 50

Cells = list[list[str]]  # trimmed text, without the empty rows


class Table(NamedTuple):
    above: Cells
    header: list[str]
    body: Cells  # as wide as the header
    tab: str  # of a workbook
    separator: str


def read_cells(path: Path, *, limit: int | None = None) -> Cells:
    return next((rows for _, readings in _tabs(path, limit, None) for rows in readings.values()), [])


def read_table(
    path: Path, known: Collection[str], *, limit: int | None = None, tab: str | None = None
) -> Table | None:
    """The table whose header has a cell that folds to a `known` name, on the first visible tab with one."""
    for title, readings in _tabs(path, limit, tab):
        found = [
            (sum(map(bool, row)), column, index, separator)
            for separator, rows in readings.items()
            for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
            for column, cell in enumerate(row)
            if fold(cell) in known
        ]
        if not found:
            continue
        # A title may hold such a word too. So may a row, but not in the column that the word heads.
        best = max(found, key=lambda candidate: candidate[0])
        *_, start, separator = [c for c in found if c[:2] == best[:2] and c[3] == best[3]][-1]
        rows = readings[separator]
        header, body = rows[start], rows[start + 1 :]
        if body and all(len(row) == len(header) + 1 and row[-1] for row in body):
            header = ["", *header]  # R's write.table gives its row names no heading
        for row in body:
            if any(row[len(header) :]):
                raise InputError(f"A row of {path.name} has more cells than the header: {row}.")
        body = [(row + [""] * len(header))[: len(header)] for row in body]
        return Table(rows[:start], header, body, title, separator)
    return None


def _tabs(path: Path, limit: int | None, tab: str | None) -> Iterator[tuple[str, dict[str, Cells]]]:
    """Each tab's name and the ways to see it as rows. Text is one tab, seen by each separator in turn."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        lines = [unicodedata.normalize("NFC", line) for line in delimited.read_lines(path, limit)]
        separators = dict.fromkeys(delimited.find_separator(lines[:100], path.name).strip(" ") + ",;\t")
        yield (
            "",
            {mark: [row.cells for row in delimited.split(lines, mark, path.name)] for mark in separators},
        )
        return
    import openpyxl

    try:
        values, formulas = (openpyxl.load_workbook(path, data_only=stored) for stored in (True, False))
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from None
    if tab is not None and tab not in values.sheetnames:
        raise InputError(f"{path.name} has no tab {tab!r}. It has {quoted(values.sheetnames)}.")
    for sheet in values.worksheets:
        if sheet.title == tab or (tab is None and sheet.sheet_state == "visible"):
            yield sheet.title, {",": _shown(sheet, formulas[sheet.title], path.name)}


def _shown(sheet: Worksheet, formulas: Worksheet, name: str) -> Cells:
    """A tab as its user sees it: a merged cell fills its range, and 7 formatted as 000 is 007."""
    texts = {}
    for place, cell in sheet._cells.items():  # iter_rows would make every cell up to a stray one far away
        value = cell.value
        if value is None and cell.data_type == "n" and formulas.cell(*place).data_type == "f":
            raise InputError(
                f"Cell {cell.coordinate} of {name} is a formula with no stored value. "
                "Open the workbook in a spreadsheet and save it again."
            )
        if isinstance(value, int) and set(cell.number_format) == {"0"}:
            value = str(value).zfill(len(cell.number_format))
        if value is not None:
            texts[place] = unicodedata.normalize("NFC", str(value)).strip().removesuffix(" 00:00:00")
    for merged in sheet.merged_cells.ranges:
        texts |= dict.fromkeys(merged.cells, texts.get((merged.min_row, merged.min_col), ""))
    rows, columns = (sorted({place[axis] for place, text in texts.items() if text}) for axis in (0, 1))
    return [[texts.get((row, column), "") for column in columns] for row in rows]
