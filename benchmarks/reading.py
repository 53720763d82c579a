"""Read a large FCS file and many small ones with ammd and with FlowIO, and embed in bounded memory.

Each figure is the best of a few fresh processes, with the file in the page cache.
Run: python benchmarks/reading.py
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

N_MARKERS = 17
CHUNK_EVENTS = 100_000
N_TUBES, TUBE_EVENTS = 359, 2000


def write_file(path, n_events, byte_order):
    """Scatter, markers with a spillover matrix, and time, as floats. It is written a chunk at a time."""
    rng = np.random.default_rng(0)
    markers = [f"FL{number}-A" for number in range(1, N_MARKERS + 1)]
    detectors = ["FSC-A", "SSC-A", *markers, "Time"]
    spillover = np.eye(N_MARKERS) + rng.uniform(0, 0.02, (N_MARKERS, N_MARKERS)) * (1 - np.eye(N_MARKERS))
    start = 1 << 14
    end = start + 4 * n_events * len(detectors) - 1
    keywords = {
        "$BEGINDATA": start,
        "$ENDDATA": end,
        "$BYTEORD": "4,3,2,1" if byte_order == "big" else "1,2,3,4",
        "$DATATYPE": "F",
        "$MODE": "L",
        "$NEXTDATA": 0,
        "$PAR": len(detectors),
        "$TOT": n_events,
        "$SPILLOVER": ",".join(map(str, [N_MARKERS, *markers, *spillover.ravel().round(4)])),
    }
    for n, detector in enumerate(detectors, 1):
        keywords |= {f"$P{n}N": detector, f"$P{n}B": 32, f"$P{n}E": "0,0", f"$P{n}R": 262144}
    text = "/" + "".join(f"{name}/{value}/" for name, value in keywords.items())
    offsets = (58, 57 + len(text), *((start, end) if end < 10**8 else (0, 0)), 0, 0)
    header = "FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)
    events = 150 * np.sinh(rng.normal(2, 1.5, (min(CHUNK_EVENTS, n_events), len(detectors))))
    with path.open("wb") as file:
        file.write((header + text).ljust(start).encode())
        for first in range(0, n_events, CHUNK_EVENTS):
            events[:, -1] = first + np.arange(len(events))
            file.write(events[: n_events - first].astype(">f4" if byte_order == "big" else "<f4").data)


def tasks():
    """Each is a function of the path. Whatever they import or compile is loaded before they are timed."""
    import flowio

    import ammd
    from ammd.io import open_clouds

    def embed(path):
        (cloud,) = open_clouds([path])[1]
        return ammd.CloudEmbedding(rng=0).fit([cloud]).transform([cloud])

    def by_flowio(path):
        return flowio.FlowData(path).as_array(preprocess=False)

    def tubes(path):
        return sorted(Path(path).with_suffix("").glob("*.fcs"))

    return {
        "FlowIO, stored values": by_flowio,
        "ammd, stored values": lambda path: ammd.read_cloud(path, preprocess=False),
        "ammd, compensated and transformed": ammd.read_cloud,
        "ammd, embedded": embed,
        f"FlowIO, {N_TUBES} small files, stored values": lambda path: list(map(by_flowio, tubes(path))),
        f"ammd, {N_TUBES} small files, compensated and transformed": lambda p: ammd.read_clouds(tubes(p)),
    }


def measure(name, small, large):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    task = tasks()[name]
    task(small)
    before, wall, cpu = peak(), time.perf_counter(), time.process_time()
    task(large)
    print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, peak() - before]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--byte-order", choices=["big", "little"], default="big", help="BD writes big")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)

    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.fcs"), Path(folder, "large.fcs")
        write_file(small, 200, options.byte_order)
        write_file(large, int(options.gigabytes * 1e9 / (4 * (N_MARKERS + 3))), options.byte_order)
        for path, count in (small, 1), (large, N_TUBES):
            path.with_suffix("").mkdir()
            for number in range(count):
                write_file(path.with_suffix("") / f"{number}.fcs", TUBE_EVENTS, options.byte_order)
        print("| Task | Seconds | CPU seconds | MB beyond the imports |\n|---|---|---|---|")
        seconds = {}
        for name in tasks():
            command = [sys.executable, __file__, "--measure", name, small, large]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(options.repeats)]
            seconds[name], cpu, megabytes = np.min(runs, axis=0)
            print(f"| {name} | {seconds[name]:.2f} | {cpu:.2f} | {megabytes:.0f} |", flush=True)
    ratio = seconds["FlowIO, stored values"] / seconds["ammd, stored values"]
    print(f"\nammd reads the stored values {ratio:.1f} times as fast as FlowIO.")


if __name__ == "__main__":
    main()
