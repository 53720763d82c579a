"""A .npy file, whose columns have no names."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ammd.errors import InputError
from ammd.io.source import Records, Rows, Source, Stamp, as_floats, columns_of, numbered, require_width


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
        if len(shape) != 2 or values.dtype.kind not in "biuf":
            raise InputError(
                f"{name} must be rows of real numbers, but has shape {shape} and type {values.dtype}."
            )
        require_width(name, shape[1])
        self.n_events, self.channels = shape[0], numbered(shape[1])
        self.float32_columns = frozenset(c.label for c in self.channels if values.dtype == np.float32)
        self._records = (
            Records(path, values.offset, values.dtype, shape[1]) if values.flags.c_contiguous else None
        )

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        self._stamp.check()
        block = self._records.read(rows) if self._records else np.load(self.path, mmap_mode="r")[rows]
        return as_floats(columns_of(np.asarray(block), channels))
