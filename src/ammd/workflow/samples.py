"""From a few files to a test of whether their rows differ."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ammd
from ammd.errors import InputError
from ammd.io import open_clouds
from ammd.io.outputs import check_file, write_file
from ammd.report import is_test_report
from ammd.words import counted, joined
from ammd.workflow import flags

if TYPE_CHECKING:
    from ammd.io import ReadOptions
    from ammd.rows.result import TestResult

_log = logging.getLogger("ammd")

_TUBES = (
    "This compares these tubes, not their conditions: two tubes of one condition usually differ too. "
    "To test conditions, give `ammd compare` several subjects for each."
)
_POOLED = (
    "This takes rows with the same {unit!r} to be independent. If they are not, p is too small: "
    "use `ammd compare --sample {unit} --group {sample}`."
)
_USUAL_PERMUTATIONS, _MOST_PERMUTATIONS = 999, 1_000_000


def permutations_for(level: float, given: int | None) -> int:
    """How many relabellings let the p-value fall to `level`, so that an alarm set there can ring."""
    least = 1 / _MOST_PERMUTATIONS
    if not least <= level < 1:
        raise InputError(
            f"--fail-at must be a p-value from {least:g} to below 1, such as 0.01; got {level:g}."
        )
    if given is None:
        return max(_USUAL_PERMUTATIONS, min(math.ceil(10 / level), _MOST_PERMUTATIONS) - 1)
    if 1 / (given + 1) > level:
        raise InputError(f"With {counted(given, 'permutation')}, p can never fall to {level:g}. Give more.")
    return given


@dataclass(frozen=True)
class FileTest:
    result: TestResult
    left_out: dict[str, str]  # the columns that were not compared, each with the reason
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """What `ammd test --json` prints."""
        result, differences = self.result, self.result.differences
        columns = zip(result.columns, differences.column_scores, differences.column_pvalues, strict=True)
        return {
            "statistic": result.statistic,
            "pvalue": result.pvalue,
            "at_floor": result.at_floor,
            "asymptotic_pvalue": result.asymptotic_pvalue if result.at_floor else None,
            "n_permutations": len(result.null_distribution),
            "block_length": result.block_length,
            "method": result.method,
            "scale": result.scale,
            "samples": dict(zip(result.names, result.sizes, strict=True)),
            "top_columns": result.top_columns,
            "columns": {name: {"share": share, "pvalue_adjusted": p} for name, share, p in columns},
            "left_out": self.left_out,
            "pairs": [pair._asdict() for pair in result.pairs],
            "notes": result.notes,
            "warnings": self.warnings,
            "version": ammd.__version__,
        }


def compare_files(
    files: Sequence[Path], *, sample: str | None, report: Path | None, read: ReadOptions, **options: Any
) -> FileTest:
    """Test whether the files' rows share one distribution. `options` go to the test; None is its default."""
    if len(files) < 2 and sample is None:
        raise InputError(
            "Give two or more files, or one table and --sample with the column that splits it. "
            "A sample sheet or a folder is for `ammd compare`."
        )
    if report is not None:
        check_file(report, is_ours=is_test_report)
    panel, clouds = open_clouds(files, sample=sample, **read)
    if len(clouds) < 2:
        raise InputError(f"The column {sample!r} has only one value, so there is nothing to compare.")
    reading = [*panel.describe(), *flags.shares_kept(clouds)]
    for sentence in reading:
        _log.info(sentence)
    options = {name: value for name, value in options.items() if value is not None}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        test: Any = ammd.two_sample_test if len(clouds) == 2 else ammd.k_sample_test
        result = test(*clouds, **options)
    doubts = [str(warning.message) for warning in caught]
    doubts += [warning for cloud in clouds for warning in cloud.quality().warnings]
    if sample is not None and (unit := flags.sample_column(clouds, but=sample)):
        doubts.append(_POOLED.format(unit=unit, sample=sample))
    left_out = {entry.name: entry.role for entry in panel.entries if not entry.use}
    notes = [note for note in result.notes if note not in doubts]
    if panel.cytometry:
        notes.append(_TUBES)
    elif left_out:
        notes.append(f"Not compared: {joined(name or 'a column with no name' for name in left_out)}.")
    result = replace(result, notes=tuple(notes))
    if report is not None:
        from ammd.report.samples import samples_report  # Matplotlib is slow to import

        settings = {"files": [file.name for file in files], "sample_column": sample, **options}
        settings["seed"] = settings.pop("rng", None)
        page = samples_report(result, flags=doubts, reading=reading, settings=settings)
        write_file(report, page, is_ours=is_test_report)
    return FileTest(result, left_out, doubts)
