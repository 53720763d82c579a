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
from ammd.io.filters import find_column
from ammd.io.outputs import check_file, write_file
from ammd.report import is_test_report
from ammd.wording import notes as wording
from ammd.wording.rows import answer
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
_NOT_TO_COMPARE = ("time", "identifier", "empty", "by choice", "not in the panel")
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
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        """What `ammd test --json` prints."""
        result = self.result
        shares = dict(zip(result.columns, result.differences.column_scores, strict=True))
        columns = {
            change.column: {"share": shares[change.column], **change._asdict()} for change in result.changes
        }
        return {
            "statistic": result.statistic,
            "pvalue": result.pvalue,
            "effect_size": result.effect_size,
            "effect_interval": result.effect_interval,
            "at_floor": result.at_floor,
            "asymptotic_pvalue": result.asymptotic_pvalue if result.at_floor else None,
            "n_permutations": len(result.null_distribution),
            "block_length": result.block_length,
            "method": result.method,
            "scale": result.scale,
            "samples": dict(zip(result.names, result.sizes, strict=True)),
            "counted_rows": dict(zip(result.names, result.counted_rows, strict=True)),
            "top_columns": result.top_columns,
            "columns": {name: columns[name] for name in result.columns},
            "rules": [
                {
                    "text": rule.text,
                    "shares": dict(zip(result.names, rule.shares, strict=True)),
                    "pvalue_adjusted": rule.pvalue_adjusted,
                }
                for rule in result.rules
            ],
            "left_out": result.left_out,
            "pairs": [pair._asdict() for pair in result.pairs],
            "notes": result.notes,
            "warnings": self.warnings,
            "version": ammd.__version__,
        }


def compare_files(
    files: Sequence[Path],
    *,
    sample: str | None,
    report: Path | None,
    read: ReadOptions,
    is_check: bool = False,
    **options: Any,
) -> FileTest:
    """Test whether the files' rows share one distribution. `options` go to the test; None is its default.

    A check, whose passing will be acted on, refuses to pass over a column that could have been compared.
    """
    if len(files) < 2 and sample is None:
        raise InputError(
            "Give two or more files, or one table and --sample with the column that splits it. "
            "A sample sheet or a folder is for `ammd compare`."
        )
    if report is not None:
        check_file(report, is_ours=is_test_report)
    panel, clouds = open_clouds(files, sample=sample, mixed=True, **read)
    if len(clouds) < 2:
        raise InputError(f"The column {sample!r} has only one value, so there is nothing to compare.")
    left_out = {entry.name: entry.role for entry in panel.entries if not entry.use}
    if sample is not None:
        left_out.pop(find_column(sample, list(left_out)) or sample, None)
    unread = [f"{name!r} ({why})" for name, why in left_out.items() if why not in _NOT_TO_COMPARE]
    if is_check and unread and not (panel.cytometry or read.get("markers")):
        raise InputError(
            f"The check would pass over {joined(unread)}. Leave such a column out with --exclude, or name "
            "all that are to be compared with --marker."
        )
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
    notes = [note for note in result.notes if note not in doubts]
    if panel.cytometry:
        notes.append(_TUBES)
    elif left_out:
        notes.append(wording.left_out(left_out))
    result = replace(result, left_out=left_out, notes=tuple(notes))
    if report is not None:
        from ammd.report.samples import samples_report  # only a report needs pandas and Jinja

        settings = {"files": [file.name for file in files], "sample_column": sample, **options}
        settings["seed"] = settings.pop("rng", None)
        page = samples_report(result, answer(result), flags=doubts, reading=reading, settings=settings)
        write_file(report, page, is_ours=is_test_report)
    return FileTest(result, doubts)
