"""A panel holds every choice about reading, so that a later file can be read in the same way."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import Faults, listed
from ammd.io.filters import parse_rule


@dataclass(frozen=True)
class Entry:
    """One channel. Its values become scale * arcsinh(x / cofactor), or scale * x where the cofactor is 0."""

    name: str
    use: bool = True
    role: str = names.MARKER  # for a channel left out, the reason
    cofactor: float | None = None  # None until chosen
    scale: float | None = None
    aliases: tuple[str, ...] = ()
    detectors: tuple[str, ...] = ()
    marker_class: str = ""  # "type" or "state", where a panel file says so

    @property
    def formula(self) -> str:
        if self.cofactor is None:
            return "not chosen yet"
        curve = f"arcsinh(x / {self.cofactor:g})" if self.cofactor else "x"
        return curve if self.scale in (1, None) else f"{self.scale:g} * {curve}"


@dataclass(frozen=True)
class Panel:
    """Which channels are used, under which names and transform, and which events are kept."""

    entries: tuple[Entry, ...] = ()
    cytometry: bool | None = None  # None until chosen
    compensation: str = "file"  # or "none", or a matrix as the FCS keyword holds it
    keep: tuple[str, ...] = ()
    obsm: str | None = None
    layer: str | None = None
    dataset: int | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def used(self) -> tuple[Entry, ...]:
        """In an order that no file's order of channels can change."""
        entries = (entry for entry in self.entries if entry.use)
        return tuple(sorted(entries, key=lambda e: (names.natural_order(names.key(e.name)), e.name)))

    @cached_property
    def markers(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.used)

    @property
    def marker_classes(self) -> dict[str, str]:
        """Whether a marker tells a cell's "type" or its "state", for the markers of which the panel says."""
        return {entry.name: entry.marker_class for entry in self.used if entry.marker_class}

    @cached_property
    def short_names(self) -> dict[str, str]:
        """For legends: each marker without its dye, metal and detector, unless two would then be alike."""
        short = {name: names.antibody(name) or name if self.cytometry else name for name in self.markers}
        uses = Counter(short.values())
        return {name: brief if uses[brief] == 1 else name for name, brief in short.items()}

    def entry(self, marker: str) -> Entry:
        """A marker's transform and detectors."""
        if marker not in self.markers:
            raise InputError(f"The panel has no marker {marker!r}. It has {listed(self.markers)}.")
        return self.used[self.markers.index(marker)]

    def to_instrument(self, marker: str, values: ArrayLike) -> np.ndarray:
        """From a cloud's values back to compensated, linear units, which are those of FlowJo's axes."""
        entry = self.entry(marker)
        unscaled = np.asarray(values, np.float64) / (entry.scale or 1)
        with np.errstate(over="ignore"):
            return entry.cofactor * np.sinh(unscaled) if entry.cofactor else unscaled

    def from_instrument(self, marker: str, values: ArrayLike) -> np.ndarray:
        """The inverse of `to_instrument`."""
        entry, linear = self.entry(marker), np.asarray(values, np.float64)
        return (entry.scale or 1) * (np.arcsinh(linear / entry.cofactor) if entry.cofactor else linear)

    @property
    def monitors(self) -> tuple[str, ...]:
        """The viability, DNA and bead channels that are left out."""
        return tuple(e.name for e in self.entries if not e.use and e.role in names.MONITORS)

    def describe(self, *, channels: bool = True) -> list[str]:
        """The choices, as sentences."""
        sentences = [self._using(), self._left_out(), self._transforms()] if channels else []
        if self.obsm:
            sentences.append(f"Of AnnData, obsm[{self.obsm!r}] is read.")
        elif self.layer:
            sentences.append(
                f"Of AnnData, {'X' if self.layer == 'X' else f'layers[{self.layer!r}]'} is read."
            )
        if self.keep:
            sentences.append(f"Only events with {' and '.join(self.keep)} are kept.")
        return [*filter(None, sentences), *self.notes]

    def _using(self) -> str:
        noun = ("channel" if self.cytometry else "column") + "s" * (len(self.used) != 1)
        return f"Using {len(self.used)} {noun}: {listed(self.markers, 60)}."

    def _left_out(self) -> str:
        by_role = defaultdict(list)
        for entry in self.entries:
            if not entry.use:
                by_role[entry.role].append(entry.name or "a column with no name")
        reasons = "; ".join(f"{listed(found)} ({role})" for role, found in by_role.items())
        return reasons and f"Left out: {reasons}."

    def _transforms(self) -> str:
        by_formula = defaultdict(list)
        for entry in self.used:
            by_formula[entry.formula].append(entry.name)
        if len(by_formula) == 1:
            (formula,) = by_formula
            return (
                "No transform is applied." if formula == "x" else f"Transform: {formula} for every channel."
            )
        return f"Transform: {'; '.join(f'{formula} for {listed(of)}' for formula, of in by_formula.items())}."

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        entries = [
            asdict(e) | {"aliases": list(e.aliases), "detectors": list(e.detectors)} for e in self.entries
        ]
        settings = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return settings | {"entries": entries, "keep": list(self.keep), "notes": list(self.notes)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Panel:
        def frozen(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
            }

        try:
            entries = tuple(Entry(**frozen(entry)) for entry in fields["entries"])
            panel = cls(**frozen({**fields, "entries": entries}))
            panel.check()
        except (TypeError, KeyError, AttributeError) as error:
            raise InputError(f"The stored panel is damaged: {error!r}.") from None
        return panel

    def check(self) -> None:
        faults, seen = Faults(), set()
        for entry in self.entries:
            if entry.cofactor is not None and not (entry.cofactor == 0 or 1e-6 <= entry.cofactor < math.inf):
                faults.append(
                    f"The cofactor of {entry.name} is {entry.cofactor}: give a positive number, or 0."
                )
            if entry.scale is not None and not 0 < entry.scale <= 1e6:
                faults.append(
                    f"The scale of {entry.name} is {entry.scale}: give a positive number up to 1e6."
                )
            if entry.use and entry.name in seen:
                faults.append(f"The panel lists {entry.name} twice.")
            seen |= {entry.name} if entry.use else set()
        if self.entries and not self.used:
            faults.append(f"No column is left to use. {self._left_out()}")
        if self.dataset is not None and self.dataset < 1:
            faults.append(f"Data sets are counted from 1, but {self.dataset} was asked for.")
        for rule in self.keep:
            with faults.gathered():
                parse_rule(rule)
        faults.raise_any()
