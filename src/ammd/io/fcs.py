"""The events of an FCS or LMD file."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.clouds import rows_per_chunk
from ammd.io import names
from ammd.io.faults import listed
from ammd.io.keywords import Dataset, read_datasets
from ammd.io.source import Parsed, Records, Rows, Source, as_floats

MAX_FCS_CHANNELS = 10_000
SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")


class Parameter(NamedTuple):
    """How one channel is stored."""

    kind: str  # I, F, D or A
    bits: int  # characters for A, and 0 where they are delimited
    range: float
    decades: float  # 0 for a linear channel
    factor: float  # the linear value of a stored 1, or of a stored 0 on a log channel


class FcsSource(Source):
    path: Path

    def __init__(self, path: Path, name: str, dataset: int | None = None) -> None:
        self.path, self.name = path.absolute(), name
        try:
            self._open(dataset)
        except ValueError as error:
            raise ValueError(f"{name} cannot be read as FCS: {error}.") from None

    def _open(self, number: int | None) -> None:
        datasets = read_datasets(self.path)
        self.dataset = _choose(datasets) if number is None else number
        if not 1 <= self.dataset <= len(datasets):
            raise ValueError(f"data set {number} was asked for, but it holds {len(datasets)}")
        dataset = datasets[self.dataset - 1]
        keywords = dataset.keywords
        if keywords.get("$MODE", "L").upper() != "L":
            raise ValueError(f"it holds histograms ($MODE is {keywords['$MODE'][:10]!r}), not events")
        self.channels = _channels(dataset)
        self.parameters = tuple(_parameter(dataset, n + 1, c) for n, c in enumerate(self.channels))
        self.spillover = next((keywords[name] for name in SPILLOVER_KEYWORDS if keywords.get(name)), "")
        self._byte_order = keywords.get("$BYTEORD", "").replace(" ", "")
        self._locate(dataset)

        described = dataset
        if self.dataset == 2 and _repeats_events(datasets):
            described = datasets[0]
            self.channels = _with_markers_of(self.channels, _channels(described))
            self.notes = ("Of two copies of the same events, the one at full resolution is read",)
        elif number is None and dataset.keywords.get("$NEXTDATA", "").strip("0"):
            self.notes = ("$NEXTDATA points to a further data set that is not there, so the first is read",)
        self.acquisition = _acquisition(described)

    def _locate(self, dataset: Dataset) -> None:
        parameters, path = self.parameters, self.path
        kinds = {parameter.kind for parameter in parameters}
        if "A" in kinds and (kinds != {"A"} or len({p.bits > 0 for p in parameters}) > 1):
            raise ValueError("it mixes text with other ways of storing events")
        row_bits = sum(p.bits for p in parameters) * (8 if "A" in kinds else 1)
        segments = dataset.segments()
        length = segments[-1][1] - segments[-1][0] + 1 if segments else 0
        # FCS 2.0 may leave $TOT out.
        implied = 8 * length // row_bits if row_bits and dataset.version < "3" else None
        self.n_events = dataset.integer("$TOT", implied)
        self._records: Records | Parsed
        if self.n_events == 0:
            if length > 1:
                raise ValueError(f"$TOT is 0, but its DATA segment has {length} bytes")
            return
        size = -(-self.n_events * row_bits // 8) if row_bits else length
        start = dataset.data_start(path, size)
        widths = [p.bits for p in parameters]
        if "A" in kinds:
            self._records = Parsed(path, partial(_text_events, path, start, size, widths), len(widths))
            if self._records.n_rows != self.n_events:
                raise ValueError(f"$TOT is {self.n_events}, but it holds {self._records.n_rows} events")
        elif any(bits % 8 for bits in widths):
            little = _significance(self._byte_order, 2) == [0, 1]
            parse = partial(_packed_events, path, start, self.n_events, parameters, little)
            self._records = Parsed(path, parse, len(widths))
        else:
            for bits in set(widths):
                _significance(self._byte_order, bits // 8)
            self._records = Records(path, start, np.uint8, row_bits // 8)

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        raw = self._records.read(rows)
        if isinstance(self._records, Parsed):
            return raw.take(channels, axis=1)
        chosen = [self.parameters[channel] for channel in channels]
        if len({p[:2] for p in self.parameters}) == 1:
            return _masked(_decode(raw, self.parameters[0], self._byte_order).take(channels, axis=1), chosen)
        ends = np.cumsum([p.bits // 8 for p in self.parameters])
        return np.hstack(
            [
                _masked(
                    _decode(raw[:, ends[channel] - p.bits // 8 : ends[channel]], p, self._byte_order), [p]
                )
                for channel, p in zip(channels, chosen, strict=True)
            ]
        )

    def linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        values = self.stored(rows, channels)
        for column, channel in enumerate(channels):
            _, _, top, decades, factor = self.parameters[channel]
            if decades or factor != 1:
                stored = values[:, column].astype(np.float64)
                values[:, column] = factor * (10 ** (stored * (decades / top)) if decades else stored)
        return values

    def full_scale(self, channel: int) -> float:
        """The top of the channel's range, in linear units."""
        _, _, top, decades, factor = self.parameters[channel]
        return factor * (10**decades if decades else top)

    def digest(self) -> str:
        with self.path.open("rb") as file:
            return f"{hashlib.file_digest(file, 'sha256').hexdigest()}/{self.dataset}"


