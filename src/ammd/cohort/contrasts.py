"""Two groups out of several, compared on the embedding that all of them share."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ammd.cohort.design.controls import from_reference_to_case
from ammd.cohort.design.design import Design
from ammd.cohort.design.labels import Labels
from ammd.cohort.design.layout import lay_out
from ammd.errors import InputError
from ammd.stats.multiplicity import holm

if TYPE_CHECKING:
    from ammd.cohort.study import Study

MAX_GROUPS_IN_PAIRS = 8


def contrast(
    labels: Labels, design: Design | None, case: Any, rest: Any
) -> tuple[Labels, Design | None, int]:
    """The labels and design that test `case` against `rest`, and the position of the case among the two."""
    if design is None:
        raise InputError("This study has no groups that can be compared.")
    positions = [labels.position(case), labels.position(rest)]
    if positions[0] == positions[1]:
        raise InputError(f"A contrast needs two different groups, but both are {case!r}.")
    position = int(positions[0] > positions[1])
    labels = replace(labels.among(np.isin(labels.factor.values, positions)), case=position)
    narrowed = lay_out(labels, design.stratified, design.cells_used, fixed=True)
    return labels, narrowed if narrowed.rank else None, position


def pair_table(study: Study) -> pd.DataFrame | None:
    """Every pair of three or more groups, each tested on its own samples, with Holm's adjustment."""
    levels = study.levels
    if len(levels) < 3 or study.design is None:
        return None
    if len(levels) > MAX_GROUPS_IN_PAIRS:
        raise InputError(
            f"Every pair is tested for up to {MAX_GROUPS_IN_PAIRS} groups, and there are {len(levels)}. "
            "Ask for the contrasts that you need."
        )
    rows = []
    for rest, case in combinations([levels[index] for index in from_reference_to_case(levels)], 2):
        test = study.contrast(case, rest).test
        found = (np.nan, np.nan) if test is None else (test.pvalue, test.effect_size)
        rows.append((case, rest, *found))
    table = pd.DataFrame(rows, columns=["case", "rest", "pvalue", "effect_size"])
    tested = table["pvalue"].dropna()
    table.insert(3, "pvalue_adjusted", pd.Series(holm(tested.to_numpy()), tested.index))
    return table
