"""Figures of a spectrum and of a plan."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter

from ammd.plot.content.colours import BLUE, DIVERGING, GREY, RED
from ammd.plot.style import Canvas, literal, resize, to_pyplot

if TYPE_CHECKING:
    from ammd.theory.plan import Plan
    from ammd.theory.spectrum import Spectrum

_SHOWN = 40


def plot_spectrum(spectrum: Spectrum) -> Figure:
    """The anisotropic kernel beside the Gaussian one: eigenvalues, contributions and an eigenfunction."""
    return to_pyplot(partial(_draw_spectrum, spectrum))


def plot_plan(plan: Plan) -> Figure:
    """Power against size, with its confidence band and the size needed."""
    return to_pyplot(partial(draw_plan, plan))


def _draw_spectrum(spectrum: Spectrum, canvas: Canvas) -> None:
    kernels = [("Anisotropic kernel", spectrum, RED), ("Gaussian kernel", spectrum.gaussian, BLUE)]
    if spectrum.gaussian is None:
        kernels = [("Gaussian kernel", spectrum, BLUE)]
    resize(canvas, 3.7 * len(kernels), 7)
    grid = canvas.subplots(3, len(kernels), sharey="row", squeeze=False, height_ratios=[2, 2, 3])
    names = [literal(name) for name in spectrum.columns or ("column 0", "column 1")]
    for (top, middle, bottom), (title, own, colour) in zip(grid.T, kernels, strict=True):
        assert own is not None
        top.set_title(title)
        if not len(own.eigenvalues):
            continue
        numbers, noise = np.arange(1, len(own.eigenvalues[:_SHOWN]) + 1), own.null_law().std()
        top.semilogy(numbers, own.eigenvalues[:_SHOWN] / own.eigenvalues[0], ".-", color=colour)
        middle.bar(numbers, own.contributions[:_SHOWN] / noise, color=colour)
        middle.sharex(top)
        middle.set_xlabel("Eigenfunction")
        best, points = int(own.contributions.argmax()), own.examples
        values = own.eigenfunctions(points, best + 1)[:, best]
        up = points[:, 1] if points.shape[1] > 1 else values
        limit = np.quantile(np.abs(values), 0.98)
        bottom.scatter(
            points[:, 0],
            up,
            5,
            values,
            cmap=ListedColormap(DIVERGING),
            vmin=-limit,
            vmax=limit,
            rasterized=True,
        )
        bottom.set(title=f"Eigenfunction {best + 1} (red: more of X)", xlabel=names[0])
    last = names[1] if spectrum.examples.shape[1] > 1 else "Value"
    labels = "Eigenvalue / largest", "Contribution / null s.d.", last
    for axes, label in zip(grid[:, 0], labels, strict=True):
        axes.set_ylabel(label)


def draw_plan(plan: Plan, canvas: Canvas) -> None:
    resize(canvas, 5.2, 3.4)
    axes, sizes = canvas.subplots(), plan.sizes
    axes.fill_between(sizes, *plan.power_interval(sizes), color=BLUE, alpha=0.18, lw=0, label="90% interval")
    axes.semilogx(sizes, plan.power_at(sizes), color=BLUE, label="Estimate")
    axes.axhline(plan.power, color=GREY, lw=0.7, ls=":")
    if plan.n is None:
        axes.set_title("The pilot shows no difference")
    else:
        axes.plot(plan.n, plan.power_at(plan.n), "o", color=RED, label=f"{plan.n:,} needed")
    ticks = [step * 10**power for power in range(13) for step in (1, 2, 3, 5)]
    ticks = [tick for tick in ticks if sizes[0] <= tick <= sizes[-1]]
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=plan.unit.capitalize(), ylabel=f"Power at level {plan.alpha:g}", ylim=(0, 1.02))
    axes.legend(loc="lower right" if plan.n else "upper left")
