"""One set of cofactors for all the files, from their pooled events or from one file's keywords."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ammd.errors import InputError
from ammd.io import names
from ammd.io.faults import listed
from ammd.io.formats.fcs import FcsSource
from ammd.io.panels import matching
from ammd.io.panels.panel import Entry
from ammd.io.source import Source

MASS, CONVENTIONAL, SPECTRAL = 5.0, 150.0, 6000.0
_TRANSFORMED_TOP = 16  # arcsinh of the largest value that any instrument stores
_RAW_TOP = 300


def choose_transforms(
    entries: Sequence[Entry], samples: Sequence[np.ndarray], sources: Sequence[Source], *, by_keywords: bool
) -> tuple[list[Entry], list[str]]:
    """The entries with a cofactor and a scale each, and why. `samples` has linear values from each source."""
    pool = np.concatenate(samples).astype(np.float64)
    is_scatter = np.array([entry.role == names.SCATTER for entry in entries])
    is_marker = np.array([entry.use for entry in entries]) & ~is_scatter
    judged = is_marker if is_marker.any() else np.ones(len(entries), bool)
    undecided = any(entry.cofactor is None and entry.use for entry in entries)
    if any(entry.cofactor is None for entry, marker in zip(entries, is_marker, strict=True) if marker):
        _require_one_scale([sample[:, judged] for sample in samples], sources)

    small = np.abs(pool).max(axis=0) <= _TRANSFORMED_TOP
    transformed = (
        small[judged].mean() > 0.75 and not _amplified(sources[0]) and bool((pool[:, judged] % 1).any())
    )
    # Most of a mass cytometer's counts are 0 or next to it, which tells it even when names do not.
    mostly_zero = not by_keywords and np.median((np.abs(pool[:, judged]) <= 1).mean(axis=0)) > 0.15
    mass = not is_scatter.any() and (mostly_zero or any(map(_is_mass, sources)))

    chosen = []
    for column, entry in enumerate(entries):
        if entry.cofactor is not None:
            cofactor = entry.cofactor
        elif small[column] and (transformed or names.is_logarithm(entry.name)) and not _amplified(sources[0]):
            cofactor = 0.0
        elif mass:
            cofactor = MASS
        elif by_keywords:
            cofactor = _from_range(sources[0], entry)
        else:
            cofactor = (_for_scatter if is_scatter[column] else _from_noise)(pool[:, column])
        chosen.append(replace(entry, cofactor=cofactor))

    cofactors = np.array([entry.cofactor for entry in chosen])
    spreads = np.where(cofactors > 0, np.arcsinh(pool / np.where(cofactors > 0, cofactors, 1)), pool).std(
        axis=0
    )
    for column, entry in enumerate(chosen):
        scale = 1.0
        if is_scatter[column] and cofactors[column] and is_marker.any():
            ratio = np.median(spreads[is_marker]) / spreads[column] if spreads[column] else 1
            scale = 2.0 if by_keywords else _rounded(min(max(ratio, 0.01), 100))
        chosen[column] = replace(entry, scale=entry.scale or scale)

    if not undecided:
        return chosen, []
    if transformed:
        return chosen, [
            f"The markers stay within {_TRANSFORMED_TOP} of zero, so they count as transformed already."
        ]
    if mass:
        return chosen, ["These look like mass cytometry counts, for which a cofactor of 5 is the convention."]
    if by_keywords:
        return chosen, ["The cofactors follow each channel's stated range, and are 150 where it has none."]
    return chosen, [
        "Each cofactor is the width of the channel's dimmest values, pooled over all files and rounded."
        + " Scatter is scaled to the spread of the markers." * bool(is_scatter.any() and is_marker.any())
    ]


def _require_one_scale(samples: Sequence[np.ndarray], sources: Sequence[Source]) -> None:
    tops = [np.abs(sample).max(initial=0) for sample in samples]
    # An unstained tube is dim too, but not in every one of several channels while others are this bright.
    small = [
        source.name
        for source, sample, top in zip(sources, samples, tops, strict=True)
        if top <= _TRANSFORMED_TOP and sample.size >= 100 and (sample % 1).any() and not _amplified(source)
    ]
    raw = [source.name for source, top in zip(sources, tops, strict=True) if top >= _RAW_TOP]
    if small and raw and not any(_TRANSFORMED_TOP < top < 4 * _TRANSFORMED_TOP for top in tops):
        raise InputError(
            f"The values of {listed(small, 10)} look transformed already, while those of {listed(raw, 3)} "
            "are raw. Export all the files in the same way, or give --cofactor if all are raw."
        )


def _amplified(source: Source) -> bool:
    return isinstance(source, FcsSource) and any(p.kind == "I" for p in source.parameters)


def _is_mass(source: Source) -> bool:
    if re.search("cytof|dvssciences|helios", source.acquisition.get("instrument", ""), re.IGNORECASE):
        return True
    if any(names.role(channel) == "event length" for channel in source.channels):
        return True
    return sum(map(names.has_metal, map(" ".join, source.channels))) > len(source.channels) / 3


def _from_noise(values: np.ndarray) -> float:
    """Wide enough to keep the unstained events in one peak, and no wider."""
    negative, positive = -values[values < 0], values[values > 0]
    top = np.quantile(np.abs(values), 0.999)
    if len(negative) > 0.01 * len(values):
        width = 3 * np.median(negative)  # two standard deviations, for noise about zero
    else:
        width = min(np.quantile(positive, 0.1), top / 100) if len(positive) else 1
    return _conventional(max(width, top / 2000, 1e-3))


def _for_scatter(values: np.ndarray) -> float:
    positive = values[values > 0]
    return _rounded(max(np.quantile(positive, 0.25), 1e-3)) if len(positive) else 1.0


def _from_range(source: Source, entry: Entry) -> float:
    if not isinstance(source, FcsSource):
        return CONVENTIONAL
    parameter = source.parameters[matching.locate((entry,), source.channels)[0] or 0]
    if not parameter.has_instrument_range:
        return CONVENTIONAL
    full_scale = parameter.full_scale
    # 150 is to 18 bits as these are to theirs, but the widest ranges add room at the top and not noise.
    return 1000.0 if full_scale > 5e6 else _conventional(max(full_scale / 1747, 1e-3))


def _conventional(width: float) -> float:
    return next((c for c in (CONVENTIONAL, SPECTRAL) if c / 2.6 < width < c * 2.6), _rounded(width))


def _rounded(value: float) -> float:
    """To 1, 2 or 5 times a power of ten, so that one file more or less rarely changes it."""
    exponent, step = divmod(round(3 * math.log10(value)), 3)
    return float(f"{(1, 2, 5)[step]}e{exponent}")
