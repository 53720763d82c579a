"""One panel for a set of sources. It sees their channels and pooled values, and never their labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ammd.io import matching, names
from ammd.io.cloud import FileCloud
from ammd.io.compensation import Unmixing, read_spillover
from ammd.io.faults import Faults, listed, quoted
from ammd.io.fcs import FcsSource
from ammd.io.panel import Entry, Panel, ReadOptions
from ammd.io.source import Source, Subset, evenly_spaced
from ammd.io.transform import choose_transforms

# What is permuted later gets an equal say: samples in a cohort, rows in a test. One file alone has none.
Weighting = Literal["samples", "rows", "keywords"]
_POOL, _FEWEST_PER_FILE = 20_000, 32
_COUNTER_NAMES = {
    "x",
    "x1",
    "1",
    "v1",
    "n",
    "no",
    "nr",
    "num",
    "number",
    "obs",
    "cell",
    "event",
    "key",
    "step",
}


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
        panel = Panel.from_dict(given) if isinstance(given, dict) else Panel.read(given)  # type: ignore[arg-type]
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
    wholes = list(dict.fromkeys(s.whole if isinstance(s, Subset) else s for s in sources))
    cytometry = draft.cytometry
    if cytometry is None:
        cytometry = any(isinstance(source, FcsSource) for source in wholes)
        if not cytometry and any(names.looks_like_cytometry(source.channels) for source in wholes):
            cytometry = True
            notes.append("The column names are those of cytometry channels (--no-cytometry overrides this).")

    entries = matching.gather(draft.entries, wholes, cytometry)
    if not draft.entries:
        entries = _without_bookkeeping(entries, sources, wholes)
    for option, use in (("markers", True), ("exclude", False)):
        wanted = {name: matching.find_entry(name, entries) for name in as_list(options.get(option))}  # type: ignore[arg-type]
        if unknown := [name for name, index in wanted.items() if index is None]:
            faults.append(
                f"No file has {quoted(unknown)}. They have {quoted((e.name for e in entries), 60)}."
            )
        elif wanted:
            indices = set(wanted.values())
            entries = tuple(
                _set_use(e, use) if i in indices else _set_use(e, False) if use else e
                for i, e in enumerate(entries)
            )
    if (cofactor := options.get("cofactor")) is not None:
        entries = tuple(
            replace(e, cofactor=cofactor, scale=None) if e.role != names.SCATTER or cofactor == 0 else e
            for e in entries
        )

    keyed = next((s for s in wholes if hasattr(s, "obsm")), None)
    matrix = {"obsm": keyed.obsm, "layer": None if keyed.obsm else keyed.layer or "X"} if keyed else {}  # type: ignore[attr-defined]
    panel = replace(draft, entries=entries, cytometry=cytometry, notes=tuple(notes), **matrix)
    faults += matching.mismatches(entries, sources, by_detector=not draft.entries)
    with faults.gathered():
        panel.check()
    return panel, faults


def _set_use(entry: Entry, use: bool) -> Entry:
    if entry.use == use:
        return entry
    role = names.role(names.Channel(next(iter(entry.detectors), entry.name), entry.name))
    if use:
        return replace(entry, use=True, role=role)
    return replace(entry, use=False, role=role if role in names.MONITORS else "by choice")


def _without_bookkeeping(
    entries: tuple[Entry, ...], sources: Sequence[Source], wholes: Sequence[Source]
) -> tuple[Entry, ...]:
    """Leave out a table's row numbers, identifiers and clocks, and what a long table says about its samples."""
    tables = [source for source in wholes if not isinstance(source, FcsSource) and source.annotation_columns]
    if not tables or len(entries) == 1:
        return entries
    counting: dict[int, list[bool]] = defaultdict(list)
    for source in tables:
        # The columns of an AnnData matrix are all measurements.
        if hasattr(source, "obsm") or source.n_events < 4:
            continue
        head = source.stored(slice(0, min(source.n_events, 200)), range(len(source.channels)))
        with np.errstate(invalid="ignore"):
            steps, whole = np.diff(head, axis=0), (head % 1 == 0).all(axis=0)
        by_one, rising = whole & (steps == 1).all(axis=0), whole & (steps > 0).all(axis=0)
        ticking = (steps >= 0).all(axis=0) & (head[-1] > head[0]) & (len(head) >= 10)
        for index, position in enumerate(matching.locate(entries, source.channels)):
            if position is not None:
                name = names.fold(entries[index].name)
                counting[index].append(
                    by_one[position]
                    or (rising[position] and name in _COUNTER_NAMES)
                    or (ticking[position] and name == "time")
                )
    per_sample = {
        column for source in sources if isinstance(source, Subset) for column in source.about_sample
    }

    def reason(index: int, entry: Entry) -> str:
        if entry.name in per_sample:
            return "describes the sample"
        if not counting[index] and not any(not hasattr(source, "obsm") for source in tables):
            return ""
        if names.is_identifier(entry.name) or (counting[index] and all(counting[index])):
            return "row number or identifier"
        return "date" if names.is_date(entry.name) else ""

    reasons = [reason(index, entry) if entry.use else "" for index, entry in enumerate(entries)]
    return tuple(
        replace(e, use=False, role=why) if why else e for e, why in zip(entries, reasons, strict=True)
    )


