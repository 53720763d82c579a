"""What a test of one sample against a baseline returns."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ammd.data.frames import Layout
from ammd.parallel import single_threaded_blas
from ammd.rows.baseline.features import Features
from ammd.wording import screen as wording


@dataclass(frozen=True, eq=False)
class Witness:
    """A linear function of the features, which is 0 midway between the sample's mean and the baseline's."""

    layout: Layout
    features: Features
    slopes: np.ndarray
    middle: np.ndarray

    @single_threaded_blas()
    def __call__(self, points: Any) -> np.ndarray:
        chunks = self.layout.match(points, "points", "the baseline").chunks()
        tables = (table for chunk in chunks for _, table in self.features.of_rows(chunk))
        return np.concatenate([(table - self.middle) @ self.slopes for table in tables])


@dataclass(frozen=True, eq=False, repr=False)
class BaselineResult:
    """The result of `Baseline.test`. Its fields mean what those of `TestResult` do. Print it to read it."""

    statistic: float
    pvalue: float
    null_distribution: np.ndarray  # of the statistic, in null samples of about this size or in left-out units
    null: Literal["rows", "units"]  # what the sample was judged against
    distance: float
    effect_size: float
    effect_interval: tuple[float, float]
    scale: str  # in words, where the evidence is strongest
    names: tuple[str, str]
    sizes: tuple[int, int]
    columns: tuple[str, ...]
    column_scores: np.ndarray  # each column's share of the difference
    notes: tuple[str, ...]
    _witness: Witness

    @property
    def top_columns(self) -> list[str]:
        """The columns, most telling first."""
        return [self.columns[index] for index in np.argsort(-self.column_scores, kind="stable")]

    def witness(self, points: Any) -> np.ndarray:
        """Positive where the sample has more mass than the baseline."""
        return self._witness(points)

    def __repr__(self) -> str:
        return f"BaselineResult(distance={self.distance:.3g}, pvalue={self.pvalue:.3g}, null={self.null!r})"

    def __str__(self) -> str:
        return wording.describe(self)
