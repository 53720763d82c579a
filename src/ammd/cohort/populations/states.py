"""Changes of state: the mean level of each marker within each of many populations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ammd.cohort.design.design import Design
from ammd.cohort.design.studentise import Statistic
from ammd.cohort.populations.candidates import Candidates
from ammd.geometry.gates.bits import size, sum_sets
from ammd.geometry.gates.rules import Box
from ammd.parallel import thread_map

_SHIFTS = 3000  # how many are tested for one contrast
_SCREENED_CELLS = 32_000
_SETS_OF_A_TASK = 48
_FEWEST_POPULATIONS = 12
_FEWEST_CELLS = 4  # in a sample, on average
_POSITIVE_SHARE = 0.28  # of the cells, that count as high in a marker with no valley
_SINGLE_SHARES = 0.02, 0.75
_SMALL_COUNT = 0.25  # a sample's mean is shrunk as if it had this much of the usual count at the pooled mean
_LEAST_VARIANCE = 0.05  # within a population, as a share of the marker's own


class Levels(NamedTuple):
    """Of standardised markers within P populations."""

    values: np.ndarray  # (K, P, d): each sample's mean less the pooled one, shrunk where it has few cells
    variances: np.ndarray  # (P, d): among the cells
    noise: np.ndarray  # (P, d): the part of the variance of `values` that is due to drawing cells


@dataclass(frozen=True, eq=False)
class StateFamily:
    """The populations whose markers are tested."""

    design: Design
    populations: Sequence[Box | str]  # a gate, or the name of the user's type
    members: np.ndarray  # (P, words)
    tested: np.ndarray  # (P, d): false for a marker that defines the population, or is no state marker
    levels: Levels  # of the matched cells
    spread: float  # the usual variance between subjects, as a share of that among cells

    @cached_property
    def floors(self) -> np.ndarray:
        return (self.levels.noise + self.spread * self.levels.variances)[self.tested]

    @cached_property
    def statistic(self) -> Statistic:
        return self.design.statistic(self.levels.values[:, self.tested], floor=self.floors)


def unaided_states(candidates: Candidates, design: Design, classes: Sequence[str]) -> StateFamily:
    """Of populations that one or a few markers define, those whose other markers vary most among samples."""
    defining, shifting = _roles(classes)
    # Fewer cells are enough to choose the populations.
    cheap = replace(
        design, cells_used=np.minimum(design.cells_used, max(_SCREENED_CELLS // len(design.members), 200))
    )
    matched, screened = candidates.first(design.cells_used), candidates.first(cheap.cells_used)
    gates = _populations(candidates, defining, matched)
    [sizes] = candidates.totals(gates, matched)
    gates = gates[(sizes >= _FEWEST_CELLS * np.count_nonzero(design.cells_used)) | (sizes == sizes.max())]
    tested = np.tile(np.append(shifting, False), (len(gates), 1))
    np.put_along_axis(tested, candidates.columns(gates), False, axis=1)
    tested = tested[:, :-1]

    def screen(block: slice) -> np.ndarray:
        levels = _levels(candidates, cheap, candidates.members(gates[block]) & screened)
        variances = cheap.variances(levels.values.reshape(len(levels.values), -1))
        return np.array([variances.reshape(levels.noise.shape), levels.variances, levels.noise])

    variances, within, noise = np.hstack(thread_map(screen, candidates.blocks(len(gates), len(classes))))
    excess = np.where(tested, (variances - noise) / within, 0)
    spread = max(0.0, float(np.median(excess[tested]))) if tested.any() else 0.0
    # Staining varies more for some markers than for others, so each is screened against its own habit.
    habits = np.maximum(np.median(excess, axis=0), spread)
    scores = np.where(tested, variances / (noise + habits * within), 0).max(axis=1)
    scores[(gates == candidates.everything).all(axis=1)] = np.inf
    count = max(_FEWEST_POPULATIONS, int(_SHIFTS * min(1, 3 / design.rank)) // max(1, shifting.sum()))
    kept = np.argsort(-scores, kind="stable")[:count]
    members = candidates.members(gates[kept])
    boxes = [candidates.box(gate) for gate in gates[kept]]
    return StateFamily(
        design, boxes, members, tested[kept], _levels(candidates, design, members & matched), spread
    )


def states_of_types(
    candidates: Candidates, design: Design, classes: Sequence[str], names: Sequence[str], members: np.ndarray
) -> StateFamily:
    """The user's own types, given as bits."""
    matched = members & candidates.first(design.cells_used)
    kept = np.flatnonzero(size(matched) >= np.count_nonzero(design.cells_used))
    levels, tested = _levels(candidates, design, matched[kept]), np.tile(_roles(classes)[1], (len(kept), 1))
    excess = (design.variances(levels.values[:, tested]) - levels.noise[tested]) / levels.variances[tested]
    spread = max(0.0, float(np.median(excess))) if tested.any() else 0.0
    return StateFamily(
        design, [names[index] for index in kept.tolist()], members[kept], tested, levels, spread
    )


def _roles(classes: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Which markers may define a population, and which may shift. One with no class takes what is left."""
    is_type, is_state = np.array(classes) == "type", np.array(classes) == "state"
    return (is_type if is_type.any() else ~is_state), (is_state if is_state.any() else ~is_type)


def _populations(candidates: Candidates, defining: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """All cells, each side of a marker, the cells that are high in two, and the nodes of the gating tree."""
    grid, n_cuts = candidates.grid, len(candidates.grid.cuts)
    shares = candidates.totals(candidates.gates(np.arange(2 * n_cuts)[:, None]), matched)[0] / size(matched)
    usable = grid.paired & defining[grid.columns]
    valleys = np.tile(candidates.valleys, 2)
    sized = ((shares > _SINGLE_SHARES[0]) | valleys) & (shares < _SINGLE_SHARES[1])
    rows: list[tuple[int, ...]] = [
        (),
        *((side,) for side in np.flatnonzero(np.tile(usable, 2) & sized).tolist()),
    ]
    positives = []
    for column in np.unique(grid.columns[usable]):
        cuts = np.flatnonzero(usable & (grid.columns == column))
        misfits = np.abs(shares[cuts] - _POSITIVE_SHARE) - (valleys[cuts] & sized[cuts])
        positives.append(int(cuts[misfits.argmin()]))
    rows += [(first, second) for index, first in enumerate(positives) for second in positives[:index]]
    nodes = candidates.tree.nodes
    rows += [node for node in nodes if len(node) > 1 and defining[candidates.columns(np.array(node))].all()]
    return candidates.gates(rows)


def _levels(candidates: Candidates, design: Design, members: np.ndarray) -> Levels:
    counts = candidates.count_members(members).astype(np.float32)
    parts = thread_map(
        partial(sum_sets, values=candidates.places, edges=candidates.edges),
        np.array_split(members, 1 + len(members) // _SETS_OF_A_TASK),
    )
    sums, squares = (np.concatenate(own, axis=-2) for own in zip(*parts, strict=True))
    totals = np.maximum(counts.sum(axis=0), 1)[:, None]
    means, shares = sums.sum(axis=0) / totals, totals / design.cells_used.sum()
    variances = np.maximum(squares / totals - np.square(means), _LEAST_VARIANCE)
    padded = counts + _SMALL_COUNT * np.outer(np.maximum(design.cells_used, 1), shares).astype(np.float32)
    values = (sums - counts[:, :, None] * means) / padded[:, :, None]
    return Levels(values, variances, design.noise * variances / shares / (1 + _SMALL_COUNT) ** 2)
