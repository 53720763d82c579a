"""The permutation test of the gates and of the states, from which regions are then taken."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ammd.cohort.design.design import Design
from ammd.cohort.design.maxima import Maxima, largest
from ammd.cohort.design.studentise import Statistic
from ammd.cohort.populations.candidates import Candidates
from ammd.cohort.populations.findings import Finder, Region
from ammd.cohort.populations.screening import TestedGates, screen_gates
from ammd.cohort.populations.states import StateFamily, unaided_states
from ammd.geometry.gates.rules import GateSet
from ammd.stats.permutation import Relabellings
from ammd.words import ALPHA

TYPICAL_SHARE = 0.05
RARE_LEVEL = 0.25  # the part of the regions' level that is left to the rarest populations

_POWER_QUANTILE = 0.84  # of the normal distribution, at 0.8


@dataclass(frozen=True, eq=False)
class Search:
    """Each part is worked out when it is first asked for."""

    candidates: Candidates
    full_design: Design
    case: int
    n_permutations: int
    marker_classes: tuple[str, ...]  # "type", "state" or "" for each column
    seed: int

    @cached_property
    def design(self) -> Design:
        """The design for the cells that are held here."""
        return replace(
            self.full_design, cells_used=np.minimum(self.full_design.cells_used, self.candidates.sizes)
        )

    @cached_property
    def relabellings(self) -> Relabellings:
        """The one set under which all is tested."""
        return self.design.relabellings(self.n_permutations, np.random.default_rng(self.seed))

    @cached_property
    def observed(self) -> np.ndarray:
        return self.design.contrasts(self.relabellings.observed)

    @cached_property
    def tested(self) -> TestedGates:
        return screen_gates(self.candidates, self.design)

    @cached_property
    def states(self) -> StateFamily:
        return unaided_states(self.candidates, self.design, self.marker_classes)

    def scores(self, contrasts: np.ndarray) -> np.ndarray:
        """The largest statistic of the boxes, of the balls and of the states, for each relabelling."""
        boxes, balls = np.split(self.tested.statistic(contrasts), [self.tested.n_boxes], axis=1)
        return np.column_stack([largest(boxes), largest(balls), largest(self.states.statistic(contrasts))])

    @cached_property
    def null_scores(self) -> np.ndarray:
        """`scores` of all the relabellings, the true labels first."""
        self.scores(self.observed)  # so that threads find the parts ready
        return self.relabellings.evaluate(lambda draws: self.scores(self.design.contrasts(draws)))

    @cached_property
    def gate_maxima(self) -> Maxima:
        return Maxima.of(self.null_scores[:, :2].max(axis=1), 1 - RARE_LEVEL)

    @cached_property
    def state_maxima(self) -> Maxima:
        return Maxima.of(self.null_scores[:, 2])

    def maxima_of(self, statistic: Statistic) -> Maxima:
        """For another family of features, under the same relabellings."""
        return Maxima.of(
            self.relabellings.evaluate(lambda draws: largest(statistic(self.design.contrasts(draws))))
        )

    @cached_property
    def smallest_pvalue(self) -> float:
        return self.design.smallest_pvalue(self.relabellings)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, 1])

    @cached_property
    def detectable_fold_change(self) -> float | None:
        """The change in a population of `TYPICAL_SHARE` that would be significant four times in five."""
        if self.smallest_pvalue > ALPHA:
            return None
        usual, constant = self.tested.model.at(np.log([TYPICAL_SHARE])), np.zeros((len(self.weights), 1))
        error = self.design.effects(constant, self.case, floor=usual).error[0]
        step = (self.gate_maxima.multiplier(self.design.rank) + _POWER_QUANTILE) * error
        return float(np.sin(min(np.arcsin(np.sqrt(TYPICAL_SHARE)) + step, np.pi / 2)) ** 2 / TYPICAL_SHARE)

    @cached_property
    def statistics(self) -> np.ndarray:
        """Each tested gate's statistic under the true labels."""
        return self.tested.statistic(self.observed)[0]

    @cached_property
    def weights(self) -> np.ndarray:
        """The case group less the rest is their product with the samples' values."""
        return self.design.slopes(np.eye(len(self.candidates.cells)), self.case)

    @cached_property
    def cells(self) -> np.ndarray:
        """The bits of all the cells of the samples that inform the test. Only tests need equal counts."""
        return self.candidates.first(np.where(self.design.cells_used > 0, self.candidates.sizes, 0))

    @cached_property
    def finder(self) -> Finder:
        return Finder(self)

    @property
    def regions(self) -> list[Region]:
        return self.finder.regions

    @property
    def gates(self) -> GateSet:
        return GateSet(tuple(region.border.shape for region in self.regions))
