"""Categories and gaps as plain numbers, for a kernel that follows a model's gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.clouds import Cloud, Recoded
from ammd.data.frames import Layout
from ammd.data.kinds import Kind
from ammd.data.mapping import FeatureMap
from ammd.data.pool import uniform_rows

_POOL_ROWS = 2048
_GAP = -1.0  # no level has this code


@dataclass(frozen=True, eq=False)
class Ordinal:
    """Each level becomes its rank by the model's mean output, and a missing number one below all others.

    The model itself is only ever given the decoded rows.
    """

    levels: dict[int, np.ndarray]  # for each category's position, its codes in order
    floors: np.ndarray  # (d,): what stands for a gap among numbers

    @classmethod
    def fit(cls, model: FeatureMap, clouds: Sequence[Cloud], rng: np.random.Generator) -> Self:
        pool, levels = uniform_rows(clouds, _POOL_ROWS, rng), {}
        if categories := [index for index, kind in enumerate(clouds[0].kinds) if kind == Kind.CATEGORY]:
            outputs = model(pool)
            output = outputs[:, outputs.std(axis=0).argmax()]
            for column in categories:
                codes, places = np.unique(np.nan_to_num(pool[:, column], nan=_GAP), return_inverse=True)
                levels[column] = codes[np.argsort(np.bincount(places, output) / np.bincount(places))]
        low, high = np.nan_to_num([np.fmin.reduce(pool), np.fmax.reduce(pool)])
        return cls(levels, low - np.where(high > low, high - low, 1) / np.pi)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        encoded = np.where(np.isnan(rows), self.floors, rows)
        for column, codes in self.levels.items():
            values, order = np.nan_to_num(rows[:, column], nan=_GAP), np.argsort(codes)
            ranks = order[np.minimum(np.searchsorted(codes[order], values), len(codes) - 1)]
            encoded[:, column] = np.where(codes[ranks] == values, ranks, len(codes) // 2)
        return encoded

    def decode(self, encoded: np.ndarray) -> np.ndarray:
        rows = np.where(encoded == self.floors, np.nan, encoded)
        for column, codes in self.levels.items():
            values = codes[encoded[:, column].round().astype(int)]
            rows[:, column] = np.where(values == _GAP, np.nan, values)
        return rows

    def apply(self, cloud: Cloud) -> Cloud:
        return _Encoded(cloud, self)

    def around(self, model: FeatureMap) -> FeatureMap:
        """The model as a function of encoded rows."""
        return FeatureMap(
            lambda rows: model(self.decode(rows)), Layout(None, len(self.floors)), model.columns
        )


class _Encoded(Recoded):
    def __init__(self, source: Cloud, ordinal: Ordinal) -> None:
        super().__init__(source)
        self.ordinal, self.levels, self.may_have_gaps = ordinal, {}, False

    def recode(self, block: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.ordinal.encode(block)
