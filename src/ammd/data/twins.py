"""Samples that are copies of each other, and so would count one specimen twice."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.errors import InputError
from ammd.words import joined

_KEPT_HASHES = 256  # the smallest of a cloud's, which are a random sample that its copies share
_FEWEST_ROWS = 5
_NEARLY_ALL = 0.9
_MOST_COPIES = 20  # a row that more clouds hold is a common value, such as all zeros


class _Sketch(NamedTuple):
    hashes: np.ndarray  # of different rows, in rising order
    total: int  # of all rows' hashes, whatever their order
    continuous: bool  # so few rows repeat that another sample would hardly share one by chance


def _sketch(cloud: Cloud) -> _Sketch:
    with np.errstate(over="ignore"):
        bits = next(cloud.chunks()).astype(np.float32).view(np.uint32).astype(np.uint64)
    if cloud.n_columns >= 4:  # three digits of each then tell rows apart, and survive an export as text
        bits = (bits + np.uint64(1 << 12)) >> np.uint64(13)
    hashes = bits @ np.random.default_rng(0).integers(1 << 64, size=cloud.n_columns, dtype=np.uint64)
    hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    distinct = np.unique(hashes)
    return _Sketch(distinct[:_KEPT_HASHES], int(hashes.sum()), len(distinct) >= _NEARLY_ALL * len(hashes))


def find_twins(clouds: Sequence[Cloud]) -> list[tuple[int, int]]:
    """The pairs in which one cloud's rows are nearly all in the other, by the first chunk of each."""
    sketches, holders = [_sketch(cloud) for cloud in clouds], defaultdict(list)
    for index, sketch in enumerate(sketches):
        for value in sketch.hashes.tolist():
            holders[value].append(index)
    shared = Counter(
        pair
        for indices in holders.values()
        if len(indices) <= _MOST_COPIES
        for pair in combinations(indices, 2)
    )

    def are_twins(a: _Sketch, b: _Sketch, count: int) -> bool:
        if count < _FEWEST_ROWS or not (a.continuous and b.continuous):
            return count >= _FEWEST_ROWS and a.total == b.total
        limit = min(a.hashes[-1], b.hashes[-1])
        return count >= _NEARLY_ALL * min(np.count_nonzero(sketch.hashes <= limit) for sketch in (a, b))

    return sorted((i, j) for (i, j), count in shared.items() if are_twins(sketches[i], sketches[j], count))


def refuse_twins(clouds: Sequence[Cloud], subjects: Sequence[object] | np.ndarray | None = None) -> None:
    """Stop if two samples hold the same rows, unless they are one subject's and so count once anyway."""
    twins = [(i, j) for i, j in find_twins(clouds) if subjects is None or subjects[i] != subjects[j]]
    if twins:
        raise InputError(
            f"Some samples hold the same rows, and so are not independent: "
            f"{joined(f'{clouds[i].name} = {clouds[j].name}' for i, j in twins)}. "
            "Remove the copies, or give each pair one subject."
        )
