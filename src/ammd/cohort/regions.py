"""Regions: nodes of the tree that share out the cells, with names and effects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.atlas import Survey
from ammd.cohort.design import Design
from ammd.cohort.fitting import SHARES
from ammd.cohort.grouptest import Evidence
from ammd.cohort.tree import Tree

ALPHA = 0.05
_CLEARLY_MORE = np.log(2)  # a part of a region is set apart when its fold change is this much further out
_NAMED_MARKERS = 4
_NAMED_LEVEL = 0.6  # in standard deviations


class Regions(NamedTuple):
    table: pd.DataFrame
    members: np.ndarray  # (regions, R)
    profiles: np.ndarray  # (regions, d)


def plain_regions(survey: Survey, tree: Tree) -> Regions:
    """A dozen regions, largest first, for a cohort with no groups."""
    shares = survey.embeddings.means[:, SHARES].mean(axis=0) @ tree.members.T
    nodes = sorted(tree.cut(), key=lambda node: -shares[node])
    return _describe(survey, tree, nodes, {"share": shares})


def tested_regions(
    survey: Survey, tree: Tree, design: Design, evidence: Evidence, case: int, categorical: bool
) -> Regions:
    """Regions that each change as a whole, most significant first.

    Every node was tested and adjusted for, so choosing among them afterwards leaves the p-values valid.
    """
    heads = survey.embeddings.heads[:, SHARES] @ tree.members.T
    columns = _effects(heads, design, case, categorical)
    changes, pvalues = np.log(columns["fold_change"]), evidence.node_pvalues
    found = pvalues <= ALPHA

    def keeps(node: int) -> bool:
        parts = tree.below(node)
        parts = parts[found[parts]]
        if not found[node]:
            return tree.is_plain(node) and not len(parts)
        # The rest of the cells fall together when one population grows, but they are not one population.
        if columns["share"][node] > 0.5 and not tree.is_plain(node):
            return False
        further = changes[parts] * np.sign(changes[node])
        return not ((further < 0) | (further > abs(changes[node]) + _CLEARLY_MORE)).any()

    nodes = tree.cut(keeps)
    nodes.sort(
        key=lambda node: (
            pvalues[node],
            -found[node].item() * abs(changes[node]),
            -evidence.node_statistics[node],
        )
    )
    return _describe(survey, tree, nodes, {"pvalue_adjusted": pvalues, **columns})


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


def _describe(survey: Survey, tree: Tree, nodes: list[int], columns: dict[str, np.ndarray]) -> Regions:
    members, points = tree.members[nodes], survey.sample.points
    sizes = members * (survey.embeddings.means[:, SHARES].mean(axis=0) + 1e-12)
    profiles = sizes / sizes.sum(axis=1, keepdims=True) @ survey.atlas.kernel.references
    levels = (profiles - points.mean(axis=0)) * survey.atlas.kernel.scales
    table = {"name": _names(levels, survey.atlas.markers)} | {
        k: values[nodes] for k, values in columns.items()
    }
    return Regions(pd.DataFrame(table, pd.RangeIndex(1, len(nodes) + 1, name="region")), members, profiles)


def _names(levels: np.ndarray, markers: Sequence[str]) -> list[str]:
    """The markers that stand out most. What a population has says more than what it lacks."""
    names, seen = [], Counter[str]()
    for row in levels:
        strengths = np.where(row > 0, row, -0.75 * row)
        chosen = [j for j in np.argsort(-strengths)[:_NAMED_MARKERS] if abs(row[j]) > _NAMED_LEVEL]
        chosen.sort(key=lambda j: (row[j] < 0, j))
        name = (
            ", ".join(f"{markers[j]} {'high' if row[j] > 0 else 'low'}" for j in chosen)
            or "all markers middling"
        )
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
