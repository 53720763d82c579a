"""The user's own cell types: reading them, and testing their abundance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ammd.cohort.design.labels import Labels
from ammd.cohort.design.maxima import Maxima, largest
from ammd.cohort.populations.findings import is_diluted
from ammd.cohort.populations.screening import angles
from ammd.cohort.populations.search import Search
from ammd.cohort.populations.shares import share_columns, stability, subject_mean
from ammd.data.shuffle import Shuffle
from ammd.errors import InputError
from ammd.stats.multiplicity import false_discovery_rates
from ammd.words import ALPHA, joined

MOST_TYPES = 500
SEPARATOR = "/"

_PRIOR_FREEDOM = 4
_BLANKS = {"", "nan", "none", "<na>", "na", "n/a", "#n/a"}


@dataclass(frozen=True, eq=False)
class CellTypes:
    """Types may nest and overlap. A cell's pattern is the set of the types that it has."""

    names: tuple[str, ...]
    parents: np.ndarray  # (T,): positions, or -1
    patterns: np.ndarray  # (P, T), boolean
    codes: Sequence[np.ndarray]  # for each sample, each cell's pattern

    @classmethod
    def read(cls, given: Any, names: Sequence[str], counts: np.ndarray) -> CellTypes:
        """From a label for each cell of each cloud, or a table of them: see `compare_groups`."""
        known: dict[tuple[str, ...], int] = {}
        codes, nested = [], False
        for name, count, own in zip(names, counts, _for_each_cloud(given, names), strict=True):
            table = own if isinstance(own, pd.DataFrame) else pd.DataFrame({"": _column(own, name)})
            if len(table) != count:
                raise InputError(f"{name} has {count:,} cells, but its cell_types has {len(table):,} labels.")
            nested |= table.shape[1] > 1
            rows = table.groupby(list(table), dropna=False, observed=True, sort=False).ngroup().to_numpy()
            firsts = np.unique(rows, return_index=True)[1]
            _refuse_too_many(len(firsts) if table.shape[1] == 1 else 0)
            numbers = [known.setdefault(types, len(known)) for types in _types_of(table.iloc[firsts])]
            codes.append(np.array(numbers, np.int32)[rows])
        types = sorted({name for pattern in known for name in pattern})
        _refuse_too_many(len(types))
        if not types:
            raise InputError("cell_types gives no cell a type.")
        parents = [_parent(name, types) if nested else -1 for name in types]
        patterns = np.array([np.isin(types, pattern) for pattern in known])
        return cls(tuple(types), np.array(parents), patterns, codes)

    def only(self, kept: np.ndarray) -> CellTypes:
        """For the samples that a mask keeps."""
        return replace(self, codes=list(compress(self.codes, kept)))

    def shuffled(self, shuffles: Sequence[Shuffle]) -> CellTypes:
        """With each sample's cells in its random order."""
        codes = [
            own[order.first(len(own), len(own))] for own, order in zip(self.codes, shuffles, strict=True)
        ]
        return replace(self, codes=codes)

    def tally(self, first: np.ndarray | None = None) -> np.ndarray:
        """Each sample's cells, or its first so many, with each pattern: shape (K, P)."""
        stops = [None] * len(self.codes) if first is None else first
        parts = (own[:stop] for own, stop in zip(self.codes, stops, strict=True))
        return np.array([np.bincount(part, minlength=len(self.patterns)) for part in parts])

    @cached_property
    def finest(self) -> np.ndarray:
        """For each pattern, the position of its deepest type; -1 if it has none."""
        depths = np.array([name.count(SEPARATOR) + 1 for name in self.names])
        return np.where(self.patterns.any(axis=1), (self.patterns * depths).argmax(axis=1), -1)

    def short_name(self, position: int) -> str:
        """Without the names of its ancestors."""
        name, parent = self.names[position], self.parents[position]
        return name if parent < 0 else name.removeprefix(self.names[parent] + SEPARATOR)


def population_table(types: CellTypes, search: Search | None, labels: Labels) -> pd.DataFrame:
    """A row for each type, strongest first; with nothing to test, largest first."""
    index, everything = pd.Index(types.names, name="population"), types.tally()
    all_counts, all_totals = everything @ types.patterns, everything.sum(axis=1, keepdims=True)
    if search is None:
        shares = subject_mean(all_counts / all_totals, labels, np.ones(len(everything), bool))
        return pd.DataFrame({"share": shares}, index).sort_values("share", ascending=False, kind="stable")
    design, case = search.full_design, search.case
    matched = types.tally(design.cells_used)
    counts, totals = matched @ types.patterns, design.cells_used[:, None]
    test = _Test(search, counts, totals)
    multiplier = test.maxima.multiplier(design.rank)
    columns = share_columns(
        all_counts, all_totals, design, labels, case, floors=test.floors, multipliers=multiplier
    )
    needed = test.maxima.critical / np.maximum(test.statistics, 1e-6)
    table: dict[str, Any] = {
        "pvalue_adjusted": test.maxima.pvalues(test.statistics),
        "fdr": false_discovery_rates(test.pvalues),
        **columns,
        "stability": stability(angles(counts, totals), needed, design, search.observed, search.rng()),
        "diluted": _diluted(types, matched, test, search),
        "parent": [types.names[parent] if parent >= 0 else "all cells" for parent in types.parents],
    }
    of_parent, within = test, columns
    if (types.parents >= 0).any():
        of_parent = _Test(search, counts, np.hstack([counts, totals])[:, types.parents])
        parents = np.hstack([all_counts, all_totals])[:, types.parents]
        within = share_columns(all_counts, parents, design, labels, case, floors=0, multipliers=0)
    table |= {
        "share_of_parent_case": within["share_case"],
        "share_of_parent_rest": within["share_rest"],
        "pvalue_of_parent": of_parent.maxima.pvalues(of_parent.statistics),
    }
    order = np.lexsort([-test.statistics, table["diluted"] | (table["pvalue_adjusted"] > ALPHA)])
    return pd.DataFrame(table, index).iloc[order]


