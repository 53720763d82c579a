"""Time the commands beside their peers, and print Markdown tables.

    python benchmarks/commands.py [start] [cohort] [scaling] [--files N] [--cells N]

`cohort` needs the `flowsom` package, and takes a few minutes, nearly all of them FlowSOM's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import ammd
from ammd.simulate import COFACTOR, simulate_marrow, write_marrow

AMMD = Path(sys.executable).with_name("ammd")


def seconds(*command):
    """Wall time of a whole process, with byte code cached as in a user's install."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)
    return time.perf_counter() - start


def write_cohort(folder, n_files, n_cells):
    """One file in eight is a patient's, as in FlowCAP-II's AML cohort."""
    folder.mkdir()
    rng, rows = np.random.default_rng(0), ["file,group"]
    for number in range(n_files):
        blasts = rng.uniform(0.02, 0.4) if number % 8 == 0 else 0
        write_marrow(folder / f"{number}.fcs", simulate_marrow(n_cells, blasts=blasts, rng=rng))
        rows.append(f"{number}.fcs,{'AML' if blasts else 'healthy'}")
    (folder / "samples.csv").write_text("\n".join(rows))
    return folder / "samples.csv"


def start(scratch, *_):
    write_cohort(scratch / "small", 2, 500)
    files = [scratch / "small" / f"{number}.fcs" for number in (0, 1)]
    for file in files:
        ammd.read_cloud(file).to_csv(file.with_suffix(".csv"), index=False)
    commands = {
        'python -c "import sklearn.cluster"': [sys.executable, "-c", "import sklearn.cluster"],
        "ammd --help": [AMMD, "--help"],
        "ammd test a.fcs b.fcs": [AMMD, "test", *files],
        "ammd test a.csv b.csv": [AMMD, "test", *(file.with_suffix(".csv") for file in files)],
    }
    # In turns, so that a change in the machine's load falls on all alike. The first round warms up.
    times = np.median([[seconds(*command) for command in commands.values()] for _ in range(8)][1:], axis=0)
    print("| Command | Seconds | Speed against the import |\n|---|---|---|")
    for name, taken in zip(commands, times, strict=True):
        print(f"| `{name}` | {taken:.2f} | {times[0] / taken:.1f}x |")


def flowsom_seconds(files, n_training):
    """Read, train a 10 x 10 map, and give each cell its cluster. Imports and compiling are left out."""
    import flowio
    from flowsom.models import FlowSOMEstimator

    def run(files):
        clouds = [np.arcsinh(flowio.FlowData(file).as_array() / COFACTOR) for file in files]
        cells, estimator = np.concatenate(clouds), FlowSOMEstimator(n_clusters=20, seed=0)
        if n_training is None:
            return estimator.fit_predict(cells)
        return estimator.fit(cells[:: max(1, len(cells) // n_training)].copy()).predict(cells)

    run(files[:1])
    start = time.perf_counter()
    run(files)
    return time.perf_counter() - start


def pairwise_mmd_seconds(files):
    """Three pairs, scaled up. A third of each is counted, since the sums within samples can be reused."""
    clouds = [cloud.to_numpy() for cloud in ammd.read_clouds(files[:4]).values()]
    ammd.mmd(clouds[0][:100], clouds[1][:100], bandwidth=3)
    start = time.perf_counter()
    for other in clouds[1:]:
        ammd.mmd(clouds[0], other, bandwidth=3)
    return (time.perf_counter() - start) / 9 * len(files) * (len(files) - 1) / 2


def cohort(scratch, n_files, n_cells):
    sheet = write_cohort(scratch / "cohort", n_files, n_cells)
    files = sorted(sheet.parent.glob("*.fcs"))
    command = [AMMD, "compare", sheet, "--group", "group", "--out"]
    ours = np.median([seconds(*command, scratch / f"out{run}") for run in range(4)][1:])
    rows = {
        "`ammd compare`, to the finished report": ours,
        "The same again, from its cache": seconds(*command, scratch / "out0"),
        "Reading, and FlowSOM on all cells": flowsom_seconds(files, None),
        "Reading, and FlowSOM trained on a million cells": flowsom_seconds(files, 1_000_000),
        "Pairwise exact MMD (`ammd.mmd`, scaled up)": pairwise_mmd_seconds(files),
    }
    print(f"| {n_files} files of {n_cells:,} cells | Seconds | Times as long |\n|---|---|---|")
    for name, taken in rows.items():
        print(f"| {name} | {taken:,.1f} | {taken / ours:,.1f} |")


def stages(warm_up, sheet):
    """Run in a process of its own, so that the peak of memory is this cohort's."""
    ammd.compare(warm_up, group="group", rng=0, out=warm_up.with_name("out"))
    embedded = []

    def progress(stage, done, total):
        if stage == "Embedding":
            embedded.append(time.perf_counter())

    start = time.perf_counter()
    ammd.compare(sheet, group="group", rng=0, out=sheet.with_name("out"), progress=progress)
    # Linux only. getrusage would give the parent's peak, where that is higher.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
    print(json.dumps([embedded[-1] - start, time.perf_counter() - embedded[-1], peak]))


def scaling(scratch, most_files, fewest_cells):
    warm_up = write_cohort(scratch / "warm", 16, 500)
    print(
        "| Files | Cells in each | Reading and embedding (s) | Times the first | K x K steps and report (s) "
        "| Peak memory (MB) |\n|---|---|---|---|---|---|"
    )
    first = None
    few = round(most_files / 10)
    for n_files, n_cells in (few, fewest_cells), (10 * few, fewest_cells), (few, 10 * fewest_cells):
        sheet = write_cohort(scratch / f"{n_files}x{n_cells}", n_files, n_cells)
        printed = subprocess.check_output([sys.executable, __file__, "--stages", warm_up, sheet])
        embedding, rest, peak = json.loads(printed)
        first = first or embedding
        print(
            f"| {n_files} | {n_cells:,} | {embedding:.2f} | {embedding / first:.1f} "
            f"| {rest:.2f} | {peak:.0f} |"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, cohort, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--files", type=int, default=359)
    parser.add_argument("--cells", type=int, default=30_000)
    parser.add_argument("--stages", nargs=2, type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.stages:
        stages(*arguments.stages)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for name in arguments.parts:
                parts[name](Path(scratch), arguments.files, arguments.cells)
                print(flush=True)
