"""The public functions on a cohort of clouds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ammd.cohort.design.formula import read_design
from ammd.cohort.design.labels import Labels, Reader, encode
from ammd.cohort.design.layout import choose_adjustment, lay_out
from ammd.cohort.embedding.fitting import Recipe
from ammd.cohort.embedding.kernel import embed_cohort
from ammd.cohort.embedding.means import Cache
from ammd.cohort.embedding.passes import Progress, count_rows
from ammd.cohort.populations.cell_types import CellTypes
from ammd.cohort.populations.subsample import MarkerPanel, Subsampler
from ammd.cohort.study import Study
from ammd.cohort.technical.alignment import align_batches
from ammd.data.clouds import Cloud, as_clouds
from ammd.data.features import fit_to_cohort
from ammd.data.mapping import FeatureMap
from ammd.data.shuffle import Seed, generator
from ammd.data.twins import find_twins, refuse_twins
from ammd.errors import InputError
from ammd.kernel.devices import summing_on
from ammd.parallel import single_threaded_blas
from ammd.stats.permutation import check_permutations

PerCloud = ArrayLike | Mapping[Any, object]  # a value for each cloud, in order or by name

MAX_CONTRASTS_DRAWN = 500_000  # the permutations, times one less than the groups


@single_threaded_blas()
def compare_groups(
    clouds: Any,
    groups: PerCloud | None = None,
    subjects: PerCloud | None = None,
    batches: PerCloud | None = None,
    covariates: Any = None,
    *,
    case: Any = None,
    events: PerCloud | None = None,
    design: pd.DataFrame | None = None,
    formula: str | None = None,
    test: str | None = None,
    subset: PerCloud | None = None,
    align: bool = True,
    reference_samples: PerCloud | None = None,
    kinds: Mapping[str, str] | None = None,
    cell_types: Iterable[Any] | None = None,
    marker_classes: Mapping[str, str] | None = None,
    panel: MarkerPanel | None = None,
    n_references: int | None = None,
    references: Any = None,
    covariances: Any = None,
    n_permutations: int = 1999,
    rng: Seed = None,
    progress: Progress | None = None,
    cache: Cache = None,
    features: Any = None,
    device: str | None = None,
) -> Study:
    """Test whether groups of clouds differ, and find where.

    The null hypothesis is that the distribution of a subject's cells does not depend on its group. Subjects
    are permuted, never cells. `test.exact` says whether the p-value is exact.

    Parameters
    ----------
    clouds : list or dict of (n_i, d) arrays or DataFrames
    groups : one label for each cloud, the numbers of a continuous outcome, or durations
        Without it, the study has distances, a map, clusters and regions, but no test. Here and below, a dict
        or an indexed Series is matched to a dict of clouds by name, and a cloud that lacks a label is mapped
        but not tested. A number that changes within subjects, such as time, is tested as a trend.
    subjects : one label for each cloud
        Needed where a subject gives several clouds: paired, repeated or mixed designs.
    batches : one label for each cloud
        Each marker is aligned across the batches, and labels are permuted within them.
    covariates : DataFrame, dict of columns or array, with a row for each cloud
        Discrete ones act as batches do, and continuous ones are regressed out.
    case : the group in which the witness is positive
        By default, the last in sorted order that is not named like a control.
    events : for survival, whether each duration ended in the event (1) or was censored (0)
    design : a sheet with a row for each cloud
        `groups`, `subjects`, `batches` and `events` may then name its columns.
    formula, test : terms in the columns of `design`, such as "arm * visit + age", and the one to test
        It is adjusted for every other term that does not contain it.
    subset : True or False for each cloud
        Only these are tested. All are embedded and mapped.
    align : False leaves the batches as they are. They are also left where `features` are compared.
    reference_samples : True for each cloud that is an aliquot of one specimen, run in every batch
        The batches are aligned by these alone, and they are not tested.
    kinds : "number" or "category" for named columns, such as doses, that could be either
    cell_types : for each cloud, a label for each cell
        Their abundance and states are tested too. A DataFrame gives nested types: columns of labels from
        coarse to fine, or a boolean column for each type, named by its path, as "T cells/CD4".
    marker_classes : {marker: "type" or "state"}
        Type markers define populations, and state markers are tested for shifts within them.
    panel : the `Panel` that the clouds were read with, so that gates are in the instrument's units
    n_references : by default up to 256, and fewer for few cells
    references, covariances : your own, as in `mean_affinity`; or only the references
        `references` may also name a method of `fit_references`, in place of k-means.
        They must have been chosen without the groups.
    n_permutations : the relabellings to draw, unless there are so few that all can be listed
    rng : seed or Generator
    progress : called as progress(stage, done, total) while the clouds are read
    cache : a folder in which embeddings are kept, by content and settings
    features : callable, PyTorch module or scikit-learn estimator
        Compare the features that it gives for each cell. An estimator is copied and fitted afresh; one that
        may learn from labels gets a third of the subjects, whom the study leaves out.
    device : a PyTorch device, such as "cuda", on which to embed the clouds

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clouds = [rng.normal(shift, 1, (300, 2)) for shift in [0] * 5 + [0.5] * 5]
    >>> study = compare_groups(clouds, ["healthy"] * 5 + ["ill"] * 5, rng=0)
    >>> study.case, study.pvalue == 2 / 252
    ('ill', True)
    """
    check_permutations(n_permutations)
    summing_on(device)
    recipe = Recipe(n_references, references, covariances)
    keyed, wrapped = isinstance(clouds, Mapping), _at_least_two(clouds)
    names = [cloud.name for cloud in wrapped]
    named = keyed or names != [f"cloud {index}" for index in range(len(names))]
    reader = Reader(names, named, kinds or {})
    chosen = None if subset is None else reader.mask("subset", subset)
    aliquots = None if reference_samples is None else reader.mask("reference_samples", reference_samples)
    if aliquots is not None and batches is None:
        raise InputError("Reference samples align batches, but no batches were given.")
    if aliquots is not None and (groups is not None or formula is not None):
        chosen = ~aliquots if chosen is None else chosen & ~aliquots
    labels = read_design(
        reader,
        design,
        formula,
        test,
        groups=groups,
        subjects=subjects,
        batches=batches,
        covariates=covariates,
        events=events,
        subset=chosen,
        case=case,
    )
    _refuse_long_run(labels, n_permutations)
    rng, mapping = generator(rng), None
    types = None if cell_types is None else CellTypes.read(cell_types, names, count_rows(wrapped, progress))
    if features is not None:
        mapping, kept = _fit_features(features, wrapped, labels, rng)
        wrapped, labels = list(compress(wrapped, kept)), labels.only(kept)
        types, panel = None if types is None else types.only(kept), None
    has_outcome = labels.groups is not None
    stratified = choose_adjustment(labels) if has_outcome else ()

    tested = list(compress(wrapped, labels.tested)) if has_outcome else []
    twins = find_twins(tested)  # first, since it reads a small file whole, and so counts its cells too
    counts = count_rows(wrapped, progress)
    laid_out = lay_out(labels, stratified, counts) if has_outcome else None
    position = labels.choose_case(None if laid_out is None else laid_out.comparable())
    if laid_out is not None and not laid_out.rank:
        laid_out = None
    if laid_out is not None and laid_out.testable:
        refuse_twins(tested, twins, labels.subjects[labels.tested])
    alignment = None
    if align and labels.batches is not None and mapping is None:
        wrapped, alignment = align_batches(wrapped, labels.table["batch"], aliquots, progress)
    subsampler = Subsampler(wrapped, counts, laid_out, position, n_permutations, panel, marker_classes, types)
    embedded = embed_cohort(
        wrapped,
        recipe,
        rng=rng,
        fit_families=subsampler.fit_families,
        counts=counts,
        pool_limits=None if laid_out is None else laid_out.pool_limits,
        matched_counts=None if laid_out is None else laid_out.cells_used,
        progress=progress,
        cache=cache,
        features=mapping,
        device=device,
    )
    seed = int(rng.integers(1 << 63))
    settings: dict[str, Any] = {"n_references": len(embedded.kernel), "n_permutations": int(n_permutations)}
    if formula is not None:
        settings |= {"formula": formula, "test": ":".join(f.name for f in (labels.factor, *labels.modifiers))}
    subsample = subsampler.finish(embedded)
    return Study(settings, labels, keyed, embedded, subsample, laid_out, position, seed, alignment)


@single_threaded_blas()
def pairwise_distances(
    clouds: Any,
    *,
    n_references: int | None = None,
    references: Any = None,
    covariances: Any = None,
    rng: Seed = None,
    progress: Progress | None = None,
    cache: Cache = None,
    features: Any = None,
    device: str | None = None,
) -> Any:
    """The distance between each two clouds: the root of the unbiased AMMD^2, floored at 0.

    Each cloud is read a fixed number of times, and its sampling noise is taken out, so a small cloud is no
    further from the rest than a large one. The options are those of `compare_groups`.

    Returns
    -------
    (K, K) array, or a labelled DataFrame if `clouds` is a dict.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clouds = {name: rng.normal(shift, 1, (500, 2)) for name, shift in dict(a=0, b=0, c=1).items()}
    >>> pairwise_distances(clouds, rng=0).loc["a"].idxmax()
    'c'
    """
    recipe = Recipe(n_references, references, covariances)
    summing_on(device)
    wrapped, rng = as_clouds(clouds), generator(rng)
    embedded = embed_cohort(
        wrapped,
        recipe,
        rng=rng,
        progress=progress,
        cache=cache,
        features=None if features is None else fit_to_cohort(features, wrapped, rng)[0],
        device=device,
    )
    matrix = embedded.cohort_kernel.distances(embedded.embeddings)
    return pd.DataFrame(matrix, list(clouds), list(clouds)) if isinstance(clouds, Mapping) else matrix


def _at_least_two(clouds: Any) -> list[Cloud]:
    wrapped = as_clouds(clouds)
    if len(wrapped) < 2:
        raise InputError(f"A study needs at least 2 clouds, but got only {wrapped[0].name}.")
    return wrapped


def _refuse_long_run(labels: Labels, n_permutations: int) -> None:
    most = MAX_CONTRASTS_DRAWN // max(len(labels.levels) - 1, 1)
    if n_permutations > most:
        raise InputError(
            f"This study can take at most {most:,} permutations, not {n_permutations:,}. "
            "Its asymptotic_pvalue goes below the smallest p-value that they give."
        )


def _fit_features(
    features: Any, clouds: list[Cloud], labels: Labels, rng: np.random.Generator
) -> tuple[FeatureMap, np.ndarray]:
    """The map, and which clouds it leaves to the study. It learns only from plain groups or outcomes."""
    if labels.groups is None or labels.modifiers or labels.events is not None:
        return fit_to_cohort(features, clouds, rng)
    tested, kept = labels.tested, np.ones(len(clouds), bool)
    subjects = encode(labels.subjects[tested])[0]
    mapping, kept[tested] = fit_to_cohort(
        features, list(compress(clouds, tested)), rng, labels.groups[tested], subjects
    )
    return mapping, kept
