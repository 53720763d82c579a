"""Facts about one file that bear on whether its result can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ammd.io import roles
from ammd.io.faults import listed
from ammd.io.source import evenly_spaced

if TYPE_CHECKING:
    from ammd.io.cloud import FileCloud

_STRETCHES, _STRETCH_EVENTS, _FEWEST_EVENTS = 20, 100, 40
_RATE_FACTOR, _SHIFT, _STANDARD_ERRORS = 3, 0.5, 6
_SATURATED_SHARE = 0.01
_SHALLOW = 0.8


@dataclass(frozen=True)
class Quality:
    file: str
    n_events: int
    n_kept: int
    n_non_finite: int  # events left out for it
    non_finite: dict[str, int]
    saturated: dict[str, int]  # kept events at the top of a used channel's range
    unstable: str  # how the acquisition changed over time, if it did
    depth: float = 1.0  # of RNA counts, as a share of that to which the others are thinned

    @property
    def share_kept(self) -> float:
        return self.n_kept / self.n_events

    @property
    def warnings(self) -> list[str]:
        found = []
        if self.n_non_finite:
            found.append(non_finite_warning(self.file, self.n_non_finite, self.non_finite))
        shares = {label: count / self.n_kept for label, count in self.saturated.items()}
        if high := [
            f"{share:.0%} in {label}" for label, share in shares.items() if share >= _SATURATED_SHARE
        ]:
            found.append(f"{self.file} has events at the top of the range: {listed(high)}.")
        if self.unstable:
            found.append(f"The acquisition of {self.file} was unstable: {self.unstable}.")
        if self.depth < _SHALLOW:
            found.append(
                f"{self.file} has {self.depth:.0%} of the study's depth, and may look unusual for it."
            )
        return found


def non_finite_warning(file: str, n_events: int, by_channel: dict[str, int]) -> str:
    counts = listed(f"{count} in {label}" for label, count in by_channel.items())
    return f"{file} has non-finite values ({counts}), so {n_events} of its events are left out."


def assess(cloud: FileCloud) -> Quality:
    events, source, saturated, unstable = cloud.events, cloud.source, {}, ""
    if cloud.panel.cytometry:
        counts = dict(zip(events.inputs, np.sum([s.saturated for s in events.checked], axis=0), strict=True))
        saturated = {name: int(counts[at]) for name, at in events.found.items() if counts.get(at)}
        unstable = _instability(cloud)
    return Quality(source.name, source.n_events, events.n_kept, *events.non_finite(), saturated, unstable)


def _instability(cloud: FileCloud) -> str:
    """How the event rate or a marker strays in some twentieth of the kept events, or "" if neither does."""
    events, source = cloud.events, cloud.source
    clocks = [index for index, channel in enumerate(source.channels) if roles.by_name(channel) == roles.TIME]
    per_stretch = min(_STRETCH_EVENTS, cloud.n_rows // _STRETCHES)
    if not clocks or source.channels[clocks[0]].label in source.faults or per_stretch < _FEWEST_EVENTS:
        return ""
    rows = evenly_spaced(cloud.n_rows, per_stretch * _STRETCHES)
    time = source.stored(events.positions(rows), clocks[:1])[:, 0].astype(np.float64)
    if not np.isfinite(time).all() or time.min() == time.max():
        return ""
    falls = np.diff(time) < 0
    # A clock that wraps round falls now and then. One that falls often is of shuffled or sorted events.
    order = np.argsort(time, kind="stable") if falls.mean() > 0.1 else slice(None)
    faults = []

    if not 0 < falls.mean() <= 0.1:
        stretches = time[order].reshape(_STRETCHES, -1)
        durations = stretches[:, -1] - stretches[:, 0]
        usual, tick = np.median(durations), np.diff(np.unique(time)).min()
        # Fluidics take a moment to settle, so a slow start is no fault.
        ratios = np.maximum(durations[1:], tick) / max(usual, tick)
        if usual >= 5 * tick and (ratios.max() > _RATE_FACTOR or ratios.min() < 1 / _RATE_FACTOR):
            faults.append(
                f"the event rate ran from {1 / ratios.max():.2g} to {1 / ratios.min():.2g} times its median"
            )

    values = cloud.take(rows)[order].reshape(_STRETCHES, per_stretch, -1)
    means, spread = values.mean(axis=1), np.sqrt(values.var(axis=1).mean(axis=0))
    shifts = np.abs(means - np.median(means, axis=0)).max(axis=0)
    limit = max(_SHIFT, _STANDARD_ERRORS / np.sqrt(per_stretch))
    if moved := [events.panel.markers[column] for column in np.flatnonzero(shifts > limit * spread + 1e-9)]:
        faults.append(f"{listed(moved, 6)} shifted over time")
    return ", and ".join(faults)
