"""The result of a cohort study. Each part is worked out when it is first asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ammd.cohort import contrasts, tails
from ammd.cohort.design.design import Design
from ammd.cohort.design.labels import Labels
from ammd.cohort.design.survival import curves_by_risk
from ammd.cohort.embedding.histograms import MarkerHistograms, even_edges
from ammd.cohort.embedding.kernel import EmbeddedCohort
from ammd.cohort.embedding.means import noise_squares
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.grouptest import Evidence, OfContrasts, fixed_statistic, weigh_evidence
from ammd.cohort.markers import marker_shares, slice_table
from ammd.cohort.network import build_network
from ammd.cohort.populations.cell_types import population_table
from ammd.cohort.populations.enrichment import Enrichment
from ammd.cohort.populations.regions import Regions
from ammd.cohort.populations.search import Search
from ammd.cohort.populations.state_table import COLUMNS as STATE_COLUMNS
from ammd.cohort.populations.subsample import Subsample
from ammd.cohort.predictor.model import CohortModel
from ammd.cohort.predictor.training import Trainer
from ammd.cohort.predictor.validation import Validation
from ammd.cohort.results import Cells, Gate, GroupTest, Network
from ammd.cohort.technical.alignment import AlignedBatches
from ammd.cohort.technical.confounds import Confound, find_confounds
from ammd.cohort.technical.stains import MarkerFault, find_marker_faults
from ammd.data.clouds import ArrayCloud
from ammd.errors import InputError
from ammd.geometry.gates.cuts import Units
from ammd.kernel.compiled import weighted_affinities
from ammd.parallel import single_threaded_blas
from ammd.wording import study as wording
from ammd.wording import technical
from ammd.wording.design import describe_design, sides, untested_note

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from numpy.typing import ArrayLike

    Points: TypeAlias = ArrayLike | pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What `compare_groups` found. Print it, or call `plot`."""

    settings: dict[str, Any]
    labels: Labels
    _keyed: bool
    _embedded: EmbeddedCohort
    _subsample: Subsample
    design: Design | None
    _case: int
    _seed: int  # for the parts that come later, so that the order of asking changes nothing
    alignment: AlignedBatches | None = None  # how the batches were aligned, if they were

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.labels.table.index)

    @property
    def markers(self) -> tuple[str, ...]:
        return self._embedded.markers

    @property
    def marker_labels(self) -> tuple[str, ...]:
        """The markers' short names, without their dyes or metals."""
        return self._subsample.marker_labels

    @property
    def units(self) -> Units | None:
        """How to turn the clouds' values into the instrument's units, where a panel says."""
        return self._subsample.candidates.units

    @property
    def levels(self) -> tuple[Any, ...]:
        """The groups; empty for a continuous outcome."""
        return self.labels.levels

    @property
    def case(self) -> Any:
        """The group in which the enrichment and the witness are positive, and regions are "up"."""
        return self.levels[self._case] if self.levels else None

    @property
    def sides(self) -> tuple[str, str]:
        """In words, what lies where the witness is positive, and what lies on the other side."""
        return sides(self.labels, self._case)

    def contrast(self, case: Any, rest: Any) -> Study:
        """A study of two of the groups, on the same embedding. The others are mapped but not tested."""
        labels, design, position = contrasts.contrast(self.labels, self.design, case, rest)
        return replace(self, labels=labels, design=design, _case=position)

    @property
    def has_pairs(self) -> bool:
        """Whether there are several groups, and few enough for `pairs`."""
        return 3 <= len(self.levels) <= contrasts.MAX_GROUPS_IN_PAIRS

    @cached_property
    def pairs(self) -> pd.DataFrame | None:
        """With three groups or more, the test of each pair: case, rest, pvalue and pvalue_adjusted."""
        return contrasts.pair_table(self)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each sample: its cells, labels, cluster and oddness."""
        network = self.network
        table = self.labels.table.assign(cluster=network.clusters, oddness=network.oddness, odd=network.odd)
        table.insert(0, "n_cells", self._embedded.counts)
        return table

    @cached_property
    @single_threaded_blas()
    def distances(self) -> np.ndarray | pd.DataFrame:
        """K x K roots of the unbiased AMMD^2, floored at 0: a DataFrame if the clouds were a dict."""
        matrix = self._embedded.cohort_kernel.distances(self._embedded.embeddings)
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
    def method(self) -> str:
        """The name of the test. `methods_paragraph` describes it."""
        return "fused"

    @property
    def pvalue(self) -> float | None:
        return None if self.test is None else self.test.pvalue

    @cached_property
    @single_threaded_blas()
    def asymptotic_pvalue(self) -> float | None:
        """An approximate p-value that can fall below the Monte Carlo floor, but not below the design's."""
        return tails.asymptotic_pvalue(self)

    @property
    def statistic(self) -> float | None:
        return None if self.test is None else self.test.statistic

    @property
    def null_distribution(self) -> np.ndarray | None:
        return None if self.test is None else self.test.null_distribution

    @single_threaded_blas()
    def fixed_statistic(self, draws: np.ndarray) -> OfContrasts:
        """The test's statistic for any of the design's contrasts, standardised over these relabellings."""
        return fixed_statistic(self._tested(), self._embedded, self._tree, draws)

    @property
    @single_threaded_blas()
    def detectable_fold_change(self) -> float | None:
        """How many times a population of 5% of the cells must grow to be found in four studies of five."""
        return None if self._search is None else self._search.detectable_fold_change

    @property
    @single_threaded_blas()
    def regions(self) -> pd.DataFrame:
        """A row for each region, strongest first. Regions may overlap, and leave cells out."""
        return self._regions.table

    @property
    @single_threaded_blas()
    def gates(self) -> dict[int, Gate]:
        """The rule of each region, by its number."""
        return self._regions.gates

    @cached_property
    @single_threaded_blas()
    def region_shares(self) -> pd.DataFrame:
        """The share of each sample's cells that lie in each region's gate."""
        return pd.DataFrame(self._regions.shares, self.labels.table.index, self._regions.index)

    @cached_property
    @single_threaded_blas()
    def region_profiles(self) -> pd.DataFrame:
        """The mean level of each marker in each region."""
        return pd.DataFrame(self._regions.means, self._regions.index, list(self.markers))

    @cached_property
    @single_threaded_blas()
    def states(self) -> pd.DataFrame | None:
        """How each marker shifts within each of a few populations, strongest first. None without a test."""
        states = self._regions.states
        return None if states is None else states[list(STATE_COLUMNS)]

    @property
    @single_threaded_blas()
    def state_gates(self) -> dict[str, Gate]:
        """The rule of each population in `states`, by its name. The user's own types have none."""
        return self._regions.state_gates

    @cached_property
    @single_threaded_blas()
    def populations(self) -> pd.DataFrame | None:
        """The test of each of the user's own cell types, strongest first. None if there are none."""
        if (types := self._subsample.types) is None:
            return None
        return population_table(types, self._search, self.labels)

    @cached_property
    def population_shares(self) -> pd.DataFrame | None:
        """The share of each sample's cells that have each of the user's types."""
        if (types := self._subsample.types) is None:
            return None
        shares = types.tally() @ types.patterns / self._embedded.counts[:, None]
        return pd.DataFrame(shares, self.labels.table.index, list(types.names))

    @property
    @single_threaded_blas()
    def variability(self) -> pd.DataFrame | None:
        """Gates whose share varies more among one group's subjects. None unless subjects are independent."""
        return self._regions.variability

    @cached_property
    @single_threaded_blas()
    def slices(self) -> pd.DataFrame | None:
        """The pairs of markers, by how much the groups differ in a quadrant of them. None without a test."""
        return None if self._search is None else slice_table(self._search, self.markers)

    @single_threaded_blas()
    def witness(self, points: Points) -> np.ndarray:
        """Positive where the case group has more mass than the rest, or where it grows with the outcome."""
        cloud = self._embedded.cohort_kernel.match(points)
        return weighted_affinities(self._embedded.kernel, cloud, self._witness_weights)

    @single_threaded_blas()
    def enrichment(self, points: Points) -> np.ndarray:
        """At each point, log2 of the cases' density over the rest's, shrunk toward 0."""
        chunks = self._embedded.cohort_kernel.match(points).chunks()
        return np.concatenate([self._enrichment(chunk) for chunk in chunks])

    @single_threaded_blas()
    def region_of(self, points: Points) -> np.ndarray:
        """The number of the first region that holds each point; 0 if none does."""
        chunks = self._embedded.cohort_kernel.match(points).chunks()
        return np.concatenate(list(map(self._regions.gate_set.first_of, chunks)))

    @cached_property
    @single_threaded_blas()
    def cells(self) -> Cells:
        points, samples, rows, types = self._subsample.for_plots(self._embedded, self._rng())
        witness = None
        if self.design is not None:
            witness = weighted_affinities(
                self._embedded.kernel, ArrayCloud(points, ""), self._witness_weights
            )
        enrichment = None if self._search is None else self._enrichment(points)
        return Cells(
            points, samples, rows, self._regions.gate_set.first_of(points), witness, enrichment, types
        )

    @cached_property
    @single_threaded_blas()
    def marker_ranking(self) -> pd.Series | None:
        """Each marker's share of the evidence, most telling first. None without a test."""
        if self._search is None:
            return None
        shares = pd.Series(marker_shares(self._regions, self._search), list(self.markers), name="score")
        return shares.sort_values(ascending=False, kind="stable")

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
        regions = self._regions
        return self._trainer.model(
            regions.gate_set, list(regions.table["name"]), regions.shares, self.alignment
        )

    @cached_property
    def _trainer(self) -> Trainer | None:
        return Trainer.of(self._embedded, self._tree, self.labels)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What to know before trusting the result."""
        comparable = self.design.comparable() if self.design and self.levels else np.ones(len(self.levels))
        incomparable = [level for level, fine in zip(self.levels, comparable, strict=False) if not fine]
        notes = wording.notes(self, incomparable)
        mapping = self._embedded.cohort_kernel.features
        checks = [*technical.fault_warnings(self.marker_faults), *technical.alignment_note(self.alignment)]
        return (*untested_note(self.labels), *checks, *notes, *([mapping.note] if mapping else []))

    @property
    def methods_paragraph(self) -> str:
        """What was done, in sentences for a paper."""
        return wording.methods_paragraph(self)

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
        cells = self._embedded.pool.first_cells
        return MarkerHistograms.of(cells, even_edges(cells))

    @cached_property
    @single_threaded_blas()
    def marker_faults(self) -> list[MarkerFault]:
        """The samples in which a stain seems to have failed, or two channels to be swapped."""
        groups = self.labels.groups if self.levels else None
        return find_marker_faults(self._embedded.pool.first_cells, self.names, self.markers, groups)

    @single_threaded_blas()
    def confounds(self, facts: Mapping[str, Sequence[Any]]) -> list[Confound]:
        """Which facts, such as each sample's date, go with the group, and which markers shift with them."""
        if self.design is None or not self.design.testable:
            return []
        return find_confounds(self.design, facts, self._embedded.pool.first_cells, self.markers, self._rng())

    def follows_group(self, facts: Mapping[str, Sequence[Any]]) -> list[str]:
        """`confounds`, as warnings."""
        return technical.confound_warnings(self.confounds(facts), self.labels)

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """A Matplotlib figure; see `ammd.plot.plot_study` for the kinds."""
        from ammd.plot.cohort import plot_study

        return plot_study(self, kind, **options)

    def __repr__(self) -> str:
        return wording.summary(self)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    @cached_property
    def _tree(self) -> Tree:
        return Tree.of(self._embedded.kernel)

    @cached_property
    def _search(self) -> Search | None:
        return self._subsample.search(self.design, self._case, self.settings["n_permutations"])

    def _tested(self) -> Search:
        if self._search is None:
            raise InputError(
                "This needs a test of the groups, and the study has no groups or too few subjects."
            )
        return self._search

    @cached_property
    @single_threaded_blas()
    def _evidence(self) -> Evidence | None:
        return None if self._search is None else weigh_evidence(self._search, self._embedded, self._tree)

    @cached_property
    def _regions(self) -> Regions:
        return Regions(self._subsample, self._search, self._embedded, self._tree, self.labels)

    @cached_property
    def _enrichment(self) -> Enrichment:
        return Enrichment.fit(self._tested(), self._regions.found)

    @property
    def _noise(self) -> np.ndarray:
        return noise_squares(self._embedded.cohort_kernel.weights, self._embedded.embeddings)

    @cached_property
    def _witness_weights(self) -> np.ndarray:
        if self.design is None:
            raise InputError("A witness needs groups that can be compared.")
        matched_means, weights = self._embedded.embeddings.matched_means, self._embedded.cohort_kernel.weights
        return weights * self.design.slopes(
            matched_means.reshape(len(matched_means), -1), self._case
        ).reshape(weights.shape)
