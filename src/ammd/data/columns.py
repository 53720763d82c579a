"""The columns of a table in memory, as they are stored and as a cloud holds them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from ammd.data.clouds import (
    Cloud,
    Columns,
    Originals,
    check_not_empty,
    holds_numbers,
    refuse_values,
    rows_per_chunk,
)
from ammd.data.kinds import Kind, kind_of
from ammd.data.native import as_frame, as_matrix, is_frame, without_torch
from ammd.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    Stored: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray | pd.Series

_INSPECTED_ROWS = 10_000


class Table(NamedTuple):
    """Numbers as NumPy holds them, text as it came, and the rest in Arrow. Lists and structs are in parts."""

    name: str
    stored: dict[Hashable, Stored]
    named: bool  # if not, the columns are numbered

    @classmethod
    def of(cls, sample: Any, name: str) -> Table | None:
        """None for anything that is not a frame and holds no text."""
        columns: dict[Any, Any] | None
        if is_frame(sample):
            if (matrix := as_matrix(sample)) is not None:
                check_not_empty(name, *matrix.shape)
                return cls(name, dict(zip(sample.columns, matrix.T, strict=True)), named=True)
            frame = as_frame(sample, name)
            check_not_empty(name, *frame.shape)
            columns = {series.name: series.to_native() for series in frame.iter_columns()}
        elif (columns := _unnamed_columns(without_torch(sample))) is None:
            return None
        stored: dict[Hashable, Stored] = {}
        for key, values in columns.items():
            stored.update(_parts(key, values, name))
        if not is_frame(sample):
            stored = dict(enumerate(stored.values()))
        return cls(name, stored, is_frame(sample))

    def kind(self, key: Hashable) -> Kind:
        values, name = self.stored[key], key if isinstance(key, str) else "unlabelled"
        kind = kind_of(name, _head(values))
        return kind_of(name, values) if kind == Kind.MISSING else kind

    def is_boolean(self, key: Hashable) -> bool:
        return str(getattr(self.stored[key], "type", "")) == "bool"

    def cloud(self, kinds: Mapping[Hashable, Kind]) -> TableCloud:
        """These columns in this order, each read as a number or a category."""
        try:
            columns = {key: _read(key, self.stored[key], kind) for key, kind in kinds.items()}
        except InputError as error:
            cause = re.sub(r"give --kind .*", "make the column categorical", str(error))
            raise InputError(f"{self.name} has {cause}.") from None
        return TableCloud(self.name, columns, tuple(kinds) if self.named else None)


class _Column(NamedTuple):
    values: np.ndarray  # numbers or, for a category, small positions among its codes
    codes: np.ndarray | None = None
    levels: Mapping[float, str] = {}
    originals: Originals = Originals({}, declared=False)

    def floats(self, rows: slice | np.ndarray) -> np.ndarray:
        return self.values[rows] if self.codes is None else self.codes.take(self.values[rows])


class TableCloud(Cloud):
    """It shares the table's own numbers, and adds a byte or two for each cell of a category."""

    may_have_gaps = True

    def __init__(self, name: str, parts: dict[Hashable, _Column], columns: Columns | None) -> None:
        self.name, self.columns, self.n_columns, self._parts = name, columns, len(parts), list(parts.values())
        self.n_rows = len(self._parts[0].values)
        keyed = dict(zip(self.column_keys, self._parts, strict=True))
        self.levels = {key: part.levels for key, part in keyed.items() if part.codes is not None}
        self.originals = {key: keyed[key].originals for key in self.levels}
        self.float32_columns = frozenset(key for key in keyed if keyed[key].values.dtype == np.float32)

    def chunks(self) -> Iterator[np.ndarray]:
        step = rows_per_chunk(self.n_columns)
        for start in range(0, self.n_rows, step):
            yield self._block(slice(start, start + step), range(start, start + step))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._block(rows, rows)

    def _block(self, rows: slice | np.ndarray, positions: Sequence[int] | np.ndarray) -> np.ndarray:
        block = np.array([part.floats(rows) for part in self._parts], np.float64).T
        refuse_values(self, block, positions, np.isinf(block))
        return block


def _unnamed_columns(sample: Any) -> dict[Any, Any] | None:
    """The columns of a series, an array or a list of rows. None if it is plain numbers, or no table."""
    if holds_numbers(sample) or hasattr(sample, "obsm"):
        return None
    if hasattr(sample, "to_numpy"):
        return {0: sample} if len(sample) else None
    try:
        np.asarray(sample, dtype=complex)
    except (TypeError, ValueError):
        cells = np.asarray(sample, dtype=object)
        if cells.ndim in (1, 2) and cells.size and not isinstance(cells.flat[0], list | tuple | np.ndarray):
            return dict(enumerate(cells.reshape(len(cells), -1).T))
    return None


def _parts(key: Hashable, values: Any, name: str) -> Iterator[tuple[Hashable, Stored]]:
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "c":
        raise InputError(f"Column {key!r} of {name} is not made of real numbers.")
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        yield key, np.asarray(values)
        return
    import pyarrow as pa

    from ammd.data import arrow

    if hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    values = values.to_arrow() if hasattr(values, "to_arrow") else values
    if _is_plain_text(arrow.as_array(_head(values))) and not isinstance(values, np.ndarray):
        yield key, values  # as it is, so that only one column of text is ever copied at a time
        return
    array = arrow.as_array(values)
    for part, child in arrow.flatten(str(key), array, {}):
        if pa.types.is_nested(child.type):
            try:  # which refuses lists of numbers that have several lengths
                arrow.Column(part).convert(child)
            except InputError as error:
                raise InputError(f"{name} has {error}.") from None
        elif pa.types.is_floating(child.type) or pa.types.is_integer(child.type):
            child = child.to_numpy(zero_copy_only=False)
        yield key if part == str(key) else part, child


def _head(values: Stored) -> Stored:
    return (values.iloc if hasattr(values, "iloc") else values)[:_INSPECTED_ROWS]


def _is_plain_text(values: pa.Array) -> bool:
    """Whether it is text, and does not start with a list that was written as text."""
    first = values.drop_null()[:1].to_pylist() if str(values.type) == "string" else []
    return bool(first) and not first[0].startswith("[")


def _read(key: Hashable, values: Stored, kind: Kind) -> _Column:
    if kind == Kind.NUMBER and isinstance(values, np.ndarray):
        return _Column(values)
    import pyarrow as pa

    from ammd.data import arrow

    column, array = arrow.Column(str(key), kind), arrow.as_array(values)
    if kind == Kind.NUMBER:
        return _Column(column.convert(arrow.as_text(array) if pa.types.is_dictionary(array.type) else array))
    if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
        array = arrow.as_text(array)
    encoded = array.dictionary_encode()
    gap = len(encoded.dictionary)
    codes = np.append(column.convert(encoded.dictionary), np.nan)
    positions = encoded.indices.cast(pa.int32()).fill_null(gap).to_numpy().astype(np.min_scalar_type(gap))
    originals = dict(zip(codes[:gap].tolist(), encoded.dictionary.to_pylist(), strict=True))
    declared = pa.types.is_dictionary(array.type)
    kept = Originals({code: value for code, value in originals.items() if code in column.levels}, declared)
    return _Column(positions, codes, column.levels, kept)
