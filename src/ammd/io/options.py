"""The keywords that every reader takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict

from ammd.data.kinds import Kind
from ammd.errors import InputError

if TYPE_CHECKING:
    from ammd.io.panels.panel import Panel

_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
_WIDE = 100  # a narrower table is converted whole, since cytometry's unused channels are still watched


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


@dataclass(frozen=True)
class TableOptions:
    """What the options and a given panel settle about tables, checked."""

    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    markers: frozenset[str] = frozenset()
    exclude: frozenset[str] = frozenset()
    mixed: bool = False  # whether categories and gaps are read

    @classmethod
    def of(cls, options: ReadOptions, draft: Panel, *, mixed: bool = False) -> TableOptions:
        separator, decimal, header = options.get("separator"), options.get("decimal"), options.get("header")
        separator = separator and _SEPARATORS.get(separator, separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f"The separator must be one character, or 'tab', but is {separator!r}.")
        if decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', but is {decimal!r}.")
        if header is not None and not (isinstance(header, int) and header >= 0):
            raise InputError(f"The header must be a line's number, or 0 for none, but is {header!r}.")
        kinds = {e.name: Kind.CATEGORY if e.role == Kind.CATEGORY else Kind.NUMBER for e in draft.used}
        kinds |= {} if mixed else dict.fromkeys(as_list(options.get("markers")), Kind.NUMBER)
        kinds |= given_kinds(options)
        # Filters and compensation read columns that are not themselves compared.
        selects = not (draft.keep or options.get("compensation"))
        markers, exclude = (
            (as_list(options.get("markers")), as_list(options.get("exclude"))) if selects else ([], [])
        )
        return cls(separator, decimal, header, kinds, frozenset(markers), frozenset(exclude), mixed)

    def unused(self, headings: Sequence[str]) -> dict[str, None]:
        """The columns that need not be converted, in order."""
        narrowed = self.markers and len(headings) > _WIDE and self.markers <= set(headings)
        return dict.fromkeys(h for h in headings if h in self.exclude or (narrowed and h not in self.markers))


def given_kinds(options: ReadOptions) -> dict[str, Kind]:
    given = options.get("kinds")
    pairs = (
        given.items()
        if isinstance(given, Mapping)
        else (rule.rpartition("=")[::2] for rule in as_list(given))
    )
    kinds = {str(name).strip(): str(kind).strip().lower() for name, kind in pairs}
    if "" in kinds or not set(kinds.values()) <= set(Kind) - {Kind.MISSING}:
        raise InputError(f"Give each kind as COLUMN=number, category, time or identifier; got {given!r}.")
    return {name: Kind(kind) for name, kind in kinds.items()}


def as_list(value: Sequence[str] | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else [str(item) for item in value]
