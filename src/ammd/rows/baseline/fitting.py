"""Fitting a baseline. Rows that shaped the features are not like new ones, so the null uses others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.copies import Without
from ammd.data.frames import Rounded
from ammd.data.kinds import Kind
from ammd.errors import InputError
from ammd.geometry.scaling import central_range
from ammd.parallel import single_threaded_blas
from ammd.rows.baseline.features import Features
from ammd.rows.baseline.labels import Labels
from ammd.rows.baseline.laws import RowDraws, Simulation
from ammd.rows.baseline.limits import Limits
from ammd.rows.baseline.nulls import RowNull, UnitNull
from ammd.rows.baseline.overlap import PoolMarks
from ammd.rows.baseline.ranges import Ranges
from ammd.rows.baseline.size import Sizer, Views
from ammd.rows.baseline.variation import RowVariation
from ammd.rows.feature_set import pool_size
from ammd.words import counted

FEWEST_ROWS = 30  # in the baseline, and in each of its strata
FEWEST_UNITS = 4

_MOST_HELD_OUT_UNITS = 2000
_MEASURED_ROWS, _MEASURED_VALUES = 100_000, 1 << 23  # whose features are worked out one by one
_FEWEST_MEASURED = 200  # of a stratum
_DRAWN_ROWS = 4096  # from which null samples are drawn
_ENOUGH_POOL = 1000
_MOST_OFFSET = 1000  # spreads from zero, beyond which single precision would tie values that differ


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that is needed to judge a sample."""

    single: np.ndarray  # (columns,): whether its values are rounded to single precision
    features: Features
    by_rows: RowNull
    by_units: UnitNull | None
    ranges: Ranges | None  # with units
    limits: Limits
    marks: PoolMarks
    sizer: Sizer

    @single_threaded_blas()
    def without_rows(self) -> "Fitted":
        """With every null law drawn, and the rows that they were drawn from dropped."""
        by_units = None if self.by_units is None else replace(self.by_units, laws=tuple(self.by_units.laws))
        return replace(self, by_rows=replace(self.by_rows, laws=tuple(self.by_rows.laws)), by_units=by_units)


