"""A panel holds every choice about reading, so that a later file can be read in the same way."""

from __future__ import annotations

import csv
import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from ammd.io import delimited, names
from ammd.io.faults import Faults, listed
from ammd.io.filters import parse_rule

_HEADINGS = {
    "marker": "marker",
    "antigen": "marker",
    "use": "use",
    "markerclass": "use",
    "cofactor": "cofactor",
    "scale": "scale",
    "aliases": "aliases",
    "detectors": "detectors",
    "fcscolname": "detectors",
    "role": "role",
}
_YES_NO = dict.fromkeys(("yes", "y", "true", "1", "x", "type", "state"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "", "none"), False
)
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


class ReadOptions(TypedDict, total=False):
    """The keywords of every reader. Each overrides the panel, and None leaves the choice to it."""

    panel: Panel | Mapping[str, Any] | str | PathLike[str] | None
    markers: Sequence[str] | None
    exclude: Sequence[str] | None
    cofactor: float | None
    cytometry: bool | None
    compensation: str | PathLike[str] | None
    keep: Sequence[str] | None
    obsm: str | None
    layer: str | None
    dataset: int | None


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
    def monitors(self) -> tuple[str, ...]:
        """The viability, DNA and bead channels that are left out."""
        return tuple(e.name for e in self.entries if not e.use and e.role in names.MONITORS)

    def describe(self) -> list[str]:
        """The choices, as sentences."""
        noun = "channel" if self.cytometry else "column"
        sentences = [
            f"Using {len(self.used)} {noun}{'s' * (len(self.used) != 1)}: {listed(self.markers, 60)}."
        ]
        left_out, transforms = defaultdict(list), defaultdict(list)
        for entry in self.entries:
            if not entry.use:
                left_out[entry.role].append(entry.name or "a column with no name")
        if left_out:
            sentences.append(
                f"Left out: {'; '.join(f'{listed(n)} ({role})' for role, n in left_out.items())}."
            )
        for entry in self.used:
            formula = f"arcsinh(x / {entry.cofactor:g})" if entry.cofactor else "x"
            transforms[formula if entry.scale in (1, None) else f"{entry.scale:g} * {formula}"].append(
                entry.name
            )
        if list(transforms) == ["x"]:
            sentences.append("No transform is applied.")
        elif len(transforms) == 1:
            sentences.append(f"Transform: {next(iter(transforms))} for every {noun}.")
        else:
            sentences.append(
                f"Transform: {'; '.join(f'{f} for {listed(n)}' for f, n in transforms.items())}."
            )
        if self.obsm or self.layer:
            matrix = (
                f"obsm[{self.obsm!r}]"
                if self.obsm
                else "X"
                if self.layer == "X"
                else f"layers[{self.layer!r}]"
            )
            sentences.append(f"Of AnnData, {matrix} is read.")
        if self.keep:
            sentences.append(f"Only events with {' and '.join(self.keep)} are kept.")
        return [*sentences, *self.notes]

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
            panel = cls(**frozen(fields) | {"entries": entries})
            panel.check()
        except (TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"The stored panel is damaged: {error!r}.") from None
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
            faults.append(f"No column is left to use. {' '.join(self.describe()[1:2])}")
        for rule in self.keep:
            with faults.gathered():
                parse_rule(rule)
        faults.raise_any()

    def to_csv(self) -> str:
        """The panel file: settings, then a row for each channel."""
        rows: list[list[Any]] = [
            ["cytometry", {True: "yes", False: "no", None: ""}[self.cytometry]],
            ["compensation", self.compensation],
            *(["keep", rule] for rule in self.keep or [""]),
            *([name, value] for name in ("obsm", "layer", "dataset") if (value := getattr(self, name))),
            [],
            ["marker", "use", "cofactor", "scale", "aliases", "detectors", "role"],
        ]
        for e in self.entries:
            numbers = ["" if value is None else f"{value:.15g}" for value in (e.cofactor, e.scale)]
            rows.append(
                [
                    e.name,
                    "yes" if e.use else "no",
                    *numbers,
                    "|".join(e.aliases),
                    "|".join(e.detectors),
                    e.role,
                ]
            )
        text = io.StringIO()
        padded = ([*map(str, row), *[""] * (7 - len(row))] for row in rows)
        csv.writer(text, lineterminator="\n").writerows(
            [f"'{cell}" if cell.startswith(_FORMULA) else cell for cell in row] for row in padded
        )
        return text.getvalue()

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Panel:
        """A panel file. Only its `marker` column is needed: empty cofactors and scales are chosen later."""
        path = Path(path)
        cells = [[cell.removeprefix("'") for cell in row] for row in delimited.read_cells(path)]
        if not (table := delimited.under_header(cells, ("marker", "antigen"))) or not table[1]:
            raise ValueError(
                f"The panel file {path.name} needs a column named 'marker', with a row for each."
            )
        header, body = table
        rows = [
            {_HEADINGS.get(names.fold(h), ""): cell for h, cell in zip(header, row, strict=True)}
            for row in body
        ]
        settings = defaultdict(list)
        for row in cells[: -len(body) - 1]:
            if filled := [cell for cell in row if cell]:
                settings[names.fold(filled[0])] += filled[1:]
        first = {name: values[0] for name, values in settings.items() if values}

        faults = Faults()

        def choice(text: str, subject: str) -> bool:
            if text.casefold() not in _YES_NO:
                faults.append(f"In {path.name}, {subject} is {text!r}: write yes or no.")
            return _YES_NO.get(text.casefold(), False)

        def numbers(column: str) -> list[float | None]:
            texts = [row.get(column, "") for row in rows]
            values = delimited.to_numbers(texts, path.name)
            for row, text, value in zip(rows, texts, values, strict=True):
                if text and value is None:
                    faults.append(
                        f"In {path.name}, the {column} of {row['marker']} is {text!r}, not a number."
                    )
            return values

        entries = []
        for row, cofactor, scale in zip(rows, numbers("cofactor"), numbers("scale"), strict=True):
            aliases, detectors = (
                tuple(filter(None, map(str.strip, row.get(column, "").split("|"))))
                for column in ("aliases", "detectors")
            )
            name = row["marker"] or next(iter(detectors), "")
            use = choice(row.get("use", "yes"), f"'use' for {name}")
            role = row.get("role") or names.role(names.Channel(name))
            role = "by choice" if not use and role in (names.MARKER, names.SCATTER) else role
            entries.append(Entry(name, use, role, cofactor, scale, aliases, detectors))
        if not first.get("dataset", "1").isdecimal():
            faults.append(f"In {path.name}, dataset is {first['dataset']!r}, not a whole number.")
        cytometry = choice(first["cytometry"], "cytometry") if "cytometry" in first else None
        faults.raise_any()
        panel = cls(
            tuple(entries),
            cytometry,
            first.get("compensation", "file"),
            tuple(settings["keep"]),
            first.get("obsm"),
            first.get("layer"),
            int(first["dataset"]) if "dataset" in first else None,
        )
        panel.check()
        return panel
