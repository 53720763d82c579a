"""Raw RNA counts as a few principal components, by the field's usual steps and at one depth.

Dividing by a cell's total does not remove depth: a shallower cell still has more zeros. So each sample's
counts are first thinned, at random, to what the shallowest sample's depth would have given.
"""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from ammd.errors import InputError
from ammd.jit import jit

N_GENES, N_COMPONENTS = 2000, 30
_MOST_SPREADS = 10  # as in Seurat and scanpy's tutorial, so that a few cells cannot make a component
_FEWEST_CELLS = 3  # in which a variable gene is seen
_POOL, _FEWEST_PER_SAMPLE, _DEPTH_CELLS = 20_000, 20, 1000

# A sample gives about so many of its cells, evenly spaced, in blocks of rows by genes.
Sample = Callable[[int], Iterator[sparse.csr_array]]


@dataclass(frozen=True, eq=False)
class GeneComponents:
    """Everything that is fitted. No part of it has seen the groups."""

    genes: tuple[str, ...]
    total: float  # to which each cell is normalised
    depth: float  # to which samples are thinned, as `depth_of` measures it
    variable: np.ndarray  # positions among the genes
    caps: np.ndarray
    loadings: np.ndarray  # variable genes by components, divided by each gene's spread
    centre: np.ndarray
    # Cell types differ in their RNA, so a sample's depth is judged against that expected of its cells.
    probe_depth: float = 0.0
    slopes: np.ndarray | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"PC{number}" for number in range(1, len(self.centre) + 1))

    def normalised(self, counts: sparse.csr_array, depth: float) -> sparse.csr_array:
        """Cells of a sample of the given depth: thinned, normalised and logged."""
        return log_normalised(thinned(counts, self.depth / depth), self.total)

    def project(self, normalised: sparse.csr_array) -> np.ndarray:
        return _capped(normalised[:, self.variable], self.caps) @ self.loadings - self.centre

    def depth_of(self, sample: Sample) -> float:
        """The total count of a typical cell of the study, had it been in this sample."""
        logs, states = self._probe(sample)
        return float(np.exp(np.median(logs - states @ self.slopes)))

    def _probe(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """Some cells' log totals, and their components at one low total, where depth cannot show."""
        logs, states = [], []
        for counts in sample(_DEPTH_CELLS):
            totals = _totals(counts)
            logs.append(np.log(totals))
            states.append(
                self.project(log_normalised(thinned(counts, self.probe_depth / totals), self.total))
            )
        return np.concatenate(logs), np.concatenate(states)

    def to_dict(self) -> dict[str, Any]:
        """For JSON. Arrays become little-endian float32 in base 64."""
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: base64.b64encode(value.astype("<f4").tobytes()).decode()
            if isinstance(value, np.ndarray)
            else value
            for name, value in (stored | {"genes": list(self.genes)}).items()
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> GeneComponents:
        variable, caps, loadings, centre, slopes = (
            np.frombuffer(base64.b64decode(stored[name]), "<f4")
            for name in ("variable", "caps", "loadings", "centre", "slopes")
        )
        genes, loadings = tuple(stored["genes"]), loadings.reshape(len(caps), len(slopes))
        if len(variable) != len(caps) or not 0 <= variable.min() <= variable.max() < len(genes):
            raise ValueError("its variable genes are not among its genes")
        total, depth, probe_depth = (float(stored[name]) for name in ("total", "depth", "probe_depth"))
        return cls(genes, total, depth, variable.astype(np.intp), caps, loadings, centre, probe_depth, slopes)


def fit_components(samples: Sequence[Sample], genes: Sequence[str]) -> GeneComponents:
    """Each sample has an equal say. Only one block of cells is in memory at a time."""
    totals = [np.concatenate([_totals(block) for block in sample(_DEPTH_CELLS)]) for sample in samples]
    depths = [float(np.median(own)) for own in totals]
    depth, share = _lowest(depths), max(_FEWEST_PER_SAMPLE, _POOL // len(samples))

    def pool() -> Iterator[sparse.csr_array]:
        for sample, own in zip(samples, depths, strict=True):
            yield from (log_normalised(thinned(block, depth / own), depth) for block in sample(share))

    variable, means, spreads = _variable_genes(pool(), len(genes))
    caps = (means + _MOST_SPREADS * spreads).astype(np.float32)
    loadings, centre = _principal((_capped(block[:, variable], caps) for block in pool()), spreads)
    probe_depth = _lowest([float(np.quantile(own, 0.1)) for own in totals])
    fitted = GeneComponents(tuple(genes), depth, depth, variable, caps, loadings, centre, probe_depth)

    probes = [fitted._probe(sample) for sample in samples]
    within = np.concatenate([np.column_stack([logs - logs.mean(), z - z.mean(axis=0)]) for logs, z in probes])
    slopes = np.linalg.lstsq(within[:, 1:], within[:, 0])[0].astype(np.float32)
    depth = _lowest([float(np.exp(np.median(logs - states @ slopes))) for logs, states in probes])
    return replace(fitted, depth=depth, slopes=slopes)


def _lowest(depths: Sequence[float]) -> float:
    """One failed library among many must not cost the others their depth, and alone it is no group."""
    lowest, *others = sorted(depths)
    return max(lowest, others[0] / 2) if len(others) >= 5 else lowest


def _variable_genes(pool: Iterator[sparse.csr_array], n_genes: int) -> tuple[np.ndarray, ...]:
    """Those whose variance most exceeds a Poisson count's, with the mean and spread of their logarithms."""
    n_cells, sums = 0, np.zeros((5, n_genes))
    for block in pool:
        n_cells, logs, counts = n_cells + block.shape[0], block.data, np.expm1(block.data)
        for total, values in zip(sums, (logs > 0, counts, counts**2, logs, logs**2), strict=True):
            total += np.bincount(block.indices, values, n_genes)
    seen, (mean, square, log_mean, log_square) = sums[0], sums[1:] / n_cells
    variance = log_square - log_mean**2
    usable = np.flatnonzero((seen >= _FEWEST_CELLS) & (variance > 1e-8))
    if len(usable) < 3:
        raise InputError("Too few genes vary for these to be RNA counts. Give --no-counts.")
    dispersion = square[usable] / mean[usable] - mean[usable]
    chosen = np.sort(usable[np.argsort(-dispersion, kind="stable")[:N_GENES]])
    return chosen, log_mean[chosen], np.sqrt(variance[chosen])


def _principal(pool: Iterator[sparse.csr_array], spreads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading components of the standardised genes, as loadings on the genes, and the pool's centre."""
    from scipy.sparse.linalg import eigsh

    n_cells, sums, products = 0, np.zeros(len(spreads)), np.zeros((len(spreads), len(spreads)), np.float32)
    for block in pool:
        values = block.toarray() / spreads.astype(np.float32)
        n_cells, sums = n_cells + len(values), sums + values.sum(axis=0, dtype=np.float64)
        products += values.T @ values
    products -= np.outer(sums, sums / n_cells)
    count = max(1, min(N_COMPONENTS, len(spreads) // 2, n_cells - 1))
    vectors = eigsh(products, count, which="LA", v0=np.ones(len(spreads), np.float32), tol=1e-4)[1][:, ::-1]
    vectors = vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), range(count)])
    return (vectors / spreads[:, None]).astype(np.float32), (sums / n_cells @ vectors).astype(np.float32)


def _totals(counts: sparse.csr_array) -> np.ndarray:
    return np.maximum(counts.sum(axis=1, dtype=np.float64), 1)


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _capped(block: sparse.csr_array, caps: np.ndarray) -> sparse.csr_array:
    return _with_values(block, np.minimum(block.data, caps[block.indices]))


def log_normalised(counts: np.ndarray | sparse.csr_array, total: float = 10_000) -> sparse.csr_array:
    """log(1 + x), after each cell is scaled to the given total."""
    counts = sparse.csr_array(counts, dtype=np.float32)
    factors = np.repeat((total / _totals(counts)).astype(np.float32), np.diff(counts.indptr))
    return _with_values(counts, np.log1p(counts.data * factors))


def thinned(counts: sparse.csr_array, shares: float | np.ndarray) -> sparse.csr_array:
    """Each molecule is kept with its cell's chance. A cell's own counts seed its draws."""
    shares = np.full(counts.shape[0], shares, np.float64)
    arrays = counts.data.astype(np.float32), counts.indices.astype(np.int64), counts.indptr.astype(np.int64)
    return _with_values(counts, _thin(*arrays, shares))


@jit
def _mix(value: np.uint64) -> np.uint64:
    """SplitMix64."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@jit
def _thin(counts: np.ndarray, genes: np.ndarray, starts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    kept = counts.copy()
    for cell, share in enumerate(shares):
        if share >= 1:
            continue
        seed = np.uint64(0)
        for at in range(starts[cell], starts[cell + 1]):
            seed += _mix(np.uint64(genes[at])) * np.uint64(counts[at])
        for at in range(starts[cell], starts[cell + 1]):
            count, state = counts[at], _mix(seed + np.uint64(genes[at]))
            if count * share * (1 - share) > 25:  # the binomial is as good as normal
                angle, radius = (
                    2 * np.pi * state * 2.0**-64,
                    np.sqrt(-2 * np.log((_mix(state) + 1.0) * 2.0**-64)),
                )
                kept[at] = max(
                    0, np.rint(count * share + np.sqrt(count * share * (1 - share)) * radius * np.cos(angle))
                )
                continue
            total = 0.0
            for molecule in range(int(np.ceil(count))):
                if _mix(state + np.uint64(molecule)) * 2.0**-64 < share:
                    total += min(1, count - molecule)
            kept[at] = total
    return kept
