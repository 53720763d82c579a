"""Samples in which one marker has failed, or two have changed places.

Each marker of a sample is described by its quantiles and its correlations with the others, and these are set
against the cohort's medians in units of how much samples usually differ.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

_FEWEST_SAMPLES, _FEWEST_CELLS, _MOST_CELLS, _MOST_MARKERS = 5, 100, 1000, 100
_PROBABILITIES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99])
_LEAST_SPREAD = 0.035  # of a correlation, or of a marker's range: about what drawing the cells gives
_CANDIDATES = 6  # of a sample's oddest markers, among which a swap is sought
# benchmarks/designs/quality.py counts the faults that these limits find, and their false alarms.
_DIMMED, _GONE = 0.45, 0.75  # how far the bright end has fallen, as a share of the marker's usual range
_LEAST_GAIN = 0.5  # of misfit that a swap removes, relative to what it leaves
_NEARLY = 1.5  # swapped back, the two markers must fit within this many times the ordinary misfit
_MANY_KINDS = 5
_USUAL, _FAR_BEYOND = 0.85, 3.0  # a fault is this many times what that share of the samples stay under


class MarkerFault(NamedTuple):
    sample: str
    kind: Literal["failed", "swapped"]
    markers: tuple[str, ...]


class _Usual(NamedTuple):
    medians: np.ndarray
    spreads: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, least: float | np.ndarray) -> _Usual:
        medians = np.median(values, axis=0)
        return cls(medians, np.hypot(1.4826 * np.median(np.abs(values - medians), axis=0), least) + 1e-12)

    def misfits(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Less the logarithm of a heavy-tailed density, so that no single value decides."""
        return np.log1p(np.square((values - self.medians[rows]) / self.spreads[rows]) / 3)


def find_marker_faults(
    cells: Sequence[np.ndarray],
    names: Sequence[str],
    markers: Sequence[str],
    groups: np.ndarray | None = None,
) -> list[MarkerFault]:
    """From a random part of each sample's cells. What all the samples of a group share is no fault."""
    judged = np.flatnonzero([len(own) >= _FEWEST_CELLS for own in cells])
    if len(judged) < _FEWEST_SAMPLES or not 2 <= len(markers) <= _MOST_MARKERS:
        return []
    cells = [cells[sample][:_MOST_CELLS] for sample in judged.tolist()]
    quantiles = np.array([np.sort(own.T)[:, (_PROBABILITIES * len(own)).astype(int)] for own in cells])
    correlations = np.array([_correlations(own) for own in cells])
    levels = _Usual.of(quantiles, _LEAST_SPREAD * np.ptp(np.median(quantiles, axis=0), axis=1, keepdims=True))

    found = _swaps(quantiles, correlations, levels)
    swapped = {(sample, column) for sample, columns in found for column in columns}
    failures = _failures(quantiles, correlations, levels, np.array([len(own) for own in cells]))
    found |= {(sample, (column,)) for sample, column in failures if (sample, column) not in swapped}

    # Tumours, for one, each lack markers of their own. Where such findings are common, they are no faults.
    n_samples, n_kinds = (len({finding[part] for finding in found}) for part in range(2))
    if n_kinds >= _MANY_KINDS and n_samples > (1 - _USUAL) * len(judged):
        return []
    faults = []
    for sample, columns in sorted(found):
        peers = [] if groups is None else np.flatnonzero(groups[judged] == groups[judged[sample]]).tolist()
        if len(peers) < 2 or not all((peer, columns) in found for peer in peers):
            named = tuple(markers[column] for column in columns)
            faults.append(
                MarkerFault(names[judged[sample]], "swapped" if len(named) > 1 else "failed", named)
            )
    return faults


def _correlations(cells: np.ndarray) -> np.ndarray:
    """With 0 on the diagonal."""
    centred = cells - cells.mean(axis=0)
    products = centred.T @ centred
    lengths = np.maximum(np.sqrt(np.diagonal(products)), 1e-9)
    return products / np.outer(lengths, lengths) * (1 - np.eye(len(lengths)))


def _stands_out(values: np.ndarray) -> np.ndarray:
    return values > _FAR_BEYOND * np.quantile(values, _USUAL, axis=0, method="lower")


def _failures(
    quantiles: np.ndarray, correlations: np.ndarray, levels: _Usual, counts: np.ndarray
) -> list[list[int]]:
    """The samples and markers whose brightest cells are far dimmer than is usual."""
    ranges = np.ptp(levels.medians, axis=1)
    losses = (levels.medians[:, -1] - quantiles[:, :, -1]) / np.where(ranges > 0, ranges, np.inf)
    # A patient who lacks a population is dim in its marker too. But then other markers also change, and what
    # is left of this one still goes with them.
    is_noise = np.abs(correlations).max(axis=2) < 3.5 / np.sqrt(counts)[:, None]
    misfits = np.sort(levels.misfits(quantiles).mean(axis=2), axis=1)
    rest_is_usual = misfits[:, -2] <= np.median(misfits[:, -1])
    failed = (losses > _GONE) | ((losses > _DIMMED) & (is_noise | rest_is_usual[:, None]))
    return np.argwhere(failed & _stands_out(losses)).tolist()


def _swaps(
    quantiles: np.ndarray, correlations: np.ndarray, levels: _Usual
) -> set[tuple[int, tuple[int, ...]]]:
    """The samples in which each of two markers is unlike itself elsewhere, and like the other."""
    links, gains, pairs = _Usual.of(correlations, _LEAST_SPREAD), [], []
    misfits = levels.misfits(quantiles).mean(axis=2) + links.misfits(correlations).mean(axis=2)
    ordinary = np.quantile(misfits, _USUAL, axis=0)
    for own_quantiles, own_links, as_given in zip(quantiles, correlations, misfits, strict=True):
        oddest = np.sort(np.argsort(as_given)[-_CANDIDATES:])
        choices = oddest[np.column_stack(np.triu_indices(len(oddest), 1))]
        orders = np.tile(np.arange(len(as_given)), (len(choices), 1))
        np.put_along_axis(orders, choices, choices[:, ::-1], axis=1)
        exchanged = levels.misfits(own_quantiles[choices[:, ::-1]], choices).mean(axis=2)
        exchanged += links.misfits(own_links[choices[:, ::-1, None], orders[:, None]], choices).mean(axis=2)
        gain = (as_given[choices] - exchanged).sum(axis=1) / (exchanged.sum(axis=1) + 1)
        # A failed stain also gains by taking the place of a dim marker, but that marker does not.
        gain[(exchanged >= as_given[choices]).any(axis=1)] = 0
        gain[exchanged.sum(axis=1) > _NEARLY * ordinary[choices].sum(axis=1)] = 0
        gains.append(gain.max())
        pairs.append(tuple(choices[gain.argmax()].tolist()))
    swapped = (np.array(gains) > _LEAST_GAIN) & _stands_out(np.array(gains))
    return {(sample, pairs[sample]) for sample in np.flatnonzero(swapped).tolist()}
