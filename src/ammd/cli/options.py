"""The flags that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

Command = TypeVar("Command", bound=Callable[..., None])


def _reading(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Reading the data", show_default=False, **settings)


Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed of every random choice.")]
Permutations = Annotated[
    int | None, Option(metavar="N", help="Relabellings to try. More allow a smaller p.", show_default=False)
]
Sample = Annotated[
    str | None, Option(metavar="COL", help="Column that names the samples, in one .h5ad or long table.")
]
Sheet = Annotated[
    Path | None, Option(metavar="FILE", help="Sample sheet to join to a long table, an .h5ad or a folder.")
]

PanelFile = Annotated[Path | None, _reading("--panel", metavar="CSV", help="Panel file from ammd inspect.")]
Markers = Annotated[
    list[str] | None, _reading("--marker", "--column", metavar="NAME", help="Use this column. Repeatable.")
]
Exclude = Annotated[list[str] | None, _reading(metavar="NAME", help="Leave a column out. Repeatable.")]
Cofactor = Annotated[float | None, _reading(metavar="X", help="Cofactor of the arcsinh; 0 for no transform.")]
Cytometry = Annotated[
    bool | None, _reading("--cytometry/--no-cytometry", help="Whether tables hold raw cytometry values.")
]
Compensation = Annotated[
    str | None, _reading(metavar="HOW", help="'file' for each file's own matrix, 'none', or a CSV matrix.")
]
Keep = Annotated[
    list[str] | None,
    _reading(metavar="RULE", help="Keep only rows such as 'CD3 > 500' or 'type == T|NK'. Repeatable."),
]
Obsm = Annotated[str | None, _reading(metavar="KEY", help="AnnData: use this entry of obsm.")]
Layer = Annotated[str | None, _reading(metavar="KEY", help="AnnData: use this layer.")]
Dataset = Annotated[int | None, _reading(metavar="N", help="FCS: the data set to read, counted from 1.")]
Roles = Annotated[
    list[str] | None,
    _reading(
        "--role",
        metavar="NAME=ROLE",
        help="Settle a channel's role: marker, scatter, barcode, viability, DNA, beads, time or other.",
    ),
]
Counts = Annotated[
    bool | None,
    _reading("--counts/--no-counts", help="Whether the values are raw RNA counts, to normalise and reduce."),
]
Separator = Annotated[str | None, _reading(metavar="CHAR", help="What separates the cells: ',', ';' or tab.")]
Decimal = Annotated[str | None, _reading(metavar="CHAR", help="The decimal mark: '.' or ','.")]
Header = Annotated[int | None, _reading(metavar="LINE", help="The line of the column names; 0 for none.")]
Tab = Annotated[str | None, _reading(metavar="NAME", help="The workbook's tab that holds the sample sheet.")]
Kinds = Annotated[
    list[str] | None,
    _reading("--kind", metavar="COL=KIND", help="Read a column as a number, category, time or identifier."),
]

_LAYOUT_OPTIONS: dict[str, Any] = {"separator": Separator, "decimal": Decimal, "header": Header, "tab": Tab}
_READ_OPTIONS: dict[str, Any] = {
    "panel": PanelFile,
    "markers": Markers,
    "exclude": Exclude,
    "keep": Keep,
    "kinds": Kinds,
    **_LAYOUT_OPTIONS,
    "roles": Roles,
    "cofactor": Cofactor,
    "compensation": Compensation,
    "cytometry": Cytometry,
    "obsm": Obsm,
    "layer": Layer,
    "counts": Counts,
    "dataset": Dataset,
}


def with_read_options(command: Command) -> Command:
    """Give a command every reading flag. It receives them in its `**read` argument."""
    return _with(command, _READ_OPTIONS)


def with_layout_options(command: Command) -> Command:
    """Give a command that reads by a stored panel only the flags on how a file is laid out."""
    return _with(command, _LAYOUT_OPTIONS)


def _with(command: Command, options: dict[str, Any]) -> Command:
    signature = inspect.signature(command)
    parameters = [own for own in signature.parameters.values() if own.kind is not own.VAR_KEYWORD]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in options.items()
    ]
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
