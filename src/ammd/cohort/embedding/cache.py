"""Each cloud's sums kept on disk, under a digest of the cells and of everything else that they depend on."""

import contextlib
import hashlib
import io
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from ammd import __version__
from ammd.cohort.embedding.arrays import Arrays


def digest(parts: Iterable[np.ndarray | str]) -> str:
    state = hashlib.sha256(__version__.encode())
    for part in map(np.asarray, parts):
        state.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return state.hexdigest()


def cached(
    folder: Path,
    content: Callable[[], str],
    settings: Mapping[str, str],
    compute: Callable[[list[str]], dict[str, Arrays]],
) -> dict[str, Arrays]:
    """The arrays of each named part, which depend on the content and on that part's settings.

    One call of `compute` gets the parts that are not stored, or are damaged, and they are then stored.
    """
    before = content()
    paths = {name: folder / f"{digest([before, setting])}.npz" for name, setting in settings.items()}
    parts = {}
    for name, path in paths.items():
        # The archive's checksum finds damage, which can raise nearly anything.
        with contextlib.suppress(Exception):
            parts[name] = dict(np.load(io.BytesIO(path.read_bytes()), allow_pickle=False))
    if missing := [name for name in paths if name not in parts]:
        parts |= compute(missing)
        if content() == before:  # else the file changed while it was read
            for name in missing:
                _store(paths[name], parts[name])
    return parts


def _store(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    archive = io.BytesIO()  # made in memory, since an archive on disk takes many seeks and small writes
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    try:
        partial.write_bytes(archive.getbuffer())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
