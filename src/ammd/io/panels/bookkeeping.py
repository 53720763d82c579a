"""The columns of a table that number or describe its rows, and so must not become coordinates."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ammd.io import names
from ammd.io.panels import matching
from ammd.io.panels.panel import Entry
from ammd.io.source import Source, Subset

# Headings that R, pandas and people give to row numbers, and also to measurements.
_LABELS = {"x", "no", "nr", "obs", "cell", "event", "key"}
_COUNTERS = _LABELS | {"x1", "0", "1", "v1", "n", "num", "number", "step"}
_HEAD_ROWS = 200


def without_bookkeeping(entries: tuple[Entry, ...], sources: Sequence[Source]) -> tuple[Entry, ...]:
    tables = [whole for whole in dict.fromkeys(source.whole for source in sources) if whole.is_table]
    if not tables or len(entries) == 1:
        return entries
    counts_rows = defaultdict(list)
    labels = _LABELS - {"x"} if any(names.fold(entry.name) == "y" for entry in entries) else _LABELS
    for table in tables:
        if table.n_events >= 4:
            head = table.stored(slice(0, min(table.n_events, _HEAD_ROWS)), range(len(table.channels)))
            for entry, at in zip(entries, matching.positions(entries, table), strict=True):
                if at is not None:
                    counts_rows[entry.name].append(_counts(names.fold(entry.name), head[:, at], labels))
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


def _counts(name: str, values: np.ndarray, labels: set[str]) -> bool:
    """Whether values number the rows, or are a clock. Under one of the `labels`, they may be shuffled."""
    if not np.isfinite(values).all():
        return False
    steps = np.diff(values)
    if name == "time" and len(values) >= 10:
        return bool(steps.any() and steps.min() >= 0)
    if (values % 1).any():
        return False
    shuffled = name in labels and len(set(values)) == len(values) >= 20
    return bool(shuffled or (steps == 1).all() or (name in _COUNTERS and steps.min() > 0))
