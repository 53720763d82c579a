"""A cloud is a named source of rows. Arrays and files look the same through it."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ammd.data.kinds import Kind
from ammd.data.native import as_frame, as_matrix, is_frame, without_torch
from ammd.errors import InputError

CHUNK_VALUES = 1 << 20

Columns = tuple[Hashable, ...]


def rows_per_chunk(n_columns: int) -> int:
    return max(1, CHUNK_VALUES // n_columns)


class Originals(NamedTuple):
    """How a table in memory held a category, so that a user's function can be given the same."""

    values: Mapping[float, object]  # by code
    declared: bool  # whether its type was categorical


class Cloud(ABC):
    """Rows that can be read many times, a bounded chunk at a time.

    A cloud that reads a file stays small when pickled, so that a worker can read the file itself.
    """

    name: str
    columns: Columns | None  # None for a bare array, whose columns are matched by position
    n_columns: int
    # A mixed table sets these. Its chunks are float64, with `level_code`s for categories and NaN for gaps.
    levels: Mapping[Hashable, Mapping[float, str]] = {}  # for each category column, the text of each code
    originals: Mapping[Hashable, Originals] = {}
    may_have_gaps: bool = False
    float32_columns: frozenset[Hashable] = frozenset()  # stored so, and thus no more precise than that
    left_out: Mapping[str, str] = {}  # columns of the source that the cloud lacks, each with the reason

    @property
    def column_keys(self) -> Sequence[Hashable]:
        """The columns' names, or their positions if they have none."""
        return self.columns or range(self.n_columns)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Each column's kind: a number or a category. Readers leave the other kinds out."""
        return tuple(Kind.CATEGORY if key in self.levels else Kind.NUMBER for key in self.column_keys)

    @abstractmethod
    def chunks(self) -> Iterator[np.ndarray]:
        """The rows in order, as float32 or float64 matrices with no infinity. Do not modify them."""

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

    def __init__(
        self, values: Any, name: str, columns: Columns | None = None, *, may_have_gaps: bool = False
    ) -> None:
        self.values, self.name, self.columns, self.may_have_gaps = values, name, columns, may_have_gaps
        self.n_rows, self.n_columns = values.shape
        if values.dtype == np.float32:
            self.float32_columns = frozenset(self.column_keys)

    @classmethod
    def like(cls, cloud: Cloud, values: np.ndarray) -> ArrayCloud:
        """Some of a cloud's rows, as a cloud with its name and its kinds of column."""
        part = cls(values, cloud.name, cloud.columns, may_have_gaps=cloud.may_have_gaps)
        part.levels = cloud.levels
        return part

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
            refuse_values(self, block, rows, np.isinf(block) if self.may_have_gaps else ~np.isfinite(block))
        return block


def refuse_values(
    cloud: Cloud, block: np.ndarray, rows: Sequence[int] | np.ndarray, bad: np.ndarray, advice: str = ""
) -> None:
    """Name the first of the `bad` values among these rows of a cloud, if there is one."""
    if bad.any():
        row, column = np.argwhere(bad)[0]
        value = "NaN" if np.isnan(block[row, column]) else "an infinite value"
        raise InputError(
            f"{cloud.name} has {value} in row {rows[row]}, column {cloud.column_keys[column]!r}.{advice}"
        )


