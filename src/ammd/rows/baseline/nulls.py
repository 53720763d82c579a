"""The two nulls: that a sample's rows are like the baseline's, or that it is one more of its units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ammd.rows.baseline.features import Features
from ammd.rows.baseline.laws import (
    SIZES,
    Law,
    RowDraws,
    Simulation,
    Tail,
    UnitDraws,
    interpolate,
    nearest,
    surprises,
)
from ammd.rows.baseline.variation import RowVariation, Summary, UnitVariation, student_to_normal

_FOLDS = 20
_MOST_PATTERNS = 256
_UNIT_TAIL, _MOST_TAIL_UNITS = 0.1, 20  # the share of the units, and the most, that the tail is fitted to
_PRIOR_UNITS = 4  # the simulated law counts as so many more units in that tail
_SEEN_IN_ROWS, _SEEN_IN_UNITS = 0.01, 0.03  # about the least p-values that the baseline itself vouches for
_DOUBT, _DOUBT_PER_ROOT_ROW = 0.15, 2  # set so that long-tailed rows hold the level in `benchmarks/screens`
_ORDINARY = 0.9  # this quantile of the fused statistic adds nothing to a distance
# It would be 2, but the other scores see a shift too, and up to 1 standard deviation must not outgrow it.
_ENERGY_PER_EVIDENCE = 1.25
_FAR = 2  # beyond this, a distance that is not a shift grows only logarithmically
_FLOOR_WIDTH = 0.1  # of the rounded corner at a distance of 0, in standard deviations under the null


@dataclass(frozen=True, eq=False)
class RowNull:
    variation: RowVariation
    laws: Sequence[Law] | Simulation

    def test(self, features: Features, samples: Summary) -> tuple[np.ndarray, np.ndarray]:
        """The p-values and the deviates."""
        deviates = student_to_normal(self.variation.deviates(samples), self.variation.freedom)
        values = features.measure(deviates)
        # However far its rows lie, chance could have put just those rows in the sample.
        total = self.variation.counts.sum()
        floors = [
            math.lgamma(n + total + 1) - math.lgamma(n + 1) - math.lgamma(total + 1) for n in samples.sizes
        ]
        pvalues = np.exp(-np.minimum(surprises(self.laws, samples.sizes, values), floors))
        return _drawn_back(pvalues, _SEEN_IN_ROWS, _DOUBT + _DOUBT_PER_ROOT_ROW / total**0.5), deviates

    def distances(self, features: Features, samples: Summary, limited: Summary) -> np.ndarray:
        """The length of the shift of the standardised columns, less its noise.

        Where the other scores show more than that, it is the length of a shift that would be as plain. They
        are read from the `limited` means, lest one strange row make a sample far.
        """
        values, centres = features.measure(self.variation.deviates(limited)), features.centres
        shifts = features.measure(self.variation.deviates(samples))[:, centres]
        noise = 1 / samples.sizes + np.square(samples.mixes) @ (1 / self.variation.counts)

        def energy(law: Law, near: np.ndarray) -> np.ndarray:
            spread = max(law.spreads[centres], 1)
            beyond = law.fusion(values[near]) - law.tail.values[int(_ORDINARY * len(law.tail.values))]
            # Evidence first counts in steps of the shift's own noise, and then as energy does.
            other = _ENERGY_PER_EVIDENCE * beyond + spread * np.minimum(beyond, 2)
            # A feature that hardly varies in the baseline can move by hundreds of its spreads.
            far = _FAR**2 / noise[near]
            other = np.minimum(other, far * (1 + np.log(np.maximum(other / far, 1))))
            excess = np.maximum(shifts[near] - law.means[centres], np.where(beyond > 0, other, -np.inf))
            # A rounded floor keeps the order of samples that are nearer than chance usually puts them.
            return _FLOOR_WIDTH * spread * np.logaddexp(0, excess / (_FLOOR_WIDTH * spread))

        return np.sqrt(interpolate(self.laws, samples.sizes, energy) * noise)


@dataclass(frozen=True, eq=False)
class UnitNull:
    """A simulated law, corrected by how surprising it finds the baseline's own units when left out."""

    variation: UnitVariation
    laws: Sequence[Law] | Simulation
    widths: np.ndarray  # (scores,): how much wider each one's tail is among those units
    ordinary: Tail  # of those units' surprises
    share: float  # of a typical unit's variation that is its own, in the features where that is high

    @classmethod
    def fit(
        cls, features: Features, sums: np.ndarray, counts: np.ndarray, draws: RowDraws, seed: int
    ) -> Self:
        """From the sums of each unit in each stratum that it has rows in, and (units, strata) counts."""
        rows, owners = draws.rows, np.nonzero(counts)[0]
        totals = np.add.reduceat(sums, np.searchsorted(owners, np.arange(len(counts))))
        units = Summary(totals / counts.sum(axis=1, keepdims=True), counts)
        variation = UnitVariation.fit(units, rows, features)

        patterns = variation.deviates(units, rows)[:_MOST_PATTERNS].astype(np.float32)
        patterns /= np.maximum(np.linalg.norm(patterns, axis=0), 1e-12)
        draw = UnitDraws(draws, patterns, variation.variances / rows.pooled)
        laws = Simulation(features, draw, SIZES[-1], seed)

        sizes, values = map(np.concatenate, zip(*_left_out(features, units, sums, rows), strict=True))
        fusions = [nearest(laws, size).fusion for size in sizes]
        excesses = np.maximum(
            [(own - each.origins) * each.slopes for own, each in zip(values, fusions, strict=True)], 0
        )
        total = excesses.sum(axis=0)
        found = surprises(laws, sizes, values, _widths(total - excesses, len(sizes) - 1))
        share = float(np.quantile(draw.ratios / (draw.ratios + 1 / np.median(sizes)), 0.9))
        return cls(variation, laws, _widths(total, len(sizes)), _ordinary(np.sort(found), share), share)

    def test(self, features: Features, samples: Summary, rows: RowVariation) -> tuple[np.ndarray, np.ndarray]:
        """The p-values and the deviates."""
        deviates = self.variation.deviates(samples, rows)
        found = surprises(self.laws, samples.sizes, features.measure(deviates), self.widths)
        return _drawn_back(self.ordinary.sf(found), _SEEN_IN_UNITS, self.share**2 / 2), deviates


