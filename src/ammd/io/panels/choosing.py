"""One panel for a set of sources. It sees their channels and pooled values, and never their labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from ammd.errors import InputError
from ammd.io import compensation, counts, names, roles
from ammd.io.cloud import FileCloud
from ammd.io.events import Events
from ammd.io.faults import Faults, listed, quoted
from ammd.io.formats.fcs import FcsSource
from ammd.io.options import ReadOptions, as_list
from ammd.io.panels import matching
from ammd.io.panels.cofactors import choose_transforms
from ammd.io.panels.file import read_panel
from ammd.io.panels.panel import Entry, Panel
from ammd.io.source import Source, evenly_spaced

# What is permuted later gets an equal say: samples in a cohort, rows in a test. One file alone has none.
Weighting = Literal["samples", "rows", "keywords"]
_POOL, _FEWEST_PER_FILE = 20_000, 100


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
    if options.get("obsm") or options.get("layer") or (options.get("counts") and not panel.layer):
        obsm, layer = options.get("obsm"), options.get("layer")
        panel = replace(panel, obsm=obsm, layer=layer or (None if obsm else "X"))
    for name in ("cytometry", "counts", "dataset"):
        if (value := options.get(name)) is not None:
            panel = replace(panel, **{name: value})  # type: ignore[arg-type]
    how = str(options.get("compensation") or panel.compensation)
    if how.casefold() in compensation.MODES:
        how = how.casefold()
    elif not how.partition(",")[0].isdecimal():
        how = compensation.read_spillover(Path(how))
    keep = tuple(dict.fromkeys([*panel.keep, *as_list(options.get("keep"))]))
    panel = replace(panel, compensation=how, keep=keep)
    panel.check()
    return panel


def settle(
    sources: Mapping[str, Source], draft: Panel, options: ReadOptions, weighting: Weighting, faults: Faults
) -> tuple[Panel, list[FileCloud]]:
    """One panel for the sources, and their clouds. If `faults` has grown, the panel is as far as it got."""
    panel, found, clouds = draft, Faults(), list[FileCloud]()
    if not sources:
        return panel, clouds
    every, wholes = list(sources.values()), list(dict.fromkeys(s.whole for s in sources.values()))
    changed = any(options.get(name) is not None for name in ("markers", "exclude", "roles", "cofactor"))
    stored = draft.is_complete and not changed and isinstance(options.get("panel"), Panel | Mapping)
    with found.gathered():
        panel = _with_matrix(panel, wholes)
        if counts.are_counts(wholes, panel, guess=options.get("cofactor") is None):
            wanted, unwanted = as_list(options.get("markers")), as_list(options.get("exclude"))
            panel = counts.with_components(every, panel, wanted, unwanted)
            panel = _with_choices(panel, options)[0]
        elif stored:
            if mismatches := matching.mismatches(panel.entries, wholes, by_detector=False):
                found += [*mismatches, "A stored panel or model needs every one of its columns."]
        else:
            panel = _with_channels(panel, every, wholes)
            with found.gathered():
                panel, settled = _with_choices(panel, options)
            if mismatches := matching.mismatches(panel.entries, wholes, by_detector=not draft.entries):
                advice = "Leave one out with --exclude, or give it an alias in the panel file"
                found += [*mismatches, f"The columns do not match. {advice} that `ammd inspect` writes."]
            if not found:
                unsettled = (
                    set() if draft.entries or weighting == "keywords" else set(panel.markers) - settled
                )
                panel = _with_values(panel, every, weighting, unsettled)
    for name, source in sources.items() if panel.entries else ():
        with found.gathered():
            clouds.append((counts.CountCloud if panel.components else FileCloud)(source, panel, name))
    with found.gathered():
        _require_one_compensation([cloud.events for cloud in clouds], draft.compensated)
    faults += found
    return panel, clouds


def _with_matrix(panel: Panel, wholes: Sequence[Source]) -> Panel:
    matrices = {source.matrix: source.name for source in reversed(wholes) if source.matrix}
    if len(matrices) > 1:
        raise InputError(
            f"Only some of {listed(matrices.values())} have X_pca. Name a matrix with --obsm or --layer."
        )
    obsm, layer = next(iter(matrices), (panel.obsm, panel.layer))
    return replace(panel, obsm=obsm, layer=layer)


def _with_channels(draft: Panel, sources: Sequence[Source], wholes: Sequence[Source]) -> Panel:
    """An entry for every channel, with the role that its name gives it."""
    cytometry, notes, left_out = draft.cytometry, [], dict[str, str]()
    for reasons in {id(source.left_out): source.left_out for source in sources}.values():
        left_out |= reasons
    categories = {name for source in wholes for name in source.levels}
    if cytometry is None:
        cytometry = any(isinstance(source, FcsSource) for source in wholes)
        others = {*left_out, *categories}
        layouts = ([c for c in cs if c.label not in others] for cs in {s.channels for s in wholes})
        if not cytometry and any(map(roles.names_are_cytometry, layouts)):
            cytometry = True
            notes.append("The column names are those of cytometry channels (--no-cytometry overrides this).")
    if cytometry:
        left_out |= dict.fromkeys(categories, matching.TEXT)
    entries = matching.gather(draft.entries, wholes, left_out, cytometry)
    return replace(draft, entries=entries, cytometry=cytometry, notes=tuple(notes))


def _with_choices(panel: Panel, options: ReadOptions) -> tuple[Panel, set[str]]:
    """The panel with the user's roles, markers and cofactor, and the channels whose use the user settled."""
    entries, given = list(panel.entries), _given_roles(options.get("roles"))
    wanted, unwanted = as_list(options.get("markers")), as_list(options.get("exclude"))
    places = {name: matching.find_entry(name, panel.entries) for name in [*given, *wanted, *unwanted]}
    if unknown := [name for name, index in places.items() if index is None]:
        raise InputError(f"No file has {quoted(unknown)}. They have {quoted((e.name for e in entries), 60)}.")
    new_roles = {places[name]: role for name, role in given.items()}
    chosen, excluded = {places[name] for name in wanted}, {places[name] for name in unwanted}
    for index, entry in enumerate(entries):
        if index in new_roles:
            entry = replace(entry, role=new_roles[index], use=new_roles[index] in roles.USED)
        entry = entry.with_use((index in chosen if wanted else entry.use) and index not in excluded)
        # Scatter is far brighter than the markers, so it keeps a cofactor of its own.
        if (cofactor := options.get("cofactor")) is not None and (
            entry.role != roles.SCATTER or not cofactor
        ):
            entry = replace(entry, cofactor=cofactor, scale=None)
        entries[index] = entry
    panel = replace(panel, entries=tuple(entries))
    panel.check()
    return panel, {entry.name for index, entry in enumerate(entries) if index in {*chosen, *new_roles}}


