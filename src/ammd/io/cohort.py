"""A cohort: clouds, and what is known about each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from ammd.data.kinds import Kind
from ammd.data.labels import spelling
from ammd.errors import InputError
from ammd.io import opening
from ammd.io.cloud import FileCloud
from ammd.io.design import Columns
from ammd.io.faults import Faults, quoted
from ammd.io.names import fold
from ammd.io.options import ReadOptions, TableOptions, as_list, given_kinds
from ammd.io.panels.choosing import draft_panel, settle
from ammd.io.panels.panel import Panel
from ammd.io.reading import checked_options
from ammd.io.sheet import SAMPLE_COLUMNS, find_files, read_joined
from ammd.io.source import Source


@dataclass(frozen=True)
class Cohort:
    """The tables are indexed by sample, in the order of the clouds. They have gaps for missing values."""

    clouds: list[FileCloud]
    panel: Panel
    columns: Columns
    groups: pd.Series | None  # text, or numbers for a continuous outcome
    subjects: pd.Series | None
    batches: pd.Series | None
    covariates: pd.DataFrame | None

    @property
    def samples(self) -> pd.DataFrame:
        """Every column of the sheet, as text."""
        return self.columns.table

    @property
    def notes(self) -> list[str]:
        return self.columns.notes

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """The kinds that the user gave, by the sheet's own headings."""
        given = {fold(name): kind for name, kind in self.columns.kinds.items()}
        return {column: given[fold(column)] for column in self.samples if fold(column) in given}

    def column(self, name: str, *, quantity: bool = True) -> pd.Series:
        """A further column, read as the group is."""
        return self.columns.get(name, quantity=quantity)


def open_cohort(
    data: Any,
    *,
    sample: str | None = None,
    sheet: str | PathLike[str] | None = None,
    group: str | None = None,
    subject: str | None = None,
    batch: str | None = None,
    covariates: Sequence[str] | None = None,
    used: Sequence[str] = (),
    **options: Unpack[ReadOptions],
) -> Cohort:
    """Open a sample sheet, a folder, a long table or an AnnData. One `InputError` names every fault found.

    `sheet` is a sample sheet to join to any but the first. `sample`, `group`, `subject`, `batch` and
    `covariates` name columns, and `used` any others of the design. Without `subject` or `batch`, a further
    column that holds those is used; "none" turns that off.
    """
    draft, faults = draft_panel(options), Faults()
    sources, columns = list_samples(data, sample, sheet, draft, options, faults)
    adjusted = list(dict.fromkeys(as_list(covariates)))
    taken = [name for name in (group, subject, batch, *adjusted, *used) if name]
    groups = subjects = batches = None
    with faults.gathered():
        groups = None if group is None else columns.get(group)
    with faults.gathered():
        subjects = columns.subjects(subject, as_list(group))  # a donor that is adjusted for is still one
    with faults.gathered():
        batches = columns.batches(batch, taken)
    found = []
    for name in adjusted:
        with faults.gathered():
            found.append(columns.get(name))
    panel, clouds = settle(
        sources, draft, checked_options(options, sources, columns.table, faults), "samples", faults
    )
    faults.raise_any()
    if subject is None and subjects is None and groups is not None:
        taken += [] if batches is None else [str(batches.name)]
        subjects = columns.subjects_by_likeness(clouds, groups, taken)
    return Cohort(
        clouds, panel, columns, groups, subjects, batches, pd.concat(found, axis=1) if found else None
    )


def list_samples(
    data: Any,
    sample: str | None,
    sheet: str | PathLike[str] | None,
    draft: Panel,
    options: ReadOptions,
    faults: Faults,
    *,
    alone: bool = False,
) -> tuple[Mapping[str, Source], Columns]:
    """The samples of any input that open, and its columns. With `alone`, one plain file is one sample."""
    if sheet is not None and not opening.is_path(sheet):
        raise InputError(f"sheet= takes the path of a CSV or xlsx file, but got a {type(sheet).__name__}.")
    found = find_files(data, sample, options, faults, but=None if sheet is None else Path(sheet))
    if found.columns and sheet is not None:
        raise InputError("The input is a sample sheet already, so --sheet has nothing to join.")
    tables = TableOptions.of(options, draft)
    sources = opening.open_sources(found.files, draft, tables, faults, found.datasets)
    owner = Path(data).absolute().name if opening.is_path(data) else "the table"
    columns = Columns(_table(found.columns, found.names), owner, found.notes, given_kinds(options))
    columns.decimal, columns.separator = tables.decimal or "", found.separator
    if any(item is data for item in found.files.values()):
        faults.raise_any()
        (whole,) = sources.values()
        usual = [column for column in whole.annotation_columns if fold(column) in SAMPLE_COLUMNS]
        if sample is None and usual:
            sample = usual[0]
            columns.notes.append(f"The column {sample!r} names the samples (--sample overrides this).")
        if sample is not None:
            parts, constant, columns.unusable = opening.split(whole, sample, cohort=True)
            sources, columns.table = dict(parts), _table(constant, list(parts))
        elif not alone:
            raise InputError(
                f"{owner} is not a cohort. Give a folder, a sample sheet with a column 'file', or "
                "--sample with the column that names each row's sample. "
                f"Its columns are {quoted(whole.annotation_columns) or 'not named'}."
            )
    if sheet is not None:
        _join(columns, Path(sheet), sample, options.get("tab"), faults)
    return {name: sources[name] for name in columns.table.index if name in sources}, columns


def _table(columns: Mapping[str, list[str]], samples: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(columns, list(samples), dtype=object)


def _join(columns: Columns, path: Path, sample: str | None, tab: str | None, faults: Faults) -> None:
    """Keep the samples that a sheet lists, and add its columns. One that both have must agree."""
    sheet = read_joined(path, list(columns.table.index), sample, tab, faults)
    added, own = _table(sheet.columns, sheet.names), columns.table.loc[list(sheet.names)]
    unusable = {column: reason for column, reason in columns.unusable.items() if column not in added}
    for column in own.columns.intersection(added.columns):
        if (differs := own[column].map(spelling) != added[column].map(spelling)).any():
            unusable[column] = f"differs between them for {differs.idxmax()!r}"
    columns.table, columns.unusable = own.assign(**added), unusable
    columns.owner, columns.separator = f"{columns.owner} with {path.name}", sheet.separator
    columns.notes += sheet.notes
