"""A study's samples: their colours, their places along an axis of groups, and their distances."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.plot.content.axes import Tick, evenly_scattered
from ammd.plot.content.colours import DISTANCE, Bar, Colouring, by_category, by_quantity, palette
from ammd.words import group_name

if TYPE_CHECKING:
    from ammd.cohort.design.labels import Factor
    from ammd.cohort.study import Study

Group = tuple[str, np.ndarray]  # a name, and which samples it holds

_MOST_SIDES = 6
_MOST_APART = 4  # samples without groups that are each shown by themselves
_LONG_NAME = 18  # characters
_MOST_NAMED = 8  # on the map
_MOST_IN_HEATMAP = 600  # more would be finer than a screen


class Side(NamedTuple):
    """Some samples that are shown together. The weights give each of their subjects an equal say."""

    name: str
    samples: np.ndarray
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values[self.samples])


@dataclass(frozen=True, eq=False)
class Across:
    """The samples along an axis: in a strip for each group, or by their outcome."""

    title: str
    places: np.ndarray  # NaN for a sample that has no group
    strips: list[Side]  # at 0, 1, 2 and so on; none for an outcome
    chains: list[np.ndarray]  # each subject's samples from left to right, where they lie at several places
    censored: np.ndarray | None

    @property
    def ticks(self) -> list[Tick] | None:
        return [(place, strip.name) for place, strip in enumerate(self.strips)] or None


def main_column(study: Study) -> str:
    if study.labels.groups is not None:
        return "group"
    return "sample" if len(study.names) <= _MOST_APART else "cluster"


def outcome_name(study: Study) -> str:
    return study.labels.name or ("outcome" if study.labels.events is None else "time")


def sample_colourings(study: Study) -> dict[str, Colouring]:
    """By each column that can colour the samples, with the main one first."""
    labels, colourings = study.labels, {}
    for column in dict.fromkeys([main_column(study), "batch", "cluster", "subject", "sample"]):
        if column == "group" and not study.levels:
            colourings[column] = by_quantity(outcome_name(study), labels.factor.values)
        elif column == "group":
            # The case group comes first, and so is red, as are the places where it has more cells.
            case = group_name(study.case, outcome_name(study))
            groups = sorted(_groups(labels.factor), key=lambda group: group[0] != case)
            colourings[column] = _by_groups(labels.name or column, groups, "not tested")
        elif column == "sample":
            colourings[column] = by_category(column, study.names, np.arange(len(study.names)))
        elif column in study.samples:
            colourings[column] = _by_groups(column, _column_groups(study, column), "not known")
    return colourings


def across(study: Study) -> Across:
    """With an interaction, each group is split by the other factor, or followed along it if it is a time."""
    labels = study.labels
    factors = [] if labels.groups is None else [labels.factor, *labels.modifiers]
    if quantities := [factor for factor in factors if not factor.levels]:
        title, strips = quantities[0].name or outcome_name(study), []
        places = centres = quantities[0].values
    else:
        title, strips, centres = "", _strips(study), np.full(len(study.names), np.nan)
        for place, strip in enumerate(strips):
            centres[strip.samples] = place
        places = centres + 0.5 * evenly_scattered(labels.subjects)
    chains = [
        np.flatnonzero((labels.subjects == code) & ~np.isnan(centres)) for code in np.unique(labels.subjects)
    ]
    chains = [chain[np.argsort(centres[chain])] for chain in chains if len(set(centres[chain])) > 1]
    return Across(title, places, strips, chains, None if labels.events is None else ~labels.events)


def sides(study: Study) -> list[Side]:
    """The few sets of samples whose cells are set side by side."""
    labels = study.labels
    if labels.groups is not None and not study.levels:
        groups = _halves(study)
    elif len(strips := _strips(study)) <= _MOST_SIDES:
        return strips
    elif not study.levels:
        groups = [("All samples", np.ones(len(study.names), bool))]
    elif len(study.levels) <= _MOST_SIDES:
        groups = _groups(labels.factor)
    else:
        is_case = labels.factor.values == study.levels.index(study.case)
        groups = [(study.sides[1], labels.tested & ~is_case), (study.sides[0], is_case)]
    return _sides(study, groups)


def side_colours(study: Study, sides: list[Side]) -> list[str]:
    """Those of their samples, where that tells them apart. Otherwise the last side is red."""
    colouring = sample_colourings(study)[main_column(study)]
    own = [colouring.colours[colouring.codes[side.samples[0]]] for side in sides]
    return own if colouring.bar is None and len(set(own)) == len(own) else palette(len(sides))[::-1]


def _strips(study: Study) -> list[Side]:
    column, labels = main_column(study), study.labels
    if column == "sample":
        return _sides(study, [(name, study.samples.index == name) for name in study.names])
    if column == "cluster":
        return _sides(study, _column_groups(study, column))
    groups = _groups(labels.factor)
    if len(groups) == 2:  # the control comes before the case
        groups.sort(key=lambda group: group[0] == study.sides[0])
    for modifier in labels.modifiers:
        if parts := _groups(modifier):
            groups = [(f"{name}, {part}", holds & inside) for name, holds in groups for part, inside in parts]
    return _sides(study, groups)


def _halves(study: Study) -> list[Group]:
    labels = study.labels
    if labels.events is not None:
        return [
            ("Censored", labels.tested & ~labels.events),
            ("With the event", labels.tested & labels.events),
        ]
    values, name = labels.factor.values, outcome_name(study)
    middle = np.median(values[values < np.nanmax(values)])
    return [(f"{name} up to {middle:.4g}", values <= middle), (f"{name} above {middle:.4g}", values > middle)]


def _groups(factor: Factor) -> list[Group]:
    """The level that changes are measured from comes first, such as "before"."""
    names = [group_name(level, factor.name or "outcome") for level in factor.levels]
    order = sorted(range(len(names)), key=lambda code: (code != factor.reference, _natural(names[code])))
    return [(names[code], factor.values == code) for code in order]


def _column_groups(study: Study, column: str) -> list[Group]:
    values = study.samples[column]
    levels = sorted(values.dropna().unique(), key=lambda level: _natural(str(level)))
    return [(group_name(level, column), (values == level).to_numpy()) for level in levels]


def _natural(name: str) -> list[str | float]:
    """A key by which day 2 comes before day 10."""
    parts = re.split(r"((?:(?<!\w)-)?\d+\.?\d*)", name)
    return [float(part) if position % 2 else part for position, part in enumerate(parts)]


def _by_groups(title: str, groups: list[Group], rest: str) -> Colouring:
    holds = np.array([holds for _, holds in groups])
    codes = np.where(holds.any(axis=0), holds.argmax(axis=0), -1)
    return by_category(title, [name for name, _ in groups], codes, rest)


def _sides(study: Study, groups: list[Group]) -> list[Side]:
    found = []
    for name, holds in groups:
        _, subjects, counts = np.unique(study.labels.subjects[holds], return_inverse=True, return_counts=True)
        if holds.any():
            found.append(Side(name, np.flatnonzero(holds), 1 / (counts[subjects] * len(counts))))
    return found


def short_names(study: Study) -> list[str]:
    """Long names lose the words that they all start with."""
    first = study.names[0] if max(map(len, study.names)) > _LONG_NAME else ""
    starts = [first[: gap.end()] for gap in re.finditer(r"[\W_]", first)]
    shared = [start for start in starts if all(name.startswith(start) for name in study.names)]
    return [name.removeprefix(max(shared, key=len, default="")) or name for name in study.names]


def named_on_map(study: Study) -> np.ndarray:
    """All of a few samples; of more, those that are far from the rest."""
    count = len(study.names)
    return np.arange(count) if count <= _MOST_NAMED else np.flatnonzero(study.network.odd)[:_MOST_NAMED]


class Distances(NamedTuple):
    order: np.ndarray  # the samples shown, with like next to like
    steps: np.ndarray  # for each two of them, a colour of the bar
    bar: Bar


def distances(study: Study) -> Distances:
    network, matrix = study.network, np.asarray(study.distances)
    order = network.order[:: -(-len(matrix) // _MOST_IN_HEATMAP)]
    # The scale is that of the usual samples: an odd one would leave them all in the darkest colour.
    usual = matrix[np.ix_(~network.odd, ~network.odd)]
    top = float(np.quantile(usual, 0.98) or matrix.max() or 1)
    steps = np.rint(np.minimum(matrix[np.ix_(order, order)] / top, 1) * (len(DISTANCE) - 1))
    return Distances(order, steps.astype(np.uint8), Bar(DISTANCE, [(0, "0"), (1, f"{top:.2g}+")]))
