"""The HEADER and TEXT segments of an FCS file, and where they say that its events lie."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from ammd.errors import InputError

MAX_TEXT_BYTES = 16 << 20
MAX_DATASETS = 2000
_HEADER_BYTES = 58
_MAX_PADDING = 1 << 16
_NO_ROOM = 99_999_999  # what some writers put in HEADER for an offset of more than 8 digits
_STANDARD = re.compile(r"\$[A-Z][A-Z\d]+")


@dataclass(frozen=True)
class Dataset:
    """One data set of a file. Offsets count from `base`, and ends are inclusive, as the standard has them."""

    base: int
    version: str
    keywords: dict[str, str]  # upper-case names, values without surrounding blanks
    text: tuple[int, int]
    data: tuple[int, int]  # as HEADER gives them
    text_bytes: int  # with the supplement

    def integer(self, name: str, default: int | None = None) -> int:
        text = self.keywords.get(name, "")
        if not text and default is not None:
            return default
        if not text.isdecimal() or len(text) > 30:
            raise InputError(f"{name} is {text[:40]!r}, not a whole number" if text else f"{name} is missing")
        return int(text)

    def real(self, name: str, default: float) -> float:
        try:
            value = float(self.keywords.get(name, "").replace(",", "."))
        except ValueError:
            return default
        return value if math.isfinite(value) else default

    def segments(self) -> list[tuple[int, int]]:
        """The DATA offsets of HEADER and of TEXT, where given."""
        in_text = (_offset(self.keywords.get("$BEGINDATA", "")), _offset(self.keywords.get("$ENDDATA", "")))
        return [segment for segment in dict.fromkeys([self.data, in_text]) if min(segment) > 0]

    def data_start(self, path: Path, size: int, row_size: int) -> int:
        """Where in the file the `size` bytes of events begin."""
        starts, cut = set(), False
        # With no doubt about the start, an end that misses by less than an event leaves no doubt about $TOT.
        certain = self.data[0] in (self.text[1] + 1, _offset(self.keywords.get("$BEGINDATA", "")))
        for start, end in self.segments():
            if start < _HEADER_BYTES or (start < self.text[1] and start + size > self.text[0]):
                continue
            spare = 0 if end == _NO_ROOM < start + size else end - start + 1 - size
            fits = spare in (0, 1) or (certain and start == self.data[0] and -1 <= spare < row_size)
            if (fits or spare > 0) and self.base + start + size > path.stat().st_size:
                cut = True
            elif fits or (spare > 0 and _is_padding(path, self.base + start + size, spare)):
                starts.add(start)
        if len(starts) > 1:
            following = starts & {self.text[1], self.text[1] + 1}
            if len(following) != 1:
                places = " and at byte ".join(map(str, sorted(starts)))
                raise InputError(f"HEADER and TEXT disagree: the events could start at byte {places}")
            starts = following
        if starts:
            return self.base + starts.pop()
        if cut:
            raise InputError("the file is truncated: it ends before its last event")
        given = " or ".join(f"{start} to {end}" for start, end in self.segments()) or "missing"
        raise InputError(f"$TOT calls for {size} bytes of events, but the DATA offsets are {given}")


def read_datasets(path: Path) -> Iterator[Dataset]:
    """Every data set that the chain of `$NEXTDATA` leads to."""
    base, size, text_bytes = 0, path.stat().st_size, 0
    with path.open("rb") as file:
        for _ in range(MAX_DATASETS):
            yield (dataset := _read_dataset(file, base, size))
            step = _offset(dataset.keywords.get("$NEXTDATA", ""))
            if not step or base + step >= size:
                return
            file.seek(base := base + step)
            if file.read(3) != b"FCS":
                return
            if (text_bytes := text_bytes + dataset.text_bytes) > 4 * MAX_TEXT_BYTES:
                break
    raise InputError(f"it is past the limit of {MAX_DATASETS} data sets or 64 MiB of keywords in all")


def _read_dataset(file: BinaryIO, base: int, size: int) -> Dataset:
    file.seek(base)
    header = file.read(_HEADER_BYTES).decode("latin-1")
    if len(header) < _HEADER_BYTES or not header.startswith("FCS"):
        raise InputError("it does not start with an FCS header")
    start, end, data_start, data_end = (_offset(header[at : at + 8]) for at in range(10, 42, 8))
    if end - start >= MAX_TEXT_BYTES:
        raise InputError(f"its keyword segment is past the limit of {MAX_TEXT_BYTES >> 20} MiB")
    if not _HEADER_BYTES <= start < end:
        raise InputError("its header does not say where the keywords are")
    if base + end > size:
        raise InputError("the file is truncated: it ends within its keywords")
    file.seek(base + start)
    text = file.read(end - start + (end != data_start))  # some writers count the first event's byte in
    keywords, supplement = parse_text(text), b""

    first, last = (_offset(keywords.get(name, "")) for name in ("$BEGINSTEXT", "$ENDSTEXT"))
    if first != start and 0 < first < last < min(size - base, first + MAX_TEXT_BYTES):
        file.seek(base + first)
        if (supplement := file.read(last - first + 1))[:1] == text[:1]:  # Partec keeps a zip archive here
            keywords = parse_text(supplement) | keywords
    return Dataset(
        base, header[3:6], keywords, (start, end), (data_start, data_end), len(text) + len(supplement)
    )


def parse_text(segment: bytes) -> dict[str, str]:
    """Keywords and values. A doubled delimiter is an empty value after a name, and itself within a value."""
    delimiter = segment[:1].decode(errors="replace")
    tokens = segment.decode(errors="replace").split(delimiter)
    keywords: dict[str, str] = {}
    at, count = 1, len(tokens)
    while at + 1 < count:
        # One delimiter too few or too many would swap every later name with its value.
        stray = tokens[at][:1] != "$" and _STANDARD.fullmatch(tokens[at + 1])
        if stray and keywords and at + 2 < count and tokens[at + 2][:1] != "$":
            keywords[next(reversed(keywords))] += tokens[at] and delimiter + tokens[at]
            at += 1
        end = at + 2
        while end + 1 < count and not tokens[end] and not _STANDARD.fullmatch(tokens[end + 1]):
            end += 2
        keywords[tokens[at].strip().upper()] = delimiter.join(tokens[at + 1 : end : 2]).strip(" \t\r\n\0")
        at = end
    return keywords


def header_and_text(keywords: Mapping[str, str], data_bytes: int) -> bytes:
    """The start of an FCS 3.1 file whose events follow at once."""
    fields = {name: value for name, value in keywords.items() if name and value}
    used = set("".join([*fields, *fields.values()]))
    # The standard's doubled delimiter is refused by flowCore, so one is taken that no keyword holds.
    delimiter = next(mark for mark in "/|\\!~^" + "".join(map(chr, range(31, 0, -1))) if mark not in used)
    fields |= dict.fromkeys(("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA"), "0")

    def text(start: int) -> bytes:
        pairs = fields | {"$BEGINDATA": f"{start:015}", "$ENDDATA": f"{start + data_bytes - 1:015}"}
        return delimiter.join(["", *chain.from_iterable(pairs.items()), ""]).encode()

    start = _HEADER_BYTES + len(text(0))
    data = (start, start + data_bytes - 1) if start + data_bytes <= _NO_ROOM else (0, 0)
    offsets = "".join(f"{offset:8}" for offset in (_HEADER_BYTES, start - 1, *data, 0, 0))
    return f"FCS3.1    {offsets}".encode() + text(start)


def _offset(text: str) -> int:
    text = text.strip()
    return int(text) if text.isdecimal() and len(text) <= 30 else 0


def _is_padding(path: Path, start: int, size: int) -> bool:
    with path.open("rb") as file:
        file.seek(start)
        return size <= _MAX_PADDING and not file.read(size).strip(b"\0 ")
