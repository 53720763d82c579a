"""What a test of two or more samples returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.kinds import Kind
from ammd.rows.explain import Change, Differences, Explanation
from ammd.rows.limit import limit_pvalue
from ammd.rows.pipeline import Fused
from ammd.rows.rules import Rule
from ammd.wording import rows as wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXAMPLE_ROWS = 6000


class Pair(NamedTuple):
    """Two of the samples, tested on their own rows. The adjustment is family-wise, over all pairs."""

    first: str
    second: str
    pvalue: float
    pvalue_adjusted: float
    effect_size: float
    effect_low: float
    effect_high: float
    top_columns: tuple[str, ...]  # the few that matter most


@dataclass(frozen=True, eq=False, repr=False)
class TestResult:
    """The result of `two_sample_test` or `k_sample_test`. Print it, or call `plot`."""

    __test__ = False

    statistic: float
    pvalue: float
    null_distribution: np.ndarray  # the statistic under each relabelling but the observed one
    method: str
    scale: str  # in words, the scale at which the evidence is strongest
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    left_out: Mapping[str, str]  # the columns that were not compared, each with the reason
    block_length: int | None  # rows in each permuted stretch of a time series
    notes: tuple[str, ...]
    _explanation: Explanation
    _fused: Fused | None
    _pair_pvalues: tuple[tuple[float, float], ...] = ()  # plain and adjusted

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that were tested."""
        return self._explanation.columns

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Whether each column is a number or a category."""
        return self._explanation.layout.kinds

    @property
    def levels(self) -> dict[str, Mapping[float, str]]:
        """For each category, the text of each code that stands for a level in `examples`."""
        layout = self._explanation.layout
        named = zip(self.columns, layout.column_keys, strict=True)
        return {name: layout.levels[key] for name, key in named if key in layout.levels}

    @property
    def examples(self) -> tuple[np.ndarray, ...]:
        """A bounded random part of each sample, for plots. Levels are codes, and gaps are NaN."""
        return tuple(
            part.rows[: max(20, _EXAMPLE_ROWS // len(self.names))] for part in self._explanation.parts
        )

    @property
    def counted_rows(self) -> tuple[int, ...]:
        """How many rows of each sample the sizes, rules and details come from: all, or a random part."""
        return tuple(len(part.rows) for part in self._explanation.parts)

    @property
    def effect_size(self) -> float:
        """The total variation: the share of one sample's rows that would have to change to match the other.

        It runs from 0 to 1, and does not grow with the rows. It is counted on rows that its fit did not see,
        so it errs low. Among three or more samples it is that of the two which differ most.
        """
        return self._explanation.size(every_pair=bool(self._pair_pvalues)).estimate

    @property
    def effect_interval(self) -> tuple[float, float]:
        """95% limits of `effect_size`. The upper one covers only what the test's features can see."""
        size = self._explanation.size(every_pair=bool(self._pair_pvalues))
        return size.interval(self._explanation.n_pairs)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """For each column, the most telling first: the size of its own difference, and what changed."""
        return tuple(map(self._explanation.change, self._explanation.ranking.tolist()))

    def leading_changes(self, most: int = 5) -> tuple[Change, ...]:
        """The first few `changes` that are significant. In a wide table this is much quicker."""
        return tuple(map(self._explanation.change, self._explanation.blamed()[:most]))

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Up to three descriptions of rows whose share differs, such as "age < 30 and sex = Female"."""
        return self._explanation.rules

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        """From `k_sample_test`: each pair's p-value, size and columns."""
        pairs = []
        for (i, j), pvalues in zip(combinations(range(len(self.names)), 2), self._pair_pvalues, strict=False):
            size, columns = self._explanation.pair(i, j)
            pairs.append(
                Pair(self.names[i], self.names[j], *pvalues, size.estimate, *size.interval(), columns)
            )
        return tuple(pairs)

    @property
    def differences(self) -> Differences:
        """Where the samples differ; worked out on first use."""
        return self._explanation.differences

    @property
    def at_floor(self) -> bool:
        """Whether no relabelling was as extreme, so that the p-value is the least that they can give."""
        return self.pvalue * (len(self.null_distribution) + 1) < 1.5

    @cached_property
    def asymptotic_pvalue(self) -> float | None:
        """The p-value by the limit law: not exact, but with no Monte Carlo floor. None if it has no law."""
        if self._fused is None:
            return None
        return limit_pvalue(self._fused, self.statistic, self.null_distribution)

    @property
    def top_columns(self) -> list[str]:
        """The columns, most telling first."""
        return [self.columns[index] for index in self._explanation.ranking]

    def witness(self, points: ArrayLike) -> np.ndarray:
        """Positive where the first sample has more mass than the second.

        Among three or more samples there is one column for each, which sets it against the rest.
        """
        return self._explanation.witness(points)

    def plot(self, kind: str | None = None, **options: Any) -> Figure:
        """A Matplotlib figure of the points, the witness, the null distribution and the columns that matter.

        `kind` picks one of "points", "witness", "null", "columns" and "pairs"; `x` and `y` name columns.
        """
        from ammd.plot import plot_test

        return plot_test(self, kind, **options)

    def __repr__(self) -> str:
        return f"TestResult(statistic={self.statistic:.6g}, pvalue={self.pvalue:.6g}, method={self.method!r})"

    def __str__(self) -> str:
        return wording.describe(self)
