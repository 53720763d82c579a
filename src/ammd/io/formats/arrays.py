"""Matrices with random access: .npy files, DataFrames, and AnnData in memory or on disk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ammd.errors import InputError
from ammd.io.faults import quoted
from ammd.io.names import Channel
from ammd.io.source import Records, Rows, Source, Stamp, as_floats, columns_of, numbered, require_width

if TYPE_CHECKING:
    import pandas as pd


def _check(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if len(shape) != 2 or dtype.kind not in "biuf":
        raise InputError(f"{name} must be rows of real numbers, but has shape {shape} and type {dtype}.")
    require_width(name, shape[1])


def _dense(block: Any, channels: Sequence[int]) -> np.ndarray:
    block = block.toarray() if hasattr(block, "toarray") else np.asarray(block)
    return as_floats(columns_of(block, channels))


def _as_text(table: pd.DataFrame, columns: Sequence[str]) -> dict[str, pd.Series]:
    import pandas as pd

    found = {}
    for column in columns:
        codes, levels = pd.factorize(table.iloc[:, [str(name) for name in table.columns].index(column)])
        # A missing value has the code -1, and so the last text.
        recoded, texts = pd.factorize(pd.Index([*(str(level).strip() for level in levels), ""]))
        found[column] = pd.Series(pd.Categorical.from_codes(recoded[codes], texts))
    return found


class NpySource(Source):
    path: Path
    named = False

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self._stamp = path.absolute(), name, Stamp(path)
        try:
            values = np.lib.format.open_memmap(path, mode="r")
        except Exception as error:  # NumPy passes on whatever parsing the header raises
            raise InputError(f"{name} cannot be read as a NumPy array of numbers: {error}") from None
        shape = (len(values), 1) if values.ndim == 1 else values.shape
        _check(name, shape, values.dtype)
        self.n_events, self.channels = shape[0], numbered(shape[1])
        self._records = (
            Records(path, values.offset, values.dtype, shape[1]) if values.flags.c_contiguous else None
        )

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        self._stamp.check()
        block = self._records.read(rows) if self._records else np.load(self.path, mmap_mode="r")[rows]
        return _dense(block, channels)


class AnnDataSource(Source):
    """One matrix of an AnnData, and its `obs`. Nothing else is loaded."""

    def __init__(self, data: Any, name: str, obsm: str | None, layer: str | None) -> None:
        self.name, self._matrix, self._records = name, None, None
        self._obs: pd.DataFrame | None = None
        if isinstance(data, Path):
            self.path, self._stamp = data.absolute(), Stamp(data)
            with self._file() as (file, io):
                self._choose(
                    list(file.get("obsm", ())), list(file.get("layers", ())), "X" in file, obsm, layer
                )
                matrix, self._obs = self._stored_matrix(file, io), io.read_elem(file["obs"])
                self._describe(matrix, io.read_elem(file["var"]))
                if hasattr(matrix, "id") and (offset := matrix.id.get_offset()) is not None:
                    self._records = Records(data, offset, matrix.dtype, matrix.shape[1])
        else:
            self._choose(list(data.obsm), list(data.layers), data.X is not None, obsm, layer)
            matrix = data.obsm[self.obsm] if self.obsm else data.layers[self.layer] if self.layer else data.X
            self._obs = data.obs
            self._describe(matrix, data.var)
            self._matrix = _by_rows(matrix)
        self.annotation_columns = tuple(map(str, self._table().columns))

    def _choose(
        self, keys: list[str], layers: list[str], has_x: bool, obsm: str | None, layer: str | None
    ) -> None:
        if obsm and layer:
            raise InputError("Give an obsm key or a layer, not both.")
        if not obsm and not layer:
            obsm, layer = ("X_pca", None) if "X_pca" in keys else (None, "X")
        if obsm not in [*keys, None] or layer not in [*layers, None, *["X"] * has_x]:
            raise InputError(
                f"{self.name} has no {'obsm key' if obsm else 'layer'} {obsm or layer!r}. Its obsm keys are "
                f"{quoted(keys) or 'none'}, and its layers {quoted(['X'] * has_x + layers) or 'none'}."
            )
        self.obsm, self.layer = obsm, None if layer == "X" else layer
        self.matrix = (obsm, layer)
        self._key = f"obsm/{obsm}" if obsm else f"layers/{layer}" if self.layer else "X"

    def _describe(self, matrix: Any, var: pd.DataFrame) -> None:
        dtype = matrix.to_numpy().dtype if hasattr(matrix, "columns") else matrix.dtype
        _check(f"{self._key} of {self.name}", matrix.shape, dtype)
        self.n_events, width = matrix.shape
        if hasattr(matrix, "columns") or not self.obsm:
            columns = [str(column) for column in getattr(matrix, "columns", var.index)]
        else:
            stem = "PC" if self.obsm == "X_pca" else f"{self.obsm.removeprefix('X_')}_"
            columns = [f"{stem}{number}" for number in range(1, width + 1)]
        self.channels = tuple(map(Channel, columns))

    @contextmanager
    def _file(self) -> Iterator[tuple[Any, Any]]:
        assert self.path is not None
        try:
            import anndata.io
            import h5py
        except ImportError:
            raise InputError(f"Reading {self.name} needs anndata: pip install 'ammd[anndata]'.") from None
        self._stamp.check()
        try:
            with h5py.File(self.path) as file:
                yield file, anndata.io
        except (OSError, KeyError) as error:
            raise InputError(f"{self.name} cannot be read as AnnData: {error}") from None

    def _stored_matrix(self, file: Any, io: Any) -> Any:
        element = file[self._key]
        encoding = element.attrs.get("encoding-type", "array")
        if encoding == "csr_matrix":
            return io.sparse_dataset(element)
        if encoding == "array":
            return element
        matrix = io.read_elem(element)  # stored by columns, so no row can be had without the rest
        self._matrix = _by_rows(matrix)
        return matrix

    def _table(self) -> pd.DataFrame:
        if self._obs is None:
            with self._file() as (file, io):
                self._obs = io.read_elem(file["obs"])
        return self._obs

    @property
    def obs_names(self) -> pd.Index:
        return self._table().index

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({"_obs": None, "_matrix": None} if self.path else {})

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        if self._records:
            return _dense(self._records.read(rows), channels)
        if self._matrix is not None:
            return _dense(self._matrix[rows], channels)
        with self._file() as (file, io):
            matrix = self._stored_matrix(file, io)
            return _dense((matrix if self._matrix is None else self._matrix)[rows], channels)

    def _annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        return _as_text(self._table(), columns)

    def varying(self, rows: np.ndarray) -> set[str]:
        few = self._table().iloc[rows].select_dtypes("number")
        return set(map(str, few.columns[few.nunique() > 1]))


def _by_rows(matrix: Any) -> Any:
    if getattr(matrix, "format", "") == "csc":
        return (matrix.to_memory() if hasattr(matrix, "to_memory") else matrix).tocsr()
    return matrix.to_numpy() if hasattr(matrix, "columns") else matrix
