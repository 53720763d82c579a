"""Planning the rows of two samples, from the joint limit of the very scores that the test fuses."""

import math
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import ArrayCloud, Cloud
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.parallel import single_threaded_blas
from ammd.rows.pipeline import Fused, run
from ammd.rows.preparation import prepare, read_samples
from ammd.rows.samples import two_sample_test
from ammd.rows.scores import ScoreSet
from ammd.rows.settings import CLASSICAL, Settings
from ammd.theory.plan import TAILS, Plan, Subsampling, check_goal, finish
from ammd.words import ALPHA

_SIGNALS = np.r_[0, 2 ** np.arange(-11, 7, 0.5)]  # squared multiples of the pilot's debiased contrast
_DRAWS = 800
_LEAST_SIGNAL = 0.02
_HELD_VALUES = 1 << 23  # of each sample, for subsampling
_SUBSAMPLED_VALUES = 1 << 23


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
        Those of `two_sample_test` that you will use. Classical methods and series are not planned for.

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
    settings = replace(Settings(**options), n_permutations=max(999, math.ceil(20 / alpha) - 1))
    if settings.method in CLASSICAL:
        raise InputError(
            f"There is no plan for method={settings.method!r}, which is only there to compare with."
        )
    if settings.in_order:
        raise InputError("A plan takes the rows to be independent, so there is none for a time series.")
    clouds, rng = read_samples({"X": X, "Y": Y}, settings), generator(rng)
    prepared = prepare(clouds, settings, rng)
    pilot = run(prepared.clouds, prepared.settings, rng)
    assert pilot.fused is not None
    size = 2 / sum(1 / cloud.n_rows for cloud in clouds)
    statistics = _simulate(pilot.fused, max(_DRAWS, settings.n_permutations // 4), rng)
    powers = np.mean(statistics > np.quantile(statistics[0], 1 - alpha, method="higher"), axis=1)
    powers[0] = alpha
    # The signals at which the observed statistic is the 95th, 50th and 5th percentile. Unlike a plug-in
    # estimate, this allows for the noise in the contrast, and for the choice of the best score.
    quantiles = np.maximum.accumulate(np.quantile(statistics, 1 - TAILS, axis=1), axis=1)
    observed = max(pilot.statistics[0], quantiles[1, 0])
    signals = np.array([np.interp(observed, row, _SIGNALS) * (row[-1] > row[0]) for row in quantiles])
    least = next(n for n in count(2) if math.comb(2 * n, n) * alpha >= 2)
    curve = _Curve(least, np.maximum.accumulate(powers))
    plan = Plan(power, alpha, "rows in each sample", round(size), pilot.pvalue, curve, signals / size)
    return finish(plan, lambda: _subsampling(clouds, alpha, options, rng))


def _simulate(fused: Fused, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """The statistic, (signals, draws), when a multiple of the pilot's contrast is added to null ones."""
    sums, fusion = fused
    orders = sums.blocks.relabellings(n_draws, rng).draws
    contrasts = sums.features.T @ sums.blocks.contrasts[0, orders].T.astype(sums.features.dtype)
    noise = contrasts[:, 1:]
    signal = contrasts[:, 0] * np.sqrt(_signal_shares(sums.scores, contrasts[:, 0] ** 2, noise.var(axis=1)))

    def statistics(multiple: float) -> np.ndarray:
        table = np.square(noise + (multiple**0.5 * signal[:, None]).astype(noise.dtype))
        return fusion(sums.scores.of(table, 1))

    return np.array([statistics(multiple) for multiple in _SIGNALS])


def _signal_shares(scores: ScoreSet, energies: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The part of each feature's energy that is not noise, as the score that reads it sees that."""
    shares = np.empty(len(energies))
    for score, positions in zip(scores.scores, scores.positions, strict=True):
        groups = positions.reshape(1, -1) if score.chance is None else positions
        observed = np.maximum(energies[groups].sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        own = (1 - usual[groups].sum(axis=1, keepdims=True) / observed) * score.differing(observed, 1)
        shares[groups] = np.maximum(own, _LEAST_SIGNAL)
    return shares


def _subsampling(
    clouds: list[Cloud], alpha: float, options: dict[str, Any], rng: np.random.Generator
) -> Subsampling:
    width = clouds[0].n_columns
    held = [ArrayCloud.like(cloud, cloud.draw(_HELD_VALUES // width, rng)) for cloud in clouds]
    options = options | {"n_permutations": math.ceil(10 / alpha) - 1, "rng": rng}

    def rejects(size: int) -> bool:
        parts: Any = [ArrayCloud.like(cloud, cloud.draw(size, rng)) for cloud in held]
        return two_sample_test(*parts, **options).pvalue <= alpha

    sizes = [cloud.n_rows for cloud in held]
    available = round(2 / sum(1 / size for size in sizes))
    most = min(int(0.6 * available), *sizes, 50_000)
    return Subsampling(rejects, available, most, _SUBSAMPLED_VALUES / max(width, 8))
