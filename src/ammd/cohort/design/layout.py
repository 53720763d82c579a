"""From the labels and the numbers of cells to a design: its units, its strata and its regression."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ammd.cohort.design.design import Design, DesignKind, orthonormal
from ammd.cohort.design.labels import Factor, Labels
from ammd.cohort.design.strata import CountStratum, make_strata, precision
from ammd.cohort.design.survival import Survival, martingale_residuals
from ammd.errors import InputError

_LEAST_KEPT = 0.5  # of the information; strata that keep less give way to regression
_TINY = 1e-9


class Unit(NamedTuple):
    """What one label is attached to: a whole subject, or those of its samples that have that label."""

    subject: int
    stratum: tuple[Hashable, ...]
    samples: list[list[int]]  # for each batch that it lies in, largest first


def choose_adjustment(labels: Labels) -> tuple[str, ...]:
    """Which of the batch and the discrete covariates are strata; the rest are regressed out.

    Strata are exact, so they are preferred unless they are too fine to leave much to permute.
    """
    factors, same = tuple(_discrete_covariates(labels)), np.ones(len(labels.subjects), int)
    if not factors and not labels.quantities and not labels.terms:
        return ()
    loosest = lay_out(labels, (), same)
    if loosest.rank == 0:
        _refuse_confounding(labels)
    for kept in range(0 if loosest.flips_signs else len(factors), 0, -1):
        if lay_out(labels, factors[:kept], same).information >= _LEAST_KEPT * loosest.information:
            return factors[:kept]
    return ()


def lay_out(
    labels: Labels, stratified: tuple[str, ...], counts: np.ndarray, *, fixed: bool = False
) -> Design:
    """The design for samples with these numbers of cells.

    With `fixed`, the clouds are already embedded at these counts, so only equal ones can be exchanged.
    """
    tested, discrete = labels.tested & (counts > 0), _discrete_covariates(labels)
    subjects = labels.subjects
    if len(set(subjects[tested])) == 1:
        subjects = np.arange(len(subjects))  # the result holds for this subject alone
    places = list(zip(*(discrete[name].tolist() for name in stratified), strict=True)) or [()] * len(counts)
    samples_of: dict[int, list[int]] = {subject: [] for subject in np.unique(subjects[tested]).tolist()}
    for sample in np.argsort(-counts, kind="stable").tolist():
        if tested[sample]:
            samples_of[int(subjects[sample])].append(sample)

    factors = [labels.factor, *labels.modifiers]
    may_change = bool(labels.modifiers) or not (labels.levels or labels.events is not None)
    inside = [may_change and factor.among(tested).varies_within(subjects) for factor in factors]
    if any(inside):
        design = _of_changes(labels, inside, samples_of, places, counts, fixed)
    else:
        design = _of_levels(labels, samples_of, places, counts, fixed)
    if not design.members:
        return design

    dummies = {name: np.eye(v.max() + 1)[v] for name, v in discrete.items() if name not in stratified}
    spare = design.freedom / max(len(labels.quantities), 1)
    curves = {repr(name): _curve(values, spare) for name, values in labels.quantities.items()}
    regressed = dummies | curves | {repr(name): columns for name, columns in labels.terms.items()}
    if design.of_changes:
        regressed = {name: _changes_in(columns, design) for name, columns in regressed.items()}
        regressed = {name: columns for name, columns in regressed.items() if np.abs(columns).max() > _TINY}
    between = [factor for factor, varies in zip(factors, inside, strict=True) if not varies]
    if len(between) > 1:
        regressed["the main effects"] = _lower_terms([factor.columns() for factor in between])
    design = replace(
        design,
        nuisance=np.hstack([design.nuisance, *regressed.values()]),
        stratified=stratified,
        regressed=tuple(regressed),
    )
    if labels.events is not None:
        linear = [*(columns[:, 1:] for columns in dummies.values()), *(c[:, :1] for c in curves.values())]
        design = _with_survival(design, labels, [*linear, *labels.terms.values()], places)
    return design


def _of_levels(
    labels: Labels,
    samples_of: dict[int, list[int]],
    places: Sequence[tuple[int, ...]],
    counts: np.ndarray,
    fixed: bool,
) -> Design:
    """Each unit's response is the mean of its samples."""
    assert labels.groups is not None
    kind: DesignKind = "groups" if labels.levels else "outcome"
    outcome, units = labels.outcome(), []
    if labels.modifiers:
        kind, outcome = "interaction", _interaction([labels.factor, *labels.modifiers])
    elif labels.events is not None:
        _refuse_changing_survival(labels, samples_of)
        kind, outcome = "survival", martingale_residuals(np.nan_to_num(labels.groups), labels.events)[:, None]
    for subject, samples in samples_of.items():
        keys = [(places[sample], labels.groups[sample]) for sample in samples]
        paired = kind == "groups" and len({group for _, group in keys}) > 1
        parts = defaultdict(list)
        for sample, key in zip(samples, keys, strict=True):
            parts[key if paired else key[0]].append(sample)
        if paired:
            units += [Unit(subject, (subject, key[0]), [parts[key]]) for key in sorted(parts)]
        else:
            units.append(Unit(subject, (None, *sorted(parts)), [parts[key] for key in sorted(parts)]))

    table = np.zeros((len(units), max((min(map(len, unit.samples)) for unit in units), default=1)), int)
    for row, unit in zip(table, units, strict=True):
        least = [min(counts[list(samples)]) for samples in zip(*unit.samples, strict=False)]
        row[: len(least)] = least
    members, subjects, strata, precisions = [], [], [], []
    cells_used, pool_limits, loadings = np.zeros_like(counts), counts.copy(), np.zeros((len(counts), 1))
    for number, stratum in enumerate(_count_strata(units, table, outcome, fixed)):
        for unit in (units[index] for index in stratum.units):
            used = [sample for samples in unit.samples for sample in samples[: stratum.n_samples]]
            pool_limits[[sample for samples in unit.samples for sample in samples]] = 0
            cells_used[used] = pool_limits[used] = stratum.n_cells
            loadings[used] = 1 / len(used)
            members.append(used)
            subjects.append(unit.subject)
            strata.append(number)
            precisions.append(stratum.precision)
    return Design(
        kind,
        members,
        np.array(subjects, int),
        np.array(strata, int),
        np.array(precisions),
        loadings,
        outcome,
        np.empty((len(counts), 0)),
        cells_used,
        pool_limits,
    )


