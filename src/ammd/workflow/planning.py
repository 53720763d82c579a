"""From a pilot's files to a plan."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ammd
from ammd.errors import InputError
from ammd.io import open_clouds
from ammd.io.outputs import check_file, write_file
from ammd.theory.plan import CONFIDENCE, Plan, check_goal

if TYPE_CHECKING:
    from ammd.io import ReadOptions

_log = logging.getLogger("ammd")

_MARK = "<!-- drawn by ammd power -->\n"
_TUBES = (
    "This plans the events that tell these two tubes apart. To plan a comparison of conditions, "
    "give a sample sheet and --group, and plan the subjects."
)


def plan_files(
    files: Sequence[Path],
    *,
    design: dict[str, Any],
    plot: Path | None,
    read: ReadOptions,
    power: float,
    alpha: float,
    seed: int,
) -> Plan:
    """Rows for two samples or, where `design` names a group, subjects for a cohort."""
    check_goal(power, alpha)
    if plot is not None:
        if plot.suffix.lower() != ".svg":
            raise InputError(f"The plot is an SVG file, so its name must end in .svg: {plot}.")
        check_file(plot, is_ours=_is_plot)
    if design["group"] is None:
        plan = ammd.plan_rows(*_two_samples(files, design, read), power=power, alpha=alpha, rng=seed)
    elif len(files) == 1:
        analysis = ammd.compare(files[0], **design, rng=seed, **read)
        for flag in analysis.flags:
            warnings.warn(flag, stacklevel=2)
        plan = ammd.plan_subjects(analysis.study, power=power, alpha=alpha, rng=seed)
    else:
        raise InputError("With --group, give one sample sheet, .h5ad or long table.")
    if plot is not None:
        from ammd.plot.style import to_svg  # Matplotlib is slow to import
        from ammd.plot.theory import draw_plan

        write_file(plot, to_svg(partial(draw_plan, plan), "plan") + _MARK, is_ours=_is_plot)
    return plan


def summary(plan: Plan) -> dict[str, Any]:
    """What `ammd power --json` prints."""
    sizes = plan.sizes
    low, high = plan.power_interval(sizes)
    return {
        "n": plan.n,
        "unit": plan.unit,
        "interval": plan.interval,
        "confidence": CONFIDENCE,
        "power": plan.power,
        "alpha": plan.alpha,
        "pilot_size": plan.pilot_size,
        "pilot_pvalue": plan.pilot_pvalue,
        "curve": {
            "n": sizes,
            "power": plan.power_at(sizes).round(3),
            "low": low.round(3),
            "high": high.round(3),
        },
        "version": ammd.__version__,
    }


def _two_samples(files: Sequence[Path], design: dict[str, Any], read: ReadOptions) -> list[Any]:
    if any(column for role, column in design.items() if role != "sample"):
        raise InputError("--subject, --batch and --covariate describe a cohort: give --group too.")
    if design["sample"] is None and len(files) != 2:
        raise InputError("Give two files, or a sample sheet and --group to plan the subjects of a cohort.")
    panel, clouds = open_clouds(files, sample=design["sample"], mixed=True, **read)
    if len(clouds) != 2:
        raise InputError(f"A plan is for two samples, not {len(clouds)}. For a cohort, give --group.")
    for sentence in (*panel.describe(), *([_TUBES] if panel.cytometry else [])):
        _log.info(sentence)
    for warning in (warning for cloud in clouds for warning in cloud.quality().warnings):
        warnings.warn(warning, stacklevel=2)
    return list(clouds)


def _is_plot(content: bytes) -> bool:
    return content.endswith(_MARK.encode())
