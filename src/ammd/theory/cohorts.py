"""A cohort's test beyond its relabellings: p-values below the Monte Carlo floor, and the subjects needed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from scipy import special, stats

from ammd.cohort.design import Design
from ammd.cohort.study import Study
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.parallel import single_threaded_blas
from ammd.rows.result import TestResult
from ammd.stats.chisquare import crossing
from ammd.stats.splitting import WALKERS, relabelled_tail, tail_chance
from ammd.theory.plan import TAILS, Plan, Subsampling, check_goal, finish
from ammd.words import ALPHA

_DEEPEST = 1e-20
_FREEDOM = 4  # the fused statistic gains power about as an F statistic with this many, for each contrast
_MOST_NONCENTRALITY = 1e4
_RELABELLINGS = 2000
_ENOUGH_BEYOND = 20  # relabellings as extreme as the observed one


@single_threaded_blas()
def asymptotic_pvalue(result: TestResult | Study) -> float:
    """An approximate p-value that can fall below the Monte Carlo floor, but not below the design's.

    For samples it is that of the limit law. A cohort has too few subjects for that law to hold far out, so
    its tail is followed through the relabellings themselves, down to 1e-20.

    Examples
    --------
    >>> import ammd
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 2))
    >>> asymptotic_pvalue(ammd.two_sample_test(x, y + 1, rng=0)) < 1e-20
    True
    """
    if isinstance(result, TestResult):
        if result.asymptotic_pvalue is None:
            raise InputError(f"There is no limit law here for method={result.method!r}, which is a baseline.")
        return result.asymptotic_pvalue
    cohort = _Cohort.of(result, np.random.default_rng(0))
    assert result.test is not None
    if result.test.enumerated or result.pvalue * (len(result.null_distribution) + 1) > _ENOUGH_BEYOND:
        return result.pvalue
    return cohort.flipped_tail() if cohort.design.flips_signs else cohort.relabelled_tail()


@single_threaded_blas()
def plan_subjects(study: Study, *, power: float = 0.8, alpha: float = ALPHA, rng: Seed = None) -> Plan:
    """From a pilot study, the subjects that `compare_groups` needs to find the groups' difference.

    A size counts all subjects, with the pilot's design, its proportions and its cells in each sample.

    Parameters
    ----------
    study : the result of `compare_groups` on the pilot
    power : float
        The chance wanted of a p-value of at most `alpha`.
    alpha : float
    rng : numpy.random.Generator or int, optional

    Returns
    -------
    Plan, whose `n` is None unless the pilot's own p-value is at most 0.05.
    """
    check_goal(power, alpha)
    cohort = _Cohort.of(study, generator(rng))
    size, curve = cohort.n_subjects, _Curve(cohort, alpha)
    freedoms = curve.freedoms(size)
    # Rotations have no floor, so they tell how strong a difference is even in a tiny pilot.
    observed = _f_beyond(min(cohort.rotated_tail(), 0.5), *freedoms)

    def noncentrality(chance: float) -> float:
        def excess(root: float) -> float:
            return stats.ncf.sf(observed, *freedoms, root**2) - chance

        return crossing(excess, 0, _MOST_NONCENTRALITY**0.5, 20) ** 2 * (excess(1e-3) < 0)

    strengths = np.array([noncentrality(chance) for chance in TAILS]) / size
    plan = Plan(power, alpha, "subjects in all", size, study.pvalue, curve, strengths)
    return finish(plan, lambda: Subsampling(lambda n: cohort.rejects(n, alpha), size, int(0.6 * size)))


@dataclass(frozen=True, eq=False)
class _Cohort:
    study: Study
    design: Design
    rng: np.random.Generator

    @classmethod
    def of(cls, study: Study, rng: np.random.Generator) -> "_Cohort":
        if not isinstance(study, Study):
            raise InputError(f"Expected the result of a test, not a {type(study).__name__}.")
        if study.test is None or study.design is None:
            raise InputError("This study has no group test: it needs groups, with enough subjects in each.")
        return cls(study, study.design, rng)

    @cached_property
    def subjects(self) -> np.ndarray:
        """Each unit's subject, numbered from 0."""
        return np.unique(self.design.subjects, return_inverse=True)[1]

    @property
    def n_subjects(self) -> int:
        return int(self.subjects.max()) + 1

    def log_labellings(self, n_subjects: float) -> float:
        """Of how many relabellings differ in their statistic, in a design like this with so many subjects."""
        if self.design.flips_signs:
            return (n_subjects - 1) * math.log(2)
        growth, total, even = n_subjects / self.n_subjects, 0.0, True
        for counts, paired in self._strata:
            scaled = counts * (1 if paired else growth)
            own = math.lgamma(scaled.sum() + 1) - special.gammaln(scaled + 1).sum()
            total, even = total + own * (growth if paired else 1), even and counts.min() == counts.max()
        return total - even * math.lgamma(self.design.rank + 2)

    def relabelled_tail(self) -> float:
        return relabelled_tail(self._of_draws, self.design.strata, self._statistic[1], self._least, self.rng)

    def flipped_tail(self) -> float:
        def flip(signs: np.ndarray, size: float) -> np.ndarray:
            return np.where(self.rng.random(signs.shape) < size / 2, -signs, signs)

        signs = flip(np.ones((WALKERS, len(self.design.members)), np.int8), 1)
        return tail_chance(self._of_draws, signs, flip, self._statistic[1], self._least, self.rng)

    def rotated_tail(self) -> float:
        """The p-value if subjects were Gaussian: the contrast may then point anywhere in the design."""
        design, rng = self.design, self.rng
        fixed = design.nuisance_basis
        if not design.flips_signs:
            means = np.eye(design.strata.max() + 1)[design.strata] * np.sqrt(design.precisions)[:, None]
            fixed = np.hstack([means / np.linalg.norm(means, axis=0), fixed])
        statistic, observed = self._statistic

        def of_normals(normals: np.ndarray) -> np.ndarray:
            flat = normals.reshape(-1, len(fixed))
            return statistic(np.linalg.qr((flat - flat @ fixed @ fixed.T).reshape(normals.shape).mT)[0].mT)

        def turn(normals: np.ndarray, size: float) -> np.ndarray:
            return np.sqrt(1 - size**2) * normals + size * rng.standard_normal(normals.shape)

        normals = rng.standard_normal((WALKERS, design.rank, len(fixed)))
        return tail_chance(of_normals, normals, turn, observed, 1e-10, rng)

    def rejects(self, n_subjects: int, alpha: float) -> bool:
        """The test itself, on so many of the subjects, taken evenly from the groups and strata."""
        design, firsts = self.design, np.unique(self.subjects, return_index=True)[1]
        kinds = np.array([design.strata, self.design.codes])[:, firsts] * ~self.design.within_subject[firsts]
        ordered = np.lexsort([self.rng.random(len(firsts)), *kinds])
        places = (np.arange(n_subjects) + self.rng.random()) * len(ordered) / n_subjects
        part = design.subset(np.isin(self.subjects, ordered[places.astype(int)]))
        if not part.testable:
            return False
        settings = self.study.settings | {"n_permutations": math.ceil(10 / alpha) - 1}
        return replace(self.study, design=part, settings=settings).pvalue <= alpha

    @property
    def _least(self) -> float:
        return max(_DEEPEST, math.exp(-self.log_labellings(self.n_subjects)))

    def _of_draws(self, draws: np.ndarray) -> np.ndarray:
        return self._statistic[0](self.design.contrasts(draws))

    @cached_property
    def _strata(self) -> list[tuple[np.ndarray, bool]]:
        inside = (self.design.strata == stratum for stratum in np.unique(self.design.strata))
        return [
            (np.unique(self.design.codes[own], return_counts=True)[1], self.design.within_subject[own].all())
            for own in inside
        ]

    @cached_property
    def _statistic(self) -> tuple[Any, float]:
        """The statistic as a function of contrasts, and its observed value."""
        draws = self.design.relabellings(_RELABELLINGS - 1, self.rng).draws
        statistic = self.study.fixed_statistic(draws)
        return statistic, float(statistic(self.design.contrasts(draws[:1]))[0])


