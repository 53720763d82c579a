"""A study in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ammd.wording.answer import findings, lacks_permutations
from ammd.wording.prediction import describe_validation
from ammd.words import ALPHA, joined

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def notes(study: Study, incomparable: list[object]) -> Iterator[str]:
    samples, test = study.samples, study.test
    if study.labels.groups is not None and test is None:
        yield (
            "There is no group p-value: with so few subjects to compare, a difference between the groups "
            "cannot be told from a difference between subjects."
        )
    if odd := list(samples.index[samples["odd"]]):
        yield f"Unlike every other subject's samples, and worth checking: {joined(odd)}."
    if test is None:
        return
    if test.smallest_pvalue > ALPHA:
        needed = "permutations" if lacks_permutations(test) else "subjects"
        yield f"This design cannot give a p-value below {test.smallest_pvalue:.2g}; it needs more {needed}."
    if incomparable:
        yield f"Not compared, since no other group shares their subjects or batches: {joined(incomparable)}."
    if unused := list(samples.index[study.labels.tested & ~test.informative]):
        yield (
            "These samples did not inform the test, having no counterpart in another group with a like "
            f"batch, number of samples and cell count: {joined(unused)}."
        )


def methods_paragraph(study: Study) -> str:
    settings, test = study.settings, study.test
    sentences = [
        f"Each of the {len(study.names)} samples was summarised by its cells' mean affinities, plain and "
        f"normalised, to {settings['n_references']} reference points in {len(study.markers)} markers. The "
        "references and their local covariances were fitted to pooled cells, without the groups. "
        "Distances are anisotropic-kernel maximum mean discrepancies (Cheng, Cloninger and Coifman, "
        "arXiv:1709.05006), with the sampling noise of each sample subtracted."
    ]
    if test is None:
        return sentences[0]
    count = len(test.null_distribution)
    permutations = f"all {count + 1:,}" if test.enumerated else f"{count:,} random"
    sentences += [
        "Candidate gates (thresholds on markers, and ellipsoids) were also chosen without the groups. "
        "The test fused studentised statistics of the affinities, of the gates' shares of cells (as arcsines "
        f"of their roots) and of the markers' means within populations, under {permutations} permutations.",
        test.description,
        "The p-values of regions and of states are family-wise, by Westfall and Young's largest statistic, "
        "and their intervals are simultaneous. The border of each significant region was then refined. "
        "A sample's share is counted in the gate, and a group's is the mean over its subjects.",
    ]
    if study.validation:
        sentences.append(describe_validation(study.validation))
    return " ".join(sentences)


def summary(study: Study) -> str:
    lines = [
        f"{len(study.names)} samples, {len(study.markers)} markers, clusters: {study.network.clusters.max()}"
    ]
    if test := study.test:
        approximate = "" if test.exact else " (approximate)"
        case, rest = study.sides
        lines.append(
            f"{case} against {rest}: p = {test.pvalue:.3g}{approximate}, effect size {test.effect_size:.2f}"
        )
        lines.append(test.description)
        if test.pvalue <= ALPHA:
            lines += [f"  - {finding}" for finding in findings(study)]
    return "\n".join([*lines, *study.notes])