class Recoded(Cloud):
    """Another cloud's rows, with their values changed on the way."""

    def __init__(self, source: Cloud) -> None:
        self.source, self.name, self.n_rows = source, source.name, source.n_rows
        self.columns, self.n_columns, self.left_out = source.columns, source.n_columns, source.left_out
        self.levels, self.may_have_gaps = source.levels, source.may_have_gaps
        self.float32_columns, self.originals = source.float32_columns, source.originals

    @abstractmethod
    def recode(self, block: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """The new values of the source's rows at these positions."""

    def chunks(self) -> Iterator[np.ndarray]:
        start = 0
        for chunk in self.source.chunks():
            yield self.recode(chunk, range(start, start + len(chunk)))
            start += len(chunk)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.recode(self.source.take(rows), rows)


class _Reordered(Recoded):
    def __init__(self, source: Cloud, columns: Columns) -> None:
        super().__init__(source)
        position = {column: index for index, column in enumerate(source.columns or ())}
        self.columns, self.order = columns, [position[column] for column in columns]

    def recode(self, block: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return block[:, self.order]


def as_cloud(sample: Any, name: str, *, may_have_gaps: bool = False) -> Cloud:
    """Wrap an array, list, tensor or table of numbers. A 1-D input is one column."""
    if isinstance(sample, Cloud):
        return sample
    _refuse_anndata(sample, name)
    sample, columns = without_torch(sample), None
    if is_frame(sample):
        sample, columns = _frame_to_numbers(sample, name)
    elif isinstance(sample, np.ma.MaskedArray):
        sample = np.ma.filled(sample.astype(float), np.nan)
    elif hasattr(sample, "to_numpy") or not holds_numbers(sample):
        sample = _to_numbers(sample, name)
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
    check_not_empty(name, *sample.shape)
    return ArrayCloud(sample, name, columns, may_have_gaps=may_have_gaps)


def holds_numbers(sample: object) -> bool:
    """Whether it has a NumPy type of real numbers or booleans."""
    dtype = getattr(sample, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def check_not_empty(name: str, n_rows: int, n_columns: int) -> None:
    if n_rows == 0 or n_columns == 0:
        raise InputError(f"{name} is empty: it has {n_rows} rows and {n_columns} columns.")


def _refuse_anndata(sample: Any, name: str) -> None:
    if hasattr(sample, "obsm"):
        raise InputError(
            f'{name} is an AnnData. Pass one of its matrices, such as adata.obsm["X_pca"], '
            "or study its samples with ammd.compare(adata, sample=..., group=...)."
        )


def _frame_to_numbers(sample: Any, name: str) -> tuple[np.ndarray, Columns]:
    if (matrix := as_matrix(sample)) is not None:
        return matrix, tuple(sample.columns)
    frame = as_frame(sample, name)
    check_not_empty(name, *frame.shape)
    parts = [
        _to_numbers(series.to_native(), f"Column {series.name!r} of {name}")
        for series in frame.iter_columns()
    ]
    return np.column_stack(parts), tuple(frame.columns)


def _to_numbers(sample: Any, name: str) -> np.ndarray:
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
    check_names(cloud.name, cloud.columns, owner, columns)
    return _Reordered(cloud, columns)


def check_names(name: str, columns: Columns, owner: str, expected: Columns) -> None:
    present, wanted = set(columns), set(expected)
    faults = {
        "Missing": [column for column in expected if column not in present],
        "Unexpected": [column for column in columns if column not in wanted],
    }
    if details := [f"{fault}: {_listed(names)}." for fault, names in faults.items() if names]:
        raise InputError(f"The columns of {name} do not match those of {owner}. {' '.join(details)}")


def as_clouds(samples: Mapping[Any, Any] | Sequence[Any]) -> list[Cloud]:
    """Wrap several samples and give them one order of columns. A mapping's keys name them."""
    _refuse_anndata(samples, "The input")
    if isinstance(samples, Mapping):
        clouds = [as_cloud(sample, str(name)) for name, sample in samples.items()]
    elif is_frame(samples) or isinstance(samples, str | Cloud):
        raise InputError("Expected a list or dict of clouds, but got a single table.")
    else:
        clouds = [as_cloud(sample, f"cloud {index}") for index, sample in enumerate(samples)]
    if not clouds:
        raise InputError("No clouds were given.")
    return matched(clouds)


def matched(clouds: Sequence[Cloud]) -> list[Cloud]:
    """The clouds, with the order of columns of the first that names them."""
    first = next((cloud for cloud in clouds if cloud.columns is not None), clouds[0])
    return [match_columns(cloud, first.columns, first.n_columns, first.name) for cloud in clouds]


def shared_columns(clouds: Sequence[Cloud]) -> Columns | None:
    """The column names of clouds that `as_clouds` has matched."""
    return next((cloud.columns for cloud in clouds if cloud.columns is not None), None)


def _listed(names: Sequence[Hashable]) -> str:
    return ", ".join(repr(name) for name in names)
