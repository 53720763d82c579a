"""`ammd inspect`: what the readers find in the data, and what they would do with it."""

from __future__ import annotations

from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ammd.cli.console import note, say, table, warn
from ammd.cli.options import Sample, Sheet, with_read_options
from ammd.errors import InputError

if TYPE_CHECKING:
    from ammd.io.inspection import Inspection

_MOST_CHANNELS = 200


@with_read_options
def inspect(
    data: Annotated[Path, Argument(metavar="INPUT", help="A sample sheet, a folder or one file.")],
    sample: Sample = None,
    sheet: Sheet = None,
    out: Annotated[
        Path | None, Option(metavar="CSV", help="The panel file to write.", show_default="panel.csv")
    ] = None,
    **read: Any,
) -> None:
    """Show the files, their channels and every mismatch, and write a panel file to edit."""
    from ammd.io.inspection import inspect_input
    from ammd.io.panels.file import panel_text

    found = inspect_input(data, sample=sample, sheet=sheet, **read)
    if found.samples:
        _show(found)
        _write_panel(panel_text(found.panel), out)
    found.faults.raise_any()


def _show(found: Inspection) -> None:
    rows = []
    for name, source in found.samples.items():
        quality = found.qualities.get(name)
        kept = f"{quality.n_kept} ({quality.share_kept:.1%})" if quality else ""
        saturated = ", ".join(f"{n} in {label}" for label, n in quality.saturated.items()) if quality else ""
        rows.append((name, source.file_name, source.n_events, kept, len(source.channels), saturated))
    table(("sample", "file", "events", "kept", "channels", "saturated"), rows)
    say()
    entries = found.panel.entries
    table(
        ("channel", "detector", "used", "role or reason", "transform"),
        (
            (e.name, ", ".join(e.detectors), "yes" if e.use else "no", e.role, e.formula if e.use else "")
            for e in entries[:_MOST_CHANNELS]
        ),
    )
    if len(entries) > _MOST_CHANNELS:
        say(f"The panel file lists {len(entries) - _MOST_CHANNELS} more.")
    say()
    for sentence in (*found.panel.describe(channels=False), *found.notes):
        say(sentence)
    for quality in found.qualities.values():
        for warning in quality.warnings:
            warn(warning)


def _write_panel(text: str, out: Path | None) -> None:
    """Never over a file that differs, since it may hold the user's edits."""
    from ammd.io.outputs import write_file

    content, target = text.encode(), out
    if target is None:
        names = chain(["panel.csv"], (f"panel-{number}.csv" for number in count(2)))
        target = next(
            p for p in map(Path, names) if not p.exists() or (p.is_file() and p.read_bytes() == content)
        )
    try:
        write_file(target, text, is_ours=content.__eq__)
    except InputError as error:
        if out is not None:
            raise
        warn(f"{error} Give --out to get the panel file.")
    else:
        note(f"Wrote {target}. Edit it, and pass it back with --panel.")