def _given_roles(given: Sequence[str] | Mapping[str, str] | None) -> dict[str, str]:
    pairs = given.items() if isinstance(given, Mapping) else (t.rpartition("=")[::2] for t in as_list(given))
    known, found = {role.casefold(): role for role in roles.CHOICES}, {}
    for name, role in pairs:
        if not name or role.strip().casefold() not in known:
            raise InputError(f"--role takes NAME=ROLE, and {role!r} is not one of {listed(roles.CHOICES)}.")
        found[name.strip()] = known[role.strip().casefold()]
    return found


def _with_values(panel: Panel, sources: Sequence[Source], weighting: Weighting, unsettled: set[str]) -> Panel:
    """The panel completed from the events: the roles of `unsettled` channels, cofactors, and notes."""
    if not panel.cytometry:
        as_given = [replace(e, cofactor=e.cofactor or 0.0, scale=e.scale or 1.0) for e in panel.entries]
        for at, entry in enumerate(as_given):
            if entry.use and entry.name in sources[0].levels:
                as_given[at] = replace(entry, role=roles.CATEGORY, cofactor=0.0, scale=1.0)
        return replace(panel, entries=tuple(as_given))
    unfiltered = replace(panel, keep=())
    files = [Events(source, unfiltered) for source in sources]
    unusable = {name for source in sources for name in (*source.faults, *source.levels)}
    watched = [n for n in panel.monitors if n not in unusable and all(n in file.found for file in files)]
    read = [entry for entry in panel.entries if entry.use or entry.name in watched]
    total, samples = sum(source.n_events for source in sources), []
    for file in files:
        n_events, equal_share = file.source.n_events, max(_FEWEST_PER_FILE, _POOL // len(files))
        count = equal_share if weighting == "samples" else -(-_POOL * n_events // total)
        samples.append(file.peek(evenly_spaced(n_events, count), [file.found[e.name] for e in read]))

    judged = _judged(read, files, samples, unsettled)
    chosen, notes = choose_transforms(judged, samples, files, by_keywords=weighting == "keywords")
    # Scripts that compensate, transform and save a file leave its matrix among the keywords.
    markers = [(a, b) for a, b in zip(judged, chosen, strict=True) if a.use and a.role == roles.MARKER]
    transformed = markers and all(a.cofactor is None and b.cofactor == 0 for a, b in markers)
    if transformed and panel.compensation in compensation.MODES and any(file.spillover for file in files):
        note = "Compensation is turned off: the spillover matrix does not apply to transformed values."
        panel = replace(panel, compensation="none", notes=(*panel.notes, note))
        return _with_values(panel, sources, weighting, unsettled)
    updated = dict(zip(read, chosen, strict=True))
    for entry in panel.entries:
        if entry.name in panel.monitors and entry.name not in watched:
            updated[entry] = replace(entry, role=f"{entry.role}, not in every file")
    return replace(
        panel,
        entries=tuple(updated.get(entry, entry) for entry in panel.entries),
        compensated=any(map(_is_compensated, files)),
        notes=(*notes, *panel.notes, *_file_notes(files)),
    )


def _judged(
    entries: Sequence[Entry], files: Sequence[Events], samples: Sequence[np.ndarray], unsettled: set[str]
) -> list[Entry]:
    """The entries, with those of the unsettled left out whose values are not a marker's."""
    columns = [column for column, entry in enumerate(entries) if entry.name in unsettled]
    by_name = dict(zip(names.made_unique([file.source.name for file in files]), files, strict=True))

    def is_constant(at: int, name: str) -> bool:
        source, channel = by_name[name].source, [by_name[name].found[entries[columns[at]].name]]
        first = source.stored(slice(0, 1), channel)
        return all((source.stored(span, channel) == first).all() for span in source.spans())

    rows = {name: sample[:, columns] for name, sample in zip(by_name, samples, strict=True)}
    found = roles.by_values([entries[column].channel for column in columns], rows, is_constant)
    new = {columns[at]: role for at, role in found.items()}
    return [replace(e, use=False, role=new[at]) if at in new else e for at, e in enumerate(entries)]


def _is_compensated(file: Events) -> bool:
    return bool(file.spillover) or file.uncompensated_because == compensation.ALREADY


def _require_one_compensation(files: Sequence[Events], expected: bool | None) -> None:
    """Compensation moves every cell, so files that differ in it differ in any test."""
    if not files or not files[0].panel.cytometry or files[0].panel.compensation != "file":
        return
    having = [file.source.file_name for file in files if _is_compensated(file)]
    # One file's matrix may also lack a marker that another's corrects.
    corrected = {n for f in files if f.spillover for n, at in f.found.items() if at in f.spillover.corrected}
    corrected &= set(files[0].panel.markers)
    lacking = [
        file.source.file_name
        for file in files
        if not _is_compensated(file)
        or (file.spillover and any(file.found.get(name) not in file.spillover.channels for name in corrected))
    ]
    if (having or expected) and (lacking or expected is False):
        others = "the files that the panel or model was made from"
        raise InputError(
            f"Compensation is mixed: {listed(dict.fromkeys(having), 8) or others} would be compensated, but "
            f"not {listed(dict.fromkeys(lacking), 8) or others}, for want of a whole spillover matrix. "
            "Give --compensation one CSV matrix for all, or 'none' to use none, or 'mixed' if the files "
            "without a matrix are compensated already."
        )


def _file_notes(files: Sequence[Events]) -> list[str]:
    having = defaultdict(list)
    for file in files:
        source, notes = file.source, list(file.source.notes)
        if file.spillover:
            matrix = "the file's own" if file.panel.compensation in compensation.MODES else "the given"
            notes.append(f"Compensated with {matrix} spillover matrix")
        elif file.is_fcs:
            notes.append(f"Not compensated, because {file.uncompensated_because}")
        if set(file.used) & set(names.spectral_detectors(source.channels)):
            notes.append("The channels are a spectral cytometer's raw detectors: the dyes are not unmixed")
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
