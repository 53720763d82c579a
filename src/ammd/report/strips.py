"""Each sample's share of each region, as a plot small enough for a row of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.plot.marks import is_outcome, jitter, main_column, places, sample_categories
from ammd.plot.style import BLUE

if TYPE_CHECKING:
    from ammd.cohort.study import Study

_WIDTH, _MARGIN = 150, 3


class Strip(NamedTuple):
    """Shares run from 0 at the left to the largest at the right. Each group has its own line and colour."""

    width: int
    height: int
    dot: float
    paths: dict[str, str]  # SVG path data, by colour


def share_strips(study: Study) -> dict[int, Strip]:
    column, count = main_column(study), len(study.names)
    if is_outcome(study, column):
        depths, colours, lines = 1 - study.samples[column].rank(pct=True).to_numpy(), [BLUE] * count, 3
    else:
        categories = sample_categories(study, column)
        codes, lines = categories.codes, len(categories.names)
        depths = (places(categories)[codes] + 0.5 + 0.7 * jitter(study)) / lines
        colours = np.array(categories.colours())[codes].tolist()
    height = min(max(9 * lines, 18), 45)
    down, strips = np.rint(_MARGIN + height * depths).astype(int), {}
    for region, shares in study.region_shares.items():
        across = np.rint(_MARGIN + _WIDTH * shares.to_numpy() / (shares.max() or 1)).astype(int)
        paths = dict.fromkeys(colours, "")
        for x, y, colour in zip(across.tolist(), down.tolist(), colours, strict=True):
            paths[colour] += f"M{x} {y}h0"
        strips[region] = Strip(_WIDTH + 2 * _MARGIN, height + 2 * _MARGIN, 4.5 if count < 60 else 3, paths)
    return strips
