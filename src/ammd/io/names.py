"""What a channel's name says about it. Values play no part here."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

MARKER, SCATTER, TIME = "marker", "scatter", "time"
UNCOMPENSATED_TWIN = "twin of a compensated channel"
MONITORS = ("viability", "DNA", "beads")

_ELEMENT = (
    "(?:Ru|Rh|Pd|Ag|Cd|In|Sn|Sb|Te|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Au|Pb|Bi)"
)
_MASS = r"(?:1\d\d|20\d)"
# CD112 is an antigen and Cd112 a metal, so cadmium needs its own letter case or the "Di" ending.
_METAL = re.compile(
    rf"(?<![a-z\d])(?:(?:{_MASS}{_ELEMENT}|89Y|Y89|127I|I127)(?:D[id])?|{_ELEMENT}{_MASS}D[id]"
    rf"|(?!(?-i:CD|cd)){_ELEMENT}{_MASS})(?![a-z\d])|(?<=\))D[id]$",
    re.IGNORECASE,
)
_COMPENSATED = re.compile(r"^(?:FJ)?Comp[-_.]|^<(?=.+>$)|(?<=.)>$", re.IGNORECASE)  # FlowJo 9 writes <FITC-A>
# Dyes, and detectors named after a laser, as they stand beside an antibody in a label.
_DYE = re.compile(
    r"""(?<![a-z\d])(?:
        fitc | ecd | amcyan | pc[57](?:\.5)? | vio(?:blue|green) | pac(?:ific)?[ _.]?(?:blue|orange)
        | (?:pe|apc|percp) (?:[ _./-]? (?:cy[ ]?\d(?:[._-]5)? | h7 | texas[ _.]red | [a-z]+[ _.]?[4-8]\d\d))?
        | (?:bu?v|bb|af|sb|ef|pb|ko|r[by]|uv|yg|[vbyr] | (?:alexa|e|c|nova)[ ]?fluor\W* | qdot[ ]?) [3-8]\d\d
        | fl[ ]?\d+
    )(?![a-z\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_PULSE_ENDING = re.compile(r"(?:[_.-]+[ahw]|[ _.-]*(?:area|height|width))$", re.IGNORECASE)

# Matched against lower-case words with single spaces, metals removed. The first that matches wins.
_ROLES = {
    TIME: r"^(computed |hdr |delta ?)?time ?(lsw|msw|stamp|s|ms|sec|a|h|\d.*)?$|^(hdr t|t[lm]sw)$",
    "event length": r"^(event|cell) ?length$",
    "event number": r"^(event|cell) ?(count|number|num|no|id|index) ?\d?$|^(events?|index|hdr (ce|se|v))$",
    "Gaussian parameter": r"^(center|offset|residual|amplitude)$",
    "pulse width": r"^((trigger )?pulse )?width$|^doublet$|event ?width",
    "barcode": r"\b(bc|mcb) ?\d+\b|^bc$|barcod|^(bc )?(separation|mahalanobis) dist$",
    "beads": r"\bbeads?(\b|\d|dist)|^eq ?\d*( \d)?$",
    "viability": r"viab|\b(live|dead|livedead|l d|ld|cisplatin|cispt|zombie|7 ?aad|dapi|fv[sd] ?\d*)\b"
    r"|\b(sytox|ghost|viakrome|viadye|propidium)|^(pi|aqua|vivid)( [ahw])?$",
    "DNA": r"(?<!anti )\bdna ?\d?\b(?! pk)|intercalator|\biridium\b|hoechst|\bdraq ?\d",
    "background": r"bckg|^background$",
    "annotation": r"^(omiq)?(file|sample|cluster|orig(inal)?( row)?) ?(id|number|num|no|index)$"
    r"|^(ammd|flowsom|umap|(opt|t) ?sne) ?[ \d]"
    r"|^(goodevents|remove from \w+|(meta)?cluster|label|population|batch|individual)$",
    "instrument record": r"^(sort|tray|plate|drop|classifier|roi) ?(decision|classifier|index|[xy]$|location"
    r"|result|enable|phase|id$|bits)|^(saturated(channels)?|sorted|row|column|protocol|regions|gates)\d*$"
    r"|^(eventlabel|indexsort|phaseoffset|waveformpresent|mergedtriggercount|reserved\d*|\w+flags?)$"
    r"|^(fsc|ssc|lightloss)\b.* t$",
    "image feature": r"^(size|(max|total) intensity|(long axis|short axis|radial) moment|center of mass"
    r"|eccentricity|diffusivity|correlation|delta com) ",
    SCATTER: r"^(\w{1,6} )?v?(fsc|ssc|bsc)\d*\b|^(fs|ss)\d?\b|\b(forward|side) scatter|^lightloss",
}
_ANTIGEN = re.compile(r"\b(cd ?\d+[a-z]{0,2}|hla ?dr|ig[adegm]|c(c|xc)r\d|tcr\w*|foxp3|p ?stat\d)\b")
_DETECTOR = re.compile(
    r"\b(fl ?\d+ (a|h|w|lin|log|area|int)|fitc|percp|bu?v\d{3}|(pe|apc) (a|h|cy\d)|(uv|v|b|yg|r)\d+ a)\b"
)
# BD, Cytek and Sony name a spectral detector by its laser: "UV1 (375)-A", "UV1-A", "355CH1-A".
_SPECTRAL = re.compile(r"((UV|V|B|YG|R|ImgB)\d+( \(\d+\))?|\d{3}CH\d+)-[AHWT]")
_FEWEST_SPECTRAL = 30  # conventional cytometers have such names too, but fewer
_PULSE = re.compile(r"[ _-]+(a|h|w|area|height|width)$", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"^(unnamed \d+|index|(index )?level 0|index level \d+|idx|uuid|row ?names?|row)$|\bid$"
    r"|^(row|cell|event|obs|record) ?(id|idx|index|number|num|no)$"
)
_DATE = re.compile(r"^(date|date ?time|time ?stamp)$")


class Channel(NamedTuple):
    detector: str
    marker: str = ""

    @property
    def label(self) -> str:
        return self.marker or self.detector

    @property
    def compensated(self) -> bool:
        return is_compensated(self.detector) or is_compensated(self.marker)


def is_compensated(name: str) -> bool:
    return bool(_COMPENSATED.match(name))


def words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def fold(name: str) -> str:
    """A name without its letter case, spacing and separators."""
    return re.sub(r"[\s_./()-]+", "", spelling(name))


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the most frequent way in which it is typed."""
    commonest: dict[str, str] = {}
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    return {label: commonest.setdefault(spelling(label), label) for label in ranked}


def spelling(label: str) -> str:
    """What two typings of one label share: no letter case, doubled space or final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """What two spellings of one channel share: no case, spacing, hyphens, metal or `Comp-` prefix."""
    return fold(_METAL.sub("", _COMPENSATED.sub("", name))) or fold(name)


@lru_cache(maxsize=4096)
def antibody(label: str) -> str:
    """What is left of a label without its metal, dye and detector: "PD1" of "PD1 Y710-PC5.5-H"."""
    plain = _COMPENSATED.sub("", label).partition(";")[0]
    bare = _DYE.sub(" ", _METAL.sub(" ", plain))
    if bare != plain or _ANTIGEN.search(words(plain)):
        bare = _PULSE_ENDING.sub("", bare)
    return " ".join(re.sub(r"\(\s*\)", " ", bare).split()).strip(" _:/*.-")


def detector_key(name: str) -> str:
    return fold(_COMPENSATED.sub("", name))


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def has_metal(name: str) -> bool:
    return bool(_METAL.search(name))


def is_only_metal(name: str) -> bool:
    return has_metal(name) and not words(_METAL.sub("", name))


def is_logarithm(name: str) -> bool:
    return bool(re.search(r"log(10)?\W*$", name, re.IGNORECASE))


@lru_cache(maxsize=4096)
def role(channel: Channel) -> str:
    """What a cytometer's channel records, by its label. Only time and scatter are also known by detector."""
    label, detector = (
        words(_METAL.sub(" ", _COMPENSATED.sub("", n))) for n in (channel.label, channel.detector)
    )
    for name, pattern in _ROLES.items():
        if re.search(pattern, label) or (name in (TIME, SCATTER) and re.search(pattern, detector)):
            return name
    return MARKER


@lru_cache(maxsize=256)
def looks_like_cytometry(channels: tuple[Channel, ...]) -> bool:
    """Whether enough of a table's columns are named like detectors or antigens. A few genes are too few."""
    telling = sum(
        role(channel) in (SCATTER, "event length")
        or any(has_metal(n) or _ANTIGEN.search(words(n)) or _DETECTOR.search(words(n)) for n in channel)
        for channel in channels[:1000]
    )
    return telling >= max(2, len(channels) / 5)


def is_identifier(name: str) -> bool:
    if re.fullmatch(r"#?( \(\d+\))?|\.\.\.\d+", name):  # no heading, or what readr puts for none
        return True
    return bool(_IDENTIFIER.search(words(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name))))


def is_date(name: str) -> bool:
    return bool(_DATE.match(words(name)))


@lru_cache(maxsize=256)
def twins(channels: tuple[Channel, ...]) -> dict[int, str]:
    """The channels that repeat a better one of the same file, by position, each with its kind."""
    compensated = {detector_key(c.detector) for c in channels if c.compensated}
    raw = (i for i, c in enumerate(channels) if not c.compensated and detector_key(c.detector) in compensated)
    return (
        dict.fromkeys(raw, UNCOMPENSATED_TWIN)
        | dict.fromkeys(_unmixed_detectors(channels), "raw detector beside unmixed channels")
        | dict.fromkeys(_heights_and_widths(channels), "twin of an -A channel")
    )


def _heights_and_widths(channels: tuple[Channel, ...]) -> list[int]:
    """Those with the marker of an area channel: "CD3" and "CD3", or "CD3 FITC-H" and "CD3 FITC-A"."""
    areas, others = {}, {}
    for index, channel in enumerate(channels):
        if pulse := _PULSE.search(channel.detector):
            signal = (channel.detector[: pulse.start()].casefold(), _PULSE.sub("", channel.label))
            if pulse[1][0] in "Aa":
                areas[signal] = channel.label
            else:
                others[index] = signal
    pairs = {index: areas[signal] for index, signal in others.items() if signal in areas}
    # Where no label names an antigen, "FITC-H" is the instrument's own name for a detector.
    antigens = {index for index, label in pairs.items() if _ANTIGEN.search(words(label))}
    return [
        index
        for index, label in pairs.items()
        if index in antigens
        or channels[index].marker == label
        or (antigens and channels[index].marker and role(channels[index]) != SCATTER)
    ]


def _unmixed_detectors(channels: tuple[Channel, ...]) -> list[int]:
    """The spectral detectors of a file that also holds the dyes that were unmixed from them."""
    raw = [index for index, channel in enumerate(channels) if _SPECTRAL.fullmatch(channel.detector)]
    if sum(channels[index].detector.endswith("-A") for index in raw) < _FEWEST_SPECTRAL:
        return []
    dyes = [c for c in channels if c.detector.endswith("-A") and not _SPECTRAL.fullmatch(c.detector)]
    return raw if sum(role(dye) != SCATTER for dye in dyes) >= 2 else []


@lru_cache(maxsize=256)
def labels(channels: tuple[Channel, ...]) -> tuple[str, ...]:
    """A different name for each channel: its marker, else its detector, and both where markers repeat."""
    lesser = twins(channels)
    counts = Counter(channel.label for index, channel in enumerate(channels) if index not in lesser)
    names = [
        f"{channel.marker} ({channel.detector})"
        if channel.marker and counts[channel.label] > (index not in lesser)
        else channel.label
        for index, channel in enumerate(channels)
    ]
    return made_unique(names)


def made_unique(names: Sequence[str]) -> tuple[str, ...]:
    given, uses, unique = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name} ({uses[name]})" in given:
            uses[name] += 1
        unique.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return tuple(unique)
