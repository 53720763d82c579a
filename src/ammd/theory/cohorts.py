"""A cohort's test beyond its relabellings: p-values below the Monte Carlo floor, and the subjects needed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from scipy import special, stats

from ammd.cohort.design.design import Design
from ammd.cohort.study import Study
from ammd.cohort.tails import Tail, log_labellings
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.parallel import single_threaded_blas
from ammd.rows.result import TestResult
from ammd.stats.chisquare import crossing
from ammd.theory.plan import TAILS, Plan, Subsampling, check_goal, finish
from ammd.words import ALPHA

_FREEDOM = 4  # the fused statistic gains power about as an F statistic with this many, for each contrast
_MOST_NONCENTRALITY = 1e4


@single_threaded_blas()
def asymptotic_pvalue(result: TestResult | Study) -> float:
    """An approximate p-value that can fall below the Monte Carlo floor, but not below the design's.

    For samples it is that of the limit law. A cohort has too few subjects for that law to hold far out, so
    its tail is followed through the relabellings themselves, down to 1e-20.

    Examples
    --------
    >>> import ammd
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 2))
    >>> asymptotic_pvalue(ammd.two_sample_test(x, y + 1, rng=0)) < 1e-15
    True
    """
    if isinstance(result, TestResult):
        if result.asymptotic_pvalue is None:
            raise InputError(f"There is no limit law here for method={result.method!r}, which is a baseline.")
        return result.asymptotic_pvalue
    _check_tested(result)
    assert result.asymptotic_pvalue is not None
    return result.asymptotic_pvalue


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
    cohort = _Cohort(study, _check_tested(study), generator(rng))
    assert study.pvalue is not None
    size, curve = cohort.n_subjects, _Curve(cohort, alpha)
    freedoms = curve.freedoms(size)
    # Rotations have no floor, so they tell how strong a difference is even in a tiny pilot.
    observed = _f_beyond(min(Tail.of(study, cohort.rng).rotated(), 0.5), *freedoms)

    def noncentrality(chance: float) -> float:
        def excess(root: float) -> float:
            return stats.ncf.sf(observed, *freedoms, root**2) - chance

        return crossing(excess, 0, _MOST_NONCENTRALITY**0.5, 20) ** 2 if excess(1e-3) < 0 else 0.0

    strengths = np.array([noncentrality(chance) for chance in TAILS]) / size
    plan = Plan(power, alpha, "subjects in all", size, study.pvalue, curve, strengths)
    return finish(plan, lambda: Subsampling(lambda n: cohort.rejects(n, alpha), size, int(0.6 * size)))


def _check_tested(study: Study) -> Design:
    if not isinstance(study, Study):
        raise InputError(f"Expected the result of a test, not a {type(study).__name__}.")
    if study.test is None or study.design is None:
        raise InputError("This study has no group test: it needs groups, with enough subjects in each.")
    return study.design


@dataclass(frozen=True, eq=False)
class _Cohort:
    study: Study
    design: Design
    rng: np.random.Generator

    @cached_property
    def subjects(self) -> np.ndarray:
        """Each unit's subject, numbered from 0."""
        return np.unique(self.design.subjects, return_inverse=True)[1]

    @property
    def n_subjects(self) -> int:
        return int(self.subjects.max()) + 1

    def rejects(self, n_subjects: int, alpha: float) -> bool:
        """The test itself, on so many of the subjects, taken evenly from the groups and strata."""
        design, firsts = self.design, np.unique(self.subjects, return_index=True)[1]
        kinds = np.where(design.within_subject, 0, [design.strata, design.codes])[:, firsts]
        ordered = np.lexsort([self.rng.random(len(firsts)), *kinds])
        places = (np.arange(n_subjects) + self.rng.random()) * len(ordered) / n_subjects
        part = design.subset(np.isin(self.subjects, ordered[places.astype(int)]))
        if not part.testable:
            return False
        settings = self.study.settings | {"n_permutations": math.ceil(10 / alpha) - 1}
        pvalue = replace(self.study, design=part, settings=settings).pvalue
        return pvalue is not None and pvalue <= alpha


@dataclass(frozen=True, eq=False)
class _Curve:
    """The power of an F test whose critical value comes from as few relabellings as the design allows."""

    cohort: _Cohort
    alpha: float

    @cached_property
    def least(self) -> int:
        return next(n for n in count(3) if self._labellings(n) * self.alpha >= 1)

    def freedoms(self, sizes: float | np.ndarray) -> tuple[int, np.ndarray]:
        design = self.cohort.design
        return _FREEDOM * design.rank, np.maximum(
            design.freedom * sizes / self.cohort.n_subjects - design.rank, 1
        )

    def __call__(self, sizes: float | np.ndarray, strengths: float | np.ndarray) -> np.ndarray:
        labellings = np.vectorize(self._labellings)(sizes)[..., None]
        ranks, freedoms = (
            np.maximum(np.floor(self.alpha * labellings), 1),
            self.freedoms(np.expand_dims(sizes, -1)),
        )
        levels = special.betaincinv(ranks, np.maximum(labellings - ranks, 1), [1 / 6, 1 / 2, 5 / 6])
        noncentralities = np.clip(np.multiply(sizes, strengths), 1e-9, _MOST_NONCENTRALITY / 10)[..., None]
        return stats.ncf.sf(_f_beyond(levels, *freedoms), *freedoms, noncentralities).mean(axis=-1)

    def _labellings(self, size: float) -> float:
        growth = size / self.cohort.n_subjects
        return round(math.exp(min(log_labellings(self.cohort.design, growth), math.log(1000 / self.alpha))))


def _f_beyond(chance: float | np.ndarray, first: int, second: np.ndarray) -> np.ndarray:
    """The value that an F statistic exceeds with this chance, accurate where the chance is tiny."""
    return second / first * (1 / special.betaincinv(second / 2, first / 2, chance) - 1)
