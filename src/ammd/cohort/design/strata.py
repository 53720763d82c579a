"""Making units exchangeable: within a stratum, each gives as many samples, of as many cells, as the others.

Strata are split by count, so that one tiny cloud does not cost all the others their cells. The splits are
chosen from the labels and the counts, and never from what the cells look like, so permuting stays exact.
"""

import math
from typing import NamedTuple

import numpy as np

_CELLS_WORTH_A_SUBJECT = 1000  # at this count, sampling noise is taken to equal the spread among subjects
_SAMPLE_VARIANCE = 0.5  # between the samples of one subject, on the same scale
_LEAST_GAIN = 1.05
_CUTS_PER_DOUBLING = 8
_NEEDED_RELABELLINGS = 20  # for p = 0.05


class CountStratum(NamedTuple):
    units: np.ndarray
    n_samples: int
    n_cells: int
    precision: float  # of one unit's embedding, from 0 to 1
    information: float
    log_relabellings: float
    balanced: bool  # whether swapping all the labels gives another relabelling


def precision(n_cells: np.ndarray, n_samples: np.ndarray | int) -> np.ndarray:
    """How well the mean of so many samples shows a subject, from 0 to 1."""
    return 1 / (1 + (_SAMPLE_VARIANCE + _CELLS_WORTH_A_SUBJECT / n_cells) / n_samples)


def make_strata(strata: list[np.ndarray], counts: np.ndarray, outcome: np.ndarray) -> list[CountStratum]:
    """Split the strata for as long as that adds information about the outcome, and keep those that have any.

    `counts` has a row for each unit: the cells of its samples, most first, padded with zeros.
    """
    if not strata:
        return []
    codes = np.unique(outcome, axis=0, return_inverse=True)[1].ravel()

    def measured(units: np.ndarray) -> CountStratum:
        least = counts[units].min(axis=0)
        samples = np.arange(1, np.count_nonzero(least) + 1)
        least = least[: len(samples)]
        precisions = precision(least, samples)
        best, sizes = int(precisions.argmax()), np.unique(codes[units], return_counts=True)[1]
        return CountStratum(
            units,
            best + 1,
            int(least[best]),
            precisions[best],
            precisions[best] * outcome[units].var(axis=0).sum() * len(units),
            math.lgamma(len(units) + 1) - sum(math.lgamma(size + 1) for size in sizes),
            len(sizes) == 1 or sizes.min() == sizes.max(),
        )

    done, waiting = list[CountStratum](), [measured(units) for units in strata]
    total, uneven = sum(t.log_relabellings for t in waiting), sum(not t.balanced for t in waiting)

    def relabellings(old: CountStratum, *new: CountStratum) -> float:
        """How many would differ in their statistic, with `new` in place of `old`."""
        logarithm = total - old.log_relabellings + sum(t.log_relabellings for t in new)
        mirrored = uneven - (not old.balanced) == 0 and all(t.balanced for t in new)
        return round(math.exp(min(logarithm, 30))) / (1 + mirrored)

    def worth(old: CountStratum, *new: CountStratum) -> float:
        number = relabellings(old, *new)
        if number < min(relabellings(old, old), _NEEDED_RELABELLINGS):
            return 0
        return sum(t.information for t in new) * number / (number + _NEEDED_RELABELLINGS)

    while waiting:
        whole = waiting.pop()
        splits = [
            (measured(whole.units[low]), measured(whole.units[~low])) for low in _cuts(counts[whole.units])
        ]
        gains = [worth(whole, *parts) for parts in splits]
        if max(gains, default=0) > _LEAST_GAIN * worth(whole, whole):
            parts = splits[int(np.argmax(gains))]
            total += sum(t.log_relabellings for t in parts) - whole.log_relabellings
            uneven += sum(not t.balanced for t in parts) - (not whole.balanced)
            waiting += parts
        else:
            done.append(whole)
    return [stratum for stratum in done if np.ptp(codes[stratum.units])]


def _cuts(counts: np.ndarray) -> list[np.ndarray]:
    """The ways to part units in two: by their number of samples, or by their cells."""
    if len(counts) < 3:
        return []
    measures = np.count_nonzero(counts, axis=1), np.floor(_CUTS_PER_DOUBLING * np.log2(counts[:, 0]))
    return [measure < value for measure in measures for value in np.unique(measure)[1:]]
