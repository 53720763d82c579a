"""The panel as a CSV file that users edit: settings, then a row for each channel."""

from __future__ import annotations

import csv
import io
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from ammd.data.numbers import is_number
from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.faults import Faults
from ammd.io.formats import cells
from ammd.io.panels.panel import Entry, Panel

_HEADER = ("marker", "use", "cofactor", "scale", "aliases", "detectors", "role", "marker_class")
_CATALYST = {"antigen": "marker", "fcscolname": "detectors"}
_YES, _NO = ("yes", "y", "true", "1", "x", "type", "state"), ("no", "n", "false", "0", "", "none")
_ANSWERS = {True: "yes", False: "no", None: ""}
_CLASSES = ("type", "state")
_FORMULA = ("=", "+", "-", "@", "\t", "\r", "'")


def panel_text(panel: Panel) -> str:
    rows = [
        ["cytometry", _ANSWERS[panel.cytometry]],
        ["counts", _ANSWERS[True if panel.components else panel.counts]],
        ["compensation", panel.compensation],
        *(["keep", rule] for rule in panel.keep or [""]),
        *([name, str(value)] for name in ("obsm", "layer", "dataset") if (value := getattr(panel, name))),
        [],
        list(_HEADER),
    ]
    for e in panel.entries:
        transform = ["" if value is None else f"{value:.15g}" for value in (e.cofactor, e.scale)]
        spellings = ["|".join(e.aliases), "|".join(e.detectors)]
        rows.append([e.name, "yes" if e.use else "no", *transform, *spellings, e.role, e.marker_class])
    text = io.StringIO()
    for row in rows:
        guarded = [f"'{cell}" if cell.startswith(_FORMULA) else cell for cell in row]
        csv.writer(text, lineterminator="\n").writerow(guarded + [""] * (len(_HEADER) - len(row)))
    return text.getvalue()


def read_panel(path: Path) -> Panel:
    """Only the `marker` column is needed: empty cofactors and scales are chosen later."""
    table, faults = cells.read_table(path, ("marker", "antigen")), Faults()
    if table is None or not table.body:
        raise InputError(f"The panel file {path.name} needs a column named 'marker', with a row for each.")
    headings = [_CATALYST.get(heading, heading) for heading in map(names.fold, table.header)]
    rows = [dict(zip(headings, (cell.removeprefix("'") for cell in row), strict=True)) for row in table.body]
    transforms = zip(_numbers(rows, "cofactor", faults), _numbers(rows, "scale", faults), strict=True)
    entries = [_entry(row, *transform, faults) for row, transform in zip(rows, transforms, strict=True)]
    # A channel that has become another's alias needs no row of its own, so one left behind is no fault.
    aliases = {alias for e in entries for alias in e.aliases if e.use and alias != e.name}
    entries = [e for e in entries if e.name not in aliases or (e.use and e.aliases)]

    settings: dict[str, list[str]] = defaultdict(list)
    for row in table.above:
        name, *values = (cell.removeprefix("'") for cell in row if cell)
        settings[names.fold(name)] += values
    first = {name: values[0] for name, values in settings.items() if values}
    if not first.get("dataset", "1").isdecimal():
        faults.append(f"dataset is {first['dataset']!r}, not a whole number.")
    cytometry, counts = (_yes(first[n], n, faults) if n in first else None for n in ("cytometry", "counts"))
    Faults(f"In {path.name}, {fault}" for fault in faults).raise_any()
    compensation = first.get("compensation", "file")
    return Panel(
        tuple(entries),
        cytometry,
        str(path.parent / compensation) if compensation.lower().endswith(".csv") else compensation,
        tuple(settings["keep"]),
        first.get("obsm"),
        first.get("layer"),
        int(first["dataset"]) if "dataset" in first else None,
        counts=counts,
    )


def _entry(row: dict[str, str], cofactor: float | None, scale: float | None, faults: Faults) -> Entry:
    aliases, detectors = (
        tuple(filter(None, map(str.strip, row.get(column, "").split("|"))))
        for column in ("aliases", "detectors")
    )
    name = row["marker"] or next(iter(detectors), "")
    marker_class = row.get("markerclass", "").casefold()
    marker_class = marker_class if marker_class in _CLASSES else ""
    use = _yes(row.get("use", row.get("markerclass", "yes")), f"'use' for {name}", faults)
    if use and not name:
        faults.append("a row that is to be used has no marker.")
    entry = Entry(name, use, row.get("role", ""), cofactor, scale, aliases, detectors, marker_class)
    if entry.role and use == (entry.role in roles.USED):
        return entry
    return replace(entry, use=not use).with_use(use)  # the role is missing, or from before an edit


def _yes(text: str, subject: str, faults: Faults) -> bool:
    if text.casefold() not in _YES + _NO:
        faults.append(f"{subject} is {text!r}: write yes or no.")
    return text.casefold() in _YES


def _numbers(rows: list[dict[str, str]], column: str, faults: Faults) -> list[float | None]:
    from ammd.data.arrow import to_numbers  # Arrow is slow to import

    texts = [row.get(column, "") for row in rows]
    for row, text in zip(rows, texts, strict=True):
        if text and not is_number(text):
            faults.append(f"the {column} of {row['marker']!r} is {text!r}, not a number.")
    try:
        values = to_numbers(column, [text if is_number(text) else "" for text in texts])
    except InputError:
        faults.append(f"a point or comma of a {column} could mark decimals or thousands. Write 6000 or 6.0.")
        return [None] * len(rows)
    return [None if math.isnan(value) else value for value in values.tolist()]
