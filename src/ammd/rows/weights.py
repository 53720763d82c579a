"""How much each score counts in the fusion. `benchmarks/rows/weights.py` fits the table, `weights.csv`."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from ammd.geometry.coordinates import MAX_LOCAL_COLUMNS
from ammd.rows.scores import Score

TABLE = Path(__file__).with_name("weights.csv")
TERMS = ("constant", "width")
_USUAL_COLUMNS = 4


def conditions(n_columns: int) -> np.ndarray:
    """What the logarithm of a weight is linear in: one value for each of `TERMS`. None depends on a label."""
    return np.array([1, np.log(np.clip(n_columns, 1, MAX_LOCAL_COLUMNS) / _USUAL_COLUMNS)])


def weights(scores: Sequence[Score], conditions: np.ndarray) -> np.ndarray:
    """A score that the table lacks has a weight of 1, times its trust."""
    unlisted = np.zeros(len(TERMS))
    return np.array(
        [score.trust * np.exp(table().get(score.name, unlisted) @ conditions) for score in scores]
    )


@cache
def table() -> dict[str, np.ndarray]:
    with TABLE.open(encoding="utf-8", newline="") as file:
        return {row["score"]: np.array([float(row[term]) for term in TERMS]) for row in csv.DictReader(file)}
