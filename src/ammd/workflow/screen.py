"""From files to a saved baseline, and from files to a screen against one."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import ammd
from ammd.data.clouds import Cloud
from ammd.data.frames import Layout
from ammd.errors import InputError
from ammd.io import FileCloud, Panel, open_clouds
from ammd.io.filters import find_column
from ammd.io.options import as_list
from ammd.io.outputs import check_file, csv_text, write_file
from ammd.report import is_test_report
from ammd.rows.baseline.fitting import FEWEST_UNITS
from ammd.wording import screen as wording
from ammd.words import joined
from ammd.workflow import flags
from ammd.workflow.baseline import Baseline
from ammd.workflow.baseline_file import check_destination

if TYPE_CHECKING:
    import pandas as pd

    from ammd.io import ReadOptions
    from ammd.wording.answer import Answer

_log = logging.getLogger("ammd")

_LAYOUT_OPTIONS = {"separator", "decimal", "header", "tab", "dataset", "compensation"}


@dataclass(frozen=True)
class FileScreen:
    baseline: Baseline
    table: pd.DataFrame  # ranked
    shifts: pd.DataFrame
    reading: list[str]
    warnings: list[str]

    @property
    def answer(self) -> Answer:
        return wording.answer(self.table, self.baseline)

    def summary(self) -> list[dict[str, Any]]:
        """What `ammd screen --json` prints."""
        table = self.table.reset_index()
        if "date" in table:
            table["date"] = [date.isoformat() for date in table["date"]]
        return [
            {**row, "null": self.baseline.null, "version": ammd.__version__}
            for row in table.to_dict("records")
        ]

    def write(self, table: Path | None, report: Path | None, settings: dict[str, Any]) -> None:
        if table is not None:
            write_file(table, csv_text(self.table, index=True), is_ours=_is_table)
        if report is not None:
            from ammd.report.screen import screen_report

            page = screen_report(
                self.table,
                self.answer,
                shifts=self.shifts,
                flags=self.warnings,
                reading=self.reading,
                settings=settings,
                method=wording.method(self.baseline),
            )
            write_file(report, page, is_ours=is_test_report)


def check_outputs(table: Path | None, report: Path | None) -> None:
    if table is not None:
        check_file(table, is_ours=_is_table)
    if report is not None:
        check_file(report, is_ours=is_test_report)
        if table is not None and table.resolve() == report.resolve():
            raise InputError("The table and the report need a file each.")


def _is_table(content: bytes) -> bool:
    return content.startswith(b"sample,n_rows,distance,effect_size,effect_size_low,effect_size_high,pvalue,")


def save_baseline(
    files: Sequence[Path], out: Path, *, unit: str | None, stratum: str | None, seed: int, read: ReadOptions
) -> Baseline:
    check_destination(out)
    panel, clouds = open_clouds(files, mixed=True, **_without(read, unit, stratum))
    _describe(panel, clouds)
    for warning in _doubts(clouds):
        warnings.warn(warning, stacklevel=2)
    baseline = _fit(clouds, unit, stratum, seed)
    baseline.save(out)
    return baseline


def screen_saved(path: Path, files: Sequence[Path], *, sample: str | None, read: ReadOptions) -> FileScreen:
    """Screen files against a saved baseline. They are read as its own were."""
    if not files:
        raise InputError(
            "Give a saved baseline and then the files to screen, or one table with --sample and --control."
        )
    if given := [name for name, value in read.items() if value is not None and name not in _LAYOUT_OPTIONS]:
        raise InputError(
            f"Files are read as the baseline's were, so give `ammd baseline` these: {joined(given)}."
        )
    baseline = Baseline.load(path)
    options: ReadOptions = {**read, **_reading_like(baseline)}
    panel, clouds = open_clouds(files, sample=sample, mixed=True, **options)
    if baseline.layout.columns is None and any(cloud.source.named for cloud in clouds):
        raise InputError(
            "The baseline was fitted to an array, whose columns have no names to match these files by. "
            "Fit it to a DataFrame, or screen .npy files."
        )
    if sample is None and (unit := _several_units(clouds, baseline.unit_column)):
        # Pooled, a bad day could hide among good ones.
        panel, clouds = open_clouds(files, sample=unit, mixed=True, **options)
    return _screen(baseline, clouds, [*panel.describe(), *flags.shares_kept(clouds)], _doubts(clouds))


def screen_against_controls(
    files: Sequence[Path],
    controls: Sequence[str],
    *,
    sample: str | None,
    unit: str | None,
    stratum: str | None,
    seed: int,
    read: ReadOptions,
) -> FileScreen:
    """Fit a baseline to the samples that `controls` name, and screen the others against it."""
    panel, clouds = open_clouds(files, sample=sample, mixed=True, **_without(read, unit, stratum))
    chosen = _named_by(controls, [cloud.name for cloud in clouds])
    if len(chosen) == len(clouds):
        raise InputError("Every sample is a control, so there is nothing to screen.")
    reading = _describe(panel, clouds)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        baseline = _fit([cloud for cloud in clouds if cloud.name in chosen], unit, stratum, seed)
    doubts = [*(str(warning.message) for warning in caught), *_doubts(clouds)]
    return _screen(baseline, [cloud for cloud in clouds if cloud.name not in chosen], reading, doubts)


def _screen(
    baseline: Baseline, clouds: Sequence[FileCloud], reading: list[str], doubts: list[str]
) -> FileScreen:
    table, shifts = baseline.screen_with_shifts({cloud.name: cloud for cloud in clouds})
    return FileScreen(baseline, wording.ranked(table), shifts, reading, doubts)


def _fit(clouds: Sequence[FileCloud], unit: str | None, stratum: str | None, seed: int) -> Baseline:
    """With no column of units, several files or controls are the units."""
    if unit is None and len(clouds) >= FEWEST_UNITS:
        units: Any = np.repeat(np.arange(len(clouds)), [cloud.n_rows for cloud in clouds])
    else:
        units = unit
    return Baseline(_Stacked(clouds), units=units, strata=stratum, rng=seed)


def _describe(panel: Panel, clouds: Sequence[FileCloud]) -> list[str]:
    reading = [*panel.describe(), *flags.shares_kept(clouds)]
    for sentence in reading:
        _log.info(sentence)
    return reading


def _doubts(clouds: Sequence[FileCloud]) -> list[str]:
    return [warning for cloud in clouds for warning in cloud.quality().warnings]


def _without(read: ReadOptions, *columns: str | None) -> ReadOptions:
    """Labels are not to be compared."""
    return {**read, "exclude": [*as_list(read.get("exclude")), *filter(None, columns)] or None}


def _reading_like(baseline: Baseline) -> ReadOptions:
    if baseline.panel is not None:
        return {"panel": baseline.panel}
    # It was fitted to values as they stood, in Python.
    layout = baseline.layout
    if layout.columns is None:
        return {"cytometry": False, "counts": False}
    kinds = dict(zip(baseline.columns, map(str, layout.kinds), strict=True))
    return {"cytometry": False, "counts": False, "markers": baseline.columns, "kinds": kinds}


def _several_units(clouds: Sequence[FileCloud], unit: str | None) -> str | None:
    """The baseline's column of units, if every file has it and some file holds more than one."""
    if unit is None:
        return None
    for cloud in clouds:
        names = [*cloud.source.annotation_columns, *(channel.label for channel in cloud.source.channels)]
        if find_column(unit, names) is None:
            return None
    return unit if any(len(cloud.annotation(unit).unique()) > 1 for cloud in clouds) else None


def _named_by(patterns: Sequence[str], names: Sequence[str]) -> set[str]:
    chosen: set[str] = set()
    for pattern in patterns:
        found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not found:
            raise InputError(f"--control {pattern!r} names no sample. They are {joined(map(repr, names))}.")
        chosen.update(found)
    return chosen


class _Stacked(Cloud):
    """The rows of several files that one panel reads, one file after another."""

    def __init__(self, parts: Sequence[FileCloud]) -> None:
        self.parts, self.name, self.panel = parts, "the baseline", parts[0].panel
        self.columns, self.n_columns, self.levels = (
            parts[0].columns,
            parts[0].n_columns,
            Layout.of(parts).levels,
        )
        self.may_have_gaps = any(part.may_have_gaps for part in parts)
        self.n_rows = sum(part.n_rows for part in parts)

    def chunks(self) -> Iterator[np.ndarray]:
        return (chunk for part in self.parts for chunk in part.chunks())

    def annotation(self, column: str) -> np.ndarray:
        return np.concatenate([np.asarray(part.annotation(column), object) for part in self.parts])
