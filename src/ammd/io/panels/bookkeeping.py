"""The columns of a table that number or describe its rows, and so must not become coordinates."""

from collections.abc import Sequence
from dataclasses import replace

from ammd.io.panels.panel import Entry
from ammd.io.source import Source


def without_bookkeeping(entries: tuple[Entry, ...], sources: Sequence[Source]) -> tuple[Entry, ...]:
    reasons = {name: reason for source in sources for name, reason in source.left_out.items()}
    return tuple(
        replace(e, use=False, role=reasons[e.name]) if e.use and e.name in reasons else e for e in entries
    )
