"""Which columns are to blame for a difference, and what changed in each."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ammd.geometry.bins import mid_ranks
from ammd.rows.pipeline import BlockSums
from ammd.rows.scores import TIE_TOLERANCE, Score
from ammd.stats.importance import Blame, column_shares
from ammd.stats.permutation import Relabellings, adjusted_pvalues
from ammd.words import ALPHA

LINK = "link"
_MOST_RELABELLINGS, _MOST_ENERGIES = 10_000, 20_000_000
_ROUNDS = 3
# Of changes that explain a column about equally well, the plainer or more specific is named.
_PREFERENCES = {"centre": 3, "gaps": 3.5, "repeats": 1.25}
_GROSS = 0.5  # the energy for each row at which a change is so large that all its kinds count alike
_PLAIN_DEVIATIONS = 4


class Verdict(NamedTuple):
    """What changed in one column: a score's `change`, or "" if nothing is significant."""

    change: str
    partner: int | None  # the other column of a link
    pvalue_adjusted: float


def shares_of_blame(
    observed: Iterable[tuple[Score, np.ndarray]],
    n_contrasts: int,
    n_columns: int,
    further: Sequence[Blame] = (),
) -> np.ndarray:
    """Each column's share of the evidence, from scores that name columns and their groups' energies.

    A link's evidence goes mostly to whichever of its two columns has more against it otherwise. So one
    broken column takes the blame for all its links, and its partners take little.
    """
    singles, pairs = list(further), list[Blame]()
    for score, energies in observed:
        assert score.columns is not None
        # About the evidence beyond what the strongest column has by chance, and never quite 0.
        evidence = _evidence(score, energies[:, None], n_contrasts)[:, 0].astype(np.float64)
        beyond = 2 * np.logaddexp(0, evidence / 2 - 1 - np.log(2 * n_columns))
        if score.change == LINK and score.columns.shape[1] == 1:
            beyond *= (beyond / beyond.max()) ** 2  # a broken column's partners show a part of its evidence
        (singles if score.columns.shape[1] == 1 else pairs).append(
            Blame(score.columns, beyond * (energies > 0))
        )
    shares = column_shares([*singles, *pairs], n_columns)
    for _ in range(_ROUNDS):
        parted = [_parted(blame, shares) for blame in pairs]
        shares = column_shares([*singles, *parted], n_columns)
    return shares


def _parted(blame: Blame, shares: np.ndarray) -> Blame:
    parts = shares[blame.columns] + 1e-300
    strengths = blame.strengths[:, None] * parts / parts.sum(axis=1, keepdims=True)
    return Blame(blame.columns.reshape(-1, 1), strengths.ravel())