def _of_changes(
    labels: Labels,
    inside: list[bool],
    samples_of: dict[int, list[int]],
    places: Sequence[tuple[int, ...]],
    counts: np.ndarray,
    fixed: bool,
) -> Design:
    """Each subject's responses are its own regression coefficients on the factors that vary within it."""
    factors = [labels.factor, *labels.modifiers]
    between = [factor for factor, varies in zip(factors, inside, strict=True) if not varies]
    within = [
        _contrasts(factor, labels.choose_case() if index == 0 else None)
        for index, factor in enumerate(factors)
        if inside[index]
    ]
    changing, lower = reduce(products, within), _lower_terms(within)
    units, loadings = [], np.zeros_like(changing)
    for subject, samples in samples_of.items():
        samples = sorted(samples, key=lambda sample: changing[sample].tolist())
        basis = orthonormal(lower[samples])
        own = changing[samples] - basis @ (basis.T @ changing[samples])
        if orthonormal(own).shape[1] == changing.shape[1]:
            loadings[samples] = np.linalg.pinv(own).T
            # A batch that changes between visits is in the response, so subjects must share its course.
            route = tuple(places[sample] for sample in samples)
            units.append(Unit(subject, route if len(set(route)) > 1 else route[:1], [samples]))

    # A subject's samples give equally many cells, so that what a small count does to a feature cancels.
    table = np.array([counts[unit.samples[0]].min() for unit in units], int)[:, None]
    if between:
        outcome = between[0].columns() if len(between) == 1 else _interaction(between)
        found = _count_strata(units, table, outcome, fixed)
        kept = [(units[i], number, part.n_cells) for number, part in enumerate(found) for i in part.units]
    else:
        outcome = np.ones((len(counts), max(len(labels.levels), 1)))
        kept = [(unit, 0, int(n_cells)) for unit, n_cells in zip(units, table[:, 0], strict=True)]
    members, cells_used, patterns = [unit.samples[0] for unit, *_ in kept], np.zeros_like(counts), set()
    for samples, (_, stratum, n_cells) in zip(members, kept, strict=True):
        cells_used[samples] = n_cells
        patterns.add((stratum, *loadings[samples].round(9).ravel()))
    strata = np.array([stratum for _, stratum, _ in kept], int)
    # A slope through visits that lie close together is mostly noise.
    noises = np.array([np.square(loadings[samples]).sum() for samples in members])
    weights = np.minimum(np.median(noises) / noises, 1).round(9) if members else noises
    return Design(
        "interaction" if labels.modifiers else "trend",
        members,
        np.array([unit.subject for unit, *_ in kept], int),
        strata,
        weights * precision(np.array([n_cells for *_, n_cells in kept]), 1),
        loadings,
        outcome,
        np.empty((len(counts), 0)),
        cells_used,
        np.where(cells_used > 0, cells_used, counts),
        of_changes=True,
        flips_signs=not between,
        alike=not between or len(patterns) == len(set(strata)),
    )


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each column of the right times each of the left, whose position changes fastest."""
    return (right[:, :, None] * left[:, None, :]).reshape(len(left), -1)


def _interaction(factors: Sequence[Factor]) -> np.ndarray:
    """Columns of which the first few set each group's leading contrast against that of the rest."""
    first, *others = factors
    parts = [first.columns(), *(_contrasts(factor, None) for factor in others)]
    return reduce(products, [part - part[first.known].mean(axis=0) for part in parts])


