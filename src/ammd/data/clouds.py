"""A cloud is a named source of finite rows. Arrays and files look the same through it."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ammd.data.kinds import Kind
from ammd.errors import InputError

CHUNK_VALUES = 1 << 20

Columns = tuple[Hashable, ...]


def rows_per_chunk(n_columns: int) -> int:
    return max(1, CHUNK_VALUES // n_columns)


class Cloud(ABC):
    """Rows that can be read many times, a bounded chunk at a time.

    A cloud that reads a file stays small when pickled, so that a worker can read the file itself.
    """

    name: str
    columns: Columns | None  # None for a bare array, whose columns are matched by position
    n_columns: int
    # A mixed table sets these. Its chunks are float64, with `level_code`s for categories and NaN for gaps.
    levels: Mapping[Hashable, Mapping[float, str]] = {}  # for each category column, the text of each code
    may_have_gaps: bool = False

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Each column's kind: a number or a category. Readers leave the other kinds out."""
        names = self.columns or range(self.n_columns)
        return tuple(Kind.CATEGORY if name in self.levels else Kind.NUMBER for name in names)

    @abstractmethod
    def chunks(self) -> Iterator[np.ndarray]:
        """The rows in order, as finite float32 or float64 matrices that the caller must not modify."""

    @cached_property
    def n_rows(self) -> int:
        return sum(len(chunk) for chunk in self.chunks())

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The given rows, in the given order, as float64."""
        taken, start = np.empty((len(rows), self.n_columns)), 0
        for chunk in self.chunks():
            inside = (rows >= start) & (rows < start + len(chunk))
            taken[inside] = chunk[rows[inside] - start]
            start += len(chunk)
        return taken

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """At most `size` rows, uniformly without replacement and in random order."""
        return self.take(rng.choice(self.n_rows, min(size, self.n_rows), replace=False))

    def to_array(self) -> np.ndarray:
        return np.concatenate(list(self.chunks()), dtype=np.float64)

    def fingerprint(self) -> str:
        """A digest that changes whenever the rows do."""
        digest = hashlib.sha256(str(self.n_columns).encode())
        for chunk in self.chunks():
            digest.update(np.ascontiguousarray(chunk).data)
        return digest.hexdigest()


class ArrayCloud(Cloud):
    """A matrix that can be sliced by rows: NumPy, memory-mapped, sparse, HDF5 or Dask."""

    def __init__(self, values: Any, name: str, columns: Columns | None = None) -> None:
        self.values, self.name, self.columns = values, name, columns
        self.n_rows, self.n_columns = values.shape

    def chunks(self) -> Iterator[np.ndarray]:
        step = rows_per_chunk(self.n_columns)
        for start in range(0, self.n_rows, step):
            yield self._checked(self.values[start : start + step], range(start, start + step))

    def take(self, rows: np.ndarray) -> np.ndarray:
        if not isinstance(self.values, np.ndarray):
            return super().take(rows)
        return self._checked(self.values[rows], rows).astype(np.float64, copy=False)

    def _checked(self, block: Any, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        block = block.toarray() if hasattr(block, "toarray") else np.asarray(block)
        if block.dtype not in (np.float32, np.float64):
            block = block.astype(np.float64)
        if not np.isfinite(block).all():
            row, column = np.argwhere(~np.isfinite(block))[0]
            value = "NaN" if np.isnan(block[row, column]) else "an infinite value"
            label = repr(self.columns[column]) if self.columns else column
            raise InputError(f"{self.name} has {value} in row {rows[row]}, column {label}.")
        return block


class _Reordered(Cloud):
    def __init__(self, source: Cloud, columns: Columns) -> None:
        position = {column: index for index, column in enumerate(source.columns or ())}
        self.source, self.order = source, [position[column] for column in columns]
        self.name, self.columns, self.n_columns = source.name, columns, len(columns)
        self.n_rows = source.n_rows

    def chunks(self) -> Iterator[np.ndarray]:
        return (chunk[:, self.order] for chunk in self.source.chunks())

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.source.take(rows)[:, self.order]


def as_cloud(sample: Any, name: str) -> Cloud:
    """Wrap an array, list or DataFrame of rows. A 1-D input is one column."""
    if isinstance(sample, Cloud):
        return sample
    _refuse_anndata(sample, name)
    columns = tuple(sample.columns) if hasattr(sample, "columns") else None
    if columns and (repeated := [column for column, count in Counter(columns).items() if count > 1]):
        raise InputError(f"{name} has several columns named {_listed(repeated)}.")
    if isinstance(sample, np.ma.MaskedArray):
        sample = np.ma.filled(sample.astype(float), np.nan)
    if columns is not None or not isinstance(getattr(sample, "dtype", None), np.dtype):
        sample = _to_numbers(sample, name, columns)
    elif hasattr(sample, "to_numpy") or sample.dtype.kind not in "biuf":
        sample = _to_numbers(sample, name, None)
    elif hasattr(sample, "tocsr"):
        sample = sample.tocsr()
    if len(sample.shape) == 1:
        sample = sample.reshape(-1, 1)
    if len(sample.shape) != 2:
        raise InputError(
            f"{name} must be rows of numbers, in 1 or 2 dimensions; its shape is {sample.shape}."
        )
    if np.isnan(sample.shape).any():
        raise InputError(f"The length of {name} is not known. Call its compute_chunk_sizes() first.")
    if 0 in sample.shape:
        raise InputError(f"{name} is empty: it has {sample.shape[0]} rows and {sample.shape[1]} columns.")
    return ArrayCloud(sample, name, columns)


def _refuse_anndata(sample: Any, name: str) -> None:
    if hasattr(sample, "obsm"):
        raise InputError(
            f'{name} is an AnnData. Pass one of its matrices, such as adata.obsm["X_pca"], '
            "or study its samples with ammd.compare(adata, sample=..., group=...)."
        )


def _to_numbers(sample: Any, name: str, columns: Columns | None) -> np.ndarray:
    if columns is not None:
        for column in columns:
            if np.asarray(sample[column][:1]).dtype.kind not in "biuf":
                _to_numbers(sample[column], f"Column {column!r} of {name}", None)
    try:
        values = np.asarray(sample)
        if values.dtype.kind in "cmM":
            raise TypeError(f"its type is {values.dtype}")
        if values.dtype.kind == "O" and hasattr(sample, "isna"):
            values = np.where(sample.isna(), np.nan, values)
        return values if values.dtype.kind in "biuf" else values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not made of real numbers in rows of one length: {error}") from None


def match_columns(cloud: Cloud, columns: Columns | None, n_columns: int, owner: str) -> Cloud:
    """`cloud` with the columns of `owner`: by name where both have names, else by position."""
    if columns is None or cloud.columns is None:
        if cloud.n_columns != n_columns:
            raise InputError(f"{cloud.name} has {cloud.n_columns} columns, but {owner} has {n_columns}.")
        return cloud
    if cloud.columns == columns:
        return cloud
    present, wanted = set(cloud.columns), set(columns)
    faults = {
        "Missing": [column for column in columns if column not in present],
        "Unexpected": [column for column in cloud.columns if column not in wanted],
    }
    if details := [f"{fault}: {_listed(names)}." for fault, names in faults.items() if names]:
        raise InputError(f"The columns of {cloud.name} do not match those of {owner}. {' '.join(details)}")
    return _Reordered(cloud, columns)


def as_clouds(samples: Mapping[Any, Any] | Sequence[Any]) -> list[Cloud]:
    """Wrap several samples and give them one order of columns. A mapping's keys name them."""
    _refuse_anndata(samples, "The input")
    if isinstance(samples, Mapping):
        clouds = [as_cloud(sample, str(name)) for name, sample in samples.items()]
    elif hasattr(samples, "columns") or isinstance(samples, str | Cloud):
        raise InputError("Expected a list or dict of clouds, but got a single table.")
    else:
        clouds = [as_cloud(sample, f"cloud {index}") for index, sample in enumerate(samples)]
    if not clouds:
        raise InputError("No clouds were given.")
    first = next((cloud for cloud in clouds if cloud.columns is not None), clouds[0])
    return [match_columns(cloud, first.columns, first.n_columns, first.name) for cloud in clouds]


def shared_columns(clouds: Sequence[Cloud]) -> Columns | None:
    """The column names of clouds that `as_clouds` has matched."""
    return next((cloud.columns for cloud in clouds if cloud.columns is not None), None)


def _listed(names: Sequence[Hashable]) -> str:
    return ", ".join(repr(name) for name in names)
