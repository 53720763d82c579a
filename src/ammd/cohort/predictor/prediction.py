"""What a model says of new samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.embedding.means import Embeddings
from ammd.cohort.predictor.calibration import softmax
from ammd.cohort.predictor.outcome import OutcomeKind

# In a record: the key of a number that is predicted, and that of a region's part in it.
VALUE_KEYS = {"outcome": "outcome", "survival": "log_hazard_ratio"}
PART_KEYS = {"groups": "log_odds"} | VALUE_KEYS


class Reading(NamedTuple):
    """What a model finds in K clouds. It has a score for each group, or else one."""

    embeddings: Embeddings
    scores: np.ndarray  # (K, scores)
    shares: np.ndarray  # (K, regions)
    parts: np.ndarray  # (K, regions, scores): what each region accounts for


class Prediction(list[dict[str, Any]]):
    """A list with a record for each sample, which also holds the same results as arrays and tables.

    A record has `sample`, `label`, `probabilities`, `novel`, `novelty` and `regions`. A model of an outcome
    or of survival adds `outcome` or `log_hazard_ratio`, and has no label or probabilities.

    Attributes
    ----------
    labels : (K,) array, or None
        The likeliest group.
    probabilities : DataFrame of samples by groups, or None
    values : (K,) array, or None
        The outcome, or the log hazard ratio against an average training sample.
    contributions : DataFrame of samples by regions
        The part of the label's log-odds, or of the value, that each region's share accounts for.
    shares : DataFrame of samples by regions
        The share of the sample's cells in each.
    usual_shares : DataFrame of groups by regions
        The medians of the training samples.
    novelty, novel : (K,) arrays
        The distance to the nearest training samples, where 1 is typical, and whether it is far beyond that.
    """

    def __init__(
        self,
        kind: OutcomeKind,
        samples: Sequence[str],
        reading: Reading,
        usual_shares: pd.DataFrame,
        novelty: np.ndarray,
        novel: np.ndarray,
    ) -> None:
        index, regions = pd.Index(samples, name="sample"), usual_shares.columns
        self.labels: np.ndarray | None = None
        self.probabilities: pd.DataFrame | None = None
        self.values: np.ndarray | None = None
        if kind == "groups":
            rows, (second, best) = np.arange(len(index)), np.argsort(reading.scores, kind="stable")[:, -2:].T
            self.labels = usual_shares.index.to_numpy()[best]
            self.probabilities = pd.DataFrame(softmax(reading.scores), index, usual_shares.index)
            parts = reading.parts[rows, :, best] - reading.parts[rows, :, second]
        else:
            self.values, parts = reading.scores[:, 0], reading.parts[:, :, 0]
        self.contributions = pd.DataFrame(parts, index, regions)
        self.shares, self.usual_shares = pd.DataFrame(reading.shares, index, regions), usual_shares
        self.novelty, self.novel = novelty, novel
        super().__init__(self._records(kind))

    def _records(self, kind: OutcomeKind) -> list[dict[str, Any]]:
        absent = [None] * len(self.shares)
        columns: dict[str, Any] = {
            "sample": self.shares.index,
            "label": absent if self.labels is None else self.labels.tolist(),
            "probabilities": absent if self.probabilities is None else self.probabilities.to_dict("records"),
        }
        if self.values is not None:
            columns[VALUE_KEYS[kind]] = self.values.tolist()
        columns |= {"novel": self.novel.tolist(), "novelty": self.novelty.tolist()}
        usual = [(name, shares.to_dict()) for name, shares in self.usual_shares.items()]

        def regions(parts: np.ndarray, shares: np.ndarray) -> list[dict[str, Any]]:
            return [
                {
                    "region": k + 1,
                    "name": usual[k][0],
                    PART_KEYS[kind]: parts.item(k),
                    "share": shares.item(k),
                    "usual_shares": dict(usual[k][1]),
                }
                for k in np.argsort(-np.abs(parts), kind="stable").tolist()
            ]

        columns["regions"] = map(regions, self.contributions.to_numpy(), self.shares.to_numpy())
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
