"""Where a region's border lies. Many overlapping gates show one change, and their evidence is nearly equal.

The best of them changes with the seed. So they vote, each with a weight that grows with its evidence, and
the region is the gate that overlaps most with the rest. Nothing here decides what is significant.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ammd.cohort.populations.candidates import Candidates
from ammd.cohort.populations.screening import FEWEST_CELLS, REDUNDANT, TestedGates, angles, well_sized
from ammd.geometry.gates.bits import overlaps, pack, size, unpack, weigh_sets
from ammd.geometry.gates.fitting import fit_ball
from ammd.geometry.gates.rules import Ellipsoid, GateSet, Shape
from ammd.geometry.gates.tree import MOST_SIDES

# benchmarks/populations measures what these buy: the precision on planted cells, and the stability.
_SHARPNESS = 2.0  # the log of a gate's weight, for each unit of its statistic
_MOST_RELATIVE = 20  # and for the whole of the best statistic, so that strong findings also have many voters
_SIDE_COST = 0.88  # of the statistic, for each side past two
_VOTE_SHARPNESS, _VOTERS = 16, 48  # for the enrichment, per unit of the best statistic
_CONTENDERS = 250
_OVERLAP_WORDS = 512
_ROUNDS = 2
_STARTS = 2
_MOST_FITTED_COLUMNS = 200
_REACH = 0.15  # a cell with this much of the vote may belong to the region


class Vote(NamedTuple):
    """A region with a soft border: the weighted share of some gates that hold a point."""

    gates: GateSet
    weights: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.weights @ self.gates.contains(points).T.astype(self.weights.dtype)


class Fade(NamedTuple):
    """A region with a soft border: an ellipsoid that fades out over a width, in squared distance."""

    ellipsoid: Ellipsoid
    width: float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return expit((self.ellipsoid.radius**2 - self.ellipsoid.squared_distances(points)) / self.width)


@dataclass(frozen=True, eq=False)
class Border:
    shape: Shape
    members: np.ndarray  # as bits
    score: float  # the ranking statistic, less the cost of the shape's freedom
    n_fitted: int  # how many numbers were fitted beyond the tested gate's
    soft: Vote | Fade
    membership: np.ndarray  # of `soft`, for each bit

    @cached_property
    def reach(self) -> np.ndarray:
        """The cells that may belong to the region, as bits."""
        return self.members | pack(self.membership > _REACH)


@dataclass(frozen=True, eq=False)
class Judge:
    """Scores gates for a change in one direction, once the regions found so far are set aside.

    A gate's new cells are those in no earlier region of its direction. They are set against the bulk: the
    cells that lie in no region, which are taken not to change.
    """

    candidates: Candidates
    tested: TestedGates
    observed: np.ndarray  # the contrasts of the true labels
    weights: np.ndarray  # (K,): the change is their product with the samples' values
    cells: np.ndarray  # the bits of the cells to use
    new: np.ndarray
    bulk: np.ndarray

    def tallies(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The new cells of each set of bits, and the total that they are a share of."""
        count = self.candidates.count_members
        inside = count(members & self.new)
        return inside, inside + self._bulk_sizes - count(members & self.bulk)

    def gate_tallies(self, gates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = self.candidates.count(gates, self.new)
        if np.array_equal(self.new, self.bulk):
            return inside, self._bulk_sizes
        return inside, inside + self._bulk_sizes - self.candidates.count(gates, self.bulk)

    def score(self, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The ranking statistic; negative for a change in the other direction."""
        signs = np.sign(self.weights @ angles(counts, totals))
        return signs * self.tested.model.ranking(counts, totals, self.observed)

    def strength(self, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The same for the test's statistic."""
        signs = np.sign(self.weights @ angles(counts, totals))
        return signs * self.tested.model.statistic(counts, totals, self.tested.statistic)(self.observed)[0]

    @cached_property
    def side_sizes(self) -> np.ndarray:
        """The cells on each side of each cut, and then in all."""
        sides = self.candidates.gates(np.arange(self.candidates.everything + 1)[:, None])
        return self.candidates.totals(sides, self.cells)[0]

    @cached_property
    def _bulk_sizes(self) -> np.ndarray:
        return self.candidates.count_members(self.bulk[None])


def consensus(candidates: Candidates, gates: np.ndarray, scores: np.ndarray) -> tuple[int, float]:
    """The position of the gate that the others' weight overlaps most, and the log of that weight."""
    best = np.argsort(-scores, kind="stable")[:_CONTENDERS]
    members = candidates.members(gates[best])
    stride = max(1, min(members.shape[1] // _OVERLAP_WORDS, int(np.median(size(members))) // 1000))
    sharpness = min(_SHARPNESS, _MOST_RELATIVE / max(scores[best[0]], 1e-6))
    weights = np.exp(sharpness * (scores[best] - scores[best[0]]))
    support = overlaps(np.ascontiguousarray(members[:, ::stride])) @ weights
    return int(best[support.argmax()]), float(np.log(support.max() + 1e-9) + _SHARPNESS * scores[best[0]])


def as_tested(judge: Judge, gates: np.ndarray, scores: np.ndarray, chosen: int) -> Border:
    """The border of one of these gates, softened by the others' votes."""
    candidates, best = judge.candidates, np.argsort(-scores, kind="stable")[:_VOTERS]
    weights = np.exp(_VOTE_SHARPNESS * (scores[best] / max(scores[best[0]], 1e-6) - 1)).astype(np.float32)
    weights /= weights.sum()
    membership = weigh_sets(candidates.members(gates[best]), weights)
    vote = Vote(GateSet(tuple(candidates.shape(gate) for gate in gates[best])), weights)
    gate = gates[chosen]
    return Border(
        candidates.shape(gate), candidates.members(gate), float(scores[best[0]]), 0, vote, membership
    )


def settle_box(judge: Judge, gates: np.ndarray, scores: np.ndarray, start: int, *, deepen: bool) -> Border:
    """Move, add or drop one side at a time, and let all the gates that were tried vote."""
    candidates, gate = judge.candidates, gates[start]
    seed = candidates.members(gate) & judge.new
    tried, tried_scores = gate[None], scores[[start]]
    for _ in range(_ROUNDS):
        moved = _neighbours(judge, gate, deepen)
        found = judge.score(*judge.gate_tallies(moved)) * side_costs(candidates, moved)
        best = np.argsort(-found, kind="stable")[: 2 * _CONTENDERS]
        shared, sizes = candidates.totals(moved[best], seed, judge.cells)
        # It must stay the same population: one gate holds most of the other.
        same = shared >= np.maximum(0.5 * np.minimum(sizes, size(seed)), 0.1 * size(seed))
        best = best[same & mostly_new(judge, moved[best])]
        moved, found = moved[best], found[best]
        tried, tried_scores = np.vstack([tried, moved]), np.concatenate([tried_scores, found])
        distinct = np.unique(np.sort(tried, axis=1) @ len(candidates.bits) ** np.arange(MOST_SIDES), True)[1]
        tried, tried_scores = tried[distinct], tried_scores[distinct]
        chosen = consensus(candidates, tried, tried_scores)[0]
        if np.array_equal(gate, tried[chosen]):
            break
        gate = tried[chosen]
    return replace(as_tested(judge, tried, tried_scores, chosen), shape=_telling_first(judge, gate))


def settle_ball(judge: Judge, border: Border, best: np.ndarray) -> Border:
    """Move a ball to the nearest optimum of the change, from its own middle and from the `best` balls'."""
    candidates, n_columns = judge.candidates, len(judge.candidates.centre)
    if n_columns > _MOST_FITTED_COLUMNS:
        return border
    rows, counts = np.flatnonzero(unpack(judge.new)), candidates.count_members(judge.new[None])[:, 0]
    signal = (judge.weights / np.maximum(counts, 1))[candidates.owners[rows]]
    signal = (signal / signal.std()).astype(np.float32)
    places, membership = candidates.places[rows], border.membership[rows]
    count = max(FEWEST_CELLS, int(membership.sum()))
    owners = list(dict.fromkeys(candidates.balls.owners[best[:, 0] - candidates.everything - 1].tolist()))
    starts = [(membership @ places / membership.sum(), count)]
    starts += [
        (centre, max(FEWEST_CELLS, count // 2)) for centre in candidates.balls.centres[owners[:_STARTS]]
    ]
    for start in starts:
        centre, square, width = fit_ball(places, signal, *start)
        squares = Ellipsoid(centre, np.eye(n_columns), 1).squared_distances(candidates.places)
        members = pack(squares <= square) & candidates.bits[candidates.everything]
        # Each number that is fitted adds about 1 to the square of the statistic by chance.
        score = max(judge.score(*judge.tallies(members[None]))[0], 0)
        score = float(np.sqrt(max(score**2 - n_columns, 0)))
        if score > border.score and well_sized(size(members & judge.cells), size(judge.cells)):
            shape, fading = candidates.ellipsoid(centre, square), expit((square - squares) / width)
            border = Border(shape, members, score, n_columns, Fade(shape, width), fading.astype(np.float32))
    return border


def side_costs(candidates: Candidates, gates: np.ndarray) -> np.ndarray:
    """What each gate's score is multiplied by, so that a further side must earn its place."""
    n_sides = (np.diff(np.sort(gates, axis=1), prepend=-1) > 0).sum(axis=1) - (
        gates == candidates.everything
    ).any(axis=1)
    return _SIDE_COST ** np.maximum(n_sides - 2, 0)


def mostly_new(judge: Judge, gates: np.ndarray) -> np.ndarray:
    """Whether most of each gate's cells lie in no earlier region of its direction."""
    if np.array_equal(judge.new, judge.cells):
        return np.ones(len(gates), bool)
    new, whole = judge.candidates.totals(gates, judge.new, judge.cells)
    return new > 0.7 * whole


def _neighbours(judge: Judge, gate: np.ndarray, deepen: bool) -> np.ndarray:
    """The gates that differ from this one in one side, and in which that side matters."""
    candidates = judge.candidates
    sides = [side for side in gate.tolist() if side != candidates.everything]
    bases = [sides[:index] + sides[index + 1 :] for index in range(len(sides))]
    if len(sides) < (MOST_SIDES if deepen else 2):
        bases.append(sides)
    moved = [candidates.gates([base for base in bases if base])]
    for base in bases:
        gates = np.repeat(candidates.gates([base]), candidates.everything + 1, axis=0)
        gates[:, len(base)] = np.arange(len(gates))
        [sizes] = candidates.totals(gates, judge.cells)
        matters = sizes < REDUNDANT * np.minimum(sizes[-1], judge.side_sizes if base else np.inf)
        moved.append(gates[matters & well_sized(sizes, size(judge.cells))])
    shorter = moved[0]
    moved[0] = shorter[well_sized(candidates.totals(shorter, judge.cells)[0], size(judge.cells))]
    return np.vstack(moved)


def _telling_first(judge: Judge, gate: np.ndarray) -> Shape:
    """The box with its sides in the order of how much its score needs them."""
    candidates = judge.candidates
    sides = gate[gate != candidates.everything]
    without = candidates.gates([np.delete(sides, index).tolist() for index in range(len(sides))])
    return candidates.box(sides[np.argsort(judge.score(*judge.gate_tallies(without)), kind="stable")])
