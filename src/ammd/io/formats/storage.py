"""How an FCS file stores its numbers: types, widths, byte orders and scales."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import rows_per_chunk
from ammd.errors import InputError
from ammd.io.formats.keywords import Dataset
from ammd.io.source import as_floats, columns_of

_WIDTHS = {"I": range(1, 65), "A": range(1, 65), "F": [32], "D": [64]}


class Parameter(NamedTuple):
    """How one channel is stored."""

    kind: str  # I, F, D or A
    bits: int  # characters for A, and 0 where they are delimited
    range: float
    decades: float  # 0 for a linear channel
    factor: float  # the linear value of a stored 1, or of a stored 0 on a log channel

    @classmethod
    def read(cls, dataset: Dataset, number: int, *, is_time: bool) -> Parameter:
        keywords, prefix = dataset.keywords, f"$P{number}"
        kind = (keywords.get(f"{prefix}DATATYPE") or keywords.get("$DATATYPE", "")).upper()
        delimited = kind == "A" and keywords.get(f"{prefix}B") == "*"
        bits = 0 if delimited else dataset.integer(f"{prefix}B")
        if not (delimited or bits in _WIDTHS.get(kind, [])):
            raise InputError(f"channel {number} has $DATATYPE {kind[:10]!r} with {prefix}B {bits}")

        top, gain = dataset.real(f"{prefix}R", 0), dataset.real(f"{prefix}G", 1)
        decades, zero = _amplification(keywords.get(f"{prefix}E", ""))
        if kind in "IA" and decades:
            if not (0 < decades <= 30 and top > 0 and 0 <= zero < math.inf):
                raise InputError(f"{prefix}E and {prefix}R do not describe a scale")
            return cls(kind, bits, top, decades, zero or 1)
        # BD writes its time step as the gain of the time channel.
        return cls(kind, bits, top, 0, 1 / gain if gain > 0 and not (decades > 0 or is_time) else 1)

    @property
    def full_scale(self) -> float:
        """The top of the range, in linear units."""
        return self.factor * (10**self.decades if self.decades else self.range)

    @property
    def has_instrument_range(self) -> bool:
        """Software that rewrites floats often sets the range to the file's maximum, which says nothing."""
        tops = (int(self.range), int(self.range) + 1)
        round_number = any(top.bit_count() == 1 or str(top).rstrip("0") == "1" for top in tops)
        return self.range >= 255 and (self.kind in "IA" or round_number)


@lru_cache(maxsize=256)
def top_of(parameter: Parameter) -> tuple[float, float] | None:
    """The least and greatest linear values of an event at the top of the range, if that is known."""
    if not (
        parameter.has_instrument_range and max(parameter.range, parameter.full_scale, parameter.factor) < 1e30
    ):
        return None
    stored = np.array([[parameter.range - 1], [parameter.range]], np.float32)
    low, high = to_linear(stored, [parameter])[:, 0]
    return low * (1 - 2e-7), high * (1 + 2e-7)  # the stored values may be of another precision


def to_linear(stored: np.ndarray, parameters: Sequence[Parameter]) -> np.ndarray:
    """Columns with their logarithmic amplification and their gain undone."""
    if all(p.factor == 1 and not p.decades for p in parameters):
        return stored
    linear = stored * np.array([p.factor for p in parameters], stored.dtype)
    for column, p in enumerate(parameters):
        if p.decades:
            linear[:, column] = p.factor * 10 ** (
                stored[:, column].astype(np.float64) * (p.decades / p.range)
            )
    return linear


def as_laid_out(parameters: tuple[Parameter, ...], n_events: int, n_bytes: int) -> tuple[Parameter, ...]:
    """Coulter's FC 500 gives the bits that it uses as `$PnB`, and stores them in whole words."""
    words = tuple(
        p._replace(bits=max(8, 1 << (p.bits - 1).bit_length())) if p.kind == "I" and p.bits % 8 else p
        for p in parameters
    )
    spare = [n_bytes - math.ceil(n_events * sum(p.bits for p in each) / 8) for each in (parameters, words)]
    return words if spare[0] not in (0, 1) and spare[1] in (0, 1) else parameters


