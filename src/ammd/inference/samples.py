"""Tests of whether two or more samples of rows come from one distribution."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ammd.clouds import Cloud, as_clouds, shared_columns
from ammd.inference.methods import BASELINES, Settings, run
from ammd.inference.permutation import holm
from ammd.inference.result import Pair, TestResult
from ammd.inference.units import check_sizes
from ammd.kernel.definition import LowRankCovariances
from ammd.parallel import single_threaded_blas

MAX_SAMPLES = 100
MAX_PAIRED_SAMPLES = 25
_EXAMPLE_ROWS = 6000
_EXAMPLE_VALUES = 1 << 21

Seed = np.random.Generator | int | None


def two_sample_test(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    method: str = "adaptive",
    references: ArrayLike | None = None,
    covariances: ArrayLike | LowRankCovariances | None = None,
    bandwidth: float | None = None,
    n_permutations: int = 999,
    rng: Seed = None,
) -> TestResult:
    """Test the null hypothesis that the rows of X and Y are independent draws from one distribution.

    The p-value is exact at any size. The default needs no tuning, does not depend on the columns' units,
    and takes time linear in the rows and bounded memory.

    Parameters
    ----------
    X, Y : arrays, lists or DataFrames of rows
        A 1-D input is one column. DataFrames are matched by column name.
    method : {"adaptive", "plain", "spectral", "gaussian", "ks"}
        "plain" is the squared AMMD under one kernel, and "spectral" weights that kernel's first 16
        components alike. The baselines are the unbiased Gaussian MMD, whose time is quadratic, and
        Kolmogorov-Smirnov, summed over 20 projections if there are several columns.
    references : (R, d) array, optional
        Your own reference points. They must have been chosen without knowing which row is in which sample.
    covariances : (R, d, d) array or `LowRankCovariances`, optional
        Your own covariance at each reference.
    bandwidth : float, optional
        Of the Gaussian kernel exp(-|x - y|^2 / bandwidth^2). By default the median distance.
    n_permutations : int
        The smallest p-value is 1 / (n_permutations + 1).
    rng : numpy.random.Generator or int, optional

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 4))
    >>> result = two_sample_test(x, y + [0, 0, 1, 0], rng=0)
    >>> result.pvalue, result.top_columns[0]
    (0.001, 'column 2')
    """
    settings = Settings(method, n_permutations, references, covariances, bandwidth)
    return _test(as_clouds({"X": X, "Y": Y}), settings, np.random.default_rng(rng))


def k_sample_test(
    *samples: ArrayLike | Mapping[Any, ArrayLike], rng: Seed = None, **options: Any
) -> TestResult:
    """Test the null hypothesis that the rows of all samples are independent draws from one distribution.

    Give the samples one by one, or as one dict that names them. `options` are those of `two_sample_test`,
    without the baselines. The result's `pairs` say which samples differ: each pair is tested on its own
    rows, and Holm's method adjusts for their number.

    Examples
    --------
    >>> x, y, z = np.random.default_rng(0).normal(size=(3, 200, 2))
    >>> result = k_sample_test({"x": x, "y": y, "z": z + 1}, rng=0)
    >>> [(pair.first, pair.second) for pair in result.pairs if pair.pvalue_adjusted <= 0.05]
    [('x', 'z'), ('y', 'z')]
    """
    settings, generator = Settings(**options), np.random.default_rng(rng)
    named: Mapping[Any, Any] = {f"sample {index}": sample for index, sample in enumerate(samples)}
    if len(samples) == 1 and isinstance(samples[0], Mapping):
        named = samples[0]
    if not 2 <= len(named) <= MAX_SAMPLES:
        raise ValueError(
            f"Give from 2 to {MAX_SAMPLES} samples, one by one or as a dict, not {len(named)}. "
            "For a cohort, use compare_groups."
        )
    if settings.method in BASELINES and len(named) > 2:
        raise ValueError(f"method={settings.method!r} compares only two samples.")
    clouds = as_clouds(named)
    result = _test(clouds, settings, generator)
    if len(clouds) == 2:
        return replace(result, pairs=(Pair(clouds[0].name, clouds[1].name, result.pvalue, result.pvalue),))
    if len(clouds) > MAX_PAIRED_SAMPLES:
        note = f"Pairs are tested among at most {MAX_PAIRED_SAMPLES} samples. Try pairwise_distances."
        return replace(result, notes=(*result.notes, note))
    return replace(result, pairs=_pairs(clouds, settings, generator))


@single_threaded_blas()
def _test(clouds: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> TestResult:
    check_sizes(clouds)
    width = clouds[0].n_columns
    size = max(20, min(_EXAMPLE_ROWS, _EXAMPLE_VALUES // width) // len(clouds))
    examples = tuple(
        cloud.draw(size, stream) for cloud, stream in zip(clouds, rng.spawn(len(clouds)), strict=True)
    )
    statistics, pvalue, scale, locate, battery = run(clouds, examples, settings, rng)
    columns = shared_columns(clouds) or [f"column {index}" for index in range(width)]
    return TestResult(
        statistic=float(statistics[0]),
        pvalue=pvalue,
        null_distribution=statistics[1:],
        method=settings.method,
        scale=scale,
        names=tuple(cloud.name for cloud in clouds),
        sizes=tuple(cloud.n_rows for cloud in clouds),
        columns=tuple(map(str, columns)),
        examples=examples,
        locate=locate,
        battery=battery,
    )


@single_threaded_blas()
def _pairs(clouds: Sequence[Cloud], settings: Settings, rng: np.random.Generator) -> tuple[Pair, ...]:
    pairs = list(combinations(clouds, 2))
    # Enough relabellings that a p-value can still be small once it is multiplied by the number of pairs.
    settings = replace(settings, n_permutations=max(settings.n_permutations, 50 * len(pairs) - 1))
    pvalues = np.array([run(pair, (), settings, rng).pvalue for pair in pairs])
    return tuple(
        Pair(first.name, second.name, float(p), float(adjusted))
        for (first, second), p, adjusted in zip(pairs, pvalues, holm(pvalues), strict=True)
    )
