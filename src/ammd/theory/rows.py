"""Planning the rows of two samples, from the joint limit of the very scores that the test fuses."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import ArrayCloud, Cloud, as_clouds
from ammd.errors import InputError
from ammd.parallel import single_threaded_blas
from ammd.rows.methods import BASELINES
from ammd.rows.result import TestResult
from ammd.rows.samples import Seed, two_sample_test
from ammd.rows.scores import Score
from ammd.theory.plan import TAILS, Plan, Rehearsal, check_goal, finish
from ammd.words import ALPHA

_SIGNALS = np.r_[0, 2 ** np.arange(-11, 7, 0.5)]  # squared multiples of the pilot's debiased contrast
_DRAWS = 800
_HELD_VALUES = 1 << 23  # of each sample, for the rehearsal
_REHEARSED_VALUES = 1 << 23


class _Curve(NamedTuple):
    least: int
    powers: np.ndarray  # at each of the signals

    def __call__(self, sizes: Any, strengths: Any) -> np.ndarray:
        return np.interp(np.multiply(sizes, strengths), _SIGNALS, self.powers)


@single_threaded_blas()
def plan_rows(
    X: ArrayLike, Y: ArrayLike, *, power: float = 0.8, alpha: float = ALPHA, rng: Seed = None, **options: Any
) -> Plan:
    """From a pilot, the rows that each of two samples needs for `two_sample_test` to find their difference.

    Parameters
    ----------
    X, Y : arrays, lists or DataFrames of rows
        The pilot. Its samples may differ in size; those that are planned are equal.
    power : float
        The chance wanted of a p-value of at most `alpha`.
    alpha : float
    rng : numpy.random.Generator or int, optional
    **options
        Those of `two_sample_test` that you will use. The baselines and time series are not planned for.

    Returns
    -------
    Plan, whose `n` is None unless the pilot's own p-value is at most 0.05.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 2))
    >>> plan_rows(x, y, rng=0).n is None
    True
    """
    check_goal(power, alpha)
    if options.get("method") in BASELINES:
        raise InputError(f"There is no plan for method={options['method']!r}, which is a baseline.")
    clouds, generator = as_clouds({"X": X, "Y": Y}), np.random.default_rng(rng)
    relabellings = {"n_permutations": max(999, math.ceil(20 / alpha) - 1)}
    pilot = two_sample_test(*clouds, rng=generator, **(options | relabellings))  # type: ignore[arg-type]
    if pilot.block_length is not None:
        raise InputError("A plan takes the rows to be independent, so there is none for a time series.")
    size = 2 / sum(1 / cloud.n_rows for cloud in clouds)
    statistics = _simulate(pilot, generator)
    powers = np.mean(statistics > np.quantile(statistics[0], 1 - alpha, method="higher"), axis=1)
    powers[0] = alpha
    # The signals at which the observed statistic is the 95th, 50th and 5th percentile. Unlike a plug-in
    # estimate, this allows for the noise in the contrast, and for the choice of the best score.
    quantiles = np.maximum.accumulate(np.quantile(statistics, 1 - TAILS, axis=1), axis=1)
    observed = max(pilot.statistic, quantiles[1, 0])
    signals = np.array([np.interp(observed, row, _SIGNALS) * (row[-1] > row[0]) for row in quantiles])
    least = next(n for n in count(2) if math.comb(2 * n, n) * alpha >= 2)
    curve = _Curve(least, np.maximum.accumulate(powers))
    plan = Plan(power, alpha, "rows in each sample", round(size), pilot.pvalue, curve, signals / size)
    return finish(plan, lambda: _rehearsal(clouds, alpha, options, generator))


def _simulate(pilot: TestResult, rng: np.random.Generator) -> np.ndarray:
    """The statistic, (signals, draws), when a multiple of the pilot's contrast is added to null ones."""
    battery, fusion = pilot.battery, pilot.fusion
    assert battery is not None
    assert fusion is not None
    orders = battery.units.relabellings(max(_DRAWS, len(pilot.null_distribution) // 4), rng).orders
    contrasts = battery.features.T @ battery.units.contrasts[0, orders].T.astype(battery.features.dtype)
    noise = contrasts[:, 1:]
    signal = contrasts[:, 0] * np.sqrt(
        _signal_shares(battery.scores, contrasts[:, 0] ** 2, noise.var(axis=1))
    )

    def statistics(multiple: float) -> np.ndarray:
        table = np.square(noise + (multiple**0.5 * signal[:, None]).astype(noise.dtype))
        return fusion(np.column_stack([score.of(table, 1) for score in battery.scores]).astype(np.float64))

    return np.array([statistics(multiple) for multiple in _SIGNALS])


def _signal_shares(scores: Sequence[Score], energies: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The part of each feature's energy that is not noise, as the scores that read it see that."""
    shares = np.full(len(energies), 0.02)
    for score in scores:
        groups = np.atleast_2d(score.features)
        own = 1 - usual[groups].sum(axis=1) / np.maximum(energies[groups].sum(axis=1), np.finfo(float).tiny)
        if score.chance is not None:
            own *= (1 + np.tanh(score.log_odds(energies[:, None], 1)[:, 0] / 2)) / 2
        shares[groups] = np.maximum(shares[groups], own[:, None])
    return shares


def _rehearsal(
    clouds: list[Cloud], alpha: float, options: dict[str, Any], rng: np.random.Generator
) -> Rehearsal:
    width = clouds[0].n_columns
    held = [ArrayCloud(cloud.draw(_HELD_VALUES // width, rng), cloud.name, cloud.columns) for cloud in clouds]
    options = options | {"n_permutations": math.ceil(10 / alpha) - 1, "rng": rng}

    def rejects(size: int) -> bool:
        parts: Any = [ArrayCloud(cloud.draw(size, rng), cloud.name, cloud.columns) for cloud in held]
        return two_sample_test(*parts, **options).pvalue <= alpha

    sizes = [cloud.n_rows for cloud in held]
    available = round(2 / sum(1 / size for size in sizes))
    most = min(int(0.6 * available), *sizes, 50_000)
    return Rehearsal(rejects, available, most, _REHEARSED_VALUES / max(width, 8))
