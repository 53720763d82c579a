"""Regions: nodes of the tree that share out the cells, with names and effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.design import Design
from ammd.cohort.fitting import SHARES
from ammd.cohort.grouptest import Evidence
from ammd.cohort.kernel import EmbeddedCohort
from ammd.cohort.tree import Tree

ALPHA = 0.05
_MOST_REGIONS = 30
_CLEARLY_MORE = 1.15  # the parts of a region are set apart when they show this much more change than it does
_LEAST_COST = 0.002  # of one more region, as a share of the largest change
_NAMED_MARKERS = 4
_NAMED_LEVEL = 0.6  # in standard deviations


class Regions(NamedTuple):
    table: pd.DataFrame
    members: np.ndarray  # (regions, R)
    profiles: np.ndarray  # (regions, d)


def plain_regions(survey: EmbeddedCohort, tree: Tree) -> Regions:
    """A dozen regions, largest first, for a cohort with no groups."""
    shares = survey.embeddings.means[:, SHARES].mean(axis=0) @ tree.members.T
    nodes = sorted(tree.cut(), key=lambda node: -shares[node])
    return _describe(survey, tree, nodes, {"share": shares})


def tested_regions(
    survey: EmbeddedCohort, tree: Tree, design: Design, evidence: Evidence, case: int, categorical: bool
) -> Regions:
    """Regions that each change as a whole, most significant first.

    Every node was tested and adjusted for, so choosing among them afterwards leaves the p-values valid.
    """
    matched_means = survey.embeddings.matched_means[:, SHARES] @ tree.members.T
    columns = _effects(matched_means, design, case, categorical)
    # Hellinger's distance, which parts of a region add to only if they change differently.
    changes = np.square(np.sqrt(columns["share_case"]) - np.sqrt(columns["share_rest"]))
    pvalues = evidence.node_pvalues
    found = np.where(pvalues <= ALPHA, changes, 0)
    cost = _LEAST_COST * found.max()
    while len(nodes := _prune(tree, found, columns["share"], cost)) > _MOST_REGIONS:
        cost *= 1.2
    nodes.sort(key=lambda node: (pvalues[node], -abs(columns["effect_size"][node])))
    return _describe(survey, tree, nodes, {"pvalue_adjusted": pvalues, **columns})


def _prune(tree: Tree, changes: np.ndarray, shares: np.ndarray, cost: float) -> list[int]:
    """The regions that show the most change, less a cost for each."""
    worth, whole = changes.copy(), np.ones(len(changes), bool)
    for node, children in enumerate(tree.children.tolist(), tree.members.shape[1]):
        apart = worth[children].sum() - (cost if tree.is_plain(node) else 0)
        # The rest of the cells fall together when one population grows, but they are not one population.
        mixed = not tree.is_plain(node) and (changes[node] == 0 or shares[node] > 0.5 or tree.is_split(node))
        if mixed or apart > _CLEARLY_MORE * changes[node]:
            worth[node], whole[node] = apart, False
    return tree.cut(whole.item)


def _effects(shares: np.ndarray, design: Design, case: int, categorical: bool) -> dict[str, np.ndarray]:
    """Each node's shares in the two groups, as they would be in a like mix of batches and covariates."""
    slopes, means = design.slopes(shares, case), np.average(design.average(shares), 0, design.precisions)
    middle = np.average(design.average(design.outcome)[:, case], 0, design.precisions) if categorical else 0.5
    high, low = np.clip([means + (1 - middle) * slopes, means - middle * slopes], 0, 1)
    one_cell = len(design.members) ** -0.5 / np.median(design.cells_used[design.cells_used > 0])
    roots = np.sqrt(shares)
    steps = design.slopes(roots, case)
    left = design.residuals(roots) - design.residuals(design.outcome[:, [case]]) * steps
    spreads = np.sqrt(np.square(left).sum(axis=0) / (design.freedom - 1) / design.precisions.mean())
    return {
        "direction": np.where(slopes > 0, "up", "down"),
        "fold_change": (high + one_cell) / (low + one_cell),
        "effect_size": steps / (spreads + 1e-6),
        "share": means,
        "share_case": high,
        "share_rest": low,
    }


def _describe(
    survey: EmbeddedCohort, tree: Tree, nodes: list[int], columns: dict[str, np.ndarray]
) -> Regions:
    members, points = tree.members[nodes], survey.sample.points
    sizes = members * (survey.embeddings.means[:, SHARES].mean(axis=0) + 1e-12)
    profiles = sizes / sizes.sum(axis=1, keepdims=True) @ survey.atlas.kernel.references
    levels = (profiles - points.mean(axis=0)) * survey.atlas.kernel.scales
    table = {"name": _names(levels, survey.atlas.markers)} | {
        k: values[nodes] for k, values in columns.items()
    }
    return Regions(pd.DataFrame(table, pd.RangeIndex(1, len(nodes) + 1, name="region")), members, profiles)


def _names(levels: np.ndarray, markers: Sequence[str]) -> list[str]:
    """The markers that stand out most. Namesakes also get the marker in which they differ most."""
    plain = np.array([_name(row, markers) for row in levels])
    names, seen = [], Counter[str]()
    for name, row in zip(plain.tolist(), levels, strict=True):
        if (namesakes := plain == name).sum() > 1:
            gaps = row - levels[namesakes].mean(axis=0)
            marker = np.abs(gaps).argmax()
            if marker in _telling(row):
                name += f" ({markers[marker]} {'more' if gaps[marker] * row[marker] > 0 else 'less'} so)"
            else:
                name += f" ({'more' if gaps[marker] > 0 else 'less'} {markers[marker]})"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _name(levels: np.ndarray, markers: Sequence[str]) -> str:
    words = [f"{markers[j]} {'high' if levels[j] > 0 else 'low'}" for j in _telling(levels)]
    return ", ".join(words) or "all markers middling"


def _telling(levels: np.ndarray) -> list[int]:
    # What a population has says more than what it lacks.
    strengths = np.where(levels > 0, levels, -0.75 * levels)
    chosen = [j for j in np.argsort(-strengths)[:_NAMED_MARKERS] if abs(levels[j]) > _NAMED_LEVEL]
    return sorted(chosen, key=lambda j: (levels[j] < 0, j))
