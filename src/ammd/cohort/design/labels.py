"""What is known about each sample, checked and turned into codes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.design.controls import from_reference_to_case
from ammd.data.kinds import Kind
from ammd.data.labels import read_labels
from ammd.errors import InputError
from ammd.words import joined

MAX_GROUPS = 100

# A factor with this share of its variance within subjects is tested there. It is under a half because a
# subject's own samples are more alike than two subjects are.
_LEAST_WITHIN = 0.2
_EVENT_WORDS = {
    **dict.fromkeys(
        ["1", "true", "yes", "y", "event", "dead", "died", "deceased", "relapse", "relapsed"], True
    ),
    **dict.fromkeys(["0", "false", "no", "n", "censored", "alive", "living"], False),
}


class Factor(NamedTuple):
    """One column of labels."""

    name: str
    values: np.ndarray  # codes into `levels`, or numbers; -1 or NaN where missing
    levels: tuple[Any, ...]  # empty for a quantity

    @property
    def known(self) -> np.ndarray:
        return self.values >= 0 if self.levels or self.values.dtype.kind == "i" else np.isfinite(self.values)

    @property
    def reference(self) -> int:
        """The position of the level from which changes are measured."""
        return from_reference_to_case(self.levels)[0]

    def among(self, tested: np.ndarray) -> Factor:
        """Missing for all the other samples, and with only the levels that are left."""
        if not self.levels:
            return self._replace(values=np.where(tested, self.values, np.nan))
        present, codes = np.unique(self.values[tested], return_inverse=True)
        values = np.full(len(tested), -1)
        values[tested] = codes
        return Factor(self.name, values, tuple(self.levels[code] for code in present))

    def columns(self) -> np.ndarray:
        """One indicator for each level, or the quantity in standard deviations. Missing rows are 0."""
        if self.levels:
            return (self.values[:, None] == np.arange(len(self.levels))).astype(float)
        return np.nan_to_num((self.values - np.nanmean(self.values)) / (np.nanstd(self.values) or 1))[:, None]

    def varies_within(self, subjects: np.ndarray) -> bool:
        """Whether it changes from one of a subject's samples to the next, rather than between subjects."""
        columns = pd.DataFrame(self.columns()[self.known])
        within = columns - columns.groupby(subjects[self.known]).transform("mean")
        return bool(within.var().sum() > _LEAST_WITHIN * columns.var().sum())


class Reader(NamedTuple):
    """Matches columns of labels to the samples."""

    names: Sequence[str]
    keyed: bool  # whether the names are the user's own, so that labels can be matched to them
    kinds: Mapping[str, str] = {}  # "number" or "category", for columns whose kind the user has settled

    def factor(self, name: str, given: Any, *, quantity: bool = True, kind: Kind | None = None) -> Factor:
        values = column(given, self.names, self.keyed, name, complete=False)
        if isinstance(getattr(given, "dtype", None), pd.CategoricalDtype):
            kind = Kind.CATEGORY
        if (chosen := self.kinds.get(_name_of(given) or name)) is not None:
            if chosen not in (Kind.NUMBER, Kind.CATEGORY):
                raise InputError(f"The kind of {name!r} must be 'number' or 'category', not {chosen!r}.")
            kind = Kind(chosen) if quantity else Kind.CATEGORY
        read = read_labels(_name_of(given) or name, values.tolist(), quantity=quantity, kind=kind)
        return (
            Factor(name, read.values, ()) if read.kind == Kind.NUMBER else Factor(name, *encode(read.values))
        )

    def mask(self, name: str, given: Any) -> np.ndarray:
        values = column(given, self.names, self.keyed, name)
        if values.dtype != bool:
            raise InputError(f"{name}= takes True or False for each cloud.")
        return values


