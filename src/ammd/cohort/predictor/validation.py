"""Cross-validation that holds out whole subjects, or whole batches.

Two samples are compared only if one fit scored both and they share a stratum. Pooling the folds would lean
below a half, since a fold's mix of labels is the opposite of its training's. Comparing across batches would
credit the cells with knowing the batch.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.predictor.calibration import softmax
from ammd.cohort.predictor.outcome import Outcome, OutcomeKind
from ammd.parallel import thread_map

if TYPE_CHECKING:
    from ammd.cohort.design.labels import Labels

Learner = Callable[[np.ndarray], np.ndarray]  # from a mask of the training samples to all samples' scores

_FOLDS = 5
_MOST_BATCH_FOLDS = 10
_MOST_REPEATS = 6
_PREDICTIONS = 600  # repeats stop at about this many, since a large cohort needs few
# The folds share their training samples, so the AUC varies more than that of a fixed score does.
# benchmarks/prediction/honesty.py checks the interval's coverage.
_VARIANCE_INFLATION = 1.6
_NORMAL_95 = 1.96
# With fewer samples, fits spend their time in Python and threads only hinder each other. With more, each
# thread's copy of the features would take hundreds of megabytes.
_THREADED_SAMPLES = range(50, 600)


@dataclass(frozen=True, eq=False)
class Validation:
    """Predictions for samples whose subject, or whole batch, was left out of training.

    Attributes
    ----------
    kind : "groups", "outcome" or "survival"
    auc : float
        How often a case scores above a control; with more groups, the mean of each against the rest. For an
        outcome or survival it is the concordance: how often two samples are put in the right order.
    auc_interval : (low, high)
        The 95% interval.
    adjusted_for : tuple of str
        The batch and covariates. The AUC counts only what the cells add to them.
    predictions : Series by sample
        The case group's probability, the outcome, or the log hazard ratio. NaN for an untested sample.
    probabilities : DataFrame of samples by groups, or None
    roc : (points, 2) array, or None
        False and true positive rates for the case group.
    """

    kind: OutcomeKind
    auc: float
    auc_interval: tuple[float, float]
    adjusted_for: tuple[str, ...]
    predictions: pd.Series
    probabilities: pd.DataFrame | None
    roc: np.ndarray | None
    n_folds: int
    n_repeats: int


class Split(NamedTuple):
    train: np.ndarray  # masks of the tested samples
    test: np.ndarray


def splits_by_subject(outcome: Outcome, rng: np.random.Generator) -> list[list[Split]]:
    """The folds of each repeat. There are none unless every group has two subjects."""
    subjects, n_subjects = outcome.subjects, outcome.subjects.max() + 1
    classes = outcome.values if outcome.kind == "groups" else outcome.events.astype(int)
    holds = np.zeros((n_subjects, classes.max() + 1), bool)
    holds[subjects, classes] = True
    kinds = np.unique(holds, axis=0, return_inverse=True)[1].ravel()
    fewest = holds.sum(axis=0).min() if outcome.kind == "groups" else n_subjects // 2
    if fewest < 2:
        return []
    n_folds = (
        min(_FOLDS, max(2, np.bincount(kinds).max())) if outcome.kind == "groups" else min(_FOLDS, fewest)
    )
    strata = np.zeros(n_subjects, int)
    strata[subjects] = outcome.strata
    repeats = []
    for _ in range(np.clip(_PREDICTIONS // len(subjects), 1, _MOST_REPEATS)):
        folds = _deal(strata, kinds, n_folds, rng)[subjects]
        repeats.append([Split(folds != fold, folds == fold) for fold in np.unique(folds)])
    return repeats if all(len(splits) > 1 for splits in repeats) else []


def _deal(strata: np.ndarray, kinds: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each stratum deals every kind of subject from the same fold on, so that a fold has pairs to compare."""
    folds, first = np.empty(len(kinds), int), 0
    for stratum in rng.permutation(np.unique(strata)):
        piles = [np.flatnonzero((strata == stratum) & (kinds == kind)) for kind in np.unique(kinds)]
        for pile in piles:
            folds[rng.permutation(pile)] = (first + np.arange(len(pile))) % n_folds
        first += max(map(len, piles))
    return folds


def splits_by_batch(outcome: Outcome, batches: np.ndarray) -> list[list[Split]]:
    """A held-out batch takes its subjects' other samples out of training too. Every group must remain."""
    folds = np.unique(batches, return_inverse=True)[1] % _MOST_BATCH_FOLDS
    held = [folds == fold for fold in np.unique(folds)]
    splits = [Split(~np.isin(outcome.subjects, outcome.subjects[test]), test) for test in held]
    enough = all(len(np.unique(outcome.values[train])) >= max(outcome.n_groups, 2) for train, _ in splits)
    return [splits] if enough else []


