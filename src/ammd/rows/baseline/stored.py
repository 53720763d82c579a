"""All that a baseline knows, and its form in a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ammd.data.frames import BOOLEANS, Layout
from ammd.data.state import Classes, allowed_classes, from_state, to_state
from ammd.rows.baseline.centres import Centres
from ammd.rows.baseline.fitting import Fitted
from ammd.rows.baseline.rounding import Rounding
from ammd.rows.baseline.subgroups import Subgroups
from ammd.rows.families import FAMILIES


@dataclass(frozen=True, eq=False)
class Stored:
    fitted: Fitted
    layout: Layout
    n_rows: int
    n_units: int
    strata: tuple[str, ...]
    unit_column: str | None
    stratum_column: str | None
    seed: int  # of the hits' map

    def to_state(self) -> tuple[Any, dict[str, np.ndarray]]:
        """Without the held-out rows, and without the text of any level: new rows bring their own."""
        layout = self.layout
        levels = {
            key: dict(own) if set(own.values()) <= set(BOOLEANS) else {} for key, own in layout.levels.items()
        }
        columns = layout.columns and tuple(
            key if isinstance(key, int | tuple) else str(key) for key in layout.columns
        )
        bare = Layout(columns, layout.n_columns, levels, dict(layout.left_out))
        return to_state(replace(self, fitted=self.fitted.without_rows(), layout=bare), _classes())

    @classmethod
    def from_state(cls, state: Any, arrays: Mapping[str, np.ndarray]) -> "Stored":
        if not isinstance(stored := from_state(state, arrays, _classes()), cls):
            raise TypeError("it holds something else")
        return stored


def _classes() -> Classes:
    return allowed_classes([Stored, Centres, Rounding, Subgroups, *FAMILIES.values()])
