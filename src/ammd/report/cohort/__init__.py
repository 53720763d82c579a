"""The report of a cohort study. Each module here gathers the data of one part of the page."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ammd.plot.content.cells import study_points
from ammd.plot.content.samples import sample_colourings, sides
from ammd.report.cohort import cells, evidence, findings, states
from ammd.report.cohort import samples as sample_parts
from ammd.report.page import render
from ammd.report.parts import gather
from ammd.report.points import with_fewer_axes

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from ammd.cohort.study import Study
    from ammd.wording.answer import Answer


def study_report(
    study: Study,
    answer: Answer,
    *,
    samples: pd.DataFrame,
    regions: pd.DataFrame,
    flags: Sequence[str],
    reading: Sequence[str],
    settings: Mapping[str, Any],
    simulated: bool,
    genes: pd.DataFrame | None = None,
    umap: np.ndarray | None = None,
) -> str:
    """The page. `reading` says in sentences how the files were read, and `umap` places `study.cells`."""
    colourings, side_by_side = sample_colourings(study), sides(study)
    points = with_fewer_axes(study_points(study, colourings), cells.needed_markers(study))
    data = gather(
        sample_parts.samples_part(study, samples, colourings),
        sample_parts.densities_part(study, points),
        findings.regions_part(study, regions, points, side_by_side),
        findings.types_part(study, side_by_side),
        states.states_part(study, points),
        findings.variability_part(study),
        findings.genes_part(genes),
        cells.cells_part(study, points, side_by_side, umap),
        evidence.significance_part(study),
        evidence.prediction_part(study),
    )
    return render(
        "cohort.html",
        data,
        study=study,
        answer=answer,
        flags=flags,
        reading=reading,
        settings=settings,
        simulated=simulated,
        has_own_umap=umap is not None,
    )
