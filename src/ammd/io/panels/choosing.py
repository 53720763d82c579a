"""One panel for a set of sources. It sees their channels and pooled values, and never their labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ammd.errors import InputError
from ammd.io import names
from ammd.io.compensation import Unmixing, read_spillover
from ammd.io.events import LARGEST, Events
from ammd.io.faults import Faults, listed, quoted
from ammd.io.formats.fcs import FcsSource
from ammd.io.options import ReadOptions
from ammd.io.panels import matching
from ammd.io.panels.bookkeeping import without_bookkeeping
from ammd.io.panels.cofactors import choose_transforms
from ammd.io.panels.file import read_panel
from ammd.io.panels.panel import Entry, Panel
from ammd.io.source import Source, evenly_spaced

# What is permuted later gets an equal say: samples in a cohort, rows in a test. One file alone has none.
Weighting = Literal["samples", "rows", "keywords"]
_POOL, _FEWEST_PER_FILE = 20_000, 32


def draft_panel(options: ReadOptions) -> Panel:
    """What the user has fixed before any file is opened."""
    if unknown := set(options) - set(ReadOptions.__annotations__):
        raise TypeError(
            f"Unknown options {quoted(unknown)}. The options are {listed(ReadOptions.__annotations__)}."
        )
    given = options.get("panel")
    if given is None or isinstance(given, Panel):
        panel = given or Panel()
    else:
        panel = Panel.from_dict(given) if isinstance(given, Mapping) else read_panel(Path(given))
    if options.get("obsm") or options.get("layer"):
        panel = replace(panel, obsm=options.get("obsm"), layer=options.get("layer"))
    if (cytometry := options.get("cytometry")) is not None:
        panel = replace(panel, cytometry=cytometry)
    if (dataset := options.get("dataset")) is not None:
        panel = replace(panel, dataset=dataset)
    compensation = str(options.get("compensation") or panel.compensation)
    if compensation.casefold() in ("file", "none"):
        compensation = compensation.casefold()
    elif not compensation.partition(",")[0].isdecimal():
        compensation = read_spillover(Path(compensation))
    keep = tuple(dict.fromkeys([*panel.keep, *as_list(options.get("keep"))]))
    panel = replace(panel, compensation=compensation, keep=keep)
    panel.check()
    return panel


def as_list(value: Sequence[str] | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else [str(item) for item in value]


def choose_channels(sources: Sequence[Source], draft: Panel, options: ReadOptions) -> tuple[Panel, Faults]:
    """The panel as far as names settle it, and every way in which the sources disagree with it."""
    faults, notes = Faults(), []
    wholes = list(dict.fromkeys(source.whole for source in sources))
    cytometry = draft.cytometry
    if cytometry is None:
        cytometry = any(isinstance(source, FcsSource) for source in wholes)
        if not cytometry and any(names.looks_like_cytometry(source.channels) for source in wholes):
            cytometry = True
            notes.append("The column names are those of cytometry channels (--no-cytometry overrides this).")

    entries = matching.gather(draft.entries, wholes, cytometry)
    if not draft.entries:
        entries = without_bookkeeping(entries, sources)
    with faults.gathered():
        if chosen := _indices(options.get("markers"), entries):
            entries = tuple(_set_use(entry, index in chosen) for index, entry in enumerate(entries))
    with faults.gathered():
        excluded = _indices(options.get("exclude"), entries)
        entries = tuple(_set_use(e, e.use and index not in excluded) for index, e in enumerate(entries))
    if (cofactor := options.get("cofactor")) is not None:
        # Scatter is far brighter than the markers, so it keeps a cofactor of its own.
        entries = tuple(
            replace(e, cofactor=cofactor, scale=None) if e.role != names.SCATTER or cofactor == 0 else e
            for e in entries
        )

    panel = replace(draft, entries=entries, cytometry=cytometry, notes=tuple(notes))
    matrices = {source.matrix: source.name for source in reversed(wholes) if source.matrix}
    if len(matrices) > 1:
        faults.append(
            f"Only some of {listed(matrices.values())} have X_pca. Name a matrix with --obsm or --layer."
        )
    for obsm, layer in matrices:
        panel = replace(panel, obsm=obsm, layer=layer)
    if mismatches := matching.mismatches(entries, sources, by_detector=not draft.entries):
        advice = (
            "Leave one out with --exclude, or give it an alias in the panel file that `ammd inspect` writes."
        )
        faults += [*mismatches, f"The columns do not match. {advice}"]
    with faults.gathered():
        panel.check()
    return panel, faults


def _indices(wanted: Sequence[str] | None, entries: tuple[Entry, ...]) -> set[int | None]:
    found = {name: matching.find_entry(name, entries) for name in as_list(wanted)}
    if unknown := [name for name, index in found.items() if index is None]:
        raise InputError(f"No file has {quoted(unknown)}. They have {quoted((e.name for e in entries), 60)}.")
    return set(found.values())


def _set_use(entry: Entry, use: bool) -> Entry:
    if entry.use == use:
        return entry
    role = names.role(names.Channel(next(iter(entry.detectors), entry.name), entry.name))
    if use:
        return replace(entry, use=True, role=role)
    return replace(entry, use=False, role=role if role in names.MONITORS else "by choice")


def choose_values(sources: Sequence[Source], panel: Panel, weighting: Weighting, *, may_drop: bool) -> Panel:
    """The panel completed from the events: constant channels, cofactors, and notes on what the files hold."""
    if not panel.cytometry:
        as_given = (replace(e, cofactor=e.cofactor or 0.0, scale=e.scale or 1.0) for e in panel.entries)
        return replace(panel, entries=tuple(as_given))
    unfiltered = replace(panel, keep=())
    files = [Events(source, unfiltered) for source in sources]
    notes = [*panel.notes, *_file_notes(files)]
    partial = {name for name in panel.monitors if any(name not in file.found for file in files)}
    entries = [
        replace(e, role=f"{e.role}, not in every file") if e.name in partial else e for e in panel.entries
    ]
    read = [entry for entry in entries if entry.use or entry.role in names.MONITORS]

    total, samples = sum(source.n_events for source in sources), []
    for file in files:
        n_events, equal_share = file.source.n_events, max(_FEWEST_PER_FILE, _POOL // len(files))
        count = equal_share if weighting == "samples" else -(-_POOL * n_events // total)
        values = file.linear(evenly_spaced(n_events, count), [file.found[entry.name] for entry in read])
        samples.append(np.where(np.abs(values) < LARGEST, values, 0))  # reading the cloud names the cause

    chosen, reasons = choose_transforms(read, samples, sources, by_keywords=weighting == "keywords")
    if _has_stale_matrix(files, read, chosen):
        note = "Compensation is turned off: the spillover matrix does not apply to transformed values."
        panel = replace(panel, compensation="none", notes=(*panel.notes, note))
        return choose_values(sources, panel, weighting, may_drop=may_drop)
    if may_drop and weighting != "keywords":
        pool = np.concatenate(samples)
        flat = [c for c in np.flatnonzero((pool == pool[0]).all(axis=0)) if read[c].use]
        flat = [column for column in flat if _is_constant(files, read[column].name, pool[0, column])]
        for column in flat if len(flat) < len(panel.used) else ():
            chosen[column] = replace(read[column], use=False, role="constant")
    bare = [entry.name for entry in chosen if entry.use and names.is_only_metal(entry.name)]
    if 0 < len(bare) < len(panel.used) / 2:
        notes.append(f"No marker is named for {listed(bare)}. Use --exclude on those that hold no antibody.")
    updated = dict(zip(read, chosen, strict=True))
    return replace(panel, entries=tuple(updated.get(e, e) for e in entries), notes=(*reasons, *notes))


def _has_stale_matrix(files: Sequence[Events], given: Sequence[Entry], chosen: Sequence[Entry]) -> bool:
    """Scripts that compensate, transform and save a file leave its matrix among the keywords."""
    markers = [(a, b) for a, b in zip(given, chosen, strict=True) if a.use and a.role == names.MARKER]
    transformed = bool(markers) and all(a.cofactor is None and b.cofactor == 0 for a, b in markers)
    has_matrix = any(isinstance(file.compensation, Unmixing) for file in files)
    return transformed and has_matrix and files[0].panel.compensation == "file"


def _is_constant(files: Sequence[Events], name: str, value: float) -> bool:
    """Over every event, since a sample of them can miss a rare population."""
    columns = (file.linear(span, [file.found[name]]) for file in files for span in file.source.spans())
    return all((column == value).all() for column in columns)


def _file_notes(files: Sequence[Events]) -> list[str]:
    having = defaultdict(list)
    for file in files:
        source, notes = file.source, list(file.source.notes)
        if isinstance(file.compensation, Unmixing):
            matrix = "the file's own" if file.panel.compensation == "file" else "the given"
            notes.append(f"Compensated with {matrix} spillover matrix")
        elif file.is_fcs:
            notes.append(f"Not compensated, because {file.compensation}")
        parameters = [source.parameters[at] for at in file.used] if isinstance(source, FcsSource) else []
        if any(p.decades for p in parameters):
            notes.append("Log-amplified channels are made linear by $PnE")
        if any(p.factor != 1 and not p.decades for p in parameters):
            notes.append("Linear channels are divided by their gain, $PnG")
        for note in notes:
            having[note].append(source.name)
    return [
        f"{note}." if len(of) == len(files) else f"{note}: {listed(of, 8)}." for note, of in having.items()
    ]
