"""The size of the difference between two samples, in all columns together and in each alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from ammd.data.kinds import Kind
from ammd.geometry.bins import mid_ranks
from ammd.geometry.lookup import FLOAT32_DROPS, keys_of
from ammd.parallel import single_threaded_blas, thread_map
from ammd.rows.feature_set import FeatureSet
from ammd.rows.preparation import Part
from ammd.rows.scores import Score
from ammd.stats.size import N_FOLDS, Folds, Size, combine, total_variation

_RESOLUTIONS = 4, 16, 64  # bins in a column of numbers
_PRIOR_ROWS = 4  # in each bin, that say that it does not differ
_MOST_JOINED_COLUMNS = 40  # of more, the columns' own witnesses take no part in the whole size
_WHITENING_UNITS = 512
_CHUNK_VALUES = 1 << 20


class Sizes:
    """Worked out on first use, from the parts of two samples and features that were fitted without labels."""

    def __init__(self, first: Part, second: Part, fitted: FeatureSet, block_length: int | None) -> None:
        self._parts, self._fitted, self._block_length = (first, second), fitted, block_length
        self._columns: dict[int, Size] = {}

    @cached_property
    def _folds(self) -> Folds:
        is_first = np.repeat([True, False], [len(part.rows) for part in self._parts])
        if self._block_length is None:
            return Folds(
                is_first, np.concatenate([np.arange(len(part.rows)) % N_FOLDS for part in self._parts])
            )
        # Neighbours in a series are alike, so they must share a fold.
        folds = [part.positions * N_FOLDS // part.size for part in self._parts]
        groups = [part.positions // self._block_length for part in self._parts]
        return Folds(is_first, np.concatenate(folds), np.concatenate(groups))

    @cached_property
    @single_threaded_blas()
    def whole(self) -> Size:
        points = np.concatenate([part.rows for part in self._parts])
        witnesses = [_family_witnesses(self._fitted, points, self._folds)]
        if points.shape[1] <= _MOST_JOINED_COLUMNS:
            witnesses.append(np.stack(thread_map(self._measure, range(points.shape[1])), axis=2))
        return total_variation(combine(np.concatenate(witnesses, axis=2), self._folds), self._folds)

    @single_threaded_blas()
    def of_column(self, column: int) -> Size:
        if column not in self._columns:
            self._measure(column)
        return self._columns[column]

    def _measure(self, column: int) -> np.ndarray:
        """Note the column's size, and return its witness."""
        values = np.concatenate([part.rows[:, column] for part in self._parts])
        witnesses = _column_witnesses(values, self._parts[0].cloud.kinds[column], self._folds)
        combined = combine(np.stack(list(witnesses), axis=2), self._folds)
        self._columns[column] = total_variation(combined, self._folds)
        return combined


def furthest_in(parts: Sequence[Part], column: int) -> tuple[int, int]:
    """The two samples whose histograms of a column are furthest apart, beyond what chance explains."""
    values, n_bins = np.concatenate([part.rows[:, column] for part in parts]), _RESOLUTIONS[1]
    bins = np.where(np.isnan(values), n_bins, mid_ranks(values) * n_bins).astype(int)
    by_sample = np.split(bins, np.cumsum([len(part.rows) for part in parts[:-1]]))
    shares = [np.bincount(own, minlength=n_bins + 1) / len(own) for own in by_sample]

    def distance(pair: tuple[int, int]) -> float:
        return np.square(shares[pair[0]] - shares[pair[1]]).sum() - sum(1 / len(by_sample[at]) for at in pair)

    return max(combinations(range(len(parts)), 2), key=distance)


