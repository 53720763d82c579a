"""The events of an FCS or LMD file."""

from __future__ import annotations

import hashlib
import re
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import xxhash

from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.faults import listed
from ammd.io.formats import storage
from ammd.io.formats.keywords import Dataset, read_datasets
from ammd.io.names import Channel
from ammd.io.source import Parsed, Records, Rows, Source, Stamp, columns_of

MAX_FCS_CHANNELS = 10_000
SPILLOVER_KEYWORDS = ("$SPILLOVER", "SPILL", "$SPILL", "SPILLOVER")


class FcsSource(Source):
    path: Path

    def __init__(self, path: Path, name: str, dataset: int | None = None) -> None:
        self.path, self.name, self._stamp = path.absolute(), name, Stamp(path)
        try:
            self._open(dataset)
        except ValueError as error:
            raise InputError(f"{name} cannot be read as FCS: {error}.") from None

    def _open(self, number: int | None) -> None:
        datasets = list(islice(read_datasets(self.path), number))
        self.dataset = _choose(datasets) if number is None else number
        if self.dataset > len(datasets):
            raise InputError(f"data set {number} was asked for, but it holds {len(datasets)}")
        dataset = described = datasets[-1]
        keywords = dataset.keywords
        if keywords.get("$MODE", "L").upper() != "L":
            raise InputError(f"it holds histograms ($MODE is {keywords['$MODE'][:10]!r}), not events")
        self.channels = _channels(dataset)
        self.parameters = tuple(
            storage.Parameter.read(dataset, index + 1, is_time=roles.by_name(channel) == roles.TIME)
            for index, channel in enumerate(self.channels)
        )
        self.spillover = next((keywords[name] for name in SPILLOVER_KEYWORDS if keywords.get(name)), "")
        if "BDSPECTRAL UNMIXED" in keywords:  # SPILL then holds the dyes' spectra, padded to a square
            self.spillover, self.notes = "", ("The cytometer has unmixed the dyes already",)
        self._byte_order = keywords.get("$BYTEORD", "")
        self._locate(dataset)

        if _repeats_events(datasets):
            described = datasets[0]
            self.channels = _with_markers_of(self.channels, _channels(described))
            self.spillover = self.spillover or _coulter_spillover(self.channels, described)
            self.notes = ("Of two copies of the same events, the one at full resolution is read",)
        elif number is None and keywords.get("$NEXTDATA", "").strip("0"):
            self.notes = ("$NEXTDATA points to a further data set that is not there, so the first is read",)
        self.acquisition = _acquisition(described)
        labels = [channel.label for channel in self.channels]
        self.float32_columns = frozenset(
            n for n, p in zip(labels, self.parameters, strict=True) if p.kind == "F"
        )
        if garbled := [label for label in labels if "\ufffd" in label]:
            note = f"The name of {listed(garbled)} is not UTF-8, and \ufffd stands for what could not be read"
            self.notes += (note,)
            warnings.warn(f"{note}. A panel file can rename it.", stacklevel=1)

    def _locate(self, dataset: Dataset) -> None:
        length = next((end - start + 1 for start, end in reversed(dataset.segments())), 0)
        self.parameters = storage.as_laid_out(self.parameters, dataset.integer("$TOT", 0), length)
        parameters, path = self.parameters, self.path
        widths, kinds = [p.bits for p in parameters], {p.kind for p in parameters}
        if "A" in kinds and (kinds != {"A"} or any(widths) != all(widths)):
            raise InputError("it mixes text with other ways of storing events")
        row_bits = sum(widths) * (8 if "A" in kinds else 1)
        # FCS 2.0 may leave $TOT out.
        self.n_events = dataset.integer("$TOT", 8 * length // row_bits if row_bits and length > 1 else None)
        self._records: Records | Parsed
        if self.n_events == 0:
            if length > 1:
                raise InputError(f"$TOT is 0, but its DATA segment has {length} bytes")
            return
        size = -(-self.n_events * row_bits // 8) if row_bits else length
        start = dataset.data_start(path, size, row_bits // 8)
        if "A" in kinds:
            self._records = Parsed(path, partial(storage.text_events, path, start, size, widths))
            if self._records.n_rows != self.n_events:
                raise InputError(f"$TOT is {self.n_events}, but it holds {self._records.n_rows} events")
        elif any(bits % 8 for bits in widths):
            parse = partial(storage.packed_events, path, start, self.n_events, parameters, self._byte_order)
            self._records = Parsed(path, parse)
        else:
            for bits in set(widths):
                storage.significance(self._byte_order, bits // 8)  # refuses a bad order now, and not midway
            self._records = Records(path, start, np.uint8, row_bits // 8)

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        raw = self._records.read(rows)
        if isinstance(self._records, Parsed):
            return columns_of(raw, channels)
        return storage.decode(raw, self.parameters, self._byte_order, channels)

    def linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        values = self.stored(rows, channels)
        parameters = [self.parameters[channel] for channel in channels]
        return storage.to_linear(values, parameters)

    def digest(self) -> str:
        with self.path.open("rb") as file:
            digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
        self._stamp.check()
        return f"{digest}/{self.dataset}"


def _choose(datasets: list[Dataset]) -> int:
    if len(datasets) == 1 or _repeats_events(datasets):
        return len(datasets)
    sets = [
        f"{number} ({' '.join(filter(None, map(d.keywords.get, ('$WELLID', '$SMNO', '$TOT'))))} events)"
        for number, d in enumerate(datasets, 1)
    ]
    raise InputError(
        f"it holds {len(datasets)} data sets of different samples: {listed(sets, 12)}. Choose one with "
        "--dataset (dataset= in Python), or in a sample sheet's fcs_dataset column"
    )


def _channels(dataset: Dataset) -> tuple[Channel, ...]:
    count = dataset.integer("$PAR")
    if not 1 <= count <= MAX_FCS_CHANNELS:
        raise InputError(f"it has {count} channels, and the limit is 1 to {MAX_FCS_CHANNELS}")
    channels = []
    for number in range(1, count + 1):
        detector, marker = (dataset.keywords.get(f"$P{number}{letter}", "") for letter in "NS")
        detector = detector or marker or f"P{number}"
        channels.append(Channel(detector, "" if marker in (detector, "-", "NA", "<NA>") else marker))
    return tuple(channels)


def _acquisition(dataset: Dataset) -> dict[str, str]:
    keywords = dataset.keywords
    facts = {
        "date": keywords.get("$DATE") or keywords.get("$BEGINDATETIME", "")[:10],
        "instrument": f"{keywords.get('$CYT', '')} {keywords.get('$CYTSN', '')}".strip(),
    }
    for number, label in enumerate(names.labels(_channels(dataset)), 1):
        facts[f"voltage of {label}"] = keywords.get(f"$P{number}V", "")
    return {name: value for name, value in facts.items() if value}


# A Coulter LMD file holds its events twice. First comes FCS 2.0 at 10 bits, compensated for display, with the
# markers and settings. Then comes FCS 3.0 at full resolution, uncompensated, with detector names alone.


def _repeats_events(datasets: list[Dataset]) -> bool:
    if len(datasets) != 2 or datasets[0].integer("$TOT", -1) != datasets[1].integer("$TOT", -2):
        return False
    low, full = ([d.real(name, 0) for name in d.keywords if re.fullmatch(r"\$P\d+R", name)] for d in datasets)
    return datasets[0].version < datasets[1].version or max(full, default=0) > max(low, default=0) == 1024


def _signal(detector: str) -> tuple[str, str]:
    """What the two copies' names share: "FL1-A" is "FL1 INT LOG"."""
    stem, *rest = names.words(detector).split() or [""]
    return stem, "h" if {"h", "peak"} & set(rest) else "w" if {"w", "tof"} & set(rest) else "a"


def _with_markers_of(channels: tuple[Channel, ...], described: tuple[Channel, ...]) -> tuple[Channel, ...]:
    markers = {_signal(channel.detector): channel.marker for channel in described if channel.marker}
    return tuple(c._replace(marker=c.marker or markers.get(_signal(c.detector), "")) for c in channels)


def _coulter_spillover(channels: tuple[Channel, ...], described: Dataset) -> str:
    """As `$SPILLOVER` would hold it. `$DFCiTOj` is the percentage of FLi that spills into FLj."""
    signals = ((re.fullmatch(r"fl(\d\d?) a", " ".join(_signal(c.detector))), c.detector) for c in channels)
    detectors = {found[1]: detector for found, detector in signals if found}
    shares = [1 if i == j else described.real(f"$DFC{i}TO{j}", 0) / 100 for i in detectors for j in detectors]
    return ",".join(map(str, [len(detectors), *detectors.values(), *shares]))
