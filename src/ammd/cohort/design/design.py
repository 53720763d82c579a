"""What is permuted, within what, and what is regressed out. Nothing here sees a cell.

Methods take `values` with a row for each of the K samples and a column for each feature.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from ammd.cohort.design.studentise import Statistic, sandwich_weights
from ammd.cohort.design.survival import Survival, hazard_ratios
from ammd.parallel import thread_map
from ammd.stats.permutation import Relabellings, flip_signs, relabel

DesignKind = Literal["groups", "outcome", "trend", "interaction", "survival"]

_TINY = 1e-9
_FEWEST_FOR_SPREAD = 3  # units in a group
_BATCH_VALUES = 2_000_000  # in the contrasts of one batch of relabellings
_BLOCK_VALUES, _FEWEST_FEATURES = 1 << 16, 64  # in a block whose residuals are worked out in the cache


class Effects(NamedTuple):
    """One value for each feature, adjusted for subjects, batches and covariates."""

    estimate: np.ndarray  # the case less the rest, the change over one s.d., or a difference of changes
    error: np.ndarray  # its standard error, which allows for unequal spread
    freedom: np.ndarray
    case: np.ndarray  # the mean level on each side; they differ by `estimate`
    rest: np.ndarray

    def interval(self, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        margin = special.stdtrit(self.freedom, (1 + confidence) / 2) * self.error
        return self.estimate - margin, self.estimate + margin


@dataclass(frozen=True, eq=False)
class Design:
    """U units, which are exchangeable within their strata. Units that can inform nothing are left out.

    A unit's responses are sums of its samples' values times their loadings: their mean, or else the
    subject's own changes, such as its slope in time. Where the question is whether those changes are 0 on
    average, there is no label to permute, and their signs are flipped instead.
    """

    kind: DesignKind
    members: list[list[int]]  # each unit's samples
    subjects: np.ndarray  # (U,)
    strata: np.ndarray  # (U,): ascending from 0
    precisions: np.ndarray  # (U,): weights from 0 to 1
    loadings: np.ndarray  # (K, responses): effects are reported for the first
    outcome: np.ndarray  # (K, q)
    nuisance: np.ndarray  # (K, c): what is regressed out, as the mean over each unit's samples
    cells_used: np.ndarray  # (K,)
    pool_limits: np.ndarray  # (K,): how many cells each sample may give to the fit of the kernel
    stratified: tuple[str, ...] = ()
    regressed: tuple[str, ...] = ()
    of_changes: bool = False  # whether the responses are changes within subjects
    flips_signs: bool = False
    alike: bool = True  # False where exchanged subjects were sampled at different times
    survival: Survival | None = None

    @cached_property
    def rank(self) -> int:
        """How many contrasts of the outcome can be tested."""
        return self._outcome_basis.shape[1] if self.members else 0

    @cached_property
    def freedom(self) -> int:
        """The degrees of freedom that the strata and covariates leave to one response."""
        if not self.members:
            return 0
        n_means = 0 if self.flips_signs else len(self._starts)
        return len(self.members) - n_means - self.nuisance_basis.shape[1]

    @property
    def testable(self) -> bool:
        return self.freedom > self.rank > 0

    @property
    def exact(self) -> bool:
        return self.alike and not self.nuisance_basis.size

    @property
    def information(self) -> float:
        return float(np.square(self._outcome_residuals).sum()) if self.members else 0.0

    @cached_property
    def codes(self) -> np.ndarray:
        """A number for each unit, the same where the outcome is."""
        return np.unique(self._unit_outcomes.round(9), axis=0, return_inverse=True)[1].ravel()

    @cached_property
    def noise(self) -> float:
        """The part of `variances` that is due to drawing cells, for a feature of variance 1 among cells."""
        own = np.square(self.loadings).mean(axis=1) / np.maximum(self.cells_used, 1)
        return float(np.mean(self._sums(own[:, None])[:, 0] * self.precisions))

    def comparable(self) -> np.ndarray:
        """Whether each group can be set against some other."""
        if not self.members:
            return np.zeros(self.outcome.shape[1], bool)
        return np.square(self._outcome_residuals).sum(axis=0) > _TINY

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean over each unit's samples."""
        return self._sums(values) / self._sizes[:, None]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """The weighted responses, less what the strata and covariates explain: (responses * U, features)."""
        return self._residuals(values).reshape(-1, values.shape[1])

    def variances(self, values: np.ndarray) -> np.ndarray:
        """The variance of each feature's residuals under the null hypothesis."""
        return np.square(self.residuals(values)).sum(axis=0) / (self.freedom * self.loadings.shape[1])

    def relabellings(self, n_permutations: int, rng: np.random.Generator) -> Relabellings:
        """Orders of the units, or their signs. `contrasts` takes either."""
        if self.flips_signs:
            drawn = flip_signs(len(self.members), n_permutations=n_permutations, rng=rng)
        else:
            drawn = relabel(self.codes, self.strata, n_permutations=n_permutations, rng=rng)
        fitting = _BATCH_VALUES // (self.rank * len(self.members))
        return replace(drawn, batch_size=max(1, min(drawn.batch_size, fitting)))

    def contrasts(self, draws: np.ndarray) -> np.ndarray:
        """An orthonormal basis of each relabelled outcome's residuals, with shape (draws, rank, U)."""
        if self.flips_signs:
            relabelled = self._outcome_basis.T * draws[:, None]
        elif self.nuisance_basis.size or self._precision_varies:
            outcomes = self._unit_outcomes @ self._outcome_directions
            relabelled = self._centre(outcomes[draws]).mT
        else:
            return self._outcome_basis.T[:, draws].transpose(1, 0, 2)
        relabelled = relabelled - relabelled @ self.nuisance_basis @ self.nuisance_basis.T
        squares, turns = np.linalg.eigh(relabelled @ relabelled.mT)
        return turns.mT @ relabelled / np.sqrt(np.where(squares > _TINY, squares, np.inf))[:, :, None]

    def smallest_pvalue(self, relabellings: Relabellings) -> float:
        """The share of relabellings that only rename the groups, and so always tie with the observed one."""
        likeness = relabellings.evaluate(
            lambda draws: np.square(self.contrasts(draws) @ self._outcome_basis).sum(axis=(1, 2))
        )
        return float(np.mean(likeness > likeness[0] - _TINY))

    def statistic(
        self,
        values: np.ndarray,
        *,
        floor: float | np.ndarray = 0.0,
        prior: float | np.ndarray = 0.0,
        prior_freedom: float = 0.0,
        robust: bool = True,
        like: Statistic | None = None,
    ) -> Statistic:
        """A function from `contrasts` to each feature's |t|, or to the root of its F for several contrasts.

        The variance is shrunk toward `prior` and kept above `floor`, which are in the units of `variances`.
        Without `robust` it is pooled: that tests for any difference, and not for one of the means.
        With it, the features lend each other their spread, or else borrow that of the statistic `like`.
        """
        leverages = self._leverages if robust else None
        freedom = self.freedom - self.rank
        subjects = self.subjects if self.rank > 1 and self.within_subject.any() else None
        residuals = self._residuals(values)
        return Statistic(residuals, freedom, leverages, floor, prior, prior_freedom, like, subjects)

    def slopes(self, values: np.ndarray, case: int) -> np.ndarray:
        """The estimates of `effects` alone."""
        contrast = self._outcome_residuals[:, case]
        responses = self._sums(values * self.loadings[:, :1])
        # The contrast is orthogonal to the strata and the covariates, so the responses need no adjusting.
        return (contrast * np.sqrt(self.precisions)) @ responses / (contrast @ contrast)

    def effects(self, values: np.ndarray, case: int, *, floor: float | np.ndarray = 0.0) -> Effects:
        """How far each feature differs between the two sides, and how surely. `floor` is `statistic`'s."""
        contrast, basis = self._outcome_residuals[:, case], self._outcome_basis
        size, residuals = contrast @ contrast, self._residuals(values)[0]
        estimate = contrast @ residuals / size
        squares = np.square(residuals - basis @ (basis.T @ residuals))
        freedom = max(self.freedom - self.rank, 1)
        others = np.square(basis).sum(axis=1) - np.square(contrast) / size
        weights = sandwich_weights(contrast[None, None] / np.sqrt(size), self._leverages + others)[0]
        pooled = np.maximum(squares.sum(axis=0) / freedom, floor) + _TINY**4
        variance = np.maximum(weights @ squares, pooled)
        level = np.average(self.average(values), axis=0, weights=self.precisions)
        share = 0.5
        if self.kind == "groups":
            share = float(np.average(self._unit_outcomes[:, case], weights=self.precisions))
        return Effects(
            estimate,
            np.sqrt(variance / size),
            np.maximum(freedom * pooled / variance, 1),
            level + (1 - share) * estimate,
            level - share * estimate,
        )

    def effect_size(self, values: np.ndarray) -> float:
        """The share of the features' variation between units that the outcome explains, beyond chance."""
        residuals, chance = self._residuals(values), self.rank / self.freedom
        share = np.square(self._outcome_basis.T @ residuals).sum() / (np.square(residuals).sum() + _TINY**3)
        return float(np.clip((share - chance) / (1 - chance), 0, 1))

    def hazard_ratios(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cox's ratio for one unit of each feature, with the two ends of its 95% interval."""
        assert self.survival is not None
        firsts = [samples[0] for samples in self.members]
        return hazard_ratios(self.average(values), Survival(*(part[firsts] for part in self.survival)))

    def spread_statistic(self, values: np.ndarray, *, floor: float | np.ndarray = 0.0) -> Statistic | None:
        """Like `statistic`, for Brown and Forsythe's test that the groups' subjects vary equally.

        None unless there are groups of independent subjects, with a few in each.
        """
        if not self._has_spreads:
            return None
        deviations = self._adjust(self._centre(np.abs(self._deviations(values))))
        return Statistic(deviations[None], self.freedom - self.rank, None, floor)

    def spread_ratios(self, values: np.ndarray, case: int) -> np.ndarray:
        """The standard deviation among the case group's subjects, over that within the other groups."""
        deviations, inside = self._deviations(values), self._unit_outcomes[:, case] > 0
        for code in np.unique(self.codes):
            deviations[self.codes == code] -= deviations[self.codes == code].mean(axis=0)
        case_variance, rest_variance = (
            np.square(deviations[side]).sum(axis=0) / (side.sum() - len(set(self.codes[side])))
            for side in (inside, ~inside)
        )
        return np.sqrt((case_variance + _TINY**2) / (rest_variance + _TINY**2))

    def subset(self, kept: np.ndarray) -> Design:
        """The design of the units that a mask keeps."""
        units = np.flatnonzero(kept)
        return self._of_units(units, self.strata[units], self.subjects[units])

    def resample(self, rng: np.random.Generator) -> Design:
        """A bootstrap of the subjects, which keeps the size of each group in each stratum."""
        chosen = [
            kind[index]
            for kind in self._kinds_of_subject
            for index in rng.integers(len(kind), size=len(kind))
        ]
        units = np.concatenate(chosen)
        subjects = np.repeat(np.arange(len(chosen)), [len(own) for own in chosen])
        # Two copies of a subject that is its own stratum must not share it.
        copies = np.where(self.within_subject[units], subjects + 1, 0)
        return self._of_units(units, self.strata[units] + copies * len(self.strata), subjects)

    def resampled_effects(
        self, values: np.ndarray, case: int, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The `slopes` of `count` bootstraps of the subjects. One that leaves nothing to compare gives 0."""
        slopes = np.zeros((count, values.shape[1]))
        for row in slopes:
            if (drawn := self.resample(rng)).comparable()[case]:
                row[:] = drawn.slopes(values, case)
        return slopes

    @cached_property
    def within_subject(self) -> np.ndarray:
        """Whether each unit is relabelled within its own subject."""
        return np.bincount(self.subjects)[self.subjects] > 1

    @cached_property
    def nuisance_basis(self) -> np.ndarray:
        """Orthonormal columns, with a row for each unit."""
        if not self.nuisance.size:
            return np.empty((len(self.members), 0))
        return orthonormal(self._centre(self.average(self.nuisance)))

    def _of_units(self, units: np.ndarray, strata: np.ndarray, subjects: np.ndarray) -> Design:
        order = np.argsort(strata, kind="stable")
        return replace(
            self,
            members=[self.members[unit] for unit in units[order]],
            subjects=subjects[order],
            strata=np.unique(strata[order], return_inverse=True)[1],
            precisions=self.precisions[units[order]],
        )

    @cached_property
    def _kinds_of_subject(self) -> list[list[np.ndarray]]:
        """The units of each subject, gathered by which subjects may stand in for each other."""
        kinds: dict[tuple[int, ...], list[np.ndarray]] = {}
        by_label = self.kind in ("groups", "interaction")
        for subject in np.unique(self.subjects):
            units = np.flatnonzero(self.subjects == subject)
            kind = () if len(units) > 1 else (self.strata[units[0]], self.codes[units[0]] if by_label else 0)
            kinds.setdefault(kind, []).append(units)
        return list(kinds.values())

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([len(samples) for samples in self.members])

    @cached_property
    def _samples(self) -> np.ndarray:
        return np.array([sample for samples in self.members for sample in samples])

    @cached_property
    def _starts(self) -> np.ndarray:
        """The first unit of each stratum."""
        return np.flatnonzero(np.diff(self.strata, prepend=-1))

    @cached_property
    def _stratum_shares(self) -> np.ndarray:
        return self.precisions / np.bincount(self.strata, self.precisions)[self.strata]

    @cached_property
    def _precision_varies(self) -> bool:
        return bool((self.precisions != self.precisions[self._starts][self.strata]).any())

    @cached_property
    def _leverages(self) -> np.ndarray:
        of_means = 0 if self.flips_signs else self._stratum_shares
        return of_means + np.square(self.nuisance_basis).sum(axis=1)

    @cached_property
    def _unit_outcomes(self) -> np.ndarray:
        return self.average(self.outcome)

    @cached_property
    def _outcome_residuals(self) -> np.ndarray:
        return self._adjust(self._centre(self._unit_outcomes))

    @cached_property
    def _outcome_basis(self) -> np.ndarray:
        return orthonormal(self._outcome_residuals)

    @cached_property
    def _outcome_directions(self) -> np.ndarray:
        """The mixtures of the outcome's columns that can be tested."""
        return np.linalg.pinv(self._outcome_residuals, rtol=1e-8) @ self._outcome_basis

    @property
    def _has_spreads(self) -> bool:
        if self.kind != "groups" or self.within_subject.any():
            return False
        return bool(np.bincount(self.codes).min() >= _FEWEST_FOR_SPREAD)

    def _deviations(self, values: np.ndarray) -> np.ndarray:
        """Each unit's residual under the full model, from the median of its group."""
        residuals, basis = self._residuals(values)[0], self._outcome_basis
        residuals -= basis @ (basis.T @ residuals)
        for code in np.unique(self.codes):
            residuals[self.codes == code] -= np.median(residuals[self.codes == code], axis=0)
        return residuals / np.sqrt(self.precisions)[:, None]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        if len(self._samples) == len(self.members):
            return values[self._samples]
        return np.add.reduceat(values[self._samples], np.cumsum(self._sizes) - self._sizes)

    def _residuals(self, values: np.ndarray) -> np.ndarray:
        """Worked out in double precision, a block of features at a time, and kept in that of the values."""
        shape = self.loadings.shape[1], len(self.members), values.shape[1]
        residuals = np.empty(shape, np.float32 if values.dtype == np.float32 else float)
        step = max(_FEWEST_FEATURES, _BLOCK_VALUES // len(values))

        def fill(start: int) -> None:
            block = values[:, start : start + step]
            for out, loadings in zip(residuals, self.loadings.T, strict=True):
                responses = self._sums(block * loadings[:, None])
                out[:, start : start + step] = self._adjust(self._centre(responses))

        thread_map(fill, range(0, values.shape[1], step))
        return residuals

    def _centre(self, rows: np.ndarray) -> np.ndarray:
        """Each unit's weighted departure from the mean of its stratum. Units are on the last axis but one."""
        if self.flips_signs:
            return rows * np.sqrt(self.precisions)[:, None]
        if len(self._starts) == 1:  # a product is many times as fast as `reduceat`
            centred = rows - self._stratum_shares[None] @ rows
        else:
            means = np.add.reduceat(rows * self._stratum_shares[:, None], self._starts, axis=-2)
            centred = rows - means[..., self.strata, :]
        centred *= np.sqrt(self.precisions)[:, None]
        return centred

    def _adjust(self, centred: np.ndarray) -> np.ndarray:
        if not self.nuisance_basis.size:
            return centred
        return centred - self.nuisance_basis @ (self.nuisance_basis.T @ centred)


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of what the columns span, which are of order 1."""
    if not columns.size:
        return columns
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-8]