@dataclass(frozen=True, eq=False)
class Labels:
    """Arrays have one row for each sample. Codes run from 0.

    A sample that is not tested has the group -1, or the outcome NaN. It is still embedded and mapped.
    """

    table: pd.DataFrame  # the labels as they were given
    name: str  # of the groups or the outcome; empty if it has none
    groups: np.ndarray | None  # codes into `levels`, the values of a continuous outcome, or durations
    levels: tuple[Any, ...]
    subjects: np.ndarray
    batches: np.ndarray | None
    categories: dict[str, np.ndarray]  # the discrete covariates
    quantities: dict[str, np.ndarray]  # the continuous ones
    terms: dict[str, np.ndarray]  # (K, c): further terms of a formula, to regress out as they stand
    modifiers: tuple[Factor, ...]  # if there are any, their interaction with the groups is what is tested
    events: np.ndarray | None  # whether each duration ended in the event
    incomplete: np.ndarray  # whether a sample goes untested for lack of some label
    case: int | None = None  # the position of the group that the user asked for

    @classmethod
    def of(
        cls,
        reader: Reader,
        groups: Any,
        subjects: Any = None,
        batches: Any = None,
        covariates: Any = None,
        *,
        events: Any = None,
        subset: np.ndarray | None = None,
    ) -> Labels:
        """Labels for testing groups, a continuous outcome or, with `events`, survival."""
        factors = []
        if groups is not None:
            outcome = reader.factor("group", groups) if events is None else _durations(groups, reader)
            factors = [outcome._replace(name=_name_of(groups))]
        adjusted = read_covariates(reader, covariates)
        return cls.assemble(reader, factors, adjusted, {}, subjects, batches, events=events, subset=subset)

    @classmethod
    def assemble(
        cls,
        reader: Reader,
        factors: Sequence[Factor],
        covariates: Sequence[Factor],
        terms: Mapping[str, np.ndarray],
        subjects: Any,
        batches: Any,
        *,
        events: Any = None,
        subset: np.ndarray | None = None,
    ) -> Labels:
        """Labels for testing one factor, or the interaction of several."""
        if not factors:
            for option, value in {"events": events, "subset": subset}.items():
                if value is not None:
                    raise InputError(f"{option}= needs groups, an outcome or a formula to test.")
        names = reader.names
        roles = {
            role: reader.factor(role, given, quantity=False)
            for role, given in {"subject": subjects, "batch": batches, "event": events}.items()
            if given is not None
        }
        known = [factor.known for factor in (*factors, *covariates, *roles.values())]
        known += [np.isfinite(columns).all(axis=1) for columns in terms.values()]
        complete = np.all([np.ones(len(names), bool), *known], axis=0)
        chosen = np.ones(len(names), bool) if subset is None else subset
        tested = complete & chosen

        owners = _own_codes(roles["subject"]) if "subject" in roles else np.arange(len(names))
        if len(factors) > 1:
            # The factor that divides the subjects plays the part of the groups, as "arm" does in "visit:arm".
            factors = sorted(factors, key=lambda factor: (factor.varies_within(owners), not factor.levels))
        shown = ({"group": factors[0]} if factors else {}) | roles
        shown |= {factor.name: factor for factor in factors[1:] if factor.name not in shown}
        table = pd.DataFrame(
            {key: _shown(factor) for key, factor in shown.items()}, pd.Index(names, name="sample")
        )
        happened = None
        if "event" in roles:
            table["event"] = happened = _happened(roles["event"], tested)
        if factors:
            factors = [_checked(factor, tested) for factor in factors]
        else:
            tested = complete
        covariates = [factor.among(tested) for factor in covariates] if tested.any() else []
        covariates = [factor for factor in covariates if np.ptp(factor.values[tested]) > 0]
        return cls(
            table,
            factors[0].name if factors else "",
            factors[0].values if factors else None,
            factors[0].levels if factors else (),
            owners,
            _own_codes(roles["batch"]) if "batch" in roles else None,
            {factor.name: np.maximum(factor.values, 0) for factor in covariates if factor.levels},
            {factor.name: _filled(factor.values) for factor in covariates if not factor.levels},
            {name: np.where(tested[:, None], columns, 0) for name, columns in terms.items()},
            tuple(factors[1:]),
            happened,
            chosen & ~complete & bool(factors),
        )

    @property
    def tested(self) -> np.ndarray:
        """Whether each sample has all its labels, and lies in the subset that is compared."""
        return np.zeros(len(self.subjects), bool) if self.groups is None else self.factor.known

    @property
    def factor(self) -> Factor:
        assert self.groups is not None
        return Factor(self.name, self.groups, self.levels)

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
            terms={name: columns[kept] for name, columns in self.terms.items()},
            modifiers=tuple(factor._replace(values=factor.values[kept]) for factor in self.modifiers),
            events=None if self.events is None else self.events[kept],
            incomplete=self.incomplete[kept],
        )

    def among(self, tested: np.ndarray) -> Labels:
        """The same samples, of which only these are tested."""
        factor = self.factor.among(tested)
        modifiers = tuple(modifier.among(tested) for modifier in self.modifiers)
        return replace(self, groups=factor.values, levels=factor.levels, modifiers=modifiers, case=None)

    def outcome(self) -> np.ndarray:
        """One indicator for each group, or the outcome in standard deviations. Untested rows are 0."""
        return self.factor.columns()

    def position(self, group: Any) -> int:
        """Where a group that the user names is among the levels."""
        if not self.levels:
            raise InputError(f"{group!r} cannot be chosen, since the groups are not categories.")
        found = [i for i, level in enumerate(self.levels) if level == group or str(level) == str(group)]
        found = found or [
            i for i, level in enumerate(self.levels) if str(level).lower() == str(group).lower()
        ]
        if len(found) != 1:
            raise InputError(f"{group!r} is not one of the groups: {', '.join(map(repr, self.levels))}.")
        return found[0]

    def choose_case(self, comparable: np.ndarray | None = None) -> int:
        """The position of the case group. By default it is the last that is not named like a control."""
        if not self.levels:
            return 0
        if comparable is None or not comparable[: len(self.levels)].any():
            comparable = np.ones(len(self.levels), bool)
        if self.case is None:
            return next(i for i in reversed(from_reference_to_case(self.levels)) if comparable[i])
        if not comparable[self.case]:
            raise InputError(
                f"The case {self.levels[self.case]!r} shares no subject or batch with another group."
            )
        return self.case


