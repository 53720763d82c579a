"""Each cloud's sums kept on disk, under a digest of the cells and of everything else that they depend on."""

import hashlib
import io
import json
import math
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import xxhash

from ammd import __version__
from ammd.cohort.embedding.arrays import Arrays

_CHECKSUM_BYTES = 16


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
    paths = {name: folder / f"{digest([before, setting])}.sums" for name, setting in settings.items()}
    parts = {name: arrays for name, path in paths.items() if (arrays := _load(path)) is not None}
    if missing := [name for name in paths if name not in parts]:
        parts |= compute(missing)
        if content() == before:  # else the file changed while it was read
            folder.mkdir(parents=True, exist_ok=True)
            for name in missing:
                _store(paths[name], parts[name])
    return parts


def _store(path: Path, arrays: Arrays) -> None:
    """A checksum, a line of JSON, and the arrays' bytes. An .npz takes as long as a small cloud's kernel."""
    header = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    body = b"".join([header.encode(), b"\n", *(array.tobytes() for array in arrays.values())])
    partial = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(xxhash.xxh3_128_digest(body) + body)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def _load(path: Path) -> Arrays | None:
    """None for an entry that is missing or damaged."""
    try:
        entry = io.BytesIO(path.read_bytes())
    except OSError:
        return None
    if entry.read(_CHECKSUM_BYTES) != xxhash.xxh3_128_digest(entry.getvalue()[_CHECKSUM_BYTES:]):
        return None
    return {
        name: np.frombuffer(entry.read(np.dtype(dtype).itemsize * math.prod(shape)), dtype).reshape(shape)
        for name, dtype, shape in json.loads(entry.readline())
    }
