"""A study's regions and states as tables, each worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ammd.cohort.design.labels import Labels
from ammd.cohort.embedding.kernel import EmbeddedCohort
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.populations.findings import Region
from ammd.cohort.populations.rare import rare_region
from ammd.cohort.populations.screening import angles
from ammd.cohort.populations.search import Search
from ammd.cohort.populations.shares import discovery_rates, share_columns, stability, subject_mean
from ammd.cohort.populations.state_table import numbered, state_table
from ammd.cohort.populations.states import states_of_types
from ammd.cohort.populations.subsample import Subsample
from ammd.cohort.results import Gate
from ammd.geometry.gates.bits import overlaps, pack, size, sum_sets, unpack
from ammd.geometry.gates.rules import Box, GateSet, Shape, threshold_text
from ammd.wording import populations as wording
from ammd.wording.populations import Profile

_SPREAD_GATES, _MOST_SPREAD_ROWS = 1000, 3
_SPREAD_FLOOR = 1 - 2 / np.pi  # the variance of a normal deviation's size, as a share of its own


@dataclass(frozen=True, eq=False)
class Regions:
    subsample: Subsample
    search: Search | None
    embedded: EmbeddedCohort
    tree: Tree
    labels: Labels

    @cached_property
    def found(self) -> list[Region]:
        """The search's regions, with the rare one if there is one. Empty where nothing is tested."""
        regions = [] if self.search is None else list(self.search.regions)
        if self._rare is not None:
            regions.insert(self._rare_place, self._rare)
        return regions

    @cached_property
    def gate_set(self) -> GateSet:
        if self.search is None:
            return self.subsample.gates(None)
        return GateSet(tuple(region.border.shape for region in self.found))

    @cached_property
    def index(self) -> pd.Index:
        return pd.RangeIndex(1, len(self.gate_set) + 1, name="region")

    @cached_property
    def counts(self) -> np.ndarray:
        counts = self.subsample.count_regions(self.search, self.embedded)
        if self._rare is None:
            return counts
        rare = self.subsample.count(GateSet((self._rare.border.shape,)), self.embedded)
        return np.insert(counts, self._rare_place, rare[:, 0], axis=1)

    @property
    def shares(self) -> np.ndarray:
        return self.counts / self.embedded.counts[:, None]

    @cached_property
    def profiles(self) -> list[Profile]:
        return [self._profile(members) for members in self._members]

    @property
    def means(self) -> np.ndarray:
        candidates = self.subsample.candidates
        levels = np.array([profile.levels for profile in self.profiles]).reshape(-1, len(candidates.centre))
        return candidates.centre + levels * candidates.spreads

    @cached_property
    def gates(self) -> dict[int, Gate]:
        pairs = zip(self.index, self.gate_set.gates, self.profiles, strict=True)
        return {number: self._gate(shape, profile) for number, shape, profile in pairs}

    @cached_property
    def table(self) -> pd.DataFrame:
        held = self._types_held()
        names = [
            wording.population_name(profile, self.subsample.marker_labels, _box(shape), cell_type=cell_type)
            for shape, profile, (cell_type, _) in zip(self.gate_set.gates, self.profiles, held, strict=True)
        ]
        columns = {"name": numbered(names), "gate": [gate.text for gate in self.gates.values()]}
        table = pd.DataFrame(columns, self.index, dtype=str)
        if self.search is None:
            table["share"] = subject_mean(self.shares, self.labels, np.ones(len(self.shares), bool))
        else:
            table = table.assign(**self._tested_columns(self.search))
        if self.subsample.types is not None:
            table["cell_types"] = [text for _, text in held]
        return table

    @cached_property
    def states(self) -> pd.DataFrame | None:
        if (search := self.search) is None:
            return None
        family, maxima = search.states, search.state_maxima
        if (types := self.subsample.types) is not None:
            members = pack(
                np.ascontiguousarray(
                    np.vstack([types.patterns, [False] * len(types.names)]).T[:, self._patterns]
                )
            )
            family = states_of_types(
                search.candidates, search.design, search.marker_classes, types.names, members
            )
            maxima = search.maxima_of(family.statistic)
        return state_table(search, family, maxima, self.embedded.markers, self._describe)

    @cached_property
    def state_gates(self) -> dict[str, Gate]:
        if self.search is None or self.states is None or self.subsample.types is not None:
            return {}
        family, positions = (
            self.search.states,
            self.states.groupby("population", sort=False)["position"].first(),
        )
        return {
            name: self._gate(box, self._profile(family.members[position]))
            for name, position in positions.items()
            if isinstance(box := family.populations[position], Box)
        }

    @cached_property
    def variability(self) -> pd.DataFrame | None:
        """The few gates whose share differs most in how much it varies among a group's subjects."""
        if (search := self.search) is None or not search.tested.n_boxes:
            return None
        tested, design = search.tested, search.design
        rows = np.unique(np.linspace(0, tested.n_boxes - 1, _SPREAD_GATES).astype(int))
        counts, totals = tested.counts[:, rows], design.cells_used[:, None]
        values = angles(counts, totals)
        statistic = design.spread_statistic(values, floor=_SPREAD_FLOOR * tested.model.usual(counts, totals))
        if statistic is None:
            return None
        statistics = statistic(search.observed)[0]
        best = np.argsort(-statistics, kind="stable")[:100]
        members = search.candidates.members(tested.gates[rows[best]])
        similar, shown = overlaps(members), list[int]()
        for place in range(len(best)):
            if len(shown) < _MOST_SPREAD_ROWS and (similar[place, shown] < 0.1).all():
                shown.append(place)
        texts = [
            self._describe(search.candidates.box(tested.gates[rows[best[at]]]), members[at]) for at in shown
        ]
        return pd.DataFrame(texts, columns=["name", "gate"]).assign(
            spread_ratio=design.spread_ratios(values[:, best[shown]], search.case),
            pvalue_adjusted=search.maxima_of(statistic).pvalues(statistics[best[shown]]),
        )

    def _tested_columns(self, search: Search) -> dict[str, np.ndarray]:
        maxima, design, totals = search.gate_maxima, search.full_design, self.embedded.counts[:, None]
        statistics = np.array([region.statistic for region in self.found])
        n_fitted = np.array([region.border.n_fitted for region in self.found])
        # Fitting a number adds about 1 to the square of a statistic, which the interval must take off again.
        optimism = n_fitted / (2 * np.maximum(statistics, maxima.critical) + 1e-6)
        columns = share_columns(
            self.counts,
            totals,
            design,
            self.labels,
            search.case,
            floors=search.tested.model.usual(self.counts, totals),
            multipliers=maxima.multiplier(design.rank) + optimism,
        )
        farthest, up = np.array([region.farthest for region in self.found]), columns["direction"] == "up"
        columns["fold_change_high"][up] = np.maximum(columns["fold_change_high"], farthest)[up]
        columns["fold_change_low"][~up] = np.minimum(columns["fold_change_low"], 1 / farthest)[~up]
        # A region is never called surer than one before it, which keeps the rows in order.
        pvalues = np.maximum.accumulate(maxima.pvalues(statistics))
        needed = maxima.critical / np.maximum(statistics, 1e-6)
        return {
            "pvalue_adjusted": pvalues,
            "fdr": discovery_rates(pvalues),
            **columns,
            "stability": stability(
                angles(self.counts, totals), needed, design, search.observed, search.rng()
            ),
            "diluted": np.array([region.diluted for region in self.found], bool),
        }

    @cached_property
    def _rare(self) -> Region | None:
        return None if self.search is None else rare_region(self.search, self.embedded, self.tree)

    @property
    def _rare_place(self) -> int:
        """After the other findings."""
        assert self.search is not None
        critical = self.search.gate_maxima.critical
        return sum(region.statistic > critical and not region.diluted for region in self.search.regions)

    @cached_property
    def _members(self) -> np.ndarray:
        candidates = self.subsample.candidates
        if self.search is not None:
            members = [region.border.members for region in self.found]
            return np.array(members, np.uint64).reshape(-1, candidates.edges[-1])
        inside = candidates.padded([self.gate_set.contains(cells) for cells in candidates.cells])
        return pack(np.ascontiguousarray(inside.T))

    @cached_property
    def _ranges(self) -> np.ndarray:
        """Where each marker's negative cells lie, and its most positive ones, standardised."""
        candidates = self.subsample.candidates
        return np.quantile(candidates.standardise(candidates.pool[:5000]), [0.1, 0.995], axis=0)

    def _profile(self, members: np.ndarray) -> Profile:
        candidates, (low, high) = self.subsample.candidates, self._ranges
        sums = sum_sets(members[None], candidates.places, candidates.edges)[0]
        levels = sums.sum(axis=(0, 1), dtype=float) / max(size(members), 1)
        return Profile(levels, (levels - low) / np.maximum(high - low, 1e-9))

    def _gate(self, shape: Shape, profile: Profile) -> Gate:
        markers, units = self.embedded.markers, self.subsample.candidates.units
        if isinstance(shape, Box):
            return Gate(
                shape, tuple(markers[column] for column in shape.columns), shape.describe(markers, units)
            )
        columns = wording.telling_columns(profile)
        means = self.subsample.candidates.centre + profile.levels * self.subsample.candidates.spreads
        readings = [units.to_reading(at, means[at]) if units else means[at] for at in columns]
        centre = [
            f"{markers[at]} {threshold_text(float(f'{value:.2g}'))}"
            for at, value in zip(columns, readings, strict=True)
        ]
        return Gate(
            shape, tuple(markers[column] for column in columns), wording.ellipsoid_text(centre, len(markers))
        )

    def _describe(self, population: Box | str, members: np.ndarray) -> tuple[str, str]:
        if isinstance(population, str):
            return population, ""
        profile = self._profile(members)
        name = wording.population_name(profile, self.subsample.marker_labels, population, gate_only=True)
        return name, self._gate(population, profile).text

    @cached_property
    def _patterns(self) -> np.ndarray:
        """The pattern of types of each bit's cell; -1 where it has no cell."""
        types, candidates = self.subsample.types, self.subsample.candidates
        assert types is not None
        return candidates.padded(
            [own[:count] for own, count in zip(types.codes, candidates.sizes, strict=True)], -1
        )

    def _types_held(self) -> list[tuple[str, str]]:
        """For each region, the type that it mostly is, if any, and its types in words."""
        if (types := self.subsample.types) is None:
            return [("", "")] * len(self.gate_set)
        names = [types.short_name(position) for position in range(len(types.names))]
        held = []
        for members in self._members:
            finest = types.finest[self._patterns[unpack(members)]]
            shares = np.bincount(finest[finest >= 0], minlength=len(names)) / max(len(finest), 1)
            held.append((wording.dominant_type(names, shares), wording.types_held(names, shares)))
        return held


def _box(shape: Shape) -> Box | None:
    return shape if isinstance(shape, Box) else None
