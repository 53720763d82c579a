"""Which channel of a file is which entry of a panel: by marker, else by detector."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.faults import Faults, listed, quoted
from ammd.io.names import Channel
from ammd.io.panels.panel import Entry
from ammd.io.source import Source

TEXT = "not numbers"


@lru_cache(maxsize=64)
def locate(entries: tuple[Entry, ...], channels: tuple[Channel, ...]) -> tuple[int | None, ...]:
    """Each entry's position among the channels. A spelling that fits two of either matches neither."""
    found: list[int | None] = [None] * len(entries)
    labels = names.labels(channels)

    def pair(spellings: Callable[[Entry], Iterable[str]], spelling: Callable[[int], str | None]) -> None:
        offers = defaultdict(list)
        for position in set(range(len(channels))) - set(found):
            offers[spelling(position)].append(position)
        wishes = {i: dict.fromkeys(spellings(entry)) for i, entry in enumerate(entries) if found[i] is None}
        demand = Counter(wish for wished in wishes.values() for wish in wished)
        for index, wished in wishes.items():
            found[index] = next((offers[w][0] for w in wished if demand[w] == len(offers[w]) == 1), None)

    def unless_twin(position: int) -> str | None:
        outdone = names.twins(channels).get(position) == names.UNCOMPENSATED_TWIN
        return None if outdone else names.detector_key(channels[position].detector)

    pair(lambda e: (e.name, *e.aliases), labels.__getitem__)
    if None in found:
        pair(lambda e: map(names.fold, (e.name, *e.aliases)), lambda p: names.fold(labels[p]))
        pair(lambda e: map(names.key, (e.name, *e.aliases)), lambda p: names.key(labels[p]))
        pair(lambda e: map(names.detector_key, (e.name, *e.aliases)), unless_twin)
        pair(
            lambda e: map(names.detector_key, e.detectors),
            lambda p: None if channels[p].marker else unless_twin(p),
        )
    return tuple(found)


def positions(entries: tuple[Entry, ...], source: Source) -> tuple[int | None, ...]:
    """`locate`, but by position where one side has no names, as for bare arrays."""
    numeric = [index for index, entry in enumerate(entries) if entry.role != TEXT]
    used = [index for index in numeric if entries[index].use]
    numbered = all(entries[index].name.isdecimal() for index in used)
    found = locate(entries, source.channels)
    if source.named and not (numbered and all(found[index] is None for index in used)):
        return found
    for indices in (numeric, used):
        if len(indices) == len(source.channels):
            if all(entries[index].name.isdecimal() for index in indices):
                indices = sorted(indices, key=lambda index: int(entries[index].name))
            order = {index: position for position, index in enumerate(indices)}
            return tuple(map(order.get, range(len(entries))))
    raise InputError(
        f"{source.name} has {len(source.channels)} columns of numbers, but {len(used)} are expected. "
        "Columns with no names are matched by position."
    )


def found(entries: tuple[Entry, ...], source: Source) -> dict[str, int]:
    """The position of each entry that a source has, worked out once for all the samples of a table."""
    memo, key = source.whole.memo, ("found", id(entries))
    if key not in memo:
        places = zip(entries, positions(entries, source), strict=True)
        memo[key] = entries, {entry.name: at for entry, at in places if at is not None}
    return memo[key][1]


def gather(
    entries: tuple[Entry, ...], sources: Sequence[Source], left_out: Mapping[str, str], cytometry: bool
) -> tuple[Entry, ...]:
    """The entries, and one more for each channel of the sources that matches none of them."""
    fixed = len(entries)
    named = [source for source in sources if source.named] or sources[:1]
    # The best labelled file goes first, so that its markers name what others know only by detector.
    layouts = sorted(
        dict.fromkeys(s.channels for s in named), key=lambda cs: -sum(bool(c.marker) for c in cs)
    )
    for channels in layouts:
        found, labels, grown = locate(entries, channels), names.labels(channels), list(entries)
        proposed = roles.by_names(channels) if cytometry else [roles.MARKER] * len(channels)
        owners = {position: index for index, position in enumerate(found)}
        for position, channel in enumerate(channels):
            detectors = (channel.detector,) if channel.marker else ()
            index = owners.get(position)
            if index is not None and index < fixed:
                continue
            if index is not None and (entries[index].detectors or not channel.marker):
                grown[index] = replace(
                    grown[index], detectors=tuple(dict.fromkeys(grown[index].detectors + detectors))
                )
                continue
            role = proposed[position]
            role = left_out.get(channel.label, role) if role in roles.USED else role
            use = role in roles.USED
            if fixed and use:
                use, role = False, "not in the panel"
            entry = Entry(labels[position], use, role, detectors=detectors)
            grown[slice(len(grown), None) if index is None else slice(index, index + 1)] = [entry]
        entries = tuple(grown)
    known = {names.fold(entry.name) for entry in entries}
    return entries + tuple(Entry(n, False, why) for n, why in left_out.items() if names.fold(n) not in known)


def mismatches(entries: tuple[Entry, ...], sources: Sequence[Source], *, by_detector: bool) -> Faults:
    """Every used channel that a file lacks and, with `by_detector`, every detector with two markers."""
    faults = Faults()
    lacking: dict[int, list[str]] = defaultdict(list)
    carried: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    spelled: dict[str, str] = {}
    for source in sources:
        with faults.gathered():
            for index, position in enumerate(positions(entries, source)):
                if position is None and entries[index].use:
                    reason = source.left_out.get(entries[index].name)
                    file = f"{source.name} (left out there: {reason})" if reason else source.name
                    lacking[index].append(file)
                elif by_detector and position is not None and position not in names.twins(source.channels):
                    detector, marker = source.channels[position]
                    if marker:
                        detector = spelled.setdefault(names.detector_key(detector), detector)
                        carried[detector][index].append(source.name)
    for detector, markers in carried.items():
        files = [name for carriers in markers.values() for name in carriers]
        in_other_files = len(markers) > 1 and len(set(files)) == len(files)
        if in_other_files and any(entries[index].use for index in markers):
            uses = "; ".join(f"{entries[index].name} in {listed(of, 5)}" for index, of in markers.items())
            faults.append(f"The detector {detector} carries different markers: {uses}.")
    by_files = defaultdict(list)
    for index, missing_from in lacking.items():
        by_files[tuple(missing_from)].append(entries[index].name)
    for files_lacking, columns in by_files.items():
        faults.append(
            f"{quoted(columns)} {'is' if len(columns) == 1 else 'are'} missing from {listed(files_lacking)}."
        )
    return faults


def find_entry(name: str, entries: tuple[Entry, ...]) -> int | None:
    """The entry that a user means by a marker, an alias or a detector."""
    for spell in (str, names.fold, names.key):
        for spellings in (lambda e: (e.name, *e.aliases), lambda e: e.detectors):
            found = [i for i, entry in enumerate(entries) if spell(name) in map(spell, spellings(entry))]
            if len(found) == 1:
                return found[0]
    return None
