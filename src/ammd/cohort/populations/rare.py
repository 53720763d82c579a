"""A population so rare that a gate's counts are too few to show it.

The kernel's shares cover every matched cell, and need no floor under their variance. So its rarest places are
tested as well, with a part of the level, and one that is significant becomes a ball.
"""

from __future__ import annotations

import numpy as np

from ammd.cohort.embedding.fitting import SHARES
from ammd.cohort.embedding.kernel import EmbeddedCohort
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.grouptest import node_statistic
from ammd.cohort.populations.borders import Border, Fade
from ammd.cohort.populations.findings import Region
from ammd.cohort.populations.search import RARE_LEVEL, Search
from ammd.geometry.gates.bits import pack
from ammd.kernel.compiled import affinities
from ammd.words import ALPHA

_RARE_CELLS = 200  # a place is rare if it has fewer of the held cells than this
_NEAREST = 2000
_MARGIN = 1.5  # times the squared distance of its farthest cell, since only a few of its cells are at hand
_TRIALS = 5
_SHARPER = 3  # times the fold change of any other finding, of which it could else be a piece or the dilution


def rare_region(search: Search, embedded: EmbeddedCohort, tree: Tree) -> Region | None:
    """The strongest rare place that is significant, and that no region found so far holds."""
    design, shares = search.full_design, embedded.embeddings.matched_means[:, SHARES] @ tree.members.T
    nodes = np.flatnonzero(design.average(shares).mean(axis=0) * search.design.cells_used.sum() < _RARE_CELLS)
    if not len(nodes):
        return None
    statistic = node_statistic(design, embedded, tree.members[nodes], robust=True)
    statistics = statistic(search.observed)[0]
    pvalues = search.maxima_of(statistic).pvalues(statistics) / RARE_LEVEL
    if pvalues.min() > ALPHA:
        return None
    candidates, taken = search.candidates, [region.border.members for region in search.finder.findings]
    others = [
        _fold(search, candidates.count_members(members[None])[:, 0] / candidates.sizes) for members in taken
    ]
    for place in np.argsort(-statistics, kind="stable")[:_TRIALS]:
        if pvalues[place] > ALPHA:
            break
        if others and _fold(search, shares[:, nodes[place]]) < _SHARPER * max(others):
            continue
        up = bool(search.weights @ shares[:, nodes[place]] > 0)
        if border := _ball(search, embedded, tree.members[nodes[place]], up):
            return Region(border, up, search.gate_maxima.statistic_at(pvalues[place]))
    return None


def _fold(search: Search, shares: np.ndarray) -> float:
    """The larger side's mean share over the smaller one's, with one cell added to each."""
    sides = np.maximum([search.weights, -search.weights], 0)
    means = sides @ shares / sides.sum(axis=1) + 1 / search.full_design.cells_used.sum()
    return float(means.max() / means.min())


def _ball(search: Search, embedded: EmbeddedCohort, references: np.ndarray, up: bool) -> Border | None:
    """Around the pooled cells that belong to these references."""
    candidates, points = search.candidates, embedded.pool.points
    guess = candidates.standardise(references @ embedded.kernel.references / references.sum())
    points = points[np.argsort(candidates.ellipsoid(guess, 1).squared_distances(points))[:_NEAREST]]
    own = affinities(embedded.kernel, points)[:, SHARES] @ references > 0.5
    taken = [region for region in search.finder.findings if region.up == up]
    if not own.any() or any(region.border.shape.contains(points[own]).mean() > 0.5 for region in taken):
        return None
    centre = candidates.standardise(points[own].mean(axis=0))
    squares = candidates.ellipsoid(centre, 1).squared_distances(points)
    crowded = np.sort(squares)[min(int(_MARGIN * own.sum()), len(squares) - 1)]
    square = max(min(_MARGIN * squares[own].max() if own.sum() > 2 else np.inf, 0.999 * crowded), 1e-3)
    soft = Fade(candidates.ellipsoid(centre, square), square / 20)
    membership = candidates.padded([soft(cells).astype(np.float32) for cells in candidates.cells])
    return Border(soft.ellipsoid, pack(membership >= 0.5), 0.0, 0, soft, membership)
