"""Changes in how values repeat: a column that was rounded, jittered, or filled with a default."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.geometry.coordinates import Rows
from ammd.geometry.lookup import FLOAT32_DROPS, Lookup, keys_of
from ammd.rows.families.base import Pool
from ammd.rows.scores import Score, one_by_one

_MOST_COLUMNS = 64
_FEWEST_VALUES = 7  # a column of fewer is all centre, spread and shape
_FEWEST_REPEATS = 5  # so many rows, all in one sample, are the fewest that could be significant
_NEIGHBOURS = 2  # distinct values on each side
_HEAPS = 3
_FAR = 1000  # spreads from zero, beyond which single precision would tie values that differ
_CHANCE_EXCESS = 3  # in standard deviations


@dataclass(frozen=True, eq=False)
class Precision:
    """For each column: how far each row's value stands above its neighbours in the pool's counts.

    Then the rows at the few values that stand highest. Values are matched in single precision, so that a
    trip through a text file changes nothing.
    """

    columns: np.ndarray  # (c,)
    origins: np.ndarray  # (c,)
    lookup: Lookup  # of the pool's values, the highest heaps first
    heights: np.ndarray  # (c, most values + 1): the last is for a value that the pool lacks
    chances: np.ndarray  # (c,): that the column has heaps at all

    @classmethod
    def fit(cls, pool: Pool, rng: np.random.Generator) -> Self | None:
        varying, scaler = pool.coordinates.varying, pool.coordinates.scaler
        if not len(varying):
            return None
        # Sorting is the cost here, so in wide data only the first rows show which columns have ties.
        glance = pool.rows.values[: max(256, (1 << 16) // len(varying)), varying]
        repeats = (np.diff(np.sort(glance.T), axis=1) == 0).sum(axis=1)
        tied = varying[repeats >= _FEWEST_REPEATS][: 4 * _MOST_COLUMNS]
        origins = np.where(np.abs(scaler.centre[tied] * scaler.scales[tied]) > _FAR, scaler.centre[tied], 0)
        found = []
        for column, origin in zip(tied, origins, strict=True):
            values = pool.rows.values[:, column]
            keys = keys_of(values[~np.isnan(values), None] - origin, np.zeros(1, int), FLOAT32_DROPS)
            distinct, counts = np.unique(keys.view(np.float64), return_counts=True)
            if len(distinct) >= _FEWEST_VALUES:
                found.append((column, origin, *_heaps(distinct.view(np.uint64), counts)))
        if not found:
            return None
        found = sorted(found, key=lambda each: -each[-1])[:_MOST_COLUMNS]
        columns, starts, known, own_heights, chances = zip(*found, strict=True)
        heights = np.zeros((len(columns), max(map(len, known)) + 1))
        for row, own in zip(heights, own_heights, strict=True):
            row[: len(own) - 1], row[-1] = own[:-1], own[-1]
        return cls(np.array(columns), np.array(starts), Lookup.of(known), heights, np.array(chances))

    def sums(self, rows: Rows, units: np.ndarray, n_units: int) -> np.ndarray:
        values = rows.values[:, self.columns] - self.origins
        places = self.lookup.find(keys_of(values, np.arange(len(self.columns)), FLOAT32_DROPS))
        sums = np.empty((n_units, len(self.columns), 1 + _HEAPS))
        for index, own in enumerate(places):
            heights = np.where(np.isnan(values[:, index]), 0, self.heights[index].take(own))
            sums[:, index, 0] = np.bincount(units, heights, n_units)
            heaped = np.flatnonzero((own >= 0) & (own < _HEAPS))
            counts = np.bincount(units[heaped] * _HEAPS + own[heaped], minlength=n_units * _HEAPS)
            sums[:, index, 1:] = counts.reshape(n_units, _HEAPS)
        return sums.reshape(n_units, -1)

    def scores(self, centred: np.ndarray) -> list[Score]:
        inputs = np.arange(centred.shape[1]).reshape(len(self.columns), -1)
        trust, chances = float(self.chances.max()), 0.5 * self.chances / self.chances.sum()
        overall, single = one_by_one(centred, inputs[:, 0]), one_by_one(centred, inputs[:, 1:].ravel())
        owners = np.repeat(self.columns, _HEAPS)[:, None]
        return [
            Score(
                "the precision of single columns",
                *overall,
                chances,
                trust,
                self.columns[:, None],
                "precision",
            ),
            Score(
                "single repeated values",
                *single,
                np.repeat(chances, _HEAPS) / _HEAPS,
                trust,
                owners,
                "repeats",
            ),
        ]


def _heaps(keys: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """From values in rising order: the same by prominence, their heights, and the chance of real heaps.

    The heights are centred, and one more at the end is for a value that is not among them.
    """
    padded = np.pad(np.log(counts), _NEIGHBOURS, mode="reflect")
    around = (np.convolve(padded, np.ones(2 * _NEIGHBOURS + 1), "valid") - np.log(counts)) / (2 * _NEIGHBOURS)
    heights = np.tanh((np.log(counts) - around) / 2)
    excess = 2 * (np.sqrt(counts) - np.exp(around / 2))  # about standard normal, if the counts are Poisson
    order = np.argsort(-excess, kind="stable")
    # One high heap is evidence, and so are many low ones.
    evidence = max(excess.max(), (np.square(excess).sum() - len(excess)) / np.sqrt(2 * len(excess)))
    chance = 0.02 + 0.98 * (1 + np.tanh(evidence - _CHANCE_EXCESS)) / 2
    unseen = heights[counts == counts.min()].mean()
    return keys[order], np.append(heights[order], unseen) - np.average(heights, weights=counts), float(chance)
