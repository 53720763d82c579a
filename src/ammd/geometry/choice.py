"""Weighted references for one kernel: chosen from a pooled subsample, or given by the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, Columns, as_cloud, match_columns, shared_columns
from ammd.data.pool import uniform_rows
from ammd.errors import InputError
from ammd.geometry.fitting import fit_kernel
from ammd.geometry.quadrature import Diffusion, pivots
from ammd.geometry.references import spread_out
from ammd.geometry.scaling import Scaler
from ammd.kernel.compiled import affinities
from ammd.kernel.definition import Kernel, LowRankCovariances

CHOICES = ("quadrature", "spread", "qr", "random")
MAX_GIVEN = 5000
MAX_CHOSEN = 1024
MAX_SUBSAMPLE = 4096
_REFERENCES = 128
_SUBSAMPLE = 1024
_NEIGHBOURS = 0.1

Weighted = tuple[np.ndarray, np.ndarray]  # rows of the subsample, and their weights


@dataclass(frozen=True, eq=False)
class Candidates:
    """A pooled subsample in random order. Any of its points can be a reference."""

    points: np.ndarray

    @cached_property
    def scaler(self) -> Scaler:
        return Scaler.fit(self.points)

    def kernel_at(self, references: np.ndarray) -> Kernel:
        return fit_kernel(self.points, references, self.scaler, neighbours=_NEIGHBOURS, reaches=[_NEIGHBOURS])

    @cached_property
    def everywhere(self) -> Kernel:
        """The kernel with a reference at every point."""
        return self.kernel_at(self.points)

    @cached_property
    def diffusion(self) -> Diffusion:
        return Diffusion.between(self._affinities())

    def rules(self, choice: str, most: int, rng: np.random.Generator) -> Callable[[int], Weighted]:
        """The rule for any number of references up to `most`."""
        if choice == "quadrature":
            return self.diffusion.rule
        if choice == "qr":
            order = pivots(self._affinities(), most)
        elif choice == "spread":
            order = spread_out(self.scaler.transform(self.points), most, rng)
        else:
            order = np.arange(most)
        return lambda count: (order[:count], np.full(len(order[:count]), 1 / len(order[:count])))

    def _affinities(self) -> np.ndarray:
        return affinities(self.everywhere, self.points)[:, 0]


@dataclass(frozen=True, eq=False, repr=False)
class ReferenceSet:
    """Weighted references with their local covariances, from `fit_references`.

    Give it as `references=` to `two_sample_test`, `spectrum` or `plan_rows`, or to `certify`.
    """

    method: str
    kernel: Kernel
    rows: np.ndarray  # of the subsample
    weights: np.ndarray  # positive, and they sum to 1
    candidates: Candidates
    columns: Columns | None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def points(self) -> np.ndarray:
        """The references, with shape (R, d)."""
        return self.subsample[self.rows]

    @property
    def subsample(self) -> np.ndarray:
        """The pooled rows that they were chosen from, and that they stand for."""
        return self.candidates.points

    @property
    def factor(self) -> float:
        """The label-free factor of the error bound: 0 for using every point of the subsample."""
        return self.candidates.diffusion.factor(self.rows, self.weights)

    def __repr__(self) -> str:
        return f"ReferenceSet({len(self)} of {len(self.subsample):,} rows, method={self.method!r})"


References = ArrayLike | ReferenceSet | Kernel | str | None


def choose_references(
    clouds: Sequence[Cloud],
    method: str,
    rng: np.random.Generator,
    n_references: int | None = None,
    factor: float | None = None,
    subsample: int | None = None,
) -> ReferenceSet:
    if method not in CHOICES:
        raise InputError(f"References are chosen by one of {', '.join(CHOICES)}, not by {method!r}.")
    _check_count("n_references", n_references, 1, MAX_CHOSEN)
    _check_count("subsample", subsample, max(2, n_references or 2), MAX_SUBSAMPLE)
    if factor is not None and n_references is not None:
        raise InputError("Give n_references or factor, not both.")
    if factor is not None and not (isinstance(factor, Real) and 0 < factor < np.inf):
        raise InputError(f"factor must be a positive number, not {factor!r}.")
    count = MAX_CHOSEN if factor else n_references or _REFERENCES
    size = subsample or max(_SUBSAMPLE, 4 * (n_references or 0))
    candidates = Candidates(uniform_rows(clouds, size, rng))
    count = min(count, len(candidates.points))
    rule = candidates.rules(method, count, rng)
    rows, weights = _smallest(rule, candidates.diffusion, factor, count) if factor else rule(count)
    kernel = candidates.kernel_at(candidates.points[rows])
    return ReferenceSet(method, kernel, rows, weights, candidates, shared_columns(clouds))


def choose_kernel(
    clouds: Sequence[Cloud],
    references: References,
    covariances: ArrayLike | LowRankCovariances | None,
    n_references: int | None,
    rng: np.random.Generator,
) -> tuple[Kernel, np.ndarray]:
    """The kernel and weights that the user's options ask for, with what is missing fitted to the pool."""
    named = references is None or isinstance(references, str)
    if covariances is not None and (named or isinstance(references, ReferenceSet)):
        raise InputError("covariances need the references that they belong to, as an array.")
    if n_references is not None and not named:
        raise InputError("n_references does not apply to references that are already chosen.")
    if references is None or isinstance(references, str):
        references = choose_references(
            clouds, CHOICES[0] if references is None else references, rng, n_references
        )
    columns, width = shared_columns(clouds), clouds[0].n_columns
    if isinstance(references, ReferenceSet):
        if references.points.shape[1] != width or (columns and references.columns not in (None, columns)):
            raise InputError("The samples must have the references' columns, in the same order.")
        return references.kernel, references.weights
    if isinstance(references, Kernel):
        return references, np.full(len(references), 1 / len(references))
    own = as_cloud(references, "references")
    given = match_columns(own, columns, width, "the samples")
    if given.n_rows > MAX_GIVEN:
        raise InputError(f"There are {given.n_rows:,} references; the limit is {MAX_GIVEN:,}.")
    weights = np.full(given.n_rows, 1 / given.n_rows)
    if covariances is None:
        return Candidates(uniform_rows(clouds, MAX_SUBSAMPLE, rng)).kernel_at(given.to_array()), weights
    if given is not own:
        raise InputError("With covariances, references must have the samples' order of columns.")
    return Kernel.from_covariances(given.to_array(), covariances), weights


def _check_count(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= value <= most):
        raise InputError(f"{name} must be an integer from {least} to {most:,}, not {value!r}.")


def _smallest(rule: Callable[[int], Weighted], diffusion: Diffusion, factor: float, most: int) -> Weighted:
    """A rule that meets the factor, by doubling and then bisection to within 3% of its size."""
    low, high = 0, 1
    while (reached := diffusion.factor(*(best := rule(high)))) > factor:
        if high == most:
            raise InputError(f"{len(best[0]):,} references leave a factor of {reached:.3g}. Ask for no less.")
        low, high = high, min(2 * high, most)
    while high - low > max(1, high // 32):
        middle = (low + high) // 2
        if diffusion.factor(*(tried := rule(middle))) <= factor:
            best, high = tried, middle
        else:
            low = middle
    return best