class _Test:
    """The permutation test of the types' shares of some totals."""

    def __init__(self, search: Search, counts: np.ndarray, totals: np.ndarray) -> None:
        design = search.full_design
        self.floors = design.noise / 4 * design.cells_used.sum() / np.maximum(totals.sum(axis=0), 1)
        values = angles(counts, totals)
        prior = float(np.median(design.variances(values)))
        # A type is never credited with less than its own variance, which a few variable subjects may raise.
        floors = np.maximum(self.floors, prior * _PRIOR_FREEDOM / (_PRIOR_FREEDOM + design.freedom) / 2)
        statistic = design.statistic(values, floor=floors)
        self.statistics = statistic(search.observed)[0]

        def summarise(draws: np.ndarray) -> np.ndarray:
            statistics = statistic(design.contrasts(draws))
            return np.column_stack([largest(statistics), statistics >= self.statistics * (1 - 1e-4)]).astype(
                np.float32
            )

        table = search.relabellings.evaluate(summarise)
        self.maxima, self.pvalues = Maxima.of(table[:, 0]), table[:, 1:].mean(axis=0, dtype=float)


def _diluted(types: CellTypes, tally: np.ndarray, test: _Test, search: Search) -> np.ndarray:
    """Which significant types change only as the bulk does: the patterns with a middling change."""
    design, totals = search.full_design, tally.sum(axis=1, keepdims=True)
    changes = search.weights @ np.log((tally + 0.5) / (totals + 1))
    # One large type that changes must not outvote several small ones that do not.
    votes = np.sqrt(tally.sum(axis=0))
    order = np.argsort(changes)
    middle = changes[order][np.cumsum(votes[order]).searchsorted(votes.sum() / 2)]
    nearest = np.argsort(np.abs(changes - middle))
    bulk = np.isin(
        np.arange(len(votes)), nearest[: np.cumsum(votes[nearest]).searchsorted(votes.sum() / 2) + 1]
    )
    counts = tally @ types.patterns
    with_bulk = tally @ (types.patterns | bulk[:, None])
    values, floors = (
        angles(counts, with_bulk),
        test.floors * totals.sum() / np.maximum(with_bulk.sum(axis=0), 1),
    )
    left = design.statistic(values, floor=floors)(search.observed)[0]
    left *= np.sign(search.weights @ values) * np.sign(search.weights @ angles(counts, totals))
    return is_diluted(test.statistics, left, test.maxima.critical)


def _for_each_cloud(given: Any, names: Sequence[str]) -> Any:
    if isinstance(given, Mapping):
        keys = {str(key): key for key in given}
        if missing := [name for name in names if name not in keys]:
            raise InputError(f"cell_types has no entry for {joined(missing)}.")
        return (given[keys[name]] for name in names)
    if isinstance(given, str | pd.DataFrame) or not hasattr(given, "__len__") or len(given) != len(names):
        raise InputError(
            f"cell_types must be a list or dict with the labels of each of the {len(names)} clouds."
        )
    return given


def _column(labels: Any, name: str) -> pd.Series:
    if np.ndim(labels) != 1:
        raise InputError(f"The cell_types of {name} must be one label for each cell, or a DataFrame.")
    return pd.Series(labels if isinstance(labels, pd.Series | pd.Categorical) else np.asarray(labels, object))


def _types_of(rows: pd.DataFrame) -> list[tuple[str, ...]]:
    """The types of each row: the names of its true columns, or else its labels from coarse to fine."""
    if list(rows) != [""] and all(map(pd.api.types.is_bool_dtype, rows.dtypes)):
        return [tuple(map(str, rows.columns[row])) for row in rows.fillna(False).to_numpy(bool)]
    types = []
    for row in rows.itertuples(index=False):
        texts = [_text(label) for label in row]
        path = [text for text in texts if text.casefold() not in _BLANKS]
        types.append(tuple(SEPARATOR.join(path[: depth + 1]) for depth in range(len(path))))
    return types


def _text(label: object) -> str:
    """Cluster 3 has one name, whether a file holds it as 3 or as 3.0."""
    return (
        str(int(label))
        if isinstance(label, float | np.floating) and label.is_integer()
        else str(label).strip()
    )


def _parent(name: str, types: list[str]) -> int:
    ancestors = [index for index, other in enumerate(types) if name.startswith(other + SEPARATOR)]
    return max(ancestors, key=lambda index: len(types[index]), default=-1)


def _refuse_too_many(count: int) -> None:
    if count > MOST_TYPES:
        raise InputError(f"cell_types has {count:,} different types, but at most {MOST_TYPES} can be tested.")
