"""A study's design in sentences."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ammd.cohort.design import Design
    from ammd.cohort.labels import Labels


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
