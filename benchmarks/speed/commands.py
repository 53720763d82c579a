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
_MOST_IN_ONE_CALL = 11_000_000  # cells; FlowSOM holds 100 distances for each cell that it is given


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


def by_flowsom(files, *, in_one_call=False):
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

    clouds = [read(path) for path in files]
    model = FlowSOMEstimator(n_clusters=20, seed=0).fit(np.concatenate([cloud[::10] for cloud in clouds]))
    return [model.predict(cells) for cells in ([np.concatenate(clouds)] if in_one_call else clouds)]


def from_files(n_files, n_cells, width, quick):
    """The better of two runs. The peer is timed without its imports, and ammd with them."""
    [rng] = harness.generators(f"files {width}", 1)
    with tempfile.TemporaryDirectory() as scratch:
        compensated = width > 9
        small = write_files(
            Path(scratch, "small"),
            simulated(rng, 8, 200 if quick else 20_000, width),
            compensated=compensated,
        )
        if quick:
            yield {"Files": len(ammd.read_clouds(small))}
            return
        run(*AMMD, "compare", small, "--group", "group", "--out", Path(scratch, "warm"))
        sheet = write_files(
            Path(scratch, "files"), simulated(rng, n_files, n_cells, width), compensated=compensated
        )
        command = partial(run, *AMMD, "compare", sheet, "--group", "group", "--out")
        folders = [Path(scratch, name) for name in ("one", "two")]
        first = min(harness.seconds(partial(command, folder), 1) for folder in folders)
        times = {
            "`ammd compare`": first,
            "The same, from its cache": harness.seconds(partial(command, folders[0]), 2),
        }
        if importlib.util.find_spec("flowsom"):
            by_flowsom([small.with_name("0.fcs")])
            peer = partial(by_flowsom, sorted(sheet.parent.glob("*.fcs")))
            times["FlowSOM, assigning a file at a time"] = harness.seconds(peer, 2)
            if n_files * n_cells <= _MOST_IN_ONE_CALL:
                times["FlowSOM, assigning all cells at once"] = harness.seconds(
                    partial(peer, in_one_call=True), 2
                )
    heading = f"{n_files} files of {n_cells:,} cells and {width} markers"
    for name, seconds in times.items():
        yield {heading: name, "Seconds": seconds, "Times as long": seconds / first}


def speed_files_9(quick):
    yield from from_files(359, 30_000, 9, quick)


def speed_files_40(quick):
    yield from from_files(100, 200_000, 40, quick)


if __name__ == "__main__":
    harness.run(__doc__, **{part.__name__: part for part in (speed_start, speed_files_9, speed_files_40)})
