"""Facts about acquisition that follow the group, and the markers that shift with them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ammd.cohort.design.design import Design, orthonormal
from ammd.errors import InputError
from ammd.stats.permutation import Relabellings, pvalue

BRIGHT_END = (
    0.97  # the quantile by which a marker is judged: the size of its brightest population matters little
)

_UNLIKELY = 0.01  # enough by itself
_SUGGESTIVE = 0.05  # enough if a marker shifts too
_LEAST_SHIFT = 0.25  # of the cells' standard deviation
_MOST_STEPS = 40
_RELABELLINGS = 1999


class Shift(NamedTuple):
    marker: str
    inside: float  # the median bright end of the samples that the fact sets apart
    outside: float


class Confound(NamedTuple):
    """A fact that goes with the group. It sets apart the samples at `value`, or up to it if it is ordered."""

    fact: str
    value: str
    is_ordered: bool
    samples: np.ndarray  # (K,): a mask
    shifts: list[Shift]  # the largest first


class _Split(NamedTuple):
    pvalue: float
    settles: bool  # whether the fact tells the group of every sample
    value: str
    is_ordered: bool
    samples: np.ndarray


def find_confounds(
    design: Design,
    facts: Mapping[str, Sequence[Any]],
    cells: Sequence[np.ndarray],
    markers: Sequence[str],
    rng: np.random.Generator,
) -> list[Confound]:
    """Each fact has a value for each sample, and is tested under the study's own design."""
    relabellings, found = design.relabellings(_RELABELLINGS, rng), []
    for name, values in facts.items():
        if len(values) != len(cells):
            raise InputError(f"There are {len(cells)} samples, but {name!r} has {len(values)} values.")
        texts = np.array(["" if pd.isna(value) else str(value) for value in values])
        splits = [split for read in (_by_value, _by_order) if (split := read(design, relabellings, texts))]
        if not splits:
            continue
        split = min(splits, key=lambda split: (round(split.pvalue, 9), not split.is_ordered))
        # A small study cannot reach significance, but a fact that settles the group is still a warning.
        is_plain = split.pvalue <= _UNLIKELY or any(own.settles and own.pvalue < 0.5 for own in splits)
        if not is_plain and split.pvalue > _SUGGESTIVE:
            continue
        shifts = _shifts(split.samples, design.cells_used > 0, cells, markers)
        if name.startswith("voltage of "):
            shifts = [shift for shift in shifts if name == f"voltage of {shift.marker}"]
        if is_plain or shifts:
            found.append(Confound(name, split.value, split.is_ordered, split.samples, shifts))
    return sorted(found, key=lambda confound: not confound.shifts)


def _by_value(design: Design, relabellings: Relabellings, texts: np.ndarray) -> _Split | None:
    levels, codes = np.unique(texts, return_inverse=True)
    if len(levels) in (1, len(texts)):
        return None
    indicators = np.eye(len(levels))[codes]
    chance, whole, _ = _association(design, relabellings, orthonormal(_residuals(design, indicators)), np.sum)
    best = _association(design, relabellings.at_most(1), _directions(design, indicators), np.max)[2]
    return _Split(
        chance, whole > 0.999 and len(levels) <= len(texts) / 2, str(levels[best]), False, codes == best
    )


def _by_order(design: Design, relabellings: Relabellings, texts: np.ndarray) -> _Split | None:
    """The best cut of dates or numbers into earlier and later."""
    order = _ordered(texts)
    if order is None:
        return None
    cuts = np.unique(np.nanquantile(order, np.arange(_MOST_STEPS) / _MOST_STEPS, method="lower"))
    steps = order[:, None] <= cuts[cuts < np.nanmax(order)]
    if not steps.size:
        return None
    chance, share, best = _association(design, relabellings, _directions(design, steps.astype(float)), np.max)
    return _Split(chance, share > 0.999, str(texts[order == cuts[best]][0]), True, steps[:, best])


def _association(
    design: Design, relabellings: Relabellings, directions: np.ndarray, combine: Callable[..., np.ndarray]
) -> tuple[float, float, int]:
    """The p-value and the size of the outcome's combined share along the directions, and the best of them."""
    if not directions.size:
        return 1.0, 0.0, 0

    def shares(draws: np.ndarray) -> np.ndarray:
        return np.square(design.contrasts(draws) @ directions).mean(axis=1)

    combined = relabellings.evaluate(lambda draws: combine(shares(draws), axis=1)).round(9)
    return pvalue(combined), float(combined[0]), int(shares(relabellings.observed).argmax())


def _residuals(design: Design, columns: np.ndarray) -> np.ndarray:
    return design.residuals(columns)[: len(design.members)]


def _directions(design: Design, columns: np.ndarray) -> np.ndarray:
    residuals = _residuals(design, columns)
    lengths = np.linalg.norm(residuals, axis=0)
    return residuals / np.where(lengths > 1e-8, lengths, np.inf)


def _ordered(texts: np.ndarray) -> np.ndarray | None:
    """Numbers or dates as floats, with NaN for a blank. None if the texts are neither."""
    given = pd.Series(texts).replace("", None)
    numbers = pd.to_numeric(given, errors="coerce")
    if numbers.count() == given.count():
        return numbers.to_numpy(float) if numbers.count() else None
    if not all(re.search(r"\d.*[-/. ].*\d", text) for text in given.dropna()):
        return None
    day_first = any(re.match(r"(1[3-9]|[23]\d)[-/.]\d\d?[-/.]", text) for text in texts)
    dates = pd.to_datetime(given, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    return (dates - dates.min()).dt.total_seconds().to_numpy() if dates.count() == given.count() else None


def _shifts(
    inside: np.ndarray, tested: np.ndarray, cells: Sequence[np.ndarray], markers: Sequence[str]
) -> list[Shift]:
    """The markers whose bright end differs between the two sets, by t-tests with Bonferroni's bound."""
    inside, cells = inside[tested], [own for own, kept in zip(cells, tested, strict=True) if kept]
    if min(inside.sum(), (~inside).sum()) < 2:
        return []
    levels = np.array([np.quantile(own, BRIGHT_END, axis=0) for own in cells])
    # Ranks withstand an odd sample, and the levels themselves can show a large shift among few samples.
    readings = np.array([pd.DataFrame(levels).rank().to_numpy(), levels])
    readings -= readings.mean(axis=1, keepdims=True)
    contrast = (inside - inside.mean()) / np.linalg.norm(inside - inside.mean())
    shares = np.square(contrast @ readings) / np.maximum(np.square(readings).sum(axis=1), 1e-12)
    pvalues = 2 * special.betainc((len(levels) - 2) / 2, 0.5, np.clip(1 - shares.max(axis=0), 0, 1))
    here, elsewhere = np.median(levels[inside], axis=0), np.median(levels[~inside], axis=0)
    sizes = np.abs(here - elsewhere) / np.maximum(
        np.median([own.std(axis=0) for own in cells], axis=0), 1e-12
    )
    shifted = (pvalues * len(markers) <= _SUGGESTIVE) & (sizes >= _LEAST_SHIFT)
    return [Shift(markers[j], here[j], elsewhere[j]) for j in np.argsort(-sizes) if shifted[j]]
