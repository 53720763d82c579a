"""The centred kernel's eigenvalues and eigenfunctions, and the laws of the plain statistic that follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud, Columns, as_cloud, as_clouds, match_columns, shared_columns
from ammd.data.pool import uniform_rows
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.geometry.choice import References, choose_kernel
from ammd.geometry.fitting import reach
from ammd.geometry.scaling import Scaler
from ammd.kernel.compiled import affinities, weighted_affinities
from ammd.kernel.definition import Band, Kernel, LowRankCovariances
from ammd.parallel import single_threaded_blas
from ammd.rows.blocks import check_sizes
from ammd.stats.chisquare import WeightedChiSquare, crossing

MAX_REFERENCES = 2048
_EXAMPLE_ROWS = 2000
_ROWS_PER_STEP = 1024


class _Moments(NamedTuple):
    """Of one sample's affinities, each times the root of its weight."""

    size: int
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, kernel: Kernel, weights: np.ndarray, cloud: Cloud) -> _Moments:
        origin, total, products = np.empty(0), np.zeros(len(kernel)), np.zeros((len(kernel), len(kernel)))
        for chunk in cloud.chunks():
            for start in range(0, len(chunk), _ROWS_PER_STEP):
                values = affinities(kernel, chunk[start : start + _ROWS_PER_STEP])[:, 0] * np.sqrt(weights)
                origin = origin if origin.size else values[0].copy()
                values -= origin
                total += values.sum(axis=0)
                products += values.T @ values
        size = cloud.n_rows
        return cls(size, origin + total / size, (products - np.outer(total, total) / size) / (size - 1))


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """What `spectrum` found. Print it, or call `plot`."""

    examples: np.ndarray  # a bounded random part of the pooled rows, for plots
    columns: Columns | None
    _kernel: Kernel
    _weights: np.ndarray
    _samples: Sequence[_Moments]
    gaussian: Spectrum | None = None  # the same for round kernels at the same references

    @property
    def sizes(self) -> tuple[int, int]:
        return self._samples[0].size, self._samples[1].size

    @property
    def eigenvalues(self) -> np.ndarray:
        """Of the centred kernel under the pooled rows, largest first."""
        return self._eigenpairs[0]

    @cached_property
    def contributions(self) -> np.ndarray:
        """Each eigenfunction's part of the squared distance, less its sampling noise: some are negative."""
        vectors = self._eigenpairs[1]
        return np.square(self._gap @ vectors) - np.vecdot(vectors.T @ self._noise(*self.sizes), vectors.T)

    @single_threaded_blas()
    def eigenfunctions(self, points: ArrayLike, count: int = 10) -> np.ndarray:
        """The first `count` at each point, as columns. Over the pooled rows they are orthonormal."""
        if not (isinstance(count, int | np.integer) and count > 0):
            raise InputError(f"count must be a positive integer, not {count!r}.")
        cloud = match_columns(as_cloud(points, "points"), self.columns, self.examples.shape[1], "the samples")
        axes = self._eigenpairs[1][:, :count] / np.sqrt(self.eigenvalues[:count])
        centre = np.average([sample.mean for sample in self._samples], axis=0, weights=self.sizes)
        weights = np.sqrt(self._weights)[:, None] * axes
        return weighted_affinities(self._kernel, cloud, weights[None]) - centre @ axes

    @property
    def statistic(self) -> float:
        """The plain statistic T: the squared AMMD between the samples, with its sampling noise."""
        return float(self._gap @ self._gap)

    @property
    def distance(self) -> float:
        """The root of the unbiased AMMD^2, floored at 0."""
        return max(0.0, self.statistic - float(np.trace(self._noise(*self.sizes)))) ** 0.5

    def interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The distances under this kernel whose limit law makes the observed statistic plausible."""
        if not 0 < confidence < 1:
            raise InputError(f"confidence must be between 0 and 1, not {confidence!r}.")
        variances, direction = self._frame(*self.sizes)
        if not variances.any():
            return self.distance, self.distance
        # Samples that are closer than chance would have them say no more than typical ones do.
        typical = max(self.statistic, WeightedChiSquare(variances).quantile(0.5))
        far, tail = typical**0.5 + 10 * variances.max() ** 0.5, (1 - confidence) / 2

        def limit(value: float, chance: float) -> float:
            def excess(distance: float) -> float:
                return WeightedChiSquare(variances, distance * direction).sf(value) - chance

            return 0.0 if excess(0) >= 0 else crossing(excess, 0, far, 24)

        return float(limit(self.statistic, tail)), float(limit(typical, 1 - tail))

    def null_law(self, n: int | None = None, m: int | None = None) -> WeightedChiSquare:
        """The limit law of T where nothing differs, for samples of n and m rows: by default these ones'."""
        n, m = self._sizes(n, m)
        return WeightedChiSquare(self.eigenvalues * (1 / n + 1 / m))

    def alternative_law(
        self, n: int | None = None, m: int | None = None, *, tau: float = 1
    ) -> WeightedChiSquare:
        """The limit law of T for n rows from p and m from p + tau (q - p), where X is from p and Y from q.

        The sampling noise of X and Y is taken out of q - p.
        """
        if not 0 <= tau <= 1:
            raise InputError(f"tau must be from 0 to 1, not {tau!r}.")
        variances, direction = self._frame(*self._sizes(n, m), tau)
        return WeightedChiSquare(variances, tau * self.distance * direction)

    def plot(self) -> Any:
        """A Matplotlib figure of both kernels' eigenvalues, contributions and most telling eigenfunction."""
        from ammd.plot.theory import plot_spectrum

        return plot_spectrum(self)

    def __repr__(self) -> str:
        low, high = self.interval()
        lines = [f"Distance {self.distance:.3g} (95% interval {low:.3g} to {high:.3g})."]
        if low > 0:
            shares = np.maximum(self.contributions, 0) / np.maximum(self.contributions, 0).sum()
            lines.append("The eigenfunctions that carry most of the difference:")
            lines += [
                f"  number {index + 1}, with eigenvalue {self.eigenvalues[index]:.3g}: {shares[index]:.0%}"
                for index in np.argsort(-shares)[:3]
                if shares[index] >= 0.02
            ]
        return "\n".join(lines)

    @property
    def _gap(self) -> np.ndarray:
        return self._samples[0].mean - self._samples[1].mean

    @cached_property
    @single_threaded_blas()
    def _eigenpairs(self) -> tuple[np.ndarray, np.ndarray]:
        n, m = self.sizes
        scatter = sum((sample.size - 1) * sample.covariance for sample in self._samples)
        values, vectors = np.linalg.eigh(
            (scatter + n * m / (n + m) * np.outer(self._gap, self._gap)) / (n + m)
        )
        kept = np.flatnonzero(values > 1e-10 * max(values[-1], 0))[::-1]
        return values[kept], vectors[:, kept] * np.where(self._gap @ vectors[:, kept] < 0, -1, 1)

    def _sizes(self, n: int | None, m: int | None) -> tuple[int, int]:
        sizes = (self.sizes[0], m or self.sizes[1]) if n is None else (n, n if m is None else m)
        if not min(sizes) >= 1:
            raise InputError(f"Sample sizes must be positive, not {sizes[0]} and {sizes[1]}.")
        return sizes

    def _noise(self, n: int, m: int, tau: float = 1) -> np.ndarray:
        """The covariance of the gap between the means."""
        p, q = (sample.covariance for sample in self._samples)
        return p / n + ((1 - tau) * p + tau * q + tau * (1 - tau) * np.outer(self._gap, self._gap)) / m

    @single_threaded_blas()
    def _frame(self, n: int, m: int, tau: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The noise's principal variances, and the gap's direction in their axes."""
        variances, axes = np.linalg.eigh(self._noise(n, m, tau))
        direction = self._gap @ axes / self.statistic**0.5 if self.statistic else np.eye(len(axes))[-1]
        return np.maximum(variances, 0), direction


@single_threaded_blas()
def spectrum(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    references: References = None,
    covariances: ArrayLike | LowRankCovariances | None = None,
    n_references: int | None = None,
    rng: Seed = None,
) -> Spectrum:
    """The centred kernel's eigenpairs, the part of the difference that each carries, and the limit laws.

    Only matrices of references x references are held. The options are those of `two_sample_test`.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 400, 2))
    >>> found = spectrum(x, y + [0.5, 0], rng=0)
    >>> low, high = found.interval()
    >>> 0 < low < found.distance < high
    True
    """
    clouds, rng = as_clouds({"X": X, "Y": Y}), generator(rng)
    check_sizes(clouds)
    kernel, weights = choose_kernel(clouds, references, covariances, n_references, rng)
    if len(kernel) > MAX_REFERENCES:
        raise InputError(
            f"There are {len(kernel):,} references; a spectrum takes at most {MAX_REFERENCES:,}."
        )
    examples, columns = uniform_rows(clouds, _EXAMPLE_ROWS, rng), shared_columns(clouds)

    def under(kernel: Kernel, gaussian: Spectrum | None = None) -> Spectrum:
        samples = [_Moments.of(kernel, weights, cloud) for cloud in clouds]
        return Spectrum(examples, columns, kernel, weights, samples, gaussian)

    return under(kernel, under(_round(kernel, examples)))


def _round(kernel: Kernel, points: np.ndarray) -> Kernel:
    """Gaussians of one bandwidth at the kernel's references, which hold about as many points as its own."""
    share = float(np.mean(affinities(kernel, points)[:, 0] > np.exp(-1)))
    spherical = Kernel.spherical(kernel.references, Scaler.fit(points).scales)
    return spherical.with_bands(Band(1 / np.median(reach(spherical, points, [share]))))
