"""`ammd power`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ammd.cli.console import note, say, say_json
from ammd.cli.options import Json, Sample, Seed, with_read_options
from ammd.words import ALPHA


def _cohort(help: str) -> Any:
    return Option(metavar="COL", help=help, rich_help_panel="Planning a cohort", show_default=False)


@with_read_options
def power(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="The pilot: two files, or a cohort's sheet with --group.")
    ],
    power: Annotated[float, Option(metavar="P", help="The chance wanted of finding the difference.")] = 0.8,
    alpha: Annotated[float, Option(metavar="P", help="The level of the planned test.")] = ALPHA,
    json: Json = False,
    plot: Annotated[Path | None, Option(metavar="SVG", help="Also draw power against size.")] = None,
    sample: Sample = None,
    group: Annotated[str | None, _cohort("Column of groups: plan subjects, not rows.")] = None,
    subject: Annotated[str | None, _cohort("As in ammd compare.")] = None,
    batch: Annotated[str | None, _cohort("As in ammd compare.")] = None,
    covariate: Annotated[list[str] | None, _cohort("As in ammd compare. Repeatable.")] = None,
    seed: Seed = 0,
    **read: Any,
) -> None:
    """From a pilot, say how many rows or subjects a test needs."""
    from ammd.workflow.planning import plan_files, summary

    design = {"sample": sample, "group": group, "subject": subject, "batch": batch, "covariates": covariate}
    plan = plan_files(
        files,
        design=design,
        plot=plot,
        read=read,  # type: ignore[arg-type]
        power=power,
        alpha=alpha,
        seed=seed,
    )
    if json:
        say_json(summary(plan))
    else:
        say(str(plan))
    if plot is not None:
        note(f"Plot: {plot}")
