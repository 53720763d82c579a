"""Writing results so that nothing is lost: not earlier results, and never a file of the user's."""

from __future__ import annotations

import csv
import errno
import hashlib
import io
import json
import logging
import math
import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ammd.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MANIFEST = ".ammd-files.json"

_LOCK, _UNFINISHED = ".ammd-lock", ".ammd-unfinished-"
_NO_ROOM = (errno.EFBIG, errno.ENOSPC, errno.EDQUOT)
_FORMULA = re.compile(r"(?![+-]?\d+\.?\d*\Z)\s*[=+\-@]")


def csv_text(table: pd.DataFrame, *, index: bool = False) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, [table.index.name, *table.columns] if index else table.columns))
    if index and table.size and all(dtype == "float64" for dtype in table.dtypes):
        # A matrix of distances has millions of numbers, so each row's are formatted in one call.
        numbers = ",".join(["%.8g"] * table.shape[1])
        for name, row in zip(table.index, table.to_numpy(), strict=True):
            writer.writerow([_cell(name), *(numbers % tuple(row.tolist())).replace("nan", "").split(",")])
    else:
        writer.writerows(map(_cell, row) for row in table.itertuples(index=index, name=None))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def json_text(value: Any) -> str:
    """Strict JSON: NumPy values become plain ones, and numbers that are not finite become null."""
    return json.dumps(_plain(value), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def check_file(path: Path, *, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse a path that holds anything but a file whose content `is_ours` recognises."""
    if path.is_symlink() or (path.exists() and not (path.is_file() and is_ours(path.read_bytes()))):
        raise InputError(f"{path} exists, and ammd did not write it. Move it, or choose another name.")


def write_file(path: Path, content: str | bytes, *, is_ours: Callable[[bytes], bool]) -> None:
    """Write one file whole or not at all. An existing file is replaced only if `is_ours` recognises it."""
    check_file(path, is_ours=is_ours)
    unfinished = path.with_name(f"{_UNFINISHED}{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(content.encode() if isinstance(content, str) else content)
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()


@contextmanager
def results_folder(
    folder: Path, *, names: Collection[str] = (), inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """An empty folder whose files replace the earlier results in `folder`, if the block succeeds.

    A manifest of digests tells earlier results from all other files, which are never touched. Edited
    results, the files in `names` and the run's `inputs` are checked before any work is done.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, so it cannot be the folder for the results.")
    with _locked(folder):
        earlier = earlier_results(folder)
        _refuse_foreign(folder, {*names, *(name for name, _ in _manifest(folder))}, earlier)
        replaced = {(folder / name).resolve() for name in earlier}
        if used := next((path for path in inputs if path.resolve() in replaced), None):
            raise InputError(f"The input {used} is a result that this run would replace. Use another folder.")
        # Inside the destination, because only a move within one file system is atomic.
        scratch = folder / f"{_UNFINISHED}run"
        (new := scratch / "new").mkdir(parents=True)
        try:
            yield new
            _publish(scratch, folder)
        except OSError as error:
            if error.filename is None and error.errno in _NO_ROOM:  # a failed write does not name its file
                last = max((p for p in new.rglob("*") if p.is_file()), key=os.path.getmtime, default=new)
                raise InputError(
                    f"Cannot write {folder / last.relative_to(new)}: {error.strerror}."
                ) from None
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """One run at a time. Whatever is unfinished when a run starts or ends is therefore nobody's."""
    from filelock import FileLock, Timeout

    def sweep() -> None:
        for path in folder.glob(f"{_UNFINISHED}*"):
            shutil.rmtree(path, ignore_errors=True)

    created, lock = not folder.exists(), FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if not lock.is_locked:
            logging.getLogger("ammd").info("Waiting for another run in %s to finish.", folder)
            lock.acquire()
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    try:
        sweep()
        yield
    finally:
        sweep()
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        if created:
            _remove_if_empty(folder)


def _publish(scratch: Path, folder: Path) -> None:
    new, old = scratch / "new", scratch / "old"
    written = {path.relative_to(new).as_posix(): _digest(path) for path in new.rglob("*") if path.is_file()}
    earlier = earlier_results(folder)
    _refuse_foreign(folder, written, earlier)
    # The manifest goes first and lists both runs, so that even a killed run leaves no file unaccounted for.
    _write_manifest(folder, [*earlier.items(), *written.items()])
    moves = [(folder / name, old / name) for name in earlier]
    moves += [(new / name, folder / name) for name in written]
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        _write_manifest(folder, earlier.items())
        raise
    _write_manifest(folder, written.items())
    for parent in {(folder / name).parent for name in earlier}:
        _remove_if_empty(parent)


def _write_manifest(folder: Path, files: Iterable[tuple[str, str]]) -> None:
    write_file(folder / MANIFEST, json_text({"version": 1, "files": sorted(files)}), is_ours=lambda _: True)


def _manifest(folder: Path) -> list[tuple[str, str]]:
    if not (manifest := folder / MANIFEST).exists():
        return []
    try:
        return [(os.fspath(name), digest) for name, digest in json.loads(manifest.read_bytes())["files"]]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{manifest}, the list of earlier results, is damaged. Use a new folder.") from None


def earlier_results(folder: Path) -> dict[str, str]:
    """The files in `folder` that are still just as ammd wrote them, with their digests."""
    return {
        name: digest
        for name, digest in _manifest(folder)
        if (path := folder / name).is_file()
        and not path.is_symlink()
        and path.resolve().is_relative_to(folder.resolve())
        and _digest(path) == digest
    }


def _refuse_foreign(folder: Path, names: Collection[str], earlier: dict[str, str]) -> None:
    foreign = {name for name in names if name not in earlier and os.path.lexists(folder / name)}
    for parent in {Path(name).parent for name in names} - {Path()}:
        if (folder / parent).is_symlink() or (folder / parent).is_file():
            foreign.add(parent.as_posix())
    if foreign:
        raise InputError(
            f"{folder} holds files that ammd did not write, or that were changed since, and this run would "
            f"overwrite them: {', '.join(sorted(foreign))}. Move them, or use another folder."
        )


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
