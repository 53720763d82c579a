"""The whole job on a simulated cohort."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ammd.io.outputs import results_folder
from ammd.simulate import simulate_marrow, write_cohort, write_marrow
from ammd.workflow.analysis import MAIN_FILES, Analysis
from ammd.workflow.cohort import compare

if TYPE_CHECKING:
    from ammd.cohort.embedding.passes import Progress

NEW_PATIENT = "data/new_patient.fcs"


def run_demo(out: Path, *, seed: int, progress: Progress | None = None) -> Analysis:
    """Write simulated FCS files and their study into `out`, with one more file to try `predict` on."""
    rng = np.random.default_rng(seed)
    with results_folder(out, names=MAIN_FILES) as folder:
        sheet = write_cohort(folder / "data", rng=rng)
        analysis = replace(compare(sheet, group="diagnosis", rng=seed, progress=progress), simulated=True)
        analysis.write(folder, progress=progress)
        write_marrow(folder / NEW_PATIENT, simulate_marrow(4000, blasts=0.08, rng=rng))
    return analysis
