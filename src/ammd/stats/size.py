"""The total variation between two samples: the share of one's rows that must change to make it the other.

For any set of rows, the gap between the two samples' shares in it is at most the total variation, and the
best set reaches it. So a set is chosen on some rows, and its gap is counted on the others.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

N_FOLDS = 5
_CONFIDENCE = 0.95
_FIRST_T, _FURTHER_T = 1.5, 4.0  # the t-statistic that a witness needs; with less, the best of many is noise
_MOST_WITNESSES = 12
# Each fold is judged by a set that the others chose, so the folds' errors agree. Where the samples hardly
# differ that doubles the variance, and it fades as the gap grows beyond so many standard errors.
_WEAK_GAP = 4


class Size(NamedTuple):
    estimate: float
    error: float  # its standard error
    widest_error: float  # that of a set which holds half of the rows

    def interval(self, n_compared: int = 1) -> tuple[float, float]:
        """95% limits, widened if this is the largest of several sizes.

        The set that was found may be smaller than the best, so the upper limit allows for any set's error.
        """
        z = NormalDist().inv_cdf(1 - (1 - _CONFIDENCE) / 2 / n_compared)
        return max(0.0, self.estimate - z * self.error), min(1.0, self.estimate + z * self.widest_error)


class Folds(NamedTuple):
    """The rows of two samples, one after the other."""

    is_first: np.ndarray
    folds: np.ndarray  # each takes the same share of both samples
    groups: np.ndarray | None = None  # of rows that are not independent; none spans both samples

    @property
    def cells(self) -> np.ndarray:
        """A number for each fold of each sample."""
        return 2 * self.folds + self.is_first

    def means(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (cells, k) sums, each sample's means outside every two folds, and its rows there.

        The shapes are (2, folds, folds, k) and (2, folds, folds, 1), with the first sample last.
        """
        outside = 1 - np.maximum(np.eye(N_FOLDS)[:, None], np.eye(N_FOLDS))
        sizes = np.bincount(self.cells, minlength=2 * N_FOLDS)[:, None]
        totals, rows = (
            outside @ table.reshape(N_FOLDS, 2, -1).transpose(1, 0, 2)[:, None] for table in (sums, sizes)
        )
        rows = np.maximum(rows, 1)
        return totals / rows, rows


def combine(witnesses: np.ndarray, rows: Folds) -> np.ndarray:
    """(folds, rows): for each fold, the mix of witnesses that best tells the other folds' samples apart.

    `witnesses` has shape (folds, rows, k), and is positive where the first sample has more. A fold's were
    fitted without that fold's labels, and no row's with its own.
    """
    combined = np.zeros(witnesses.shape[:2], np.float32)
    for fold, own in enumerate(witnesses):
        training = rows.folds != fold
        combined[fold] = own @ _forward_weights(own[training], rows.is_first[training])
    return combined


def total_variation(combined: np.ndarray, rows: Folds) -> Size:
    """Cut each fold's witness where the other folds say, and count how the samples part at the cuts."""
    inside = np.zeros(len(rows.folds))
    for fold, own in enumerate(combined):
        if (held := rows.folds == fold).any():
            found = own[held] > _best_cut(own[~held], rows.is_first[~held])
            inside[held] = found - found.mean()
    gap, variance, widest = 0.0, 0.0, 0.0
    for sign, members in (1, rows.is_first), (-1, ~rows.is_first):
        values = inside[members]
        squares = np.square(values - values.mean()).sum()
        inflation = 1.0
        if rows.groups is not None and squares > 0:
            totals = np.bincount(rows.groups[members], values - values.mean())
            inflation = max(1, np.square(totals).sum() / squares)
        gap += sign * values.mean()
        # Two rows are added, one on each side, lest a perfect parting of a few rows look certain.
        variance += inflation * (squares + 2) / len(values) ** 2
        widest += inflation / 4 / len(values)
    variance *= 1 + 1 / (1 + gap**2 / variance / _WEAK_GAP**2)
    return Size(float(np.clip(gap, 0, 1)), float(np.sqrt(variance)), float(np.sqrt(max(widest, variance))))


def _forward_weights(witnesses: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Least squares on the witnesses that earn their place, taken one at a time."""
    weights = np.zeros(witnesses.shape[1], np.float32)
    if is_first.all() or not is_first.any():
        return weights
    table = np.column_stack([witnesses, is_first.astype(np.float32)])
    table -= table.mean(axis=0)
    products = (table.T @ table).astype(np.float64)
    left, chosen = products.copy(), list[int]()
    while len(chosen) < _MOST_WITNESSES and left[-1, -1] > 1e-4 * products[-1, -1]:
        spreads = np.diag(left)[:-1]
        usable = spreads > 1e-3 * np.diag(products)[:-1] + 1e-20
        t = usable * left[-1, :-1] / np.sqrt(np.where(usable, spreads, 1) * left[-1, -1] / len(table))
        if t[best := int(t.argmax())] < (_FURTHER_T if chosen else _FIRST_T):
            break
        chosen.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    weights[chosen] = np.linalg.solve(products[np.ix_(chosen, chosen)], products[-1, chosen])
    return weights


def _best_cut(values: np.ndarray, is_first: np.ndarray) -> float:
    """Where the gap less its standard error is greatest: rows that add only noise are left outside.

    The cut halfway between the means is steadier than one that is searched for, so it pays no error.
    """
    if is_first.all() or not is_first.any() or values.min() == values.max():
        return np.inf
    first, second = np.sort(values[is_first]), np.sort(values[~is_first])
    ordered = np.sort(values)
    # Ranks crowd at both ends, where a small set may hold all the difference.
    ranks = ((1 - np.cos(np.linspace(0, np.pi, 400))) / 2 * (len(ordered) - 1)).astype(int)
    cuts = np.append(ordered[ranks], first.mean() / 2 + second.mean() / 2)
    below = [np.searchsorted(own, cuts, side="right") / len(own) for own in (first, second)]
    errors = np.sqrt(below[0] * (1 - below[0]) / len(first) + below[1] * (1 - below[1]) / len(second))
    errors[-1] = 0
    cut = cuts[np.argmax(below[1] - below[0] - errors)]
    after = ordered[min(np.searchsorted(ordered, cut, side="right"), len(ordered) - 1)]
    return float(cut / 2 + after / 2)
