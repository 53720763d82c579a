"""Samples with categories and gaps, read so that a column is of one kind in all of them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ammd.data.clouds import (
    Cloud,
    Columns,
    Originals,
    Recoded,
    as_cloud,
    check_names,
    match_columns,
    matched,
    refuse_values,
    shared_columns,
)
from ammd.data.columns import Table
from ammd.data.kinds import Kind, level_code
from ammd.errors import InputError
from ammd.words import joined

BOOLEANS = {"False": False, "True": True}
_COMPARED = Kind.NUMBER, Kind.CATEGORY


def as_tables(samples: Mapping[Any, Any], *, keep_all: bool = False) -> list[Cloud]:
    """Wrap named samples of any kind, and give them one order of columns.

    Times, identifiers and empty columns are left out, unless `keep_all`: a user's function may need them.
    """
    names = [str(name) for name in samples]
    read = [
        None if isinstance(sample, Cloud) else Table.of(sample, name)
        for name, sample in zip(names, samples.values(), strict=True)
    ]
    tables = [table for table in read if table is not None]
    # Beside a bare array, columns are matched by position, so none may go.
    kinds, left_out = _agree(tables, keep_all=keep_all or len(tables) < len(read))
    clouds: list[Cloud] = []
    for name, sample, table in zip(names, samples.values(), read, strict=True):
        if table is None:
            clouds.append(as_cloud(sample, name, may_have_gaps=True))
        else:
            clouds.append(_keyed_like(table, tables).cloud(kinds))
            clouds[-1].left_out = left_out
    clouds = matched(clouds)
    _check_kinds(clouds)
    return at_one_precision(clouds)


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns that some samples share. It reads further rows in the same way, and writes rows back."""

    columns: Columns | None
    n_columns: int
    levels: Mapping[Hashable, Mapping[float, str]] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    originals: Mapping[Hashable, Originals] = field(default_factory=dict)

    @classmethod
    def of(cls, clouds: Sequence[Cloud]) -> Layout:
        levels: dict[Hashable, dict[float, str]] = {}
        originals: dict[Hashable, Originals] = {}
        for cloud in clouds:
            for key, own in cloud.levels.items():
                levels.setdefault(key, {}).update(own)
            for key, stored in cloud.originals.items():
                earlier = originals.get(key, stored)
                originals[key] = earlier._replace(values={**earlier.values, **stored.values})
        return cls(shared_columns(clouds), clouds[0].n_columns, levels, clouds[0].left_out, originals)

    @property
    def column_keys(self) -> Sequence[Hashable]:
        return self.columns or range(self.n_columns)

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(Kind.CATEGORY if key in self.levels else Kind.NUMBER for key in self.column_keys)

    def match(self, sample: Any, name: str, owner: str = "the samples") -> Cloud:
        """A further sample, with these columns and kinds. In an array of numbers, categories are codes."""
        table = None if isinstance(sample, Cloud) else Table.of(sample, name)
        if table is None:
            cloud = as_cloud(sample, name, may_have_gaps=True)
            return match_columns(cloud, self.columns, self.n_columns, owner)
        stored = {key: values for key, values in table.stored.items() if str(key) not in self.left_out}
        table = _with_keys(table._replace(stored=stored), self.column_keys, self.columns is not None, owner)
        for key, levels in self.levels.items():
            values = table.stored[key]
            is_flag = isinstance(values, np.ndarray) and np.isin(values[~np.isnan(values)], (0, 1)).all()
            if is_flag and set(levels.values()) <= set(BOOLEANS):
                table.stored[key] = np.where(np.isnan(values), "", (values == 1).astype(str)).astype(object)
        return table.cloud(dict(zip(self.column_keys, self.kinds, strict=True)))

    def restore(self, rows: np.ndarray) -> Any:
        """A copy of the rows as the user gave them: a pandas DataFrame if the columns have names."""
        if self.columns is None and not self.levels:
            return np.array(rows, dtype=np.float64)
        import pandas as pd

        frame = pd.DataFrame(rows, columns=list(self.column_keys), dtype=np.float64, copy=True)
        for key, levels in self.levels.items():
            as_read = {code: BOOLEANS.get(text, text) for code, text in levels.items()}
            values, declared = self.originals.get(key, (as_read, False))
            frame[key] = frame[key].map({**as_read, **values})
            if declared:
                frame[key] = pd.Categorical(frame[key], list(dict.fromkeys(values.values())))
        return frame if self.columns else frame.to_numpy()


