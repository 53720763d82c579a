"""Names for populations of cells, from their gates and from the markers that stand out in them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.words import percent

if TYPE_CHECKING:
    from ammd.geometry.gates.rules import Box

_NAMED_MARKERS = 4
_NAMED_LEVEL = 1.0  # in standard deviations, for a marker that is not in the gate
_GATED_LEVEL = 0.25
_POSITIVE, _NEGATIVE = 0.5, 0.35  # as a place in the marker's range
_DOMINANT, _LISTED = 0.7, 0.05  # a type's share of a region

# The markers that, among blood cells, name a lineage by themselves.
_LINEAGES = {"CD19": "B cells", "CD20": "B cells", "CD3": "T cells", "CD14": "monocytes", "CD56": "NK cells"}


class Profile(NamedTuple):
    """A population's mean in each marker."""

    levels: np.ndarray  # in standard deviations from the mean of all cells
    places: np.ndarray  # from 0 at the low end of the marker's range to 1 at the high end


def telling_columns(profile: Profile, box: Box | None = None) -> list[int]:
    """The gate's own markers, and then those that stand out most."""
    levels = profile.levels
    gated = [] if box is None else list(box.columns)
    # What a population has says more than what it lacks.
    strengths = np.where(levels > 0, levels, -0.75 * levels)
    others = [column for column in np.argsort(-strengths, kind="stable").tolist() if column not in gated]
    clear = [column for column in others if strengths[column] > _NAMED_LEVEL]
    return (gated + clear)[:_NAMED_MARKERS] or others[:2]


def population_name(
    profile: Profile, markers: Sequence[str], box: Box | None, *, cell_type: str = "", gate_only: bool = False
) -> str:
    """Such as "B cells (CD20 high, pS6 high)"."""
    if box is not None and not box.columns:
        return "all cells"
    columns = box.columns if box is not None and gate_only else telling_columns(profile, box)
    words = ", ".join(f"{markers[column]} {_level(profile, column, box)}" for column in columns)
    lineage = cell_type or _lineage(profile, markers)
    return f"{lineage} ({words})" if lineage else words


def dominant_type(names: Sequence[str], shares: np.ndarray) -> str:
    return names[int(shares.argmax())] if shares.max() >= _DOMINANT else ""


def types_held(names: Sequence[str], shares: np.ndarray) -> str:
    """Such as "B cells 92%, NK cells 5%"."""
    order = np.argsort(-shares, kind="stable")[:_NAMED_MARKERS]
    return ", ".join(
        f"{names[index]} {percent(shares[index])}" for index in order if shares[index] >= _LISTED
    )


def ellipsoid_text(centre: Sequence[str], n_markers: int) -> str:
    return f"an ellipsoid in all {n_markers} markers, whose cells lie around {', '.join(centre)}"


def _level(profile: Profile, column: int, box: Box | None) -> str:
    level, place = profile.levels[column], profile.places[column]
    if box is None or column not in box.columns:
        return "high" if level > 0 else "low"
    _, low, high = box.sides()[box.columns.index(column)]
    if np.isfinite(low) and np.isfinite(high) and abs(level) < _NAMED_LEVEL:
        return "mid"
    if np.isfinite(low) and (level > _GATED_LEVEL or place > _POSITIVE):
        return "high"
    return "low" if np.isfinite(high) and (level < -_GATED_LEVEL or place < _NEGATIVE) else "mid"


def _lineage(profile: Profile, markers: Sequence[str]) -> str:
    """A lineage whose marker is positive, if those of all other lineages are negative."""
    positive, unclear = set(), set()
    for marker, level, place in zip(markers, *profile, strict=True):
        if lineage := _LINEAGES.get(re.split(r"[\s(_]", marker.upper())[0]):
            if place > _POSITIVE and level > 0.5:
                positive.add(lineage)
            elif place > _NEGATIVE and level > 0.5:
                unclear.add(lineage)
    return positive.pop() if len(positive) == 1 and unclear <= positive else ""
