"""`ammd demo`, `ammd compare` and `ammd predict`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ammd.cli.console import note, progress_bars, say, say_json, warn
from ammd.cli.options import Json, Permutations, Sample, Seed, Sheet, with_layout_options, with_read_options
from ammd.errors import InputError
from ammd.words import joined


def _design(*names: str, help: str, metavar: str = "COL") -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="The design", show_default=False)


def _running(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Running", show_default=False, **settings)


Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results.")]
Cache = Annotated[Path | None, _running(metavar="DIR", help="Keep embeddings here, for later runs to reuse.")]
Device = Annotated[str | None, _running(metavar="NAME", help="Embed on this PyTorch device, such as cuda.")]


def demo(out: Out = Path("ammd-demo"), seed: Seed = 0) -> None:
    """Simulate a leukaemia-like cohort, and run a whole study on it."""
    from ammd.workflow.demo import NEW_PATIENT, run_demo

    say("This cohort is simulated: marrow from AML patients and healthy donors who do not exist.\n")
    with progress_bars() as progress:
        analysis = run_demo(out, seed=seed, progress=progress)
    _show(analysis, out)
    say(f"Next, try: {shlex.join(['ammd', 'predict', str(out), str(out / NEW_PATIENT)])}")


@with_read_options
def compare(
    data: Annotated[
        Path, Argument(metavar="INPUT", help="A sample sheet, a folder of files, an .h5ad or a long table.")
    ],
    out: Out,
    sample: Sample = None,
    sheet: Sheet = None,
    group: Annotated[list[str] | None, _design(help="Column of groups, or of a continuous outcome.")] = None,
    case: Annotated[
        list[str] | None, _design(metavar="GROUP", help="The group to set against the rest.")
    ] = None,
    against: Annotated[
        list[str] | None, _design(metavar="GROUP", help="Set the case against this group alone.")
    ] = None,
    formula: Annotated[
        list[str] | None, _design(metavar="TERMS", help="In place of --group: such as 'arm * visit + age'.")
    ] = None,
    test: Annotated[
        list[str] | None, _design(metavar="TERM", help="The formula's term to test, such as 'arm:visit'.")
    ] = None,
    duration: Annotated[
        list[str] | None, _design(help="Survival: column of times to the event or to censoring.")
    ] = None,
    event: Annotated[
        list[str] | None, _design(help="Survival: column with 1 for the event and 0 for censoring.")
    ] = None,
    subset: Annotated[
        list[str] | None, _design(metavar="RULE", help="Test only samples such as 'visit == 2'. Repeatable.")
    ] = None,
    subject: Annotated[
        list[str] | None, _design(help="Column that says whose each sample is, or 'none'.")
    ] = None,
    batch: Annotated[
        list[str] | None, _design(help="Column of batches, or 'none'. Groups are compared within them.")
    ] = None,
    no_align: Annotated[bool, _design("--no-align", help="Do not align the markers across batches.")] = False,
    reference_samples: Annotated[
        list[str] | None,
        _design(metavar="RULE", help="Align by these samples: a yes-or-no column, or 'type == bridge'."),
    ] = None,
    covariate: Annotated[list[str] | None, _design(help="Column to adjust for. Repeatable.")] = None,
    cell_types: Annotated[
        list[str] | None,
        _design(metavar="SOURCE", help="Your cell types: a column, a Gating-ML or .wsp file, or 'none'."),
    ] = None,
    figures: Annotated[bool, Option("--figures", help="Also write the figures as SVG files.")] = False,
    copies: Annotated[
        bool, Option("--copies", help="Also write copies of the files, with each cell's results.")
    ] = False,
    references: Annotated[
        int | None, Option(min=2, metavar="N", help="Reference points to use.", show_default=False)
    ] = None,
    permutations: Permutations = None,
    seed: Seed = 0,
    cache: Cache = None,
    no_cache: Annotated[
        bool, _running("--no-cache", help="Keep no embeddings, not even in OUT/.cache.")
    ] = False,
    scheduler: Annotated[str | None, _running(metavar="ADDRESS", help="Embed on this Dask cluster.")] = None,
    device: Device = None,
    **read: Any,
) -> None:
    """Study a cohort: who differs, where, and a classifier, in one report."""
    from ammd.workflow import cohort

    with progress_bars() as progress:
        analysis = cohort.compare(
            data,
            sample=sample,
            sheet=sheet,
            group=_one("--group", group, "For several columns, use --formula or --covariate."),
            case=_one("--case", case),
            against=_one("--against", against),
            formula=_one("--formula", formula),
            test=_one("--test", test),
            duration=_one("--duration", duration),
            event=_one("--event", event),
            subset=subset,
            subject=_one("--subject", subject),
            batch=_one("--batch", batch, "Give the others as --covariate."),
            align=not no_align,
            reference_samples=_one("--reference-samples", reference_samples),
            covariates=covariate,
            cell_types=cell_types or None,
            out=out,
            copies=copies,
            figures=figures,
            n_references=references,
            n_permutations=permutations,
            rng=seed,
            cache=None if no_cache else cache or out / ".cache",
            scheduler=scheduler,
            device=device,
            progress=progress,
            **read,
        )
    _show(analysis, out)


def _one(flag: str, values: list[str] | None, advice: str = "") -> str | None:
    """A flag's value. The parser alone would keep the last of several, and drop the others unsaid."""
    if values and len(set(values)) > 1:
        raise InputError(
            f"{flag} takes one value, but was given {joined(map(repr, values))}. {advice}".strip()
        )
    return values[0] if values else None


def _show(analysis: Any, out: Path) -> None:
    from ammd.workflow.analysis import REPORT_NAME

    for flag in analysis.flags:
        warn(flag)
    note("")
    say(f"{analysis.answer}\n\nReport: {out / REPORT_NAME}")


@with_layout_options
def predict(
    model: Annotated[Path, Argument(metavar="DIR", help="Results of ammd compare, or their model file.")],
    files: Annotated[list[str], Argument(metavar="FILE", help="The new samples.")],
    sample: Sample = None,
    batch: Annotated[
        str | None,
        Option(metavar="NAME", help="The samples' batch. A new one is aligned to the study's, as a whole."),
    ] = None,
    json: Json = False,
    cache: Cache = None,
    device: Device = None,
    **read: Any,
) -> None:
    """Predict the group, outcome or risk of new samples with a saved model."""
    from ammd.wording.prediction import describe_record
    from ammd.workflow import model as saved

    with progress_bars() as progress:
        records = saved.predict(
            model, files, sample=sample, batch=batch, cache=cache, device=device, progress=progress, **read
        )
    if json:
        say_json(records)
    else:
        say("\n".join(map(describe_record, records)))
    for record in records:
        if record["novel"]:
            warn(f"{record['sample']} is unlike all the training samples. Do not rely on its label.")