def read_covariates(reader: Reader, covariates: Any) -> list[Factor]:
    return [
        reader.factor(str(name), given)
        for name, given in _covariate_columns(covariates, reader.names).items()
    ]


def column(values: Any, names: Sequence[str], keyed: bool, what: str, *, complete: bool = True) -> np.ndarray:
    """One value for each sample. A dict or an indexed Series is matched by name, and the rest by position."""
    if isinstance(values, Mapping):
        values = _by_name(pd.Series(values), names, what) if keyed else _by_position(values)
    elif isinstance(values, pd.Series) and keyed and not _is_row_numbers(values.index, names):
        values = _by_name(values, names, what)
    array = np.asarray(values, dtype=object)
    array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
    if array.shape != (len(names),):
        found = f"{len(array)} values" if array.ndim == 1 else f"shape {array.shape}"
        raise InputError(
            f"There are {len(names)} clouds, but the {what} has {found}: give one for each cloud."
        )
    if infinite := [name for name, value in zip(names, array, strict=True) if _is_infinite(value)]:
        raise InputError(f"The {what} is not finite for {joined(infinite)}.")
    absent = pd.isna(array)
    if absent.any():
        if complete:
            raise InputError(f"The {what} is missing for {joined(np.array(names)[absent])}.")
        return np.array([None if gap else value for gap, value in zip(absent, array, strict=True)], object)
    return pd.Series(array).infer_objects().to_numpy()


