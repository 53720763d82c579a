"""A baseline's file: the model container, with the baseline's state and the panel that read its rows."""

import io
from pathlib import Path

from ammd import __version__
from ammd.errors import InputError
from ammd.io import Panel
from ammd.io.model import damaged, read_model, write_model
from ammd.io.outputs import check_file, write_file
from ammd.rows.baseline.stored import Stored

BASELINE_VERSION = 1

_KEY = "baseline_version"
_HEAD = 400  # bytes; the container's header comes first, and is not compressed


def is_baseline(content: bytes) -> bool:
    """Whether a file starts as a baseline's does."""
    return content.startswith(b"PK") and f'"{_KEY}"'.encode() in content[:_HEAD]


def check_destination(path: Path) -> None:
    check_file(path, is_ours=is_baseline)


def write_baseline(path: Path, stored: Stored, panel: Panel | None) -> None:
    check_destination(path)
    (state, arrays), content = stored.to_state(), io.BytesIO()
    header = {_KEY: BASELINE_VERSION, "panel": None if panel is None else panel.to_dict(), "baseline": state}
    write_model(content, header, arrays)
    write_file(path, content.getvalue(), is_ours=is_baseline)


def read_baseline(path: Path) -> tuple[Stored, Panel | None]:
    if not path.is_file():
        raise InputError(f"There is no baseline at {path}. Give the file that `ammd baseline --out` wrote.")
    header, arrays = read_model(path)
    if _KEY not in header:
        raise InputError(f"{path} is a cohort's model, which is for `ammd predict`. It is not a baseline.")
    try:
        if header[_KEY] <= BASELINE_VERSION:
            panel = None if header["panel"] is None else Panel.from_dict(header["panel"])
            return Stored.from_state(header["baseline"], arrays), panel
    except (ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from None
    raise InputError(
        f"{path} was written by ammd {header.get('written_by')} in baseline format {header[_KEY]}, but ammd "
        f"{__version__} reads formats up to {BASELINE_VERSION}. Upgrade ammd to use this newer baseline."
    )
