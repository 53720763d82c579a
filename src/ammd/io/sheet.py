"""Which files a cohort has: from a sample sheet, or from a folder."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ammd.data.labels import spelling
from ammd.errors import InputError
from ammd.io import names, opening
from ammd.io.faults import Faults, listed, quoted, require_distinct
from ammd.io.formats import cells, delimited
from ammd.io.options import ReadOptions
from ammd.io.outputs import earlier_results

_FILE_COLUMNS = (
    "file", "filename", "fcsfile", "fcsfilename", "filepath", "path", "fcs", "files", "filenames"
)  # fmt: skip
SAMPLE_COLUMNS = ("sampleid", "sample", "samplename")
_DATASET = "fcsdataset"


class Sheet(NamedTuple):
    names: tuple[str, ...]
    columns: dict[str, list[str]]
    notes: list[str]
    files: Mapping[str, Any] = {}  # paths or tables, of the samples that were found
    datasets: Mapping[str, int] = {}
    separator: str = ","


def _column(header: list[str], folded_names: Sequence[str]) -> int | None:
    folded = [names.fold(heading) for heading in header]
    return next((folded.index(name) for name in folded_names if name in folded), None)


def is_sheet(path: Path) -> bool:
    """Whether it lists files of samples, rather than naming a file or an image beside each of its rows."""
    if not path.is_file() or opening.kind(path) not in ("text", ""):
        return path.is_file() and opening.kind(path) == "workbook"
    if not any(re.search("file|path|fcs", line, re.IGNORECASE) for line in delimited.read_lines(path, 50)):
        return False
    if not (table := cells.read_table(path, _FILE_COLUMNS, limit=5000)):
        return False
    files = {row[_column(table.header, _FILE_COLUMNS) or 0] for row in table.body}
    distinct = len(files) >= len(table.body) / 2 or _column(table.header, (_DATASET,)) is not None
    listed = (path.parent / name for name in sorted(files)[-20:])
    return distinct and (
        not files or any(_find(file, {}) or opening.stem(file) != file.name for file in listed)
    )


def find_files(
    data: Any, sample: str | None, options: ReadOptions, faults: Faults, *, but: Path | None = None
) -> Sheet:
    """The files or tables of a sheet, a folder, a list or a dict, by name. Only a sheet has columns.

    `but` is a sheet that may lie in the folder which it describes.
    """
    if isinstance(data, Mapping):
        items = {str(name): item for name, item in data.items()}
    else:
        alone = opening.is_path(data) or any(hasattr(type(data), a) for a in ("obsm", "columns"))
        given = [data] if alone or not isinstance(data, Iterable) else list(data)
        path = Path(given[0]) if len(given) == 1 and opening.is_path(given[0]) else None
        try:
            if path and is_sheet(path):
                return read_sheet(path, sample, options.get("tab"), faults)
            in_parts = path and sample and any(path.glob("part*.parquet"))
            if path and alone and path.is_dir() and not (in_parts or opening.is_one_table(path)):
                return _read_folder(path, but)
        except OSError as error:
            raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None
        items = dict(zip(opening.sample_names(given), given, strict=True))
    if not items:
        raise InputError("No files were given.")
    return Sheet(tuple(items), {}, [], items)


def _data_files(folder: Path) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$")))
    return [path for path in visible if path.is_file() and opening.kind(path)]


def _read_folder(folder: Path, but: Path | None) -> Sheet:
    """Its samples in name order, without other tables such as sheets, panels and earlier results."""
    results = earlier_results(folder)
    found = [
        path
        for path in _data_files(folder)
        if path.name not in results and not (but and but.exists() and path.samefile(but))
    ]
    files = [path for path in found if opening.kind(path) == "fcs"] or [p for p in found if _holds_events(p)]
    if not files:
        raise InputError(f"{folder} holds no FCS, CSV, TSV, Parquet, .npy or .h5ad file of events.")
    others, found_names = sorted(path.name for path in set(found) - set(files)), opening.sample_names(files)
    notes = [f"Not read as samples: {listed(others)}."] if others else []
    return Sheet(found_names, {}, notes, dict(zip(found_names, files, strict=True)))


def _holds_events(path: Path) -> bool:
    if opening.kind(path) != "text":
        return opening.kind(path) != "workbook"
    try:
        head = "".join(delimited.read_lines(path, 12))
        is_panel = re.search(r'(?im)(^|[,;\t])[ "]*(marker|antigen)[ "]*([,;\t]|$)', head)
        listing = is_sheet(path)
    except InputError:
        return True  # opening it will name the fault
    return not (is_panel or listing or opening.stem(path).casefold() in ("readme", "license", "licence"))


def _read(path: Path, keys: Sequence[str], tab: str | None) -> Sheet:
    """A sheet, named by the cells of the column that has the first of these folded headings."""
    if not (table := cells.read_table(path, keys, tab=tab)):
        first = next(iter(cells.read_cells(path, limit=5)), [])
        raise InputError(
            f"{path.name} has no column {keys[0]!r}. It starts with {quoted(first) or 'nothing'}."
        )
    if not table.body:
        raise InputError(f"{path.name} lists no samples.")
    require_distinct(path.name, table.header)
    columns = {heading: [row[at] for row in table.body] for at, heading in enumerate(table.header) if heading}
    key = _column(table.header, keys) or 0
    if blank := [", ".join(filter(None, row)) for row in table.body if not row[key]]:
        raise InputError(f"{path.name} has no {table.header[key]} in the rows {quoted(blank)}.")
    notes = [f"Of {path.name}, the tab {table.tab!r} is read (--tab overrides this)."] if table.tab else []
    return Sheet(tuple(row[key] for row in table.body), columns, notes, separator=table.separator)


def read_joined(
    path: Path, samples: Sequence[str], sample: str | None, tab: str | None, faults: Faults
) -> Sheet:
    """The rows of a sheet that describes these samples by name, as in its column `sample`."""
    keys = (names.fold(sample), *SAMPLE_COLUMNS) if sample else (*_FILE_COLUMNS, *SAMPLE_COLUMNS)
    sheet = _read(path, keys, tab)
    known, spelled = set(samples), {spelling(name): name for name in samples}
    found = [n if n in known else spelled.get(spelling(opening.stem(Path(n)))) for n in sheet.names]
    if twice := [name for name, count in Counter(found).items() if name and count > 1]:
        faults.append(f"{path.name} lists {listed(twice)} more than once.")
    if unlisted := sorted(known - set(found)):
        sheet.notes.append(f"Not listed in {path.name}, and so not read: {listed(unlisted)}.")
    if missing := [written for written, name in zip(sheet.names, found, strict=True) if name is None]:
        faults += [f"{path.name} lists samples that have no rows: {quoted(missing, 200)}.", *sheet.notes]
    rows = {name: row for row, name in enumerate(found) if name is not None}
    columns = {heading: [values[row] for row in rows.values()] for heading, values in sheet.columns.items()}
    return sheet._replace(names=tuple(rows), columns=columns)


def read_sheet(path: Path, sample: str | None, tab: str | None, faults: Faults) -> Sheet:
    """A sheet that lists files."""
    sheet = _read(path, _FILE_COLUMNS, tab)
    written, columns, notes, header = sheet.names, sheet.columns, sheet.notes, list(sheet.columns)
    folders: dict[Path, dict[str, list[Path]]] = {}
    found = [_find(path.parent / name.replace("\\", "/"), folders) for name in written]

    numbers = [""] * len(written) if (at := _column(header, (_DATASET,))) is None else columns[header[at]]
    if wrong := [number for number in numbers if number and not number.isdecimal()]:
        faults.append(f"The fcs_dataset column of {path.name} holds {quoted(wrong)}: give whole numbers.")
    uses = Counter((file.resolve(), number) for file, number in zip(found, numbers, strict=True) if file)
    if twice := [file.name for (file, _), count in uses.items() if count > 1]:
        faults.append(f"{path.name} lists {listed(twice)} more than once.")
    missing = [name for name, file in zip(written, found, strict=True) if not file]
    if missing:
        faults.append(f"{path.name} lists files that do not exist: {quoted(missing, 200)}.")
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
    return sheet._replace(names=sample_names, files=files, datasets=datasets)


def _find(path: Path, folders: dict[Path, dict[str, list[Path]]]) -> Path | None:
    """The file, also if the sheet has it in another letter case or without its ending."""
    try:
        if path.is_file():
            return path
        if path.parent not in folders:
            folders[path.parent] = defaultdict(list)
            for file in _data_files(path.parent):
                for typed in {spelling(file.name), spelling(opening.stem(file))}:
                    folders[path.parent][typed].append(file)
    except (OSError, ValueError):  # no such folder, or a name that no file can have
        return None
    alike = folders[path.parent][spelling(path.name)]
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
