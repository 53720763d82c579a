"""All that can be learnt about an input, also when it has faults."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from ammd.io.cohort import list_samples
from ammd.io.faults import Faults, quoted
from ammd.io.options import ReadOptions
from ammd.io.panels.choosing import draft_panel, settle
from ammd.io.panels.panel import Panel
from ammd.io.quality import Quality
from ammd.io.reading import checked_options
from ammd.io.source import Source


class Inspection(NamedTuple):
    samples: Mapping[str, Source]  # those that could be opened
    panel: Panel  # with no cofactors yet, if the channels do not match
    qualities: dict[str, Quality]  # of the samples that could be read to the end
    notes: list[str]
    faults: Faults


def inspect_input(
    data: Any, *, sample: str | None = None, sheet: Path | None = None, **options: Unpack[ReadOptions]
) -> Inspection:
    """Read every event of what `open_cohort` takes, or of one file, and gather what would stop a study."""
    draft, faults = draft_panel(options), Faults()
    sources, columns = list_samples(data, sample, sheet, draft, options, faults, alone=True)
    notes = list(columns.notes)
    if len(columns.table.columns):
        notes.append(f"Columns that describe the samples: {quoted(columns.table.columns)}.")
    with faults.gathered():
        if (subjects := columns.subjects(None, ())) is not None:
            notes.append(
                f"By {subjects.name!r}, the {len(subjects)} samples are of {subjects.nunique()} subjects."
            )
    panel, clouds = settle(
        sources, draft, checked_options(options, sources, columns.table, faults), "samples", faults
    )
    qualities = {}
    for cloud in clouds:
        if len(cloud.events.used) < len(panel.used) and not panel.components:
            continue  # the missing channel is among the faults
        with faults.gathered():
            for _ in cloud.chunks():  # a table's missing values show only when it is read
                pass
            qualities[cloud.name] = cloud.quality()
    return Inspection(sources, panel, qualities, notes, faults)
