"""Each cell's results, in the kind of file that the cell came from."""

from __future__ import annotations

import re
import shutil
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd.io import write_anndata_copy, write_fcs_copy
from ammd.io.formats.h5ad import AnnDataSource
from ammd.io.outputs import csv_text

if TYPE_CHECKING:
    from ammd.cohort.embedding.passes import Progress
    from ammd.io import FileCloud
    from ammd.io.writing import Align, Annotate


def write_copies(
    folder: Path,
    clouds: Sequence[FileCloud],
    annotate: Annotate,
    uns: Mapping[str, Any],
    progress: Progress | None,
    align: Align = None,
) -> None:
    """FCS and AnnData files are copied with the results added. Other samples get a table of results by row.

    A copy that fails is removed and warned of, so that it never costs the results.
    """
    folder.mkdir()
    taken: set[str] = set()

    def target(name: str, suffix: str) -> Path:
        # Safe on every file system, those that ignore letter case included.
        stem = re.sub(r"[^\w.+ -]|^[-.+ ]", "_", name)[-60:]
        while stem.casefold() in taken:
            stem += f"_{len(taken)}"
        taken.add(stem.casefold())
        return folder / f"{stem}_ammd{suffix}"

    def attempt(write: Callable[[Path], object], name: str, suffix: str) -> None:
        path = target(name, suffix)
        try:
            write(path)
        except Exception as error:  # HDF5 and Zarr raise nearly anything
            shutil.rmtree(path, ignore_errors=True)
            path.unlink(missing_ok=True)
            warnings.warn(f"The copy {path.name} was not written: {error}", stacklevel=1)

    in_anndata = defaultdict(list)
    for done, cloud in enumerate(clouds, 1):
        if cloud.is_fcs:
            attempt(partial(write_fcs_copy, cloud, annotate=annotate, align=align), cloud.name, ".fcs")
        elif cloud.path and isinstance(cloud.source.whole, AnnDataSource):
            in_anndata[cloud.path].append(cloud)
        else:
            attempt(partial(_write_rows, cloud, annotate, align), cloud.name, ".csv")
        if progress:
            progress("Writing the copies", done, len(clouds))
    for path, parts in in_anndata.items():
        attempt(
            partial(write_anndata_copy, parts, annotate=annotate, align=align, uns=uns),
            path.stem,
            path.suffix.lower(),
        )


def _write_rows(cloud: FileCloud, annotate: Annotate, align: Align, target: Path) -> None:
    parts = []
    for rows, cells in cloud.pieces():
        results = annotate(align(cloud.name, cells) if align else cells)
        parts.append(pd.DataFrame({"row": np.asarray(cloud.source.positions(rows)) + 1, **results}))
    target.write_bytes(csv_text(pd.concat(parts)).encode())
