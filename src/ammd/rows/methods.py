"""Each method's way from samples to its statistic under every relabelling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import ArrayCloud, Cloud, Columns, shared_columns
from ammd.errors import InputError
from ammd.geometry.choice import References
from ammd.kernel.definition import LowRankCovariances
from ammd.parallel import single_threaded_blas
from ammd.rows import classical
from ammd.rows.adaptive import Survey
from ammd.rows.blocks import Units
from ammd.rows.fixed import KernelSurvey
from ammd.rows.gradients import GradientKernel
from ammd.rows.locate import Findings, local_pvalues
from ammd.rows.result import Differences
from ammd.rows.scores import TIE_TOLERANCE, Battery, Fusion
from ammd.rows.series import Stretches, check_rows, lags_of
from ammd.stats.permutation import Relabellings, check_permutations, pvalue

METHODS = ("adaptive", "plain", "spectral", "gaussian", "ks")
BASELINES = ("gaussian", "ks")


@dataclass(frozen=True, eq=False)
class Settings:
    """The options of `two_sample_test`, checked."""

    method: str = "adaptive"
    n_permutations: int = 999
    references: References = None
    covariances: ArrayLike | LowRankCovariances | None = None
    n_references: int | None = None
    bandwidth: float | None = None
    dependent: bool = False
    delays: int | Sequence[int] | None = None
    period: int | None = None
    block_length: int | None = None
    features: Any = None
    model: Any = None

    def __post_init__(self) -> None:
        check_permutations(self.n_permutations)
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.bandwidth is not None and self.method != "gaussian":
            raise InputError('bandwidth applies only to method="gaussian".')
        if self.has_kernel and self.method in BASELINES:
            raise InputError(f"references and covariances do not apply to method={self.method!r}.")
        if not isinstance(self.dependent, bool | np.bool_):
            raise InputError(f"dependent must be True or False, not {self.dependent!r}.")
        check_rows("period", self.period)
        check_rows("block_length", self.block_length)
        if self.period and self.block_length and self.block_length % self.period:
            raise InputError(f"block_length must be a multiple of the period, {self.period}.")
        if self.in_order and self.method in BASELINES:
            raise InputError(
                f"method={self.method!r} needs independent rows. Leave it out for a time series."
            )
        if self.model is not None and (
            self.has_kernel or self.features is not None or self.method in BASELINES
        ):
            raise InputError(
                "A model defines the kernel: it cannot go with features, references or a baseline."
            )

    @property
    def has_kernel(self) -> bool:
        return any(part is not None for part in (self.references, self.covariances, self.n_references))

    @property
    def lags(self) -> Sequence[int]:
        return lags_of(self.delays)

    @property
    def in_order(self) -> bool:
        return bool(self.lags or self.dependent or self.period or self.block_length)

    def units(self, clouds: Sequence[Cloud], rng: np.random.Generator) -> Units:
        if not self.in_order:
            return Units.random(clouds, rng)
        return Stretches.chosen(clouds, self.block_length, self.period or 1, max(self.lags, default=0), rng)


class Outcome(NamedTuple):
    statistics: np.ndarray  # under each relabelling, the observed one first
    pvalue: float
    scale: str
    locate: Callable[[], Differences]
    battery: Battery | None = None
    fusion: Fusion | None = None


def run(
    clouds: Sequence[Cloud],
    units: Units,
    examples: Sequence[np.ndarray],
    settings: Settings,
    rng: np.random.Generator,
) -> Outcome:
    """`examples`, a bounded part of each sample, tell where they differ if the method itself cannot.

    A model in the settings must by now be a `FeatureMap`.
    """
    relabellings = units.relabellings(settings.n_permutations, rng)
    if settings.method == "adaptive" and not settings.has_kernel and settings.model is None:
        return _adaptive(clouds, units, examples, relabellings, rng)
    later: Callable[[], Differences] = _Examples(examples, shared_columns(clouds), int(rng.integers(1 << 62)))
    if settings.method not in BASELINES:
        if settings.in_order and examples:  # which are out of order, and would pass for independent
            later = _adaptive(clouds, units, examples, relabellings, rng.spawn(1)[0]).locate
        return _one_kernel(clouds, units, relabellings, settings, later, rng)
    if settings.method == "gaussian":
        width = classical.median_distance(clouds, rng) if settings.bandwidth is None else settings.bandwidth
        statistic, scale = classical.gaussian_statistic(clouds, units, width), f"a bandwidth of {width:.4g}"
    else:
        statistic, scale = classical.ks_statistic(clouds, units, rng), "the distribution functions"
    statistics = relabellings.evaluate(statistic)
    return Outcome(statistics, pvalue(statistics), scale, later)


def _adaptive(
    clouds: Sequence[Cloud],
    units: Units,
    examples: Sequence[np.ndarray],
    relabellings: Relabellings,
    rng: np.random.Generator,
) -> Outcome:
    survey = Survey.of(clouds, units, rng)
    statistics, evidence, scale, fusion = _fuse(survey.battery, relabellings)
    locate = Findings(survey, relabellings, evidence, shared_columns(clouds), examples)
    p = pvalue(statistics, tolerance=TIE_TOLERANCE)
    return Outcome(statistics, p, scale, locate, survey.battery, fusion)


def _one_kernel(
    clouds: Sequence[Cloud],
    units: Units,
    relabellings: Relabellings,
    settings: Settings,
    general: Callable[[], Differences],
    rng: np.random.Generator,
) -> Outcome:
    driven = settings.model and GradientKernel.fit(settings.model, clouds, rng)
    references = driven.kernel if driven else settings.references
    seen = KernelSurvey.of(clouds, units, references, settings.covariances, rng, settings.n_references)
    battery = seen.battery(settings.method)
    if driven and settings.method == "adaptive":
        battery = driven.extend(battery, seen.centred)
    statistics, _, scale, fusion = _fuse(battery, relabellings)
    where = partial(_on_kernel, seen, relabellings, general, driven)
    return Outcome(statistics, pvalue(statistics), scale, where, battery, fusion)


def _fuse(battery: Battery, relabellings: Relabellings) -> tuple[np.ndarray, np.ndarray, str, Fusion]:
    values = battery.permute(relabellings)
    fusion = Fusion.fit(values, battery.scores)
    evidence = fusion.evidence(battery.observed_alone())
    return fusion(values), evidence, battery.scores[int(evidence.argmax())].scale, fusion


@dataclass(frozen=True, eq=False)
class _Examples:
    """Gives the default test's account of where a bounded part of each sample differs."""

    rows: Sequence[np.ndarray]
    columns: Columns | None
    seed: int

    @single_threaded_blas()
    def __call__(self) -> Differences:
        clouds = [ArrayCloud(rows, "", self.columns) for rows in self.rows]
        rng = np.random.default_rng(self.seed)
        return run(clouds, Units.random(clouds, rng), self.rows, Settings(), rng).locate()


@single_threaded_blas()
def _on_kernel(
    seen: KernelSurvey,
    relabellings: Relabellings,
    locate: Callable[[], Differences],
    driven: GradientKernel | None,
) -> Differences:
    pvalues, general = local_pvalues(seen.units, seen.centred[:, None], relabellings), locate()
    general = driven.weigh(general) if driven else general
    return Differences(
        seen.kernel.references,
        seen.means,
        pvalues,
        general.column_scores,
        general.column_pvalues,
        seen.witness,
    )
