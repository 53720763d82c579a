"""From all the candidate gates to those that are tested, and the statistic of a gate's share.

A difference between groups adds to how much a share varies among all samples. So the gates that vary most,
for their size, can be chosen without the labels, and the permutation test over them stays exact.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ammd.cohort.design.design import Design
from ammd.cohort.design.studentise import Statistic
from ammd.cohort.populations.candidates import Candidates
from ammd.parallel import thread_map

FEWEST_CELLS = 8  # in all samples together
LARGEST_SHARE = 0.55  # a larger gate is the bulk, and its complement is the finding
REDUNDANT = 0.9  # a side that keeps this share of the cells of the others adds nothing

_BOXES, _BALLS = 6000, 4000  # how many are tested for one contrast
_TREND_PAIRS = 1000
_PRIOR_WEIGHT, _MOST_PRIOR_FREEDOM = 10, 120  # how many times the subjects the usual variance counts as


def angles(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """The arcsine of the root of a share, whose sampling variance is 1 / (4 n) whatever the share."""
    shares = counts.astype(np.float32)
    shares += 0.25
    shares /= (totals + 0.5).astype(np.float32)
    return np.arcsin(np.sqrt(shares, out=shares), out=shares)


@dataclass(frozen=True, eq=False)
class ShareModel:
    """How much a gate's share usually varies between subjects, given its size."""

    design: Design
    log_shares: np.ndarray
    variances: np.ndarray  # of `angles`, at those shares

    @classmethod
    def fit(cls, design: Design, counts: np.ndarray, totals: np.ndarray) -> ShareModel:
        """From many gates' counts, with shape (K, gates). The labels are not used."""
        noise = design.noise / 4
        if not counts.size:
            return cls(design, np.zeros(1), np.full(1, noise))
        residuals = design.residuals(angles(counts, totals))
        # A strong difference between the groups is the leading component, and must not pass for noise.
        n_leading = min(design.rank, design.freedom // 3)
        leading = np.linalg.eigh(residuals @ residuals.T)[1][:, len(residuals) - n_leading :]
        squares = np.square(residuals).sum(axis=0) - np.square(leading.T @ residuals).sum(axis=0)
        variances = squares / (design.freedom * design.loadings.shape[1] - n_leading)
        log_shares = _log_shares(counts, totals)
        bins = np.array_split(np.argsort(log_shares), np.clip(len(variances) // 50, 1, 12))
        medians = np.array([(np.median(log_shares[rows]), np.median(variances[rows])) for rows in bins])
        return cls(design, medians[:, 0], np.maximum(medians[:, 1], noise))

    def usual(self, counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """A share of only some of the cells has more noise."""
        fewer = np.maximum(self.design.cells_used.sum() / np.maximum(totals.sum(axis=0), 1) - 1, 0)
        return self.at(_log_shares(counts, totals)) + fewer * self.design.noise / 4

    def at(self, log_shares: np.ndarray) -> np.ndarray:
        return np.interp(log_shares, self.log_shares, self.variances)

    def statistic(self, counts: np.ndarray, totals: np.ndarray, like: Statistic | None = None) -> Statistic:
        """What is tested. A gate's variance is its own or the usual one, whichever is larger."""
        return self.design.statistic(angles(counts, totals), floor=self.usual(counts, totals), like=like)

    def ranking(self, counts: np.ndarray, totals: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """What chooses among overlapping gates: a statistic whose variance leans on the usual one.

        It leans geometrically. A population that some subjects lack has many times the usual variance, and
        would else lose to a wider gate that all of them have.
        """
        design, values = self.design, angles(counts, totals)
        if not values.size:
            return np.empty(0)
        residuals = design.residuals(values).reshape(-1, observed.shape[2], values.shape[1])
        explained = np.square(observed[0] @ residuals).sum(axis=(0, 1))
        left = np.einsum("muf,muf->f", residuals, residuals) - explained
        freedom = len(residuals) * (design.freedom - design.rank)
        weight = freedom / (freedom + min(_PRIOR_WEIGHT * freedom, _MOST_PRIOR_FREEDOM))
        variances = np.maximum(left / freedom, design.noise / 4) ** weight * self.usual(counts, totals) ** (
            1 - weight
        )
        return np.sqrt(explained / (len(residuals) * design.rank) / variances)


class TestedGates(NamedTuple):
    gates: np.ndarray  # (G, 4): the boxes, and then the balls
    n_boxes: int
    model: ShareModel
    statistic: Statistic
    counts: np.ndarray  # (K, G), of the matched cells


def screen_gates(candidates: Candidates, design: Design) -> TestedGates:
    """`design.cells_used` must count only cells that `candidates` holds."""
    matched, totals = candidates.first(design.cells_used), design.cells_used[:, None]
    singles = candidates.gates(np.arange(candidates.everything)[:, None])
    always, balls = np.vstack([singles, candidates.gates(candidates.tree.nodes)]), candidates.ball_gates()
    always_counts, ball_counts = candidates.count(always, matched), candidates.count(balls, matched)
    sized = well_sized(always_counts.sum(axis=0), totals.sum())
    single_counts, always = always_counts[:, : len(singles)], always[sized]
    sized = well_sized(ball_counts.sum(axis=0), totals.sum())
    balls, ball_counts = balls[sized], ball_counts[:, sized]

    pairs = candidates.grid.pairs.T
    quadrants_of = partial(
        _quadrants, candidates, np.ascontiguousarray(single_counts.T), matched, totals.sum()
    )
    examples = quadrants_of(pairs[np.random.default_rng(0).permutation(len(pairs))[:_TREND_PAIRS]])[1]
    model = ShareModel.fit(design, np.hstack([examples, ball_counts[:, ::4]]), totals)
    residuals = design.residuals(np.eye(len(totals))).astype(np.float32)

    def dispersion(counts: np.ndarray) -> np.ndarray:
        values = residuals @ angles(counts, totals)
        return np.einsum("uf,uf->f", values, values) / model.usual(counts, totals)

    def screen(block: slice) -> tuple[np.ndarray, np.ndarray]:
        sides, counts = quadrants_of(pairs[block])
        return sides, dispersion(counts)

    sides, scores = zip(*thread_map(screen, candidates.blocks(len(pairs))), strict=True)
    # The work of a test grows with its contrasts.
    part = max(0.05, min(1, 3 / design.rank))
    quadrants = np.vstack(sides)
    quadrants = quadrants[_spread_over_slices(candidates, quadrants, np.concatenate(scores), part * _BOXES)]
    # Nearly all balls are tested, since a rare population adds little to the variance among many samples.
    kept = np.argsort(-dispersion(ball_counts), kind="stable")[: int(part * _BALLS)]
    boxes = np.vstack([always, candidates.gates(quadrants)])
    counts = np.hstack([candidates.count(boxes, matched), ball_counts[:, kept]])
    gates = np.vstack([boxes, balls[kept]])
    return TestedGates(gates, len(boxes), model, model.statistic(counts, totals), counts)


def _quadrants(
    candidates: Candidates, singles: np.ndarray, matched: np.ndarray, total: int, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sides and the counts of the quadrants that are worth a test. `singles` has a row for each side."""
    n_cuts, (first, second) = len(candidates.grid.cuts), pairs.T
    both = candidates.count(candidates.gates(pairs), matched).T
    only_second = singles[second] - both
    counts = np.vstack([both, singles[first] - both, only_second, singles[first + n_cuts] - only_second])
    sides = np.vstack([pairs + n_cuts * np.array(below) for below in product((0, 1), repeat=2)])
    sizes, alone = counts.sum(axis=1), singles.sum(axis=1)[sides]
    kept = well_sized(sizes, total) & (sizes < REDUNDANT * np.minimum(alone[:, 0], alone[:, 1]))
    return sides[kept], counts[kept].T


def _spread_over_slices(
    candidates: Candidates, sides: np.ndarray, scores: np.ndarray, count: float
) -> np.ndarray:
    """About `count` quadrants: the highest scores of all, and the highest few in each 2-D slice."""
    if len(scores) <= count:
        return np.arange(len(scores))
    slices = candidates.columns(sides) @ [len(candidates.centre), 1]
    order = np.argsort(slices + 1 / (2 + scores))
    starts = np.flatnonzero(np.diff(slices[order], prepend=-1))
    ranks = np.arange(len(order)) - np.repeat(starts, np.diff(starts, append=len(order)))
    best = np.argpartition(-scores, int(count // 2))[: int(count // 2)]
    return np.union1d(order[ranks < max(1, count // 2 // len(starts))], best)


def well_sized(sizes: np.ndarray, total: int | np.ndarray) -> np.ndarray:
    return (sizes >= FEWEST_CELLS) & (sizes <= LARGEST_SHARE * total)


def _log_shares(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.log((counts.sum(axis=0) + 0.5) / (totals.sum(axis=0) + 1))
