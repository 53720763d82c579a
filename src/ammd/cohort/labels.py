"""What is known about each sample, checked and turned into codes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ammd.errors import InputError

_MOST_NUMBERED_GROUPS = 6
_CONTROL = re.compile(
    r"(healthy|control|ctrl|unstim|untreated|uninfected|normal|baseline|vehicle|placebo|wildtype|negative).*"
    r"|.*controls?|ref|reference|hc|hd|hv|wt|ctl|neg|no|none|pre|before|mock|sham|dmso|naive|basal"
)


@dataclass(frozen=True, eq=False)
class Labels:
    """Arrays have one row for each sample. Codes run from 0."""

    table: pd.DataFrame  # the group, subject and batch as they were given
    groups: np.ndarray | None  # codes into `levels`, or the values of a continuous outcome
    levels: tuple[Any, ...]
    subjects: np.ndarray
    batches: np.ndarray | None
    categories: dict[str, np.ndarray]  # the discrete covariates
    quantities: dict[str, np.ndarray]  # the continuous ones

    @classmethod
    def of(
        cls, names: Sequence[str], keyed: bool, groups: Any, subjects: Any, batches: Any, covariates: Any
    ) -> Labels:
        """`keyed` says whether the names are the user's own, so that labels can be matched to them."""
        given = {"group": groups, "subject": subjects, "batch": batches}
        columns = {k: column(values, names, keyed, k) for k, values in given.items() if values is not None}
        categories, quantities = {}, {}
        for name, values in _covariate_columns(covariates, names).items():
            checked = column(values, names, keyed, f"covariate {name!r}")
            if _is_quantity(checked, values):
                quantities[str(name)] = checked.astype(float)
            else:
                categories[str(name)] = encode(checked)[0]
        codes, levels = None, ()
        if groups is not None:
            outcome = columns["group"]
            codes, levels = (outcome.astype(float), ()) if _is_quantity(outcome, groups) else encode(outcome)
            if len(levels) == 1:
                raise InputError(
                    f"Every sample is in the group {levels[0]!r}; a comparison needs two groups."
                )
        return cls(
            pd.DataFrame(columns, pd.Index(names, name="sample")),
            codes,
            levels,
            np.arange(len(names)) if subjects is None else encode(columns["subject"])[0],
            None if batches is None else encode(columns["batch"])[0],
            categories,
            quantities,
        )

    def only(self, kept: np.ndarray) -> Labels:
        """The labels of some of the samples, among which every group must remain."""
        return replace(
            self,
            table=self.table[kept],
            groups=None if self.groups is None else self.groups[kept],
            subjects=encode(self.subjects[kept])[0],
            batches=None if self.batches is None else encode(self.batches[kept])[0],
            categories={name: encode(codes[kept])[0] for name, codes in self.categories.items()},
            quantities={name: values[kept] for name, values in self.quantities.items()},
        )

    def outcome(self) -> np.ndarray:
        """One indicator for each group, or the continuous outcome in standard deviations."""
        assert self.groups is not None
        if self.levels:
            return np.eye(len(self.levels))[self.groups]
        return ((self.groups - self.groups.mean()) / self.groups.std())[:, None]

    def choose_case(self, case: Any, comparable: np.ndarray) -> int:
        """The position of the case group. By default it is the last that is not named like a control."""
        if case is None:
            controls = [bool(_CONTROL.fullmatch(re.sub(r"[\W_]", "", str(v).lower()))) for v in self.levels]
            return max(range(len(self.levels)), key=lambda i: (comparable[i], not controls[i], i), default=0)
        if not self.levels:
            raise InputError(f"case={case!r} needs groups that are categories.")
        found = [i for i, level in enumerate(self.levels) if level == case or str(level) == str(case)]
        found = found or [i for i, level in enumerate(self.levels) if str(level).lower() == str(case).lower()]
        if len(found) != 1:
            raise InputError(
                f"The case {case!r} is not one of the groups: {', '.join(map(repr, self.levels))}."
            )
        if comparable.any() and not comparable[found[0]]:
            raise InputError(f"The case {case!r} shares no subject or batch with another group.")
        return found[0]


def column(values: Any, names: Sequence[str], keyed: bool, what: str) -> np.ndarray:
    """One value for each sample. A dict or an indexed Series is matched by name, and the rest by position."""
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if isinstance(values, pd.Series) and keyed:
        index = values.index.map(str)
        if index.is_unique and set(names) <= set(index) and not _is_row_numbers(values.index, names):
            values = values.set_axis(index)[list(names)]
        elif values.index.dtype.kind not in "iu" and list(index) != list(names):
            missing = [name for name in names if name not in index]
            raise InputError(
                f"No {what} is given for {', '.join(missing[:10])}."
                if missing
                else f"The {what} is given twice for {index[index.duplicated()][0]}."
            )
    array = np.asarray(values, dtype=object)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (len(names),):
        found = f"{len(array)} values" if array.ndim == 1 else f"shape {array.shape}"
        raise InputError(
            f"There are {len(names)} clouds, but the {what} has {found}: give one for each cloud."
        )
    array = pd.Series(array).infer_objects().to_numpy()
    absent = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
    if absent.any():
        raise InputError(
            f"The {what} is missing or not finite for {', '.join(np.array(names)[absent][:10])}."
        )
    return array


def encode(values: np.ndarray) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Codes, and the sorted values that they stand for."""
    codes, levels = pd.factorize(values, sort=True)
    return codes, tuple(levels.tolist())


def _is_row_numbers(index: pd.Index, names: Sequence[str]) -> bool:
    # A table's default index says nothing about which sample a row is.
    return isinstance(index, pd.RangeIndex) and len(index) == len(names)


def _is_quantity(values: np.ndarray, given: Any) -> bool:
    """Numbers are, unless they take two values, or a few that each come up again: codes or doses."""
    if values.dtype.kind not in "iuf" or isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
        return False
    counts = np.unique(values, return_counts=True)[1]
    return len(counts) > 2 and (len(counts) > _MOST_NUMBERED_GROUPS or counts.min() == 1)


def _covariate_columns(covariates: Any, names: Sequence[str]) -> dict[Any, Any]:
    if covariates is None:
        return {}
    if isinstance(covariates, pd.DataFrame):
        return dict(covariates.items())
    if isinstance(covariates, Mapping):
        return {"covariate": covariates} if set(names) <= set(map(str, covariates)) else dict(covariates)
    if isinstance(covariates, pd.Series):
        return {covariates.name or "covariate": covariates}
    table = np.asarray(covariates, dtype=object)
    if table.ndim != 2:
        return {"covariate": table}
    table = table.T if len(table) == len(names) else table
    return {f"covariate {number}": values for number, values in enumerate(table, 1)}
