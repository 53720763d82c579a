"""The seconds that each design takes for its test and regions, at a usual size and at ten times it."""

import numpy as np
import pandas as pd

import ammd
from benchmarks import harness


def designs_speed(quick):
    rng = np.random.default_rng(0)
    n_cells, n_markers = (100, 3) if quick else (2000, 20)
    centres, seconds = rng.normal(0, 2, (12, n_markers)), {}
    for count in (12,) if quick else (24, 240):
        clouds = centres[rng.integers(12, size=(count, n_cells))] + rng.normal(
            size=(count, n_cells, n_markers)
        )
        rows = np.arange(count)
        sheet = pd.DataFrame(
            {"who": rows // 2, "arm": rows // 2 % 3 == 0, "visit": rows % 2, "three": rows % 3}
        )
        sheet = sheet.assign(days=rng.exponential(size=count), died=rows % 4 > 0, batch=rows * 4 // count)
        designs = {
            "Two groups": {"groups": "arm"},
            "Three groups, and every pair": {"groups": "three"},
            "Arm by visit": {"formula": "arm * visit", "subjects": "who"},
            "Trend": {"groups": "days", "subjects": "who"},
            "Survival, with its curves": {"groups": "days", "events": "died"},
            "Four aligned batches": {"groups": "arm", "batches": "batch"},
        }
        for name, design in designs.items():

            def work(clouds=clouds, sheet=sheet, design=design):
                study = ammd.compare_groups(clouds, design=sheet, **design, rng=0)
                return study.pvalue, study.regions, study.pairs, study.survival, study.marker_faults

            repeats = 2 if count == 24 else 1  # the first of all also loads the compiled code
            seconds.setdefault(name, {})[f"{count} samples"] = harness.seconds(work, repeats)
    for name, row in seconds.items():
        yield {"Design": name, **row}


if __name__ == "__main__":
    harness.run(__doc__, designs_speed=designs_speed)
