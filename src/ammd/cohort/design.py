"""What is permuted, within what, and what is regressed out. Nothing here sees a cell."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ammd.cohort.labels import Labels
from ammd.cohort.strata import make_tiers
from ammd.errors import InputError

_LEAST_KEPT = 0.5  # of the information; strata that keep less give way to regression
_TINY = 1e-9


class Unit(NamedTuple):
    """What one label is attached to: a whole subject, or one sample of a subject whose label varies."""

    stratum: tuple[object, ...]
    samples: list[list[int]]  # for each batch that it lies in


@dataclass(frozen=True, eq=False)
class Design:
    """U units, which are exchangeable within their strata. Units that can inform nothing are left out."""

    members: list[list[int]]  # the samples that each unit averages
    strata: np.ndarray  # (U,)
    precisions: np.ndarray  # (U,): a weight, which is constant within a stratum
    outcome: np.ndarray  # (K, q)
    nuisance: np.ndarray  # (K, c): what is regressed out
    cells_used: np.ndarray  # (K,)
    pool_limits: np.ndarray  # (K,): how many cells each sample may give to the fit of the kernel
    stratified: tuple[str, ...]
    regressed: tuple[str, ...]

    def average(self, values: np.ndarray) -> np.ndarray:
        """From one row for each sample to one for each unit."""
        sizes = np.array([len(samples) for samples in self.members])
        sums = np.add.reduceat(values[np.concatenate(self.members)], np.cumsum(sizes) - sizes)
        return sums / sizes[:, None]

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Each unit's weighted departure from the mean of its stratum."""
        means, sizes = self.average(values), np.bincount(self.strata)
        centres = np.add.reduceat(means, np.cumsum(sizes) - sizes) / sizes[:, None]
        return (means - centres[self.strata]) * np.sqrt(self.precisions)[:, None]

    def residuals(self, values: np.ndarray) -> np.ndarray:
        """`centred`, less what the covariates explain."""
        centred = self.centred(values)
        return centred - self.nuisance_basis @ (self.nuisance_basis.T @ centred)

    @cached_property
    def nuisance_basis(self) -> np.ndarray:
        return _basis(self.centred(self.nuisance))

    @cached_property
    def rank(self) -> int:
        """How many contrasts of the outcome can be tested."""
        return _basis(self.residuals(self.outcome)).shape[1] if self.members else 0

    @property
    def freedom(self) -> int:
        """The degrees of freedom that the strata and covariates leave."""
        return len(self.strata) - self.strata.max() - 1 - self.nuisance_basis.shape[1] if self.members else 0

    @property
    def information(self) -> float:
        return float(np.square(self.residuals(self.outcome)).sum()) if self.members else 0.0

    def comparable(self) -> np.ndarray:
        """Whether each group can be set against some other."""
        if not self.members:
            return np.zeros(self.outcome.shape[1], bool)
        return np.square(self.residuals(self.outcome)).sum(axis=0) > _TINY

    def slopes(self, values: np.ndarray, case: int) -> np.ndarray:
        """The case group less the rest, or the change over one s.d. of an outcome, adjusted."""
        contrast = self.residuals(self.outcome[:, [case]])[:, 0]
        return contrast @ self.centred(values) / (contrast @ contrast)

    def contrasts(self, orders: np.ndarray) -> np.ndarray:
        """An orthonormal basis of each relabelled outcome's residuals, with shape (orders, rank, U)."""
        relabelled = self._outcome_basis[:, orders].transpose(1, 0, 2)
        return self._adjusted(relabelled) if self.nuisance_basis.size else relabelled

    def signs(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A row of ones, and then random signs. The two units of a pair mirror each other, and share one."""
        signs = rng.choice(np.array([-1, 1], np.int8), (count, len(self.strata)))
        signs[0], sizes = 1, np.bincount(self.strata)
        firsts = (np.cumsum(sizes) - sizes)[sizes == 2]
        signs[:, firsts + 1] = signs[:, firsts]
        return signs

    def flipped(self, signs: np.ndarray) -> np.ndarray:
        """Like `contrasts`, for the observed outcome's residuals times each row of signs."""
        values, sizes = _basis(self.residuals(self.outcome)).T * signs[:, None], np.bincount(self.strata)
        centres = np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=2) / sizes
        return self._adjusted(values - centres[..., self.strata])

    def _adjusted(self, relabelled: np.ndarray) -> np.ndarray:
        relabelled = relabelled - relabelled @ self.nuisance_basis @ self.nuisance_basis.T
        squares, turns = np.linalg.eigh(relabelled @ relabelled.mT)
        return turns.mT @ relabelled / np.sqrt(np.where(squares > _TINY, squares, np.inf))[:, :, None]

    @cached_property
    def _outcome_basis(self) -> np.ndarray:
        return _basis(self.centred(self.outcome)).T


