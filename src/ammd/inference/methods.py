"""Each method's way from samples to its statistic under every relabelling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.clouds import ArrayCloud, Cloud, Columns, shared_columns
from ammd.inference import baselines
from ammd.inference.adaptive import Survey
from ammd.inference.fixed import KernelSurvey
from ammd.inference.locate import Findings, local_pvalues
from ammd.inference.permutation import Relabellings, check_permutations, pvalue
from ammd.inference.result import Differences
from ammd.inference.scores import TIE_TOLERANCE, Battery, Fusion
from ammd.inference.units import Units
from ammd.kernel.definition import LowRankCovariances
from ammd.parallel import single_threaded_blas

METHODS = ("adaptive", "plain", "spectral", "gaussian", "ks")
BASELINES = ("gaussian", "ks")


@dataclass(frozen=True, eq=False)
class Settings:
    method: str = "adaptive"
    n_permutations: int = 999
    references: ArrayLike | None = None
    covariances: ArrayLike | LowRankCovariances | None = None
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        check_permutations(self.n_permutations)
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.bandwidth is not None and self.method != "gaussian":
            raise ValueError('bandwidth applies only to method="gaussian".')
        if self.has_kernel and self.method in BASELINES:
            raise ValueError(f"references and covariances do not apply to method={self.method!r}.")

    @property
    def has_kernel(self) -> bool:
        return self.references is not None or self.covariances is not None


class Outcome(NamedTuple):
    statistics: np.ndarray  # under each relabelling, the observed one first
    pvalue: float
    scale: str
    locate: Callable[[], Differences]
    battery: Battery | None = None


def run(
    clouds: Sequence[Cloud], examples: Sequence[np.ndarray], settings: Settings, rng: np.random.Generator
) -> Outcome:
    """`examples`, a bounded part of each sample, tell where they differ if the method itself cannot."""
    units, columns = Units.random(clouds, rng), shared_columns(clouds)
    relabellings = units.relabellings(settings.n_permutations, rng)
    if settings.method == "adaptive" and not settings.has_kernel:
        survey = Survey.of(clouds, units, rng)
        statistics, evidence, scale = _fuse(survey.battery, relabellings)
        locate = Findings(survey, relabellings, evidence, columns)
        return Outcome(statistics, pvalue(statistics, tolerance=TIE_TOLERANCE), scale, locate, survey.battery)
    later = _Examples(examples, columns, int(rng.integers(1 << 62)))
    if settings.method not in BASELINES:
        seen = KernelSurvey.of(clouds, units, settings.references, settings.covariances, rng)
        battery, where = seen.battery(settings.method), partial(_on_kernel, seen, relabellings, later)
        statistics, _, scale = _fuse(battery, relabellings)
        return Outcome(statistics, pvalue(statistics), scale, where, battery)
    if settings.method == "gaussian":
        width = baselines.median_distance(clouds, rng) if settings.bandwidth is None else settings.bandwidth
        statistic, scale = baselines.gaussian_statistic(clouds, units, width), f"a bandwidth of {width:.4g}"
    else:
        statistic, scale = baselines.ks_statistic(clouds, units, rng), "the distribution functions"
    statistics = relabellings.evaluate(statistic)
    return Outcome(statistics, pvalue(statistics), scale, later)


def _fuse(battery: Battery, relabellings: Relabellings) -> tuple[np.ndarray, np.ndarray, str]:
    values = battery.permute(relabellings)
    fusion = Fusion.fit(values, battery.scores)
    evidence = fusion.evidence(values[0])
    return fusion(values), evidence, battery.scores[int(evidence.argmax())].scale


@dataclass(frozen=True, eq=False)
class _Examples:
    """Gives the default test's account of where a bounded part of each sample differs."""

    rows: Sequence[np.ndarray]
    columns: Columns | None
    seed: int

    @single_threaded_blas()
    def __call__(self) -> Differences:
        clouds = [ArrayCloud(rows, "", self.columns) for rows in self.rows]
        return run(clouds, self.rows, Settings(), np.random.default_rng(self.seed)).locate()


@single_threaded_blas()
def _on_kernel(seen: KernelSurvey, relabellings: Relabellings, examples: _Examples) -> Differences:
    pvalues, general = local_pvalues(seen.units, seen.centred[:, None], relabellings), examples()
    return Differences(
        seen.kernel.references,
        seen.means,
        pvalues,
        general.column_scores,
        general.column_pvalues,
        seen.witness,
    )
