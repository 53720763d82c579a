"""The test of the groups: broad and focal statistics, fused under one set of relabellings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ammd.cohort.design import Design
from ammd.cohort.fitting import SHARES
from ammd.cohort.kernel import EmbeddedCohort
from ammd.cohort.learning import principal_components
from ammd.cohort.tree import Tree
from ammd.stats.permutation import Relabellings, adjusted_pvalues, pvalue, relabel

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
    relabellings = relabel(label_codes(design), design.strata, n_permutations=n_permutations, rng=rng)
    matched_means, atlas, score = survey.embeddings.matched_means, survey.atlas, _scorer(design, survey, tree)
    observed = design.contrasts(relabellings.orders[:1])[0]
    spread = design.residuals((matched_means * np.sqrt(atlas.weights)).reshape(len(matched_means), -1))
    share = np.square(observed @ spread).sum() / (np.square(spread).sum() + _TINY**2)
    chance = design.rank / design.freedom

    def against(rows: Relabellings, contrasts_of: Callable[[np.ndarray], np.ndarray]) -> Evidence:
        def measure(batch: np.ndarray) -> np.ndarray:
            contrasts = contrasts_of(batch)
            return np.column_stack([np.square(contrasts @ observed.T).sum(axis=(1, 2)), score(contrasts)])

        table = rows.evaluate(measure)
        likeness, scores, local = table[:, 0], table[:, 1 : 1 + _FUSED], table[:, 1 + _FUSED :]
        statistics = _fuse(scores, scores)
        return Evidence(
            statistics,
            pvalue(statistics),
            # Relabellings that only rename the groups always tie with the observed one.
            float(np.mean(likeness > likeness[0] - 1e-9)),
            relabellings.enumerated,
            float(np.clip((share - chance) / (1 - chance), 0, 1)),
            adjusted_pvalues(local.round(9)),
        )

    permuted = against(relabellings, design.contrasts)
    if not design.nuisance_basis.size:
        return permuted
    # Permuting residuals is too bold where their spread follows the covariate, and flipping their signs
    # where they are skewed. So a difference must stand against both.
    signs = design.signs(relabellings.count, rng)
    flipped = against(replace(relabellings, batch=lambda start, stop: signs[start:stop]), design.flipped)
    return max(permuted, flipped, key=lambda evidence: evidence.pvalue)._replace(
        smallest_pvalue=max(permuted.smallest_pvalue, flipped.smallest_pvalue),
        node_pvalues=np.maximum(permuted.node_pvalues, flipped.node_pvalues),
    )


def label_codes(design: Design) -> np.ndarray:
    """A number for each unit, the same where the outcome is."""
    return np.unique(design.average(design.outcome).round(9), axis=0, return_inverse=True)[1].ravel()


def fixed_statistic(design: Design, survey: EmbeddedCohort, tree: Tree, orders: np.ndarray) -> OfContrasts:
    """The test's statistic for any contrasts, with its scores standardised over these relabellings."""
    score = _scorer(design, survey, tree)
    usual = score(design.contrasts(orders))[:, :_FUSED]
    return lambda contrasts: _fuse(score(contrasts)[:, :_FUSED], usual)


def _scorer(design: Design, survey: EmbeddedCohort, tree: Tree) -> OfContrasts:
    """Gives the scores that are fused, then each node's statistic."""
    matched_means, windows = survey.embeddings.matched_means, tree.windows
    shares = matched_means[:, SHARES] @ windows.T
    nodes = design.residuals(np.sqrt(shares))
    totals = np.square(nodes).sum(axis=0)
    freedom = design.freedom + _PRIOR_FREEDOM
    components, squares = principal_components(nodes[:, : matched_means.shape[2]])
    # A strong difference between the groups is the leading component, and must not pass for noise.
    rest = totals - np.square(components[:, -1] @ nodes) / (squares[-1] + _TINY)
    prior = _PRIOR_FREEDOM * _prior_variances(design, survey, windows, shares, rest / (design.freedom - 1))
    whitened = components / np.sqrt(squares + _RIDGE * squares[-1] + _TINY)
    levels = design.residuals(matched_means[:, SHARES] @ tree.places)
    levels /= np.sqrt(np.square(levels).sum(axis=0) + _TINY)

    def score(contrasts: np.ndarray) -> np.ndarray:
        flat = contrasts.reshape(-1, contrasts.shape[2])

        def explained(values: np.ndarray) -> np.ndarray:
            return np.square(flat @ values).reshape(len(contrasts), -1, values.shape[1]).sum(axis=1)

        effects = explained(nodes)
        ratios = effects / (np.maximum(totals - effects, 0) + prior)
        # Near the log Bayes factor for "one node differs", so that many weak nodes add up too.
        odds = _TEMPER * freedom * np.log1p(ratios)
        largest, local = odds.max(axis=1), np.sqrt(freedom * ratios)
        focal = largest + np.log(np.exp(odds - largest[:, None]).sum(axis=1))
        broad, shifted = explained(whitened).sum(axis=1), explained(levels).max(axis=1)
        fused = [np.sqrt(focal), local.max(axis=1), np.cbrt(broad), np.sqrt(shifted)]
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
