"""Which of a source's events are kept, and their values. Each span is checked once, when first read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ammd.errors import InputError
from ammd.io import compensation, filters, names
from ammd.io.faults import listed, quoted
from ammd.io.formats.fcs import FcsSource
from ammd.io.formats.storage import top_of
from ammd.io.panels import matching
from ammd.io.panels.panel import Entry, Panel
from ammd.io.source import Rows, Source, evenly_spaced
from ammd.io.transform import Transform

# No cytometer records more, and compensating or dividing by a cofactor cannot overflow below it.
_LARGEST = 1e20
_MOST_NON_FINITE = 0.1
_PEEK = 2000


class Checked(NamedTuple):
    """What one span holds. The arrays have a count for each channel that is read."""

    n_kept: int
    mask: np.ndarray | None  # the kept events as packed bits, or None for all
    finite: bool  # in every channel that is read, whether needed or not
    non_finite: np.ndarray  # values, and last the events that have any
    saturated: np.ndarray


class Events:
    """Those that pass the panel's filters. A non-finite one is left out of FCS, and else an error."""

    def __init__(self, source: Source, panel: Panel) -> None:
        self.source, self.panel, self.is_fcs = source, panel, isinstance(source, FcsSource)
        if source.n_events == 0:
            raise InputError(f"{source.name} is empty: it has no {'events' if self.is_fcs else 'rows'}.")
        self.found = matching.found(panel.entries, source) if panel.entries and not panel.components else {}
        self.used = [self.found[name] for name in panel.markers if name in self.found]
        self.spillover, self.uncompensated_because = compensation.choose(source, panel.compensation)
        self.rules: list[tuple[filters.Rule, int]] = []
        self.allowed: np.ndarray | None = None  # by the rules on annotations
        for rule in panel.keep:
            self._add_rule(filters.parse_rule(rule))
        self.needed = self._reach([*self.used, *(channel for _, channel in self.rules)])
        # Whole rows are read in place, which is quicker than picking most of their channels.
        most = self.is_fcs and 2 * len(self.needed) > len(source.channels)
        self.inputs = list(range(len(source.channels))) if most else self.needed
        self._checked: dict[int, Checked] = {}
        self._all_checked: list[Checked] = []

    def channel(self, name: str) -> int | None:
        """The channel, used or not, that a user means by a name."""
        index = matching.find_entry(name, self.panel.entries)
        known = None if index is None else self.found.get(self.panel.entries[index].name)
        return matching.locate((Entry(name),), self.source.channels)[0] if known is None else known

    def _add_rule(self, rule: filters.Rule) -> None:
        source, channel = self.source, self.channel(rule.column)
        column = filters.find_column(rule.column, source.annotation_columns)
        if channel is not None and (rule.is_threshold or column is None):
            rule.numbers()
            self.rules.append((rule, channel))
        elif column is not None:
            passes = filters.passes_annotation(rule, source, column)
            self.allowed = passes if self.allowed is None else self.allowed & passes
        else:
            known = dict.fromkeys([*source.annotation_columns, *names.labels(source.channels)])
            raise InputError(
                f"The filter '{rule}' names no column of {source.file_name}: {quoted(known, 60)}."
            )

    def _reach(self, channels: Sequence[int]) -> list[int]:
        """These channels, and those that spill into them."""
        return list(dict.fromkeys([*channels, *(self.spillover.sources(channels) if self.spillover else ())]))

    @cached_property
    def transform(self) -> Transform:
        return Transform(self.inputs, self.used, self.spillover, self.panel.used)

    def peek(self, rows: Rows, channels: Sequence[int], entries: Sequence[Entry] = ()) -> np.ndarray:
        """Any channels of any stored events, linear unless `entries` are given. What is not finite is 0."""
        inputs = self._reach(channels)
        return Transform(inputs, channels, self.spillover, entries)(self._finite(rows, inputs)[0])

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The transformed values of stored events that are kept."""
        values, bad = self._finite(rows, self.inputs)
        if bad is not None and not self.is_fcs:
            self._refuse(bad, rows)
        return self.transform(values)

    def read(self, span: slice) -> tuple[np.ndarray, np.ndarray | slice]:
        """The transformed values of a span's kept events, and an index of those events within it."""
        known = self._checked.get(span.start)
        values = self._linear(span, self.inputs) if known and known.finite else self._check(span)
        kept = self._kept(span)
        return self.transform(values[kept]), kept

    def _linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        if not channels:
            return np.empty((rows.stop - rows.start if isinstance(rows, slice) else len(rows), 0))
        with np.errstate(all="ignore"):
            values = self.source.linear(rows, channels)
            # FCS holds float32, so a table of the same events must round to it to give the same result.
            return values.astype(np.float32, copy=False) if self.panel.cytometry else values

    def _finite(self, rows: Rows, channels: Sequence[int]) -> tuple[np.ndarray, np.ndarray | None]:
        """Linear values with 0 for those that are not finite, and which those are, if any."""
        values, limit = self._linear(rows, channels), _LARGEST if self.panel.cytometry else np.inf
        with np.errstate(invalid="ignore"):
            if -limit < values.min(initial=0) and values.max(initial=0) < limit:
                return values, None
            gaps_allowed = self.source.may_have_gaps and not self.panel.cytometry
            bad = np.isinf(values) if gaps_allowed else ~(np.abs(values) < limit)
        return np.where(bad, 0, values), bad

    def _refuse(self, bad: np.ndarray, rows: range | np.ndarray) -> None:
        for row, column in np.argwhere(bad)[:1]:
            at, channel = int(rows[row]), self.inputs[column]
            missing = np.isnan(self.source.stored(slice(at, at + 1), [channel])).any()
            raise InputError(
                f"{self.source.name} has {'a missing value (NaN)' if missing else 'an infinite value'} in "
                f"{self.source.place(at)}, column {self.source.channels[channel].label!r}."
            )

    def _check(self, span: slice) -> np.ndarray:
        """Read a span, remember what it holds, and give its linear values."""
        values, bad = self._finite(span, self.inputs)
        keep = np.ones(len(values), bool) if self.allowed is None else self.allowed[span].copy()
        if self.rules:
            gated = Transform(self.inputs, [channel for _, channel in self.rules], self.spillover)(values)
            for column, (rule, channel) in zip(gated.T, self.rules, strict=True):
                unknown = False if bad is None else bad[:, self.inputs.index(channel)]
                keep &= rule.passes(column) & ~np.isnan(column) | unknown
        non_finite = np.zeros(len(self.inputs) + 1, int)
        if bad is not None:
            bad &= np.isin(self.inputs, self.needed)
            if not self.is_fcs:
                self._refuse(bad & keep[:, None], range(span.start, span.stop))
            else:
                non_finite = np.append(bad.sum(axis=0), bad.any(axis=1).sum())
            keep &= ~bad.any(axis=1)
        n_kept = int(np.count_nonzero(keep))
        mask = None if n_kept == len(keep) else np.packbits(keep)
        self._checked[span.start] = Checked(
            n_kept, mask, bad is None, non_finite, self._saturated(values, keep)
        )
        return values

    def _saturated(self, values: np.ndarray, keep: np.ndarray) -> np.ndarray:
        low, high = self._tops
        if not np.isfinite(low).any():
            return np.zeros(len(low), int)
        rows, columns = np.divmod(np.flatnonzero(values >= low.min()), len(low))
        # A float may lie above its range, and then it was not cut off there.
        bright = values[rows, columns]
        at_top = keep[rows] & (low[columns] <= bright) & (bright <= high[columns])
        return np.bincount(columns[at_top], minlength=len(low))

    @cached_property
    def _tops(self) -> np.ndarray:
        """For each input, the least and greatest linear values that count as the top of its range."""
        tops, source = np.full((2, len(self.inputs)), np.inf, np.float32), self.source
        unstated = []
        for channel in self.used if self.panel.cytometry else ():
            if isinstance(source, FcsSource) and (stated := top_of(source.parameters[channel])):
                tops[:, self.inputs.index(channel)] = stated
            else:
                unstated.append(channel)
        if unstated:  # where no range is known, saturated events show as a pile at the greatest value
            values = self._finite(evenly_spaced(source.n_events, _PEEK), unstated)[0]
            for channel, column in zip(unstated, np.sort(values, axis=0).T, strict=True):
                below = np.unique(column[column < column[-1]], return_counts=True)[1]
                if len(below) >= 10 and (column == column[-1]).sum() >= 5 * below[-10:].mean():
                    tops[:, self.inputs.index(channel)] = column[-1]
        return tops

    def _kept(self, span: slice) -> np.ndarray | slice:
        mask = self._checked[span.start].mask
        return slice(None) if mask is None else np.flatnonzero(np.unpackbits(mask))

    @property
    def checked(self) -> list[Checked]:
        """Of every span. Only those that no pass has met yet are read."""
        if self._all_checked:  # not a cached_property, which before Python 3.12 makes all threads take turns
            return self._all_checked
        for span in self.source.spans():
            if span.start not in self._checked:
                self._check(span)
        spans = [checked for _, checked in sorted(self._checked.items())]
        name, n_events, (n_bad, by_channel) = self.source.name, self.source.n_events, self._non_finite()
        if n_bad > max(10, _MOST_NON_FINITE * n_events) or n_bad == n_events:
            raise InputError(
                f"{name} has non-finite values in {n_bad} of {n_events} events, too many to leave out: "
                f"{listed(f'{count} in {label}' for label, count in by_channel.items())}."
            )
        if not any(span.n_kept for span in spans):
            advice = " Thresholds apply to values before the transform." if self.rules else ""
            raise InputError(
                f"{name} is empty: none of its {n_events} events has {' and '.join(self.panel.keep)}.{advice}"
            )
        self._all_checked = spans
        return spans

    def _non_finite(self) -> tuple[int, dict[str, int]]:
        *counts, n_events = np.sum([span.non_finite for span in self._checked.values()], axis=0).tolist()
        labels = names.labels(self.source.channels)
        return n_events, {labels[at]: n for at, n in sorted(zip(self.inputs, counts, strict=True)) if n}

    def non_finite(self) -> tuple[int, dict[str, int]]:
        """How many events are left out for non-finite values, and the count of those values by channel."""
        return self._non_finite() if self.n_kept < self.source.n_events else (0, {})

    @property
    def n_kept(self) -> int:
        if self.panel.keep or self.is_fcs:
            return sum(span.n_kept for span in self.checked)
        return self.source.n_events

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where among the stored events these kept ones lie. They must be in rising order."""
        if self.n_kept == self.source.n_events:
            return rows
        starts = np.cumsum([0, *(span.n_kept for span in self.checked[:-1])])
        by_span = np.split(rows, np.searchsorted(rows, starts[1:]))
        groups = zip(self.source.spans(), starts, by_span, strict=True)
        parts = [np.arange(s.start, s.stop)[self._kept(s)][part - at] for s, at, part in groups if len(part)]
        return np.concatenate([rows[:0], *parts])
