"""Whole commands, from start to exit: beside an import, and beside reading the files and running FlowSOM."""

import importlib.util
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import flowio
import numpy as np

import ammd
from benchmarks import harness
from benchmarks.speed.cohorts import COFACTOR, simulated, write_files

AMMD = sys.executable, "-m", "ammd"
_PEER_PART = 10  # FlowSOM's time is linear in the cells, so it gets one file in this many, and is scaled up


def run(*command):
    """With byte code cached, as in a user's install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)


def speed_start(quick):
    [rng] = harness.generators("start", 1)
    with tempfile.TemporaryDirectory() as scratch:
        sheet = write_files(Path(scratch, "files"), simulated(rng, 2, 500, 9), compensated=False)
        files = [sheet.with_name(f"{number}.fcs") for number in (0, 1)]
        for file in files:
            ammd.read_cloud(file).to_csv(file.with_suffix(".csv"), index=False)
        commands = {
            "ammd --help": [*AMMD, "--help"],
            "ammd test a.fcs b.fcs": [*AMMD, "test", *files],
            "ammd test a.csv b.csv": [*AMMD, "test", *(file.with_suffix(".csv") for file in files)],
            'python -c "import sklearn.cluster"': [sys.executable, "-c", "import sklearn.cluster"],
        }
        for name in list(commands)[: 1 if quick else None]:
            yield {"Command": f"`{name}`", "Seconds": harness.seconds(partial(run, *commands[name]), 4)}


def by_flowsom(files):
    """Read, compensate and transform, train a 10 x 10 map on a tenth, and give each cell its cluster."""
    from flowsom.models import FlowSOMEstimator

    def read(path):
        file = flowio.FlowData(path)
        events = file.as_array(preprocess=False)
        if "spillover" in file.text:
            width = events.shape[1]
            matrix = np.array(file.text["spillover"].split(",")[1 + width :], float).reshape(width, width)
            events = events @ np.linalg.inv(matrix)
        return np.arcsinh(events / COFACTOR)

    cells = np.concatenate([read(path) for path in files])
    return FlowSOMEstimator(n_clusters=20, seed=0).fit(cells[::10].copy()).predict(cells)


def from_files(n_files, n_cells, width, quick):
    """The peer is timed without its imports and compiling, and ammd with them."""
    [rng] = harness.generators(f"files {width}", 1)
    with tempfile.TemporaryDirectory() as scratch:
        compensated = width > 9
        small = write_files(
            Path(scratch, "small"),
            simulated(rng, 8, 200 if quick else 20_000, width),
            compensated=compensated,
        )
        if quick:
            return {"Files": len(ammd.read_clouds(small))}
        run(*AMMD, "compare", small, "--group", "group", "--out", Path(scratch, "warm"))
        sheet = write_files(
            Path(scratch, "files"), simulated(rng, n_files, n_cells, width), compensated=compensated
        )
        command = partial(run, *AMMD, "compare", sheet, "--group", "group", "--out", Path(scratch, "out"))
        first, again = harness.seconds(command, 1), harness.seconds(command, 1)
        row = {
            "Files": n_files,
            "Cells in each": n_cells,
            "Markers": width,
            "`ammd compare`": first,
            "Again, from its cache": again,
        }
        if importlib.util.find_spec("flowsom"):
            by_flowsom([small.with_name("0.fcs")])
            files = sorted(sheet.parent.glob("*.fcs"))[::_PEER_PART]
            peer = harness.seconds(partial(by_flowsom, files), 1) * n_files / len(files)
            row |= {"Reading and FlowSOM": peer, "Speed against it": peer / first}
        return row


def speed_files_9(quick):
    yield from_files(359, 30_000, 9, quick)


def speed_files_40(quick):
    yield from_files(100, 200_000, 40, quick)


if __name__ == "__main__":
    harness.run(__doc__, **{part.__name__: part for part in (speed_start, speed_files_9, speed_files_40)})
