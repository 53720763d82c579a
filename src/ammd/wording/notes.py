"""What a test of rows says about its input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ammd.words import joined, percent

if TYPE_CHECKING:
    from ammd.data.clouds import Cloud
    from ammd.data.copies import Shared


def left_out(reasons: Mapping[str, str]) -> str:
    names = [f"{name or 'a column with no name'} ({reason})" for name, reason in reasons.items()]
    return f"Not compared: {joined(names)}." if names else ""


def like_series(names: Sequence[str]) -> str:
    return (
        f"The rows of {joined(names)} look like a time series: each is close to the one before. If so, the "
        "p-value is far too small. Use dependent=True, or --dependent."
    )


def copies_counted_once(given: Sequence[Cloud], kept: Sequence[Cloud]) -> str:
    pairs = zip(given, kept, strict=True)
    lost = [f"{old.n_rows - new.n_rows:,} in {old.name}" for old, new in pairs if new.n_rows < old.n_rows]
    return f"Exact copies of a row are not independent draws, so they were left out: {joined(lost)}."


def shared_rows(found: Sequence[Shared], names: Sequence[str]) -> str:
    if not found:
        return ""
    pairs = [
        f"{'' if counted else 'about '}{percent(share)} of the rows of {names[sample]} are exact copies of "
        f"rows of {names[source]}"
        for sample, source, share, counted in found
    ]
    return f"The samples are not independent: {joined(pairs, 3)}. That makes them look more alike."
