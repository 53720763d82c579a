"""The test of the groups: broad and focal statistics, fused under one set of relabellings."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ammd.cohort.atlas import PLAIN, SHARES, Survey
from ammd.cohort.design import Design
from ammd.cohort.tree import Tree
from ammd.inference.permutation import Relabellings, adjusted_pvalues, pvalue, relabel

_PRIOR_FREEDOM = 8  # how many subjects the trend of the variances counts as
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
    heads = survey.embeddings.heads
    shares = heads[:, SHARES] @ tree.members.T
    nodes = design.residuals(np.sqrt(shares))
    totals = np.square(nodes).sum(axis=0)
    prior = _prior_variances(design, survey, tree, shares, totals)
    plain = design.residuals((heads * np.sqrt(survey.atlas.weights)).reshape(len(heads), -1))
    forms = [
        _whitened(design.residuals(np.sqrt(heads[:, PLAIN]))),
        _whitened(nodes[:, : heads.shape[2]]),
        _whitened(plain, ridge=None),
    ]
    observed = design.contrasts(relabellings.orders[:1])[0]

    def score(orders: np.ndarray) -> np.ndarray:
        contrasts = design.contrasts(orders)
        flat = contrasts.reshape(-1, contrasts.shape[2])

        def explained(values: np.ndarray) -> np.ndarray:
            return np.square(flat @ values).reshape(len(orders), -1, values.shape[1]).sum(axis=1)

        effects = explained(nodes)
        moderated = effects / (np.maximum(totals - effects, 0) + _PRIOR_FREEDOM * prior)
        sums = [explained(form).sum(axis=1) for form in (*forms, observed.T)]
        return np.column_stack([*sums, np.sqrt(moderated * (design.freedom + _PRIOR_FREEDOM))])

    scores = relabellings.evaluate(score)
    *broad, explained, likeness = scores[:, : len(forms) + 1].T
    local = scores[:, len(forms) + 1 :]
    statistics = _fuse([*np.cbrt(broad), local.max(axis=1)])
    chance = design.rank / design.freedom
    return Evidence(
        statistics,
        pvalue(statistics),
        _smallest_pvalue(relabellings, likeness),
        relabellings.enumerated,
        float(np.clip((explained[0] - chance) / (1 - chance), 0, 1)),
        local[0],
        adjusted_pvalues(local),
    )


def _prior_variances(
    design: Design, survey: Survey, tree: Tree, shares: np.ndarray, totals: np.ndarray
) -> np.ndarray:
    """What each node's variance would be, from the sampling of cells and a spread that follows its size."""
    cells = survey.sample.affinities[:, SHARES]
    means = cells.mean(axis=0) @ tree.members.T
    squares = ((tree.members @ (cells.T @ cells / len(cells))) * tree.members).sum(axis=1)
    sizes = design.average(design.cells_used[:, None])[:, 0] * [len(samples) for samples in design.members]
    noise = np.maximum(squares / (means + _TINY) - means, 0.02) / 4 * np.mean(design.precisions / sizes)
    spread = design.average(shares).mean(axis=0)
    spread = np.maximum(spread * (1 - spread), _TINY)
    return noise + spread * max(0, np.median((totals / design.freedom - noise) / spread))


def _whitened(values: np.ndarray, ridge: float | None = 0.3) -> np.ndarray:
    """The values' principal components, with the strongest damped, scaled to a sum of squares of 1."""
    if values.shape[1] < len(values):
        squares, turns = np.linalg.eigh(values.T @ values)
        components = values @ turns
    else:
        squares, vectors = np.linalg.eigh(values @ values.T)
        components = vectors * np.sqrt(np.maximum(squares, 0))
    if squares[-1] < _TINY**2:
        return np.zeros((len(values), 1))
    if ridge is not None:
        components = components / np.sqrt(squares + ridge * squares[-1])
    return components / np.linalg.norm(components)


def _fuse(scores: list[np.ndarray]) -> np.ndarray:
    """The soft maximum of the scores, each standardised over all relabellings, the observed one included."""
    table = np.array(scores)
    z = (table - table.mean(axis=1, keepdims=True)) / (table.std(axis=1, keepdims=True) + 1e-7)
    return np.logaddexp.reduce(2 * z, axis=0) / 2


def _smallest_pvalue(relabellings: Relabellings, likeness: np.ndarray) -> float:
    # Relabellings that only rename the groups always tie with the observed one.
    return float(np.mean(likeness > likeness[0] - 1e-9))
