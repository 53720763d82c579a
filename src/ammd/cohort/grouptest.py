"""The test of the groups: broad and focal statistics, fused under one set of relabellings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ammd.cohort.atlas import Survey
from ammd.cohort.design import Design
from ammd.cohort.fitting import SHARES
from ammd.cohort.learning import principal_components
from ammd.cohort.tree import Tree
from ammd.inference.permutation import adjusted_pvalues, pvalue, relabel

_PRIOR_FREEDOM = 8  # how many subjects the trend of the variances counts as
_CALM = 0.35  # this quantile of the variances sets their trend, since changed nodes have large ones
_RIDGE = 0.1  # as a share of the largest eigenvalue
_TEMPER = 0.45
_TINY = 1e-12


class Evidence(NamedTuple):
    statistics: np.ndarray  # (relabellings,), the observed one first
    pvalue: float
    smallest_pvalue: float
    enumerated: bool
    effect_size: float
    node_statistics: np.ndarray  # (nodes,)
    node_pvalues: np.ndarray  # (nodes,), family-wise


def weigh_evidence(
    design: Design, survey: Survey, tree: Tree, n_permutations: int, rng: np.random.Generator
) -> Evidence:
    codes = np.unique(design.average(design.outcome).round(9), axis=0, return_inverse=True)[1].ravel()
    relabellings = relabel(codes, design.strata, n_permutations=n_permutations, rng=rng)
    heads, atlas = survey.embeddings.heads, survey.atlas
    shares = heads[:, SHARES] @ tree.members.T
    nodes = design.residuals(np.sqrt(shares))
    totals = np.square(nodes).sum(axis=0)
    prior = _PRIOR_FREEDOM * _prior_variances(design, survey, tree, shares, totals)
    freedom = design.freedom + _PRIOR_FREEDOM
    components, squares = principal_components(nodes[:, : heads.shape[2]])
    whitened = components / np.sqrt(squares + _RIDGE * squares[-1] + _TINY)
    levels = design.residuals(heads[:, SHARES] @ tree.places)
    levels /= np.sqrt(np.square(levels).sum(axis=0) + _TINY)
    observed = design.contrasts(relabellings.orders[:1])[0]

    def score(orders: np.ndarray) -> np.ndarray:
        contrasts = design.contrasts(orders)
        flat = contrasts.reshape(-1, contrasts.shape[2])

        def explained(values: np.ndarray) -> np.ndarray:
            return np.square(flat @ values).reshape(len(orders), -1, values.shape[1]).sum(axis=1)

        effects = explained(nodes)
        ratios = effects / (np.maximum(totals - effects, 0) + prior)
        # Near the log Bayes factor for "one node differs", so that many weak nodes add up too.
        odds = _TEMPER * freedom * np.log1p(ratios)
        largest, local = odds.max(axis=1), np.sqrt(freedom * ratios)
        focal = largest + np.log(np.exp(odds - largest[:, None]).sum(axis=1))
        broad, shifted = explained(whitened).sum(axis=1), explained(levels).max(axis=1)
        fused = [np.sqrt(focal), local.max(axis=1), np.cbrt(broad), np.sqrt(shifted)]
        return np.column_stack([*fused, explained(observed.T).sum(axis=1), local])

    scores = relabellings.evaluate(score)
    statistics, likeness, local = _fuse(scores[:, :4]), scores[:, 4], scores[:, 5:]
    spread = design.residuals((heads * np.sqrt(atlas.weights)).reshape(len(heads), -1))
    share = np.square(observed @ spread).sum() / (np.square(spread).sum() + _TINY**2)
    chance = design.rank / design.freedom
    return Evidence(
        statistics,
        pvalue(statistics),
        # Relabellings that only rename the groups always tie with the observed one.
        float(np.mean(likeness > likeness[0] - 1e-9)),
        relabellings.enumerated,
        float(np.clip((share - chance) / (1 - chance), 0, 1)),
        local[0].copy(),
        adjusted_pvalues(local.round(9)),
    )


def _prior_variances(
    design: Design, survey: Survey, tree: Tree, shares: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """What each node's variance would be, from the sampling of cells and a spread that follows its size."""
    products = tree.members @ survey.moments
    means, squares = products.sum(axis=1), (products * tree.members).sum(axis=1)
    sizes = design.average(design.cells_used[:, None])[:, 0] * [len(samples) for samples in design.members]
    noise = np.maximum(squares / (means + _TINY) - means, 0.02) / 4 * np.mean(design.precisions / sizes)
    spread = design.average(shares).mean(axis=0)
    spread = np.maximum(spread * (1 - spread), _TINY)
    return noise + spread * max(0, np.quantile((totals / design.freedom - noise) / spread, _CALM))


def _fuse(scores: np.ndarray) -> np.ndarray:
    """The soft maximum of the scores, each standardised over all relabellings, the observed one included."""
    z = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-4)
    return np.logaddexp.reduce(2 * z, axis=1) / 2
