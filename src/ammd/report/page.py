"""What both reports are made with. Jinja escapes every value; only Matplotlib's own SVG goes in as markup."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from matplotlib.colors import to_hex

from ammd import __version__, words
from ammd.plot.common import OTHERS, WITNESS_LEVELS, Categories, Scatter, limits, linear_width
from ammd.plot.style import DIVERGING

_MOST_COLUMNS = 64
_STEPS = 4095  # of an axis: finer than any screen


def render(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ammd.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = words.counted, words.fold, words.joined, words.p_value, words.percent
    environment.filters.update({function.__name__: function for function in filters}, inline=_inline)
    return environment.get_template(template).render(version=__version__, alpha=words.ALPHA, **context)


def _inline(svg: str) -> Markup:
    """An SVG file as part of a page, where it needs no prologue and its groups' ids would repeat."""
    opening, _, body = svg[svg.index("<svg") :].partition(">")
    size = " ".join(re.findall(r'(?:width|viewBox)="[^"]*"', opening))
    return Markup(f"<svg {size}>" + re.sub(r'<g id="(?!samples)[^"]*"', "<g", body))


def explorer_data(scatter: Scatter, noun: str, subsets: Sequence[Categories]) -> dict[str, Any]:
    """The points for the page's scatter plot, as steps along each axis. `subsets` can be shown alone."""
    columns = []
    shown = set(scatter.ranked[:_MOST_COLUMNS])
    for name, values in zip(scatter.columns, scatter.points.T, strict=True):
        if name in shown:
            width = linear_width(values)
            places = np.arcsinh(values / width) if width else values
            low, high = map(float, limits(places))
            steps = _packed(np.rint(np.clip((places - low) / (high - low), 0, 1) * _STEPS))
            columns.append({"name": name, "low": low, "high": high, "width": width, "steps": steps})
    scale = [to_hex(colour) for colour in DIVERGING(np.linspace(0, 1, WITNESS_LEVELS))]
    witnesses = [
        {
            "title": "Witness" if len(scatter.witnesses) == 1 else f"Witness: {witness.positive}",
            "ends": [witness.negative, witness.positive],
            "colours": scale,
            "codes": _packed(witness.levels()),
        }
        for witness in scatter.witnesses
    ]
    return {
        "noun": noun,
        "top": _STEPS,
        "others": OTHERS,
        "columns": columns,
        "pair": scatter.pair(None, None),
        "witnesses": witnesses,
        "labels": [_categories(labels) for labels in scatter.labels],
        "subsets": [_categories(labels) for labels in subsets],
    }


def _categories(labels: Categories) -> dict[str, Any]:
    return labels._asdict() | {"colours": labels.colours(), "codes": _packed(labels.codes)}


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<u2").tobytes()).decode()