def _repeats_events(datasets: list[Dataset]) -> bool:
    """Coulter's way: FCS 2.0 at 10 bits for display, then FCS 3.0 at full resolution."""
    if len(datasets) != 2:
        return False
    low, full = datasets
    finer = low.version < full.version or _top_range(full) > _top_range(low) == 1024
    return finer and low.integer("$TOT", -1) == full.integer("$TOT", -2)


def _top_range(dataset: Dataset) -> float:
    return max((_number(v, 0) for k, v in dataset.keywords.items() if re.fullmatch(r"\$P\d+R", k)), default=0)


def _choose(datasets: list[Dataset]) -> int:
    if len(datasets) == 1 or _repeats_events(datasets):
        return len(datasets)
    sets = [
        f"{number} ({' '.join(d.keywords.get(k, '') for k in ('$WELLID', '$SMNO', '$TOT')).strip()} events)"
        for number, d in enumerate(datasets, 1)
    ]
    raise ValueError(
        f"it holds {len(datasets)} data sets of different samples: {listed(sets, 12)}. Choose one with "
        "--dataset (dataset= in Python), or in a sample sheet's fcs_dataset column"
    )


def _channels(dataset: Dataset) -> tuple[names.Channel, ...]:
    count = dataset.integer("$PAR")
    if not 1 <= count <= MAX_FCS_CHANNELS:
        raise ValueError(f"it has {count} channels, and the limit is 1 to {MAX_FCS_CHANNELS}")
    channels = []
    for number in range(1, count + 1):
        detector, marker = (dataset.keywords.get(f"$P{number}{letter}", "") for letter in "NS")
        detector = detector or marker or f"P{number}"
        channels.append(names.Channel(detector, "" if marker == detector else marker))
    return tuple(channels)


def _with_markers_of(
    channels: tuple[names.Channel, ...], described: tuple[names.Channel, ...]
) -> tuple[names.Channel, ...]:
    """The full-resolution set names only detectors: its FL1-A is the other set's "FL1 INT LOG"."""

    def signal(detector: str) -> tuple[str, str]:
        stem, *rest = names.words(detector).split() or [""]
        return stem, "h" if {"h", "peak"} & set(rest) else "w" if {"w", "tof"} & set(rest) else "a"

    markers = {signal(channel.detector): channel.marker for channel in described if channel.marker}
    return tuple(c._replace(marker=c.marker or markers.get(signal(c.detector), "")) for c in channels)


def _parameter(dataset: Dataset, number: int, channel: names.Channel) -> Parameter:
    keywords, prefix = dataset.keywords, f"$P{number}"
    kind = (keywords.get(f"{prefix}DATATYPE") or keywords.get("$DATATYPE", "")).upper()
    delimited = kind == "A" and keywords.get(f"{prefix}B") == "*"
    bits = 0 if delimited else dataset.integer(f"{prefix}B")
    if not (delimited or bits in {"I": range(1, 65), "A": range(1, 65), "F": [32], "D": [64]}.get(kind, [])):
        raise ValueError(f"channel {number} has $DATATYPE {kind[:10]!r} with $P{number}B {bits}")

    top = _number(keywords.get(f"{prefix}R", ""), 0)
    decades, _, zero = keywords.get(f"{prefix}E", "").partition(",")
    log, gain = _number(decades, math.nan) if decades else 0, _number(keywords.get(f"{prefix}G", ""), 1)
    if kind in "IA" and (not 0 <= log <= 30 or (log and top <= 0)):
        raise ValueError(f"{prefix}E and {prefix}R do not describe a scale")
    if kind in "IA" and log:
        return Parameter(kind, bits, top, log, _number(zero, 1) or 1)
    # BD writes its time step as the gain of the time channel.
    amplified = gain > 0 and not log > 0 and names.role(channel) != names.TIME
    return Parameter(kind, bits, top, 0, 1 / gain if amplified else 1)


