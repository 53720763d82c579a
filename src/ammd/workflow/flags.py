"""Reasons to doubt a result that lie in how the samples were acquired."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ammd.data.kinds import Kind, kind_of
from ammd.data.numbers import GAPS
from ammd.io.filters import find_column
from ammd.io.names import fold
from ammd.io.sheet import SAMPLE_COLUMNS
from ammd.io.source import evenly_spaced
from ammd.words import counted, joined, percent

if TYPE_CHECKING:
    from ammd.cohort.study import Study
    from ammd.io import Cohort, FileCloud

_TECHNICAL = re.compile(
    r"(?<!candi)(?<!vali)date|batch|instrument|cytometer|machine|operator|technician|chemistry|platform"
    r"|^(site|cent(er|re)|lab|run|plate|lot|panel)(id|no|name|number)?$"
)
_OF_THE_PATIENT = re.compile(r"birth|dob|death|died|diagnos|onset|relapse|recurr|progress|follow|last|censor")
_MOST_FILES = 4
_MONITORED_CELLS, _FEWEST_CELLS = 30_000, 20
_OUTLYING_SPREADS, _LEAST_SHIFT = 3, 0.5  # doublets have twice the DNA, which is 0.7 after the arcsinh
_OUTLYING_SHARE, _ENRICHMENT = 0.3, 3


def acquisition_facts(cohort: Cohort, taken: Collection[str]) -> dict[str, list[str]]:
    """Dates, instruments and the like, from FCS keywords and the sheet's columns that are not `taken`."""
    clouds = cohort.clouds
    facts = {
        "acquisition date" if fact == "date" else fact: [cloud.acquisition.get(fact, "") for cloud in clouds]
        for fact in dict.fromkeys(fact for cloud in clouds for fact in cloud.acquisition)
    }
    for column, values in cohort.samples.items():
        name = fold(column)
        if name in map(fold, taken) or _OF_THE_PATIENT.search(name):
            continue
        if _TECHNICAL.search(name) or kind_of(column, values.to_numpy(str)) == Kind.TIME:
            facts.setdefault(column, ["" if value in GAPS else value for value in values])
    return {fact: values for fact, values in facts.items() if len(set(values)) > 1}


def possible_groups(cohort: Cohort) -> list[str]:
    """The columns that divide the samples into a few sets."""
    table, subject = cohort.samples, getattr(cohort.subjects, "name", None)
    return [name for name in table if name != subject and 1 < table[name].nunique() <= len(table) / 2]


def suspect_regions(study: Study, clouds: Sequence[FileCloud]) -> dict[int, str]:
    """The regions that stand out on a viability, DNA or bead channel, each with how it does."""
    monitored = [(cloud, monitors) for cloud in clouds if (monitors := cloud.monitors()) is not None]
    if not monitored:
        return {}
    cells, readings = [], []
    for cloud, monitors in monitored:
        rows = evenly_spaced(cloud.n_rows, min(cloud.n_rows, _MONITORED_CELLS // len(monitored) + 1))
        own = cloud.take(rows)
        cells.append(own if study.alignment is None else study.alignment.cells(cloud.name, own))
        readings.append(monitors.take(rows))
    regions, levels = study.region_of(np.concatenate(cells)), np.concatenate(readings)
    levels -= np.median(levels, axis=0)
    limits = np.maximum(_OUTLYING_SPREADS * 1.4826 * np.median(np.abs(levels), axis=0), _LEAST_SHIFT)
    channels, found = monitored[0][1].columns or (), {}
    for region in study.regions.index:
        inside = regions == region
        if min(inside.sum(), (~inside).sum()) < _FEWEST_CELLS:
            continue
        for side, outlying in ("high", levels > limits), ("low", levels < -limits):
            here, elsewhere = outlying[inside].mean(axis=0), outlying[~inside].mean(axis=0)
            excess = np.where(here >= _OUTLYING_SHARE, here - _ENRICHMENT * elsewhere, 0)
            if excess[worst := excess.argmax()] > 0:
                found[region] = (
                    f"{percent(here[worst])} of its cells are unusually {side} in {channels[worst]}, "
                    f"against {percent(elsewhere[worst])} of other cells"
                )
                break
    return found


def region_warnings(study: Study, suspects: Mapping[int, str]) -> list[str]:
    """The first two suspect regions in full, and the numbers of the others."""
    numbers, artefacts = list(suspects), "dead cells, doublets, debris or beads"
    found = [
        f"Region {number} ({study.regions.at[number, 'name']}) may be {artefacts}: {suspects[number]}."
        for number in numbers[:2]
    ]
    if rest := numbers[2:]:
        found.append(f"So may {'regions' if len(rest) > 1 else 'region'} {joined(rest)}.")
    if found:
        found[-1] += " A filter on that channel (--keep) leaves such events out."
    return found


def file_warnings(clouds: Sequence[FileCloud]) -> list[str]:
    """Each file's warnings, or a digest of them where many files have some."""
    qualities = [quality for cloud in clouds if (quality := cloud.quality()).warnings]
    if len(qualities) <= _MOST_FILES:
        return [warning for quality in qualities for warning in quality.warnings]
    # Saturation tends to be in every file, where it would drown the graver warnings.
    graver = [quality for each in qualities if (quality := replace(each, saturated={})).warnings]
    found = [warning for quality in graver[:_MOST_FILES] for warning in quality.warnings]
    if rest := graver[_MOST_FILES:]:
        found.append(f"Such warnings also apply to {joined(quality.file for quality in rest)}.")
    worst = [(count / q.n_kept, channel, q.file) for q in qualities for channel, count in q.saturated.items()]
    if n_files := sum(q.warnings != replace(q, saturated={}).warnings for q in qualities):
        share, channel, file = max(worst)
        found.append(
            f"Events are at the top of the range in {counted(n_files, 'file')}: "
            f"at worst {percent(share)} of them, in {channel} of {file}."
        )
    return found


def sample_column(clouds: Sequence[FileCloud], first: str | None = None, *, but: str = "") -> str | None:
    """A column by which the files seem to hold several samples each: `first`, or one with a usual name."""
    present = sorted({column for cloud in clouds for column in cloud.source.annotation_columns})
    found = (find_column(name, present) for name in filter(None, (first, *SAMPLE_COLUMNS)))
    return next((column for column in found if column not in (None, find_column(but, present))), None)


def shares_kept(clouds: Sequence[FileCloud]) -> list[str]:
    """What the filters on events leave of the samples, if there are filters."""
    if not clouds[0].panel.keep:
        return []
    qualities = {cloud.name: cloud.quality() for cloud in clouds}
    if len(clouds) <= 8:
        each = (
            f"{percent(q.share_kept)} of {name} ({counted(q.n_kept, 'event')})"
            for name, q in qualities.items()
        )
        return [f"The filters keep {joined(each)}."]
    ordered = sorted((quality.share_kept, name) for name, quality in qualities.items())
    (least, poorest), (median, _), (most, _) = ordered[0], ordered[len(ordered) // 2], ordered[-1]
    return [
        f"The filters keep from {percent(least)} ({poorest}) to {percent(most)} of each sample's events; "
        f"the median is {percent(median)}."
    ]
