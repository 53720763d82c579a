"""A source's events in linear units, compensated, and which of them are kept."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ammd.errors import InputError
from ammd.io import filters, names
from ammd.io.compensation import Unmixing, mixed, unmixing
from ammd.io.faults import listed, quoted
from ammd.io.formats.fcs import FcsSource
from ammd.io.panels import matching
from ammd.io.panels.panel import Entry, Panel
from ammd.io.source import Rows, Source

# No cytometer records more, and compensating or dividing by a cofactor cannot overflow below it.
LARGEST = 1e20
_MOST_NON_FINITE = 0.1


class _Kept(NamedTuple):
    """Which events of each span of the source are kept."""

    counts: np.ndarray
    masks: list[np.ndarray | None]  # packed bits, or None for all


class Events:
    """Those that pass the panel's filters. A non-finite one is left out of FCS, and else an error."""

    def __init__(self, source: Source, panel: Panel) -> None:
        self.source, self.panel, self.is_fcs = source, panel, isinstance(source, FcsSource)
        if source.n_events == 0:
            raise InputError(f"{source.name} is empty: it has no {'events' if self.is_fcs else 'rows'}.")
        found = matching.positions(panel.entries, source)
        self.found = {e.name: at for e, at in zip(panel.entries, found, strict=True) if at is not None}
        self.used = [self.found[name] for name in panel.markers if name in self.found]
        self.compensation = self._compensation()
        self._rules: list[tuple[filters.Rule, int]] = []
        self._allowed: np.ndarray | None = None
        for rule in panel.keep:
            self._add_rule(filters.parse_rule(rule))
        self._kept: _Kept | None = None

    def _compensation(self) -> Unmixing | str:
        choice, source = self.panel.compensation, self.source
        if choice == "none":
            return "it was turned off"
        try:
            return unmixing(source.spillover if choice == "file" else choice, source.channels)
        except ValueError as error:
            raise InputError(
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
            raise InputError(
                f"The filter '{rule}' names no column of {source.file_name}: {quoted(known, 60)}."
            )

    def linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        """Stored events after scaling and compensation, whether kept or not. Do not modify them."""
        inputs, weights = self._mixing(channels)
        return mixed(self._scaled(rows, inputs), weights)

    def checked(self, rows: np.ndarray) -> np.ndarray:
        """The used channels of kept events."""
        inputs, weights = self._mixing(self.used)
        values = self._scaled(rows, inputs)
        self._refuse(self._unusable(values), values, rows, inputs)
        return mixed(values, weights)

    def _mixing(self, channels: Sequence[int]) -> tuple[list[int], np.ndarray | None]:
        if isinstance(self.compensation, Unmixing):
            return self.compensation.weights(channels)
        return list(channels), None

    def _scaled(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self.source.linear(rows, channels)
            # FCS holds float32, so a table of the same events must round to it to give the same result.
            return values.astype(np.float32, copy=False) if self.panel.cytometry else values

    def _unusable(self, values: np.ndarray) -> np.ndarray | None:
        """Which values are not finite, or None if all are."""
        limit = LARGEST if self.panel.cytometry else np.inf
        with np.errstate(invalid="ignore"):
            return None if -limit < values.min() and values.max() < limit else ~(np.abs(values) < limit)

    def _refuse(
        self, bad: np.ndarray | None, values: np.ndarray, rows: range | np.ndarray, channels: Sequence[int]
    ) -> None:
        if bad is not None and bad.any():
            row, column = np.argwhere(bad)[0]
            value = "a missing value (NaN)" if np.isnan(values[row, column]) else "an infinite value"
            place, label = self.source.place(rows[row]), self.source.channels[channels[column]].label
            raise InputError(f"{self.source.name} has {value} in {place}, column {label!r}.")

    def _needed(self) -> list[int]:
        return self.used + [channel for _, channel in self._rules]

    def read(self, span: slice, *, compensate: bool = True) -> tuple[np.ndarray, np.ndarray | None]:
        """The used channels of a span's events, and which of those are kept (None for all)."""
        inputs, weights = self._mixing(self._needed())
        scaled = self._scaled(span, inputs)
        values = mixed(scaled, weights) if compensate or self._rules else scaled
        keep = np.ones(len(values), bool) if self._allowed is None else self._allowed[span].copy()
        for column, (rule, _) in enumerate(self._rules, len(self.used)):
            keep &= rule.passes(values[:, column]) | np.isnan(values[:, column])
        if (bad := self._unusable(scaled)) is not None:
            if not self.is_fcs:
                self._refuse(bad & keep[:, None], scaled, range(span.start, span.stop), inputs)
            keep &= ~bad.any(axis=1)
        return values[:, : len(self.used)], None if keep.all() else keep

    def scan(self, *, compensate: bool = True) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
        """Each span, and what `read` gives for it. A whole pass remembers which events are kept."""
        counts, masks = [], []
        for span in self.source.spans():
            values, keep = self.read(span, compensate=compensate)
            counts.append(len(values) if keep is None else int(np.count_nonzero(keep)))
            masks.append(None if keep is None else np.packbits(keep))
            yield span, values, keep
        if self._kept is None:
            self._require_enough(sum(counts))
            self._kept = _Kept(np.array(counts), masks)

    def _require_enough(self, n_kept: int) -> None:
        name, n_events = self.source.name, self.source.n_events
        if n_kept < n_events and self.is_fcs:
            n_bad, by_channel = self._count_non_finite()
            if n_bad > max(10, _MOST_NON_FINITE * n_events) or n_bad == n_events:
                raise InputError(
                    f"{name} has non-finite values in {n_bad} of {n_events} events, too many to leave out: "
                    f"{listed(f'{count} in {label}' for label, count in by_channel.items())}."
                )
        if n_kept == 0:
            raise InputError(
                f"{name} is empty: none of its {n_events} events has {' and '.join(self.panel.keep)}."
                + " Thresholds apply to values before the transform." * bool(self._rules)
            )

    def non_finite(self) -> tuple[int, dict[str, int]]:
        """How many events are left out for non-finite values, and the count of those values by channel."""
        return self._count_non_finite() if self.n_kept < self.source.n_events and self.is_fcs else (0, {})

    def _count_non_finite(self) -> tuple[int, dict[str, int]]:
        inputs, labels = sorted(set(self._mixing(self._needed())[0])), names.labels(self.source.channels)
        n_bad, counts = 0, Counter[str]()
        for span in self.source.spans():
            if (bad := self._unusable(self._scaled(span, inputs))) is not None:
                n_bad += int(bad.any(axis=1).sum())
                counts += Counter({labels[at]: int(n) for at, n in zip(inputs, bad.sum(axis=0), strict=True)})
        return n_bad, dict(counts)

    def _survey(self) -> _Kept:
        if self._kept is None and not (self.panel.keep or self.is_fcs):
            counts = [span.stop - span.start for span in self.source.spans()]
            self._kept = _Kept(np.array(counts), [None] * len(counts))
        if self._kept is None:
            for _ in self.scan(compensate=False):
                pass
        assert self._kept is not None
        return self._kept

    @property
    def n_kept(self) -> int:
        return int(self._survey().counts.sum())

    def kept(self) -> Iterator[tuple[slice, np.ndarray | slice]]:
        """Each span, and an index of the kept events within it."""
        for span, mask in zip(self.source.spans(), self._survey().masks, strict=True):
            yield span, slice(None) if mask is None else np.flatnonzero(np.unpackbits(mask))

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where among the stored events these kept ones lie. They must be in rising order."""
        if self.n_kept == self.source.n_events:
            return rows
        counts = self._survey().counts
        starts = np.cumsum(counts) - counts
        groups = zip(self.kept(), starts, np.split(rows, np.searchsorted(rows, starts[1:])), strict=True)
        return np.concatenate(
            [np.arange(s.start, s.stop)[kept][group - start] for (s, kept), start, group in groups]
        )

    def digest(self) -> str:
        """Of the source's content, and of every choice that bears on the values or on which are kept."""
        inputs, weights = self._mixing(self._needed())
        choices = (self.source.digest(), inputs, self.used, self._rules, self.panel.cytometry)
        digest = hashlib.sha256(repr(choices).encode())
        for values in (weights, self._allowed):
            digest.update(b"none" if values is None else values.tobytes())
        return digest.hexdigest()