@dataclass(frozen=True, eq=False)
class _Curve:
    """The power of an F test whose critical value comes from as few relabellings as the design allows."""

    cohort: _Cohort
    alpha: float

    @cached_property
    def least(self) -> int:
        return next(n for n in count(3) if self._labellings(n) * self.alpha >= 1)

    def freedoms(self, sizes: Any) -> tuple[int, Any]:
        design = self.cohort.design
        return _FREEDOM * design.rank, np.maximum(
            design.freedom * sizes / self.cohort.n_subjects - design.rank, 1
        )

    def __call__(self, sizes: Any, strengths: Any) -> np.ndarray:
        labellings = np.vectorize(self._labellings)(sizes)[..., None]
        ranks, freedoms = (
            np.maximum(np.floor(self.alpha * labellings), 1),
            self.freedoms(np.expand_dims(sizes, -1)),
        )
        levels = special.betaincinv(ranks, np.maximum(labellings - ranks, 1), [1 / 6, 1 / 2, 5 / 6])
        noncentralities = np.clip(np.multiply(sizes, strengths), 1e-9, _MOST_NONCENTRALITY / 10)[..., None]
        return stats.ncf.sf(_f_beyond(levels, *freedoms), *freedoms, noncentralities).mean(axis=-1)

    def _labellings(self, size: float) -> float:
        return round(math.exp(min(self.cohort.log_labellings(size), math.log(1000 / self.alpha))))


def _f_beyond(chance: Any, first: int, second: Any) -> Any:
    """The value that an F statistic exceeds with this chance, accurate where the chance is tiny."""
    return second / first * (1 / special.betaincinv(second / 2, first / 2, chance) - 1)
