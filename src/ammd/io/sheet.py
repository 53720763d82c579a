"""Which files a cohort has: from a sample sheet, or from a folder."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from ammd.errors import InputError
from ammd.io import names, opening
from ammd.io.faults import Faults, listed, quoted, require_distinct
from ammd.io.formats import cells

_FILE_COLUMNS = (
    "file", "filename", "fcsfile", "fcsfilename", "filepath", "path", "fcs", "files", "filenames"
)  # fmt: skip
SAMPLE_COLUMNS = ("sampleid", "sample", "samplename")
_DATASET = "fcsdataset"


class Sheet(NamedTuple):
    names: tuple[str, ...]
    columns: dict[str, list[str]]
    files: dict[str, Path]  # of the samples whose file was found
    datasets: dict[str, int]
    notes: list[str]


def _column(header: list[str], folded_names: tuple[str, ...]) -> int | None:
    folded = [names.fold(heading) for heading in header]
    return next((folded.index(name) for name in folded_names if name in folded), None)


def is_sheet(path: Path) -> bool:
    """Whether it lists files, rather than repeating one file's name beside each of its events."""
    if opening.kind(path) == "workbook":
        return True
    if opening.kind(path) not in ("text", "") or not cells.read_table(path, _FILE_COLUMNS, limit=50):
        return False
    _, header, rows = cells.read_table(path, _FILE_COLUMNS, limit=5000) or ([], [], [])
    files = {row[_column(header, _FILE_COLUMNS) or 0] for row in rows}
    return len(files) >= len(rows) / 2 or _column(header, (_DATASET,)) is not None


def _data_files(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$")))
    return [path for path in visible if path.is_file() and opening.kind(path)]


def folder_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's samples in name order, and the other tables in it, such as sheets and panels."""
    found = _data_files(folder)
    files = [path for path in found if opening.kind(path) == "fcs"] or [p for p in found if _holds_events(p)]
    if not files:
        raise InputError(f"{folder} holds no FCS, CSV, TSV, Parquet, .npy or .h5ad file of events.")
    return files, sorted(set(found) - set(files))


def _holds_events(path: Path) -> bool:
    if opening.kind(path) != "text":
        return opening.kind(path) != "workbook"
    try:
        head = cells.read_cells(path, limit=12)
        is_panel = any({"marker", "antigen"} & set(map(names.fold, row)) for row in head)
        listing = any(set(_FILE_COLUMNS) & set(map(names.fold, row)) for row in head) and is_sheet(path)
    except ValueError:
        return True  # opening it will name the fault
    return not (is_panel or listing or opening.stem(path).casefold() in ("readme", "license", "licence"))


def read_sheet(path: Path, sample: str | None, faults: Faults) -> Sheet:
    if not (table := cells.read_table(path, _FILE_COLUMNS)):
        first = next(iter(cells.read_cells(path, limit=5)), [])
        raise InputError(
            f"{path.name} has no column 'file' or 'file_name'. It starts with {quoted(first) or 'nothing'}."
        )
    _, header, rows = table
    if not rows:
        raise InputError(f"{path.name} lists no samples.")
    require_distinct(path.name, header)
    columns = {heading: [row[index] for row in rows] for index, heading in enumerate(header) if heading}
    written = columns[header[_column(header, _FILE_COLUMNS) or 0]]
    folders: dict[Path, dict[str, list[Path]]] = {}
    found = [_find(path.parent / name.replace("\\", "/"), folders) if name else None for name in written]

    numbers = [""] * len(rows) if (at := _column(header, (_DATASET,))) is None else columns[header[at]]
    if wrong := [number for number in numbers if number and not number.isdecimal()]:
        faults.append(f"The fcs_dataset column of {path.name} holds {quoted(wrong)}: give whole numbers.")
    uses = Counter((file.resolve(), number) for file, number in zip(found, numbers, strict=True) if file)
    if twice := [file.name for (file, _), count in uses.items() if count > 1]:
        faults.append(f"{path.name} lists {listed(twice)} more than once.")
    if blank := [row for row, name in zip(rows, written, strict=True) if not name]:
        faults.append(
            f"{path.name} has no file in the rows {listed(repr(', '.join(filter(None, r))) for r in blank)}."
        )
    missing = [name for name, file in zip(written, found, strict=True) if name and not file]
    if missing:
        faults.append(f"{path.name} lists files that do not exist: {quoted(missing, 200)}.")
    notes = []
    if unlisted := _unlisted([file for file in found if file], path):
        notes.append(f"Not listed in {path.name}, and so not read: {listed(file.name for file in unlisted)}.")
        faults += notes if missing else []

    sample_names = opening.sample_names(
        [file or Path(name) for file, name in zip(found, written, strict=True)]
    )
    at = _column(header, SAMPLE_COLUMNS if sample is None else (names.fold(sample),))
    if at is not None and all(given := columns[header[at]]) and len(set(given)) == len(given):
        sample_names = tuple(given)
    elif sample is not None:
        faults.append(f"{path.name} has no column {sample!r} with a different name in every row.")
    files = {name: file for name, file in zip(sample_names, found, strict=True) if file}
    datasets = {name: int(n) for name, n in zip(sample_names, numbers, strict=True) if n.isdecimal()}
    return Sheet(sample_names, columns, files, datasets, notes)


def _find(path: Path, folders: dict[Path, dict[str, list[Path]]]) -> Path | None:
    """The file, also if the sheet has it in another letter case or without its ending."""
    try:
        if path.is_file():
            return path
        if path.parent not in folders:
            folders[path.parent] = defaultdict(list)
            for file in _data_files(path.parent):
                for spelling in {names.spelling(file.name), names.spelling(opening.stem(file))}:
                    folders[path.parent][spelling].append(file)
    except OSError:
        return None
    alike = folders[path.parent][names.spelling(path.name)]
    return alike[0] if len(alike) == 1 else None


def _unlisted(files: list[Path], sheet: Path) -> list[Path]:
    """Files beside the listed ones, and of their kinds, that the sheet does not list."""
    known, endings = {*files, sheet}, {file.suffix.lower() for file in files}
    beside = (
        path
        for folder in sorted({file.parent for file in files} or {sheet.parent})
        for path in folder.iterdir()
    )
    others = sorted(p for p in beside if p not in known and (p.suffix.lower() in endings or not files))
    return [p for p in others if p.is_file() and p.name[0] != "." and opening.kind(p) and _holds_events(p)]
