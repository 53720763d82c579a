"""The look that all figures share, and the two ways to get one: through pyplot, or as SVG text."""

import io
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from ammd.errors import InputError
from ammd.plot.content.colours import GREY, INK, Bar, Entry

Canvas = Figure | SubFigure
Drawing = Callable[[Canvas], None]

SLANTED: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

_MOST_IN_KEY = 14
_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "svg.fonttype": "none",  # text stays editable
    "text.color": INK,
    "text.parse_math": True,  # `literal` relies on both
    "text.usetex": False,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in (("color", GREY), ("labelcolor", INK))},
}


class ResultFigure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> None:
        # A notebook shows a cell's value, and would then show pyplot's open figures again.
        from matplotlib import pyplot

        pyplot.close(self)


def to_pyplot(draw: Drawing) -> Figure:
    from matplotlib import pyplot

    with mpl.rc_context(_STYLE):
        figure = pyplot.figure(layout="constrained", FigureClass=ResultFigure)
        try:
            draw(figure)
        except Exception:
            pyplot.close(figure)
            raise
    return figure


def to_svg(draw: Drawing, name: str) -> str:
    """The same figure gives the same bytes, and `name` keeps its ids apart from other figures'."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | {"svg.hashsalt": name})
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently")  # the viewer's fonts apply
        figure, text = Figure(layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(
            text, format="svg", dpi=300, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return text.getvalue()


def choose(views: dict[str, Any], kind: str) -> Any:
    if kind not in views:
        raise InputError(f"This result has no plot {kind!r}. It has: {', '.join(views)}.")
    return views[kind]


def resize(canvas: Canvas, width: float, height: float) -> None:
    """Set the size in inches, unless the canvas is one panel of a larger figure."""
    if isinstance(canvas, Figure):
        canvas.set_size_inches(width, height)


def literal(name: object, width: int = 28, *, lines: int = 1) -> str:
    """A user's text as a label: never mathematics, and never so long that it squeezes the plot."""
    text = "".join(
        character if character.isprintable() or character == "\xa0" else " " for character in str(name)
    )
    if lines > 1:
        text = textwrap.fill(text, width, max_lines=lines, placeholder="…", break_on_hyphens=False)
    elif len(text) > width:
        # File names tend to differ at their ends, so the middle goes.
        text = f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"
    return text.replace("$", r"\$")


def legend(axes: Axes, key: Sequence[Entry], markers: str = "o") -> None:
    """A key beside the plot; with too many entries to tell apart, the first of them."""
    shown = key[:_MOST_IN_KEY]
    handles = [
        Line2D([], [], marker=markers[code % len(markers)], linestyle="", markersize=5, color=entry.colour)
        for code, entry in enumerate(shown)
    ]
    axes.legend(
        handles,
        [f" {literal(entry.name, 30, lines=2)}" for entry in shown],  # a leading "_" would hide the entry
        title=f"{len(shown)} of {len(key)}" if len(shown) < len(key) else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        handlelength=0.9,
        borderaxespad=0.2,
    )


def unframe(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def colour_bar(canvas: Canvas, axes: Axes, bar: Bar, label: str = "") -> None:
    scale = ScalarMappable(Normalize(0, 1), ListedColormap(bar.colours))
    drawn = canvas.colorbar(scale, axes.inset_axes((1.04, 0, 0.035, 0.5)), label=literal(label, 40))
    drawn.set_ticks([place for place, _ in bar.ticks], labels=[literal(text) for _, text in bar.ticks])
    drawn.ax.spines[:].set_visible(False)


def quarters(canvas: Canvas, **settings: Any) -> list[SubFigure]:
    return list(np.ravel(canvas.subfigures(2, 2, **settings)))