def _contrasts(factor: Factor, case: int | None) -> np.ndarray:
    """Orthogonal columns of one length for the differences among a factor's levels.

    The coefficient of the first is the case less the mean of the rest or, with no case, the mean of the
    rest less the reference level.
    """
    if not factor.levels:
        return factor.columns()
    count = len(factor.levels)
    apart = factor.reference if case is None else case
    leading = (np.eye(count)[apart] - 1 / count) * (-1 if case is None else 1)
    others = np.linalg.svd(np.array([np.ones(count), leading]))[2][2:].T
    return factor.columns() @ np.column_stack([leading, others * np.linalg.norm(leading)])


def _lower_terms(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A constant, and the products of all but the whole set of factors."""
    subsets = [chosen for size in range(1, len(parts)) for chosen in combinations(parts, size)]
    return np.hstack([np.ones((len(parts[0]), 1)), *(reduce(products, chosen) for chosen in subsets)])


def _changes_in(columns: np.ndarray, design: Design) -> np.ndarray:
    """How each subject's covariates change, in the rows of all its samples."""
    changes = np.zeros((len(columns), design.loadings.shape[1] * columns.shape[1]))
    for samples in design.members:
        changes[samples] = (design.loadings[samples].T @ columns[samples]).ravel()
    return changes


def _count_strata(
    units: Sequence[Unit], counts: np.ndarray, outcome: np.ndarray, fixed: bool
) -> list[CountStratum]:
    strata = defaultdict(list)
    for index, unit in enumerate(units):
        strata[unit.stratum, tuple(counts[index]) if fixed else None].append(index)
    firsts = [unit.samples[0][0] for unit in units]
    return make_strata([np.array(indices) for indices in strata.values()], counts, outcome[firsts])


def _with_survival(
    design: Design, labels: Labels, covariates: list[np.ndarray], places: Sequence[tuple[int, ...]]
) -> Design:
    """The outcome is what Cox's model leaves unexplained when it knows the covariates but not the cells."""
    assert labels.groups is not None
    assert labels.events is not None
    strata = np.unique([str(place) for place in places], return_inverse=True)[1]
    columns = np.hstack([np.empty((len(places), 0)), *covariates])
    survival = Survival(labels.groups, labels.events, columns, strata)
    firsts, outcome = [samples[0] for samples in design.members], np.zeros((len(places), 1))
    residuals = martingale_residuals(*(part[firsts] for part in survival))
    for samples, residual in zip(design.members, residuals / (residuals.std() or 1), strict=True):
        outcome[samples] = residual
    return replace(design, outcome=outcome, survival=survival)


def _discrete_covariates(labels: Labels) -> dict[str, np.ndarray]:
    batch = {} if labels.batches is None else {"the batch": labels.batches}
    return batch | {repr(name): codes for name, codes in labels.categories.items()}


def _curve(values: np.ndarray, freedom: float) -> np.ndarray:
    """Powers of a covariate: affinities are not linear in anything, even where the cells' means are."""
    degree = int(np.clip(np.sqrt(freedom) - 1, 1, 5))
    return ((values - values.mean()) / (values.std() or 1))[:, None] ** np.arange(1, degree + 1)


def _refuse_changing_survival(labels: Labels, samples_of: dict[int, list[int]]) -> None:
    assert labels.groups is not None
    assert labels.events is not None
    for samples in samples_of.values():
        if len(set(zip(labels.groups[samples], labels.events[samples], strict=True))) > 1:
            first, second = labels.table.index[samples[:2]]
            raise InputError(
                f"The samples of one subject, such as {first} and {second}, have different durations or "
                "events. Give each subject one of each, or choose one visit as the subset."
            )


def _refuse_confounding(labels: Labels) -> None:
    same = np.ones(len(labels.subjects), int)
    bare = replace(labels, batches=None, categories={}, quantities={}, terms={})
    if lay_out(bare, (), same).rank == 0:
        return
    each = {"the batch": replace(bare, batches=labels.batches)} if labels.batches is not None else {}
    each |= {repr(name): replace(bare, categories={name: own}) for name, own in labels.categories.items()}
    each |= {repr(name): replace(bare, quantities={name: own}) for name, own in labels.quantities.items()}
    each |= {repr(name): replace(bare, terms={name: own}) for name, own in labels.terms.items()}
    names = [name for name, alone in each.items() if lay_out(alone, (), same).rank == 0] or list(each)
    raise InputError(
        f"The group is confounded with {' and '.join(names)}, which would tell the group of every sample "
        "that could be compared, so a difference could be due to either. "
        "Samples of both groups must share a batch, and overlap in each covariate."
    )