def encode(values: np.ndarray) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Codes, with -1 for a missing value, and the sorted values that they stand for."""
    codes, levels = pd.factorize(values, sort=True)
    return codes, tuple(levels.tolist())


def _is_infinite(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isinf(value))


def _by_name(values: pd.Series, names: Sequence[str], what: str) -> pd.Series:
    index = values.index.map(str)
    if missing := [name for name in names if name not in index]:
        strays = index.difference(list(names), sort=False)
        hint = f" It is given for {joined(strays)}, but no cloud has such a name." if len(strays) else ""
        raise InputError(f"No {what} is given for {joined(missing)}.{hint}")
    if not index.is_unique:
        raise InputError(f"The {what} is given twice for {index[index.duplicated()][0]}.")
    return values.set_axis(index)[list(names)]


def _by_position(values: Mapping[Any, Any]) -> list[Any]:
    if set(values) == set(range(len(values))):
        return [values[position] for position in range(len(values))]
    return list(values.values())


def _is_row_numbers(index: pd.Index, names: Sequence[str]) -> bool:
    """A table's default index, whole or filtered, says nothing about which sample a row is."""
    if isinstance(index, pd.RangeIndex) and index.start == 0:
        return len(index) == len(names)
    return index.dtype.kind in "iu" and not set(index.map(str)) & set(names)


def _name_of(given: Any) -> str:
    name = getattr(given, "name", None)
    return name if isinstance(name, str) else ""


def _durations(given: Any, reader: Reader) -> Factor:
    durations = reader.factor("duration", given, kind=Kind.NUMBER)
    if durations.levels:
        raise InputError("With events, the outcome must be durations, given as numbers.")
    if (negative := durations.values < 0).any():
        raise InputError(f"The duration is negative for {joined(np.array(reader.names)[negative])}.")
    return durations


def _happened(events: Factor, tested: np.ndarray) -> np.ndarray:
    words = [str(level).casefold().removesuffix(".0") for level in events.levels]
    if not set(words) <= set(_EVENT_WORDS):
        raise InputError(
            "An event is 1 or true where it happened, and 0 or false where the time was censored. "
            f"These events are {joined(map(repr, events.levels))}."
        )
    happened = np.array([*(_EVENT_WORDS[word] for word in words), False])[events.values]
    if not happened[tested].any():
        raise InputError("Every time is censored, so there is no event to explain.")
    return happened


def _checked(factor: Factor, tested: np.ndarray) -> Factor:
    what = repr(factor.name) if factor.name else "the group"
    if not tested.any():
        raise InputError("No sample is left to test: each lacks some label, or lies outside the subset.")
    factor = factor.among(tested)
    if len(factor.levels) == 1:
        raise InputError(f"Every sample has {factor.levels[0]!r} as {what}; a comparison needs two groups.")
    if not np.ptp(factor.values[tested]):
        raise InputError(f"Every sample has the same value of {what}, so there is nothing to test.")
    if len(factor.levels) > MAX_GROUPS:
        raise InputError(
            f"There are {len(factor.levels):,} different values of {what}, and at most {MAX_GROUPS} groups "
            "can be compared. To set many samples against one control, use a screen."
        )
    return factor


def _shown(factor: Factor) -> np.ndarray:
    if factor.values.dtype.kind == "f":
        return factor.values
    return pd.Series([*factor.levels, None], dtype=object).iloc[factor.values].infer_objects().to_numpy()


def _own_codes(factor: Factor) -> np.ndarray:
    """A sample with no subject or batch is in one of its own."""
    missing = factor.values < 0
    return np.where(missing, len(factor.levels) + np.cumsum(missing) - 1, factor.values)


def _filled(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nanmean(values), values)


def _covariate_columns(covariates: Any, names: Sequence[str]) -> dict[Any, Any]:
    if covariates is None:
        return {}
    if isinstance(covariates, pd.DataFrame):
        return dict(covariates.items())
    if isinstance(covariates, Mapping):
        by_sample = all(
            np.ndim(value) == 0 and not isinstance(value, Mapping) for value in covariates.values()
        )
        return {"covariate": covariates} if covariates and by_sample else dict(covariates)
    if isinstance(covariates, pd.Series):
        return {covariates.name or "covariate": covariates}
    table = np.asarray(covariates, dtype=object)
    if table.ndim != 2:
        return {"covariate": table}
    table = table.T if len(table) == len(names) else table
    return {f"covariate {number}": values for number, values in enumerate(table, 1)}
