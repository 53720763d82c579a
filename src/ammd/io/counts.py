"""Files of raw RNA counts, read as the components that `data.counts` fits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from ammd.data.clouds import Cloud, rows_per_chunk
from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.cloud import FileCloud
from ammd.io.events import Events
from ammd.io.faults import listed
from ammd.io.formats.h5ad import AnnDataSource
from ammd.io.panels.panel import Entry, Panel
from ammd.io.quality import Quality
from ammd.io.source import Source, evenly_spaced
from ammd.parallel import single_threaded_blas

if TYPE_CHECKING:
    from scipy import sparse

_FEWEST_GENES = 50  # fewer columns of counts are compared as they stand
_BLOCK_CELLS = 500


def are_counts(wholes: Sequence[Source], panel: Panel, *, guess: bool) -> bool:
    """As the user says, or else where an AnnData's genes hold whole numbers. Tables are not guessed at."""
    if panel.counts is not None:
        return panel.counts
    if not panel.components and (panel.entries or panel.cytometry or panel.obsm or not guess):
        return False
    genes = [
        s for s in wholes if isinstance(s, AnnDataSource) and s.n_events and len(s.channels) >= _FEWEST_GENES
    ]
    raw = [
        source for source in genes if source.holds_counts and not roles.names_are_cytometry(source.channels)
    ]
    if (raw or panel.components) and (others := [source.name for source in genes if source not in raw]):
        having = listed((source.name for source in raw), 5) or "the study that the panel or model is from"
        raise InputError(
            f"Raw counts are in {having}, but not in {listed(others, 5)}. Name their layer with --layer, or "
            "say what all are with --counts or --no-counts."
        )
    return bool(raw or panel.components)


@single_threaded_blas()
def with_components(sources: Sequence[Source], panel: Panel, wanted: list[str], unwanted: list[str]) -> Panel:
    """The panel with components fitted, unless it has them, and an entry for each and for any gene named."""
    from ammd.data.counts import fit_components

    layouts = {source.channels for source in sources}
    shared = set.intersection(*(set(names.labels(channels)) for channels in layouts))
    components, notes = panel.components, panel.notes
    if components is None:
        left_out = {name for source in sources for name in source.left_out}
        genes = sorted(shared - left_out - {*unwanted} - {e.name for e in panel.entries if not e.use})
        bare = Panel(keep=panel.keep, cytometry=False)
        components = fit_components([partial(_cells, Events(s, bare), genes) for s in sources], genes)
        which = " that all files have" if len(layouts) > 1 else ""
        notes = (
            f"The values are raw counts of {len(genes):,} genes{which} (--no-counts overrides this). Samples "
            f"are thinned to one depth, and cells are normalised to {components.total:,.0f} counts and "
            f"logged. The {len(components.variable):,} most variable genes are scaled, and reduced to "
            f"{len(components.names)} principal components.",
        )
    entries = panel.entries or tuple(Entry(name) for name in components.names)
    known = {entry.name for entry in entries}
    entries += tuple(
        Entry(gene, False, "by choice") for gene in sorted({*wanted, *unwanted} & shared - known)
    )
    needed = [components.genes[at] for at in components.variable] + [e.name for e in entries if e.use]
    if missing := [name for name in needed if name not in shared and name not in components.names]:
        raise InputError(f"Some files lack {listed(missing, 10)}, which the panel or model needs.")
    entries = tuple(replace(entry, cofactor=0.0, scale=1.0) for entry in entries)
    return replace(panel, entries=entries, cytometry=False, components=components, notes=notes)


def _counts(source: Source, positions: np.ndarray, genes: Sequence[str]) -> sparse.csr_array:
    """Stored events by these genes. One that the source lacks is never a variable one, and has no counts."""
    from scipy import sparse

    whole, rows = source.whole, source.positions(positions)
    if ("genes", id(genes)) not in whole.memo:
        places = {gene: place for place, gene in enumerate(genes)}
        whole.memo["genes", id(genes)] = (
            genes,
            np.array([places.get(n, -1) for n in names.labels(whole.channels)]),
        )
    places = whole.memo["genes", id(genes)][1]
    read = np.flatnonzero(places >= 0)
    if isinstance(whole, AnnDataSource):
        block = sparse.csr_array(whole.block(rows), dtype=np.float32)[:, read]
    else:
        block = sparse.csr_array(whole.stored(rows, read.tolist()), dtype=np.float32)
    if not 0 <= block.data.min(initial=0) <= block.data.max(initial=0) < 1e9:
        raise InputError(f"{source.name} has negative or missing values, which RNA counts cannot be.")
    return sparse.csr_array(
        (block.data, places[read][block.indices], block.indptr), (len(positions), len(genes))
    )


def _cells(events: Events, genes: Sequence[str], count: int) -> Iterator[sparse.csr_array]:
    positions = events.positions(evenly_spaced(events.n_kept, count))
    for start in range(0, len(positions), _BLOCK_CELLS):
        yield _counts(events.source, positions[start : start + _BLOCK_CELLS], genes)


class CountCloud(FileCloud):
    """Its components are worked out once and held, since they take less room than `obs` does."""

    def __init__(self, source: Source, panel: Panel, name: str) -> None:
        super().__init__(source, panel, name)
        assert panel.components is not None
        self._components, self.may_have_gaps = panel.components, False

    @cached_property
    def depth(self) -> float:
        return self._components.depth_of(partial(_cells, self.events, self._components.genes))

    @cached_property
    def _values(self) -> np.ndarray:
        fitted, parts = self._components, []
        genes = [fitted.genes.index(name) for name in self.columns if name not in fitted.names]
        known = [*fitted.names, *(fitted.genes[at] for at in genes)]
        for counts in _cells(self.events, fitted.genes, self.n_rows):
            cells = fitted.normalised(counts, self.depth)
            parts.append(np.hstack([fitted.project(cells), cells[:, genes].toarray()]))
        return np.concatenate(parts).take([known.index(name) for name in self.columns], axis=1)

    def pieces(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        step = rows_per_chunk(self.n_columns)
        for start in range(0, self.n_rows, step):
            yield self._positions[start : start + step], self._values[start : start + step]

    def read(self, span: slice) -> np.ndarray:
        return self._values[slice(*np.searchsorted(self._positions, [span.start, span.stop]))]

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.events.positions(np.arange(self.n_rows))

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._values[rows].astype(np.float64)

    def fingerprint(self) -> str:
        return Cloud.fingerprint(self)

    def quality(self) -> Quality:
        return replace(super().quality(), depth=min(1, self.depth / self._components.depth))

    @property
    def genes(self) -> tuple[str, ...]:
        return self._components.genes

    def expression(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        step = max(1, (1 << 22) // len(self.genes))
        for start in range(0, len(rows), step):
            unique, order = np.unique(self._positions[rows[start : start + step]], return_inverse=True)
            counts = _counts(self.source, unique, self.genes)
            yield self._components.normalised(counts, self.depth).toarray()[order]
