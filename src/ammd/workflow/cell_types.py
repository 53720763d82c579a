"""The user's own cell types: from a column, or from the gates of a Gating-ML file or a FlowJo workspace."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd.cohort.populations.cell_types import MOST_TYPES, SEPARATOR
from ammd.errors import InputError
from ammd.io.filters import find_column
from ammd.words import joined

if TYPE_CHECKING:
    from ammd.io import FileCloud

_USUAL_COLUMNS = ("cell_type", "celltype", "cell_types")
_GATE_FILES = (".xml", ".wsp")

_log = logging.getLogger("ammd")


@dataclass(frozen=True)
class EachCloud:
    """One cloud's labels at a time, so that a cohort's need not all be held."""

    clouds: Sequence[FileCloud]
    labels_of: Callable[[FileCloud], pd.DataFrame | pd.Categorical]

    def __len__(self) -> int:
        return len(self.clouds)

    def __iter__(self) -> Iterator[pd.DataFrame | pd.Categorical]:
        return map(self.labels_of, self.clouds)


def open_cell_types(
    source: str | PathLike[str] | Sequence[str] | None, clouds: Sequence[FileCloud]
) -> EachCloud | None:
    """`source` is a column, several from coarse to fine, a file of gates, or "none".

    By default it is the column named like `cell_type`, if every sample has one.
    """
    if source is None:
        return _usual_column(clouds)
    names = [str(source)] if isinstance(source, str | PathLike) else list(source)
    if names in ([], ["none"]):
        return None
    if not any(name.lower().endswith(_GATE_FILES) for name in names):
        return EachCloud(clouds, lambda cloud: pd.DataFrame({name: cloud.annotation(name) for name in names}))
    if len(names) > 1:
        raise InputError(f"Cell types come from columns or from one file of gates, not from {joined(names)}.")
    return _gated(Path(names[0]), clouds)


def _usual_column(clouds: Sequence[FileCloud]) -> EachCloud | None:
    for name in _USUAL_COLUMNS:
        if all(find_column(name, cloud.source.annotation_columns) for cloud in clouds):
            types = EachCloud(clouds, lambda cloud, name=name: cloud.annotation(name))  # type: ignore[misc]
            found = {label for own in types for label in own.unique()} - {""}
            if 1 < len(found) <= MOST_TYPES:
                _log.info(f"The column {name!r} gives {len(found)} cell types.")
                return types
    return None


def _gated(path: Path, clouds: Sequence[FileCloud]) -> EachCloud:
    try:
        import flowkit
    except ImportError:
        raise ImportError("Reading gates needs FlowKit: pip install 'ammd[gating]'.") from None
    if not path.is_file():
        raise InputError(f"There is no file of gates at {path}.")
    if others := [cloud.name for cloud in clouds if not cloud.is_fcs]:
        raise InputError(
            f"The gates in {path.name} can be applied only to FCS files, unlike {joined(others)}."
        )
    try:
        if path.suffix.lower() == ".wsp":
            samples = flowkit.parse_wsp(str(path))["samples"]
            strategies = {name: sample["gating_strategy"] for name, sample in samples.items()}
        else:
            strategies = dict.fromkeys(map(_file_name, clouds), flowkit.parse_gating_xml(str(path)))
    except Exception as error:  # FlowKit raises whatever its XML parser or its own lookups do
        raise InputError(f"{path.name} cannot be read as Gating-ML or a FlowJo workspace: {error}") from None

    def memberships(cloud: FileCloud) -> pd.DataFrame:
        sample = flowkit.Sample(str(cloud.path), ignore_offset_error=True, subsample=0)
        # A workspace knows a sample by its file's name, or by the name that the file holds.
        name = next((name for name in (_file_name(cloud), sample.id) if name in strategies), None)
        if name is None:
            raise InputError(f"{path.name} has no sample {_file_name(cloud)}: it has {joined(strategies)}.")
        sample.id = name
        try:
            results = strategies[name].gate_sample(sample)
        except Exception as error:  # as above, most often for a channel that the file lacks
            raise InputError(f"The gates in {path.name} do not fit {_file_name(cloud)}: {error}") from None
        return _table(results, cloud.events.positions(np.arange(cloud.n_rows)), path)

    return EachCloud(clouds, memberships)


def _file_name(cloud: FileCloud) -> str:
    return cloud.source.file_name


def _table(results: Any, kept: np.ndarray, path: Path) -> pd.DataFrame:
    """A boolean column for each of FlowKit's gates, named by its path."""
    if results.report.empty:
        raise InputError(f"{path.name} has no gates for {results.sample_id}.")
    columns = {}
    for name, ancestors in zip(results.report["gate_name"], results.report["gate_path"], strict=True):
        inside = results.get_gate_membership(name, tuple(ancestors))
        columns[SEPARATOR.join([*ancestors[1:], name])] = inside[kept]
    return pd.DataFrame(columns)
