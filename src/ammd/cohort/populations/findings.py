"""From many significant gates to a few distinct findings, taken one after another.

Each finding's cells are set aside before the next is sought, so neither its pieces nor the dilution that it
causes are reported again. benchmarks/populations measures the effect of the constants here.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.cohort.populations import borders
from ammd.cohort.populations.borders import Border, Judge
from ammd.cohort.populations.screening import angles
from ammd.geometry.gates.bits import size, unpack
from ammd.geometry.gates.rules import Box, Shape
from ammd.parallel import thread_map

if TYPE_CHECKING:
    from ammd.cohort.populations.search import Search

_MOST_FINDINGS, _MOST_DILUTED = 10, 2
_FEWEST_ROWS, _LEAD_GATES = 4, 1500  # leads fill the table up to so many rows, from so many gates
_LEAST_BULK = 0.15  # of the cells; with fewer left, there is nothing to judge a change against
_IN_THE_BULK = 0.9  # of the cells of a diluted gate

# Which gates speak for one finding.
_VOTING = 0.6  # of the critical value, from which a gate votes on the border
_SAME_FINDING = 0.3  # as a Jaccard index
_HELD, _WIDEST = (
    0.7,
    10,
)  # a gate lies around another if it holds so much of it, and is at most so much larger
_PLAUSIBLE, _Z = 3.0, 1.96  # how far short of the best score the true gate may fall; a 95% interval

# Thresholds are easier to read, to sort on and to find again than a ball, be it as tested or fitted.
_BALL_HANDICAP, _FITTED_HANDICAP = 0.85, 0.75
_CLOSE = 0.6  # of the chosen gate's score, from which a gate of the other shape gets a trial

# The part of its statistic that a change keeps, once other changes are set aside.
_MOSTLY_DILUTION = 0.4  # below this it is dilution, even if what is left is significant
_EXPLAINED, _STANDS = 0.5, 0.7

# Choosing between two opposite changes.
_TIE = 0.88  # of the stronger one's support
_CLEARLY_LARGER = 2.5  # times the other's log fold change
_CAUSE = 0.8  # of the score of its dilution, that a cause must have


class Region(NamedTuple):
    border: Border
    up: bool
    statistic: float  # of the tested gate that it was found by, and that its p-value belongs to
    farthest: float = 1.0  # fold change, up or down, that a gate with nearly as much evidence allows
    diluted: bool = False
    piece: bool = False  # of an earlier region, whose border missed these cells


class Finder:
    def __init__(self, search: Search) -> None:
        self.search, self.candidates, self.tested = search, search.candidates, search.tested
        self.cells, self.critical = search.cells, search.gate_maxima.critical
        counts, totals = self.tested.counts, search.design.cells_used[:, None]
        self._rising = search.weights @ angles(counts, totals) > 0
        rankings = self.tested.model.ranking(counts, totals, search.observed)
        self._promise = np.maximum(search.statistics, rankings)

    @cached_property
    def regions(self) -> list[Region]:
        """The findings, then the changes that these explain, then leads."""
        found, leads = self.findings, list[Region]()
        while len(found + leads) < _FEWEST_ROWS and (region := self._next(found + leads, significant=False)):
            leads.append(region)
        if not found and not leads:  # too few cells for any gate
            everything = borders.as_tested(self._judge([], True), self.candidates.gates([()]), np.zeros(1), 0)
            return [Region(everything, True, 0.0)]
        return [region for region in (*found, *self._diluted(found), *leads) if not region.piece]

    @cached_property
    def bulk(self) -> np.ndarray:
        """The bits of the cells that lie in no finding."""
        return self._judge(self.findings, True).bulk

    @property
    def changes_one_way(self) -> bool:
        """Whether there are findings, and all have one direction."""
        return len({region.up for region in self.findings}) == 1

    @cached_property
    def findings(self) -> list[Region]:
        found: list[Region] = []
        while len(found) < _MOST_FINDINGS and (region := self._next(found, significant=True)):
            found.append(region)
        return found

    def _judge(self, earlier: list[Region], up: bool) -> Judge:
        new, bulk = self.cells.copy(), self.cells.copy()
        for region in earlier:
            reach = region.border.reach
            bulk &= ~reach
            if region.up == up:
                new &= ~reach
        weights = self.search.weights if up else -self.search.weights
        return Judge(self.candidates, self.tested, self.search.observed, weights, self.cells, new, bulk)

    def _next(self, earlier: list[Region], *, significant: bool) -> Region | None:
        """The strongest change that the earlier regions leave, or None."""
        starts = thread_map(lambda up: self._start(earlier, up, significant), (True, False))
        options = [start for start in starts if start]
        if not options:
            return None
        start, *others = sorted(options, key=lambda start: -start.support)
        if others and self._follows_from(start, others[0], earlier):
            start = others[0]
        elif significant and not others and (cause := self._cause(start, earlier)):
            start = cause
        settled = significant or not earlier
        border = self._settle(start, significant) if settled else start.border
        farthest = start.farthest_fold(border) if significant and self.search.design.rank == 1 else 1.0
        return Region(
            border, start.up, start.statistic, farthest, piece=self._is_piece(border, start, earlier)
        )

    def _is_piece(self, border: Border, start: _Start, earlier: list[Region]) -> bool:
        """Whether a region only extends an earlier one of its direction."""
        members, judge = border.members[None], self._judge([], start.up)
        for region in earlier:
            if region.up != start.up:
                continue
            # The same sides of the same markers, or a gate that owes most of its change to the earlier cells.
            if (sides := _open_sides(border.shape)) and sides == _open_sides(region.border.shape):
                return True
            shared = members & region.border.members & self.cells
            counts = self.candidates.count_members(np.vstack([members, shared]))
            changes = judge.weights @ (counts / self.candidates.sizes[:, None])
            if changes[1] > _EXPLAINED * changes[0] > 0:
                return True
        return False

    def _start(self, earlier: list[Region], up: bool, significant: bool) -> _Start | None:
        """The tested gate on which those that change in one direction agree, with its evidence."""
        judge, critical, promise = self._judge(earlier, up), self.critical, self._promise
        if size(judge.bulk) < _LEAST_BULK * size(self.cells):
            return None
        rows = np.flatnonzero((self._rising == up) & (promise > (_VOTING * critical if significant else 0)))
        if significant:
            rows = rows[borders.mostly_new(judge, self.tested.gates[rows])]
        else:
            rows = self._first_new(judge, rows[np.argsort(-promise[rows], kind="stable")])
        if not len(rows):
            return None
        gates, statistics = self.tested.gates[rows], self.search.statistics[rows]
        tallies = judge.gate_tallies(gates)
        if earlier:
            left = judge.strength(*tallies)
            left = np.where(left > _MOSTLY_DILUTION * statistics, left, np.minimum(left, critical))
            statistics = np.minimum(statistics, left)
        if significant and statistics.max() <= critical:
            return None
        scores = judge.score(*tallies) * borders.side_costs(self.candidates, gates)
        handicapped = scores * np.where(self.candidates.is_ball(gates), _BALL_HANDICAP, 1)
        chosen, support = borders.consensus(self.candidates, gates, handicapped)
        alike, around, touching = self._overlaps(gates, gates[chosen])
        if significant and statistics[alike | around].max() <= critical:
            sure = np.flatnonzero(statistics > critical)
            position, support = borders.consensus(self.candidates, gates[sure], handicapped[sure])
            chosen = sure[position]
            alike, around, touching = self._overlaps(gates, gates[chosen])
        if scores[chosen] <= 0:
            return None
        statistic = statistics[alike].max()
        if not significant:
            statistic = min(statistic, critical)
        elif statistic <= critical:
            statistic = statistics[around].max()
        return _Start(judge, up, gates, scores, chosen, alike, touching, float(statistic), support)

    def _first_new(self, judge: Judge, rows: np.ndarray) -> np.ndarray:
        """The first of these tested gates that are mostly new. The rest need not be counted."""
        new = rows[:0]
        while len(rows) and (missing := _LEAD_GATES - len(new)) > 0:
            batch, rows = np.split(rows, [missing + _LEAD_GATES // 10])
            new = np.append(new, batch[borders.mostly_new(judge, self.tested.gates[batch])])
        return new[:_LEAD_GATES]

    def _overlaps(self, gates: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which gates hold much the same cells as another, which lie around it, and which touch it at all."""
        members = self.candidates.members(other) & self.cells
        shared, sizes = self.candidates.totals(gates, members, self.cells)
        own = size(members)
        alike = shared >= _SAME_FINDING * (sizes + own - shared)
        around = (shared >= _HELD * own) & (_WIDEST * shared >= sizes)
        return alike, around, shared >= _SAME_FINDING * np.minimum(sizes, own)

    def _follows_from(self, first: _Start, second: _Start, earlier: list[Region]) -> bool:
        """Whether the stronger change should come after the opposite one, whose dilution it may be."""
        kept = self._kept(first, second, earlier), self._kept(second, first, earlier)
        if min(kept) < _EXPLAINED and max(kept) > _STANDS:
            return kept[0] < kept[1]
        folds, tied = (first.log_fold, second.log_fold), second.support > _TIE * first.support
        # Where each explains the other, or neither is stronger, a large fold change is the likelier cause.
        if (tied or kept[0] < _EXPLAINED) and max(folds) > _CLEARLY_LARGER * min(folds):
            return folds[1] > folds[0]
        # Else it is the more compact population: one changes more often than several do, all alike.
        return tied and second.spread < first.spread

    def _cause(self, start: _Start, earlier: list[Region]) -> _Start | None:
        """The opposite change, if this is its dilution, and it missed the level only by varying more."""
        other = self._start(earlier, not start.up, significant=False)
        if other is None or other.score < _CAUSE * start.score:
            return None
        if (
            other.log_fold < _CLEARLY_LARGER * start.log_fold
            or self._kept(start, other, earlier) > _EXPLAINED
        ):
            return None
        return replace(other, statistic=start.statistic)

    def _kept(self, start: _Start, other: _Start, earlier: list[Region]) -> float:
        """The part of its score that a change keeps once another is set aside."""
        judge = self._judge([*earlier, Region(other.border, other.up, other.statistic)], start.up)
        return float(judge.score(*judge.tallies(start.border.members[None]))[0] / start.score)

    def _settle(self, start: _Start, significant: bool) -> Border:
        """The better of a box and a ball, each moved to where the change is clearest."""
        judge, candidates = self._lead_by_group(start), self.candidates
        is_ball, options = candidates.is_ball(start.gates), []
        close = start.scores > _CLOSE * start.score
        if len(rows := np.flatnonzero(~is_ball & start.alike & close)):
            gates, scores = start.gates[rows], start.scores[rows]
            chosen = borders.consensus(candidates, gates, scores)[0]
            options.append(borders.settle_box(judge, gates, scores, chosen, deepen=significant))
        if len(rows := np.flatnonzero(is_ball & close & (start.touching | is_ball[start.chosen]))):
            gates, scores = start.gates[rows], start.scores[rows]
            ball = borders.as_tested(judge, gates, scores, borders.consensus(candidates, gates, scores)[0])
            options.append(
                borders.settle_ball(judge, ball, gates[np.argsort(-scores)]) if significant else ball
            )
        best = max(options, key=lambda border: border.score)
        if isinstance(best.shape, Box) or _FITTED_HANDICAP * best.score > options[0].score:
            return best
        # The box is nearly as good and is easier to use, but the enrichment may as well follow the ball.
        return replace(options[0], soft=best.soft, membership=best.membership)

    def _lead_by_group(self, start: _Start) -> Judge:
        """Among several groups, the border is drawn for the one that stands out most, case or not."""
        if self.search.design.rank == 1:
            return start.judge
        values = angles(*start.judge.gate_tallies(start.gates[[start.chosen]]))[:, 0]
        changes = self._group_weights @ values
        leading = np.abs(changes).argmax()
        return replace(start.judge, weights=np.sign(changes[leading]) * self._group_weights[leading])

    @cached_property
    def _group_weights(self) -> np.ndarray:
        groups, identity = np.flatnonzero(self.search.design.comparable()), np.eye(len(self.candidates.cells))
        weights = np.array([self.search.design.slopes(identity, group) for group in groups.tolist()])
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)

    def _diluted(self, found: list[Region]) -> Iterator[Region]:
        """Populations whose share changes significantly, but only as the whole bulk's does."""
        if not found:
            return
        candidates, critical = self.candidates, self.critical
        judges = {up: self._judge(found, up) for up in (True, False)}
        free = judges[True].bulk
        rows = np.flatnonzero(self.search.statistics[: self.tested.n_boxes] > critical)
        for _ in range(_MOST_DILUTED):
            gates = self.tested.gates[rows]
            inside, whole = candidates.totals(gates, free, self.cells)
            rows = rows[inside > _IN_THE_BULK * whole]
            if not len(rows):
                return
            row = rows[self.search.statistics[rows].argmax()]
            up, gate, statistic = (
                bool(self._rising[row]),
                self.tested.gates[[row]],
                self.search.statistics[[row]],
            )
            border = borders.as_tested(judges[up], gate, statistic, 0)
            if is_diluted(statistic, judges[up].strength(*judges[up].gate_tallies(gate)), critical)[0]:
                yield Region(border, up, float(statistic[0]), diluted=True)
            free = free & ~border.members


