"""The one path from files to clouds."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ammd.errors import InputError
from ammd.io import names
from ammd.io.cloud import FileCloud
from ammd.io.faults import Faults, quoted
from ammd.io.opening import is_one_table, is_path, open_source, open_sources, split
from ammd.io.options import ReadOptions, TableOptions, as_list, given_kinds
from ammd.io.panels.choosing import Weighting, draft_panel, settle
from ammd.io.panels.panel import Panel
from ammd.io.quality import non_finite_warning
from ammd.io.sheet import find_files, is_sheet
from ammd.io.source import Source
from ammd.parallel import single_threaded_blas, thread_map

if TYPE_CHECKING:
    import pandas as pd

_log = logging.getLogger("ammd")


def open_clouds(
    paths: Iterable[Any] | Mapping[str, Any],
    *,
    sample: str | None = None,
    mixed: bool = False,
    **options: Unpack[ReadOptions],
) -> tuple[Panel, list[FileCloud]]:
    """One panel for all the files, and a cloud for each that reads it when asked.

    With `sample`, each file is a long table or an AnnData, and gives a cloud for each value of that column.
    With `mixed`, tables that are not cytometry keep their categories and gaps. The panel's unused entries
    say what was left out, and their roles why.
    """
    panel, clouds = _open(paths, sample, options, "rows", mixed=mixed)
    if panel.cytometry and any(cloud.source.levels or cloud.source.may_have_gaps for cloud in clouds):
        return _open(paths, sample, options, "rows")
    return panel, clouds


def _open(
    paths: Any, sample: str | None, options: ReadOptions, weighting: Weighting, *, mixed: bool = False
) -> tuple[Panel, list[FileCloud]]:
    draft, faults = draft_panel(options), Faults()
    found = find_files(paths, sample, options, faults)
    sources = open_sources(
        found.files, draft, TableOptions.of(options, draft, mixed=mixed), faults, found.datasets
    )
    if sample is not None and not found.columns:
        parts: list[tuple[str, Source]] = []
        for source in sources.values():
            with faults.gathered():
                parts += split(source, sample, cohort=weighting == "samples").samples.items()
        sources = dict(
            zip(names.made_unique([name for name, _ in parts]), (part for _, part in parts), strict=True)
        )
    for note in found.notes:
        _log.info(note)
    panel, clouds = settle(sources, draft, checked_options(options, sources, (), faults), weighting, faults)
    faults.raise_any()
    return panel, clouds


def checked_options(
    options: ReadOptions, sources: Mapping[str, Source], sheet_columns: Iterable[str], faults: Faults
) -> ReadOptions:
    """The options, once each kind names a column. The name of a column of lists stands for its parts."""
    wholes = dict.fromkeys(source.whole for source in sources.values())
    labels = list(dict.fromkeys(channel.label for whole in wholes for channel in whole.channels))
    if kinds := given_kinds(options):
        known = [
            *sheet_columns,
            *labels,
            *(column for whole in wholes for column in whole.annotation_columns),
        ]
        if not faults and (unknown := set(map(names.fold, kinds)) - set(map(names.fold, known))):
            faults.append(
                f"--kind names {quoted(k for k in kinds if names.fold(k) in unknown)}, which is no column."
            )

    def parts(chosen: Sequence[str] | None) -> list[str] | None:
        each = (
            [label for label in labels if label.startswith(f"{name}[")] or [name] for name in as_list(chosen)
        )
        return [part for found in each for part in found] or None

    return {**options, "markers": parts(options.get("markers")), "exclude": parts(options.get("exclude"))}


def read_clouds(
    paths: Iterable[Any] | Mapping[str, Any] | str | PathLike[str],
    *,
    sample: str | None = None,
    **options: Unpack[ReadOptions],
) -> dict[str, pd.DataFrame]:
    """Read files into DataFrames of markers, with one panel chosen for all of them.

    Cytometry is scaled, compensated and transformed, and other tables are used as they stand. The choices
    are logged to the `ammd` logger, and each frame's `attrs["panel"]` can be given as `panel=` later.

    Parameters
    ----------
    paths
        FCS, CSV, TSV, Parquet, `.npy` or `.h5ad` files, data frames or AnnData objects; a dict that names
        them; a folder; or a sample sheet.
    sample
        The column that splits a long table or an AnnData into samples.
    **options
        Such as `markers`, `exclude`, `keep` and `panel`. The manual's page on inputs lists them all.
    """
    return _frames(*_open(paths, sample, options, "samples"))


def read_cloud(path: Any, *, preprocess: bool = True, **options: Unpack[ReadOptions]) -> pd.DataFrame:
    """Read one file into a DataFrame, by `panel=` or else by what the file's keywords alone fix.

    To compare files, use `read_clouds`, which fits the cofactors to all of them together. With
    `preprocess=False`, the frame has every stored event and channel, with the stored values.
    """
    if is_path(path) and (is_sheet(Path(path)) or (Path(path).is_dir() and not is_one_table(Path(path)))):
        raise InputError(f"{path} is a folder or a sample sheet: read_clouds reads those.")
    if preprocess:
        return _frames(*_open([path], None, options, "keywords")).popitem()[1]
    source = open_source(path, draft := draft_panel(options), TableOptions.of(options, draft))
    if source.n_events == 0:
        raise InputError(f"{source.name} is empty: it has no events.")
    channels = range(len(source.channels))
    return _frame(source, lambda span: source.stored(span, channels), names.labels(source.channels))


class _Shared(dict[str, Any]):
    """pandas deep-copies a frame's attrs at every step, which for a wide panel costs more than the step."""

    def __deepcopy__(self, memo: Any) -> _Shared:
        return self


def _frames(panel: Panel, clouds: Sequence[FileCloud]) -> dict[str, pd.DataFrame]:
    for sentence in panel.describe():
        _log.info(sentence)
    frames, stored = {}, _Shared(panel.to_dict())
    for cloud in clouds:
        frame = _frame(cloud.source, cloud.read, panel.markers)
        if not panel.cytometry:
            frame = frame[[entry.name for entry in panel.entries if entry.use]]
        n_bad, by_channel = cloud.events.non_finite() if len(frame) < cloud.source.n_events else (0, {})
        if n_bad:
            warnings.warn(non_finite_warning(cloud.source.name, n_bad, by_channel), stacklevel=3)
        frame.attrs["panel"] = stored
        frames[cloud.name] = frame
    return frames


@single_threaded_blas()
def _frame(source: Source, read: Callable[[slice], np.ndarray], columns: Sequence[str]) -> pd.DataFrame:
    """The rows that `read` gives for each span of the source. The threads share the spans."""
    import pandas as pd

    def put(span: slice, block: np.ndarray) -> slice:
        values[filled := slice(span.start, span.start + len(block))] = block
        return filled

    first, *rest = source.spans()
    block = read(first)
    values = np.empty((source.n_events, len(columns)), block.dtype)
    parts = [put(first, block), *thread_map(lambda span: put(span, read(span)), rest)]
    if sum(part.stop - part.start for part in parts) < len(values):
        values = np.concatenate([values[part] for part in parts])
    return pd.DataFrame(values, columns=list(columns), copy=False)
