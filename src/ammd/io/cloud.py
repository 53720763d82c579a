"""A source read through a panel: scaled, compensated, filtered and transformed, a chunk at a time."""

from __future__ import annotations

import copy
import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ammd.clouds import Cloud, rows_per_chunk
from ammd.io import filters, matching, names
from ammd.io.compensation import Unmixing, unmixing
from ammd.io.faults import listed, quoted
from ammd.io.fcs import FcsSource
from ammd.io.panel import Entry, Panel
from ammd.io.quality import Quality, instability, saturated
from ammd.io.source import Rows, Source

_LARGEST = 1e30  # no instrument records more, and dividing by a cofactor cannot overflow below it
_MOST_NON_FINITE = 0.1


class _Kept(NamedTuple):
    """Which events of each span of the source are in the cloud."""

    counts: np.ndarray
    masks: list[np.ndarray | None]  # packed bits, or None for all


class FileCloud(Cloud):
    """One sample's events. Pickled, it holds a path and a panel, and the worker reads the file."""

    def __init__(self, source: Source, panel: Panel, name: str) -> None:
        self.source, self.panel, self.name, self.path = source, panel, name, source.path
        self.is_fcs, self.acquisition = isinstance(source, FcsSource), source.acquisition
        if source.n_events == 0:
            raise ValueError(f"{source.name} is empty: it has no {'events' if self.is_fcs else 'rows'}.")
        found = matching.positions(panel.entries, source)
        self.found = {e.name: p for e, p in zip(panel.entries, found, strict=True) if p is not None}
        self._show(panel.used)
        self.compensation = self._compensation()
        self._rules: list[tuple[filters.Rule, int]] = []
        self._allowed: np.ndarray | None = None
        for rule in panel.keep:
            self._add_rule(filters.parse_rule(rule))
        self._kept: _Kept | None = None
        self._quality: Quality | None = None
        self._lenient = False

    def _show(self, entries: Sequence[Entry]) -> None:
        self.columns, self.n_columns = tuple(entry.name for entry in entries), len(entries)
        self.channels = [self.found[entry.name] for entry in entries if entry.name in self.found]
        self._cofactors = np.array([entry.cofactor or 0 for entry in entries])
        self._scales = np.array([entry.scale or 1 for entry in entries])

    def _compensation(self) -> Unmixing | str:
        choice, source = self.panel.compensation, self.source
        if choice == "none":
            return "it was turned off"
        try:
            return unmixing(getattr(source, "spillover", "") if choice == "file" else choice, source.channels)
        except ValueError as error:
            raise ValueError(
                f"{source.name} cannot be compensated: {error}. Give --compensation a matrix file, or 'none'."
            ) from None

    def _add_rule(self, rule: filters.Rule) -> None:
        source, entries = self.source, self.panel.entries
        index = matching.find_entry(rule.column, entries)
        channel = None if index is None else self.found.get(entries[index].name)
        if channel is None:
            channel = matching.locate((Entry(rule.column),), source.channels)[0]
        column = filters.find_column(rule.column, source.annotation_columns)
        if channel is not None and (rule.is_threshold or column is None):
            rule.numbers()
            self._rules.append((rule, channel))
        elif column is not None:
            passes = filters.passes_annotation(rule, source, column)
            self._allowed = passes if self._allowed is None else self._allowed & passes
        else:
            known = dict.fromkeys([*source.annotation_columns, *names.labels(source.channels)])
            raise ValueError(
                f"The filter '{rule}' names no column of {source.file_name}: {quoted(known, 60)}."
            )

    def linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        """Stored events after scaling and compensation, before any filter or transform."""
        with np.errstate(all="ignore"):
            values = self.source.linear(rows, channels)
            if self.panel.cytometry:
                # FCS holds float32, so a table of the same events must round to it to give the same result.
                values = values.astype(np.float32, copy=False)
            if isinstance(self.compensation, Unmixing):
                mixed, inverse = self.compensation
                if columns := [column for column, channel in enumerate(channels) if channel in mixed]:
                    weights = inverse[:, [mixed.index(channels[column]) for column in columns]]
                    needed = weights.any(axis=1)
                    values[:, columns] = (
                        self.source.linear(rows, np.array(mixed)[needed].tolist()) @ weights[needed]
                    )
        return values

    def _finite(self, values: np.ndarray) -> np.ndarray | None:
        """Which values are usable, or None if all are."""
        limit = _LARGEST if self.panel.cytometry else np.inf
        return None if -limit < values.min() and values.max() < limit else np.abs(values) < limit

    def _select(self, span: slice) -> tuple[np.ndarray, np.ndarray | None]:
        """A span's linear values, and which of its events are kept (None for all)."""
        channels = self.channels + [channel for _, channel in self._rules]
        values = self.linear(span, channels)
        keep = None if self._allowed is None else self._allowed[span]
        for column, (rule, _) in enumerate(self._rules, self.n_columns):
            passes = rule.passes(values[:, column]) | np.isnan(values[:, column])
            keep = passes if keep is None else keep & passes
        if (finite := self._finite(values)) is not None:
            if self.is_fcs:
                keep = finite.all(axis=1) & (True if keep is None else keep)
            else:
                wanted = finite if keep is None else finite | ~keep[:, None]
                self._refuse_non_finite(values, wanted, range(span.start, span.stop), channels)
        return values[:, : self.n_columns], None if keep is None or keep.all() else keep

    def _refuse_non_finite(
        self,
        values: np.ndarray,
        finite: np.ndarray,
        rows: Sequence[int] | np.ndarray,
        channels: Sequence[int],
    ) -> None:
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            value = "a missing value (NaN)" if np.isnan(values[row, column]) else "an infinite value"
            label = self.source.channels[channels[column]].label
            raise ValueError(
                f"{self.source.name} has {value} in {self.source.place(rows[row])}, column {label!r}."
            )

    def _transform(self, values: np.ndarray) -> np.ndarray:
        curved = self._cofactors > 0
        if curved.any():
            values = values / np.where(curved, self._cofactors, 1).astype(values.dtype)
            np.arcsinh(values, out=values, where=True if curved.all() else curved)
        if (self._scales != 1).any():
            values *= self._scales.astype(values.dtype)
        return values

    def _pass(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
        """Each span with its linear values and kept events. Reaching the end records which those were."""
        counts, masks = [], []
        for span in self.source.spans():
            values, keep = self._select(span)
            counts.append(len(values) if keep is None else np.count_nonzero(keep))
            masks.append(None if keep is None else np.packbits(keep))
            yield span, values, keep
        if self._kept is None:
            self._require_enough(sum(counts))
            self._kept = _Kept(np.array(counts), masks)

    def _require_enough(self, n_kept: int) -> None:
        source = self.source
        if n_kept < source.n_events and self.is_fcs:
            n_bad, by_channel = self._count_non_finite()
            if n_bad > max(10, _MOST_NON_FINITE * source.n_events) or n_bad == source.n_events:
                raise ValueError(
                    f"{source.name} has non-finite values in {n_bad} of {source.n_events} events, too many to "
                    f"leave out: {listed(f'{count} in {label}' for label, count in by_channel.items())}."
                )
        if n_kept == 0:
            raise ValueError(
                f"{source.name} is empty: none of its {source.n_events} events has {' and '.join(self.panel.keep)}. "
                "Thresholds apply to values before the transform."
            )

    def non_finite(self) -> tuple[int, dict[str, int]]:
        """How many events are left out for non-finite values, and the count of those values by channel."""
        return self._count_non_finite() if self.is_fcs and self.n_rows < self.source.n_events else (0, {})

    def _count_non_finite(self) -> tuple[int, dict[str, int]]:
        channels = self.channels + [channel for _, channel in self._rules]
        everything, labels = range(len(self.source.channels)), names.labels(self.source.channels)
        n_bad, counts = 0, Counter[str]()
        for span in self.source.spans():
            if (finite := self._finite(self.linear(span, channels))) is not None:
                bad = np.flatnonzero(~finite.all(axis=1))
                n_bad += len(bad)
                # Counted before compensation, which spreads one bad value over its whole row.
                with np.errstate(all="ignore"):
                    causes = ~(np.abs(self.source.linear(span.start + bad, everything)) < _LARGEST)
                counts += Counter(dict(zip(labels, causes.sum(axis=0).tolist(), strict=True)))
        return n_bad, dict(counts)

    def _survey(self) -> _Kept:
        if self._kept is None and not (self.panel.keep or self.is_fcs):
            counts = [span.stop - span.start for span in self.source.spans()]
            self._kept = _Kept(np.array(counts), [None] * len(counts))
        if self._kept is None:
            for _ in self._pass():
                pass
        assert self._kept is not None
        return self._kept

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return int(self._survey().counts.sum())

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk, after the positions of its rows among the stored events."""
        for span, values, keep in self._pass():
            rows = np.arange(span.start, span.stop)
            if keep is None or keep.any():
                yield (
                    (rows, self._transform(values))
                    if keep is None
                    else (rows[keep], self._transform(values[keep]))
                )

    def chunks(self) -> Iterator[np.ndarray]:
        if self._lenient:
            step = rows_per_chunk(len(self.source.channels))
            return (
                self.take(np.arange(at, min(at + step, self.n_rows))) for at in range(0, self.n_rows, step)
            )
        return (chunk for _, chunk in self.pieces())

    def events(self, rows: np.ndarray) -> np.ndarray:
        """The positions among the stored events of these rows of the cloud, which must be in rising order."""
        counts, masks = self._survey()
        if all(mask is None for mask in masks):
            return rows
        starts = np.cumsum(counts) - counts
        groups = np.split(rows, np.searchsorted(rows, starts[1:]))
        return np.concatenate(
            [
                span.start
                + (group - start if mask is None else np.flatnonzero(np.unpackbits(mask))[group - start])
                for span, start, mask, group in zip(self.source.spans(), starts, masks, groups, strict=True)
                if len(group)
            ]
        )

    def take(self, rows: np.ndarray) -> np.ndarray:
        taken = np.empty((len(rows), self.n_columns))
        if not len(rows):
            return taken
        unique, order = np.unique(rows, return_inverse=True)
        events, step = self.events(unique), rows_per_chunk(len(self.source.channels))
        for start in range(0, len(events), step):
            batch = events[start : start + step]
            values = self.linear(batch, self.channels)
            if (finite := self._finite(values)) is not None:
                if not self._lenient:
                    self._refuse_non_finite(values, finite, batch, self.channels)
                values[~finite] = 0
            taken[start : start + len(batch)] = self._transform(values)
        return taken[order]

    def monitors(self) -> Cloud | None:
        """The same rows in the panel's viability, DNA and bead channels. A non-finite value reads as 0."""
        entries = [entry for entry in self.panel.entries if entry.name in self.panel.monitors]
        if not entries or any(entry.name not in self.found for entry in entries):
            return None
        self._survey()
        view = copy.copy(self)
        view._show(entries)
        view._lenient = True
        return view

    def fingerprint(self) -> str:
        unmixed = self.compensation if isinstance(self.compensation, Unmixing) else ()
        digest = hashlib.sha256(self.source.digest().encode())
        digest.update(repr((self.channels, self._rules, self.panel.cytometry)).encode())
        for values in (self._cofactors, self._scales, self._allowed, *unmixed):
            digest.update(b"" if values is None else np.asarray(values).tobytes())
        return digest.hexdigest()

    def quality(self) -> Quality:
        """What is worth knowing about this file before its result is trusted."""
        if self._quality is None:
            source, n_rows, labels = self.source, self.n_rows, self.panel.markers
            n_bad, non_finite = self.non_finite()
            counts, unstable = np.zeros(self.n_columns, int), ""
            if isinstance(source, FcsSource):
                for span, mask in zip(source.spans(), self._survey().masks, strict=True):
                    keep = (
                        None if mask is None else np.unpackbits(mask, count=span.stop - span.start).view(bool)
                    )
                    counts += saturated(source, span, self.channels, keep)
            if self.panel.cytometry:
                unstable = instability(self)
            at_top = {label: int(count) for label, count in zip(labels, counts, strict=True) if count}
            self._quality = Quality(source.name, source.n_events, n_rows, n_bad, non_finite, at_top, unstable)
        return self._quality
