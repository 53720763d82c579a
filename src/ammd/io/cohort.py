"""A cohort: clouds, and what is known about each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pandas as pd

from ammd.errors import InputError
from ammd.io import names, opening, sheet
from ammd.io.cloud import FileCloud
from ammd.io.design import Columns
from ammd.io.faults import Faults, listed, quoted
from ammd.io.options import ReadOptions
from ammd.io.panels.choosing import as_list, draft_panel
from ammd.io.panels.panel import Panel
from ammd.io.reading import open_sources, settle
from ammd.io.source import Source


@dataclass(frozen=True)
class Cohort:
    """The tables are indexed by sample, in the order of the clouds."""

    clouds: list[FileCloud]
    panel: Panel
    samples: pd.DataFrame  # text
    groups: pd.Series | None  # text, or numbers for a continuous outcome
    subjects: pd.Series | None
    batches: pd.Series | None
    covariates: pd.DataFrame | None
    notes: list[str]


class Listing(NamedTuple):
    owner: str
    sources: Mapping[str, Source]  # of the samples that could be opened
    table: pd.DataFrame
    varying: Mapping[str, str]  # columns that vary within a sample, each with such a sample
    notes: list[str]


def open_cohort(
    data: Any,
    *,
    sample: str | None = None,
    group: str | None = None,
    subject: str | None = None,
    batch: str | None = None,
    covariates: Sequence[str] | None = None,
    **options: Unpack[ReadOptions],
) -> Cohort:
    """Open a sample sheet, a folder, a long table or an AnnData. One ValueError names every fault found.

    `sample`, `group`, `subject`, `batch` and `covariates` name columns. Without `subject`, a column that
    plainly holds subjects is used if one of them has several samples; "none" turns that off.
    """
    draft, faults = draft_panel(options), Faults()
    listing = list_samples(data, sample, draft, faults)
    columns = Columns(listing.table, listing.owner, listing.varying, faults)
    groups = None if group is None else columns.values(group, "group")
    subjects = columns.subjects(subject, groups)
    batches = None if batch is None else columns.labels(batch, "batch")
    found = [columns.values(name, "covariate") for name in dict.fromkeys(as_list(covariates))]
    panel, clouds = settle(listing.sources, draft, options, "samples", faults)
    faults.raise_any()
    table = pd.concat(found, axis=1) if found else None
    return Cohort(
        clouds, panel, listing.table, groups, subjects, batches, table, listing.notes + columns.notes
    )


def list_samples(
    data: Any, sample: str | None, draft: Panel, faults: Faults, *, alone: bool = False
) -> Listing:
    """The samples of any input. With `alone`, one file with no sample column is one sample."""
    path = Path(data) if opening.is_path(data) else None
    try:
        if path and path.is_dir():
            files, others = sheet.folder_files(path)
            items = dict(zip(opening.sample_names(files), files, strict=True))
            notes = [f"Not read as samples: {listed(other.name for other in others)}."] if others else []
            table = pd.DataFrame(index=list(items))
            owner = f"The folder {path}" + f", read without {listed(o.name for o in others)}," * bool(others)
            return Listing(owner, open_sources(items, draft, faults), table, {}, notes)
        if path and path.is_file() and sheet.is_sheet(path):
            read = sheet.read_sheet(path, sample, faults)
            sources = open_sources(read.files, draft, faults, read.datasets)
            return Listing(
                path.name, sources, pd.DataFrame(read.columns, list(read.names), dtype=object), {}, read.notes
            )
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.") from None

    try:
        whole = opening.open_source(data, draft)
    except ValueError as error:
        if path and "no column of numbers" in str(error):
            raise InputError(f"{error} A sample sheet needs a column 'file' or 'file_name'.") from None
        raise
    notes = []
    if sample is None:
        sample = next((c for c in whole.annotation_columns if names.fold(c) in sheet.SAMPLE_COLUMNS), None)
        notes = [f"The column {sample!r} names the samples (--sample overrides this)."]
    if sample is None and alone:
        (name,) = opening.sample_names([data])
        return Listing(whole.name, {name: whole}, pd.DataFrame(index=[name]), {}, [])
    if sample is None:
        raise InputError(
            f"{whole.name} is not a cohort. Give a folder, a sample sheet with a column 'file', or "
            "--sample with the column that names each row's sample."
            + f" Its columns are {quoted(whole.annotation_columns)}."
            * bool(whole.annotation_columns)
        )
    return Listing(whole.name, *opening.split(whole, sample), notes)