def _agree(tables: Sequence[Table], *, keep_all: bool) -> tuple[dict[Hashable, Kind], dict[str, str]]:
    """The kind of each column to compare, and the reason why each of the others is left out."""
    if not tables:
        return {}, {}
    tables = [_keyed_like(table, tables) for table in tables]
    kinds = {key: _common_kind(key, tables) for key in _first(tables).stored}
    compared = {key: kind for key, kind in kinds.items() if kind in _COMPARED}
    if compared and not keep_all and all(table.named for table in tables):
        return compared, {str(key): str(kind) for key, kind in kinds.items() if key not in compared}
    for key in kinds.keys() - compared.keys():
        are_numbers = all(isinstance(table.stored[key], np.ndarray) for table in tables)
        if not (are_numbers or keep_all):
            raise InputError(f"Column {key!r} is of the kind {kinds[key].value!r}, which cannot be compared.")
        kinds[key] = Kind.NUMBER if are_numbers else Kind.CATEGORY
    return kinds, {}


def _common_kind(key: Hashable, tables: Sequence[Table]) -> Kind:
    """A column is left out only if no sample gives a reason to compare it."""
    kinds = [table.kind(key) for table in tables]
    categories = [table for table, kind in zip(tables, kinds, strict=True) if kind == Kind.CATEGORY]
    if Kind.NUMBER in kinds and all(table.is_boolean(key) for table in categories):
        return Kind.NUMBER
    return next(kind for kind in (Kind.CATEGORY, Kind.TIME, Kind.IDENTIFIER, Kind.MISSING) if kind in kinds)


def _first(tables: Sequence[Table]) -> Table:
    return next((table for table in tables if table.named), tables[0])


def _keyed_like(table: Table, tables: Sequence[Table]) -> Table:
    first = _first(tables)
    return _with_keys(table, tuple(first.stored), first.named, first.name)


def _with_keys(table: Table, keys: Sequence[Hashable], named: bool, owner: str) -> Table:
    """The table with the owner's keys: matched by name where both have names, else by position."""
    if named and table.named:
        check_names(table.name, tuple(table.stored), owner, tuple(keys))
        return table
    if len(table.stored) != len(keys):
        raise InputError(f"{table.name} has {len(table.stored)} columns, but {owner} has {len(keys)}.")
    return Table(table.name, dict(zip(keys, table.stored.values(), strict=True)), named)


def _check_kinds(clouds: Sequence[Cloud]) -> None:
    first, expected = clouds[0], clouds[0].kinds
    for cloud in clouds[1:]:
        for key, kind, other in zip(first.column_keys, expected, cloud.kinds, strict=True):
            if kind != other:
                raise InputError(
                    f"Column {key!r} is a {kind} in {first.name}, but a {other} in {cloud.name}."
                )


def at_one_precision(clouds: Sequence[Cloud]) -> list[Cloud]:
    """Round a column to float32 in all clouds if any stores it so, lest a table differ from its own copy."""
    if not any(cloud.float32_columns for cloud in clouds):
        return list(clouds)
    coarse = np.array([[key in cloud.float32_columns for key in cloud.column_keys] for cloud in clouds])
    finer = coarse.any(axis=0) & ~coarse & (np.array(clouds[0].kinds) == Kind.NUMBER)
    return [Rounded(cloud, own) if own.any() else cloud for cloud, own in zip(clouds, finer, strict=True)]


class Rounded(Recoded):
    def __init__(self, source: Cloud, chosen: np.ndarray) -> None:
        super().__init__(source)
        self.chosen = chosen

    def recode(self, block: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            rounded = block.astype(np.float32)
        return np.where(self.chosen & np.isfinite(rounded), rounded, block)


def numbers_only(clouds: Sequence[Cloud], user: str) -> list[Cloud]:
    """The clouds for a method that takes neither categories nor gaps. Booleans become 0 and 1."""
    levels = Layout.of(clouds).levels
    if categories := [repr(key) for key, own in levels.items() if not set(own.values()) <= set(BOOLEANS)]:
        raise InputError(
            f"{user} takes only numbers, and there are categories in {joined(categories)}. "
            "Leave those columns out, or use the default test."
        )
    return [_Numbers(cloud, user) if cloud.may_have_gaps or levels else cloud for cloud in clouds]


class _Numbers(Recoded):
    def __init__(self, source: Cloud, user: str) -> None:
        super().__init__(source)
        self.levels, self.may_have_gaps, self.user = {}, False, user
        self.is_boolean = np.array(source.kinds) == Kind.CATEGORY

    def recode(self, block: np.ndarray, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        advice = f" {self.user} cannot take missing values; the default test can."
        refuse_values(self, block, rows, np.isnan(block), advice)
        return (
            np.where(self.is_boolean, block == level_code("True"), block) if self.is_boolean.any() else block
        )
