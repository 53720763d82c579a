"""The one place that decides what each channel of a cytometer records. Names propose, and values correct.

Neither step sees the groups. The user's `--role` outranks both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import listed
from ammd.io.names import Channel

MARKER, SCATTER, TIME, BARCODE, CATEGORY = "marker", "scatter", "time", "barcode", "category"
USED = (MARKER, SCATTER, CATEGORY)
MONITORS = ("viability", "DNA", "beads")  # left out, but watched for regions that are artefacts
CHOICES = (MARKER, SCATTER, BARCODE, *MONITORS, TIME, "other")

# Matched against a label's `plain_words`. The first that matches wins.
_PATTERNS = {
    TIME: r"^(computed |hdr |delta ?)?time ?(lsw|msw|stamp|s|ms|sec|a|h|\d.*)?$|^(hdr t|t[lm]sw)$",
    "event length": r"^(event|cell) ?length$",
    "event number": r"^(event|cell) ?(count|number|num|no|id|index) ?\d?$|^(events?|index|hdr (ce|se|v))$",
    "Gaussian parameter": r"^(center|offset|residual|amplitude)$",
    "pulse width": r"^((trigger )?pulse )?width$|^doublet$|event ?width",
    BARCODE: r"\b(bc|mcb) ?\d+\b|\bbc$|barcod|^(bc )?(separation|mahalanobis) dist$",
    "beads": r"\bbeads?(\b|\d|dist)|^eq ?\d*( \d)?$",
    "viability": r"viab|vitality|\b(live|dead|l d|cispt|7 ?aad|dapi|fv[sd] ?\d*)\b"
    r"|^(pi|ld|aqua|vivid)( (?!3)|$)"
    r"|\b(livedead|cisplatin|zombie|sytox|ghost|viakrome|viadye|propidium)",
    "DNA": r"(?<!anti )\bdna ?\d?\b(?! pk)|intercalator|\biridium\b|hoechst|\bdraq ?\d",
    "empty": r"bckg|^(background|empty|blank|unused|open|none) ?\d*( [ahw])?$",
    "annotation": r"^(omiq)?(file|sample|orig(inal)?( row)?) ?(id|number|num|no|index)$|^(meta)?cluster(?!in)"
    r"|^(ammd|flowsom|phenograph|leiden|louvain|umap|(opt|t) ?sne)(\b|\d)"
    r"|^(goodevents|remove from \w+|label|population|batch|individual|condition|group)$",
    "instrument record": r"^(sort|tray|plate|drop|classifier|roi) ?(decision|classifier|index|[xy]$|location"
    r"|result|enable|phase|id$|bits)|^(saturated(channels)?|sorted|row|column|protocol|regions|gates)\d*$"
    r"|^(eventlabel|indexsort|phaseoffset|waveformpresent|mergedtriggercount|reserved\d*|\w+flags?)$"
    r"|^(fsc|ssc|lightloss)\b.* t$",
    "image feature": r"^(size|(max|total) intensity|(long axis|short axis|radial) moment|center of mass"
    r"|eccentricity|diffusivity|correlation|delta com) ",
}
_CONTAMINANTS = ("sn", "i", "xe", "cs", "ba", "pb")  # no antibody is sold on these, so they watch the room
_ON_EVERY_CELL = ("cd45", "cd298")  # and therefore used to barcode live cells
_READ_WITH_DNA = re.compile(r"\b(brdu|edu|annexin|cyclin)")
_DNA_STAIN = re.compile(r"\b(pi|propidium|7 ?aad|dapi|hoechst|draq ?\d)\b")
_OF_A_PATIENT = re.compile(r"\b(age|sex|bmi|weight|crp|glucose|viral load|counts?|percent|pct|ratio)\b")

_MOST_LABELS = 256  # FlowSOM's larger grids
_FEWEST_EVENTS = 100  # below which a marker may be constant by chance


@lru_cache(maxsize=4096)
def by_name(channel: Channel) -> str:
    """What one label says. Only time and scatter are also known by their detectors."""
    label, detector = names.plain_words(channel.label), names.plain_words(channel.detector)
    if re.search(_PATTERNS[TIME], detector):
        return TIME
    if role := next((role for role, pattern in _PATTERNS.items() if re.search(pattern, label)), ""):
        return role
    return SCATTER if any(map(names.is_scatter, channel)) else MARKER


@lru_cache(maxsize=256)
def by_names(channels: tuple[Channel, ...]) -> tuple[str, ...]:
    """Each channel's role by its label, and by those of the file's other channels."""
    roles = [names.twins(channels).get(at) or by_name(channel) for at, channel in enumerate(channels)]
    markers = {at: channel for at, channel in enumerate(channels) if roles[at] == MARKER}
    cell_cycle = any(_READ_WITH_DNA.search(names.words(channel.label)) for channel in markers.values())
    for at, channel in enumerate(channels):
        binds_dna = _DNA_STAIN.search(names.words(channel.label))
        if roles[at] in ("viability", "DNA") and (not markers or (cell_cycle and binds_dna)):
            roles[at] = MARKER  # the stain is then what is measured
    tags = {at: (names.antigen(c.label), names.metal(" ".join(c))) for at, c in markers.items()}
    repeats = Counter(tags.values())
    for at, (antigen, metal) in tags.items():
        if antigen in _ON_EVERY_CELL and metal and repeats[antigen, metal] >= 3:
            roles[at] = BARCODE
        elif metal in _CONTAMINANTS and not names.antibody(channels[at].label):
            roles[at] = "empty"
    return tuple(roles)


def by_values(
    channels: Sequence[Channel], files: dict[str, np.ndarray], is_constant: Callable[[int, str], bool]
) -> dict[int, str]:
    """The supposed markers that their values show to be something else, by position.

    `files` has a few linear rows of each, in the order stored. `is_constant` checks a channel over a whole
    file, since a few rows can miss a rare population.
    """
    pool = np.concatenate(list(files.values()))
    flat = np.array([(rows == rows[0]).all(axis=0) for rows in files.values()])
    large = np.array([len(rows) >= _FEWEST_EVENTS for rows in files.values()])
    whole = ~(pool % 1).any(axis=0)
    found = {}
    for at, channel in enumerate(channels):
        if flat[:, at].all() and not flat.all() and all(is_constant(at, file) for file in files):
            found[at] = "constant" if np.ptp(pool[:, at]) == 0 else "constant within each file"
        elif whole[at] and whole.mean() < 0.5 and not _is_known(channel):
            if all((np.diff(rows[:, at]) > 0).all() for rows in files.values()):
                found[at] = "event number"
            elif 1 < len(np.unique(pool[:, at])) <= min(_MOST_LABELS, len(pool) / 2):
                found[at] = "annotation"
        if at not in found and flat[large, at].any():
            _refuse_filled_in(channel, {f: rows[:, at] for f, rows in files.items()}, is_constant, at)
    rest = [at for at in range(len(channels)) if at not in found]
    return found | dict.fromkeys(_barcodes(channels, rest, list(files.values())), BARCODE)


def _is_known(channel: Channel) -> bool:
    return any(names.antigen(n) or names.names_hardware(n) or names.is_scatter(n) for n in channel)


def _refuse_filled_in(
    channel: Channel, files: dict[str, np.ndarray], is_constant: Callable[[int, str], bool], at: int
) -> None:
    """Programs that harmonise panels fill a marker that a file lacks with zeros."""
    measured = [file for file, values in files.items() if len(np.unique(values)) > max(10, 0.8 * len(values))]
    flat = [file for file, values in files.items() if measured and np.ptp(values) == 0]
    if filled := [file for file in flat if len(files[file]) >= _FEWEST_EVENTS and is_constant(at, file)]:
        raise InputError(
            f"{channel.label} has one value throughout {listed(filled, 5)}, but varies in "
            f"{listed(measured, 3)}, so it seems not to have been measured in every file. Leave it out with "
            f"--exclude, or give --role '{channel.label}=marker'."
        )


def _barcodes(channels: Sequence[Channel], columns: list[int], files: list[np.ndarray]) -> list[int]:
    """A barcode is on in all the cells of some files and off in all those of others, in a code.

    So is a marker that a stimulus switches on, but it is not on several channels that take turns.
    """
    lows, medians, highs = np.stack([np.quantile(rows, [0.25, 0.5, 0.75], axis=0) for rows in files], axis=1)
    bright, dim = lows.max(axis=0), highs.min(axis=0).clip(0)
    on = medians > np.sqrt(np.abs(bright) * np.maximum(dim, bright / 100))
    switching = [at for at in columns if bright[at] > 3 * dim[at]]
    antibodies = [names.antigen(c.label) or names.fold(names.antibody(c.label)) for c in channels]
    mostly_labelled = antibodies.count("") < len(channels) / 2
    alike = defaultdict(list)
    for at in switching:
        if antibodies[at] or mostly_labelled:
            alike[antibodies[at]].append(at)
    found = [at for group in alike.values() if (on[:, group] != on[:, group[:1]]).any() for at in group]

    others = [at for at in switching if at not in found]
    codes = np.unique(on[:, others], axis=0) if len(others) >= 4 else ()
    if len(codes) >= 4 and len(sizes := set(np.sum(codes, axis=1))) == 1 and min(sizes) >= 2:
        raise InputError(
            f"In every file, {min(sizes)} of {listed(channels[at].label for at in others)} are on and the "
            "rest are off, as barcodes are. Say what each is with --role NAME=barcode or --role NAME=marker."
        )
    return found


def names_are_cytometry(channels: Sequence[Channel]) -> bool:
    """Whether a table's columns are named as a cytometer's are. Patients' lab values name antigens too."""
    channels = channels[:1000]
    hardware = sum(
        by_name(channel) in (SCATTER, "event length") or any(map(_is_detector, channel))
        for channel in channels
    )
    antigens = sum(bool(names.antigen(channel.label)) for channel in channels)
    if hardware >= 2 and hardware + antigens >= len(channels) / 5:
        return True
    if any("%" in c.label or _OF_A_PATIENT.search(names.words(c.label)) for c in channels):
        return False
    telling = hardware + antigens
    return telling == len(channels) == 2 or telling >= max(3, min(len(channels) * 0.6, 6), len(channels) / 5)


def _is_detector(name: str) -> bool:
    # PC5, PE and APC alone are also a principal component, a ratio and a gene.
    return names.names_hardware(name) and not re.fullmatch(r"pc\d|pe|apc|[a-z]\d+", name, re.IGNORECASE)
