"""Aligning each marker across batches, by a shift and a scale that are fitted without the groups.

Matching quantiles would also make the batches' populations equally large, and so move cells from one
population to another. Here the peaks of a batch's density are laid over those of a template, whatever their
heights.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ammd.cohort.embedding.cache import digest
from ammd.cohort.embedding.histograms import MarkerHistograms, even_edges
from ammd.cohort.embedding.passes import Progress, map_clouds
from ammd.data.clouds import Cloud
from ammd.errors import InputError

FEWEST_SAMPLES = 3  # in a batch; with fewer, what is aligned away is the subjects themselves

_CELLS, _VALUES = 2000, 16_000_000  # drawn from one sample, and held for all
_FULL_WEIGHT_CELLS = 200  # a sample with fewer counts for less
_FEWEST_CELLS = 50
_BINS, _MARGIN, _SMOOTHING = 160, 0.15, 2.0  # the last is in bins
_FLATTENING = 0.25  # with this power of the densities, peaks of 90% and 10% match peaks of 10% and 90%
_MOST_SCALE = 2.0
_STIFFNESS = 0.02  # the likeness that a move over the whole range must gain; it settles ties
_LEAST_RATIO = 2.0  # of the variance between batches to that within, as in an F test
_FLOOR_SHARE = 0.02  # of cells at a marker's very lowest value, as at 0 in mass cytometry


@dataclass(frozen=True, eq=False)
class Alignment:
    """In batch b, marker j becomes `scales[b, j] * x + shifts[b, j]`."""

    batches: tuple[str, ...]
    scales: np.ndarray
    shifts: np.ndarray
    edges: np.ndarray  # (markers, bins + 1)
    templates: np.ndarray  # (markers, bins): the densities of the aligned batches
    floors: np.ndarray  # (markers,): a lowest value that many cells share, and that stays put; or NaN

    @classmethod
    def fit(cls, batches: Mapping[str, Sequence[np.ndarray]]) -> Alignment:
        """From some cells of each batch's samples. The batches meet in the middle."""
        samples = [cells for batch in batches.values() for cells in batch]
        edges, floors = even_edges(samples, _BINS, _MARGIN), _floors(list(batches.values()))
        densities = np.array([_densities(batch, edges, floors) for batch in batches.values()])
        sizes = np.array([len(batch) for batch in batches.values()])
        templates, differ = densities[sizes.argmax()], _differ(list(batches.values()), edges, floors)
        for _ in range(2):
            maps = np.array([_best_maps(own, templates, edges, floors) for own in densities])
            scale, shift = np.average(maps, axis=0, weights=sizes)
            scales = np.where(differ, maps[:, 0] / scale, 1)
            shifts = np.where(differ, (maps[:, 1] - shift) / scale, 0)
            moved = [_moved(*own, edges) for own in zip(densities, scales, shifts, strict=True)]
            templates = np.average(moved, axis=0, weights=sizes)
        return cls(tuple(batches), scales, shifts, edges, templates, floors)

    def align(
        self, clouds: Sequence[Cloud], batch: str | None = None, *, progress: Progress | None = None
    ) -> list[Cloud]:
        """New samples, on the scale of the study.

        They get the map of `batch` if the study had it, and else a new map that is fitted to them together.
        With no batch named, each gets whichever of the study's maps fits it best.
        """
        if batch in self.batches:
            return [self.apply(cloud, batch) for cloud in clouds]
        if batch is not None and len(clouds) < FEWEST_SAMPLES:
            raise InputError(
                f"The batch {batch!r} is new, and aligning it takes {FEWEST_SAMPLES} samples or more. "
                f"The study's batches are {', '.join(map(repr, self.batches))}."
            )
        cells = draw_cells(clouds, progress)
        if batch is None:
            return [self._nearest(cloud, own) for cloud, own in zip(clouds, cells, strict=True)]
        densities = _densities(cells, self.edges, self.floors)
        scales, shifts = _best_maps(densities, self.templates, self.edges, self.floors)
        return [AlignedCloud(cloud, scales, shifts) for cloud in clouds]

    def apply(self, cloud: Cloud, batch: str | None) -> Cloud:
        """A cloud of one of the study's batches. That of a batch that was not aligned is unchanged."""
        if batch not in self.batches:
            return cloud
        row = self.batches.index(batch)
        return AlignedCloud(cloud, self.scales[row], self.shifts[row])

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {**vars(self), "batches": np.array(self.batches, str)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Alignment:
        numbers = (arrays[name] for name in ("scales", "shifts", "edges", "templates", "floors"))
        return cls(tuple(arrays["batches"].tolist()), *numbers)

    def _nearest(self, cloud: Cloud, cells: np.ndarray) -> Cloud:
        densities = _densities([cells], self.edges, self.floors)
        fits = [
            _likeness(_moved(densities, scales, shifts, self.edges), self.templates).sum()
            for scales, shifts in zip(self.scales, self.shifts, strict=True)
        ]
        as_it_is = _likeness(densities, self.templates).sum()
        return cloud if as_it_is >= max(fits) else self.apply(cloud, self.batches[int(np.argmax(fits))])


class AlignedCloud(Cloud):
    def __init__(self, source: Cloud, scales: np.ndarray, shifts: np.ndarray) -> None:
        self.source, self.scales, self.shifts = source, scales, shifts
        self.name, self.columns, self.n_columns = source.name, source.columns, source.n_columns

    @cached_property
    def n_rows(self) -> int:
        return self.source.n_rows

    def chunks(self) -> Iterator[np.ndarray]:
        return map(self.move, self.source.chunks())

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.move(self.source.take(rows))

    def fingerprint(self) -> str:
        return digest([self.source.fingerprint(), self.scales, self.shifts])

    def move(self, cells: np.ndarray) -> np.ndarray:
        # In double precision, so that a cell lands on the same value however it was read.
        return cells * self.scales + self.shifts


class AlignedBatches(NamedTuple):
    """What aligning did to a study."""

    maps: Alignment
    batch_of: dict[str, str]  # by sample
    from_references: bool
    before: MarkerHistograms
    after: MarkerHistograms  # on the same bins
    table: pd.DataFrame  # for each batch and marker: scale, shift, overlap_before and overlap_after

    def cells(self, sample: str, cells: np.ndarray) -> np.ndarray:
        """Cells of one of the study's samples, as the study saw them."""
        if (batch := self.batch_of.get(sample)) not in self.maps.batches:
            return cells
        row = self.maps.batches.index(batch)
        return cells * self.maps.scales[row] + self.maps.shifts[row]


def align_batches(
    clouds: Sequence[Cloud],
    batches: pd.Series,
    references: np.ndarray | None,
    progress: Progress | None = None,
) -> tuple[list[Cloud], AlignedBatches | None]:
    """The aligned clouds. The maps are fitted to the `references`, a mask of samples, or else to all."""
    batch_of = {cloud.name: str(b) for cloud, b in zip(clouds, batches, strict=True) if not pd.isna(b)}
    positions: dict[str, list[int]] = {batch: [] for batch in sorted(set(batch_of.values()))}
    for position, cloud in enumerate(clouds):
        if cloud.name in batch_of and (references is None or references[position]):
            positions[batch_of[cloud.name]].append(position)
    if lacking := [batch for batch, own in positions.items() if not own]:
        raise InputError(
            f"Each batch needs a reference sample, but {', '.join(map(repr, lacking))} has none."
        )
    if references is None:
        positions = {batch: own for batch, own in positions.items() if len(own) >= FEWEST_SAMPLES}
    if len(positions) < 2:
        return list(clouds), None

    cells = draw_cells(clouds, progress)
    maps = Alignment.fit({batch: [cells[position] for position in own] for batch, own in positions.items()})
    aligned = [maps.apply(cloud, batch_of.get(cloud.name)) for cloud in clouds]
    moved = [
        c.move(own) if isinstance(c, AlignedCloud) else own for c, own in zip(aligned, cells, strict=True)
    ]
    edges = even_edges(cells)
    before, after = MarkerHistograms.of(cells, edges), MarkerHistograms.of(moved, edges)
    markers = clouds[0].columns or [f"column {index}" for index in range(clouds[0].n_columns)]
    columns = {
        "scale": maps.scales,
        "shift": maps.shifts,
        "overlap_before": _overlaps(before, list(positions.values())),
        "overlap_after": _overlaps(after, list(positions.values())),
    }
    index = pd.MultiIndex.from_product([maps.batches, markers], names=["batch", "marker"])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    return aligned, AlignedBatches(maps, batch_of, references is not None, before, after, table)


def draw_cells(clouds: Sequence[Cloud], progress: Progress | None) -> list[np.ndarray]:
    size = max(1, min(_CELLS, _VALUES // (len(clouds) * clouds[0].n_columns)))
    return map_clouds(_drawn, clouds, [size] * len(clouds), stage="Aligning batches", progress=progress)


def _drawn(cloud: Cloud, size: int) -> np.ndarray:
    # The seed is fixed, so that a batch's map does not change with the study's.
    return cloud.draw(size, np.random.default_rng(0))


def _overlaps(histograms: MarkerHistograms, batches: Sequence[list[int]]) -> np.ndarray:
    """The share of each batch's histogram that lies under the mean of the other batches'."""
    shares = histograms.counts / np.maximum(histograms.counts.sum(axis=2, keepdims=True), 1)
    means = np.array([shares[positions].mean(axis=0) for positions in batches])
    return np.minimum(means, (means.sum(axis=0) - means) / (len(means) - 1)).sum(axis=2)


def _floors(batches: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    lowest = np.min([cells.min(axis=0) for batch in batches for cells in batch], axis=0)
    shares = [np.mean([(cells == lowest).mean(axis=0) for cells in batch], axis=0) for batch in batches]
    return np.where((np.min(shares, axis=0) > 0) & (np.mean(shares, axis=0) >= _FLOOR_SHARE), lowest, np.nan)


def _densities(samples: Sequence[np.ndarray], edges: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Each marker's smoothed density above its floor, or 0 where too few cells show it."""
    from scipy import ndimage  # slow to import, and only batches need it

    counts = MarkerHistograms.of(
        [np.where(cells == floors, np.nan, cells) for cells in samples], edges
    ).counts
    weights = 1 / np.maximum([len(cells) for cells in samples], _FULL_WEIGHT_CELLS)
    densities = ndimage.gaussian_filter1d(np.tensordot(weights, counts, 1), _SMOOTHING, mode="constant")
    enough = counts.sum(axis=(0, 2)) >= _FEWEST_CELLS
    return densities / np.where(enough, densities.sum(axis=1), np.inf)[:, None]


def _differ(batches: Sequence[Sequence[np.ndarray]], edges: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Whether each marker differs more between the batches than within them. Aligning the rest adds noise."""
    roots = [np.sqrt([_densities([cells], edges, floors) for cells in batch]) for batch in batches]
    centre, spare = np.concatenate(roots).mean(axis=0), sum(map(len, roots)) - len(roots)
    between = sum(len(own) * np.square(own.mean(axis=0) - centre).sum(axis=1) for own in roots)
    within = sum(np.square(own - own.mean(axis=0)).sum(axis=(0, 2)) for own in roots)
    # With one reference sample in each batch, nothing varies within, and every marker counts as differing.
    return np.asarray(between / (len(roots) - 1) >= _LEAST_RATIO * within / max(spare, 1))


def _centres(edges: np.ndarray) -> np.ndarray:
    return (edges[..., 1:] + edges[..., :-1]) / 2


def _moved(densities: np.ndarray, scales: np.ndarray, shifts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    rows = zip(_centres(edges), densities, scales, shifts, strict=True)
    return np.array([np.interp((at - b) / a, at, density, 0, 0) / a for at, density, a, b in rows])


def _likeness(densities: np.ndarray, templates: np.ndarray) -> np.ndarray:
    first, second = densities**_FLATTENING, templates**_FLATTENING
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / np.maximum(lengths, 1e-12)


def _best_maps(
    densities: np.ndarray, templates: np.ndarray, edges: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """The scales and the shifts, as two rows."""
    return np.array(
        [_best_map(*own) for own in zip(densities, templates, _centres(edges), floors, strict=True)]
    ).T


def _best_map(density: np.ndarray, template: np.ndarray, at: np.ndarray, floor: float) -> tuple[float, float]:
    """Search ever finer grids of scales about a pivot, and of moves of that pivot."""
    if not density.any() or not template.any():
        return 1.0, 0.0
    is_free, span = np.isnan(floor), at[-1] - at[0]
    pivot = density @ at if is_free else floor
    best, reach = np.zeros(2), np.array([np.log(_MOST_SCALE), span / 2 if is_free else 0])
    for n_scales, n_moves in (11, 41), (9, 9), (9, 9), (9, 9):
        steps = np.meshgrid(np.linspace(-1, 1, n_scales), np.linspace(-1, 1, n_moves if is_free else 1))
        logs, moves = (best + reach * np.column_stack([step.ravel() for step in steps])).T
        sources = pivot + (at - pivot - moves[:, None]) / np.exp(logs)[:, None]
        costs = _STIFFNESS * (np.square(moves / span) + np.square(logs))
        chosen = np.argmax(_likeness(np.interp(sources, at, density, 0, 0), template) - costs)
        best, reach = (
            np.array([logs[chosen], moves[chosen]]),
            reach * 3 / np.array([n_scales - 1, n_moves - 1]),
        )
    scale = np.exp(best[0])
    return scale, pivot + best[1] - scale * pivot
