"""Changes of state: the markers that rise or fall within a population."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.plot.content import findings
from ammd.plot.content.cells import of_type
from ammd.report import tables
from ammd.report.packing import packed_bits, record
from ammd.report.parts import Part
from ammd.report.points import menus

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.study import Study
    from ammd.plot.content.points import Points

_FEWEST_ROWS = 10  # of the table, which also has every significant one
_BY_ABUNDANCE = "A part of this population grew or shrank, which moved its mean."


def states_part(study: Study, points: Points) -> Part:
    if study.states is None or study.states.empty:
        return {}
    states = study.states[study.states["marker"].isin(points.axes)]
    labels, populations = findings.marker_labels(study), list(states["population"].unique())
    names, views, shifts = [], [], []
    pairs = {}  # of axes, by the marker and the population's own first marker
    for population, marker in zip(states["population"], states["marker"], strict=True):
        gate = study.state_gates.get(population)
        partners = [own for own in gate.markers if own != marker and own in points.axes] if gate else []
        key = marker, *partners[:1]
        if key not in pairs:
            pairs[key] = menus(points, points.pair(*key))
        names.append(f"{labels[marker]} in {population}")
        views.append(pairs[key])
        shifts.append({"population": populations.index(population), "axis": pairs[key]["x"]})

    heatmap = findings.states_heatmap(study, states)
    positions = {name: position for position, name in enumerate(names)}
    choices = [
        [positions.get(f"{marker} in {row}", -1) for marker in heatmap.columns] for row in heatmap.rows
    ]
    return {
        "choices": {
            "shift": {"noun": "State", "names": names, "menus": views, "rows": states.index.to_numpy()}
        },
        "shifts": shifts,
        "firstShift": np.argmax(findings.is_found(states) & ~states["by_abundance"].to_numpy(bool)),
        "populations": [packed_bits(_members(study, population)) for population in populations],
        "heatmaps": {"states": record(heatmap) | {"chooses": "shift", "choices": choices}},
        "effects": {"states": record(findings.state_effects(study, states)) | {"chooses": "shift"}},
        "tables": {"states": _table(study.states, states, names)},
    }


def _members(study: Study, population: str) -> np.ndarray:
    """The populations are the user's own types, if there are any."""
    if study.cells.types is not None:
        return of_type(study.cells.types, population)
    return study.state_gates[population].contains(study.cells.points)


def _table(whole: pd.DataFrame, states: pd.DataFrame, names: list[str]) -> tables.Table:
    count = max(_FEWEST_ROWS, findings.is_found(states).sum())
    shown = states.head(count)
    columns = [
        tables.text("Marker and population", names[:count]),
        tables.text("Gate", shown["gate"]),
        tables.estimates(
            "Shift (95% interval)", shown[["shift", "shift_low", "shift_high"]], "{:+.2g}".format
        ),
        tables.pvalues("Adjusted p", shown["pvalue_adjusted"]),
        tables.text("Note", np.where(shown["by_abundance"], _BY_ABUNDANCE, "")),
    ]
    tones = np.where(findings.is_found(shown), np.where(shown["shift"] > 0, "up", "down"), "").tolist()
    return tables.table("Changes of state", whole, columns, {"shift": range(len(shown))}, tones)
