"""One matrix of an AnnData, and its `obs`: in memory, in an .h5ad file or in a Zarr store."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ammd.errors import InputError
from ammd.io.faults import quoted
from ammd.io.names import Channel
from ammd.io.source import Records, Rows, Source, Stamp, as_floats, columns_of, evenly_spaced, require_width

if TYPE_CHECKING:
    import pandas as pd

_SMALL_MATRIX = 1 << 23  # stored values. Up to here, loading all is quicker than seeking scattered rows.


class AnnDataSource(Source):
    """`data` is a path or an AnnData. Of a file, nothing else is loaded."""

    def __init__(self, data: Any, name: str, obsm: str | None, layer: str | None) -> None:
        self.name, self._data, self._records = name, data, None
        if isinstance(data, Path):
            self.path = self._data = data.absolute()
            self._stamp = Stamp(data)
        with self._opened() as root:
            self.obsm_keys = tuple(_element(root, "obsm") or ())
            self._layers = [key for key in ("X", "raw") if _element(root, key) is not None]
            self._layers += filter(None, _element(root, "layers") or ())
            self._choose(obsm, layer)
            matrix = self._lazy(root)
            self._describe(matrix, _table(root, "raw/var" if self._key == "raw/X" else "var"))
            if self.path and hasattr(matrix, "id") and (offset := matrix.id.get_offset()) is not None:
                self._records = Records(self.path, offset, matrix.dtype, matrix.shape[1])
        self.annotation_columns = tuple(map(str, self._obs.columns))
        self._names = None if self.path else self._obs.index  # as they are now, since the user may rename

    def _choose(self, obsm: str | None, layer: str | None) -> None:
        if obsm and layer:
            raise InputError("Give an obsm key or a layer, not both.")
        if not obsm and not layer:
            only_raw = self._layers[:1] == ["raw"]
            obsm, layer = ("X_pca", None) if "X_pca" in self.obsm_keys else (None, "raw" if only_raw else "X")
        if obsm not in [*self.obsm_keys, None] or layer not in [*self._layers, None]:
            raise InputError(
                f"{self.name} has no {'obsm key' if obsm else 'layer'} {obsm or layer!r}. Its obsm keys are "
                f"{quoted(self.obsm_keys) or 'none'}, and its layers {quoted(self._layers) or 'none'}."
            )
        self.matrix: tuple[str | None, str | None] = (obsm, layer)
        self._key = f"obsm/{obsm}" if obsm else {"X": "X", "raw": "raw/X"}.get(str(layer), f"layers/{layer}")

    def _describe(self, matrix: Any, var: pd.DataFrame) -> None:
        dtype = matrix.to_numpy().dtype if hasattr(matrix, "columns") else matrix.dtype
        if len(matrix.shape) != 2 or dtype.kind not in "biuf":
            raise InputError(f"{self._key} of {self.name} must be rows of real numbers, not of {dtype}.")
        (self.n_events, width), obsm = matrix.shape, self.matrix[0]
        require_width(self.name, width)
        if obsm and not hasattr(matrix, "columns"):
            stem = "PC" if obsm == "X_pca" else f"{obsm.removeprefix('X_')}_"
            columns = [f"{stem}{number}" for number in range(1, width + 1)]
        else:
            columns = [str(column) for column in getattr(matrix, "columns", var.index)]
        self.channels = tuple(map(Channel, columns))
        self.float32_columns = frozenset(columns if dtype == np.float32 else ())

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """An AnnData, or the root group of its file."""
        if self.path is None:
            yield self._data
            return
        self._stamp.check()
        try:
            with open_store(self.path) as root:
                yield root if "encoding-type" in root.attrs else _old_layout(self.path, self._stamp)
        except InputError:
            raise
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"{self.name} cannot be read as AnnData: {error}") from None

    def _lazy(self, root: Any) -> Any:
        """The matrix, as something that can be sliced by rows."""
        matrix = _element(root, self._key)
        if hasattr(root, "attrs") and (encoding := matrix.attrs.get("encoding-type", "array")) != "array":
            import anndata.io

            if encoding == "csr_matrix" and matrix["data"].shape[0] > _SMALL_MATRIX:
                return anndata.io.sparse_dataset(matrix)
            return _loaded(self.path, self._key, self._stamp)
        if getattr(matrix, "format", "") == "csc":  # no row can be had without the rest
            if "rows" not in self.memo:
                self.memo["rows"] = (matrix.to_memory() if hasattr(matrix, "to_memory") else matrix).tocsr()
            return self.memo["rows"]
        return matrix

    def block(self, rows: Rows) -> Any:
        """Rows of every column, sparse if they are stored so."""
        if self._records:
            return self._records.read(rows)
        with self._opened() as root:
            matrix = self._lazy(root)
            block = matrix.iloc[rows].to_numpy() if hasattr(matrix, "iloc") else matrix[rows]
            return block.compute(scheduler="synchronous") if hasattr(block, "compute") else block

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        block = self.block(rows)
        return as_floats(
            columns_of(block.toarray() if hasattr(block, "toarray") else np.asarray(block), channels)
        )

    @cached_property
    def holds_counts(self) -> bool:
        """Whether its values are whole and not negative, by a few rows."""
        values = self.stored(evenly_spaced(self.n_events, 50), range(len(self.channels)))
        return bool(values.min() >= 0 and values.max() > 1 and not (values % 1).any())

    def other(self, obsm: str | None, layer: str | None) -> AnnDataSource:
        """Another matrix of the same cells."""
        if (obsm, layer) not in self.memo:
            self.memo[obsm, layer] = AnnDataSource(self._data, self.name, obsm, layer)
        return self.memo[obsm, layer]

    def genes(self) -> AnnDataSource | None:
        """The expression behind an embedding. Scanpy keeps it in `raw` once `X` is cut and scaled."""
        layer = next((layer for layer in ("raw", "X") if layer in self._layers), None)
        try:
            return self.other(None, layer) if layer and self.matrix[0] else None
        except InputError:  # an X with no genes
            return None

    @property
    def _obs(self) -> pd.DataFrame:
        if "obs" not in self.memo:
            with self._opened() as root:
                self.memo["obs"] = _table(root, "obs")
        return self.memo["obs"]

    @property
    def obs_names(self) -> pd.Index:
        return self._obs.index if self._names is None else self._names

    def _annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        import pandas as pd

        found = {}
        for column in columns:
            codes, levels = pd.factorize(self._obs.iloc[:, self.annotation_columns.index(column)])
            # A missing value has the code -1, and so the last text.
            recoded, texts = pd.factorize(pd.Index([*(str(level).strip() for level in levels), ""]))
            found[column] = pd.Series(pd.Categorical.from_codes(recoded[codes], texts))
        return found

    def varying(self, rows: np.ndarray) -> set[str]:
        few = self._obs.iloc[rows].select_dtypes("number")
        return set(map(str, few.columns[few.nunique() > 1]))


def open_store(path: Path, mode: Literal["r", "r+"] = "r") -> Any:
    """A context that gives the root group of an .h5ad file or a Zarr store."""
    try:
        import anndata  # noqa: F401
        import h5py
        import zarr
    except ImportError:
        raise InputError(f"Reading {path.name} needs anndata: pip install 'ammd[anndata]'.") from None
    if path.is_dir():
        return nullcontext(zarr.open_group(path, mode=mode, use_consolidated=None if mode == "r" else False))
    return h5py.File(path, mode)


def _element(root: Any, key: str) -> Any:
    """A part such as "obsm/X_pca", of a group or of an AnnData. It is None where absent."""
    if hasattr(root, "attrs"):
        found = root.get(key)
        return None if found is None or found.attrs.get("encoding-type") == "null" else found
    first, _, rest = key.partition("/")
    part = getattr(root, first)
    return part if not rest else getattr(part, rest) if first == "raw" else part[rest]


def _table(root: Any, key: str) -> pd.DataFrame:
    table = _element(root, key)
    if hasattr(root, "attrs"):
        import anndata.io

        return anndata.io.read_elem(table)
    return table.to_memory() if hasattr(table, "to_memory") else table


# Only the latest few are held, so that a cohort of many files does not fill the memory.
@lru_cache(maxsize=2)
def _loaded(path: Path, key: str, stamp: Stamp) -> Any:
    import anndata.io

    with open_store(path) as root:
        matrix = anndata.io.read_elem(root[key])
    return matrix.tocsr() if hasattr(matrix, "tocsr") else matrix


@lru_cache(maxsize=2)
def _old_layout(path: Path, stamp: Stamp) -> Any:
    """Files from before anndata 0.8 name no encodings, so only its own reader knows their parts."""
    import anndata

    with warnings.catch_warnings(action="ignore"):
        return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
