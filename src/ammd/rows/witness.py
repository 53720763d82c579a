"""Where in space the samples differ: the witness, and the references."""

from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.ordinal import Ordinal
from ammd.geometry.whitening import inverse_spreads
from ammd.kernel.compiled import weighted_affinities
from ammd.rows.blocks import Blocks
from ammd.rows.families.affinities import Affinities
from ammd.rows.feature_set import FeatureSet
from ammd.rows.one_kernel import FAMILY, OneKernel
from ammd.rows.pipeline import BlockSums, Fused
from ammd.rows.scores import TIE_TOLERANCE, energies
from ammd.stats.permutation import Relabellings, adjusted_pvalues

_WITNESS_VALUES = 1 << 21  # features held at a time
_MOST_RELABELLINGS = 10_000  # every place's energy is held for each of these
_MOST_ENERGIES = 20_000_000


class ByKernel(NamedTuple):
    """What a test under one kernel says."""

    fitted: OneKernel
    sums: BlockSums
    relabellings: Relabellings
    ordinal: Ordinal | None

    def references(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The references, each sample's mean affinities, and their p-values."""
        points = self.fitted.kernel.references
        pvalues = local_pvalues(self.sums.blocks, self.sums.centred[FAMILY][:, None], self.relabellings)
        return self.ordinal.decode(points) if self.ordinal else points, self.sums.means[FAMILY], pvalues

    def witness(self, cloud: Cloud) -> np.ndarray:
        """The paper's: the sum over references of w_r a(r, x) (mu_X(r) - mu_Y(r))."""
        gaps = self.sums.blocks.departures(self.sums.means[FAMILY]) * self.fitted.weights
        cloud = self.ordinal.apply(cloud) if self.ordinal else cloud
        return weighted_affinities(self.fitted.kernel, cloud, gaps.T[None])


class ByFamilies(NamedTuple):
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
