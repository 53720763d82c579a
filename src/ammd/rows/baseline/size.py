"""The size of a sample's difference, when the baseline's rows are gone and only counts of them are left.

The total variation is the largest gap between two shares of one set of rows. One half of the rows chooses a
set and the other half counts it, and then they swap. The best set may be missed, so the size errs low.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ammd.data.kinds import Kind
from ammd.geometry.centres import k_means
from ammd.geometry.coordinates import Coordinates, Rows
from ammd.geometry.mixture import GaussianMixture, one_gaussian
from ammd.geometry.references import euclidean_squares
from ammd.jit import jit
from ammd.rows.baseline.centres import Centres

_QUANTILES = np.array([0.002, 0.02, 0.12, 0.3, 0.5, 0.7, 0.88, 0.98, 0.998])
_BINS = 16  # in each view; the last is for gaps, and the one before it for a category's other levels
_ROWS_PER_CELL = 20
_MOST_TURNED = 256  # columns; beyond this their covariance is not kept
_CONFIDENCE = 1.96  # one-sided 95%, for the better of two estimates

_normal_cdf = np.vectorize(lambda value: math.erfc(-value / math.sqrt(2)) / 2, otypes=[float])


@dataclass(frozen=True, eq=False)
class Views:
    """Ways to put rows in bins: by each column, by how far out they lie, and by the nearest of some cells."""

    edges: np.ndarray  # (cuts, columns), in standardised units
    levels: dict[int, np.ndarray]  # the commonest codes of each category, in order, by its position
    gaussian: GaussianMixture
    radii: np.ndarray  # (cuts,): of the Gaussian's cost
    cells: np.ndarray  # their centres, in the local coordinates

    @classmethod
    def fit(cls, pool: Rows, kinds: tuple[Kind, ...], rng: np.random.Generator) -> Self:
        levels = {}
        for column in np.flatnonzero(np.array(kinds) == Kind.CATEGORY).tolist():
            codes, counts = np.unique(pool.values[:, column], return_counts=True)
            levels[column] = np.sort(codes[np.argsort(-counts, kind="stable")[: _BINS - 2]])
        # Each edge lies a little outward, so that rows which tie with it stay on its inner side.
        edges = (
            np.quantile(pool.scaled, _QUANTILES, axis=0) + 1e-4 * np.where(_QUANTILES < 0.5, -1, 1)[:, None]
        )
        gaussian = one_gaussian(pool.local, np.ones(pool.local.shape[1]))
        radii = np.quantile(gaussian.costs(pool.local)[0], _QUANTILES) + 1e-4
        cells = k_means(pool.local, min(_BINS, max(1, len(pool.local) // _ROWS_PER_CELL)), rng, steps=3)
        members = np.bincount(euclidean_squares(cells, pool.local).argmin(axis=0), minlength=len(cells))
        # The centre of a lone row would be that row.
        cells = cells[members >= min(5, members.max())]
        return cls(edges.astype(np.float32), levels, gaussian, radii, cells)

    def counts(self, rows: Rows, groups: np.ndarray, n_groups: int) -> np.ndarray:
        """(groups, views, bins)."""
        bins = np.zeros((len(groups), rows.scaled.shape[1] + 2), np.uint8)
        _place(rows.scaled, self.edges, bins)
        for column, codes in self.levels.items():
            places = np.minimum(np.searchsorted(codes, rows.values[:, column]), len(codes) - 1)
            bins[:, column] = np.where(codes[places] == rows.values[:, column], places, _BINS - 2)
        if np.isnan(rows.values.min()):
            bins[:, :-2][np.isnan(rows.values)] = _BINS - 1
        bins[:, -2] = np.searchsorted(self.radii, self.gaussian.costs(rows.local)[0])
        bins[:, -1] = euclidean_squares(self.cells, rows.local).argmin(axis=0)
        counts = np.zeros((n_groups, bins.shape[1], _BINS), np.int32)
        _count(bins, groups, counts)
        return counts


@dataclass(frozen=True, eq=False)
class Sizer:
    """What each half of the baseline's held-out rows shows, in each stratum."""

    views: Views
    counts: np.ndarray  # (2, strata, views, bins)
    means: np.ndarray  # (2, strata, columns), standardised
    covariance: np.ndarray | None  # within strata, with a ridge; None in wide data, where `variances` serve
    variances: np.ndarray

    @classmethod
    def fit(cls, views: Views, rows: Rows, strata: np.ndarray) -> Self:
        """The rows must be in random order."""
        n_strata, halves = strata.max() + 1, np.empty(len(strata), int)
        halves[np.argsort(strata, kind="stable")] = np.arange(len(strata)) % 2
        groups = halves * n_strata + strata
        means = _means(rows, groups, 2 * n_strata)
        residuals = rows.scaled - means[groups]
        covariance = None
        if (width := residuals.shape[1]) <= _MOST_TURNED:
            covariance = residuals.T @ residuals / (len(groups) - len(means)) + 1e-3 * np.eye(width)
        counts = views.counts(rows, groups, 2 * n_strata).reshape(2, n_strata, -1, _BINS)
        return cls(views, counts, means.reshape(2, n_strata, -1), covariance, residuals.var(axis=0) + 1e-3)

    def sizes(self, coordinates: Coordinates, samples: list[np.ndarray], mixes: np.ndarray) -> np.ndarray:
        """Each sample's estimate, lower limit and upper limit, with shape (samples, 3)."""
        rows, lengths = coordinates.place(np.concatenate(samples)), np.array([len(own) for own in samples])
        owners = np.repeat(np.arange(len(samples)), lengths)
        places = np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]
        # Of each two rows in turn, one goes to each half. A fixed coin breaks any cycle in their order.
        halves = (places + (np.random.default_rng(0).random(lengths.max())[places // 2] < 0.5)) % 2
        groups = halves * len(samples) + owners
        counts = self.views.counts(rows, groups, 2 * len(samples)).reshape(2, len(samples), -1, _BINS)
        own = np.maximum(counts[:, :, 0].sum(axis=2), 1)  # (2, samples): the rows of each half
        totals = self.counts[:, :, 0].sum(axis=2)
        usual = 1 / (np.square(mixes) @ (1 / totals.T)).T

        expected = np.einsum("ks,hsvb->hkvb", mixes, self.counts / totals[:, :, None, None], optimize=True)
        found = np.array(
            [
                _best_bins(counts / own[:, :, None, None], expected, own, usual),
                self._half_spaces(rows, groups, mixes, own),
            ]
        )
        # (ways, sample or baseline, halves, samples). The halves chose for each other, so they count as one.
        shares, sizes = found.mean(axis=2), np.array([own.mean(axis=0), usual.mean(axis=0)])
        smoothed = (shares * sizes + 1) / (sizes + 2)
        gaps, errors = shares[:, 0] - shares[:, 1], np.sqrt((smoothed * (1 - smoothed) / sizes).sum(axis=1))
        limits = [(gaps + side * _CONFIDENCE * errors).max(axis=0) for side in (0, -1, 1)]
        return np.clip(np.column_stack(limits), 0, 1)

    def _half_spaces(self, rows: Rows, groups: np.ndarray, mixes: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The shares beyond the plane that best parts two Gaussians, for a shift that many columns share."""
        centres = mixes @ self.means
        gaps = _means(rows, groups, own.size).reshape(centres.shape) - centres
        # Each half is judged along the other's gap.
        if self.covariance is None:
            directions = gaps[::-1] / self.variances
            variances = np.square(directions) @ self.variances
        else:
            directions = gaps[::-1] @ np.linalg.inv(self.covariance)
            variances = np.vecdot(directions, gaps[::-1])
        directions /= np.sqrt(np.maximum(variances, 1e-30))[..., None]
        shifts = np.vecdot(directions, gaps)
        planes = (np.vecdot(directions, centres) + shifts / 2).ravel()
        along = np.vecdot(rows.scaled, directions.reshape(own.size, -1).astype(np.float32)[groups])
        counted = np.bincount(groups, along > planes[groups], own.size).reshape(own.shape) / own
        # The baseline's share is a Gaussian's. So that its misfit cannot pass for a difference, the gap is
        # never taken to be more than two Gaussians would have.
        baseline = _normal_cdf(-shifts / 2)
        return np.array([np.minimum(counted, 1 - baseline), baseline])


def _best_bins(shares: np.ndarray, expected: np.ndarray, own: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Each half's share, and the baseline's, of the bins in which the other half had most to spare."""
    gaps = shares - expected
    errors = np.sqrt((shares + expected) / 2 * (1 / own + 1 / usual)[:, :, None, None])
    views = np.maximum(np.abs(gaps) - errors, 0).sum(axis=3).argmax(axis=2)[::-1]
    halves, samples = np.indices(views.shape)
    chosen = gaps[1 - halves, samples, views] > 0
    return np.array([np.vecdot(table[halves, samples, views], chosen) for table in (shares, expected)])


def _means(rows: Rows, groups: np.ndarray, n_groups: int) -> np.ndarray:
    sums = Centres(rows.scaled.shape[1]).sums(rows, groups, n_groups)
    return sums / np.maximum(np.bincount(groups, minlength=n_groups), 1)[:, None]


@jit
def _place(columns: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    passed = np.empty(columns.shape[1], np.int32)
    for row in range(len(columns)):
        passed[:] = 0
        for edge in range(len(edges)):
            for column in range(len(passed)):
                passed[column] += np.int32(columns[row, column] > edges[edge, column])
        for column in range(len(passed)):
            out[row, column] = passed[column]


@jit
def _count(bins: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(bins)):
        for view in range(bins.shape[1]):
            out[groups[row], view, bins[row, view]] += 1
