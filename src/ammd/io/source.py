"""A source is the stored rows of one file or array, before any choice is made about them."""

from __future__ import annotations

import hashlib
import mmap
import os
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, ClassVar
from uuid import UUID, uuid4

import numpy as np

from ammd.data.clouds import rows_per_chunk
from ammd.errors import InputError
from ammd.io.names import Channel

if TYPE_CHECKING:
    from io import BufferedReader

    import pandas as pd
    from numpy.typing import DTypeLike

MAX_CHANNELS = 100_000
_COPIED_BYTES, _WINDOW_BYTES, _SPOOL_BYTES = 2 << 20, 16 << 20, 512 << 20

Rows = slice | np.ndarray  # a slice within the source, or row numbers in rising order


class Source(ABC):
    name: str  # as messages call it
    path: Path | None = None
    channels: tuple[Channel, ...]  # the columns of numbers
    n_events: int
    named = True  # False where the columns have no names, and so are matched by position
    annotation_columns: tuple[str, ...] = ()  # what `annotations` can give
    left_out: Mapping[str, str] = {}  # the columns, channels or not, that are no measurements, and why
    faults: Mapping[str, str] = {}  # the channels that cannot be read, and why
    levels: Mapping[str, Mapping[float, str]] = {}  # these three are as for a `Cloud`
    may_have_gaps = False
    float32_columns: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    acquisition: Mapping[str, str] = {}
    spillover = ""  # as the FCS keyword holds it
    is_table = False  # a table may hold row numbers and identifiers beside its measurements
    matrix: tuple[str | None, str | None] | None = None  # of AnnData: the obsm key or the layer that is read

    @abstractmethod
    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        """Floats that hold the stored values exactly. They are writable only if they are a copy."""

    def linear(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        """The values with the file's own scaling undone."""
        return self.stored(rows, channels)

    def annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        """Columns as categorical text, a row for each event."""
        if unread := [column for column in columns if ("text", column) not in self.memo]:
            self.memo.update({("text", column): cells for column, cells in self._annotations(unread).items()})
        return {column: self.memo["text", column] for column in columns}

    def _annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        raise NotImplementedError

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """What is slow to work out, and wanted by each of its samples. It is not pickled."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"memo": {}}

    def varying(self, rows: np.ndarray) -> set[str]:
        """Columns that plainly differ among these few rows, and so need not be read whole as text."""
        readable = self._readable()
        values = self.stored(rows, readable)
        differs = ((values != values[0]) & ~np.isnan(values)).any(axis=0)
        return {" :: ".join(filter(None, self.channels[readable[at]])) for at in np.flatnonzero(differs)}

    def _readable(self) -> list[int]:
        return [at for at, channel in enumerate(self.channels) if channel.label not in self.faults]

    def expect_many_reads(self) -> None:  # noqa: B027
        """Its rows are about to be read a few at a time, from all over it."""

    @property
    def whole(self) -> Source:
        """The source that this one is a part of, or else itself."""
        return self

    def positions(self, rows: Rows) -> Rows:
        """Where these rows lie in the whole."""
        return rows

    @property
    def file_name(self) -> str:
        return self.whole.name

    def place(self, row: int) -> str:
        """How the user finds a row."""
        return f"row {row}"

    def spans(self) -> Iterator[slice]:
        step = rows_per_chunk(len(self.channels))
        return (slice(start, min(start + step, self.n_events)) for start in range(0, self.n_events, step))

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.channels).encode())
        for span in self.spans():
            digest.update(np.ascontiguousarray(self.stored(span, self._readable())).data)
        return digest.hexdigest()


class Subset(Source):
    """One sample's rows of a long table or an AnnData."""

    def __init__(self, whole: Source, rows: np.ndarray, sample: str, left_out: Mapping[str, str]) -> None:
        self._whole, self.n_events, self.left_out = whole, len(rows), left_out
        self.name, self.path = f"sample {sample!r} of {whole.name}", whole.path
        self.channels, self.named, self.notes = whole.channels, whole.named, whole.notes
        self.annotation_columns = whole.annotation_columns
        self.faults, self.levels = whole.faults, whole.levels
        self.may_have_gaps, self.float32_columns = whole.may_have_gaps, whole.float32_columns
        self._start = int(rows[0])
        self._rows = None if rows[-1] - rows[0] + 1 == len(rows) else rows

    @property
    def whole(self) -> Source:
        return self._whole

    def positions(self, rows: Rows) -> Rows:
        if self._rows is not None:
            return self._rows[rows]
        if isinstance(rows, slice):
            return slice(rows.start + self._start, rows.stop + self._start)
        return rows + self._start

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        return self.whole.stored(self.positions(rows), channels)

    def place(self, row: int) -> str:
        return self.whole.place(int(np.asarray(self.positions(np.array([row])))[0]))


class Records:
    """Rows of one length in a binary file. One window is held at a time, so memory stays flat."""

    def __init__(self, path: Path, offset: int, dtype: DTypeLike, width: int) -> None:
        self.path, self.offset, self.dtype, self.width = path.absolute(), offset, np.dtype(dtype), width
        self.stamp = Stamp(path)

    def read(self, rows: Rows) -> np.ndarray:
        self.stamp.check()
        with self.path.open("rb") as file:
            if isinstance(rows, slice):
                return self._copied(file, int(rows.start), int(rows.stop))
            start, stop = int(rows[0]), int(rows[-1]) + 1
            if (stop - start) * self.width * self.dtype.itemsize < _COPIED_BYTES:
                return self._copied(file, start, stop).take(rows - start, axis=0)
            return _mapped(file, self.offset, self.dtype, self.width, rows)

    def _copied(self, file: BufferedReader, start: int, stop: int) -> np.ndarray:
        """A copy costs less than a map of which every page is read, and it is aligned."""
        block = np.empty((stop - start, self.width), self.dtype)
        file.seek(self.offset + start * self.width * self.dtype.itemsize)
        if file.readinto(block.data) < block.nbytes:
            raise InputError(f"{self.path} ends before its last row.")
        return block


def _mapped(file: IO[bytes], offset: int, dtype: np.dtype, width: int, rows: Rows) -> np.ndarray:
    size = dtype.itemsize * width
    if not isinstance(rows, slice):
        groups = np.split(rows, np.flatnonzero(np.diff(rows // max(1, _WINDOW_BYTES // size))) + 1)
        windows = (_mapped(file, offset, dtype, width, slice(g[0], g[-1] + 1)) for g in groups)
        return np.concatenate([w.take(g - g[0], axis=0) for w, g in zip(windows, groups, strict=True)])
    first = offset + int(rows.start) * size
    slack = first % mmap.ALLOCATIONGRANULARITY
    length = slack + int(rows.stop - rows.start) * size
    window = mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=first - slack)
    return np.frombuffer(window, dtype, offset=slack).reshape(-1, width)


class _Spool:
    """A temporary file that has no name, and so cannot outlive the process. Its last user closes it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)


class _Spooled:
    """Blocks of rows, appended to a spool. A thread's tables share one, since open files are limited."""

    _spools: ClassVar = weakref.WeakValueDictionary[tuple[int, int], _Spool]()

    def __init__(self, blocks: Iterator[np.ndarray]) -> None:
        spool = self._spools.get(owner := (os.getpid(), threading.get_ident()))
        if spool is None or spool.file.seek(0, os.SEEK_END) > _SPOOL_BYTES:
            self._spools[owner] = spool = _Spool()
        file = spool.file
        self._spool, self.offset, self.n_rows, self.width = spool, file.tell(), 0, 0
        try:
            for block in blocks:
                file.write(np.ascontiguousarray(block, np.float64).data)
                self.n_rows, self.width = self.n_rows + len(block), block.shape[1]
            file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, error.filename or tempfile.gettempdir()) from None

    def read(self, rows: Rows) -> np.ndarray:
        return _mapped(self._spool.file, self.offset, np.dtype(np.float64), self.width, rows)

    @cached_property
    def mapped(self) -> np.ndarray:
        return self.read(slice(0, self.n_rows))


class Parsed:
    """Rows that are slow to parse, parsed once in each process that reads them."""

    _lock = threading.Lock()
    _known: ClassVar = weakref.WeakValueDictionary[UUID, _Spooled]()
    _recent: ClassVar = deque[_Spooled](maxlen=2)  # a worker gets each sample of a long table as a new copy
    stay_mapped = False  # quicker for many small reads, at the cost of memory up to `_SPOOL_BYTES`

    def __init__(self, path: Path | None, parse: Callable[[], Iterator[np.ndarray]]) -> None:
        self._stamp, self._parse, self._key = path and Stamp(path), parse, uuid4()
        self._known[self._key] = spooled = _Spooled(parse())
        self._spooled: _Spooled | None = spooled
        self.n_rows = spooled.n_rows

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_spooled": None}

    def read(self, rows: Rows) -> np.ndarray:
        if self._stamp:
            self._stamp.check()
        with self._lock:
            if self._spooled is None:
                self._known[self._key] = self._spooled = self._known.get(self._key) or _Spooled(self._parse())
                self._recent.append(self._spooled)
        if self.stay_mapped and 8 * self.n_rows * self._spooled.width <= _SPOOL_BYTES:
            return self._spooled.mapped[rows]
        return self._spooled.read(rows)


class Stamp:
    """A file as it was when opened. Its rows are read many times, and must be the same each time."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._known = self._now()

    def _now(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        try:
            unchanged = self._now() == self._known
        except FileNotFoundError:
            unchanged = False
        if not unchanged:
            raise InputError(f"{self._path} was changed or removed while it was being read.")


def require_width(name: str, n_columns: int) -> None:
    if not 1 <= n_columns <= MAX_CHANNELS:
        raise InputError(f"{name} has {n_columns} columns, and the limit is 1 to {MAX_CHANNELS}.")


def columns_of(block: np.ndarray, channels: Sequence[int]) -> np.ndarray:
    """A copy of some columns, or a read-only view where they are neighbours in order."""
    first = channels[0] if len(channels) else 0
    if list(channels) != list(range(first, first + len(channels))):
        return block.take(channels, axis=1)
    view = block[:, first : first + len(channels)]
    view.flags.writeable = False
    return view


def as_floats(values: np.ndarray) -> np.ndarray:
    """In the narrowest native float that holds every value of the type."""
    dtype = np.result_type(values.dtype.newbyteorder("="), np.float32)
    return np.require(values, np.float32 if dtype == np.float32 else np.float64, ["C", "A"])


def numbered(count: int) -> tuple[Channel, ...]:
    return tuple(Channel(str(index)) for index in range(count))


def evenly_spaced(n_rows: int, count: int) -> np.ndarray:
    return np.linspace(0, n_rows - 1, min(count, n_rows)).round().astype(np.intp)
