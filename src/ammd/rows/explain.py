"""Where samples differ: the witness, the references and the columns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import ArrayCloud, Cloud, as_cloud, shared_columns
from ammd.geometry.whitening import inverse_spreads
from ammd.kernel.compiled import weighted_affinities
from ammd.parallel import single_threaded_blas
from ammd.rows import one_kernel
from ammd.rows.blocks import Blocks
from ammd.rows.families.affinities import Affinities
from ammd.rows.feature_set import FeatureSet
from ammd.rows.pipeline import Fused, Outcome, run
from ammd.rows.preparation import Prepared
from ammd.rows.scores import TIE_TOLERANCE, energies
from ammd.rows.settings import Settings
from ammd.stats.importance import Blame, blame_by_location, column_shares
from ammd.stats.permutation import Relabellings, adjusted_pvalues

_WITNESS_VALUES = 1 << 21  # features held at a time
_MOST_RELABELLINGS = 10_000  # every place's energy is held for each of these
_MOST_ENERGIES = 20_000_000
_LOCATED_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Differences:
    """Where the samples differ. P-values are family-wise: over the references, and over the columns."""

    references: np.ndarray  # (R, d), in the data's units
    means: np.ndarray  # (samples, R): each sample's mean affinity
    reference_pvalues: np.ndarray  # (R,)
    column_scores: np.ndarray  # (d,): each column's share of the difference; they sum to 1, or are all 0
    column_pvalues: np.ndarray  # (d,): for a change in that column's own centre or spread
    witness: Callable[[np.ndarray], np.ndarray] = field(repr=False)  # of rows in the columns that were tested


class Explanation:
    """Worked out on first use. It holds examples of the rows, but no cloud."""

    def __init__(self, prepared: Prepared, outcome: Outcome, rng: np.random.Generator) -> None:
        self._outcome, self._examples, self._steps = outcome, prepared.examples, prepared.steps
        self._columns, self._seed = shared_columns(prepared.clouds), int(rng.integers(1 << 62))
        self._by_families = outcome if prepared.settings.uses_all_families else None
        if self._by_families is None and prepared.settings.in_order:
            # The examples are out of order, and would pass for independent rows.
            settings = Settings(block_length=outcome.blocks.length, period=prepared.settings.period)
            self._by_families = run(prepared.clouds, settings, rng)

    @cached_property
    @single_threaded_blas()
    def differences(self) -> Differences:
        shares, column_pvalues = self._families.columns(self._examples)
        if (kernel := self._kernel) is None:
            return Differences(*self._families.references(), shares, column_pvalues, self._witness)
        if kernel.driven:  # a column counts as far as the model heeds it
            heeded = kernel.driven.sensitivities
            shares = column_shares([Blame(np.arange(len(shares))[:, None], shares * heeded)], len(shares))
            column_pvalues = np.where(heeded > 0, column_pvalues, 1.0)
        assert self._outcome.fused is not None
        sums = self._outcome.fused.sums
        pvalues = local_pvalues(
            sums.blocks, sums.centred[one_kernel.FAMILY][:, None], self._outcome.relabellings
        )
        return Differences(
            kernel.kernel.references,
            sums.means[one_kernel.FAMILY],
            pvalues,
            shares,
            column_pvalues,
            self._witness,
        )

    def witness(self, points: ArrayLike) -> np.ndarray:
        return self._witness(self._steps(points))

    @single_threaded_blas()
    def _witness(self, points: Cloud | np.ndarray) -> np.ndarray:
        cloud = as_cloud(points, "points")
        if (kernel := self._kernel) is None:
            values = self._families.witness(cloud)
        else:  # the paper's: the sum over references of w_r a(r, x) (mu_X(r) - mu_Y(r))
            assert self._outcome.fused is not None
            gaps = self._outcome.blocks.departures(self._outcome.fused.sums.means[one_kernel.FAMILY])
            values = weighted_affinities(kernel.kernel, cloud, (gaps * kernel.weights).T[None])
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def _kernel(self) -> one_kernel.OneKernel | None:
        fused = self._outcome.fused
        return fused.sums.fitted if fused and isinstance(fused.sums.fitted, one_kernel.OneKernel) else None

    @cached_property
    def _families(self) -> "_ByFamilies":
        """Other methods cannot tell columns apart, so the default test of the examples speaks for them."""
        outcome = self._by_families
        if outcome is None:
            clouds = [ArrayCloud(rows, "", self._columns) for rows in self._examples]
            outcome = run(clouds, Settings(), np.random.default_rng(self._seed))
        assert outcome.fused is not None
        fitted = outcome.fused.sums.fitted
        assert isinstance(fitted, FeatureSet)
        return _ByFamilies(fitted, outcome.fused, outcome.relabellings)


class _ByFamilies(NamedTuple):
    """What the families of the default test say."""

    fitted: FeatureSet
    fused: Fused
    relabellings: Relabellings

    def references(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The references, each sample's mean affinities in the best band, and their p-values."""
        sums, family = self.fused.sums, self._affinities
        by_band = -1, len(family.kernel.bands), len(family.kernel)
        pvalues = local_pvalues(sums.blocks, sums.centred["affinities"].reshape(by_band), self.relabellings)
        band = self.fused.evidence()[self._bands].argmax()
        return family.references, sums.means["affinities"].reshape(by_band)[:, band], pvalues

    def columns(self, examples: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each column's share of the difference, and its family-wise p-value."""
        sums, width = self.fused.sums, examples[0].shape[1]
        blames = []
        for score, own in zip(sums.scores.scores, sums.observed(), strict=True):
            if score.columns is not None:
                freedom = score.matrices.shape[2] * sums.n_contrasts
                beyond_chance = np.maximum(own[:, 0] - freedom - 2 * np.log(len(own)), 0)
                blames.append(Blame(score.columns, beyond_chance + 1e-3 * own[:, 0] / freedom / len(own)))
        evidence = self.fused.evidence()
        if (
            sums.scores.scores[int(evidence.argmax())].columns is None
            and self.fitted.coordinates.axes is None
        ):
            points = np.concatenate([rows[: _LOCATED_ROWS // len(examples)] for rows in examples])
            scaled = self.fitted.coordinates.place(points).scaled
            # Evidence is about -log p, and so half an energy.
            blames.append(blame_by_location(scaled, self._witness(points), max(2 * evidence.max(), 1)))
        own = sums.centred["columns"].reshape(len(sums.features), -1, width)[:, :2]
        return column_shares(blames, width), local_pvalues(sums.blocks, own, self.relabellings)

    def witness(self, cloud: Cloud) -> np.ndarray:
        step = max(1, _WITNESS_VALUES // sum(table.shape[1] for table in self.fused.sums.centred.values()))
        parts = (chunk[at : at + step] for chunk in cloud.chunks() for at in range(0, len(chunk), step))
        return np.concatenate([self._witness(part) for part in parts])

    def _witness(self, points: np.ndarray) -> np.ndarray:
        """A regression of the sample on the best band's affinities, and on the best score's features."""
        sums, evidence, observed = self.fused.sums, self.fused.evidence(), self.fused.sums.observed()
        rows, blocks, terms = self.fitted.coordinates.place(points), sums.blocks, []
        for index in sorted({self._bands[evidence[self._bands].argmax()], int(evidence.argmax())}):
            name, score = sums.scores.families[index], sums.scores.scores[index]
            gaps = score.features(blocks.departures(sums.means[name]))
            gaps *= score.differing(observed[index], sums.n_contrasts)
            own = self.fitted.families[name].sums(rows, np.arange(len(points)), len(points))
            own = own - np.average(sums.means[name], axis=0, weights=blocks.rows)
            terms.append(np.tensordot(score.features(own), gaps, axes=((1, 2), (1, 2))))
        return np.mean(terms, axis=0)

    @property
    def _affinities(self) -> Affinities:
        family = self.fitted.families["affinities"]
        assert isinstance(family, Affinities)
        return family

    @property
    def _bands(self) -> list[int]:
        """The positions of the bands' scores."""
        own = [index for index, name in enumerate(self.fused.sums.scores.families) if name == "affinities"]
        return own[: len(self._affinities.kernel.bands)]


def local_pvalues(blocks: Blocks, centred: np.ndarray, relabellings: Relabellings) -> np.ndarray:
    """Family-wise p-values for each place in (units, sums, places): that any of its sums differs."""
    flat = centred.reshape(len(centred), -1)
    features = (flat * inverse_spreads(flat[: blocks.n_blocks])).astype(np.float32)
    contrasts = blocks.contrasts.astype(np.float32)

    def strongest(orders: np.ndarray) -> np.ndarray:
        table = energies(features, contrasts.take(orders, axis=1))
        return table.reshape(*centred.shape[1:], -1).max(axis=0).T

    most = np.clip(_MOST_ENERGIES // centred.shape[2], 1000, _MOST_RELABELLINGS)
    return adjusted_pvalues(relabellings.at_most(most).evaluate(strongest), tolerance=TIE_TOLERANCE)