def _number(text: str, default: float) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def _acquisition(dataset: Dataset) -> dict[str, str]:
    keywords = dataset.keywords
    facts = {
        "date": keywords.get("$DATE") or keywords.get("$BEGINDATETIME", "")[:10],
        "instrument": f"{keywords.get('$CYT', '')} {keywords.get('$CYTSN', '')}".strip(),
    }
    for number, label in enumerate(names.labels(_channels(dataset)), 1):
        facts[f"voltage of {label}"] = keywords.get(f"$P{number}V", "")
    return {name: value for name, value in facts.items() if value}


def _significance(byte_order: str, size: int) -> list[int]:
    """For each byte of a value as stored, its rank from the least significant."""
    order = [int(digit) - 1 for digit in re.findall("[1-8]", byte_order[:20])]
    rising = list(range(len(order)))
    if size == 1 or (len(order) > 1 and order == rising):
        return list(range(size))
    if len(order) > 1 and order == rising[::-1]:
        return list(range(size))[::-1]
    if sorted(order) != rising or size > len(order):
        raise ValueError(f"$BYTEORD {byte_order[:20]!r} is not an order of {size} bytes")
    return [rank for rank in order if rank < size]


def _decode(raw: np.ndarray, parameter: Parameter, byte_order: str) -> np.ndarray:
    """Rows of bytes as rows of numbers, all stored like `parameter`."""
    size, letter = parameter.bits // 8, "u" if parameter.kind == "I" else "f"
    ranks = _significance(byte_order, size)
    if size in (1, 2, 4, 8) and ranks in (sorted(ranks), sorted(ranks)[::-1]):
        return raw.view(f"{'>' if ranks[0] else '<'}{letter}{size}")
    wide = np.zeros((len(raw), raw.shape[1] // size, 1 << (size - 1).bit_length()), np.uint8)
    wide[:, :, ranks] = raw.reshape(len(raw), -1, size)
    return wide.view(f"<{letter}{wide.shape[2]}")[:, :, 0]


def _masked(values: np.ndarray, parameters: Sequence[Parameter]) -> np.ndarray:
    """As floats. Instruments keep flags in an integer's bits above its range."""
    if values.dtype.kind == "u":
        bits = [
            min(p.bits, (math.ceil(p.range) - 1).bit_length()) if p.range > 1 else p.bits for p in parameters
        ]
        values = values & np.array([(1 << count) - 1 for count in bits], values.dtype.newbyteorder("="))
    return np.require(as_floats(values), requirements="W")


def _packed_events(
    path: Path, start: int, n_events: int, parameters: Sequence[Parameter], little: bool
) -> Iterator[np.ndarray]:
    """Integers whose widths are not whole bytes, packed end to end."""
    if any(p.kind != "I" for p in parameters):
        raise ValueError("it mixes floats with integers that are not whole bytes")
    ends = np.cumsum([p.bits for p in parameters])
    step = 8 * rows_per_chunk(8 * ends[-1])
    with path.open("rb") as file:
        file.seek(start)
        for first in range(0, n_events, step):
            count = min(step, n_events - first) * ends[-1]
            raw = np.frombuffer(file.read(-(-count // 8)), np.uint8)
            bits = np.unpackbits(raw, count=count, bitorder="little" if little else "big").reshape(
                -1, ends[-1]
            )
            columns = []
            for end, p in zip(ends, parameters, strict=True):
                weights = (2 ** np.arange(p.bits, dtype=np.uint64))[:: 1 if little else -1]
                columns.append(_masked(bits[:, end - p.bits : end] @ weights[:, None], [p]))
            yield np.hstack(columns)


def _text_events(path: Path, start: int, size: int, widths: list[int]) -> Iterator[np.ndarray]:
    """Events written as digits, in fields of fixed widths or, where those are 0, between delimiters."""
    step = sum(widths) * rows_per_chunk(sum(widths)) if widths[0] else 1 << 20
    ends, waiting = np.cumsum(widths), b""
    with path.open("rb") as file:
        file.seek(start)
        for first in range(0, size, step):
            text = waiting + file.read(min(step, size - first))
            if widths[0]:
                rows = np.frombuffer(text, np.uint8).reshape(-1, ends[-1])
                fields = [rows[:, end - w : end].view(f"S{w}") for end, w in zip(ends, widths, strict=True)]
                yield np.hstack(fields).astype(np.float64)
                continue
            tokens = text.replace(b",", b" ").split()
            unfinished = first + step < size and text[-1:] not in b", \t\r\n"
            whole = (len(tokens) - unfinished) // len(widths) * len(widths)
            waiting = b" ".join(tokens[whole:]) + (b"" if unfinished else b" ")
            yield np.array([float(token) for token in tokens[:whole]]).reshape(-1, len(widths))
