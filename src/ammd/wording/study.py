"""A study in sentences."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ammd.words import ALPHA, counted

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = list(map(str, names))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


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


def methods_paragraph(study: Study) -> str:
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
