"""Ranking genes from each sample's summed log expression in a set of cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.design.design import Design
from ammd.cohort.design.maxima import Maxima, largest

_MOST_CHANGED, _MOST_MARKERS = 50, 25
_PERMUTATIONS = 999
_CLEAR = 5  # a statistic worth listing even where the design is too small for significance
_SMALL_COUNT = 0.25  # as for states


class Expression(NamedTuple):
    """Of natural logarithms. The first axis is the samples, and the last the genes."""

    counts: np.ndarray  # of cells; its last axis has length 1
    sums: np.ndarray
    squares: np.ndarray

    @property
    def pooled(self) -> np.ndarray:
        return self.sums.sum(axis=0) / max(self.counts.sum(), 1)

    @property
    def means(self) -> np.ndarray:
        """The pooled mean stands in for a sample with no such cells."""
        return np.where(self.counts > 0, self.sums / np.maximum(self.counts, 1), self.pooled)

    @property
    def variances(self) -> np.ndarray:
        """Among cells. A gene that is hardly ever seen is not credited with less than the median gene's."""
        variances = self.squares.sum(axis=0) / max(self.counts.sum(), 1) - np.square(self.pooled)
        return np.maximum(variances, np.median(variances[variances > 0]) if (variances > 0).any() else 1)


def changed_genes(cells: Expression, design: Design, case: int, rng: np.random.Generator) -> pd.DataFrame:
    """The genes that differ between the groups in these cells, strongest first, indexed by position."""
    usual = max(cells.counts[design.cells_used > 0].mean(), 1)
    values = (cells.sums - cells.counts * cells.pooled) / (cells.counts + _SMALL_COUNT * usual)
    noise = design.noise * design.cells_used[design.cells_used > 0].mean() / usual
    statistic = design.statistic(values, floor=noise * cells.variances)
    relabellings = design.relabellings(_PERMUTATIONS, rng)
    maxima = Maxima.of(relabellings.evaluate(lambda draws: largest(statistic(design.contrasts(draws)))))
    statistics = statistic(design.contrasts(relabellings.observed))[0]
    best = np.argsort(-statistics, kind="stable")[:_MOST_CHANGED]
    best = best[statistics[best] > min(maxima.critical, _CLEAR)]
    changes = design.slopes(cells.means[:, best], case) / np.log(2)
    columns = {"log2_fold_change": changes, "pvalue_adjusted": maxima.pvalues(statistics[best])}
    return pd.DataFrame({"kind": "change", **columns}, best)


def marker_genes(inside: Expression, outside: Expression, subjects: np.ndarray) -> pd.DataFrame:
    """The genes that are higher inside a region than outside, in subject after subject.

    They have no p-value: the region was drawn in the components of these same genes.
    """
    both = (np.minimum(inside.counts, outside.counts) > 0)[:, 0]
    if not both.any():
        return pd.DataFrame()
    gaps = pd.DataFrame((inside.means - outside.means)[both]).groupby(subjects[both]).mean().to_numpy()
    noise = inside.variances * np.mean(1 / inside.counts[both])
    scores = gaps.mean(axis=0) / np.sqrt(gaps.var(axis=0) + noise)
    best = np.argsort(-scores, kind="stable")[:_MOST_MARKERS]
    best = best[scores[best] > 0]
    columns = {
        "log2_fold_change": gaps[:, best].mean(axis=0) / np.log(2),
        "subjects_agreeing": (gaps[:, best] > 0).mean(axis=0),
    }
    return pd.DataFrame({"kind": "marker", **columns}, best)
