"""The report of a cohort study."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ammd.plot.cohort import study_scatter, study_views
from ammd.plot.marks import places, sample_categories
from ammd.plot.regions import cell_regions, region_levels
from ammd.plot.style import to_svg
from ammd.report.page import explorer_data, render
from ammd.report.strips import share_strips
from ammd.wording.answer import Answer, group_means
from ammd.words import group_name

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study

_MOST_GROUPS = 6  # that get a column each in the table of regions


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
    progress: Callable[[str, int, int], None] | None = None,
) -> tuple[str, dict[str, str]]:
    """The page, and each of its figures as SVG. `reading` says in sentences how the files were read."""
    column = str(settings["group_column"])
    scatter = study_scatter(study, column)
    drawings = study_views(study, scatter, column)
    if "witness" in drawings:
        del drawings["cells"]
    if "batch" in study.samples:
        drawings["map_by_batch"] = partial(drawings["map"], color="batch")
    figures = {}
    for name, draw in drawings.items():
        figures[name] = to_svg(draw, name)
        if progress:
            progress("Drawing the report", len(figures), len(drawings))
    levels = region_levels(study).abs()
    pairs = [scatter.pair(None, None, list(row.nlargest(6).index)) for _, row in levels.iterrows()]
    page = render(
        "cohort.html",
        study=study,
        test=study.test,
        answer=answer,
        figures=figures,
        samples=samples.reset_index().to_dict("records"),
        regions=regions.reset_index().to_dict("records"),
        medians=group_means(study, study.region_shares).to_dict() if 2 < len(study.levels) <= _MOST_GROUPS else None,
        groups=_groups(study, column),
        strips=share_strips(study),
        flags=flags,
        reading=reading,
        settings=settings,
        simulated=simulated,
        data=explorer_data(scatter, "cell", [cell_regions(study), *scatter.labels[1:]])
        | {"samples": list(study.names), "regionPairs": pairs},
    )
    return page, figures


def _groups(study: Study, column: str) -> dict[Any, str]:
    """Each group's name, in the order of the figures."""
    if not study.levels:
        return {}
    categories = sample_categories(study, "group")
    place = dict(zip(categories.names, places(categories), strict=True))
    return {level: group_name(level, column) for level in sorted(study.levels, key=lambda v: place[str(v)])}
