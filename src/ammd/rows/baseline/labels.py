"""What rows and samples are labelled with: units, strata and dates."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.errors import InputError
from ammd.words import counted, joined

# Only with the year first, since 03/04 may be March or April.
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?:[T _](\d\d):(\d\d))?(?!\d)")


class Labels(NamedTuple):
    codes: np.ndarray  # for each row, the position of its label
    names: tuple[str, ...]

    @classmethod
    def of(cls, values: Any, cloud: Cloud, what: str) -> Labels | None:
        if values is None:
            return None
        import pandas as pd

        if np.ndim(values) != 1 or len(values) != cloud.n_rows:
            raise InputError(
                f"{what} must be a column's name or one label for each row, but {cloud.name} has "
                f"{counted(cloud.n_rows, 'row')} and {what} has the shape {np.shape(values)}."
            )
        codes, found = pd.factorize(pd.Series(values))
        # A label is its text, so that 1, 1.0 and "1" are one stratum in every table and file.
        texts = [re.sub(r"(?<=\d)\.0$", "", str(label).strip()) for label in found]
        merged, names = pd.factorize(np.array([*texts, ""], object))
        if len(gaps := np.flatnonzero(merged[codes] == merged[-1])):
            raise InputError(f"{what} has no label for row {gaps[0]} of {cloud.name}.")
        return cls(merged[codes], tuple(names[:-1]))

    def counts_among(self, strata: Sequence[str], sample: str) -> np.ndarray:
        """The rows in each of the baseline's strata."""
        counts = dict(zip(self.names, np.bincount(self.codes), strict=True))
        if unknown := [repr(name) for name in counts if name not in strata]:
            raise InputError(
                f"{sample} has rows in {joined(unknown)}, but the baseline's strata are "
                f"{joined(map(repr, strata))}. Rows can be compared only within a stratum."
            )
        return np.array([counts.get(name, 0) for name in strata])


def labels_of(rows: Any, given: Any, what: str, owner: str) -> Any:
    """The labels themselves, if `given` is the name of their column."""
    if not isinstance(given, str):
        return given
    if isinstance(rows, Cloud) and hasattr(rows, "annotation"):
        return rows.annotation(given)
    if isinstance(rows, Cloud) or given not in _column_names(rows):
        raise InputError(f"The {what} are in the column {given!r}, but {owner} has no such column.")
    return rows[given]


def without_columns(rows: Any, names: Collection[str]) -> Any:
    if not names or isinstance(rows, Cloud):  # a reader has left them out already
        return rows
    kept = [name for name in _column_names(rows) if name not in names]
    return rows.select(kept) if hasattr(rows, "select") else rows[kept]


def _column_names(rows: Any) -> list[Hashable]:
    return list(rows.schema.names if hasattr(rows, "num_columns") else getattr(rows, "columns", ()))


def dates_in(names: Sequence[Hashable]) -> np.ndarray | None:
    """The date that each sample's name is or holds, if every one has a date."""
    dates = []
    for name in names:
        if (found := _DATE.search(str(name))) is None:
            return None
        year, _, month, day, hour, minute = found.groups("0")
        try:
            dates.append(datetime.datetime(int(year), int(month), int(day), int(hour), int(minute)))
        except ValueError:
            return None
    return np.array(dates, "datetime64[s]")
