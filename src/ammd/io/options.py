"""The keywords that every reader takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    from ammd.io.panels.panel import Panel


class ReadOptions(TypedDict, total=False):
    """Each overrides the panel or a guess, and None leaves the choice to those."""

    panel: Panel | Mapping[str, Any] | str | PathLike[str] | None
    markers: Sequence[str] | None
    exclude: Sequence[str] | None
    keep: Sequence[str] | None
    # Tables and sample sheets
    separator: str | None
    decimal: str | None
    header: int | None
    tab: str | None
    kinds: Sequence[str] | Mapping[str, str] | None
    # Cytometry
    cytometry: bool | None
    roles: Sequence[str] | Mapping[str, str] | None
    cofactor: float | None
    compensation: str | PathLike[str] | None
    dataset: int | None
    # AnnData
    obsm: str | None
    layer: str | None
    counts: bool | None
