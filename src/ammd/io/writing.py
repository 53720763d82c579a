"""Results for each event, written where users work: FCS copies and AnnData."""

from __future__ import annotations

import re
import shutil
from array import array
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ammd.errors import InputError
from ammd.io.cloud import FileCloud
from ammd.io.formats.arrays import AnnDataSource
from ammd.io.formats.fcs import FcsSource
from ammd.io.formats.keywords import read_datasets

Annotate = Callable[[np.ndarray], Mapping[str, np.ndarray]]

# These describe the original's bytes, and not those of the copy.
_LAYOUT = re.compile(r"\$(DATATYPE|P\d+(E|DATATYPE))")


def write_fcs_copy(cloud: FileCloud, target: str | PathLike[str], annotate: Annotate) -> None:
    """Copy a cloud's FCS file, with a channel `ammd_<key>` for each array that `annotate(chunk)` returns.

    Every stored event is copied. One that the cloud leaves out gets 0 in the new channels, and `ammd_kept`
    tells it from the others. Values stay as stored, to float32, but log-amplified ones are made linear.
    """
    import flowio

    source = cloud.source
    if not isinstance(source, FcsSource):
        raise InputError(f"{source.name} is not an FCS file, so it has no FCS copy.")
    added = _per_event([cloud], annotate, 0.0, kept="kept")
    old = [index for index, channel in enumerate(source.channels) if channel.detector not in added]
    events = array("f", [0]) * (source.n_events * (len(old) + len(added)))
    table = np.frombuffer(events, np.float32).reshape(source.n_events, -1)
    for span in source.spans():
        table[span, : len(old)] = source.stored(span, old)
    keywords = _keywords(source) | {"$FIL": Path(target).name, "$ORIGINALITY": "Appended"}
    for column, index in enumerate(old):
        if (parameter := source.parameters[index]).decades:
            table[:, column] = parameter.to_linear(table[:, column])
            keywords |= {f"$P{column + 1}R": f"{np.ceil(parameter.full_scale):.0f}", f"$P{column + 1}G": "1"}
    for column, values in enumerate(added.values(), len(old)):
        table[:, column] = values
        keywords[f"$P{column + 1}R"] = f"{np.abs(values).max() + 1:.0f}"
    detectors, markers = zip(*(source.channels[index] for index in old), strict=True)
    with _created(Path(target)) as file:
        flowio.create_fcs(file, events, [*detectors, *added], [*markers, *[""] * len(added)], keywords)


def _keywords(source: FcsSource) -> dict[str, str]:
    """The original's keywords that hold for the copy too, and that FlowIO can write between its slashes."""
    stored = next(islice(read_datasets(source.path), source.dataset - 1, None)).keywords
    if source.spillover:
        stored = {"$SPILLOVER": source.spillover} | stored
    trimmed = {name: value.strip("/") for name, value in stored.items() if name and "/" not in name}
    return {name: value for name, value in trimmed.items() if value and not _LAYOUT.fullmatch(name)}


def annotate_anndata(
    adata: Any, clouds: Sequence[FileCloud], annotate: Annotate, *, uns: Mapping[str, Any] | None = None
) -> None:
    """Add `annotate(chunk)`'s results to the AnnData that the clouds came from, as `ammd_<key>`.

    Vectors go to `obs`, matrices to `obsm`, and `uns` to `uns["ammd"]`. A cell that no cloud holds gets
    NaN, or 0 in a column of whole numbers. Cells are found by name, so `adata` may be sorted, or a part or
    the whole of what was read.
    """
    whole = clouds[0].source.whole
    if not isinstance(whole, AnnDataSource):
        raise InputError(f"The clouds came from {whole.name}, and not from an AnnData.")
    rows = np.arange(adata.n_obs)
    if not (known := whole.obs_names).equals(adata.obs_names):
        nested = adata.obs_names.isin(known).all() or known.isin(adata.obs_names).all()
        if not (nested and known.is_unique and adata.obs_names.is_unique):
            raise InputError("The clouds did not come from this AnnData: its cells cannot be found by name.")
        rows = known.get_indexer(adata.obs_names)
    for name, values in _per_event(clouds, annotate, np.nan).items():
        values = values[rows]
        values[rows < 0] = _blank(values, np.nan)
        (adata.obs if values.ndim == 1 else adata.obsm)[name] = values
    if uns is not None:
        adata.uns["ammd"] = dict(uns)


def write_anndata_copy(
    clouds: Sequence[FileCloud],
    target: str | PathLike[str],
    annotate: Annotate,
    *,
    uns: Mapping[str, Any] | None = None,
) -> None:
    """Copy the clouds' .h5ad file with the results of `annotate_anndata`. Its matrices are not loaded."""
    import anndata.io
    import h5py

    original = clouds[0].path
    if original is None or original.suffix.lower() != ".h5ad":
        raise InputError(f"{clouds[0].source.file_name} is not an .h5ad file.")
    with h5py.File(original) as file:
        results = anndata.AnnData(obs=anndata.io.read_elem(file["obs"]))
    annotate_anndata(results, clouds, annotate, uns=uns)
    with original.open("rb") as source, _created(Path(target)) as copy:
        shutil.copyfileobj(source, copy)
    with h5py.File(target, "r+") as file:
        anndata.io.write_elem(file, "obs", results.obs)
        for group, elements in (("obsm", results.obsm), ("uns", results.uns)):
            if group not in file:
                anndata.io.write_elem(file, group, {})
            for name, element in elements.items():
                anndata.io.write_elem(file[group], name, element)


def _created(target: Path) -> BinaryIO:
    try:
        return target.open("xb")
    except FileExistsError:
        raise InputError(
            f"{target} exists, and no file is ever overwritten. Write the copy elsewhere."
        ) from None


def _blank(values: np.ndarray, fill: float) -> str | float:
    return "" if values.dtype.kind in "OUS" else fill if values.dtype.kind == "f" else 0


def _per_event(
    clouds: Sequence[FileCloud], annotate: Annotate, fill: float, kept: str = ""
) -> dict[str, np.ndarray]:
    """The results, aligned with all the stored events of the one file that the clouds share."""
    wholes = {cloud.source.whole for cloud in clouds}
    if len(wholes) != 1:
        raise InputError("The clouds must all come from one file or AnnData.")
    n_events, results = wholes.pop().n_events, {}
    for cloud in clouds:
        extra = [kept] if kept and cloud.n_rows < n_events else []
        for rows, chunk in cloud.pieces():
            places = cloud.source.positions(rows)
            for key, values in {**annotate(chunk), **dict.fromkeys(extra, np.ones(len(chunk)))}.items():
                name, values = f"ammd_{key}", np.asarray(values)
                if name not in results:
                    dtype = object if values.dtype.kind in "US" else values.dtype
                    results[name] = np.full((n_events, *values.shape[1:]), _blank(values, fill), dtype)
                results[name][places] = values
    return results
