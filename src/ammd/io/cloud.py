"""A source read through a panel, a chunk at a time."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ammd.data.clouds import Cloud, rows_per_chunk
from ammd.errors import InputError
from ammd.io.events import Events
from ammd.io.faults import quoted
from ammd.io.filters import find_column
from ammd.io.formats.h5ad import AnnDataSource
from ammd.io.panels.panel import Panel
from ammd.io.quality import Quality, assess
from ammd.io.source import Rows, Source

if TYPE_CHECKING:
    import pandas as pd


class FileCloud(Cloud):
    """One sample's events. Pickled, it holds a path and a panel, and the worker reads the file."""

    columns: tuple[str, ...]
    float32_columns: frozenset[str] = frozenset()

    def __init__(self, source: Source, panel: Panel, name: str) -> None:
        self.source, self.panel, self.name, self.path = source, panel, name, source.path
        self.events, self.columns, self.n_columns = Events(source, panel), panel.markers, len(panel.markers)
        self.is_fcs, self.acquisition = self.events.is_fcs, source.acquisition
        if self.events.spillover:
            self.acquisition = {**source.acquisition, "spillover matrix": self.events.spillover.summary}
        self.may_have_gaps = source.may_have_gaps and not panel.cytometry
        if source.levels or source.float32_columns:
            labels = {name: source.channels[at].label for name, at in self._used().items()}
            self.levels = {name: source.levels[own] for name, own in labels.items() if own in source.levels}
            self.float32_columns = frozenset(n for n, own in labels.items() if own in source.float32_columns)
        self._quality: Quality | None = None

    @property
    def n_rows(self) -> int:
        return self.events.n_kept

    def chunks(self) -> Iterator[np.ndarray]:
        return (chunk for _, chunk in self.pieces())

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk, after the positions of its rows among the stored events."""
        for span in self.source.spans():
            chunk, kept = self.events.read(span)
            if len(chunk):
                yield np.arange(span.start, span.stop)[kept], chunk
        _ = self.events.checked  # which refuses a file that has too little left

    def read(self, span: slice) -> np.ndarray:
        """The rows that come from one span of the stored events."""
        return self.events.read(span)[0]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.gather(rows, self.events.take, self.n_columns)

    def gather(self, rows: np.ndarray, read: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """For rows of this cloud in any order, what `read` gives for stored events in rising order."""
        unique, order = np.unique(rows, return_inverse=True)
        positions, step = self.events.positions(unique), rows_per_chunk(len(self.source.channels))
        taken = np.empty((len(unique), width))
        for start in range(0, len(unique), step):
            taken[start : start + step] = read(positions[start : start + step])
        return taken[order]

    def fingerprint(self) -> str:
        events, spillover = self.events, self.events.spillover
        curves = [(entry.cofactor, entry.scale) for entry in self.panel.used]
        choices = (self.source.digest(), events.used, events.rules, curves, self.panel.cytometry)
        digest = hashlib.sha256(repr((choices, spillover.channels if spillover else None)).encode())
        for values in (spillover.matrix if spillover else None, events.allowed):
            digest.update(b"none" if values is None else values.tobytes())
        return digest.hexdigest()

    def quality(self) -> Quality:
        """What is worth knowing about this file before its result is trusted."""
        if self._quality is None:
            self._quality = assess(self)
        return self._quality

    @property
    def detectors(self) -> dict[str, str]:
        """This file's own name ($PnN) for each marker."""
        return {name: self.source.channels[at].detector for name, at in self._used().items()}

    def _used(self) -> dict[str, int]:
        return {name: self.events.found[name] for name in self.columns if name in self.events.found}

    @property
    def spillover(self) -> tuple[list[str], np.ndarray] | None:
        """The detectors and the matrix that are undone in reading: stored = true @ matrix."""
        if (spillover := self.events.spillover) is None:
            return None
        return [self.source.channels[at].detector for at in spillover.channels], spillover.matrix

    def monitors(self) -> Cloud | None:
        """The same rows in the panel's viability, DNA and bead channels. A non-finite value reads as 0."""
        wanted = self.panel.monitors
        return _Monitors(self) if wanted and all(name in self.events.found for name in wanted) else None

    def annotation(self, column: str) -> pd.Categorical:
        """Each row's text in a column of its table or of `obs`, or its number in a channel."""
        import pandas as pd

        source, rows = self.source, np.arange(self.n_rows)
        if (known := find_column(column, source.annotation_columns)) is not None:
            cells = source.whole.annotations([known])[known].array
            return cells[source.positions(self.events.positions(rows))]
        if (channel := self.events.channel(column)) is None:
            options = [*source.annotation_columns, *(channel.label for channel in source.channels)]
            raise InputError(
                f"{source.file_name} has no column {column!r}: {quoted(dict.fromkeys(options))}."
            )
        numbers = self.gather(rows, lambda stored: source.stored(stored, [channel]), 1)[:, 0]
        return pd.Categorical(numbers).rename_categories("{:.15g}".format)

    def coordinates(self, rows: np.ndarray, key: str = "X_umap") -> np.ndarray | None:
        """These rows of an AnnData's own embedding, if it has one."""
        whole = self.source.whole
        if not isinstance(whole, AnnDataSource) or key not in whole.obsm_keys:
            return None
        return self._of_other_matrix(whole.other(key, None), rows)

    @property
    def genes(self) -> tuple[str, ...]:
        """The genes of which the columns are components. It is empty where they are not."""
        matrix = self.source.whole.genes() if isinstance(self.source.whole, AnnDataSource) else None
        return tuple(channel.label for channel in matrix.channels) if matrix else ()

    def expression(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """These rows' `genes`, log-normalised, a bounded number of rows at a time."""
        from ammd.data.counts import log_normalised

        whole = self.source.whole
        if not isinstance(whole, AnnDataSource) or (matrix := whole.genes()) is None:
            raise InputError(f"{whole.name} has no genes behind its columns.")
        step = rows_per_chunk(len(matrix.channels))
        for start in range(0, len(rows), step):
            values = self._of_other_matrix(matrix, rows[start : start + step])
            yield log_normalised(values).toarray() if matrix.holds_counts else values.astype(np.float32)

    def _of_other_matrix(self, matrix: Source, rows: np.ndarray) -> np.ndarray:
        def read(stored: Rows) -> np.ndarray:
            return matrix.stored(self.source.positions(stored), range(len(matrix.channels)))

        return self.gather(rows, read, len(matrix.channels))


class _Monitors(Cloud):
    def __init__(self, cloud: FileCloud) -> None:
        self._cloud, self.name, self.n_rows = cloud, cloud.name, cloud.n_rows
        self._entries = [entry for entry in cloud.panel.entries if entry.name in cloud.panel.monitors]
        self.columns, self.n_columns = cloud.panel.monitors, len(self._entries)

    def chunks(self) -> Iterator[np.ndarray]:
        step = rows_per_chunk(self.n_columns)
        return (self.take(np.arange(at, min(at + step, self.n_rows))) for at in range(0, self.n_rows, step))

    def take(self, rows: np.ndarray) -> np.ndarray:
        events = self._cloud.events
        channels = [events.found[entry.name] for entry in self._entries]
        return self._cloud.gather(rows, lambda at: events.peek(at, channels, self._entries), self.n_columns)