def judge_columns(
    sums: BlockSums, relabellings: Relabellings, samples: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[Verdict]]:
    """Each column's p-value for a change of its own, and its verdict. All are adjusted as one family.

    A link is not held against a column whose partner has itself changed.
    """
    n_columns = samples[0].shape[1]

    def strongest(orders: np.ndarray) -> np.ndarray:
        table = np.zeros((2, n_columns, len(orders)), np.float32)
        by_group = sums.scores.by_group(sums.energies(orders))
        for score, energies in zip(sums.scores.scores, by_group, strict=True):
            if score.columns is not None:
                evidence = _evidence(score, energies, sums.n_contrasts)
                for columns in score.columns.T:
                    np.maximum.at(table[int(score.change == LINK)], columns, evidence)
        return table.reshape(2 * n_columns, -1).T

    most = np.clip(_MOST_ENERGIES // (2 * n_columns), 1000, _MOST_RELABELLINGS)
    table = relabellings.at_most(most).evaluate(strongest)
    # Under the true labels some evidence is set aside, which can only make the p-values larger.
    table[0, n_columns:], partners = _clearest_links(sums, samples)
    own, linked = adjusted_pvalues(table, tolerance=TIE_TOLERANCE).reshape(2, -1)
    verdicts = []
    for column, (change, partner) in enumerate(
        zip(_clearest_changes(sums, n_columns), partners, strict=True)
    ):
        if own[column] <= ALPHA:
            verdicts.append(Verdict(change, None, float(own[column])))
        elif linked[column] <= ALPHA and partner is not None and own[partner] > ALPHA:
            verdicts.append(Verdict(LINK, partner, float(linked[column])))
        else:
            verdicts.append(Verdict("", None, float(own[column])))
    return own, verdicts


def _clearest_changes(sums: BlockSums, n_columns: int) -> list[str]:
    """For each column, the kind of change that best describes it."""
    changes, best = [""] * n_columns, np.zeros(n_columns)
    for score, energies in observed_energies(sums):
        assert score.columns is not None
        if score.change != LINK:
            evidence = _evidence(score, energies[:, None], sums.n_contrasts)[:, 0]
            claims = np.minimum(evidence, _GROSS * sums.blocks.rows.sum()) * _PREFERENCES.get(score.change, 1)
            for column, claim in zip(score.columns[:, 0], claims, strict=True):
                if claim > best[column]:
                    best[column], changes[column] = claim, score.change
    return changes


def _clearest_links(sums: BlockSums, samples: Sequence[np.ndarray]) -> tuple[np.ndarray, list[int | None]]:
    """For each column, the evidence that its links changed, and its partner in the clearest of them."""
    n_columns = samples[0].shape[1]
    paired, together, partners = (
        np.zeros(n_columns),
        np.zeros(n_columns),
        list[int | None]([None] * n_columns),
    )
    for score, energies in zip(sums.scores.scores, sums.observed(), strict=True):
        if score.change != LINK or score.columns is None:
            continue
        evidence = _evidence(score, energies, sums.n_contrasts)[:, 0]
        if score.columns.shape[1] == 1:
            np.maximum.at(together, score.columns[:, 0], evidence)
            continue
        if score.matrices.shape[1] > 1:  # whitened together, so that one change shows in other pairs too
            evidence = evidence * _correlations_differ(samples, score.columns)
        for columns, strength in zip(score.columns.tolist(), evidence, strict=True):
            for column, partner in columns, columns[::-1]:
                if strength > paired[column]:
                    paired[column], partners[column] = strength, partner
    return np.maximum(paired, together), partners


def _correlations_differ(samples: Sequence[np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """Whether each pair's rank correlation varies among the samples by more than chance usually gives."""
    columns, among = np.unique(pairs, return_inverse=True)
    first, second = among.reshape(pairs.shape).T
    values, weights = [], np.array([max(len(rows) - 3, 1) for rows in samples])
    for rows in samples:
        ranks = np.array([mid_ranks(rows[:, column]) for column in columns]) - 0.5
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-12
        values.append(np.arctanh(np.clip((ranks @ ranks.T)[first, second], -0.9999, 0.9999)))
    chi_square = weights @ np.square(values - np.average(values, axis=0, weights=weights))
    return (first != second) & (
        chi_square > len(samples) - 1 + _PLAIN_DEVIATIONS * np.sqrt(2 * len(samples) - 2)
    )


def _evidence(score: Score, energies: np.ndarray, n_contrasts: int) -> np.ndarray:
    """(groups, labellings): about twice -log p, less an allowance for each column's many groups."""
    assert score.columns is not None
    siblings = np.bincount(score.columns.ravel())[score.columns].mean(axis=1, keepdims=True)
    freedom = score.matrices.shape[2] * n_contrasts
    return (energies - 2 * (freedom - 1) - 2 * np.log(siblings)).astype(np.float32)


def observed_energies(sums: BlockSums) -> list[tuple[Score, np.ndarray]]:
    """The scores that name columns, with their groups' energies against the spread within the samples.

    A difference adds to the spread that whitens it, so that no energy can pass the number of blocks. Left
    so, all large differences would tie.
    """
    ceiling = sums.blocks.rows.sum() / sums.blocks.length
    return [
        (score, energies[:, 0] / np.maximum(1 - energies[:, 0].astype(np.float64) / ceiling, 1e-4))
        for score, energies in zip(sums.scores.scores, sums.observed(), strict=True)
        if score.columns is not None
    ]
