"""From what the user points at to sources: by the kind of file, and split by sample where asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import Faults, quoted
from ammd.io.filters import find_column
from ammd.io.formats.arrays import NpySource
from ammd.io.formats.cells import WORKBOOK_SUFFIXES
from ammd.io.formats.fcs import FcsSource
from ammd.io.formats.h5ad import AnnDataSource
from ammd.io.options import TableOptions
from ammd.io.panels.panel import Panel
from ammd.io.source import Source, Subset, evenly_spaced
from ammd.parallel import thread_map

_FEW_SAMPLES = 12  # such as weeks or versions; more are wells or guides, which a column may label
_SUFFIXES = {
    **dict.fromkeys((".fcs", ".lmd"), "fcs"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab", ".dat"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys(WORKBOOK_SUFFIXES, "workbook"),
    ".npy": "npy",
    **dict.fromkeys((".h5ad", ".zarr"), "h5ad"),
}


def is_path(item: Any) -> bool:
    return isinstance(item, str | PathLike)


def _split_suffix(path: Path) -> tuple[str, str]:
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    known = plain.suffix.lower() in _SUFFIXES
    return (plain.stem, plain.suffix.lower()) if known else (plain.name, "")


def stem(path: Path) -> str:
    return _split_suffix(path)[0]


def kind(path: Path) -> str:
    """By the ending. Older cytometers end names with a well or a number, so FCS is also known by content."""
    found = _SUFFIXES.get(_split_suffix(path)[1], "")
    if found in ("", "text") and path.is_file():
        with path.open("rb") as file:
            if file.read(6) in (b"FCS1.0", b"FCS2.0", b"FCS3.0", b"FCS3.1", b"FCS3.2"):
                return "fcs"
    return found


def sample_names(items: Sequence[Any]) -> tuple[str, ...]:
    """File names without their endings, and with as much more as tells them apart."""
    paths = [Path(item).absolute() if is_path(item) else Path(f"cloud {i}") for i, item in enumerate(items)]
    chosen = [stem(path) for path in paths]
    for longer in (lambda p: p.name, lambda p: f"{p.parent.name}/{stem(p)}", Path.as_posix):
        counts = Counter(name for name, _ in set(zip(chosen, paths, strict=True)))
        chosen = [
            longer(path) if counts[name] > 1 else name for name, path in zip(chosen, paths, strict=True)
        ]
    return names.made_unique(chosen)


def is_one_table(folder: Path) -> bool:
    """Whether a folder is a Zarr store, or a table in partitions as Hive writes them."""
    return folder.suffix.lower() == ".zarr" or any(folder.glob("*=*/**/*.parquet"))


def open_source(item: Any, draft: Panel, tables: TableOptions, name: str | None = None) -> Source:
    if hasattr(item, "obsm"):
        return AnnDataSource(item, name or "the AnnData", draft.obsm, draft.layer)
    if not is_path(item):
        from ammd.io.formats.tables import FrameSource

        return FrameSource(item, name or "the table", tables)
    path = Path(item)
    name = name or path.name
    try:
        if not (path.is_file() or path.is_dir()):
            raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
        match "parquet" if path.is_dir() and kind(path) != "h5ad" else kind(path):
            case found if path.suffix.lower() == ".gz" and found not in ("text", ""):
                raise InputError(f"{name} is compressed, and only text is read that way. Unpack it first.")
            case "fcs":
                return FcsSource(path, name, draft.dataset)
            case "npy":
                return NpySource(path, name)
            case "h5ad":
                return AnnDataSource(path, name, draft.obsm, draft.layer)
            case "workbook":
                raise InputError(
                    f"{name} is a workbook, which can only be a sample sheet. Save its rows as CSV."
                )
            case other:
                from ammd.io.formats.tables import ParquetSource, TextSource  # Arrow is slow to import

                return (ParquetSource if other == "parquet" else TextSource)(path, name, tables)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def open_sources(
    items: Mapping[str, Any], draft: Panel, tables: TableOptions, faults: Faults, datasets: Mapping[str, int]
) -> dict[str, Source]:
    """The sources that open, with one kind for each column. The reasons of the others join `faults`."""
    file_names = Counter(Path(item).name for item in items.values() if is_path(item))

    def attempt(name: str) -> Source | str:
        item, panel = items[name], draft
        called = name if not is_path(item) else str(item) if file_names[Path(item).name] > 1 else None
        if name in datasets:
            panel, called = (
                replace(draft, dataset=datasets[name]),
                f"data set {datasets[name]} of {Path(item).name}",
            )
        try:
            return open_source(item, panel, tables, called)
        except InputError as error:
            return str(error)

    # Parsing text is worth threads. Parsing keywords holds the interpreter's lock, and is not.
    parsed = sum(Path(item).suffix.lower() != ".fcs" for item in items.values() if is_path(item))
    results = dict(zip(items, thread_map(attempt, items) if parsed > 1 else map(attempt, items), strict=True))
    faults += [result for result in results.values() if isinstance(result, str)]
    sources = {name: result for name, result in results.items() if isinstance(result, Source)}
    if any(source.is_table for source in sources.values()):
        from ammd.io.formats.tables import reconcile

        with faults.gathered():
            reconcile(sources.values())
    return sources


class Split(NamedTuple):
    samples: dict[str, Subset]  # in name order
    table: dict[str, list[str]]  # the columns that are constant within every sample, as text
    unusable: dict[str, str]  # the other columns, each with the reason


def split(whole: Source, sample: str, *, cohort: bool) -> Split:
    """Divide a long table or an AnnData by the column that names each row's sample.

    In a `cohort`, the columns that are constant within every sample describe the samples. A test of rows
    compares them as it would in separate files, unless they are categories that label many samples.
    """
    sample, samples, codes = _sample_codes(whole, sample)
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    firsts = np.array([rows[0] for rows in groups])
    whole.expect_many_reads()
    columns = [
        c
        for c in whole.annotation_columns
        if cohort or c == sample or (c in whole.levels and len(samples) > _FEW_SAMPLES)
    ]
    varying: dict[str, str] = {}
    for name, rows in zip(samples[:20], groups, strict=False):
        varying = dict.fromkeys(whole.varying(rows[evenly_spaced(len(rows), 20)]), name) | varying
    constant = {}
    for column, cells in whole.annotations([c for c in columns if c not in varying]).items():
        values = cells.cat.codes.to_numpy()
        if (odd := np.flatnonzero(values[firsts][codes] != values)).size:
            varying[column] = samples[codes[odd[0]]]
        else:
            constant[column] = cells.cat.categories[values[firsts]].tolist()
    left_out = {**whole.left_out, **dict.fromkeys(constant if whole.is_table else (), "describes the sample")}
    return Split(
        {name: Subset(whole, rows, name, left_out) for name, rows in zip(samples, groups, strict=True)},
        constant,
        {column: f"varies within {varying[column]!r}" for column in columns if column in varying},
    )


def _sample_codes(whole: Source, sample: str) -> tuple[str, list[str], np.ndarray]:
    name, column = whole.name, find_column(sample, whole.annotation_columns)
    if column is None:
        raise InputError(
            f"{name} has no column {sample!r}. It has {quoted(whole.annotation_columns) or 'none'}."
        )
    if whole.n_events == 0:
        raise InputError(f"{name} is empty: it has no rows.")
    cells = whole.annotations([column])[column].cat.remove_unused_categories()
    if (blank := np.flatnonzero(cells == "")).size:
        raise InputError(
            f"{name} has no {column} in {whole.place(blank[0])}, and in {len(blank)} rows in all."
        )
    samples = sorted(cells.cat.categories)
    if len(samples) > max(1, whole.n_events / 2):
        raise InputError(
            f"{column!r} cannot divide {name} into samples: most of its values have one row. "
            "If this is a sample sheet, it needs a column 'file', or give the long table and --sheet."
        )
    return column, samples, cells.cat.reorder_categories(samples).cat.codes.to_numpy()