def choose_values(sources: Sequence[Source], panel: Panel, weighting: Weighting, *, may_drop: bool) -> Panel:
    """The panel completed from the events: constant channels, cofactors, and notes on what the files hold."""
    if not panel.cytometry:
        entries = (
            replace(e, cofactor=e.cofactor or 0.0, scale=e.scale or 1.0) if e.use else e
            for e in panel.entries
        )
        return replace(panel, entries=tuple(entries))
    unfiltered = replace(panel, keep=())
    clouds = [FileCloud(source, unfiltered, source.name) for source in sources]
    notes = [*panel.notes, *_file_notes(clouds)]
    monitors = [name for name in panel.monitors if all(name in cloud.found for cloud in clouds)]
    entries = tuple(
        replace(e, role=f"{e.role}, not in every file")
        if e.name in panel.monitors and e.name not in monitors
        else e
        for e in panel.entries
    )
    read = [entry for entry in entries if entry.use or entry.name in monitors]

    total, samples = sum(source.n_events for source in sources), []
    for cloud in clouds:
        n_events = cloud.source.n_events
        count = (
            max(_FEWEST_PER_FILE, _POOL // len(clouds))
            if weighting == "samples"
            else -(-_POOL * n_events // total)
        )
        values = cloud.linear(evenly_spaced(n_events, count), [cloud.found[entry.name] for entry in read])
        if not np.isfinite(values).all(axis=1).any():
            values = np.nan_to_num(values, nan=0, posinf=0, neginf=0)  # reading the cloud will name the cause
        samples.append(values[np.isfinite(values).all(axis=1)])

    chosen, reasons = choose_transforms(read, samples, sources, by_keywords=weighting == "keywords")
    if may_drop and weighting != "keywords":
        pool = np.concatenate(samples)
        flat = [c for c in np.flatnonzero((pool == pool[0]).all(axis=0)) if read[c].use]
        flat = [column for column in flat if _is_constant(clouds, read[column].name, pool[0, column])]
        for column in flat if len(flat) < len(panel.used) else ():
            chosen[column] = replace(read[column], use=False, role="constant")
    if bare := [entry.name for entry in chosen if entry.use and names.is_only_metal(entry.name)]:
        if len(bare) < len(panel.used) / 2:
            notes.append(
                f"No marker is named for {listed(bare)}. Use --exclude on those that hold no antibody."
            )
    updated = dict(zip(read, chosen, strict=True))
    return replace(panel, entries=tuple(updated.get(e, e) for e in entries), notes=(*reasons, *notes))


def _is_constant(clouds: Sequence[FileCloud], name: str, value: float) -> bool:
    """Over every event, since a sample of them can miss a rare population."""
    columns = (cloud.linear(span, [cloud.found[name]]) for cloud in clouds for span in cloud.source.spans())
    return all((column[np.isfinite(column)] == value).all() for column in columns)


def _file_notes(clouds: Sequence[FileCloud]) -> list[str]:
    files = defaultdict(list)
    for cloud in clouds:
        source, compensation = cloud.source, cloud.compensation
        if isinstance(compensation, Unmixing):
            matrix = "the file's own" if cloud.panel.compensation == "file" else "the given"
            files[f"Compensated with {matrix} spillover matrix"].append(source.name)
        elif cloud.is_fcs:
            files[f"Not compensated, because {compensation}"].append(source.name)
        if isinstance(source, FcsSource):
            parameters = [source.parameters[channel] for channel in cloud.channels]
            if any(p.decades for p in parameters):
                files["Log-amplified channels are made linear by $PnE"].append(source.name)
            if any(p.factor != 1 and not p.decades for p in parameters):
                files["Linear channels are divided by their gain, $PnG"].append(source.name)
        for note in source.notes:
            files[note].append(source.name)
    return [
        f"{note}." if len(having) == len(clouds) else f"{note}: {listed(having, 8)}."
        for note, having in files.items()
    ]
