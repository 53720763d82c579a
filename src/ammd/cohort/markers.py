"""Which markers, and which 2-D slices, tell the groups apart."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ammd.cohort.populations.regions import Regions
from ammd.cohort.populations.search import Search
from ammd.geometry.gates.rules import Box
from ammd.stats.importance import Blame, column_shares

_EMPHASIS = 4  # the power of a finding's statistic, so that the markers of the first findings lead
_BACKGROUND = 0.02  # the weight of the tested gates, which rank the markers that no finding names


def marker_shares(regions: Regions, search: Search) -> np.ndarray:
    """Each marker's share of the evidence, by the regions and the changes of state that it is part of."""
    return column_shares(_blames(regions, search), len(regions.embedded.markers))


def slice_table(search: Search, markers: tuple[str, ...]) -> pd.DataFrame:
    """The strongest tested quadrant in each pair of markers, best first."""
    columns = np.sort(search.candidates.columns(search.tested.gates), axis=1)
    paired = (columns[:, 1] < 0) & (columns[:, 2] >= 0) & (columns[:, 2] < columns[:, 3])
    names = np.array(markers)[columns[paired]]
    table = pd.DataFrame(
        {"x": names[:, 2], "y": names[:, 3], "score": search.statistics[paired].astype(float)}
    )
    table = table.sort_values("score", ascending=False, kind="stable").drop_duplicates(
        ["x", "y"], ignore_index=True
    )
    return table.assign(pvalue_adjusted=search.gate_maxima.pvalues(table["score"].to_numpy()))


def _blames(regions: Regions, search: Search) -> Iterator[Blame]:
    markers, states = regions.embedded.markers, regions.states
    every, critical = np.arange(len(markers))[:, None], search.gate_maxima.critical + 1e-6
    for place, (region, profile) in enumerate(zip(regions.found, regions.profiles, strict=True)):
        if region.diluted:
            continue
        parts, shape = np.square(profile.levels), region.border.shape
        if isinstance(shape, Box):
            # The gate's own markers, the most telling first; then those that go with them.
            parts *= 0.2 / (parts.sum() + 1e-9)
            parts[list(shape.columns)] += 1 / np.sqrt(np.arange(1, len(shape.columns) + 1))
        strength = (region.statistic / critical) ** _EMPHASIS / (1 + place)
        yield Blame(every, strength * parts / (parts.sum() + 1e-9))
    if states is not None:
        best = states[~states["by_abundance"].astype(bool)].groupby("marker")["statistic"].max()
        strengths = best.reindex(list(markers), fill_value=0).to_numpy(float) / (
            search.state_maxima.critical + 1e-6
        )
        yield Blame(every, np.where(strengths > 1, 1, _BACKGROUND) * strengths**_EMPHASIS)
    strongest = np.zeros(len(markers) + 1)
    np.maximum.at(strongest, search.candidates.columns(search.tested.gates), search.statistics[:, None])
    yield Blame(every, _BACKGROUND * (strongest[:-1] / critical) ** _EMPHASIS)
