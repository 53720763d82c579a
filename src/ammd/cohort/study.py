"""The result of a cohort study. Each part is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ammd.cohort import contrasts
from ammd.cohort.alignment import AlignedBatches
from ammd.cohort.confounds import Confound, find_confounds
from ammd.cohort.design import Design
from ammd.cohort.embedding import noise_squares
from ammd.cohort.fitting import SHARES
from ammd.cohort.grouptest import Evidence, weigh_evidence
from ammd.cohort.histograms import MarkerHistograms, even_edges
from ammd.cohort.kernel import EmbeddedCohort
from ammd.cohort.labels import Labels
from ammd.cohort.markers import marker_scores
from ammd.cohort.model import CohortModel
from ammd.cohort.network import build_network
from ammd.cohort.regions import Regions, plain_regions, tested_regions
from ammd.cohort.results import Cells, GroupTest, Network
from ammd.cohort.stains import MarkerFault, find_marker_faults
from ammd.cohort.survival import curves_by_risk
from ammd.cohort.training import Trainer
from ammd.cohort.tree import Tree
from ammd.cohort.validation import Validation
from ammd.errors import InputError
from ammd.geometry.gates import GateSet
from ammd.kernel.compiled import affinities, weighted_affinities
from ammd.parallel import single_threaded_blas
from ammd.wording import study as wording
from ammd.wording import technical
from ammd.wording.design import describe_design, sides, untested_note


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `compare_groups` found. Print it, or call `plot`. It holds no cloud."""

    settings: dict[str, Any]
    labels: Labels
    _counts: np.ndarray
    _keyed: bool
    _survey: EmbeddedCohort
    _tree: Tree
    design: Design | None
    _case: int
    _seed: int  # for the parts that come later, so that the order of asking changes nothing
    alignment: AlignedBatches | None = None  # how the batches were aligned, if they were

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.labels.table.index)

    @property
    def markers(self) -> tuple[str, ...]:
        return self._survey.atlas.markers

    @property
    def levels(self) -> tuple[Any, ...]:
        """The groups; empty for a continuous outcome."""
        return self.labels.levels

    @property
    def case(self) -> Any:
        """The group in which the witness is positive, and regions are "up"."""
        return self.levels[self._case] if self.levels else None

    @property
    def sides(self) -> tuple[str, str]:
        """In words, what lies where the witness is positive, and what lies on the other side."""
        return sides(self.labels, self._case)

    def contrast(self, case: Any, rest: Any) -> Study:
        """A study of two of the groups, on the same embedding. The others are mapped but not tested."""
        labels, design, position = contrasts.contrast(self.labels, self.design, case, rest)
        return replace(self, labels=labels, design=design, _case=position)

    @cached_property
    def pairs(self) -> pd.DataFrame | None:
        """With three groups or more, the test of each pair: case, rest, pvalue and pvalue_adjusted."""
        return contrasts.pair_table(self)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample: its cells, labels, cluster and oddness."""
        network = self.network
        table = self.labels.table.assign(cluster=network.clusters, oddness=network.oddness, odd=network.odd)
        table.insert(0, "n_cells", self._counts)
        return table

    @cached_property
    @single_threaded_blas()
    def distances(self) -> Any:
        """K x K roots of the unbiased AMMD^2, floored at 0: a DataFrame if the clouds were a dict."""
        matrix = self._survey.atlas.distances(self._survey.embeddings)
        return pd.DataFrame(matrix, list(self.names), list(self.names)) if self._keyed else matrix

    @cached_property
    @single_threaded_blas()
    def network(self) -> Network:
        return build_network(np.asarray(self.distances), self._noise, self.labels.subjects, self._rng())

    @cached_property
    def test(self) -> GroupTest | None:
        """None without groups, or with too few subjects for any p-value."""
        design, evidence = self.design, self._evidence
        if design is None or evidence is None:
            return None
        return GroupTest(
            float(evidence.statistics[0]),
            evidence.pvalue,
            evidence.statistics[1:],
            evidence.smallest_pvalue,
            evidence.enumerated,
            design.exact,
            evidence.effect_size,
            describe_design(design, self.labels),
            design.cells_used > 0,
            design.cells_used,
        )

    @property
    def pvalue(self) -> Any:
        return self.test and self.test.pvalue

    @property
    def statistic(self) -> Any:
        return self.test and self.test.statistic

    @property
    def null_distribution(self) -> Any:
        return self.test and self.test.null_distribution

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each region, most significant first. Every cell lies in one."""
        return self._regions.table

    @cached_property
    def region_shares(self) -> pd.DataFrame:
        """The share of each sample's cells in each region."""
        shares = np.einsum("kr,nr->kn", self._survey.embeddings.means[:, SHARES], self._regions.members)
        return pd.DataFrame(shares, self.labels.table.index, self.regions.index)

    @cached_property
    def region_profiles(self) -> pd.DataFrame:
        """The mean level of each marker in each region."""
        return pd.DataFrame(self._regions.profiles, self.regions.index, list(self.markers))

    @single_threaded_blas()
    def witness(self, points: Any) -> np.ndarray:
        """Positive where the case group has more mass than the rest, or where it grows with the outcome."""
        atlas = self._survey.atlas
        return weighted_affinities(atlas.kernel, atlas.match(points), self._witness_weights)

    @single_threaded_blas()
    def region_of(self, points: Any) -> np.ndarray:
        """The number of the region that each point lies in."""
        atlas = self._survey.atlas
        parts = (
            chunk[at : at + 1024]
            for chunk in atlas.match(points).chunks()
            for at in range(0, len(chunk), 1024)
        )
        return np.concatenate([self._numbers(affinities(atlas.kernel, part)) for part in parts])

    @cached_property
    @single_threaded_blas()
    def cells(self) -> Cells:
        points, owners, values = self._survey.sample
        witness = None if self.design is None else np.tensordot(values, self._witness_weights, axes=2)
        return Cells(points, owners, self._numbers(values), witness)

    @cached_property
    @single_threaded_blas()
    def marker_ranking(self) -> pd.Series | None:
        """Each marker's part in the difference, most telling first."""
        if (design := self.design) is None:
            return None
        shares, sample = self._survey.embeddings.matched_means[:, SHARES], self._survey.sample
        slopes = np.array(
            [design.slopes(shares, group) for group in np.flatnonzero(design.comparable()).tolist()]
        )
        changes = slopes / (design.average(shares).mean(axis=0) + 0.1 / shares.shape[1])
        scores = marker_scores(sample.points, sample.affinities[:, SHARES] @ changes.T)
        return pd.Series(scores, list(self.markers), name="score").sort_values(ascending=False, kind="stable")

    @property
    def top_markers(self) -> list[str]:
        return [] if self.marker_ranking is None else list(self.marker_ranking.index)

    @cached_property
    @single_threaded_blas()
    def validation(self) -> Validation | None:
        """Cross-validation by subject. None without an outcome, or with too few subjects."""
        return None if self._trainer is None else self._trainer.by_subject(self._case, self._rng())

    @cached_property
    @single_threaded_blas()
    def batch_validation(self) -> Validation | None:
        """Cross-validation with whole batches held out. None unless each leaves every group to learn from."""
        return None if self._trainer is None else self._trainer.by_batch(self._case)

    @property
    def auc(self) -> float | None:
        """The cross-validated AUC; for a continuous outcome or survival, the concordance."""
        return None if self.validation is None else self.validation.auc

    @cached_property
    @single_threaded_blas()
    def model(self) -> CohortModel | None:
        """The predictor, trained on all the tested samples. None without an outcome."""
        if self._trainer is None:
            return None
        return self._trainer.model(GateSet(()), (), np.empty((len(self.names), 0)), self.alignment)

    @cached_property
    def _trainer(self) -> Trainer | None:
        return Trainer.of(self._survey, self._tree, self.labels)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the result."""
        comparable = self.design.comparable() if self.design and self.levels else np.ones(len(self.levels))
        incomparable = [level for level, fine in zip(self.levels, comparable, strict=False) if not fine]
        notes = wording.notes(self, incomparable, bool(self.labels.categories or self.labels.quantities))
        mapping = self._survey.atlas.features
        checks = [*technical.fault_warnings(self.marker_faults), *technical.alignment_note(self.alignment)]
        return (*untested_note(self.labels), *checks, *notes, *([mapping.note] if mapping else []))

    @property
    def method(self) -> str:
        """A methods paragraph."""
        return wording.method(self)

    @cached_property
    def survival(self) -> pd.DataFrame | None:
        """Kaplan-Meier curves of the subjects with high and with low held-out risk."""
        labels = self.labels
        if labels.events is None or labels.groups is None or self.validation is None:
            return None
        risks = self.validation.predictions.to_numpy()
        return curves_by_risk(risks, labels.groups, labels.events, labels.subjects)

    @cached_property
    def marker_histograms(self) -> MarkerHistograms:
        """Each marker's histogram in each sample, as analysed."""
        cells = self._survey.pool.first_cells
        return MarkerHistograms.of(cells, even_edges(cells))

    @cached_property
    @single_threaded_blas()
    def marker_faults(self) -> list[MarkerFault]:
        """The samples in which a stain seems to have failed, or two channels to be swapped."""
        groups = self.labels.groups if self.levels else None
        return find_marker_faults(self._survey.pool.first_cells, self.names, self.markers, groups)

    @single_threaded_blas()
    def confounds(self, facts: Mapping[str, Sequence[Any]]) -> list[Confound]:
        """Which facts, such as each sample's date, go with the group, and which markers shift with them."""
        if self.design is None or not self.design.testable:
            return []
        return find_confounds(self.design, facts, self._survey.pool.first_cells, self.markers, self._rng())

    def follows_group(self, facts: Mapping[str, Sequence[Any]]) -> list[str]:
        """`confounds`, as warnings."""
        return technical.confound_warnings(self.confounds(facts), self.labels)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A Matplotlib figure; see `ammd.plot.plot_study` for the kinds."""
        from ammd.plot.cohort import plot_study

        return plot_study(self, kind, **options)

    def __repr__(self) -> str:
        return wording.summary(self)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @cached_property
    @single_threaded_blas()
    def _evidence(self) -> Evidence | None:
        if self.design is None or not self.design.testable:
            return None
        count = self.settings["n_permutations"]
        return weigh_evidence(self.design, self._survey, self._tree, count, self._rng())

    @cached_property
    @single_threaded_blas()
    def _regions(self) -> Regions:
        if self.design is None or self._evidence is None:
            return plain_regions(self._survey, self._tree)
        return tested_regions(
            self._survey, self._tree, self.design, self._evidence, self._case, bool(self.levels)
        )

    @property
    def _noise(self) -> np.ndarray:
        return noise_squares(self._survey.atlas.weights, self._survey.embeddings)

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        return (values[:, SHARES] @ self._regions.members.T).argmax(axis=1) + 1

    @cached_property
    def _witness_weights(self) -> np.ndarray:
        if self.design is None:
            raise InputError("A witness needs groups that can be compared.")
        matched_means, weights = self._survey.embeddings.matched_means, self._survey.atlas.weights
        return weights * self.design.slopes(
            matched_means.reshape(len(matched_means), -1), self._case
        ).reshape(weights.shape)
