"""Reading FCS files of 40 compensated channels, beside FlowIO with NumPy and a plain copy of the bytes."""

import tempfile
import time
from pathlib import Path

import flowio
import numpy as np
from threadpoolctl import threadpool_limits

from ammd.io import open_clouds
from ammd.io.formats.keywords import header_and_text
from benchmarks import harness

N_MARKERS = 40
DETECTORS = ["FSC-A", "FSC-H", "SSC-A", *(f"FL{n}-A" for n in range(1, N_MARKERS + 1)), "Time"]


def write_file(path, n_events, byte_order, rng):
    spillover = np.eye(N_MARKERS) + rng.uniform(0, 0.02, (N_MARKERS, N_MARKERS)) * (1 - np.eye(N_MARKERS))
    keywords = {"$DATATYPE": "F", "$MODE": "L", "$PAR": str(len(DETECTORS)), "$TOT": str(n_events)}
    keywords["$BYTEORD"] = "4,3,2,1" if byte_order == "big" else "1,2,3,4"
    keywords["$SPILLOVER"] = ",".join(map(str, [N_MARKERS, *DETECTORS[3:-1], *spillover.ravel().round(4)]))
    for n, detector in enumerate(DETECTORS, 1):
        keywords |= {f"$P{n}N": detector, f"$P{n}B": "32", f"$P{n}E": "0,0", f"$P{n}R": "262144"}
    events = np.minimum(
        150 * np.sinh(2 + 1.5 * rng.standard_normal((n_events, len(DETECTORS)), "f4")), 262143
    )
    events[:, -1] = np.arange(n_events)
    data = events.astype(">f4" if byte_order == "big" else "<f4").tobytes()
    path.write_bytes(header_and_text(keywords, len(data)) + data)


def copy_bytes(paths):
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def by_flowio(paths):
    for path in paths:
        file = flowio.FlowData(path)
        matrix = np.array(file.text["spillover"].split(",")[1 + N_MARKERS :], float).reshape(N_MARKERS, -1)
        np.arcsinh(file.as_array(preprocess=False)[:, 3:-1] @ np.linalg.inv(matrix) / 150)


def by_ammd(paths, as_a_study=False):
    """A study counts each file's events before it reads them, and takes a digest for its cache."""
    for cloud in open_clouds(paths)[1]:
        if as_a_study:
            _ = cloud.n_rows, cloud.fingerprint()
        for _ in cloud.chunks():
            pass
        cloud.quality()


READERS = {
    "Copying the bytes": copy_bytes,
    "FlowIO and NumPy": by_flowio,
    "ammd": by_ammd,
    "ammd, in a study": lambda paths: by_ammd(paths, as_a_study=True),
}


def reading_files(quick):
    """CPU seconds on one thread, with the files in the page cache. They are links to five different ones."""
    cases = (
        [(2, 2000, "big")] if quick else [(100, 200_000, "little"), (100, 200_000, "big"), (400, 2000, "big")]
    )
    for n_files, n_events, byte_order in cases:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            paths = [Path(folder, f"{number}.fcs") for number in range(n_files)]
            for path, rng in zip(paths, harness.generators("reading", 5), strict=False):
                write_file(path, n_events, byte_order, rng)
            for number, path in enumerate(paths[5:]):
                path.hardlink_to(paths[number % 5])
            row = {"Files": n_files, "Events each": n_events, "Byte order": byte_order}
            for name, read in READERS.items():
                read(paths[:1])
                start = time.process_time()
                read(paths)
                row[name] = time.process_time() - start
            yield row


if __name__ == "__main__":
    harness.run(__doc__, reading_files=reading_files)
