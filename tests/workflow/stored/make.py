"""Add a folder for a new model format: python tests/workflow/stored/make.py

The folders of earlier formats are never made again, since they stand for the files that users have.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import ammd
from ammd.io.model import FORMAT_VERSION, MODEL_NAME
from ammd.io.outputs import json_text
from ammd.simulate import simulate_marrow, write_cohort, write_marrow


def main():
    folder = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        sheet, out = write_cohort(Path(scratch), per_group=8, n_cells=1000, rng=0), Path(scratch, "out")
        ammd.compare(sheet, group="diagnosis", keep=["CD45 > 1000"], n_references=32, rng=0, out=out)
        shutil.copy(out / MODEL_NAME, folder)

    samples = {
        "patient.fcs": simulate_marrow(400, blasts=0.15, rng=1),
        "healthy.fcs": simulate_marrow(400, rng=2),
        "strange.fcs": simulate_marrow(400, rng=3)[:, [0, *range(8, 0, -1)]].copy(),
    }
    with chdir(folder):
        for name, cells in samples.items():
            write_marrow(Path(name), cells)
        Path("expected.json").write_text(json_text(ammd.predict(MODEL_NAME, list(samples))) + "\n")


if __name__ == "__main__":
    main()
