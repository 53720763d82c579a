"""Results for each event, written where users work: FCS copies and AnnData."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ammd.errors import InputError
from ammd.io import compensation
from ammd.io.cloud import FileCloud
from ammd.io.formats.fcs import SPILLOVER_KEYWORDS, FcsSource
from ammd.io.formats.h5ad import AnnDataSource, open_store
from ammd.io.formats.keywords import header_and_text, read_datasets
from ammd.io.formats.storage import to_linear

Annotate = Callable[[np.ndarray], Mapping[str, np.ndarray]]
Align = Callable[[str, np.ndarray], np.ndarray] | None  # from a sample's name and cells to what is annotated

# These describe the original's bytes, and not those of the copy.
_LAYOUT = re.compile(r"\$((BEGIN|END)(DATA|STEXT|ANALYSIS)|NEXTDATA|P\d+DATATYPE)")


def write_fcs_copy(
    cloud: FileCloud, target: str | PathLike[str], annotate: Annotate, *, align: Align = None
) -> None:
    """Copy a cloud's FCS file, with a channel `ammd_<key>` for each array that `annotate(chunk)` returns.

    Every stored event is copied. One that the cloud leaves out gets 0 in the new channels, and `ammd_kept`
    tells it from the others. Values stay as stored, to float32, but log-amplified ones are made linear.
    """
    source = cloud.source
    if not isinstance(source, FcsSource):
        raise InputError(f"{source.name} is not an FCS file, so it has no FCS copy.")
    added = _per_event([cloud], annotate, align, 0.0, kept="kept")
    detectors = [channel.detector for channel in source.channels]
    stored, logged = range(len(detectors)), [at for at, p in enumerate(source.parameters) if p.decades]
    detectors += [name for name in added if name not in detectors]  # a copy of a copy has them already
    keywords = _keywords(cloud, source, detectors, added) | {"$FIL": Path(target).name}
    with _created(Path(target)) as file, np.errstate(over="ignore"):
        file.write(header_and_text(keywords, 4 * source.n_events * len(detectors)))
        for span in source.spans():
            table = np.empty((span.stop - span.start, len(detectors)), "<f4")
            table[:, : len(stored)] = source.stored(span, stored)
            table[:, logged] = to_linear(table[:, logged], [source.parameters[at] for at in logged])
            for name, values in added.items():
                table[:, detectors.index(name)] = values[span]
            file.write(table.data)
        file.write(b"00000000")  # the checksum, which says that there is none


def _keywords(
    cloud: FileCloud, source: FcsSource, detectors: list[str], added: Mapping[str, np.ndarray]
) -> dict[str, str]:
    """The original's keywords, changed to describe floats and the added channels."""
    stored = next(islice(read_datasets(source.path), source.dataset - 1, None)).keywords
    keywords = {name: value for name, value in stored.items() if not _LAYOUT.fullmatch(name)}
    keywords |= {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L", "$ORIGINALITY": "Appended"}
    keywords |= {"$PAR": str(len(detectors)), "$TOT": str(source.n_events)}
    for number, detector in enumerate(detectors, 1):
        keywords |= {f"$P{number}N": detector, f"$P{number}B": "32", f"$P{number}E": "0,0"}
        if detector in added:
            keywords[f"$P{number}R"] = f"{np.abs(added[detector]).max() + 1:.0f}"
    for number, (channel, parameter) in enumerate(zip(source.channels, source.parameters, strict=True), 1):
        keywords[f"$P{number}S"] = channel.marker
        if parameter.decades:
            keywords |= {f"$P{number}R": f"{np.ceil(parameter.full_scale):.0f}", f"$P{number}G": "1"}

    # FlowKit compensates only with a matrix that has every channel but time and scatter.
    with suppress(InputError):  # a damaged matrix, read with compensation off, is copied as it is
        listed, matrix = cloud.spillover or compensation.parse(source.spillover)
        if matrix is not None:
            listed = list(dict.fromkeys([*listed, *added]))
            grown = np.eye(len(listed))
            grown[: len(matrix), : len(matrix)] = matrix
            names = {"$SPILLOVER", *keywords.keys() & SPILLOVER_KEYWORDS}
            keywords |= dict.fromkeys(sorted(names), compensation.keyword(listed, grown))
    return keywords


def annotate_anndata(
    adata: Any,
    clouds: Sequence[FileCloud],
    annotate: Annotate,
    *,
    uns: Mapping[str, Any] | None = None,
    align: Align = None,
    per_sample: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Add `annotate(chunk)`'s results to the AnnData that the clouds came from, as `ammd_<key>`.

    Vectors go to `obs`, matrices to `obsm`, and `uns` to `uns["ammd"]`. Each array of `per_sample` has a row
    for each cloud, which all its cells get. A cell that no cloud holds gets NaN, or 0 in a column of whole
    numbers. Cells are found by name, so `adata` may be sorted, or a part or the whole of what was read.
    """
    whole = clouds[0].source.whole
    if not isinstance(whole, AnnDataSource):
        raise InputError(f"The clouds came from {whole.name}, and not from an AnnData.")
    rows, known, given = np.arange(adata.n_obs), whole.obs_names, adata.obs_names
    if not known.equals(given):
        if repeated := [*known[known.duplicated()], *given[given.duplicated()]]:
            raise InputError(
                f"Cell names repeat, as {repeated[0]!r} does, so the cells cannot be found in an AnnData "
                "that was sorted, cut or renamed. Call obs_names_make_unique() before the comparison."
            )
        if not (given.isin(known).all() or known.isin(given).all()):
            raise InputError("The clouds did not come from this AnnData: its cells cannot be found by name.")
        rows = known.get_indexer(given)
    results = _per_event(clouds, annotate, align, np.nan)
    for key, table in (per_sample or {}).items():
        results[f"ammd_{key}"] = values = np.full((len(known), *table.shape[1:]), np.nan)
        for cloud, row in zip(clouds, table, strict=True):
            values[cloud.source.positions(slice(0, cloud.source.n_events))] = row
    for name, values in results.items():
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
    align: Align = None,
) -> None:
    """Copy the clouds' .h5ad file or Zarr store, and add the results. Nothing else is read or rewritten."""
    import anndata.io

    original, target = clouds[0].path, Path(target)
    if original is None or not isinstance(clouds[0].source.whole, AnnDataSource):
        raise InputError(f"{clouds[0].source.file_name} is not an .h5ad file.")
    results = _per_event(clouds, annotate, align, np.nan)
    with open_store(original) as root:
        old_layout = "encoding-type" not in root.attrs
    with anndata.settings.override(allow_write_nullable_strings=True):
        if original.is_dir():
            shutil.copytree(original, target, copy_function=shutil.copyfile)
            for folder in (target, *filter(Path.is_dir, target.rglob("*"))):
                folder.chmod(folder.stat().st_mode | 0o200)  # the original may be read-only
        else:
            with original.open("rb") as source, _created(target) as copy:
                shutil.copyfileobj(source, copy)
            if old_layout:
                anndata.read_h5ad(target).write_h5ad(target)
        with open_store(target, "r+") as root:
            elements = {
                ("obs" if values.ndim == 1 else "obsm", name): values for name, values in results.items()
            }
            for (group, name), element in (elements | ({("uns", "ammd"): dict(uns)} if uns else {})).items():
                if group not in root:
                    anndata.io.write_elem(root, group, {})
                anndata.io.write_elem(root[group], name, element)
            columns = [
                *root["obs"].attrs["column-order"],
                *(name for group, name in elements if group == "obs"),
            ]
            root["obs"].attrs["column-order"] = list(dict.fromkeys(map(str, columns)))
    if target.is_dir():
        import zarr

        zarr.consolidate_metadata(target)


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
    clouds: Sequence[FileCloud], annotate: Annotate, align: Align, fill: float, kept: str = ""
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
            cells = align(cloud.name, chunk) if align else chunk
            for key, values in {**annotate(cells), **dict.fromkeys(extra, np.ones(len(chunk)))}.items():
                name, values = f"ammd_{key}", np.asarray(values)
                if name not in results:
                    dtype = object if values.dtype.kind in "US" else values.dtype
                    results[name] = np.full((n_events, *values.shape[1:]), _blank(values, fill), dtype)
                results[name][places] = values
    return results
