"""From the columns that a command names to the design's arguments of `compare_groups`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.design.formula import columns_named
from ammd.data.kinds import Kind
from ammd.data.labels import spelling
from ammd.data.numbers import GAPS
from ammd.errors import InputError
from ammd.io.filters import find_column, parse_rule
from ammd.io.names import fold
from ammd.words import joined

if TYPE_CHECKING:
    from ammd.io import Cohort

_REFERENCE_COLUMN = re.compile(r"(is)?(batch)?(reference|anchor|bridge|bridging)(sample|control)?")
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n"}


class Question(NamedTuple):
    """What is to be tested, in the sheet's own words."""

    group: str | None
    case: str | None
    against: str | None
    formula: str | None
    test: str | None
    duration: str | None
    event: str | None
    subset: Sequence[str]
    reference_samples: str | None

    def check(self) -> None:
        """Refuse flags that do not go together, before any file is read."""
        if self.group and self.duration:
            raise InputError(
                "Give --group or --duration, not both. To adjust survival for a group, use --covariate."
            )
        if self.formula and (self.duration or self.event):
            raise InputError("A formula takes no --duration or --event. To adjust survival, use --covariate.")
        if self.duration and not self.event:
            raise InputError("--duration needs --event, the column that says which times ended in the event.")
        if self.event and not (self.duration or self.group):
            raise InputError("--event needs --duration, the column of times to the event or to censoring.")
        if self.test and not self.formula:
            raise InputError("--test names a term of a formula: give --formula too.")
        if self.formula and self.group and self.test not in (None, self.group):
            raise InputError("With --formula, name the term to test by --test, and leave out --group.")
        if (self.case or self.against) and not (self.group or self.formula):
            raise InputError("A group was named, but no column of groups: give --group too.")
        if self.subset and not (self.group or self.formula or self.duration):
            raise InputError("--subset chooses the samples to test: give --group too.")

    @property
    def columns(self) -> list[str]:
        terms = [] if self.formula is None else columns_named(self.formula)
        return [name for name in (self.group, self.duration, self.event, *terms) if name]

    def columns_of(self, cohort: Cohort) -> list[str]:
        """Those of the whole design, with the subjects, batches and covariates."""
        found = [str(values.name) for values in (cohort.subjects, cohort.batches) if values is not None]
        return [*self.columns, *found, *([] if cohort.covariates is None else cohort.covariates)]

    def arguments(self, cohort: Cohort, *, find_subjects: bool) -> tuple[Cohort, dict[str, Any]]:
        """The cohort, with any subjects that the outcome reveals, and the design for `compare_groups`."""
        design: dict[str, Any] = {"groups": cohort.groups}
        outcome = None
        if self.formula is not None:
            sheet, test = _with_numbers(cohort, columns_named(self.formula)), self.test or self.group
            design = {"design": sheet, "formula": self.formula, "test": test}
            outcome = sheet.get(columns_named(test or self.formula)[0])
        elif self.event is not None:
            outcome = _with_numbers(cohort, [self.duration or self.group or ""]).iloc[:, 0]
            design = {"groups": outcome, "events": cohort.column(self.event, quantity=False)}
        if outcome is not None and find_subjects and cohort.subjects is None:
            subjects = cohort.columns.subjects_by_likeness(cohort.clouds, outcome, self.columns_of(cohort))
            cohort = replace(cohort, subjects=subjects)
        return cohort, design | {
            "subjects": cohort.subjects,
            "batches": cohort.batches,
            "covariates": cohort.covariates,
            "case": self.case,
            "subset": _samples_passing(cohort, self.subset) if self.subset else None,
            "reference_samples": _reference_samples(cohort, self.reference_samples, self.columns_of(cohort)),
            "kinds": cohort.kinds,
        }


def _with_numbers(cohort: Cohort, names: Sequence[str]) -> pd.DataFrame:
    """Columns in which numbers stay numbers, however few they are: the design says what they mean."""
    columns = {}
    for name in names:
        heading = find_column(name, list(cohort.samples.columns))
        texts = pd.Series() if heading is None else _without_gaps(cohort.samples[heading])
        numbers = pd.to_numeric(texts, errors="coerce")
        if numbers.count() == texts.count() > 0 and cohort.kinds.get(heading or "") != Kind.CATEGORY:
            columns[name] = numbers
        else:
            columns[name] = cohort.column(name)
    return pd.DataFrame(columns)


def _samples_passing(cohort: Cohort, rules: Sequence[str]) -> np.ndarray:
    """The samples that pass every rule, such as 'visit == 2' or 'age > 60'."""
    passing = np.ones(len(cohort.clouds), bool)
    for rule in map(parse_rule, rules):
        if rule.is_threshold:
            numbers = pd.to_numeric(cohort.column(rule.column), errors="coerce").to_numpy(float)
            if np.isnan(numbers).all():
                raise InputError(f"The rule '{rule}' compares numbers, but {rule.column!r} holds text.")
            passing &= rule.passes(numbers)
            continue
        values = cohort.column(rule.column, quantity=False)
        wanted = [value.strip() for value in rule.value.split("|")]
        spellings = values.map(spelling, na_action="ignore")
        if unknown := [value for value in wanted if spelling(value) not in set(spellings)]:
            raise InputError(
                f"The rule '{rule}' names {joined(map(repr, unknown))}, but {rule.column!r} holds only "
                f"{joined(map(repr, values.dropna().unique()), 20)}."
            )
        passing &= spellings.isin(map(spelling, wanted)).to_numpy() != (rule.comparison == "!=")
    if not passing.any():
        raise InputError(f"No sample passes {joined(map(repr, rules))}.")
    return passing


def _reference_samples(cohort: Cohort, rule: str | None, taken: Sequence[str]) -> np.ndarray | None:
    """The samples that a rule or a yes-or-no column picks, or else those of a column named for them."""
    if rule is None:
        if cohort.batches is None:
            return None
        free = cohort.samples.columns.difference(list(taken), sort=False)
        named = (column for column in free if _REFERENCE_COLUMN.fullmatch(fold(column)))
        if (rule := next((column for column in named if _ticked(cohort, column) is not None), None)) is None:
            return None
        cohort.notes.append(
            f"The column {rule!r} marks reference samples (--reference-samples none overrides this)."
        )
    if re.search("[<>=]", rule):
        return _samples_passing(cohort, [rule])
    if rule.casefold() == "none":
        return None
    if (ticked := _ticked(cohort, rule)) is None:
        raise InputError(
            f"The column {rule!r} must say yes for each reference sample and no, or nothing, for the others. "
            f"Or give a rule, such as '{rule} == reference'."
        )
    return ticked


def _ticked(cohort: Cohort, column: str) -> np.ndarray | None:
    values = cohort.column(column, quantity=False).map(spelling, na_action="ignore")
    ticked = values.isin(_YES).to_numpy()
    return ticked if ticked.any() and set(values.dropna()) <= _YES | _NO else None


def _without_gaps(texts: pd.Series) -> pd.Series:
    return texts.mask(texts.isin(GAPS))
