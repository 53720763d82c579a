"""What a test of two or more samples returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.rows.limit import DEEPEST_WALK, limit_pvalue
from ammd.rows.scores import Battery, Fusion
from ammd.words import ALPHA, counted, joined, p_equals, p_value, percent

_LISTED_PAIRS = 10  # of more, only those with the rarer verdict are printed


class Pair(NamedTuple):
    """Two of the samples, tested on their own rows. The adjustment is family-wise, over all pairs."""

    first: str
    second: str
    pvalue: float
    pvalue_adjusted: float


@dataclass(frozen=True, eq=False)
class Differences:
    """Where the samples differ. P-values are family-wise: over the references, and over the columns."""

    references: np.ndarray  # (R, d), in the data's units
    means: np.ndarray  # (samples, R): each sample's mean affinity
    reference_pvalues: np.ndarray  # (R,)
    column_scores: np.ndarray  # (d,): each column's share of the difference; they sum to 1, or are all 0
    column_pvalues: np.ndarray  # (d,): for a change in that column's own centre or spread
    witness: Callable[[ArrayLike], np.ndarray] = field(repr=False)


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
    columns: tuple[str, ...]
    examples: tuple[np.ndarray, ...]  # a bounded random part of each sample, for plots
    locate: Callable[[], Differences]
    battery: Battery | None  # the features and scores behind the statistic; the baselines have none
    pairs: tuple[Pair, ...] = ()
    notes: tuple[str, ...] = ()
    fusion: Fusion | None = None  # how the battery's scores become the statistic
    block_length: int | None = None  # rows in each permuted stretch of a time series
    prepare: Callable[[ArrayLike], Any] | None = None  # from the user's rows to the columns that were tested

    @cached_property
    def differences(self) -> Differences:
        """Where the samples differ; worked out on first use."""
        return self.locate()

    @property
    def at_floor(self) -> bool:
        """Whether no relabelling was as extreme, so that the p-value is the least that they can give."""
        return self.pvalue * (len(self.null_distribution) + 1) < 1.5

    @cached_property
    def asymptotic_pvalue(self) -> float | None:
        """The p-value by the limit law: not exact, but with no Monte Carlo floor. None for a baseline."""
        if self.battery is None or self.fusion is None:
            return None
        return limit_pvalue(self.battery, self.fusion, self.statistic, self.null_distribution)

    @property
    def top_columns(self) -> list[str]:
        """The columns, most telling first."""
        return [self.columns[index] for index in np.argsort(-self.differences.column_scores, kind="stable")]

    def witness(self, points: ArrayLike) -> np.ndarray:
        """Positive where the first sample has more mass than the second.

        Among three or more samples there is one column for each, which sets it against the rest.
        """
        return self.differences.witness(points if self.prepare is None else self.prepare(points))

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A Matplotlib figure of the points, the witness, the null distribution and the columns that matter.

        `kind` picks one of "points", "witness", "null", "columns" and "pairs"; `x` and `y` name columns.
        """
        from ammd.plot import plot_test

        return plot_test(self, kind, **options)

    def __repr__(self) -> str:
        return f"TestResult(statistic={self.statistic:.6g}, pvalue={self.pvalue:.6g}, method={self.method!r})"

    def __str__(self) -> str:
        found, count = self.pvalue <= ALPHA, len(self.null_distribution)
        samples = joined(
            f"{name} ({counted(size, 'row')})" for name, size in zip(self.names, self.sizes, strict=True)
        )
        verdict = f"{samples} differ" if found else f"No difference was found between {samples}"
        name = "unbiased squared MMD" if self.method == "gaussian" else f"{self.method} statistic"
        detail = f"{name} {self.statistic:.4g}, {counted(count, 'relabelling')}"
        lines = [f"{verdict}: {p_equals(self.pvalue)} ({detail})."]
        if self.at_floor:
            lines.append("That is the floor, the smallest p-value that this many relabellings can give.")
            if (asymptotic := self.asymptotic_pvalue) is not None and asymptotic < self.pvalue / 2:
                lines[-1] += f" The asymptotic p-value is about {asymptotic:.0e}"
                lines[-1] += " or less." if asymptotic <= DEEPEST_WALK else "."
        if found:
            lines += [f"The evidence is strongest in {self.scale}.", *self._where()]
        if len(self.pairs) > 1:
            lines += self._pairs()
        return "\n".join([*lines, *self.notes])

    def _pairs(self) -> list[str]:
        heading, shown = "Pairs, with adjusted p-values:", list(self.pairs)
        if len(shown) > _LISTED_PAIRS:
            differing = [pair for pair in shown if pair.pvalue_adjusted <= ALPHA]
            shown = min(differing, [pair for pair in shown if pair not in differing], key=len)
            heading = f"{len(differing)} of the {len(self.pairs)} pairs differ, after adjustment."
        return [heading] + [
            f"  {first} and {second}: {'differ' if p <= ALPHA else 'no difference found'}, {p_equals(p)}"
            for first, second, _, p in shown
        ]

    def _where(self) -> list[str]:
        found = self.differences
        order = np.argsort(-found.column_scores, kind="stable")
        lines = []
        if len(self.columns) > 1:
            lines.append("Columns that matter most, with adjusted p-values for their own centre or spread:")
            lines += [
                f"  {self.columns[index]}: {percent(found.column_scores[index])} of the difference, "
                f"{p_equals(found.column_pvalues[index])}"
                for index in order[:5]
                if index == order[0]
                or found.column_scores[index] >= 0.1
                or found.column_pvalues[index] <= ALPHA
            ]
        differing = np.flatnonzero(found.reference_pvalues <= ALPHA)
        lines.append(f"The samples differ at {len(differing)} of {len(found.references)} reference points.")
        means = found.means[:, differing]
        leads = means - np.sort(means, axis=0)[-2]  # positive only for the sample that has the most
        for sample in np.flatnonzero(leads.max(axis=1, initial=0) > leads.max(initial=0) / 4):
            best = differing[leads[sample].argmax()]
            place = ", ".join(f"{self.columns[i]} = {found.references[best, i]:.3g}" for i in order[:3])
            adjusted = p_value(found.reference_pvalues[best])
            lines.append(f"  More of {self.names[sample]} near {place} (adjusted p = {adjusted})")
        return lines