def validate(
    learner: Learner, outcome: Outcome, repeats: list[list[Split]], labels: Labels, case: int
) -> Validation | None:
    """None if no two held-out samples can be compared."""
    if not repeats:
        return None
    tallies = [_Tally(outcome, group) for group in range(max(outcome.n_groups, 1))]
    held_out = np.zeros((len(outcome), len(tallies)))
    splits = [split for repeat in repeats for split in repeat]
    mapper = thread_map if len(outcome) in _THREADED_SAMPLES else map
    for (train, test), scores in zip(splits, mapper(learner, [split.train for split in splits]), strict=True):
        explained = np.linalg.lstsq(outcome.nuisance[train], scores[train], rcond=1e-9)[0]
        added = (scores - outcome.nuisance @ explained)[test]
        if outcome.kind == "groups":
            held_out[test] += softmax(scores[test])
            added = _log_odds(added)
        else:
            held_out[test] += added if outcome.kind == "survival" else scores[test]
        for tally, own in zip(tallies, added.T, strict=True):
            tally.add(np.flatnonzero(test), own)
    compared = [tally for tally in tallies if tally.pairs_above.any()]
    if not compared:
        return None
    table = pd.DataFrame(np.nan, labels.table.index, list(labels.levels) or [0])
    table.iloc[np.flatnonzero(labels.tested)] = held_out / len(repeats)
    auc = float(np.mean([tally.auc() for tally in compared]))
    # The groups' AUCs are not independent, and with two groups they are one and the same.
    variance = np.mean([tally.chance_variance(len(repeats)) for tally in compared]) / max(
        len(compared) / 2, 1
    )
    return Validation(
        outcome.kind,
        auc,
        _wilson_interval(auc, 0.25 / (_VARIANCE_INFLATION * variance)),
        outcome.adjusted_for,
        table.iloc[:, case].rename("prediction"),
        table if labels.levels else None,
        tallies[case].roc() if labels.levels else None,
        max(map(len, repeats)),
        len(repeats),
    )


def _log_odds(scores: np.ndarray) -> np.ndarray:
    """Of each group against the rest, up to an increasing function."""
    if scores.shape[1] == 2:
        return scores - scores[:, ::-1]
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)


class _Tally:
    """For one score: the pairs in which each sample should have been above, or below, and how many it won."""

    def __init__(self, outcome: Outcome, group: int) -> None:
        self.outcome, self.group = outcome, group
        self.wins, self.pairs_above, self.pairs_below = np.zeros((3, len(outcome)))

    def add(self, rows: np.ndarray, scores: np.ndarray) -> None:
        high = self.outcome.values[rows] == self.group if self.outcome.n_groups else self.outcome.events[rows]
        pairs = self.outcome.outranks(rows[high], rows, self.group)
        gaps = scores[high, None] - scores
        ties = np.abs(gaps) <= 1e-9 * np.abs(scores).max()
        self.wins[rows[high]] += np.where(ties, 0.5, gaps > 0).sum(axis=1, where=pairs)
        self.pairs_above[rows[high]] += pairs.sum(axis=1)
        self.pairs_below[rows] += pairs.sum(axis=0)

    def auc(self) -> float:
        return self.wins.sum() / self.pairs_above.sum()

    def chance_variance(self, n_repeats: int) -> float:
        """That of the AUC of random scores, as Mann and Whitney's. A subject's samples may score alike."""
        total = self.pairs_above.sum()
        leads = (self.pairs_above - self.pairs_below) / total
        of_subjects = np.square(np.bincount(self.outcome.subjects, leads)).sum()
        return (max(of_subjects, np.square(leads).sum()) + n_repeats / total) / 12

    def roc(self) -> np.ndarray:
        """Each case is found at the share of the controls that beat it, so the area is the AUC."""
        cases = self.pairs_above > 0
        rates, steps = np.unique(1 - self.wins[cases] / self.pairs_above[cases], return_inverse=True)
        found = np.append(0, np.bincount(steps, self.pairs_above[cases]).cumsum() / self.pairs_above.sum())
        return np.column_stack([np.concatenate([[0], rates.repeat(2), [1]]), found.repeat(2)])


def _wilson_interval(share: float, size: float) -> tuple[float, float]:
    pull = _NORMAL_95**2 / size
    margin = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip((share + pull / 2 + np.array([-margin, margin])) / (1 + pull), 0, 1).tolist()
    return min(low, share), max(high, share)
