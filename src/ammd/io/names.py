"""How channels are spelt: which names are the same, and which channel repeats another."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ammd.data.labels import spelling

UNCOMPENSATED_TWIN = "twin of a compensated channel"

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
# Dyes and detectors, as they stand beside an antibody in a label.
_DYE = re.compile(
    r"""(?<![a-z\d])(?:
        fitc | ecd | amcyan | pc[57](?:\.5)? | vio(?:blue|green) | pac(?:ific)?[ _.]?(?:blue|orange)
        | (?:pe|apc|percp) (?:[ _./-]? (?:cy[ ]?\d(?:[._-]5)? | h7 | texas[ _.]red | [a-z]+[ _.]?[4-8]\d\d))?
        | (?:bu?v|bb|af|sb|ef|pb|ko|r[by]|uv|yg|[vbyr] | (?:alexa|e|c)[ ]?fluor\W* | qdot[ ]?) [3-8]\d\d
        | fl[ ]?\d+
    )(?![a-z\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_COMPENSATED = re.compile(r"^(?:FJ)?Comp[-_.]|^<(?=.+>$)|(?<=.)>$", re.IGNORECASE)  # FlowJo 9 writes <FITC-A>
_PULSE = re.compile(r"(?:[_.-]+[ahw]|[ _.-]*(?:area|height|width))$", re.IGNORECASE)
_ANTIGEN = re.compile(r"\b(cd ?\d+[a-z]{0,2}|hla ?dr|c(c|xc)r\d|tcr\w*|foxp3|p ?stat\d)\b")
_SCATTER = re.compile(
    r"^(\w{1,6} )?v?(fsc|ssc|bsc)\d*([ahw]|area|height|width|par|perp|lin|log)?\b|^(fs|ss)\d?\b"
    r"|\b(forward|side) ?scatter|^lightloss"
)
# BD, Cytek and Sony name a spectral detector by its laser: "UV1 (375)-A", "UV1-A", "355CH1-A".
_SPECTRAL = re.compile(r"((UV|V|B|YG|R|ImgB)\d\d?( \(\d+\))?|\d{3}CH\d+)-[AHWT]")
_FEWEST_SPECTRAL = 20  # conventional cytometers have such names too, but fewer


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


def plain_words(name: str) -> str:
    """The words of a name, but for a metal or a `Comp-` prefix."""
    return words(_METAL.sub(" ", _COMPENSATED.sub("", name)))


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without its letter case, spacing and separators."""
    return re.sub(r"[\s_./()-]+", "", spelling(name))


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """What two spellings of one channel share: no case, spacing, hyphens, metal or `Comp-` prefix."""
    return fold(_METAL.sub("", _COMPENSATED.sub("", name))) or fold(name)


def detector_key(name: str) -> str:
    return fold(_COMPENSATED.sub("", name))


def natural_order(name: str) -> list[str]:
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def metal(name: str) -> str:
    """The element of a mass tag in the name, such as "cd" in "106Cd_CD45", or else nothing."""
    found = _METAL.search(name)
    return re.sub(r"\d+|(?<=\d)d[id]$|(?<=\d\D\D)d[id]$", "", found[0].casefold()) if found else ""


def antigen(name: str) -> str:
    """The well-known antigen in a name, such as "cd45" in "CD45_BC2", or else nothing."""
    found = _ANTIGEN.search(plain_words(name))
    return fold(found[0]) if found else ""


def is_scatter(name: str) -> bool:
    return bool(_SCATTER.search(plain_words(name)))


def names_hardware(name: str) -> bool:
    """Whether a name holds a metal, a dye or a detector."""
    return bool(_METAL.search(name) or _DYE.search(name) or _SPECTRAL.fullmatch(name))


@lru_cache(maxsize=4096)
def antibody(label: str) -> str:
    """What is left of a label without its metal, dye and detector: "PD1" of "PD1 Y710-PC5.5-H"."""
    plain = _COMPENSATED.sub("", label).partition(";")[0]
    bare = _DYE.sub(" ", _METAL.sub(" ", plain))
    if bare != plain or antigen(plain):
        bare = _PULSE.sub("", bare)
    return " ".join(re.sub(r"\(\s*\)", " ", bare).split()).strip(" _:/*.-")


def spectral_detectors(channels: Sequence[Channel]) -> list[int]:
    """The positions of a spectral cytometer's raw detectors, from which the dyes are unmixed."""
    raw = [at for at, channel in enumerate(channels) if _SPECTRAL.fullmatch(channel.label)]
    return raw if sum(channels[at].label.endswith("-A") for at in raw) >= _FEWEST_SPECTRAL else []


@lru_cache(maxsize=256)
def twins(channels: tuple[Channel, ...]) -> dict[int, str]:
    """The channels that repeat a better one of the same file, by position, each with the reason."""
    compensated = {detector_key(c.detector) for c in channels if c.compensated}
    raw = (i for i, c in enumerate(channels) if not c.compensated and detector_key(c.detector) in compensated)
    spectral = spectral_detectors(channels)
    areas = [c for at, c in enumerate(channels) if c.detector.endswith("-A") and at not in spectral]
    unmixed = sum(not is_scatter(area.detector) for area in areas) >= 2
    return (
        _lesser_pulses(channels)
        | dict.fromkeys(raw, UNCOMPENSATED_TWIN)
        | dict.fromkeys(spectral if unmixed else [], "raw detector beside unmixed channels")
    )


def _lesser_pulses(channels: tuple[Channel, ...]) -> dict[int, str]:
    """A detector's area, height and width are one signal. One with a marker wins, and then the area."""
    signals = defaultdict(list)
    for at, (detector, marker) in enumerate(channels):
        if ending := _PULSE.search(detector):
            pulse = words(ending[0])[0].upper()
            signals[detector[: ending.start()].casefold()].append((not marker, pulse, at))
    lesser = {}
    for (_, pulse, best), *others in map(sorted, signals.values()):
        for _, _, at in others:
            if fold(_PULSE.sub("", channels[at].marker)) in ("", fold(_PULSE.sub("", channels[best].marker))):
                lesser[at] = f"twin of an -{pulse} channel"
    return lesser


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
