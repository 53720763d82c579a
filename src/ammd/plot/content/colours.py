"""Colours, and the ways of giving one to each sample, cell or row."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

RED, BLUE, INK, GREY, FAINT = "#c9452f", "#2b6ca8", "#1f2933", "#7b8794", "#d5d9de"
CHANCE = "#9fb0c3"  # of what shuffled labels give
REST = "#b9c0c8"  # of what is in no category
PALE = "#e9ecef"  # of the points that are not chosen
HIGHLIGHT = "#ffd400"  # of the sample that is

_PALETTE = [RED, BLUE, "#e5a02b", "#2a9d82", "#8e63b0", "#62b6e0", "#d982b0", "#80603f", "#9aa53a", "#4d5661"]
_GOLDEN_ANGLE = 0.381966  # in turns


def gradient(stops: Sequence[str], count: int) -> list[str]:
    """Even steps through the given colours."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    places = np.linspace(0, len(stops) - 1, count)
    steps = np.rint([np.interp(places, range(len(stops)), channel) for channel in channels]).T
    return [f"#{bytes(step).hex()}" for step in steps.astype(int).tolist()]


DIVERGING = gradient(["#17487a", "#5b9bd0", FAINT, "#ec8a63", "#a3201a"], 17)
SEQUENTIAL = gradient(["#440154", "#3b528b", "#21918c", "#5ec962", "#e3d81f"], 16)  # after viridis
DENSITY = gradient(["#35349b", "#2f7fd0", "#35b779", "#f0c419", "#d7301f"], 12)
LEVELS = gradient(["#542788", "#b2abd2", "#f7f7f7", "#fdb863", "#b35806"], 17)  # not to be read as a change
SIZE = gradient(["#f7f3ee", "#ec8a63", "#a3201a"], 16)
DISTANCE = gradient(["#0d1b2a", "#41607a", "#9fb8c4", "#f7f9fa"], 64)


def palette(count: int) -> list[str]:
    """Colours for categories. The first is that of "more in the case group", and the second its opposite."""
    colours = _PALETTE[:count]
    for extra in range(count - len(colours)):
        channels = colorsys.hls_to_rgb(extra * _GOLDEN_ANGLE % 1, (0.35, 0.5, 0.65)[extra % 3], 0.6)
        colours.append(f"#{bytes(round(255 * channel) for channel in channels).hex()}")
    return colours


class Bar(NamedTuple):
    """A scale of colours. The places of its ticks run from 0 to 1."""

    colours: list[str]
    ticks: list[tuple[float, str]]


class Entry(NamedTuple):
    """One line of a figure's key."""

    name: str
    colour: str


@dataclass(frozen=True, eq=False)
class Colouring:
    """A colour for each item, as `codes` into `colours`. Among categories, the key is in the same order."""

    title: str
    codes: np.ndarray
    colours: list[str]
    depths: list[int]  # of each colour: those with more are drawn on top
    key: list[Entry]
    bar: Bar | None = None


def by_category(title: str, names: Sequence[str], codes: np.ndarray, rest: str = "none") -> Colouring:
    """Items whose code is -1 are grey, lie behind the others, and are called `rest`."""
    colours, depths = palette(len(names)), [1] * len(names)
    if (codes < 0).any():
        codes = np.where(codes < 0, len(names), codes)
        names, colours, depths = [*names, rest], [*colours, REST], [*depths, 0]
    return Colouring(title, codes, colours, depths, list(map(Entry, names, colours)))


def by_quantity(title: str, values: np.ndarray) -> Colouring:
    """From the least value to the greatest. Missing ones are grey."""
    low, high = np.nanmin(values), np.nanmax(values)
    steps = np.rint((values - low) / (high - low or 1) * (len(SEQUENTIAL) - 1))
    codes = np.nan_to_num(steps, nan=len(SEQUENTIAL)).astype(int)
    bar = Bar(SEQUENTIAL, [(place, _three_digits(low + place * (high - low))) for place in (0, 0.5, 1)])
    return Colouring(title, codes, [*SEQUENTIAL, REST], [1] * len(SEQUENTIAL) + [0], [], bar)


def by_sign(title: str, values: np.ndarray, ends: tuple[str, str], ticks: Sequence[str]) -> Colouring:
    """Red for `values` up to 1, and blue down to -1. `ends` say what red and blue mean; `ticks` go upward."""
    middle = len(DIVERGING) // 2
    codes = np.rint((np.clip(values, -1, 1) + 1) * middle).astype(int)
    depths = [abs(code - middle) for code in range(len(DIVERGING))]
    key = [Entry(ends[0], DIVERGING[-2]), Entry(ends[1], DIVERGING[1])]
    return Colouring(
        title, codes, DIVERGING, depths, key, Bar(DIVERGING, list(zip((0, 0.5, 1), ticks, strict=True)))
    )


def by_fold(title: str, log2_folds: np.ndarray, ends: tuple[str, str]) -> Colouring:
    """The scale reaches from 2-fold, so that faint changes look faint, to 8-fold, so that clear ones show."""
    top = int(np.clip(np.rint(np.quantile(np.abs(log2_folds), 0.995)), 1, 3))
    return by_sign(title, log2_folds / top, ends, [fold_tick(-top), "same", fold_tick(top)])


def _three_digits(value: float) -> str:
    """Without an exponent, up to a million."""
    return f"{float(f'{value:.3g}'):g}"


def fold_tick(log2_fold: int) -> str:
    if log2_fold == 0:
        return "1"
    return f"\N{MULTIPLICATION SIGN}{2**log2_fold}" if log2_fold > 0 else f"÷{2**-log2_fold}"
