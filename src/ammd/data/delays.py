"""Rows of a series joined to those before them, so that a test can see its dynamics."""

from collections.abc import Iterator, Sequence
from numbers import Integral

import numpy as np

from ammd.data.clouds import Cloud, rows_per_chunk
from ammd.errors import InputError
from ammd.words import counted

MAX_DELAYED_COLUMNS = 10_000


def check_rows(name: str, value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or value < 1):
        raise InputError(f"{name} must be a positive whole number of rows, not {value!r}.")


def lags_of(delays: int | Sequence[int] | None) -> Sequence[int]:
    """The lags that `delays` stands for, in rising order."""
    if not isinstance(delays, Sequence | np.ndarray):
        check_rows("delays", delays)
        return range(1, (delays or 0) + 1)
    for lag in delays:
        check_rows("Each of the delays", lag)
    return sorted(set(map(int, delays)))


class Delayed(Cloud):
    """Each row, followed by the rows that came `lags` steps before it. The first rows have none, and go."""

    def __init__(self, source: Cloud, lags: Sequence[int]) -> None:
        self.name, self.n_columns = source.name, source.n_columns * (len(lags) + 1)
        if self.n_columns > MAX_DELAYED_COLUMNS:
            raise InputError(
                f"These delays make {self.n_columns:,} columns; the limit is {MAX_DELAYED_COLUMNS:,}."
            )
        self.source, self.lags, self.n_rows = source, (0, *lags), source.n_rows - lags[-1]
        if self.n_rows < 1:
            raise InputError(
                f"{self.name} has {counted(source.n_rows, 'row')}, too few for a delay of {lags[-1]:,}."
            )
        self.columns = source.columns and (
            *source.columns,
            *(f"{column}[t-{lag}]" for lag in lags for column in source.columns),
        )
        self.may_have_gaps = source.may_have_gaps
        names = self.columns or range(self.n_columns)
        copied = list(source.columns or range(source.n_columns)) * len(self.lags)
        self.levels = {
            new: source.levels[old] for new, old in zip(names, copied, strict=True) if old in source.levels
        }

    def chunks(self) -> Iterator[np.ndarray]:
        reach, step = self.lags[-1], rows_per_chunk(self.n_columns)
        rows = np.empty((0, self.source.n_columns))
        for chunk in self.source.chunks():
            rows = np.concatenate([rows[-reach:], chunk])
            for start in range(reach, len(rows), step):
                stop = min(start + step, len(rows))
                yield np.hstack([rows[start - lag : stop - lag] for lag in self.lags])

    def take(self, rows: np.ndarray) -> np.ndarray:
        sources = rows[:, None] + self.lags[-1] - np.array(self.lags)
        return self.source.take(sources.ravel()).reshape(len(rows), self.n_columns)