def _drawn_back(pvalues: np.ndarray, seen: float, doubt: float) -> np.ndarray:
    """A baseline cannot show how far its rarest rows or units go. Below `seen`, -log p loses this part."""
    return pvalues * np.maximum(seen / pvalues, 1) ** doubt


def _left_out(
    features: Features, units: Summary, sums: np.ndarray, rows: RowVariation
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The sizes and scores of a few units at a time, as new samples against the other units."""
    (owners, strata), folds = np.nonzero(units.counts), np.arange(len(units.counts)) % _FOLDS
    for fold in np.unique(folds):
        kept = folds != fold
        left = units.counts[kept].sum(axis=0)
        shares = (strata == np.arange(len(left))[:, None]) * kept[owners] / np.maximum(left, 1)[:, None]
        others = replace(rows, means=shares @ sums, counts=np.clip(left, 1, rows.counts))
        variation = UnitVariation.fit(units.part(kept), others, features)
        judged = units.part(~kept & ~units.counts[:, left == 0].any(axis=1))
        if len(judged.counts):
            yield judged.sizes, features.measure(variation.deviates(judged, others))


def _widths(excess: np.ndarray, n_units: int) -> np.ndarray:
    """From each score's total excess over its origin, which a fifth of the units pass by 1 on average."""
    return (excess + _PRIOR_UNITS) / (n_units / 5 + _PRIOR_UNITS)


def _ordinary(ordered: np.ndarray, share: float) -> Tail:
    """The law of the next unit's surprise. Its tail is heavier where the units vary more as wholes."""
    count = min(len(ordered) - 1, int(np.clip(_UNIT_TAIL * len(ordered), 2, _MOST_TAIL_UNITS)))
    excess = (ordered[len(ordered) - count :] - ordered[-count - 1]).sum()
    return Tail(ordered, count, float(excess + _PRIOR_UNITS) / (count + _PRIOR_UNITS), max(share, 0.1))
