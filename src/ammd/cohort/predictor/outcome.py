"""What a predictor is to learn about the tested samples, and what it gets no credit for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from ammd.cohort.design.labels import Labels
from ammd.cohort.design.survival import martingale_residuals

OutcomeKind = Literal["groups", "outcome", "survival"]

_SUBJECTS_PER_CURVE = 10  # for each power of a continuous covariate that is regressed out
_MOST_POWERS = 3


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays have a row for each tested sample."""

    kind: OutcomeKind
    values: np.ndarray  # codes into the groups, numbers, or durations
    n_groups: int
    events: np.ndarray  # whether a duration ended in the event; all true for the other kinds
    subjects: np.ndarray
    strata: np.ndarray  # samples are compared only within these
    nuisance: np.ndarray  # (n, c): a constant, then the batch and covariates
    adjusted_for: tuple[str, ...]

    @classmethod
    def of(cls, labels: Labels) -> Outcome:
        assert labels.groups is not None
        tested = labels.tested
        values, subjects = labels.groups[tested], np.unique(labels.subjects[tested], return_inverse=True)[1]
        kind: OutcomeKind = "groups" if labels.levels else "outcome" if labels.events is None else "survival"
        discrete = ({} if labels.batches is None else {"the batch": labels.batches}) | labels.categories
        discrete = {name: codes[tested] for name, codes in discrete.items() if np.ptp(codes[tested])}
        columns = {name: codes[:, None] == np.unique(codes)[1:] for name, codes in discrete.items()}
        columns |= {name: _curve(v[tested], subjects.max() + 1) for name, v in labels.quantities.items()}
        columns |= {name: term[tested] / (np.abs(term).max() or 1) for name, term in labels.terms.items()}
        return cls(
            kind,
            values,
            len(labels.levels),
            np.ones(len(values), bool) if labels.events is None else labels.events[tested],
            subjects,
            _strata(list(discrete.values()), values),
            np.column_stack([np.ones(len(values)), *columns.values()]),
            tuple(columns),
        )

    def __len__(self) -> int:
        return len(self.values)

    def only(self, rows: np.ndarray) -> Outcome:
        fields = "values", "events", "subjects", "strata", "nuisance"
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def targets(self) -> np.ndarray:
        """The columns to regress on the cells: an indicator for each group, the outcome, or the risk."""
        if self.kind == "groups":
            return (self.values[:, None] == np.arange(self.n_groups)).astype(float)
        if self.kind == "outcome" or not self.events.any():
            return (self.values * self.events)[:, None]
        # Over the rate of events, their slope on a feature is one step toward its log hazard ratio.
        return martingale_residuals(self.values, self.events)[:, None] / self.events.mean()

    def outranks(self, rows: np.ndarray, others: np.ndarray, group: int) -> np.ndarray:
        """Whether each of `rows` should score above each of `others`. For groups, the score is `group`'s."""
        own, other = self.values[rows, None], self.values[others]
        if self.kind == "groups":
            above = (own == group) & (other != group)
        elif self.kind == "outcome":
            above = own > other
        else:
            above = self.events[rows, None] & ((own < other) | (own == other) & ~self.events[others])
        return above & (self.strata[rows, None] == self.strata[others])


def _curve(values: np.ndarray, n_subjects: int) -> np.ndarray:
    """A covariate, and powers of its rank, which follow a curve without flying off at the ends."""
    ranks = 2 * pd.Series(values).rank(pct=True).to_numpy() - 1
    powers = np.arange(2, min(n_subjects // _SUBJECTS_PER_CURVE, _MOST_POWERS) + 1)
    return np.column_stack([(values - values.mean()) / (values.std() or 1), ranks[:, None] ** powers])


def _strata(factors: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """The factors crossed, each unless that leaves most samples with no other outcome to be compared with."""
    strata = np.zeros(len(values), int)
    for codes in factors:
        finer = np.unique(strata * (codes.max() + 1) + codes, return_inverse=True)[1]
        if (pd.Series(values).groupby(finer).transform("nunique") > 1).mean() >= 0.5:
            strata = finer
    return strata
