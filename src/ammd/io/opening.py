"""From what the user points at to sources: by the kind of file, and split by sample where asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ammd.io import names
from ammd.io.arrays import AnnDataSource, FrameSource, NpySource
from ammd.io.faults import quoted
from ammd.io.fcs import FcsSource
from ammd.io.filters import find_column
from ammd.io.panel import Panel
from ammd.io.source import Source, Subset, evenly_spaced

if TYPE_CHECKING:
    import pandas as pd

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat")
_SUFFIXES = {
    **dict.fromkeys((".fcs", ".lmd"), "fcs"),
    **dict.fromkeys(TEXT_SUFFIXES, "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook"),
    ".npy": "npy",
    ".h5ad": "h5ad",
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
    """By the file's ending. Older cytometers end theirs with a well or a number, so FCS is also known by its start."""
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


def open_source(item: Any, draft: Panel, name: str | None = None) -> Source:
    if hasattr(item, "obs"):
        return AnnDataSource(item, name or "the AnnData", draft.obsm, draft.layer)
    if hasattr(item, "iloc"):
        return FrameSource(item, name or "the table")
    if not is_path(item):
        raise ValueError(f"Expected a path, a DataFrame or an AnnData, but got {type(item).__name__}.")
    path = Path(item)
    name = name or path.name
    try:
        if not path.is_file():
            problem = (
                "is a folder"
                if path.is_dir()
                else "is not a regular file"
                if path.exists()
                else "does not exist"
            )
            raise ValueError(f"{path} {problem}.")
        match kind(path):
            case "fcs":
                return FcsSource(path, name, draft.dataset)
            case "npy":
                return NpySource(path, name)
            case "h5ad":
                return AnnDataSource(path, name, draft.obsm, draft.layer)
            case "workbook":
                raise ValueError(
                    f"{name} is a workbook, which can only be a sample sheet. Save its rows as CSV."
                )
            case other:
                from ammd.io.tables import ParquetSource, TextSource  # Arrow is slow to import

                return (ParquetSource if other == "parquet" else TextSource)(path, name)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror or error}.") from None


def split(whole: Source, sample: str) -> tuple[dict[str, Subset], pd.DataFrame]:
    """Each sample's rows, in name order, and a table of the columns that are constant within every sample."""
    import pandas as pd

    column = find_column(sample, whole.annotation_columns)
    if column is None:
        raise ValueError(
            f"{whole.name} has no column {sample!r}. It has {quoted(whole.annotation_columns) or 'none'}."
        )
    if whole.n_events == 0:
        raise ValueError(f"{whole.name} is empty: it has no rows.")
    cells = whole.annotations([column])[column].cat.remove_unused_categories()
    if (blank := np.flatnonzero(cells == "")).size:
        raise ValueError(
            f"{whole.name} has no {column} in {whole.place(blank[0])}, and in {len(blank)} rows in all."
        )
    codes = cells.cat.reorder_categories(sorted(cells.cat.categories)).cat.codes.to_numpy()
    samples = sorted(cells.cat.categories)
    if len(samples) > max(1, whole.n_events / 2):
        raise ValueError(
            f"{column!r} cannot name the samples of {whole.name}: most of its values have one row."
        )
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    firsts = np.array([rows[0] for rows in groups])

    # A glance at a few rows rules out the measurements, which need not be read again as text.
    varying: set[str] = set()
    for rows in groups[:20]:
        values = whole.stored(rows[evenly_spaced(len(rows), 20)], range(len(whole.channels)))
        differs = ((values != values[0]) & ~np.isnan(values)).any(axis=0)
        varying |= {
            " :: ".join(filter(None, whole.channels[position])) for position in np.flatnonzero(differs)
        }
    candidates = whole.annotations([name for name in whole.annotation_columns if name not in varying])
    constant = [
        name
        for name, values in candidates.items()
        if (v := values.cat.codes.to_numpy())[firsts][codes].tobytes() == v.tobytes()
    ]
    table = pd.DataFrame(candidates[constant].iloc[firsts].to_numpy(object), pd.Index(samples), constant)
    return {
        name: Subset(whole, rows, name, tuple(constant)) for name, rows in zip(samples, groups, strict=True)
    }, table