def is_diluted(statistics: np.ndarray, left: np.ndarray, critical: float) -> np.ndarray:
    """Whether significant changes lose most of their statistic when they are set against the bulk."""
    most = np.maximum(_MOSTLY_DILUTION * statistics, np.minimum(critical, _EXPLAINED * statistics))
    return (statistics > critical) & (left <= most)


def _open_sides(shape: Shape) -> set[tuple[int, bool, bool]]:
    """Each column of a box, with whether it is open below and above."""
    sides = shape.sides() if isinstance(shape, Box) else []
    return {(column, low == -np.inf, high == np.inf) for column, low, high in sides}


@dataclass(frozen=True, eq=False)
class _Start:
    """The tested gates that could be the next region in one direction, and the one that they agree on."""

    judge: Judge
    up: bool
    gates: np.ndarray
    scores: np.ndarray
    chosen: int
    alike: np.ndarray  # whether each gate holds much the same cells as the chosen one
    touching: np.ndarray  # or lies largely in it or around it
    statistic: float
    support: float  # the log of the weight of the gates that agree

    @property
    def score(self) -> float:
        return float(self.scores[self.chosen])

    @cached_property
    def border(self) -> Border:
        rows = np.flatnonzero(self.alike)
        chosen = int(rows.searchsorted(self.chosen))
        return borders.as_tested(self.judge, self.gates[rows], self.scores[rows], chosen)

    @property
    def log_fold(self) -> float:
        """About the size of the log of its fold change."""
        counts, totals = self.judge.tallies(self.border.members[None])
        shares, weights = (counts / np.maximum(totals, 1))[:, 0], self.judge.weights
        return float(abs(weights @ shares) / (np.abs(weights) @ shares + 1e-12))

    def farthest_fold(self, border: Border) -> float:
        """The far end of the 95% intervals of all the gates that might be the true one.

        A border that is too wide takes in unchanged cells, and so understates the population's change.
        """
        rows = np.flatnonzero(self.touching & (self.scores > max(border.score - _PLAUSIBLE, 2)))
        if not len(rows):
            return 1.0
        values, weights = angles(*self.judge.gate_tallies(self.gates[rows])), self.judge.weights
        middles, halves = np.abs(weights) @ values / np.abs(weights).sum(), np.abs(weights @ values) / 2
        halves *= 1 + _Z / self.scores[rows]
        ends = np.sin(np.clip([middles + halves, middles - halves], 1e-6, np.pi / 2))
        return float(np.square(ends[0] / ends[1]).max())

    @property
    def spread(self) -> float:
        return float(self.judge.candidates.places[unpack(self.border.members)].var(axis=0).sum())
