"""The `ammd` command. Each command imports what it needs when it runs, so that starting is quick."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from ammd import __version__
from ammd.cli import cohort, inspect, power, samples, screen
from ammd.cli.console import Command, Group, library_messages, note, say
from ammd.errors import InputError

BAD_INPUT = 2
INTERNAL_ERROR = 70  # not Python's 1, which `ammd test --fail-at` gives to a difference

app = typer.Typer(cls=Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command(cls=Command)(cohort.demo)
app.command("test", cls=Command)(samples.run_test)
app.command(cls=Command)(screen.baseline)
app.command(cls=Command)(screen.screen)
app.command(cls=Command)(cohort.compare)
app.command(cls=Command)(inspect.inspect)
app.command(cls=Command)(cohort.predict)
app.command(cls=Command)(power.power)


def _show_version(wanted: bool) -> None:
    if wanted:
        say(f"ammd {__version__}")
        raise typer.Exit


@app.callback()
def _ammd(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compare point clouds: whether they differ, how much, and where. Start with `ammd demo`."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and turn whatever stops it into a message and an exit status."""
    if arguments is None:
        # The process is ours, and its imports make many objects and no garbage: searching them is wasted.
        gc.set_threshold(1_000_000)
        # BLAS is held to one thread anyway, and its idle ones would spin on the cores that ours need.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # Once glibc has freed a block this large, it reuses smaller ones and does not map each afresh.
        bytes(30 << 20)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack a name's letters
    # A job scheduler's SIGTERM unwinds like Ctrl-C, so that unfinished files are removed.
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with library_messages():
            app(arguments, prog_name="ammd")
    except Exception as error:
        if os.environ.get("AMMD_TRACEBACK"):
            raise
        _fail(error)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, OSError) and error.filename:
        note(f"Error: {error.filename}: {error.strerror}.")
    elif isinstance(error, InputError | OSError | MemoryError):
        note(f"Error: {str(error) or 'There is not enough memory.'}")
    else:
        note(f"ammd has a fault: {error!r}. Rerun with AMMD_TRACEBACK=1 for the details to report.")
        sys.exit(INTERNAL_ERROR)
    sys.exit(BAD_INPUT)
