"""Samples that are not independent: copies of each other, or sets that are too alike to be strangers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.copies import row_hashes
from ammd.errors import InputError
from ammd.parallel import thread_map
from ammd.words import joined

_KEPT_HASHES = 256  # the smallest of a cloud's, which are a random sample that its copies share
_FEWEST_ROWS = 5
_NEARLY_ALL = 0.9
_MOST_COPIES = 20  # a row that more clouds hold is a common value, such as all zeros
_SHUFFLES, _MOST_COLUMNS = 199, 100
# Missing a weak likeness inflates the test's level, while seeing a false one costs only power. So little
# evidence is asked for (benchmarks/sheets/independence.py), unless so few sets would leave no power at all.
_LENIENT, _STRICT, _FEWEST_SETS = 0.25, 0.05, 8


class _Sketch(NamedTuple):
    hashes: np.ndarray  # of different rows, in rising order
    total: int  # of all rows' hashes, whatever their order
    continuous: bool  # so few rows repeat that another sample would hardly share one by chance


def _sketch(cloud: Cloud) -> _Sketch:
    with np.errstate(over="ignore"):
        bits = next(cloud.chunks()).astype(np.float32).view(np.int32)
    if cloud.n_columns >= 4:  # three digits of each then tell rows apart, and survive an export as text
        bits += 1 << 12
        bits &= -1 << 13
    hashes = np.sort(row_hashes(bits.view(np.float32)))
    distinct = hashes[np.append(True, hashes[1:] != hashes[:-1])]  # several times as fast as np.unique
    least = distinct[:_KEPT_HASHES].copy()  # a view would keep them all in memory
    return _Sketch(least, int(hashes.sum()), len(distinct) >= _NEARLY_ALL * len(hashes))


def find_twins(clouds: Sequence[Cloud]) -> list[tuple[int, int]]:
    """The pairs in which one cloud's rows are nearly all in the other, by the first chunk of each."""
    sketches, holders = thread_map(_sketch, clouds), defaultdict(list)
    for index, sketch in enumerate(sketches):
        for value in sketch.hashes.tolist():
            holders[value].append(index)
    shared = Counter(
        pair
        for indices in holders.values()
        if 1 < len(indices) <= _MOST_COPIES
        for pair in combinations(indices, 2)
    )

    def are_twins(a: _Sketch, b: _Sketch, count: int) -> bool:
        if count < _FEWEST_ROWS or not (a.continuous and b.continuous):
            return count >= _FEWEST_ROWS and a.total == b.total
        limit = min(a.hashes[-1], b.hashes[-1])
        return count >= _NEARLY_ALL * min(int((sketch.hashes <= limit).sum()) for sketch in (a, b))

    return sorted((i, j) for (i, j), count in shared.items() if are_twins(sketches[i], sketches[j], count))


def refuse_twins(clouds: Sequence[Cloud], twins: Sequence[tuple[int, int]], subjects: np.ndarray) -> None:
    """Stop at what `find_twins` found, unless a pair is one subject's and so counts once anyway."""
    if twins := [(i, j) for i, j in twins if subjects[i] != subjects[j]]:
        raise InputError(
            f"Some samples hold the same rows, and so are not independent: "
            f"{joined(f'{clouds[i].name} = {clouds[j].name}' for i, j in twins)}. "
            "Remove the copies, or give each pair one subject."
        )


def summaries(clouds: Sequence[Cloud]) -> np.ndarray:
    """A row for each cloud: the mean and spread of each column, in its first chunk."""

    def summary(cloud: Cloud) -> np.ndarray:
        columns = next(cloud.chunks())[:, :_MOST_COLUMNS].T.astype(np.float64, order="C")
        return np.concatenate([columns.mean(axis=1), columns.std(axis=1)])

    return np.array(thread_map(summary, clouds))


def are_alike(features: np.ndarray, sets: np.ndarray, groups: np.ndarray) -> bool:
    """Whether samples in one set are more alike than others of their group. Both are codes from 0."""
    residuals = (
        features - (np.eye(groups.max() + 1)[groups].T @ features / np.bincount(groups)[:, None])[groups]
    )
    residuals = residuals[:, residuals.std(axis=0) > 1e-9 * np.abs(features).max(axis=0)]
    residuals /= np.linalg.norm(residuals, axis=0)
    by_set, sizes = np.argsort(sets, kind="stable"), np.bincount(sets)

    def likeness(rows: np.ndarray) -> float:
        sums = np.add.reduceat(residuals[rows[by_set]], np.cumsum(sizes) - sizes)
        explained = (sums**2 / sizes[:, None]).sum(axis=0)
        return float(-np.log(1.001 - explained).sum())  # as a likelihood ratio, so one strong feature tells

    rng, slots, shuffled = np.random.default_rng(0), np.argsort(groups, kind="stable"), np.empty_like(sets)
    observed, reached = likeness(np.arange(len(sets))), 1
    for _ in range(_SHUFFLES):
        shuffled[slots] = np.lexsort((rng.random(len(sets)), groups))
        reached += likeness(shuffled) >= observed - 1e-9
    return reached / (_SHUFFLES + 1) <= (_LENIENT if len(sizes) >= _FEWEST_SETS else _STRICT)
