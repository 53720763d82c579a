"""A study's samples as marks, the same in every figure."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from ammd.plot.common import Categories
from ammd.plot.style import palette

if TYPE_CHECKING:
    from ammd.cohort.study import Study

GROUP_COLUMN = "outcome"  # a study does not know the name of its column of groups

_SHAPES = "osD^v"


def main_column(study: Study) -> str:
    if "group" in study.samples:
        return "group"
    return "sample" if len(study.names) <= 4 else "cluster"


def is_outcome(study: Study, column: str) -> bool:
    return column == "group" and not study.levels


def sample_categories(study: Study, column: str) -> Categories:
    """The case group comes first, and so has the witness's positive colour."""
    if column == "sample":
        return Categories("Sample", list(study.names), np.arange(len(study.names)))
    codes, levels = study.samples[column].factorize(sort=True)
    order = sorted(range(len(levels)), key=lambda code: column != "group" or levels[code] != study.case)
    return Categories(column.capitalize(), [str(levels[code]) for code in order], np.argsort(order)[codes])


def places(categories: Categories) -> np.ndarray:
    """Each category's place along an axis: the control before the case, and more than two in name order."""
    title, names, _ = categories
    if title != "Group":
        return np.arange(len(names))
    if len(names) == 2:
        return np.array([1, 0])
    parts = [re.split(r"(\d+\.?\d*)", name) for name in names]  # day 2 comes before day 10
    keys = [[float(part) if k % 2 else part for k, part in enumerate(own)] for own in parts]
    return np.argsort(sorted(range(len(names)), key=keys.__getitem__))


def jitter(study: Study) -> np.ndarray:
    """From -0.5 to 0.5 for each sample, and the same for all of one subject's."""
    samples = study.samples
    subjects = samples["subject"].factorize()[0] if "subject" in samples else np.arange(len(samples))
    return (subjects * 0.618034 + 0.5) % 1 - 0.5


def samples_id(axes: Axes, samples: np.ndarray) -> str:
    # The report reads the samples' positions from this, to name the point under the pointer.
    return f"samples{len(axes.figure.axes)}_{'_'.join(map(str, samples))}"


def plot_samples(axes: Axes, points: np.ndarray, categories: Categories, size: float) -> list[Any]:
    handles = []
    for code, colour in enumerate(palette(len(categories.names))):
        members = np.flatnonzero(categories.codes == code)
        style: Any = {"color": colour, "ms": size, "mec": "white", "mew": size / 12, "alpha": 0.9}
        handles += axes.plot(*points[members].T, _SHAPES[code % 5], gid=samples_id(axes, members), **style)
    return handles


def segments(axes: Axes, points: np.ndarray, pairs: np.ndarray, **style: Any) -> None:
    broken = np.concatenate([points[pairs], np.full((len(pairs), 1, 2), np.nan)], axis=1)
    axes.plot(*broken.reshape(-1, 2).T, zorder=1, **style)
