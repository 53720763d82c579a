"""A study in sentences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ammd.cohort.design import Design
from ammd.cohort.labels import Labels
from ammd.cohort.regions import ALPHA
from ammd.words import counted

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def describe_design(design: Design, labels: Labels) -> str:
    subjects = labels.subjects[[samples[0] for samples in design.members]]
    varying = np.bincount(subjects)[subjects] > 1
    n_whole, n_varying = np.count_nonzero(~varying), len(set(subjects[varying]))
    ways = [f"among {n_whole} whole subjects"] * bool(n_whole)
    ways += [f"within each of {n_varying} subjects"] * bool(n_varying)
    sentences = [f"Labels were permuted {' and '.join(ways)}."]
    if any(len(samples) > 1 for samples in design.members):
        sentences.append("A subject's samples were averaged, and exchanged only with as many of another's.")
    if design.stratified:
        sentences.append(f"Permutations kept {' and '.join(design.stratified)} fixed.")
    used = design.cells_used[design.cells_used > 0]
    span = f"{used.min():,}" if used.min() == used.max() else f"from {used.min():,} to {used.max():,}"
    sentences.append(f"Samples that could be exchanged gave equally many cells: {span} each.")
    if design.nuisance_basis.size:
        sentences.append(
            f"Regression adjusted for {' and '.join(design.regressed)}, so p is approximate: the larger of "
            "those from permuting the residuals and from flipping their signs."
        )
    return " ".join(sentences)


def notes(study: Study, incomparable: list[object], adjusted: bool) -> Iterator[str]:
    samples, test = study.samples, study.test
    if "group" in samples and test is None:
        yield (
            "There is no group p-value: with so few subjects to compare, a difference between the groups "
            "cannot be told from a difference between subjects."
        )
    if odd := list(samples.index[samples["odd"]]):
        yield f"Unlike every other subject's samples, and worth checking: {listed(odd)}."
    if test is None:
        return
    if test.smallest_pvalue > ALPHA:
        few = not test.enumerated and len(test.null_distribution) < 999
        needed = "permutations" if few else "subjects"
        yield f"This design cannot give a p-value below {test.smallest_pvalue:.2g}; it needs more {needed}."
    if incomparable:
        yield f"Not compared, since no other group shares their subjects or batches: {listed(incomparable)}."
    if not test.informative.all():
        yield (
            "These samples did not inform the test, having no counterpart in another group with a like "
            f"batch, number of samples and cell count: {listed(samples.index[~test.informative])}."
        )
    if adjusted and study.levels:
        yield (
            "The test and the regions are adjusted for the covariates. The classifier is not, "
            "so its AUC counts whatever they tell about the group."
        )
    if (study.regions["pvalue_adjusted"] <= ALPHA).any():
        yield (
            "Regions are measured as shares of each sample's cells. When one population grows, the others' "
            "shares must fall, even if their numbers stay the same."
        )


def method(study: Study) -> str:
    settings, test = study.settings, study.test
    text = (
        f"Each of the {len(study.names)} samples was summarised by its cells' mean affinities, plain and "
        f"normalised, to {settings['n_references']} reference points in {len(study.markers)} markers. The "
        "references and their local covariances were fitted to pooled cells, without the groups. "
        "Distances are anisotropic-kernel maximum mean discrepancies (Cheng, Cloninger and Coifman, "
        "arXiv:1709.05006), with the sampling noise of each sample subtracted."
    )
    if test is None:
        return text
    count = len(test.null_distribution)
    text += (
        " The test fused the largest and a soft maximum of moderated t-statistics over a tree of regions, a "
        "whitened sum of squares, and the largest shift of a marker, "
        f"under {f'all {count + 1:,}' if test.enumerated else f'{count:,} random'} relabellings. "
        f"{test.description} The regions' p-values are family-wise, by Westfall and Young's step-down."
    )
    if validation := study.validation:
        text += (
            f" The AUC is the mean of {counted(validation.n_repeats, 'round')} of {validation.n_folds}-fold "
            "cross-validation by subject, with the classifier tuned and calibrated inside each fold."
        )
    return text


def summary(study: Study) -> str:
    lines = [
        f"{len(study.names)} samples, {len(study.markers)} markers, clusters: {study.network.clusters.max()}"
    ]
    if test := study.test:
        rest = listed(level for level in study.levels if level != study.case)
        contrast = f"{study.case} against {rest}" if study.levels else "Continuous outcome"
        lines.append(
            f"{contrast}: p = {test.pvalue:.3g}"
            f"{'' if test.exact else ' (approximate)'}, effect size {test.effect_size:.2f}"
        )
        lines.append(test.description)
        found = study.regions[study.regions["pvalue_adjusted"] <= ALPHA]
        for number, row in found.head(5).iterrows():
            lines.append(
                f"  region {number}, {row['name']}: {row['direction']}, x{row['fold_change']:.3g}, "
                f"adjusted p = {row['pvalue_adjusted']:.3g}"
            )
    return "\n".join([*lines, *study.notes])
