"""`ammd test`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ammd.cli.console import note, say, say_json, warn
from ammd.cli.limits import FailAbove, FailAt, Limits
from ammd.cli.options import Json, Permutations, Sample, Seed, with_read_options


def _series(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Time series", show_default=False, **settings)


@with_read_options
def run_test(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Two or more FCS, CSV, Parquet, .npy or .h5ad files.")
    ],
    sample: Sample = None,
    json: Json = False,
    report: Annotated[Path | None, Option(metavar="HTML", help="Also write a report to this file.")] = None,
    fail_at: FailAt = None,
    fail_above: FailAbove = None,
    method: Annotated[
        str, Option(metavar="NAME", help="adaptive, or a baseline: plain, spectral, gaussian or ks.")
    ] = "adaptive",
    permutations: Permutations = None,
    seed: Seed = 0,
    dependent: Annotated[bool, _series("--dependent", help="The rows are in time order.")] = False,
    delays: Annotated[
        int | None, _series(metavar="N", help="Join each row to the N before it, to compare dynamics.")
    ] = None,
    period: Annotated[
        int | None, _series(metavar="ROWS", help="The length of a cycle, such as a day.")
    ] = None,
    block_length: Annotated[
        int | None, _series(metavar="ROWS", help="The length of the stretches that are permuted.")
    ] = None,
    **read: Any,
) -> None:
    """Test whether the rows of two or more files differ, and show where."""
    from ammd.workflow.samples import compare_files, permutations_for

    limits = Limits(fail_at, fail_above)
    if fail_at is not None:
        permutations = permutations_for(fail_at, permutations)
    tested = compare_files(
        files,
        sample=sample,
        report=report,
        read=read,  # type: ignore[arg-type]
        is_check=fail_at is not None or fail_above is not None,
        method=method,
        n_permutations=permutations,
        rng=seed,
        dependent=dependent,
        delays=delays,
        period=period,
        block_length=block_length,
    )
    result = tested.result
    for warning in tested.warnings:
        warn(warning)
    if json:
        say_json(tested.summary())
    else:
        say(str(result))
    if report is not None:
        note(f"Report: {report}")
    if fail_at is not None and result.at_floor and result.pvalue > fail_at:
        warn(f"These samples are too small for the p-value ever to reach {fail_at:g}.")
    limits.enforce([result.pvalue], [result.effect_interval[0]] if fail_above is not None else [])
