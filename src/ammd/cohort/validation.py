"""Cross-validation that holds out whole subjects, or whole batches."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from ammd.cohort.labels import Labels
from ammd.cohort.learning import softmax
from ammd.cohort.results import Validation
from ammd.parallel import thread_map

Learner = Callable[[np.ndarray], np.ndarray]  # from a mask of the training samples to all samples' scores

_MOST_FOLDS = 10
_PREDICTIONS = 600  # repeats stop at about this many, since a large cohort needs few


def by_subject(learner: Learner, labels: Labels, case: int, rng: np.random.Generator) -> Validation | None:
    """None unless every group has two subjects."""
    subjects = labels.subjects
    holds = np.zeros((subjects.max() + 1, len(labels.levels)), bool)
    holds[subjects, labels.groups] = True
    if holds.sum(axis=0).min() < 2:
        return None
    kinds = np.unique(holds, axis=0, return_inverse=True)[1].ravel()
    n_folds = min(_MOST_FOLDS if len(holds) < 200 else 5, max(2, np.bincount(kinds).max()))
    splits = []
    for _ in range(np.clip(_PREDICTIONS // len(subjects), 1, 5)):
        # Dealt out like cards, one kind of subject after another, so that every fold has a like mix.
        folds = (np.argsort(np.lexsort((rng.random(len(kinds)), kinds))) % n_folds)[subjects]
        splits.append([(folds != fold, folds == fold) for fold in range(n_folds)])
    return _validate(learner, labels, case, splits)


def by_batch(learner: Learner, labels: Labels, case: int) -> Validation | None:
    """A held-out batch takes its subjects' other samples out of training too."""
    if labels.batches is None or labels.batches.max() == 0:
        return None
    folds = labels.batches % _MOST_FOLDS
    held = [folds == fold for fold in np.unique(folds)]
    splits = [(~np.isin(labels.subjects, labels.subjects[test]), test) for test in held]
    return _validate(learner, labels, case, [splits])


def _validate(
    learner: Learner,
    labels: Labels,
    case: int,
    repeats: list[list[tuple[np.ndarray, np.ndarray]]],
) -> Validation | None:
    assert labels.groups is not None
    codes, targets = labels.groups, labels.outcome()
    if not all(targets[train].any(axis=0).all() for splits in repeats for train, _ in splits):
        return None
    scores, evidence = np.empty((2, len(repeats), *targets.shape))
    for repeat, splits in enumerate(repeats):
        for (train, test), scored in zip(
            splits, thread_map(learner, [train for train, _ in splits]), strict=True
        ):
            scores[repeat, test] = scored[test]
            # A fold's own mix of groups is the opposite of its training's, and would push the AUC down.
            evidence[repeat, test] = scores[repeat, test] - np.log(targets[train].mean(axis=0))
    odds = np.stack(
        [
            evidence[..., k] - np.logaddexp.reduce(np.delete(evidence, k, 2), 2)
            for k in range(targets.shape[1])
        ],
        2,
    )
    areas = [area_under(roc(column, codes == k)) for table in odds for k, column in enumerate(table.T)]
    return Validation(
        float(np.mean(areas)),
        pd.DataFrame(softmax(scores).mean(axis=0), labels.table.index, list(labels.levels)),
        roc(odds[..., case].ravel(), np.tile(codes == case, len(repeats))),
        len(repeats[0]),
        len(repeats),
    )


def roc(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """False and true positive rates, from (0, 0) to (1, 1). Ties make one diagonal step."""
    steps = np.unique(-scores.round(10), return_inverse=True)[1] + 1
    return np.column_stack([np.bincount(steps, kind).cumsum() / kind.sum() for kind in (~positive, positive)])


def area_under(curve: np.ndarray) -> float:
    return float(np.trapezoid(curve[:, 1], curve[:, 0]))
