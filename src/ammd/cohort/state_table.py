"""The table of populations by markers, from the family of states that was tested."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ammd.cohort.maxima import Maxima
from ammd.cohort.screening import angles
from ammd.cohort.search import Search
from ammd.cohort.states import StateFamily
from ammd.geometry.gate_bits import overlaps, pack, sum_sets, unpack
from ammd.geometry.gates import Box

COLUMNS = (
    "population",
    "gate",
    "marker",
    "shift",
    "shift_low",
    "shift_high",
    "pvalue_adjusted",
    "by_abundance",
)

_MOST_POPULATIONS = 10
_SAME_POPULATION = 0.3  # as a Jaccard index
_SECOND_SIDE_COST = 0.85  # one marker names a population better than two
_MOST_CHECKED = 60
_LEAST_BALANCE, _LEAST_STATISTIC = 0.45, 2.5

Describe = Callable[
    [Box | str, np.ndarray], tuple[str, str]
]  # a population and its bits, to its name and gate


def state_table(
    search: Search, family: StateFamily, maxima: Maxima, markers: tuple[str, ...], describe: Describe
) -> pd.DataFrame:
    """Strongest first, with each row's `statistic` and its population's `position` in the family."""
    design, candidates = search.design, search.candidates
    if not family.tested.any():
        return pd.DataFrame(columns=[*COLUMNS, "statistic", "position"])
    statistics, floors = np.zeros((2, *family.tested.shape))
    statistics[family.tested], floors[family.tested] = family.statistic(search.observed)[0], family.floors
    shown = _distinct(family, statistics, maxima.critical)
    members = family.members[shown]
    counts = candidates.count_members(members)[:, :, None]
    sums = sum_sets(members, candidates.places, candidates.edges)[0]
    # A sample with none of these cells says nothing of their state, so it gets the mean of all.
    means = np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum(axis=0) / counts.sum(axis=0))
    rows, columns = np.nonzero(family.tested[shown])
    effects = design.effects(means[:, rows, columns], search.case, floor=floors[shown][rows, columns])
    shifts, margins = effects.estimate, maxima.multiplier(design.rank) * effects.error
    strengths, units = statistics[shown][rows, columns], candidates.spreads[columns]
    order = np.argsort(-strengths, kind="stable")
    by_abundance = np.zeros(len(rows), bool)
    for index in order[strengths[order] > maxima.critical][:_MOST_CHECKED]:
        by_abundance[index] = not _moves_cells(search, members[rows[index]], columns[index])
    names, gates = zip(
        *(describe(family.populations[row], family.members[row]) for row in shown), strict=True
    )
    table = {
        "population": np.array(numbered(list(names)))[rows],
        "gate": np.array(gates)[rows],
        "marker": np.array(markers)[columns],
        "shift": shifts * units,
        "shift_low": (shifts - margins) * units,
        "shift_high": (shifts + margins) * units,
        "pvalue_adjusted": maxima.pvalues(strengths),
        "by_abundance": by_abundance,
        "statistic": strengths,
        "position": np.array(shown)[rows],
    }
    return pd.DataFrame(table).iloc[order].reset_index(drop=True)


def numbered(names: list[str]) -> list[str]:
    """A name that is taken gets a number."""
    return [
        f"{name} ({names[:index].count(name) + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    ]


def _distinct(family: StateFamily, statistics: np.ndarray, critical: float) -> list[int]:
    """All the user's types; or else the gates with the clearest shifts that overlap little, and all cells."""
    boxes = [population for population in family.populations if isinstance(population, Box)]
    if not boxes:
        return list(range(len(family.populations)))
    best, n_sides = statistics.max(axis=1), np.array([len(box.columns) for box in boxes])
    scores = best * np.where(n_sides > 1, _SECOND_SIDE_COST, 1)
    similar = overlaps(np.ascontiguousarray(family.members[:, :: 1 + family.members.shape[1] // 512]))
    shown: list[int] = []
    for row in np.lexsort([-scores, best <= critical]).tolist():
        if len(shown) < _MOST_POPULATIONS and n_sides[row] and (similar[row, shown] < _SAME_POPULATION).all():
            shown.append(row)
    return shown + np.flatnonzero(n_sides == 0).tolist()


def _moves_cells(search: Search, members: np.ndarray, column: int) -> bool:
    """Whether the population loses cells on one side of the marker's median as it gains them on the other.

    A mean also shifts when one part of a population merely grows. Then the other keeps pace with the bulk.
    """
    candidates, members = search.candidates, members & search.cells
    rows = np.flatnonzero(unpack(members))
    values, above = candidates.places[rows, column], np.zeros(len(candidates.owners), bool)
    middle = np.median(values)
    above[rows] = values > middle if middle < values.max() else values >= middle
    bulk = search.bulk
    halves = np.array([pack(above), members & ~pack(above)])
    counts = candidates.count_members(halves)
    # Regions that hold nearly all cells leave no bulk to judge by.
    totals = candidates.count_members(halves | bulk) if bulk.any() else candidates.sizes[:, None]
    if (counts == totals).all(axis=0).any():
        totals = candidates.sizes[:, None]
    changes = search.weights @ angles(counts, totals)
    strengths = search.tested.model.ranking(counts, totals, search.observed)
    return bool(
        changes.prod() < 0 and strengths.min() > max(_LEAST_STATISTIC, _LEAST_BALANCE * strengths.max())
    )
