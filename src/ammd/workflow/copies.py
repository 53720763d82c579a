"""Each cell's results, in the kind of file that the cell came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ammd.io import write_anndata_copy, write_fcs_copy
from ammd.io.outputs import csv_text
from ammd.io.source import Subset

if TYPE_CHECKING:
    from ammd.cohort.passes import Progress
    from ammd.io import FileCloud
    from ammd.io.writing import Annotate


def write_copies(
    folder: Path,
    clouds: Sequence[FileCloud],
    annotate: Annotate,
    uns: Mapping[str, Any],
    progress: Progress | None,
) -> None:
    """FCS and .h5ad files are copied with the results added. Other samples get a table of results by row."""
    folder.mkdir()
    taken: set[str] = set()

    def target(name: str, suffix: str) -> Path:
        # Safe on every file system, those that ignore letter case included.
        stem = re.sub(r"[^\w.+ -]|^[-.+ ]", "_", name)[-60:]
        while stem.casefold() in taken:
            stem += f"_{len(taken)}"
        taken.add(stem.casefold())
        return folder / f"{stem}_ammd{suffix}"

    in_anndata = defaultdict(list)
    for done, cloud in enumerate(clouds, 1):
        if cloud.is_fcs:
            write_fcs_copy(cloud, target(cloud.name, ".fcs"), annotate)
        elif cloud.path and cloud.path.suffix.lower() == ".h5ad":
            in_anndata[cloud.path].append(cloud)
        else:
            target(cloud.name, ".csv").write_bytes(csv_text(_by_row(cloud, annotate)).encode())
        if progress:
            progress("Writing the copies", done, len(clouds))
    for path, parts in in_anndata.items():
        write_anndata_copy(parts, target(path.stem, ".h5ad"), annotate, uns=uns)


def _by_row(cloud: FileCloud, annotate: Annotate) -> pd.DataFrame:
    source, parts = cloud.source, []
    for rows, cells in cloud.pieces():
        places = source.positions(rows) if isinstance(source, Subset) else rows
        parts.append(pd.DataFrame({"row": places, **annotate(cells)}))
    table = pd.concat(parts)
    return table.assign(row=table["row"] + 1)
