"""Where samples differ and by how much, worked out on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, as_cloud
from ammd.data.frames import Layout
from ammd.data.kinds import Kind
from ammd.parallel import single_threaded_blas
from ammd.rows.blame import LINK, Verdict, judge_columns, observed_energies, shares_of_blame
from ammd.rows.feature_set import FeatureSet
from ammd.rows.one_kernel import OneKernel
from ammd.rows.pipeline import Outcome, run
from ammd.rows.preparation import Part, Prepared
from ammd.rows.rules import Rule, find_rules
from ammd.rows.settings import Settings
from ammd.rows.size import Sizes, furthest_in
from ammd.rows.witness import ByFamilies, ByKernel
from ammd.stats.importance import Blame, blame_by_location, column_shares
from ammd.stats.size import Size
from ammd.wording import changes as wording

_LOCATED_ROWS = 3000
_PAIR_PERMUTATIONS = 99  # they only put the scores on one scale
_MOST_PAIR_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Differences:
    """Where the samples differ. P-values are family-wise: over the references, and over the columns."""

    references: np.ndarray  # (R, d), in the data's units
    means: np.ndarray  # (samples, R): each sample's mean affinity
    reference_pvalues: np.ndarray  # (R,)
    column_scores: np.ndarray  # (d,): each column's share of the evidence; they sum to 1, or are all 0
    column_pvalues: np.ndarray  # (d,): for a change in that column alone, whatever its links do
    witness: Callable[[np.ndarray], np.ndarray] = field(repr=False)  # of rows in the columns that were tested


class Change(NamedTuple):
    """What changed in one column. The size is that of the column alone, so a broken link has none."""

    column: str
    effect_size: float
    effect_low: float
    effect_high: float
    change: str  # centre, spread, shape, gaps, levels, precision, repeats or a link; empty if none is clear
    detail: str
    pvalue_adjusted: float


class Explanation:
    """It holds a bounded part of each sample, and no cloud."""

    def __init__(self, prepared: Prepared, outcome: Outcome, rng: np.random.Generator) -> None:
        self.parts, self.layout = prepared.parts, Layout.of([part.cloud for part in prepared.parts])
        self.columns = tuple(
            map(str, self.layout.columns or (f"column {at}" for at in self.layout.column_keys))
        )
        self._steps, self._seed = prepared.steps, int(rng.integers(1 << 62))
        self._block_length = outcome.blocks.length if prepared.settings.in_order else None
        self._by_families = outcome if prepared.settings.uses_all_families else None
        if self._by_families is None and prepared.settings.in_order:
            # The parts are out of order, and would pass for independent rows.
            settings = Settings(block_length=outcome.blocks.length, period=prepared.settings.period)
            self._by_families = run(prepared.tables, settings, rng)
        self._kernel, fused = None, outcome.fused
        if fused and isinstance(fused.sums.fitted, OneKernel):
            self._kernel = ByKernel(fused.sums.fitted, fused.sums, outcome.relabellings, prepared.ordinal)
        self._pairs: dict[tuple[int, int], tuple[Size, tuple[str, ...]]] = {}

    @cached_property
    @single_threaded_blas()
    def differences(self) -> Differences:
        references = (self._kernel or self._families).references()
        return Differences(*references, self.shares, self._judged[0], self._witness)

    @cached_property
    @single_threaded_blas()
    def shares(self) -> np.ndarray:
        return self._heeded(_shares(self._families, self.parts))

    @property
    def ranking(self) -> np.ndarray:
        return np.argsort(-self.shares, kind="stable")

    def blamed(self) -> list[int]:
        """The columns with a significant change, in order. A link is given once, under its likelier end."""
        blamed: list[int] = []
        for column in self.ranking.tolist():
            change, partner, _ = self._judged[1][column]
            if change and partner not in blamed:
                blamed.append(column)
        return blamed

    def change(self, column: int) -> Change:
        """Among three or more samples, the size is that between the two that differ most in it."""
        change, partner, pvalue = self._judged[1][column]
        if partner is None:
            levels = self.layout.levels.get(self.layout.column_keys[column], {})
            detail = wording.detail(change, self._values(column), levels) if change else ""
        else:
            change, detail = f"{LINK} with {self.columns[partner]}", ""
            if self.layout.kinds[column] == self.layout.kinds[partner] == Kind.NUMBER:
                detail = wording.correlations(self._values([column, partner]))
        if len(self.parts) == 2:
            size = self._sizes.of_column(column)
        else:  # histograms do not show every change, so the pair that differs most overall is tried too
            pairs = {self._furthest, furthest_in(self.parts, column)}
            size = max(self._sizes_of(*pair).of_column(column) for pair in pairs)
        return Change(
            self.columns[column], size.estimate, *size.interval(self.n_pairs), change, detail, pvalue
        )

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        heeded = self.ranking[self._heeded(np.ones(len(self.columns)))[self.ranking] > 0]
        return find_rules(self.parts, self.columns, heeded, self._block_length)

    @property
    def n_pairs(self) -> int:
        return len(self.parts) * (len(self.parts) - 1) // 2

    def size(self, *, every_pair: bool) -> Size:
        """Between the two samples that differ most: of every pair, or else by their mean features."""
        if len(self.parts) == 2:
            return self._sizes.whole
        pairs = combinations(range(len(self.parts)), 2) if every_pair else [self._furthest]
        return max(self.pair(*pair)[0] for pair in pairs)

    @single_threaded_blas()
    def pair(self, first: int, second: int) -> tuple[Size, tuple[str, ...]]:
        """The size and the leading columns of two samples, from their own rows alone."""
        if (first, second) not in self._pairs:
            if len(self.parts) == 2:
                size, shares = self._sizes.whole, self.shares
            else:
                parts = self.parts[first], self.parts[second]
                families = self._test(parts, Settings(n_permutations=_PAIR_PERMUTATIONS))
                size = Sizes(*parts, families.fitted, self._block_length).whole
                shares = self._heeded(_shares(families, parts))
            leading = np.argsort(-shares, kind="stable")[:_MOST_PAIR_COLUMNS]
            self._pairs[first, second] = (
                size,
                tuple(self.columns[at] for at in leading if shares[at] > shares.max() / 4),
            )
        return self._pairs[first, second]

    def witness(self, points: ArrayLike) -> np.ndarray:
        return self._witness(self._steps(points))

    @single_threaded_blas()
    def _witness(self, points: Cloud | np.ndarray) -> np.ndarray:
        values = (self._kernel or self._families).witness(as_cloud(points, "points", may_have_gaps=True))
        return values[:, 0] if values.shape[1] == 1 else values

    @cached_property
    def _families(self) -> ByFamilies:
        """Other methods cannot tell columns apart, so the default test of the parts speaks for them."""
        return _by_families(self._by_families) if self._by_families else self._test(self.parts, Settings())

    @single_threaded_blas()
    def _test(self, parts: tuple[Part, ...], settings: Settings) -> ByFamilies:
        return _by_families(run([part.cloud for part in parts], settings, np.random.default_rng(self._seed)))

    @cached_property
    @single_threaded_blas()
    def _judged(self) -> tuple[np.ndarray, list[Verdict]]:
        pvalues, verdicts = judge_columns(
            self._families.fused.sums, self._families.relabellings, [part.rows for part in self.parts]
        )
        heeded = self._heeded(np.ones(len(pvalues))) > 0
        verdicts = [
            each if heeds else Verdict("", None, 1.0) for each, heeds in zip(verdicts, heeded, strict=True)
        ]
        return np.where(heeded, pvalues, 1.0), verdicts

    def _heeded(self, shares: np.ndarray) -> np.ndarray:
        """Under a model, a column counts as far as the model heeds it."""
        if not (self._kernel and self._kernel.fitted.driven):
            return shares
        strengths = shares * self._kernel.fitted.driven.sensitivities
        return column_shares([Blame(np.arange(len(shares))[:, None], strengths)], len(shares))

    @cached_property
    def _furthest(self) -> tuple[int, int]:
        """The two samples whose mean features are furthest apart, beyond what their sizes explain."""
        sums = self._families.fused.sums
        means = sums.blocks.means(sums.features.astype(np.float64)) * np.sqrt(sums.blocks.length)
        noise = np.square(sums.features[: sums.blocks.n_blocks]).mean(axis=0).sum() / sums.blocks.rows
        return max(
            combinations(range(len(means)), 2),
            key=lambda pair: np.square(means[pair[0]] - means[pair[1]]).sum() - noise[list(pair)].sum(),
        )

    @cached_property
    def _sizes(self) -> Sizes:
        return self._sizes_of(0, 1)

    def _sizes_of(self, first: int, second: int) -> Sizes:
        return Sizes(self.parts[first], self.parts[second], self._families.fitted, self._block_length)

    def _values(self, columns: int | list[int]) -> dict[str, np.ndarray]:
        return {part.cloud.name: part.rows[:, columns] for part in self.parts}


def _by_families(outcome: Outcome) -> ByFamilies:
    assert outcome.fused is not None
    fitted = outcome.fused.sums.fitted
    assert isinstance(fitted, FeatureSet)
    return ByFamilies(fitted, outcome.fused, outcome.relabellings)


def _shares(families: ByFamilies, parts: tuple[Part, ...]) -> np.ndarray:
    """If the strongest score names no column, those that tell where the witness is large take its part."""
    sums, evidence, located = families.fused.sums, families.fused.evidence(), []
    coordinates = families.fitted.coordinates
    if sums.scores.scores[int(evidence.argmax())].columns is None and coordinates.axes is None:
        points = np.concatenate([part.rows[: _LOCATED_ROWS // len(parts)] for part in parts])
        witness = families.witness(as_cloud(points, "", may_have_gaps=True))
        # Evidence is about -log p, and so half an energy.
        located.append(
            blame_by_location(coordinates.place(points).scaled, witness, max(2 * evidence.max(), 1))
        )
    return shares_of_blame(observed_energies(sums), sums.n_contrasts, parts[0].cloud.n_columns, located)