@single_threaded_blas()
def fit(cloud: Cloud, by_unit: Labels | None, by_stratum: Labels | None, rng: np.random.Generator) -> Fitted:
    _check_sizes(cloud, by_unit, by_stratum)
    strata = np.zeros(cloud.n_rows, int) if by_stratum is None else by_stratum.codes
    if by_unit is None:
        units = np.zeros(cloud.n_rows, int)
        spent = pooled = _rows_to_fit(strata, pool_size([cloud]), rng)
    else:
        units = rng.permutation(len(by_unit.names))[by_unit.codes]
        spent = np.flatnonzero(_units_to_fit(units, strata)[units])
        pooled = rng.choice(spent, min(len(spent), pool_size([cloud])), replace=False)
    pool = cloud.take(pooled)
    single = _fit_single_precision(pool, cloud.kinds)
    cloud = Rounded(cloud, single)
    pool = cloud.recode(pool, pooled)
    features, pool_features = Features.fit(pool, cloud.kinds, units[pooled], np.bincount(units).mean(), rng)

    held_out, strata = Without(cloud, spent), np.delete(strata, spent)
    units = np.unique(np.delete(units, spent), return_inverse=True)[1]
    counts = _cross_counts(units, strata)
    # A cell is the rows of one unit in one stratum.
    sums = features.totals([held_out], np.unique(units * counts.shape[1] + strata, return_inverse=True)[1])
    means = np.zeros((counts.shape[1], sums.shape[1]))
    np.add.at(means, np.nonzero(counts)[1], sums)
    means /= counts.sum(axis=0)[:, None]

    measured = _rows_to_measure(strata, min(_MEASURED_ROWS, _MEASURED_VALUES // cloud.n_columns), rng)
    points, strata = held_out.take(measured), strata[measured]
    variation = RowVariation.fit(features, points, strata, means, pool_features)
    draws = _row_draws(features, points[:_DRAWN_ROWS], strata[:_DRAWN_ROWS], variation)
    seed = int(rng.integers(1 << 62))
    by_rows = RowNull(variation, Simulation(features, draws, draws.largest, seed))
    by_units, ranges = None, None
    if by_unit is not None:
        by_units = UnitNull.fit(features, sums, counts, draws, seed)
        ranges = Ranges.fit(points, units[measured], features.fitted.coordinates.varying)

    place = features.fitted.coordinates.place
    sizer = Sizer.fit(Views.fit(place(pool), cloud.kinds, rng), place(points), strata)
    limits = Limits.fit(features, draws.residuals, variation, has_units=by_units is not None)
    return Fitted(single, features, by_rows, by_units, ranges, limits, PoolMarks.fit(pool, points), sizer)


def _check_sizes(cloud: Cloud, units: Labels | None, strata: Labels | None) -> None:
    if cloud.n_rows < FEWEST_ROWS:
        raise InputError(
            f"A baseline needs at least {FEWEST_ROWS} rows, and this has {cloud.n_rows}. "
            "For so few, test each sample with two_sample_test, or `ammd test`."
        )
    if units is not None and len(units.names) < FEWEST_UNITS:
        raise InputError(
            f"The baseline has {counted(len(units.names), 'unit')}, and it takes {FEWEST_UNITS} to "
            "see how units differ. Give more, or leave the units out to judge by rows alone."
        )
    if strata is not None and (counts := np.bincount(strata.codes)).min() < FEWEST_ROWS:
        raise InputError(
            f"Each stratum needs at least {FEWEST_ROWS} rows in the baseline, and "
            f"{strata.names[counts.argmin()]!r} has {counts.min()}."
        )


def _fit_single_precision(pool: np.ndarray, kinds: Sequence[Kind]) -> np.ndarray:
    """The columns that lose nothing by it. Later files may be stored so, and their ties must still tie."""
    centre, low, high = central_range(pool, 0.1)
    spans = np.where(high > low, high - low, np.where(centre == 0, 1, np.abs(centre)))
    in_range = (spans > 1e-20) & (spans < 1e20) & (np.abs(centre) / _MOST_OFFSET < spans)
    return in_range & (np.array(kinds) == Kind.NUMBER)


def _rows_to_fit(strata: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Every third row of each stratum's in a random order, or fewer, in random order."""
    order = rng.permutation(len(strata))
    thirds = order[np.argsort(strata[order], kind="stable")][::3]
    return rng.choice(thirds, min(most, len(thirds)), replace=False)


def _units_to_fit(units: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Whether each unit is spent on the fit: the first quarter, or more if they have few rows.

    Whole units are spent, since a new unit's rows would lie farther from the fit than those of an old one.
    """
    counts = _cross_counts(units, strata)
    n_units, rows_left, units_left = len(counts), counts.sum(axis=0), (counts > 0).sum(axis=0)
    least_rows, least_units = np.maximum(rows_left // 3, FEWEST_ROWS // 2), np.minimum(units_left, 2)
    fewest = max(n_units // 4, n_units - _MOST_HELD_OUT_UNITS)
    most = n_units - max(FEWEST_UNITS - 1, n_units // 2)
    spent, n_spent = np.zeros(n_units, bool), 0
    for unit, own in enumerate(counts):
        has_rows = len(units) - rows_left.sum() >= min(len(units) // 5, _ENOUGH_POOL)
        if n_spent >= fewest and (has_rows or n_spent >= most):
            break
        if (rows_left - own >= least_rows).all() and (units_left - (own > 0) >= least_units).all():
            spent[unit], n_spent = True, n_spent + 1
            rows_left, units_left = rows_left - own, units_left - (own > 0)
    if len(units) - rows_left.sum() < FEWEST_ROWS // 3 or not (units_left > 1).any():
        raise InputError(
            "The baseline has too few units to fit on some and keep others to compare with. It needs more "
            "units of a like size, several in each stratum."
        )
    return spent


def _cross_counts(units: np.ndarray, strata: np.ndarray) -> np.ndarray:
    counts = np.zeros((units.max() + 1, strata.max() + 1), int)
    np.add.at(counts, (units, strata), 1)
    return counts


def _rows_to_measure(strata: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """About `most` rows in random order, with enough from each stratum."""
    chances = np.maximum(most / len(strata), _FEWEST_MEASURED / np.bincount(strata))
    return rng.permutation(np.flatnonzero(rng.random(len(strata)) < chances[strata]))


def _row_draws(features: Features, points: np.ndarray, strata: np.ndarray, rows: RowVariation) -> RowDraws:
    parts = [(table - rows.means[strata[run]]).astype(np.float32) for run, table in features.of_rows(points)]
    residuals = np.concatenate(parts)
    return RowDraws(residuals - residuals.mean(axis=0), rows)
