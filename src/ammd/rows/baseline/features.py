"""The features of a baseline: every family, fitted and whitened on rows that the null does not use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.kinds import Kind
from ammd.geometry.whitening import inverse_spreads
from ammd.rows.baseline.centres import Centres
from ammd.rows.baseline.rounding import Rounding
from ammd.rows.baseline.subgroups import Subgroups
from ammd.rows.blocks import pieces_of
from ammd.rows.feature_set import FeatureSet
from ammd.rows.scores import ScoreSet

CENTRES, _SUBGROUPS = "centres", "subgroups"

_SUBGROUP_WEIGHT = 0.1  # of each of its scores, against that of all others: subgroups are common in screens
_TABLE_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Features:
    fitted: FeatureSet
    scores: ScoreSet
    weights: np.ndarray  # (features,): each one's variance as its family meant it, by which its energy counts

    @classmethod
    def fit(
        cls,
        pool: np.ndarray,
        kinds: Sequence[Kind],
        units: np.ndarray,
        unit_size: float,
        rng: np.random.Generator,
    ) -> tuple[Self, np.ndarray]:
        """Also gives the pool's own features, centred, with shape (rows, features)."""
        fitted, (size, width) = FeatureSet.fit(pool, kinds, rng), pool.shape
        extra: dict[str, Any] = {
            CENTRES: Centres(width),
            _SUBGROUPS: Subgroups.fit(fitted.coordinates.place(pool)),
            "rounding": Rounding.fit(fitted.coordinates),
        }
        fitted = replace(fitted, families=fitted.families | {name: own for name, own in extra.items() if own})
        centred = fitted.sums(pool, np.arange(size), size)
        for table in centred.values():
            table -= table.mean(axis=0)
            # What the pool never showed, such as a gap or a new level, counts as if one row had shown it.
            unseen = np.flatnonzero(inverse_spreads(table) == 0)
            table[rng.integers(size, size=len(unseen)), unseen] = 1
        blocks = {name: _like_units(table, units, unit_size) for name, table in centred.items()}
        scores = fitted.scores(blocks)
        scores.weights[np.array(scores.families) == _SUBGROUPS] = _SUBGROUP_WEIGHT * scores.weights.sum()
        return cls(fitted, scores, np.square(scores.features(blocks)).mean(axis=0)), scores.features(centred)

    @property
    def centres(self) -> int:
        """The position of the score whose features are the standardised columns."""
        return self.scores.families.index(CENTRES)

    def sums(self, points: np.ndarray, units: np.ndarray, n_units: int) -> np.ndarray:
        """(units, features)."""
        return self.scores.features(self.fitted.sums(points, units, n_units), np.float64)

    def of_rows(self, points: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each row's own features, a bounded run of rows at a time."""
        step = max(1, _TABLE_VALUES // len(self.weights))
        for start in range(0, len(points), step):
            part = points[start : start + step]
            yield slice(start, start + step), self.sums(part, np.arange(len(part)), len(part))

    def totals(self, clouds: Sequence[Cloud], cells: np.ndarray | None = None) -> np.ndarray:
        """One pass, which sums each cloud; or each of the `cells`, which number the rows of a lone cloud."""
        totals = np.zeros((len(clouds) if cells is None else cells.max() + 1, len(self.weights)))
        for piece in pieces_of(clouds):
            owners = [
                np.full(len(rows), sample) if cells is None else cells[start : start + len(rows)]
                for sample, start, rows in piece
            ]
            present, units = np.unique(np.concatenate(owners), return_inverse=True)
            totals[present] += self.sums(np.concatenate([rows for *_, rows in piece]), units, len(present))
        return totals

    def energies(self, deviates: np.ndarray) -> np.ndarray:
        """(features, samples), from deviates with shape (samples, features)."""
        return np.square(deviates.T, dtype=np.float32, order="C") * self.weights[:, None]

    def measure(self, deviates: np.ndarray) -> np.ndarray:
        """(samples, scores)."""
        values = self.scores.of(self.energies(deviates), 1)
        if not np.isfinite(values).all():
            raise FloatingPointError("A score is not finite, so no p-value can be given.")
        return values


def _like_units(centred: np.ndarray, units: np.ndarray, unit_size: float) -> np.ndarray:
    """Rows that vary as a unit's scaled mean does, so that whitening plays down what ordinarily changes."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return centred
    means = (
        np.add.reduceat(centred[np.argsort(units, kind="stable")], np.cumsum(sizes) - sizes) / sizes[:, None]
    )
    dispersion = np.mean(sizes @ np.square(means * inverse_spreads(centred))) / (len(sizes) - 1)
    real = 1 - 1 / max(dispersion, 1)  # the part of the means' variance that their rows do not explain
    return centred + (np.sqrt(1 + real * unit_size) - 1) * means[units]
