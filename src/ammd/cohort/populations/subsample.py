"""What a study keeps of its cells in order to find populations, and how it counts those in all the cells."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ammd.cohort.design.design import Design
from ammd.cohort.embedding.kernel import CohortKernel, EmbeddedCohort, PooledCells, first_cell_limit
from ammd.cohort.embedding.means import Family
from ammd.cohort.populations.candidates import Candidates
from ammd.cohort.populations.cell_types import CellTypes
from ammd.cohort.populations.search import Search
from ammd.data.clouds import Cloud
from ammd.data.shuffle import Shuffle
from ammd.errors import InputError
from ammd.geometry.gates.rules import GateSet
from ammd.words import joined

# The search runs on so many cells or values in all, unless that would leave too few of each sample.
_CELLS, _VALUES, _CELLS_OF_A_SAMPLE = 200_000, 3_200_000, 500
_PLOTTED_CELLS = 10_000
_REGIONS = "regions"


class MarkerPanel(Protocol):
    """What a study asks of `ammd.io.Panel`."""

    @property
    def marker_classes(self) -> Mapping[str, str]: ...

    @property
    def short_names(self) -> Mapping[str, str]: ...

    def to_instrument(self, marker: str, values: Any) -> Any: ...

    def from_instrument(self, marker: str, values: Any) -> Any: ...


class InstrumentUnits(NamedTuple):
    panel: MarkerPanel
    markers: tuple[str, ...]

    def to_reading(self, column: int, value: float) -> float:
        return float(self.panel.to_instrument(self.markers[column], value))

    def from_reading(self, column: int, value: float) -> float:
        return float(self.panel.from_instrument(self.markers[column], value))


@dataclass(frozen=True, eq=False)
class Subsample:
    """None of it depends on the labels, but for `counted`."""

    candidates: Candidates
    marker_labels: tuple[str, ...]  # the markers' short names
    marker_classes: tuple[str, ...]
    types: CellTypes | None
    seed: int
    clouds: Sequence[Cloud] = ()  # only if they have more cells than are held here
    counted: tuple[Search | None, np.ndarray] | None = None  # the study's own regions, in all those cells

    def search(self, design: Design | None, case: int, n_permutations: int) -> Search | None:
        if design is None or not design.testable:
            return None
        done = self.counted[0] if self.counted else None
        if done and done.full_design is design and (done.case, done.n_permutations) == (case, n_permutations):
            return done
        return Search(self.candidates, design, case, n_permutations, self.marker_classes, self.seed)

    def gates(self, search: Search | None) -> GateSet:
        """The regions: with nothing to test, the leaves of the gating tree, largest first."""
        if search is not None:
            return search.gates
        leaves = GateSet(tuple(map(self.candidates.box, self.candidates.gates(self.candidates.tree.leaves))))
        sizes = leaves.contains(self.candidates.pool).sum(axis=0)
        return GateSet(tuple(leaves.gates[index] for index in np.argsort(-sizes, kind="stable")))

    def count(self, gates: GateSet, embedded: EmbeddedCohort) -> np.ndarray:
        """All of each sample's cells in each gate. Large clouds are read again."""
        if not self.clouds:
            return np.array([gates.contains(cells).sum(axis=0) for cells in self.candidates.cells])
        return embedded.sum_families(self.clouds, {_REGIONS: gates})[_REGIONS].all_cells

    def count_regions(self, search: Search | None, embedded: EmbeddedCohort) -> np.ndarray:
        if self.counted and self.counted[0] is search:
            return self.counted[1]
        return self.count(self.gates(search), embedded)

    def for_plots(
        self, embedded: EmbeddedCohort, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, pd.Categorical | None]:
        """About as many cells of each sample, mixed: their values, samples, rows and types."""
        sizes = np.minimum(self.candidates.sizes, -(-_PLOTTED_CELLS // len(embedded.counts))).tolist()
        order = rng.permutation(sum(sizes))

        def mixed(parts: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([part[:size] for part, size in zip(parts, sizes, strict=True)])[order]

        rows = list(map(Shuffle.first, embedded.pool.shuffles, sizes, embedded.counts.tolist()))
        types = None
        if self.types is not None:
            types = pd.Categorical.from_codes(self.types.finest[mixed(self.types.codes)], self.types.names)
        return (
            mixed(self.candidates.cells),
            np.repeat(np.arange(len(sizes)), sizes)[order],
            mixed(rows),
            types,
        )


@dataclass(eq=False)
class Subsampler:
    """Takes part in the cohort's one pass, so that large clouds are not read again to count the regions."""

    clouds: Sequence[Cloud]
    counts: np.ndarray
    design: Design | None
    case: int
    n_permutations: int
    panel: MarkerPanel | None
    marker_classes: Mapping[str, str] | None
    types: CellTypes | None
    _subsample: Subsample = field(init=False)
    _search: Search | None = None

    def fit_families(
        self, pool: PooledCells, kernel: CohortKernel, rng: np.random.Generator
    ) -> dict[str, Family]:
        markers, panel, n_samples = kernel.markers, self.panel, len(self.clouds)
        cells = min(_CELLS, _VALUES // len(markers))
        most = min(first_cell_limit(n_samples, len(markers)), max(cells // n_samples, _CELLS_OF_A_SAMPLE))
        fitted = self.counts if self.design is None else self.design.cells_used
        seeds = rng.integers(1 << 63, size=2).tolist()
        units = None if panel is None else InstrumentUnits(panel, markers)
        self._subsample = Subsample(
            Candidates(
                [own[:most] for own in pool.first_cells], fitted, kernel.kernel.references, units, seeds[0]
            ),
            markers if panel is None else tuple(panel.short_names.get(name, name) for name in markers),
            _classes(markers, self.marker_classes or (panel.marker_classes if panel else {})),
            None if self.types is None else self.types.shuffled(pool.shuffles),
            seeds[1],
            self.clouds if self.counts.max() > most else (),
        )
        if not self._subsample.clouds:
            return {}
        self._search = self._subsample.search(self.design, self.case, self.n_permutations)
        return {_REGIONS: self._subsample.gates(self._search)}

    def finish(self, embedded: EmbeddedCohort) -> Subsample:
        if _REGIONS not in embedded.sums:
            return self._subsample
        return replace(self._subsample, counted=(self._search, embedded.sums[_REGIONS].all_cells))


def _classes(markers: tuple[str, ...], classes: Mapping[str, str]) -> tuple[str, ...]:
    if unknown := [name for name in classes if str(name) not in markers]:
        raise InputError(f"marker_classes names {joined(unknown)}, which the clouds do not have.")
    if wrong := [kind for kind in classes.values() if kind not in ("type", "state")]:
        raise InputError(f"A marker's class must be 'type' or 'state', not {wrong[0]!r}.")
    named = {str(name): kind for name, kind in classes.items()}
    return tuple(named.get(marker, "") for marker in markers)
