"""From a sheet, a folder or an AnnData to a finished study."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ammd.cohort.compare import compare_groups
from ammd.cohort.embedding.passes import map_clouds
from ammd.errors import InputError
from ammd.io import open_cohort
from ammd.io.opening import is_path
from ammd.io.options import as_list
from ammd.workflow import flags
from ammd.workflow.analysis import Analysis, destination
from ammd.workflow.cell_types import open_cell_types
from ammd.workflow.question import Question

if TYPE_CHECKING:
    from ammd.cohort.embedding.passes import Progress
    from ammd.io import FileCloud, ReadOptions

_log = logging.getLogger("ammd")


def compare(
    data: Any,
    *,
    sample: str | None = None,
    sheet: str | PathLike[str] | None = None,
    group: str | None = None,
    subject: str | None = None,
    batch: str | None = None,
    covariates: Sequence[str] | None = None,
    case: str | None = None,
    against: str | None = None,
    formula: str | None = None,
    test: str | None = None,
    duration: str | None = None,
    event: str | None = None,
    subset: str | Sequence[str] | None = None,
    align: bool = True,
    reference_samples: str | None = None,
    cell_types: str | PathLike[str] | Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    copies: bool = False,
    figures: bool = False,
    n_references: int | None = None,
    n_permutations: int | None = None,
    rng: Any = None,
    cache: str | PathLike[str] | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> Analysis:
    """Read a cohort, study it and check its quality, as `ammd compare` does.

    Parameters
    ----------
    data
        A sample sheet, a folder of files, a long table or an AnnData; the last two on disk or in memory.
        It is never modified: `Analysis.annotate` puts the results into an AnnData.
    sample, group, subject, batch, covariates
        Columns of the sheet, the table or `obs`. Without `group` there is a map and clusters, but no test.
    sheet
        A sample sheet to join to a folder, a long table or an AnnData.
    against
        Compare the `case` group with this one alone, as `Study.contrast` does.
    formula, test
        Terms in the sheet's columns, in place of `group`, and the one to test.
    duration, event
        The columns of a survival study, in place of `group`.
    subset
        Rules on the sheet's columns, such as "visit == 2". Only the samples that pass are tested.
    reference_samples
        A yes-or-no column, or a rule, that marks the samples by which to align the batches.
    cell_types
        A column of the cells' types, several from coarse to fine, a Gating-ML file or a FlowJo workspace.
        By default a column named `cell_type` is used; "none" leaves it.
    case, align, n_references, n_permutations, rng, cache, device, progress
        As in `compare_groups`.
    out, copies, figures
        Where to save the results, as `Analysis.save` does. The folder is checked before the work starts.
    scheduler
        The address of a Dask scheduler, whose workers then read and embed the files.
    **options
        How to read the data, as in `read_clouds`.

    Examples
    --------
    >>> analysis = ammd.compare("samples.csv", group="condition", out="results", rng=0)  # doctest: +SKIP
    >>> analysis.study.regions  # doctest: +SKIP
    """
    columns = {"sample": sample, "group": group, "subject": subject, "batch": batch}
    for role, column in (columns | {"duration": duration, "event": event}).items():
        if not isinstance(column, str | None):
            raise InputError(f"{role}= takes the name of a column, but got a {type(column).__name__}.")
    question = Question(
        group, case, against, formula, test, duration, event, as_list(subset), reference_samples
    )
    question.check()
    cohort = open_cohort(
        data,
        sample=sample,
        sheet=sheet,
        group=group if formula is None and event is None else None,
        subject=subject,
        batch=batch,
        covariates=covariates,
        used=question.columns,
        **options,
    )
    cohort, design = question.arguments(cohort, find_subjects=subject is None)
    clouds = cohort.clouds
    for sentence in (*cohort.panel.describe(), *cohort.notes):
        _log.info(sentence)
    source = Path(data) if is_path(data) else None
    sizes: dict[str, Any] = {"n_references": n_references, "n_permutations": n_permutations}
    with nullcontext() if out is None else destination(Path(out), source, cohort) as folder:
        with nullcontext() if scheduler is None else _cluster(scheduler):
            study = compare_groups(
                {cloud.name: cloud for cloud in clouds},
                **design,
                align=align,
                cell_types=open_cell_types(cell_types, clouds),
                panel=cohort.panel,
                rng=rng,
                cache=cache,
                device=device,
                progress=progress,
                **{name: size for name, size in sizes.items() if size is not None},
            )
            if against is not None:
                study = study.contrast(study.case if case is None else case, against)
            checked = map_clouds(_checked, clouds, stage="Checking files", progress=progress)
        # A worker's copy of a file's cloud remembers what it found, so this process need not read the file.
        clouds[:] = [new if old.path else old for old, new in zip(clouds, checked, strict=True)]
        for sentence in flags.shares_kept(clouds):
            _log.info(sentence)
        analysis = Analysis(
            study,
            cohort,
            source,
            sample_column=sample,
            seed=rng if isinstance(rng, int) else None,
            confounds=study.confounds(flags.acquisition_facts(cohort, question.columns_of(cohort))),
            suspect_regions=flags.suspect_regions(study, clouds),
        )
        if folder is not None:
            analysis.write(folder, copies=copies, figures=figures, progress=progress)
    return analysis


def _checked(cloud: FileCloud) -> FileCloud:
    cloud.quality()
    return cloud


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'ammd[dask]'.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
