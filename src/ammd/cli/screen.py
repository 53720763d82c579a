"""`ammd baseline` and `ammd screen`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from ammd.cli import console
from ammd.cli.console import note, say, say_json, warn
from ammd.cli.limits import FailAbove, FailAt, Limits
from ammd.cli.options import Json, Sample, Seed, with_read_options
from ammd.errors import InputError
from ammd.words import p_value, percent

if TYPE_CHECKING:
    import pandas as pd

    from ammd.io import ReadOptions

_MOST_PRINTED = 30

Unit = Annotated[
    str | None,
    Option(
        metavar="COL", help="Column of each row's day, well or guide. Their variation counts as ordinary."
    ),
]
Stratum = Annotated[
    str | None, Option(metavar="COL", help="Column of each row's replicate or batch, to compare within it.")
]


@with_read_options
def baseline(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="A table of ordinary rows, or four or more files, each a unit."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where to save the baseline.")],
    unit: Unit = None,
    stratum: Stratum = None,
    seed: Seed = 0,
    **read: Any,
) -> None:
    """Fit a baseline once and save it, so that `ammd screen` can check new samples against it."""
    from ammd.workflow.screen import save_baseline

    say(str(save_baseline(files, out, unit=unit, stratum=stratum, seed=seed, read=cast("ReadOptions", read))))
    note(f"Baseline: {out}")


@with_read_options
def screen(
    files: Annotated[
        list[Path],
        Argument(
            metavar="FILE", help="A saved baseline and then the samples; with --control, only the samples."
        ),
    ],
    sample: Sample = None,
    control: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A sample that is the baseline, or a pattern such as 'NT*'. Repeatable."),
    ] = None,
    unit: Unit = None,
    stratum: Stratum = None,
    json: Json = False,
    table: Annotated[
        Path | None, Option(metavar="CSV", help="Also write every sample's row to this file.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="HTML", help="Also write a report to this file.")] = None,
    fail_at: FailAt = None,
    fail_above: FailAbove = None,
    seed: Seed = 0,
    **read: Any,
) -> None:
    """Test many samples against one baseline, and rank them. The limits apply to adjusted p-values."""
    from ammd.workflow.screen import check_outputs, screen_against_controls, screen_saved

    limits, options = Limits(fail_at, fail_above), cast("ReadOptions", read)
    check_outputs(table, report)
    if control:
        found = screen_against_controls(
            files, control, sample=sample, unit=unit, stratum=stratum, seed=seed, read=options
        )
    elif unit or stratum:
        raise InputError("--unit and --stratum go with --control, or with `ammd baseline`, which saves them.")
    else:
        found = screen_saved(files[0], files[1:], sample=sample, read=options)
    for warning in found.warnings:
        warn(warning)
    settings: dict[str, Any] = {"files": [file.name for file in files], "sample_column": sample}
    if control:
        settings |= {"controls": control, "unit_column": unit, "stratum_column": stratum, "seed": seed}
    found.write(table, report, settings)
    if json:
        say_json(found.summary())
    else:
        say(f"{found.answer}\n")
        _print_rows(found.table)
    for label, path in ("Table", table), ("Report", report):
        if path is not None:
            note(f"{label}: {path}")
    limits.enforce(found.table["pvalue_adjusted"], found.table["effect_size_low"])


def _print_rows(ranked: "pd.DataFrame") -> None:
    rows = [
        (
            row.Index,
            f"{row.n_rows:,}",
            f"{row.distance:.2f}",
            percent(row.effect_size),
            p_value(row.pvalue),
            p_value(row.pvalue_adjusted),
            row.cluster or "",
            row.top_columns,
        )
        for row in ranked.head(_MOST_PRINTED).itertuples()
    ]
    console.table(("sample", "rows", "distance", "size", "p", "adjusted p", "cluster", "columns"), rows)
    if len(ranked) > _MOST_PRINTED:
        say(f"...and {len(ranked) - _MOST_PRINTED:,} more. --table, --json and --report give them all.")
