"""Axes: where along one a value lies, and which ticks it has."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

Tick = tuple[float, str]

_LEAST_TICK_GAP = 0.13  # as a share of the axis
_MOST_LEVELS = 12  # of a category; rarer ones share a place
_LONGEST_LEVEL = 18  # characters
_MOST_DISTINCT = 30  # values that get a bin each
_LONG_TAIL = 8  # medians; on a linear axis, half of the points would then lie in an eighth of it
_MOST_TRANSFORMED = 20  # cytometry that has been transformed once already stays below this
_GOLDEN_RATIO = 0.618034


class Reading(NamedTuple):
    """From a column's values to the units in which people read it, and back."""

    of_value: Callable[[float], float]
    to_value: Callable[[float], float]


@dataclass(frozen=True, eq=False)
class Axis:
    """A column, with the place of each point. Without `ticks`, the places are the values themselves."""

    title: str
    places: np.ndarray  # within `low` and `high`
    low: float
    high: float
    ticks: list[Tick] | None = None
    minor_ticks: list[float] | None = None
    width: float = 0  # if not 0, a value's place is arcsinh(value / width)
    bands: list[float] = field(
        default_factory=list
    )  # the edges of the bins, where points are spread in bands

    def place(self, values: np.ndarray) -> np.ndarray:
        """Where other numbers lie, such as a gate's thresholds. Those beyond an end lie on it."""
        return np.clip(np.arcsinh(values / self.width) if self.width else values, self.low, self.high)

    def bin_edges(self, count: int) -> np.ndarray:
        """For a histogram. Few distinct values get a bin each, so that none is empty or double by chance."""
        if self.bands:
            return np.array(self.bands)
        distinct = np.unique(self.places)
        if not 1 < len(distinct) <= _MOST_DISTINCT:
            return np.linspace(self.low, self.high, count + 1)
        halves = np.diff(distinct) / 2
        return np.r_[distinct[0] - halves[0], distinct[:-1] + halves, distinct[-1] + halves[-1]]


def limits(values: np.ndarray) -> tuple[float, float]:
    """A range that a few far points cannot stretch; those are drawn at its ends."""
    least, low, high, most = np.quantile(values, [0, 0.002, 0.998, 1]).tolist()
    margin = (high - low) / 2 or math.inf
    low, high = max(least, low - margin), min(most, high + margin)
    return (low, high) if high > low else (low - max(1, abs(low)), high + max(1, abs(high)))


def marker_axis(title: str, values: np.ndarray, reading: Reading) -> Axis:
    """Transformed values, with ticks in the instrument's units."""
    low, high = limits(values)
    if (reading.of_value(low), reading.of_value(high)) == (low, high):
        return number_axis(title, values)
    return Axis(title, np.clip(values, low, high), low, high, *_ticks(low, high, reading))


def number_axis(title: str, values: np.ndarray) -> Axis:
    """A column with a long tail gets an arcsinh scale. Missing values get a band of their own."""
    missing = np.isnan(values)
    known = values[~missing] if not missing.all() else np.zeros(1)
    width = _linear_width(known)
    low, high = limits(np.arcsinh(known / width) if width else known)
    axis = Axis(title, values, low, high, width=width)
    axis = replace(axis, places=axis.place(values))
    if width:
        reading = Reading(lambda place: width * math.sinh(place), lambda value: math.asinh(value / width))
        ticks, minor_ticks = _ticks(low, high, reading)
        axis = replace(axis, ticks=ticks, minor_ticks=minor_ticks)
    return _with_band_for(missing, axis) if missing.any() else axis


def category_axis(title: str, codes: np.ndarray, levels: Mapping[float, str]) -> Axis:
    """The commonest levels first. Each point moves a little from its level's place, so that all show."""
    distinct, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    names = ["missing" if math.isnan(code) else levels[code] for code in distinct[order].tolist()]
    names = [name if len(name) <= _LONGEST_LEVEL else f"{name[: _LONGEST_LEVEL - 1]}…" for name in names]
    if len(names) > _MOST_LEVELS:
        names = [*names[: _MOST_LEVELS - 1], f"{len(names) - _MOST_LEVELS + 1:,} others"]
    ranks = np.minimum(np.argsort(order)[inverse], len(names) - 1)
    places = ranks + 0.7 * scattered(len(codes), title)
    bands = (np.arange(len(names) + 1) - 0.5).tolist()
    return Axis(title, places, -0.5, len(names) - 0.5, list(enumerate(names)), bands=bands)


def scattered(count: int, seed: str) -> np.ndarray:
    """Offsets from -0.5 to 0.5. They are the same for the same `seed`, and unrelated for another."""
    return np.random.default_rng(list(seed.encode())).random(count) - 0.5


def evenly_scattered(codes: np.ndarray) -> np.ndarray:
    """Offsets from -0.5 to 0.5 that are far apart for nearby codes."""
    return (codes * _GOLDEN_RATIO + 0.5) % 1 - 0.5


def _with_band_for(missing: np.ndarray, axis: Axis) -> Axis:
    span = axis.high - axis.low
    centre, band = axis.low - span / 6, span / 12
    places = np.where(missing, centre + 0.7 * band * scattered(len(missing), axis.title), axis.places)
    numbers = axis.ticks or [(value, _short(value)) for value in _round_numbers(axis.low, axis.high)]
    bands = [centre - band / 2, centre + band / 2, *np.linspace(axis.low, axis.high, 21).tolist()]
    return replace(axis, places=places, low=bands[0], ticks=[(centre, "missing"), *numbers], bands=bands)


def _linear_width(values: np.ndarray) -> float:
    """For a column with a long tail, the width of the linear part of an arcsinh axis; for any other, 0."""
    sizes = np.abs(values[values != 0])
    if len(sizes) < 50:
        return 0
    small, median, large = np.quantile(sizes, [0.1, 0.5, 0.995])
    return float(small) if large > max(_LONG_TAIL * median, _MOST_TRANSFORMED) else 0


def _ticks(low: float, high: float, reading: Reading) -> tuple[list[Tick], list[float] | None]:
    """Powers of ten, with minor ticks between, if they mark the axis well; otherwise round numbers."""
    first, last = reading.of_value(low), reading.of_value(high)
    top = math.ceil(math.log10(max(abs(first), abs(last))))
    powers = [sign * 10.0**power for power in range(top, top - 8, -1) for sign in (1, -1)]

    def spaced(values: list[float]) -> list[Tick]:
        ticks: list[Tick] = []
        for value in values:
            place = reading.to_value(value)
            is_clear = all(abs(place - other) > _LEAST_TICK_GAP * (high - low) for other, _ in ticks)
            if first <= value <= last and is_clear:
                ticks.append((place, _short(value)))
        return sorted(ticks)

    is_linear = math.isclose(reading.of_value((low + high) / 2) - first, (last - first) / 2, rel_tol=1e-6)
    ticks = spaced([0, *powers])
    if is_linear or len(ticks) < 2:
        return spaced(_round_numbers(first, last)), None
    minor = [digit * power for power in powers for digit in range(1, 10)]
    places = [reading.to_value(value) for value in minor if first <= value <= last]
    zero = reading.to_value(0)
    return ticks, [place for place in places if abs(place - zero) > (high - low) / 20]


def _round_numbers(low: float, high: float) -> list[float]:
    rough = (high - low) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _short(value: float) -> str:
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