def _amplification(text: str) -> tuple[float, float]:
    """The two numbers of `$PnE`. Under some locales, both are written with a decimal comma."""
    fields = text.replace(" ", "").split(",")
    if len(fields) == 4:
        fields = [".".join(fields[:2]), ".".join(fields[2:])]
    try:
        return float(fields[0] or 0), float("".join(fields[1:2]) or 0)
    except ValueError:
        return math.nan, math.nan


def significance(byte_order: str, size: int) -> list[int]:
    """For each byte of a value as stored, its rank from the least significant."""
    order = [int(digit) - 1 for digit in re.findall("[1-8]", byte_order[:20])]
    rising = list(range(len(order)))
    if size == 1 or (len(order) > 1 and order == rising):
        return list(range(size))
    if len(order) > 1 and order == rising[::-1]:
        return list(range(size))[::-1]
    if sorted(order) != rising or size > len(order):
        raise InputError(f"$BYTEORD {byte_order[:20]!r} is not an order of {size} bytes")
    return [rank for rank in order if rank < size]


def decode(
    raw: np.ndarray, parameters: Sequence[Parameter], byte_order: str, channels: Sequence[int]
) -> np.ndarray:
    """Some channels of rows of bytes, as floats."""
    chosen = [parameters[channel] for channel in channels]
    if len({(p.kind, p.bits) for p in parameters}) == 1:
        return _masked(columns_of(_numbers(raw, chosen[0], byte_order), channels), chosen)
    ends = np.cumsum([p.bits // 8 for p in parameters])[list(channels)]
    fields = ((raw[:, end - p.bits // 8 : end], p) for end, p in zip(ends, chosen, strict=True))
    return np.hstack([_masked(_numbers(field, p, byte_order), [p]) for field, p in fields])


def _numbers(raw: np.ndarray, parameter: Parameter, byte_order: str) -> np.ndarray:
    """Rows of bytes as rows of numbers, all stored like `parameter`."""
    size, letter = parameter.bits // 8, "u" if parameter.kind == "I" else "f"
    ranks = significance(byte_order, size)
    if size in (1, 2, 4, 8) and ranks in (sorted(ranks), sorted(ranks)[::-1]):
        return raw.view(f"{'>' if ranks[0] else '<'}{letter}{size}")
    wide = np.zeros((len(raw), raw.shape[1] // size, 1 << (size - 1).bit_length()), np.uint8)
    wide[:, :, ranks] = raw.reshape(len(raw), -1, size)
    return wide.view(f"<{letter}{wide.shape[2]}")[:, :, 0]


def _masked(values: np.ndarray, parameters: Sequence[Parameter]) -> np.ndarray:
    """As floats. Instruments keep flags in an integer's bits above its range."""
    if values.dtype.kind == "u":
        needed = [(math.ceil(p.range) - 1).bit_length() if p.range > 1 else p.bits for p in parameters]
        masks = [(1 << min(bits, p.bits)) - 1 for bits, p in zip(needed, parameters, strict=True)]
        values = values & np.array(masks, values.dtype.newbyteorder("="))
    return as_floats(values)


def packed_events(
    path: Path, start: int, n_events: int, parameters: Sequence[Parameter], byte_order: str
) -> Iterator[np.ndarray]:
    """Integers whose widths are not whole bytes, packed end to end."""
    if any(p.kind != "I" for p in parameters):
        raise InputError("it mixes floats with integers that are not whole bytes")
    little = significance(byte_order, 2) == [0, 1]
    ends = np.cumsum([p.bits for p in parameters])
    step = 8 * rows_per_chunk(8 * ends[-1])
    with path.open("rb") as file:
        file.seek(start)
        for first in range(0, n_events, step):
            count = min(step, n_events - first) * ends[-1]
            raw = np.frombuffer(file.read(-(-count // 8)), np.uint8)
            bits = np.unpackbits(raw, count=count, bitorder="little" if little else "big")
            rows, columns = bits.reshape(-1, ends[-1]), []
            for end, p in zip(ends, parameters, strict=True):
                weights = (2 ** np.arange(p.bits, dtype=np.uint64))[:: 1 if little else -1]
                columns.append(_masked(rows[:, end - p.bits : end] @ weights[:, None], [p]))
            yield np.hstack(columns)


def text_events(path: Path, start: int, size: int, widths: list[int]) -> Iterator[np.ndarray]:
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
