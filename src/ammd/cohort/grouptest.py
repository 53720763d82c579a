"""The test of the groups: scores of the kernel and of the gates, fused under one set of relabellings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ammd.cohort.design.design import Design
from ammd.cohort.design.studentise import Statistic
from ammd.cohort.embedding.fitting import SHARES
from ammd.cohort.embedding.kernel import EmbeddedCohort
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.populations.search import Search
from ammd.stats.fusion import Fusion
from ammd.stats.permutation import pvalue

# How likely each score is to be the one that finds a difference. The last three are `Search.scores`.
WEIGHTS = {"focal": 2, "broad": 1, "shift": 0.5, "boxes": 1.5, "balls": 1.5, "states": 1}

_PRIOR_FREEDOM = 8  # how many subjects the trend of the variances counts as
_RIDGE = 0.1  # as a share of the largest eigenvalue
_TEMPER = 0.45
_TINY = 1e-12

OfContrasts = Callable[[np.ndarray], np.ndarray]  # of shape (B, rank, U)


class Evidence(NamedTuple):
    statistics: np.ndarray  # (relabellings,), the observed one first
    pvalue: float
    smallest_pvalue: float
    enumerated: bool
    effect_size: float


def weigh_evidence(search: Search, embedded: EmbeddedCohort, tree: Tree) -> Evidence:
    design, relabellings, scores = (
        search.full_design,
        search.relabellings,
        null_scores(search, embedded, tree),
    )
    statistics = _fusion(scores)(scores)
    weighted = embedded.embeddings.matched_means * np.sqrt(embedded.cohort_kernel.weights)
    return Evidence(
        statistics,
        pvalue(statistics, tolerance=1e-4),
        search.smallest_pvalue,
        relabellings.enumerated,
        design.effect_size(weighted.reshape(len(weighted), -1)),
    )


def null_scores(search: Search, embedded: EmbeddedCohort, tree: Tree) -> np.ndarray:
    """The scores of `WEIGHTS` for each relabelling, the true labels first."""
    design = search.full_design
    score = _kernel_scorer(design, embedded, tree)
    of_kernel = search.relabellings.evaluate(lambda draws: score(design.contrasts(draws)))
    return np.column_stack([of_kernel, search.null_scores])


def fixed_statistic(search: Search, embedded: EmbeddedCohort, tree: Tree, draws: np.ndarray) -> OfContrasts:
    """The test's statistic for any contrasts, with its scores standardised over these relabellings."""
    of_kernel = _kernel_scorer(search.full_design, embedded, tree)

    def scores(contrasts: np.ndarray) -> np.ndarray:
        batches = np.array_split(contrasts, -(-len(contrasts) // search.relabellings.batch_size))
        return np.vstack([np.column_stack([of_kernel(batch), search.scores(batch)]) for batch in batches])

    fusion = _fusion(scores(search.design.contrasts(draws)))
    return lambda contrasts: fusion(scores(contrasts))


def node_statistic(
    design: Design, embedded: EmbeddedCohort, windows: np.ndarray, *, robust: bool
) -> Statistic:
    """For the share of the cells at each of some weighted sets of references."""
    shares = embedded.embeddings.matched_means[:, SHARES] @ windows.T
    roots = np.sqrt(shares)
    prior = _prior_variances(design, embedded, windows, shares, design.variances(roots))
    return design.statistic(roots, prior=prior, prior_freedom=_PRIOR_FREEDOM, robust=robust)


def _fusion(scores: np.ndarray) -> Fusion:
    return Fusion.fit(scores, np.array(list(WEIGHTS.values())))


def _kernel_scorer(design: Design, embedded: EmbeddedCohort, tree: Tree) -> OfContrasts:
    """The evidence that one place differs, that many differ a little, and that a marker shifts as a whole."""
    matched_means = embedded.embeddings.matched_means
    # Under exact permutations any difference counts, so the pooled variance serves, and finds more.
    robust = not design.exact
    of_nodes, leaves = (
        node_statistic(design, embedded, tree.windows, robust=robust),
        np.sqrt(matched_means[:, SHARES]),
    )
    _, sizes, axes = np.linalg.svd(design.residuals(leaves), full_matrices=False)
    of_components = design.statistic(leaves @ axes.T, robust=robust)
    weights = sizes**2 / (sizes**2 + _RIDGE * sizes[0] ** 2 + _TINY)
    of_levels = design.statistic(matched_means[:, SHARES] @ tree.places, robust=robust)
    freedom = design.freedom + _PRIOR_FREEDOM

    def score(contrasts: np.ndarray) -> np.ndarray:
        # Near the log Bayes factor for "one node differs", so that many weak nodes add up too.
        odds = _TEMPER * freedom * np.log1p(np.square(of_nodes(contrasts)) * (design.rank / freedom))
        largest, squares = odds.max(axis=1), np.square(of_components(contrasts))
        focal = largest + np.log(np.exp(odds - largest[:, None]).sum(axis=1))
        broad = squares / (squares + design.freedom) @ weights
        return np.column_stack([focal, broad, of_levels(contrasts).max(axis=1)])

    return score


def _prior_variances(
    design: Design, embedded: EmbeddedCohort, windows: np.ndarray, shares: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """What each node's variance would be, from the sampling of cells and a spread that follows its size."""
    products = windows @ embedded.share_products
    means, squares = products.sum(axis=1), (products * windows).sum(axis=1)
    sizes = design.average(design.cells_used[:, None])[:, 0] * [len(samples) for samples in design.members]
    noise = np.maximum(squares / (means + _TINY) - means, 0.02) / 4 * np.mean(design.precisions / sizes)
    spread = design.average(shares).mean(axis=0)
    spread = np.maximum(spread * (1 - spread), _TINY)
    return noise + spread * max(0, np.median((variances - noise) / spread))
