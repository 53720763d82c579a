"""The table of populations by markers, from the family of states that was tested."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from ammd.cohort.design.maxima import Maxima
from ammd.cohort.populations.screening import angles
from ammd.cohort.populations.search import Search
from ammd.cohort.populations.states import StateFamily
from ammd.geometry.gates.bits import overlaps, size, sum_sets, unpack
from ammd.geometry.gates.rules import Box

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
_SECOND_SIDE_COST = 0.9  # one marker names a population better than two
_SPLITS = 0.15, 0.5, 0.85
_LEAST_BULK = 0.1  # of the cells; regions that hold nearly all leave no bulk to judge by
_LEAST_BALANCE, _LEAST_STATISTIC = 0.4, 2.8  # of the side that changes less
_AGAINST_REGIONS = 4.0  # where the regions only rise or only fall, which abundance explains more simply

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
    significant, moves = strengths > maxima.critical, np.ones(family.tested[shown].shape, bool)
    for row in np.unique(rows[significant]):
        moves[row] = _moves_cells(search, members[row])
    by_abundance = significant & ~moves[rows, columns]
    order = np.lexsort([-strengths * _simplicity(family)[shown][rows], by_abundance | ~significant])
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
    ordered = pd.DataFrame(table).iloc[order].reset_index(drop=True)
    # As with regions, a shift is never called surer than one before it.
    return ordered.assign(pvalue_adjusted=ordered["pvalue_adjusted"].cummax())


def numbered(names: list[str]) -> list[str]:
    """A name that is taken gets a number."""
    return [
        f"{name} ({names[:index].count(name) + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    ]


def _simplicity(family: StateFamily) -> np.ndarray:
    """What each population's statistics are multiplied by when they are ranked."""
    several = [isinstance(own, Box) and len(own.columns) > 1 for own in family.populations]
    return np.where(several, _SECOND_SIDE_COST, 1)


def _distinct(family: StateFamily, statistics: np.ndarray, critical: float) -> list[int]:
    """All the user's types; or else the gates with the clearest shifts that overlap little, and all cells."""
    boxes = [population for population in family.populations if isinstance(population, Box)]
    if not boxes:
        return list(range(len(family.populations)))
    best, n_sides = statistics.max(axis=1), np.array([len(box.columns) for box in boxes])
    scores = best * _simplicity(family)
    similar = overlaps(np.ascontiguousarray(family.members[:, :: 1 + family.members.shape[1] // 512]))
    shown: list[int] = []
    for row in np.lexsort([-scores, best <= critical]).tolist():
        if len(shown) < _MOST_POPULATIONS and n_sides[row] and (similar[row, shown] < _SAME_POPULATION).all():
            shown.append(row)
    return shown + np.flatnonzero(n_sides == 0).tolist()


def _moves_cells(search: Search, members: np.ndarray) -> np.ndarray:
    """For each marker: whether the population loses cells on one side of a cut as it gains on the other.

    A mean also shifts when one part of a population merely grows. Then the other keeps pace with the bulk.
    """
    candidates, members = search.candidates, members & search.cells
    rows = np.flatnonzero(unpack(members))
    values, edges = candidates.places[rows], rows.searchsorted(64 * candidates.edges)
    tops, bulk = values.max(axis=0), search.finder.bulk
    found = ~unpack(bulk)[rows, None]

    def sides(above: np.ndarray, below: np.ndarray) -> np.ndarray:
        """Each sample's cells above the cut of every marker, and then below it."""
        both = np.hstack([above, below])
        return np.array([both[start:stop].sum(axis=0) for start, stop in pairwise(edges)])

    def strengths(cuts: np.ndarray) -> np.ndarray:
        """Of the side that changes less and of the other; 0 unless they go opposite ways."""
        above = np.where(cuts < tops, values > cuts, values >= cuts)
        counts, totals = sides(above, ~above), candidates.sizes[:, None]
        if size(bulk & ~members) > _LEAST_BULK * size(search.cells):
            totals = counts + candidates.count_members((bulk & ~members)[None])
        elif size(bulk) > _LEAST_BULK * size(search.cells):
            totals = sides(above & found, ~above & found) + candidates.count_members(bulk[None])
        opposite = (search.weights @ angles(counts, totals)).reshape(2, -1).prod(axis=0) < 0
        scores = search.tested.model.ranking(counts, totals, search.observed).reshape(2, -1)
        return np.sort(scores, axis=0) * opposite

    # A population that also grows or shrinks as a whole shows the move only in a tail.
    weaker, stronger = np.stack(
        list(map(strengths, np.quantile(values[:: 1 + len(values) // 2000], _SPLITS, axis=0))), axis=1
    )
    least = _AGAINST_REGIONS if search.finder.changes_one_way else _LEAST_STATISTIC
    return (weaker > np.maximum(least, _LEAST_BALANCE * stronger)).any(axis=0)
