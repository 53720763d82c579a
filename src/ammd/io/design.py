"""From the columns of a sheet to each sample's group, subject, batch and covariates, named or not."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ammd.data import twins
from ammd.data.clouds import Cloud
from ammd.data.kinds import Kind
from ammd.data.labels import read_labels, spelling
from ammd.data.numbers import GAPS
from ammd.errors import InputError
from ammd.io.faults import quoted
from ammd.io.filters import find_column
from ammd.io.names import fold
from ammd.io.sheet import SAMPLE_COLUMNS

_NUMBERED = "((uu)?id|identifier|code|name|label|tag|key|no|nr|num|number|#)?"
_SUBJECT = re.compile(
    "(study|unique|anon|orig|original)?(subject|subj|patient|pat|pt|donor|participant|individual|person|"
    f"volunteer|mouse|animal|rat)s?{_NUMBERED}|id|pid|ptid|usubjid|mrn|caseid"
)
_BATCH = re.compile(
    rf"(\w*batch|(seq|sequencing|staining|acquisition|cytof)?(run|plate|lane|chip)){_NUMBERED}"
)


@dataclass
class Columns:
    """A table of text with a row for each sample. Notes gather as columns are asked for."""

    table: pd.DataFrame
    owner: str
    notes: list[str] = field(default_factory=list)
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # as the user gave them
    unusable: Mapping[str, str] = field(default_factory=dict)  # further columns, each with the reason
    decimal: str = ""
    separator: str = ","

    def get(self, name: str, *, quantity: bool = True) -> pd.Series:
        """Numbers for a quantity and text for categories, with gaps where a value is missing."""
        known = list(dict.fromkeys([*self.table.columns, *self.unusable]))
        if (column := find_column(name, known)) is None:
            has = f"Its columns are {quoted(known)}." if known else "Give a sample sheet that has one."
            raise InputError(f"{self.owner} has no column {name!r}. {has}")
        if column in self.unusable:
            raise InputError(
                f"A label must be constant within a sample, but {column!r} of {self.owner} "
                f"{self.unusable[column]}."
            )
        kind = next((kind for given, kind in self.kinds.items() if fold(given) == fold(column)), None)
        found = read_labels(
            column,
            self.table[column],
            quantity=quantity,
            kind=kind,
            decimal=self.decimal,
            separator=self.separator,
        )
        if pd.isna(found.values).all():
            raise InputError(f"The column {column!r} of {self.owner} is empty.")
        self.notes += [note for note in found.notes if note not in self.notes]
        return pd.Series(found.values, self.table.index, found.values.dtype, column)

    def _named(self, name: str) -> pd.Series | None:
        turned_off = name.casefold() == "none" and find_column(name, list(self.table.columns)) is None
        return None if turned_off else self.get(name, quantity=False)

    def _free(self, taken: Collection[str]) -> list[str]:
        return [column for column in self.table.columns if fold(column) not in set(map(fold, taken))]

    def _typed(self, column: str) -> pd.Series:
        cells = self.table[column]
        return cells[~cells.isin(GAPS)].map(spelling)

    def batches(self, name: str | None, taken: Collection[str]) -> pd.Series | None:
        """The named column, or else one that is called a batch, a plate or a run and holds several."""
        if name is not None:
            return self._named(name)
        found = (column for column in self._free(taken) if _BATCH.fullmatch(fold(column)))
        for column in sorted(found, key=lambda column: "batch" not in fold(column)):
            if 1 < self._typed(column).nunique() <= len(self.table) / 2:
                self.notes.append(f"The column {column!r} gives the batches (--batch none overrides this).")
                return self.get(column, quantity=False)
        return None

    def subjects(self, name: str | None, taken: Collection[str]) -> pd.Series | None:
        """The named column, or else one that is called a subject's or a sample's and repeats."""
        if name is not None:
            return self._named(name)
        free = self._free(taken)
        plain = [column for column in free if _SUBJECT.fullmatch(fold(column))]
        # Several files of one sample are not independent either.
        files = [c for c in free if fold(c) in SAMPLE_COLUMNS and self.table[c].duplicated().any()]
        for column in plain + files:
            # A yes-or-no column such as "patient" says who is ill, and not who is who.
            if set(self._typed(column)) <= {"yes", "no", "y", "n", "true", "false"}:
                continue
            known = (subjects := self.get(column, quantity=False)).dropna()
            if known.nunique() == 1 < len(known):
                self.notes.append(
                    f"Every sample has the same {column}, so a result holds for that one alone."
                )
            elif known.duplicated().any():
                self.notes.append(
                    f"Samples with the same {column!r} are one subject's (--subject none overrides this)."
                )
                return subjects
        return None

    def subjects_by_likeness(
        self, clouds: Sequence[Cloud], groups: pd.Series, taken: Collection[str]
    ) -> pd.Series | None:
        """A column of any name that divides the groups into sets of samples, where those are alike."""
        outcome, nested = pd.factorize(groups, use_na_sentinel=False)[0], {}
        strata = np.zeros_like(outcome) if groups.dtype.kind == "f" else outcome
        for column in self._free(taken):
            # A sample with no value is a set of its own.
            sets = pd.factorize(self._typed(column).reindex(self.table.index))[0]
            sets[sets < 0] = sets.max() + 1 + np.arange(np.count_nonzero(sets < 0))
            table = pd.DataFrame({"set": sets, "outcome": outcome, "stratum": strata})
            shared = table[table.duplicated("set", keep=False)]
            within = (shared.groupby("set")["outcome"].nunique() == 1).mean() >= 0.75
            if (
                2 * len(shared) >= len(table)
                and within
                and table.groupby("stratum")["set"].nunique().min() > 1
            ):
                nested[column] = sets
        features = twins.summaries(clouds) if nested else np.empty(0)
        # Animals share cages, so the coarsest sets are the independent ones.
        for column in sorted(nested, key=lambda column: nested[column].max()):
            if twins.are_alike(features, nested[column], strata):
                self.notes.append(
                    f"Samples with the same {column!r} share a group and are alike, so they count as one "
                    "subject's (--subject none overrides this)."
                )
                return self.get(column, quantity=False).fillna(self.table.index.to_series())
        return None
