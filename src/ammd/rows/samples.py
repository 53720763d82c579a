"""Tests of whether two or more samples of rows come from one distribution."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Cloud
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.geometry.choice import References
from ammd.kernel.definition import LowRankCovariances
from ammd.parallel import single_threaded_blas
from ammd.rows.explain import Explanation
from ammd.rows.pipeline import run
from ammd.rows.preparation import Prepared, prepare, read_samples
from ammd.rows.result import TestResult
from ammd.rows.series import Stretches
from ammd.rows.settings import CLASSICAL, Settings
from ammd.stats.multiplicity import holm

MAX_SAMPLES = 100
MAX_PAIRED_SAMPLES = 25


def two_sample_test(
    X: ArrayLike,
    Y: ArrayLike,
    *,
    method: str = "adaptive",
    references: References = None,
    covariances: ArrayLike | LowRankCovariances | None = None,
    n_references: int | None = None,
    bandwidth: float | None = None,
    dependent: bool = False,
    delays: int | Sequence[int] | None = None,
    period: int | None = None,
    block_length: int | None = None,
    features: Any = None,
    model: Any = None,
    n_permutations: int = 999,
    rng: Seed = None,
) -> TestResult:
    """Test the null hypothesis that the rows of X and Y are independent draws from one distribution.

    The p-value is exact at any size. The default needs no tuning, does not depend on the columns' units,
    and takes time linear in the rows and bounded memory.

    Parameters
    ----------
    X, Y : arrays, lists, tensors or tables of rows
        A 1-D input is one column. Tables, of pandas, Polars or Arrow, are matched by column name. They may
        hold categories, booleans, lists of numbers and missing values. Times and identifiers are left out.
    method : {"adaptive", "plain", "spectral", "gaussian", "ks"}
        "plain" is the squared AMMD under one kernel, and "spectral" weights that kernel's first 16
        components alike. The classical ones are the unbiased Gaussian MMD, whose time is quadratic, and
        Kolmogorov-Smirnov, summed over 20 projections if there are several columns. Only the default
        takes categories and missing values.
    references : (R, d) array, ReferenceSet, or one of "spread", "random", "qr", "quadrature"
        Your own reference points, or the way to choose them. Your own must have been chosen without
        knowing which row is in which sample.
    covariances : (R, d, d) array or `LowRankCovariances`, optional
        Your own covariance at each reference.
    n_references : int, optional
        How many references to choose.
    bandwidth : float, optional
        Of the Gaussian kernel `exp(-|x - y|^2 / bandwidth^2)`. By default the median distance.
    dependent : bool
        The rows of each sample are a stationary time series, in order. Blocks of consecutive rows are
        permuted, and the p-value is approximate. The next three options imply it.
    delays : int or list of int, optional
        Join each row to this many rows before it, or to those at these lags, so that a change in dynamics
        shows.
    period : int, optional
        The rows in one cycle, such as a day. Each block then holds whole cycles.
    block_length : int, optional
        By default it is chosen from the series' memory. The result gives it.
    features : callable, PyTorch module or scikit-learn estimator, optional
        Compare the features that it gives for each row. An estimator is copied and fitted afresh; one that
        may learn from labels gets a third of the rows, which the test leaves out.
    model : callable, PyTorch module or scikit-learn estimator, optional
        Look only in the directions in which its output changes. An estimator that is not yet fitted is
        fitted as for `features`.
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
    settings = Settings(
        method,
        n_permutations,
        references,
        covariances,
        n_references,
        bandwidth,
        dependent,
        delays,
        period,
        block_length,
        features,
        model,
    )
    rng = generator(rng)
    return _test(prepare(read_samples({"X": X, "Y": Y}, settings), settings, rng), rng)


def k_sample_test(
    *samples: ArrayLike | Mapping[Any, ArrayLike], rng: Seed = None, **options: Any
) -> TestResult:
    """Test the null hypothesis that the rows of all samples are independent draws from one distribution.

    Give the samples one by one, or as one dict that names them. `options` are those of `two_sample_test`,
    without the classical methods. The result's `pairs` say which samples differ, by how much and in what.
    Each pair is tested on its own rows, and Holm's method adjusts for their number.

    Examples
    --------
    >>> x, y, z = np.random.default_rng(0).normal(size=(3, 200, 2))
    >>> result = k_sample_test({"x": x, "y": y, "z": z + 1}, rng=0)
    >>> [(pair.first, pair.second) for pair in result.pairs if pair.pvalue_adjusted <= 0.05]
    [('x', 'z'), ('y', 'z')]
    """
    settings, rng = Settings(**options), generator(rng)
    named: Mapping[Any, Any] = {f"sample {index}": sample for index, sample in enumerate(samples)}
    if len(samples) == 1 and isinstance(samples[0], Mapping):
        named = samples[0]
    if not 2 <= len(named) <= MAX_SAMPLES:
        raise InputError(
            f"Give from 2 to {MAX_SAMPLES} samples, one by one or as a dict, not {len(named)}. "
            "For a cohort, use compare_groups."
        )
    if settings.method in CLASSICAL and len(named) > 2:
        raise InputError(f"method={settings.method!r} compares only two samples.")
    prepared = prepare(read_samples(named, settings), settings, rng)
    clouds, result = prepared.clouds, _test(prepared, rng)
    if len(clouds) == 2:
        return replace(result, _pair_pvalues=((result.pvalue, result.pvalue),))
    if len(clouds) > MAX_PAIRED_SAMPLES:
        note = f"Pairs are tested among at most {MAX_PAIRED_SAMPLES} samples. Try pairwise_distances."
        return replace(result, notes=(*result.notes, note))
    settings = replace(prepared.settings, block_length=result.block_length)
    return replace(result, _pair_pvalues=_pairs(clouds, settings, rng))


@single_threaded_blas()
def _test(prepared: Prepared, rng: np.random.Generator) -> TestResult:
    clouds, settings = prepared.clouds, prepared.settings
    outcome = run(clouds, settings, rng)
    blocks = outcome.blocks
    return TestResult(
        statistic=float(outcome.statistics[0]),
        pvalue=outcome.pvalue,
        null_distribution=outcome.statistics[1:],
        method=settings.method,
        scale=outcome.scale,
        names=tuple(cloud.name for cloud in clouds),
        sizes=tuple(cloud.n_rows for cloud in clouds),
        left_out=prepared.steps.layout.left_out,
        block_length=blocks.length if settings.in_order else None,
        notes=(*prepared.notes, *blocks.notes()) if isinstance(blocks, Stretches) else prepared.notes,
        _explanation=Explanation(prepared, outcome, rng),
        _fused=outcome.fused,
    )


@single_threaded_blas()
def _pairs(
    clouds: Sequence[Cloud], settings: Settings, rng: np.random.Generator
) -> tuple[tuple[float, float], ...]:
    pairs = list(combinations(clouds, 2))
    # Enough relabellings that a p-value can still be small once it is multiplied by the number of pairs.
    settings = replace(settings, n_permutations=max(settings.n_permutations, 50 * len(pairs) - 1))
    pvalues = np.array([run(pair, settings, rng).pvalue for pair in pairs])
    return tuple(zip(pvalues.tolist(), holm(pvalues).tolist(), strict=True))
