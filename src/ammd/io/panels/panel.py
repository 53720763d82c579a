"""A panel holds every choice about reading, so that a later file can be read in the same way."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.faults import Faults, listed
from ammd.io.filters import parse_rule
from ammd.words import counted

if TYPE_CHECKING:
    from ammd.data.counts import GeneComponents


@dataclass(frozen=True)
class Entry:
    """One channel. Its values become scale * arcsinh(x / cofactor), or scale * x where the cofactor is 0."""

    name: str
    use: bool = True
    role: str = roles.MARKER  # for a channel left out, the reason
    cofactor: float | None = None  # None until chosen
    scale: float | None = None
    aliases: tuple[str, ...] = ()
    detectors: tuple[str, ...] = ()
    marker_class: str = ""  # "type" or "state", where a panel file says so

    @property
    def channel(self) -> names.Channel:
        return names.Channel(next(iter(self.detectors), self.name), self.name)

    def with_use(self, use: bool) -> Entry:
        """Switched on or off by the user."""
        if use == self.use:
            return self
        role = roles.by_name(self.channel)
        if use:
            return replace(self, use=True, role=role if role == roles.SCATTER else roles.MARKER)
        return replace(self, use=False, role=role if role in roles.MONITORS else "by choice")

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
    compensation: str = "file"  # or "mixed" or "none", or a matrix as the FCS keyword holds it
    keep: tuple[str, ...] = ()
    obsm: str | None = None
    layer: str | None = None
    dataset: int | None = None
    notes: tuple[str, ...] = ()
    compensated: bool | None = None  # whether the files that it was made from were; None until known
    counts: bool | None = None  # whether the values are raw RNA counts, if the user has said
    components: GeneComponents | None = None  # fitted to such counts

    @property
    def is_complete(self) -> bool:
        """Whether it leaves nothing to choose."""
        chosen = all(entry.cofactor is not None and entry.scale is not None for entry in self.used)
        return bool(self.entries) and chosen and self.cytometry is not None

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
        return tuple(e.name for e in self.entries if not e.use and e.role in roles.MONITORS)

    def describe(self, *, channels: bool = True) -> list[str]:
        """The choices, as sentences."""
        sentences = [self._using(), self._left_out()] if channels else []
        if channels and not self.components:
            sentences.append(self._transforms())
        if self.obsm:
            sentences.append(f"Of AnnData, obsm[{self.obsm!r}] is read.")
        elif self.layer:
            matrix = self.layer if self.layer in ("X", "raw") else f"layers[{self.layer!r}]"
            sentences.append(f"Of AnnData, {matrix} is read.")
        if self.keep:
            sentences.append(f"Only events with {' and '.join(self.keep)} are kept.")
        return [*filter(None, sentences), *self.notes]

    def _using(self) -> str:
        noun = "channel" if self.cytometry else "column"
        return f"Using {counted(len(self.used), noun)}: {listed(self.markers, 60)}."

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

    def to_dict(self, *, fitted: bool = True) -> dict[str, Any]:
        """For JSON. Without `fitted`, the bulky components of RNA counts are left out."""
        entries = [
            asdict(e) | {"aliases": list(e.aliases), "detectors": list(e.detectors)} for e in self.entries
        ]
        settings = {name: getattr(self, name) for name in self.__dataclass_fields__}
        settings["components"] = self.components.to_dict() if self.components and fitted else None
        return settings | {"entries": entries, "keep": list(self.keep), "notes": list(self.notes)}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Panel:
        def frozen(values: Mapping[str, Any]) -> dict[str, Any]:
            return {
                name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
            }

        try:
            entries = tuple(Entry(**frozen(entry)) for entry in fields["entries"])
            known = {"compensated": _was_compensated(fields.get("notes", ())), **fields, "entries": entries}
            if fields.get("components"):
                from ammd.data.counts import GeneComponents  # Numba is slow to import

                known["components"] = GeneComponents.from_dict(fields["components"])
            panel = cls(**frozen(known))
            panel.check()
        except InputError:
            raise
        except (TypeError, KeyError, AttributeError, ValueError) as error:
            raise InputError(f"The stored panel is damaged: {error!r}.") from None
        return panel

    def check(self) -> None:
        faults, uses = Faults(), Counter(entry.name for entry in self.entries if entry.use)
        faults += [f"The panel lists {name} twice." for name, count in uses.items() if count > 1]
        for entry in self.entries:
            if entry.cofactor is not None and not (entry.cofactor == 0 or 1e-6 <= entry.cofactor < math.inf):
                faults.append(
                    f"The cofactor of {entry.name} is {entry.cofactor}: give a positive number, or 0."
                )
            if entry.scale is not None and not 0 < entry.scale <= 1e6:
                faults.append(
                    f"The scale of {entry.name} is {entry.scale}: give a positive number up to 1e6."
                )
        if self.entries and not self.used:
            faults.append(f"No column is left to use. {self._left_out()}")
        if self.dataset is not None and self.dataset < 1:
            faults.append(f"Data sets are counted from 1, but {self.dataset} was asked for.")
        for rule in self.keep:
            with faults.gathered():
                parse_rule(rule)
        faults.raise_any()


def _was_compensated(notes: Sequence[str]) -> bool | None:
    """The panels of release 0.1.0 say it only in their notes."""
    said = {
        note.startswith("Compensated") or "compensated already" in note
        for note in notes
        if note.startswith(("Compensated with", "Not compensated"))
    }
    return said.pop() if len(said) == 1 else None
