"""Results go to standard output; notes, warnings and progress go to standard error. All text is literal."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from typer.core import TyperCommand, TyperGroup

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


def _without_types(parameters: list[Any]) -> list[Any]:
    """Typer's help puts `<bool>` after a flag, which takes no value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def _printable(text: str) -> str:
    # A name from a file must not be able to send commands to the terminal.
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def _print(text: str, stream: TextIO) -> None:
    try:
        print(_printable(text), file=stream, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has had enough. The work goes on, and the exit status keeps its meaning.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(text: str = "") -> None:
    _print(text, sys.stdout)


def say_json(value: Any) -> None:
    from ammd.io.outputs import json_text

    say(json_text(value))


def note(text: str) -> None:
    _print(text, sys.stderr)


def warn(text: str) -> None:
    note(f"Warning: {text}")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def library_messages() -> Iterator[None]:
    """Print the library's warnings, and the choices that it logs."""
    logger, handler = logging.getLogger("ammd"), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns that are never cut or wrapped, so that they survive a pipe."""
    lines = [[_printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """A callback of (stage, done, total). It draws bars on a terminal, and one line a stage in a log."""
    stages: dict[str, Any] = {}
    if not sys.stderr.isatty():

        def log(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = None
                note(f"{stage}...")

        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=True) as bars:

        def draw(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage)
            bars.update(stages[stage], completed=done, total=total)

        yield draw
