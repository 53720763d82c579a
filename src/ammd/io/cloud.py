"""A source read through a panel, a chunk at a time."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from ammd.data.clouds import Cloud, rows_per_chunk
from ammd.io.compensation import Unmixing
from ammd.io.events import Events
from ammd.io.panels.panel import Entry, Panel
from ammd.io.quality import Quality, assess
from ammd.io.source import Source
from ammd.io.transform import Transform


class _Channels(Cloud):
    """Some channels of the kept events, transformed."""

    columns: tuple[str, ...]

    def __init__(self, events: Events, entries: Sequence[Entry], name: str) -> None:
        self.events, self.name, self._transform = events, name, Transform.of(entries)
        self.columns, self.n_columns = tuple(entry.name for entry in entries), len(entries)
        self._step = rows_per_chunk(len(events.source.channels))

    @property
    def n_rows(self) -> int:
        return self.events.n_kept

    def chunks(self) -> Iterator[np.ndarray]:
        rows = range(self.n_rows)
        return (self.take(np.array(rows[start : start + self._step])) for start in rows[:: self._step])

    def take(self, rows: np.ndarray) -> np.ndarray:
        unique, order = np.unique(rows, return_inverse=True)
        positions, taken = self.events.positions(unique), np.empty((len(unique), self.n_columns))
        for start in range(0, len(unique), self._step):
            batch = slice(start, start + self._step)
            taken[batch] = self._transform(self._linear(positions[batch]))
        return taken[order]

    def _linear(self, positions: np.ndarray) -> np.ndarray:
        values = self.events.linear(positions, [self.events.found[name] for name in self.columns])
        return np.nan_to_num(values, posinf=0, neginf=0)


class FileCloud(_Channels):
    """One sample's events. Pickled, it holds a path and a panel, and the worker reads the file."""

    def __init__(self, source: Source, panel: Panel, name: str) -> None:
        super().__init__(Events(source, panel), panel.used, name)
        self.source, self.panel, self.path = source, panel, source.path
        self.is_fcs, self.acquisition = self.events.is_fcs, source.acquisition
        self._quality: Quality | None = None

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk, after the positions of its rows among the stored events."""
        for span, values, keep in self.events.scan():
            rows = np.arange(span.start, span.stop)
            if keep is None:
                yield rows, self._transform(values)
            elif keep.any():
                yield rows[keep], self._transform(values[keep])

    def read(self, span: slice) -> np.ndarray:
        """The rows that come from one span of the stored events."""
        values, keep = self.events.read(span)
        return self._transform(values if keep is None else values[keep])

    def chunks(self) -> Iterator[np.ndarray]:
        return (chunk for _, chunk in self.pieces())

    def _linear(self, positions: np.ndarray) -> np.ndarray:
        return self.events.checked(positions)

    @property
    def detectors(self) -> dict[str, str]:
        """This file's own name ($PnN) for each marker."""
        return {name: self.source.channels[self.events.found[name]].detector for name in self.columns}

    @property
    def spillover(self) -> tuple[list[str], np.ndarray] | None:
        """The detectors and the matrix that are undone in reading: stored = true @ matrix."""
        if not isinstance(unmixing := self.events.compensation, Unmixing):
            return None
        detectors = [self.source.channels[at].detector for at in unmixing.channels]
        return detectors, np.linalg.inv(unmixing.inverse)

    def monitors(self) -> Cloud | None:
        """The same rows in the panel's viability, DNA and bead channels. A non-finite value reads as 0."""
        entries = [entry for entry in self.panel.entries if entry.name in self.panel.monitors]
        if not entries or any(entry.name not in self.events.found for entry in entries):
            return None
        return _Channels(self.events, entries, self.name)

    def fingerprint(self) -> str:
        return hashlib.sha256(f"{self.events.digest()} {self._transform}".encode()).hexdigest()

    def quality(self) -> Quality:
        """What is worth knowing about this file before its result is trusted."""
        if self._quality is None:
            self._quality = assess(self.events, self)
        return self._quality
