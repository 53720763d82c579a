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
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure, SubFigure

from ammd.errors import InputError

Canvas = Figure | SubFigure
Drawing = Callable[[Canvas], None]

RED, BLUE, INK, GREY, FAINT = "#c9452f", "#2b6ca8", "#1f2933", "#7b8794", "#d5d9de"
DIVERGING = LinearSegmentedColormap.from_list("witness", ["#17487a", "#5b9bd0", FAINT, "#ec8a63", "#a3201a"])
SLANTED: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}

_PALETTE = [RED, BLUE, "#e5a02b", "#2a9d82", "#8e63b0", "#62b6e0", "#d982b0", "#80603f", "#9aa53a", "#4d5661"]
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


def palette(count: int) -> list[str]:
    """Colours for categories. The first is the witness's positive colour, and the second its negative."""
    if count <= len(_PALETTE):
        return _PALETTE[:count]
    spread = np.arange(count - len(_PALETTE)) * 0.381966 % 1  # by the golden angle, so neighbours differ
    return _PALETTE + [to_hex(colour) for colour in mpl.colormaps["turbo"](0.05 + 0.9 * spread)]


def legend(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str = "") -> None:
    """A key beside the plot; with too many entries to tell apart, the first of them."""
    shown = [f" {literal(name, 26)}" for name in names[:14]]  # a leading "_" would hide the entry
    title = literal(title, 20) + (f" (14 of {len(names)})" if len(names) > 14 else "")
    axes.legend(
        handles[:14],
        shown,
        title=title or None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        handlelength=0.9,
        borderaxespad=0.2,
    )


def unframe(axes: Axes) -> None:
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def colour_bar(canvas: Canvas, axes: Axes, colours: ScalarMappable, label: str) -> None:
    bar = canvas.colorbar(colours, ax=axes, label=label, shrink=0.7, aspect=14, pad=0.03)
    bar.ax.locator_params(nbins=4)
    bar.ax.spines[:].set_visible(False)


def quarters(canvas: Canvas, **settings: Any) -> list[SubFigure]:
    return list(np.ravel(canvas.subfigures(2, 2, **settings)))
