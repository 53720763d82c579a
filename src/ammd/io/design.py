"""From the columns that the user names to a group, subject, batch and covariates for each sample."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import Faults, listed, quoted
from ammd.io.filters import find_column
from ammd.io.formats.numbers import to_numbers
from ammd.io.sheet import SAMPLE_COLUMNS

_SUBJECT = re.compile(
    "(study|unique|anon|orig|original)?"
    "(subject|subj|patient|pat|pt|donor|participant|individual|person|volunteer|mouse|animal|rat)s?"
    "((uu)?id|identifier|code|name|label|tag|key|no|nr|num|number|#)?|id|pid|ptid|usubjid|mrn|caseid"
)
_MOST_GROUPS = 6


class Columns:
    """A table of text with a row for each sample. Faults and notes gather as columns are asked for."""

    def __init__(self, table: pd.DataFrame, owner: str, varying: Mapping[str, str], faults: Faults) -> None:
        self.table, self.owner, self.varying, self.faults = table, owner, varying, faults
        self.notes: list[str] = []

    def _cells(self, name: str, purpose: str) -> pd.Series | None:
        column = find_column(name, [*self.table.columns, *self.varying])
        if column is None:
            has = f"Its columns are {quoted([*self.table.columns, *self.varying])}."
            self.faults.append(
                f"{self.owner} has no column {name!r} for the {purpose}. "
                + (has if len(self.table.columns) else "Give a sample sheet that has one.")
            )
        elif column in self.varying:
            self.faults.append(
                f"The {purpose} must be constant within a sample, but {column!r} of {self.owner} "
                f"varies within {self.varying[column]!r}."
            )
        elif blank := list(self.table.index[self.table[column] == ""]):
            self.faults.append(f"{self.owner} has no {column} for {listed(blank)}.")
        else:
            return self.table[column]
        return None

    def labels(self, name: str, purpose: str) -> pd.Series | None:
        cells = self._cells(name, purpose)
        return None if cells is None else self._in_one_spelling(cells)

    def _in_one_spelling(self, cells: pd.Series) -> pd.Series:
        labels = names.commonest_spellings(Counter(cells))
        self.notes += [f"In {cells.name!r}, {a!r} is taken as {b!r}." for a, b in labels.items() if a != b]
        return cells.map(labels)

    def values(self, name: str, purpose: str) -> pd.Series | None:
        """Numbers for a quantity, and text for categories."""
        if (cells := self._cells(name, purpose)) is None:
            return None
        with self.faults.gathered():
            numbers = to_numbers(list(cells), f"column {cells.name!r} of {self.owner}")
            found = [number for number in numbers if number is not None and np.isfinite(number)]
            levels = len(set(found))
            # Few values that each come up again and again are codes or doses, and each is a group.
            categories = levels <= 2 or (
                purpose == "group" and levels <= _MOST_GROUPS and min(map(found.count, set(found))) > 1
            )
            if categories or len(found) <= len(cells) / 2:
                return self._in_one_spelling(cells)
            if len(found) == len(cells):
                self.notes.append(f"{cells.name!r} is taken as a quantity, with {levels} different values.")
                return pd.Series(found, cells.index, name=cells.name)
            pairs = zip(cells.items(), numbers, strict=True)
            odd = [f"{cell!r} for {sample}" for (sample, cell), number in pairs if number not in found]
            raise InputError(f"Column {cells.name!r} of {self.owner} holds numbers, but also {listed(odd)}.")
        return None

    def subjects(self, name: str | None, group: pd.Series | None) -> pd.Series | None:
        if name is not None:
            turned_off = name.casefold() == "none" and find_column(name, list(self.table.columns)) is None
            return None if turned_off else self.labels(name, "subject")
        plain = [column for column in self.table.columns if _SUBJECT.fullmatch(names.fold(column))]
        # Several files of one sample are not independent either.
        for column in plain + [
            column for column in self.table.columns if names.fold(column) in SAMPLE_COLUMNS
        ]:
            known = self.table[column][self.table[column] != ""].map(names.spelling)
            # A yes-or-no column such as "patient" says who is ill, and not who is who.
            if not known.duplicated().any() or set(known) <= {"yes", "no", "y", "n", "true", "false"}:
                continue
            if known.nunique() == 1:
                self.notes.append(
                    f"Every sample has the same {column}, so a result holds for that {column} alone."
                )
            elif group is None:
                return self._in_one_spelling(self.table[column]) if len(known) == len(self.table) else None
            elif column != group.name:
                self.notes.append(
                    f"Samples with the same {column!r} are treated as one subject's "
                    "(--subject none overrides this)."
                )
                return self.labels(column, "subject")
        return None
