"""P-values of a cohort's test that are too small to count among random relabellings."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ammd.cohort.design.design import Design
from ammd.stats.splitting import WALKERS, relabelled_tail, tail_chance

if TYPE_CHECKING:
    from ammd.cohort.study import Study

_DEEPEST, _DEEPEST_ROTATED = 1e-20, 1e-10
_RELABELLINGS = 1999  # over which the statistic's scores are standardised
_ENOUGH_BEYOND = 20  # relabellings as extreme as the observed one


def asymptotic_pvalue(study: Study) -> float | None:
    """A cohort has too few subjects for a limit law, so the tail is followed through the relabellings."""
    if (test := study.test) is None:
        return None
    if test.enumerated or test.pvalue * (len(test.null_distribution) + 1) > _ENOUGH_BEYOND:
        return test.pvalue
    return Tail.of(study, np.random.default_rng(0)).relabelled()


@dataclass(frozen=True, eq=False)
class Tail:
    """The chance of a statistic beyond the observed one, by multilevel splitting."""

    design: Design
    statistic: Callable[[np.ndarray], np.ndarray]  # of contrasts
    observed: float
    rng: np.random.Generator

    @classmethod
    def of(cls, study: Study, rng: np.random.Generator) -> Tail:
        assert study.design is not None
        draws = study.design.relabellings(_RELABELLINGS, rng).draws
        statistic = study.fixed_statistic(draws)
        return cls(study.design, statistic, float(statistic(study.design.contrasts(draws[:1]))[0]), rng)

    def relabelled(self) -> float:
        """Among the design's own relabellings, and so never below its smallest p-value."""
        design, rng = self.design, self.rng
        least = max(_DEEPEST, math.exp(-log_labellings(design)))

        def of_draws(draws: np.ndarray) -> np.ndarray:
            return self.statistic(design.contrasts(draws))

        def flip(signs: np.ndarray, size: float) -> np.ndarray:
            return np.where(rng.random(signs.shape) < size / 2, -signs, signs)

        if not design.flips_signs:
            return relabelled_tail(of_draws, design.strata, self.observed, least, rng)
        signs = flip(np.ones((WALKERS, len(design.members)), np.int8), 1)
        return tail_chance(of_draws, signs, flip, self.observed, least, rng)

    def rotated(self) -> float:
        """If subjects were Gaussian. The contrast may then point anywhere that the design leaves free."""
        design, rng = self.design, self.rng
        fixed = design.nuisance_basis
        if not design.flips_signs:
            means = np.eye(design.strata.max() + 1)[design.strata] * np.sqrt(design.precisions)[:, None]
            fixed = np.hstack([means / np.linalg.norm(means, axis=0), fixed])

        def of_normals(normals: np.ndarray) -> np.ndarray:
            return self.statistic(np.linalg.qr((normals - normals @ fixed @ fixed.T).mT)[0].mT)

        def turn(normals: np.ndarray, size: float) -> np.ndarray:
            return np.sqrt(1 - size**2) * normals + size * rng.standard_normal(normals.shape)

        normals = rng.standard_normal((WALKERS, design.rank, len(fixed)))
        return tail_chance(of_normals, normals, turn, self.observed, _DEEPEST_ROTATED, rng)


def log_labellings(design: Design, growth: float = 1.0) -> float:
    """The logarithm of how many relabellings differ in their statistic, with `growth` times the subjects."""
    if design.flips_signs:
        return (len(design.members) * growth - 1) * math.log(2)
    total, even = 0.0, True
    for stratum in np.unique(design.strata):
        inside = design.strata == stratum
        counts = np.unique(design.codes[inside], return_counts=True)[1]
        # More subjects make more strata where each is one, and larger strata otherwise.
        size, number = (1, growth) if design.within_subject[inside].all() else (growth, 1)
        total += number * (math.lgamma(size * counts.sum() + 1) - special.gammaln(size * counts + 1).sum())
        even = even and counts.min() == counts.max()
    # Where all groups are equally large, renaming them changes nothing.
    return total - math.lgamma(design.rank + 2) if even else total
