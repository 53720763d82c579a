"""The plain records that a study and a model hand back. K counts samples, in the order given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from ammd.geometry.gates.rules import Shape


@dataclass(frozen=True, eq=False)
class Network:
    """How the samples lie among each other. It is made without the groups."""

    edges: np.ndarray  # (E, 2): the neighbour graph, as pairs of sample positions
    coordinates: np.ndarray  # (K, 2): the spectral map
    clusters: np.ndarray  # (K,): numbered from 1, largest first
    order: np.ndarray  # (K,): sample positions with like next to like, for a heatmap
    oddness: np.ndarray  # (K,): the distance to the nearest other subjects, where 1 is typical
    odd: np.ndarray  # (K,): whether that is far enough to check the sample


@dataclass(frozen=True, eq=False)
class GroupTest:
    """The test of the null hypothesis that a subject's cells do not depend on its group."""

    statistic: float
    pvalue: float
    null_distribution: np.ndarray
    smallest_pvalue: float  # that this design and this many permutations can give
    enumerated: bool  # whether every relabelling was listed
    exact: bool  # False where something was regressed out, which makes the p-value approximate
    effect_size: float  # the share of variation between subjects that the groups explain, beyond chance
    description: str  # the design, in sentences
    informative: np.ndarray  # (K,): whether the sample informed the test
    cells_used: np.ndarray  # (K,): how many of its cells did


@dataclass(frozen=True, eq=False)
class Cells:
    """A few thousand cells, about as many from each sample and in random order, for plots."""

    points: np.ndarray  # (n, d)
    samples: np.ndarray  # (n,): each cell's sample position
    rows: np.ndarray  # (n,): its row in that sample's cloud
    regions: np.ndarray  # (n,): the first that holds it, numbered from 1; 0 if none does
    witness: np.ndarray | None  # (n,), or None without groups
    enrichment: np.ndarray | None  # (n,), or None without a test
    types: pd.Categorical | None  # (n,): the finest of the user's own types, if any were given


@dataclass(frozen=True, eq=False)
class Gate:
    """The rule of a region. `shape` is in the clouds' values, with columns in the study's order."""

    shape: Shape
    markers: tuple[str, ...]  # those of a box, or those that set an ellipsoid apart; the most telling first
    text: str  # in the instrument's units, where they are known

    def contains(self, points: ArrayLike) -> np.ndarray:
        return self.shape.contains(np.asarray(points, float))

    def __repr__(self) -> str:
        return f"Gate({self.text})"
