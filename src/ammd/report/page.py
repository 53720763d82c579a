"""What every report is made with: a template, its data as JSON, and the scripts that draw it."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ammd import __version__, words
from ammd.plot.content import colours
from ammd.report.packing import Json, plain

_SCRIPTS = Path(__file__).parent / "scripts"
# They share one scope, and each may use what those before it define.
_PAGE_SCRIPTS = (
    "data",
    "dom",
    "state",
    "search",
    "table",
    "text",
    "compose",
    "keys",
    "figure",
    "print",
    "marks",
    "dots",
    "colourings",
    "chosen",
)
_COLOURS = {
    "ink": colours.INK,
    "grey": colours.GREY,
    "faint": colours.FAINT,
    "chance": colours.CHANCE,
    "pale": colours.PALE,
    "red": colours.RED,
    "blue": colours.BLUE,
    "highlight": colours.HIGHLIGHT,
    "density": colours.DENSITY,
    "sequential": colours.SEQUENTIAL,
}


def render(template: str, data: Mapping[str, Json], **context: Any) -> str:
    """Jinja escapes every value. Only the scripts go in as they are."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ammd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(
        {
            function.__name__: function
            for function in (words.counted, words.joined, words.p_value, words.percent)
        }
    )
    return environment.get_template(template).render(
        data=plain({"alpha": words.ALPHA, "colours": _COLOURS, **data}),
        plotly=Markup(_plotly()),
        scripts=Markup(_scripts()),
        version=__version__,
        alpha=words.ALPHA,
        **context,
    )


def _plotly() -> str:
    """Plotly.js, as its Python package ships it. The package itself is not needed, so it is not imported."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("A report needs the package plotly.", name="plotly")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")


def _scripts() -> str:
    paths = [
        *(_SCRIPTS / "page" / f"{name}.js" for name in _PAGE_SCRIPTS),
        *sorted((_SCRIPTS / "figures").glob("*.js")),
        _SCRIPTS / "start.js",
    ]
    return "\n".join(path.read_text("utf-8") for path in paths)
