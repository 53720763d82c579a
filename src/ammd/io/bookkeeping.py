"""The columns of a table that number or describe its rows, and so must not become coordinates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ammd.io import matching, names
from ammd.io.panel import Entry
from ammd.io.source import Source, Subset

# Headings that R, pandas and people give to row numbers, and also to measurements.
_COUNTERS = {
    "x",
    "x1",
    "0",
    "1",
    "v1",
    "n",
    "no",
    "nr",
    "num",
    "number",
    "obs",
    "cell",
    "event",
    "key",
    "step",
}
_HEAD_ROWS = 200


def without_bookkeeping(entries: tuple[Entry, ...], sources: Sequence[Source]) -> tuple[Entry, ...]:
    tables = [whole for whole in dict.fromkeys(source.whole for source in sources) if whole.is_table]
    if not tables or len(entries) == 1:
        return entries
    counts_rows = defaultdict(list)
    for table in tables:
        if table.n_events >= 4:
            head = table.stored(slice(0, min(table.n_events, _HEAD_ROWS)), range(len(table.channels)))
            rising = set(np.flatnonzero((head[1:] >= head[:-1]).all(axis=0)).tolist())
            for entry, at in zip(entries, matching.positions(entries, table), strict=True):
                counts_rows[entry.name].append(at in rising and _counts(entry.name, head[:, at]))
    per_sample = {
        column for source in sources if isinstance(source, Subset) for column in source.about_sample
    }

    def reason(name: str) -> str:
        if name in per_sample:
            return "describes the sample"
        if names.is_identifier(name) or all(counts_rows[name] or [False]):
            return "row number or identifier"
        return "date" if names.is_date(name) else ""

    return tuple(replace(e, use=False, role=why) if e.use and (why := reason(e.name)) else e for e in entries)


def _counts(name: str, values: np.ndarray) -> bool:
    """Whether values that never fall number the rows, or are a clock."""
    if not np.isfinite(values).all():
        return False
    steps, name = np.diff(values), names.fold(name)
    if name == "time" and len(values) >= 10:
        return bool(steps.any())
    return not (values % 1).any() and bool((steps == 1).all() or (name in _COUNTERS and steps.all()))