def choose_adjustment(labels: Labels) -> tuple[str, ...]:
    """Which of the batch and the discrete covariates are strata; the rest are regressed out.

    Strata are exact, so they are preferred unless they are too fine to leave much to permute.
    """
    factors, same = tuple(_factors(labels)), np.ones(len(labels.subjects), int)
    if not factors and not labels.quantities:
        return ()
    loosest = plan(labels, (), same)
    if loosest.rank == 0:
        _refuse_confounding(labels)
    for kept in range(len(factors), 0, -1):
        if plan(labels, factors[:kept], same).information >= _LEAST_KEPT * loosest.information:
            return factors[:kept]
    return ()


def plan(labels: Labels, stratified: tuple[str, ...], counts: np.ndarray) -> Design:
    """The design for samples with these numbers of cells."""
    factors, outcome = _factors(labels), labels.outcome()
    units = _units(labels, [factors[name] for name in stratified], counts)
    strata = defaultdict(list)
    for index, unit in enumerate(units):
        strata[unit.stratum].append(index)
    table = np.zeros((len(units), max(min(map(len, unit.samples)) for unit in units)), int)
    for row, unit in zip(table, units, strict=True):
        least = [min(counts[list(samples)]) for samples in zip(*unit.samples, strict=False)]
        row[: len(least)] = least
    outcomes = outcome[[unit.samples[0][0] for unit in units]]
    tiers = make_tiers([np.array(indices) for indices in strata.values()], table, outcomes)
    tiers = [tier for tier in tiers if np.ptp(outcomes[tier.units], axis=0).any()]

    members, cells_used, pool_limits = [], np.zeros_like(counts), counts.copy()
    for tier in tiers:
        for unit in (units[index] for index in tier.units):
            members.append([sample for samples in unit.samples for sample in samples[: tier.n_samples]])
            pool_limits[[sample for samples in unit.samples for sample in samples]] = 0
            cells_used[members[-1]] = pool_limits[members[-1]] = tier.n_cells
    sizes = [len(tier.units) for tier in tiers]
    dummies = {name: np.eye(v.max() + 1)[v] for name, v in factors.items() if name not in stratified}
    spare = len(members) - len(tiers)
    curves = {
        name: _curve(values, spare / len(labels.quantities)) for name, values in labels.quantities.items()
    }
    return Design(
        members,
        np.repeat(np.arange(len(tiers)), sizes),
        np.repeat([tier.precision for tier in tiers], sizes),
        outcome,
        np.hstack([np.empty((len(counts), 0)), *dummies.values(), *curves.values()]),
        cells_used,
        pool_limits,
        stratified,
        (*dummies, *curves),
    )


def _factors(labels: Labels) -> dict[str, np.ndarray]:
    batch = {} if labels.batches is None else {"the batch": labels.batches}
    return batch | {repr(name): codes for name, codes in labels.categories.items()}


def _units(labels: Labels, factors: list[np.ndarray], counts: np.ndarray) -> list[Unit]:
    assert labels.groups is not None
    places = list(zip(*(codes.tolist() for codes in factors), strict=True)) or [()] * len(counts)
    subjects, units = defaultdict(list), []
    for sample in np.argsort(-counts, kind="stable").tolist():
        subjects[labels.subjects[sample]].append(sample)
    for subject, samples in sorted(subjects.items()):
        if len(set(labels.groups[samples])) > 1:
            units += [Unit((subject, places[sample]), [[sample]]) for sample in sorted(samples)]
        else:
            own = sorted({places[sample] for sample in samples})
            units.append(Unit((None, *own), [[s for s in samples if places[s] == place] for place in own]))
    return units


def _curve(values: np.ndarray, freedom: float) -> np.ndarray:
    """Powers of a covariate: affinities are not linear in anything, even where the cells' means are."""
    degree = int(np.clip(np.sqrt(freedom) - 1, 1, 5))
    return ((values - values.mean()) / values.std())[:, None] ** np.arange(1, degree + 1)


def _basis(columns: np.ndarray) -> np.ndarray:
    if not columns.size:
        return columns
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-8]


def _refuse_confounding(labels: Labels) -> None:
    same, factors = np.ones(len(labels.subjects), int), _factors(labels)
    alone = [name for name in factors if plan(labels, (name,), same).information < _TINY]
    names = alone or [*factors, *map(repr, labels.quantities)]
    raise InputError(
        f"The group is confounded with {' and '.join(names)}, which would tell the group of every sample "
        "that could be compared, so a difference could be due to either. "
        "Samples of both groups must share a batch, and overlap in each covariate."
    )
