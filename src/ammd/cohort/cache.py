"""Each cloud's sums kept on disk, under a digest of the cells and of everything else that they depend on."""

import contextlib
import hashlib
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ammd import __version__

Arrays = dict[str, np.ndarray]


def digest(parts: Iterable[np.ndarray | str]) -> str:
    state = hashlib.sha256(__version__.encode())
    for part in map(np.asarray, parts):
        state.update(f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return state.hexdigest()


def cached(folder: Path, key: Callable[[], str], compute: Callable[[], Arrays]) -> Arrays:
    """The stored arrays, or else `compute()`, which is then stored. A damaged entry is computed again."""
    name = key()
    path = folder / f"{name}.npz"
    # The archive's checksum finds damage, which can raise nearly anything.
    with contextlib.suppress(Exception), path.open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
    values = compute()
    if key() == name:  # else the file changed while it was read
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            with partial.open("xb") as file:
                np.savez(file, allow_pickle=False, **values)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return values
