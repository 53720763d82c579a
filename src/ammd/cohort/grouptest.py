"""The test of the groups: broad and focal statistics, fused under one set of relabellings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ammd.cohort.design import Design
from ammd.cohort.fitting import SHARES
from ammd.cohort.kernel import EmbeddedCohort
from ammd.cohort.tree import Tree
from ammd.stats.permutation import adjusted_pvalues, pvalue

_PRIOR_FREEDOM = 8  # how many subjects the trend of the variances counts as
_RIDGE = 0.1  # as a share of the largest eigenvalue
_TEMPER = 0.45
_HANDICAPS = np.array(
    [0.4, 0.4, 0, 0.9]
)  # of the fused scores, in standard deviations: maxima have long tails
_FUSED = len(_HANDICAPS)
_TINY = 1e-12

OfContrasts = Callable[[np.ndarray], np.ndarray]  # of shape (B, rank, U)


class Evidence(NamedTuple):
    statistics: np.ndarray  # (relabellings,), the observed one first
    pvalue: float
    smallest_pvalue: float
    enumerated: bool
    effect_size: float
    node_pvalues: np.ndarray  # (nodes,), family-wise


def weigh_evidence(
    design: Design, survey: EmbeddedCohort, tree: Tree, n_permutations: int, rng: np.random.Generator
) -> Evidence:
    relabellings, score = design.relabellings(n_permutations, rng), _scorer(design, survey, tree)
    matched_means = survey.embeddings.matched_means
    table = relabellings.evaluate(lambda draws: score(design.contrasts(draws)))
    statistics = _fuse(table[:, :_FUSED], table[:, :_FUSED])
    return Evidence(
        statistics,
        pvalue(statistics, tolerance=1e-4),
        design.smallest_pvalue(relabellings),
        relabellings.enumerated,
        design.effect_size((matched_means * np.sqrt(survey.atlas.weights)).reshape(len(matched_means), -1)),
        adjusted_pvalues(table[:, _FUSED:], tolerance=1e-4),
    )


def fixed_statistic(design: Design, survey: EmbeddedCohort, tree: Tree, draws: np.ndarray) -> OfContrasts:
    """The test's statistic for any contrasts, with its scores standardised over these relabellings."""
    score = _scorer(design, survey, tree)
    usual = score(design.contrasts(draws))[:, :_FUSED]
    return lambda contrasts: _fuse(score(contrasts)[:, :_FUSED], usual)


def _scorer(design: Design, survey: EmbeddedCohort, tree: Tree) -> OfContrasts:
    """Gives the scores that are fused, then each node's statistic."""
    matched_means, windows = survey.embeddings.matched_means, tree.windows
    shares = matched_means[:, SHARES] @ windows.T
    roots = np.sqrt(shares)
    prior = _prior_variances(design, survey, windows, shares, design.variances(roots))
    of_nodes = design.statistic(roots, prior=prior, prior_freedom=_PRIOR_FREEDOM)
    leaves = roots[:, : matched_means.shape[2]]
    _, sizes, axes = np.linalg.svd(design.residuals(leaves), full_matrices=False)
    of_components, weights = (
        design.statistic(leaves @ axes.T),
        sizes**2 / (sizes**2 + _RIDGE * sizes[0] ** 2 + _TINY),
    )
    of_levels = design.statistic(matched_means[:, SHARES] @ tree.places)
    freedom = design.freedom + _PRIOR_FREEDOM

    def score(contrasts: np.ndarray) -> np.ndarray:
        local, squares = of_nodes(contrasts), np.square(of_components(contrasts))
        # Near the log Bayes factor for "one node differs", so that many weak nodes add up too.
        odds = _TEMPER * freedom * np.log1p(np.square(local) * design.rank / freedom)
        largest = odds.max(axis=1)
        focal = largest + np.log(np.exp(odds - largest[:, None]).sum(axis=1))
        broad = squares / (squares + design.freedom) @ weights
        fused = [np.sqrt(focal), local.max(axis=1), np.cbrt(broad), of_levels(contrasts).max(axis=1)]
        return np.column_stack([*fused, local[:, : len(tree.members)]])

    return score


def _prior_variances(
    design: Design, survey: EmbeddedCohort, windows: np.ndarray, shares: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """What each node's variance would be, from the sampling of cells and a spread that follows its size."""
    products = windows @ survey.moments
    means, squares = products.sum(axis=1), (products * windows).sum(axis=1)
    sizes = design.average(design.cells_used[:, None])[:, 0] * [len(samples) for samples in design.members]
    noise = np.maximum(squares / (means + _TINY) - means, 0.02) / 4 * np.mean(design.precisions / sizes)
    spread = design.average(shares).mean(axis=0)
    spread = np.maximum(spread * (1 - spread), _TINY)
    return noise + spread * max(0, np.median((variances - noise) / spread))


def _fuse(scores: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The soft maximum of the scores, each standardised over all relabellings, the observed one included."""
    z = (scores - usual.mean(axis=0)) / (usual.std(axis=0) + 1e-4)
    return np.logaddexp.reduce(2 * (z - _HANDICAPS), axis=1) / 2