def _column_witnesses(values: np.ndarray, kind: Kind, rows: Folds) -> Iterator[np.ndarray]:
    """Each with shape (folds, rows): of the exact values, the gaps, the centre, the spread and histograms."""
    gaps, is_number = np.isnan(values), kind == Kind.NUMBER
    keys = keys_of(values[:, None], np.zeros(1, int), FLOAT32_DROPS if is_number else 0)[0]
    _, exact, counts = np.unique(keys, return_inverse=True, return_counts=True)
    # Values that come once make one bin, since that may itself tell the samples apart.
    yield _histogram_witness(np.where(counts > 1, np.cumsum(counts > 1), 0)[exact], rows)
    if not is_number or gaps.all():
        return
    ranks = mid_ranks(values)
    for feature in gaps, ranks, np.where(gaps, 0.25, np.abs(ranks - 0.5)):
        means, _ = rows.means(np.bincount(rows.cells, feature, 2 * N_FOLDS))
        yield np.sign(means[1] - means[0])[:, rows.folds, 0].astype(np.float32) * np.float32(
            feature - feature.mean()
        )
    for n_bins in _RESOLUTIONS:
        yield _histogram_witness(np.where(gaps, n_bins, ranks * n_bins).astype(int), rows)


def _histogram_witness(bins: np.ndarray, rows: Folds) -> np.ndarray:
    width = bins.max() + 1
    shares, sizes = rows.means(np.bincount(rows.cells * width + bins, minlength=2 * N_FOLDS * width))
    ratios = (shares[1] - shares[0]) / (shares[1] + shares[0] + _PRIOR_ROWS / sizes.min(axis=0))
    return ratios.astype(np.float32).reshape(N_FOLDS, -1).take(rows.folds * width + bins, axis=1)


def _family_witnesses(fitted: FeatureSet, points: np.ndarray, rows: Folds) -> np.ndarray:
    """(folds, rows, scores): each score's witness, so that the size sees whatever the test can see."""
    # The test's own whitening will not do: a large difference inflates the spread of its blocks.
    n_units = min(_WHITENING_UNITS, len(points))
    units = np.random.default_rng(0).permutation(len(points)) % n_units
    sizes, mixed = np.bincount(units)[:, None], fitted.sums(points, units, n_units)
    means = {name: sums.sum(axis=0) / len(points) for name, sums in mixed.items()}
    scores = fitted.scores(
        {name: (sums - sizes * means[name]) / np.sqrt(sizes) for name, sums in mixed.items()}
    )

    by_cell, directions = fitted.sums(points, rows.cells, 2 * N_FOLDS), dict[str, list[np.ndarray]]()
    for name, score in zip(scores.families, scores.scores, strict=True):
        directions.setdefault(name, []).append(_direction(score, *rows.means(by_cell[name])))
    # For a row in fold j, (sums, folds * scores).
    matrices = {name: np.stack(own, axis=3).transpose(1, 2, 0, 3) for name, own in directions.items()}
    witnesses = np.empty((N_FOLDS, len(points), len(scores.scores)), np.float32)

    def fill(chosen: np.ndarray) -> None:
        placed, fold, parts = fitted.coordinates.place(points[chosen]), rows.folds[chosen[0]], []
        for name, matrix in matrices.items():
            features = fitted.families[name].sums(placed, np.arange(len(chosen)), len(chosen))
            parts.append(np.tensordot(features, matrix[fold], 1) - np.tensordot(means[name], matrix[fold], 1))
        witnesses[:, chosen] = np.concatenate(parts, axis=2).transpose(1, 0, 2)

    step = max(1, _CHUNK_VALUES // sum(map(len, means.values())))
    members = [np.flatnonzero(rows.folds == fold) for fold in range(N_FOLDS)]
    thread_map(fill, [own[start : start + step] for own in members for start in range(0, len(own), step)])
    return witnesses


def _direction(score: Score, means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(folds, folds, sums): the weights of the sums in one score's witness, fitted outside two folds."""
    gaps = score.features((means[1] - means[0]).reshape(N_FOLDS**2, -1))
    energies = np.square(gaps).sum(axis=2) / (1 / sizes).sum(axis=0).reshape(-1, 1)
    gaps = gaps * score.differing(energies.T, 1).T[:, :, None]
    weights = np.zeros((means.shape[-1], N_FOLDS**2))
    np.add.at(
        weights,
        np.broadcast_to(score.inputs, score.matrices.shape[:2]),
        score.matrices @ gaps.transpose(1, 2, 0),
    )
    return weights.T.reshape(N_FOLDS, N_FOLDS, -1)
