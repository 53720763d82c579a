"""One set of cofactors for all the files, from their pooled events or from one file's keywords."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ammd.errors import InputError
from ammd.io import names, roles
from ammd.io.events import Events
from ammd.io.faults import listed
from ammd.io.formats.fcs import FcsSource
from ammd.io.panels.panel import Entry
from ammd.io.source import Source

MASS, CONVENTIONAL, SPECTRAL = 5.0, 150.0, 6000.0
_ARCSINH_TOP = 16  # of the largest value that any instrument stores
_DISPLAY_TOP = 4500  # FlowJo exports its axes as 0 to 1,023 or 0 to 4,096, and a few events lie beyond
_RAW_TOP = 300


def choose_transforms(
    entries: Sequence[Entry], samples: Sequence[np.ndarray], files: Sequence[Events], *, by_keywords: bool
) -> tuple[list[Entry], list[str]]:
    """The entries with a cofactor and a scale each, and why. `samples` has linear values from each file."""
    pool, sources = np.concatenate(samples).astype(np.float64), [file.source for file in files]
    is_scatter = np.array([entry.role == roles.SCATTER for entry in entries])
    is_marker = np.array([entry.use for entry in entries]) & ~is_scatter
    judged = is_marker if is_marker.any() else np.ones(len(entries), bool)
    if any(entry.cofactor is None for entry, marker in zip(entries, is_marker, strict=True) if marker):
        _require_one_scale([sample[:, judged] for sample in samples], sources)

    done_top = _transformed_top(pool[:, judged], sources[0])
    # Most of a mass cytometer's counts are 0 or next to it, which tells it even when names do not.
    mostly_zero = not by_keywords and np.median((np.abs(pool[:, judged]) <= 1).mean(axis=0)) > 0.15
    mass = not is_scatter.any() and (mostly_zero or any(map(_is_mass, sources)))

    def cofactor_of(entry: Entry, values: np.ndarray) -> float:
        if entry.cofactor is not None:
            return entry.cofactor
        logged = re.search(r"log(10)?\W*$", entry.name, re.IGNORECASE) and not _amplified(sources[0])
        if np.abs(values).max() <= (done_top or (_ARCSINH_TOP if logged else -1)):
            return 0.0
        if mass:
            return MASS
        if by_keywords:
            return _from_range(files[0], entry)
        return _for_scatter(values) if entry.role == roles.SCATTER else _from_noise(values)

    cofactors = np.array([cofactor_of(entry, values) for entry, values in zip(entries, pool.T, strict=True)])
    curved = np.where(cofactors > 0, np.arcsinh(pool / np.where(cofactors > 0, cofactors, 1)), pool)
    spreads, scales = curved.std(axis=0), np.ones(len(entries))
    for column in np.flatnonzero(is_scatter & (cofactors > 0)) if is_marker.any() else ():
        ratio = np.median(spreads[is_marker]) / spreads[column] if spreads[column] else 1
        scales[column] = 2.0 if by_keywords else _rounded(min(max(ratio, 0.01), 100))
    chosen = [
        replace(entry, cofactor=cofactor, scale=entry.scale or scale)
        for entry, cofactor, scale in zip(entries, cofactors.tolist(), scales.tolist(), strict=True)
    ]

    if all(entry.cofactor is not None for entry in entries if entry.use):
        return chosen, []
    if done_top:
        scale = "an arcsinh or a logarithm" if done_top == _ARCSINH_TOP else "FlowJo's axes"
        return chosen, [f"The markers are on the scale of {scale} already (--cofactor overrides this)."]
    if mass:
        return chosen, ["These look like mass cytometry counts, for which a cofactor of 5 is the convention."]
    if by_keywords:
        return chosen, ["The cofactors follow each channel's stated range, and are 150 where it has none."]
    scatter = " Scatter is scaled to the spread of the markers." if (scales != 1).any() else ""
    return chosen, [
        f"Each cofactor is the width of the channel's dimmest values, pooled and rounded.{scatter}"
    ]


def _transformed_top(markers: np.ndarray, source: Source) -> float:
    """The top of the scale to which these values have been transformed, or 0 if they look raw."""
    tops = np.abs(markers).max(axis=0)
    if (tops <= _ARCSINH_TOP).mean() > 0.75 and (markers % 1).any() and not _amplified(source):
        return _ARCSINH_TOP
    if isinstance(source, FcsSource) or not _RAW_TOP < tops.max() <= _DISPLAY_TOP:
        return 0
    # Raw markers span decades. On a plot's axis, even the unstained cells lie well above zero.
    dim, bright = np.quantile(markers, [0.25, 0.99], axis=0)
    return _DISPLAY_TOP if (bright < 10 * dim).mean() > 0.5 else 0


def _require_one_scale(samples: Sequence[np.ndarray], sources: Sequence[Source]) -> None:
    tops = [np.abs(sample).max() for sample in samples]
    scales = [_transformed_top(v, s) if v.size >= 100 else 0 for v, s in zip(samples, sources, strict=True)]
    for scale in sorted(set(scales) - {0}):
        done = [source.name for source, own in zip(sources, scales, strict=True) if own == scale]
        gap = min(4 * scale, 2 * _DISPLAY_TOP)
        raw = [source.name for source, top in zip(sources, tops, strict=True) if top >= max(_RAW_TOP, gap)]
        # An unstained tube is dim too, but then some other tube lies between the two kinds.
        if raw and not any(scale < top < gap for top in tops):
            raise InputError(
                f"The values of {listed(done, 10)} look transformed already, while those of {listed(raw, 3)} "
                "are raw. Export all the files in the same way, or give --cofactor if all are raw."
            )


def _amplified(source: Source) -> bool:
    return isinstance(source, FcsSource) and any(p.kind == "I" for p in source.parameters)


def _is_mass(source: Source) -> bool:
    if re.search("cytof|dvssciences|helios", source.acquisition.get("instrument", ""), re.IGNORECASE):
        return True
    found = roles.by_names(source.channels)
    return (
        "event length" in found
        or sum(bool(names.metal(" ".join(c))) for c in source.channels) > len(found) / 3
    )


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


def _from_range(file: Events, entry: Entry) -> float:
    if not isinstance(file.source, FcsSource):
        return CONVENTIONAL
    parameter = file.source.parameters[file.found[entry.name]]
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
