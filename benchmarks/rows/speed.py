"""The kernel and the two-sample test beside their peers, in one run and on the same threads."""

import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.kernel_approximation import RBFSampler

import ammd
from benchmarks import harness
from benchmarks.rows import peers

REFERENCES = 256
rng = np.random.default_rng(2027)


def sampler_seconds(x):
    """RBFSampler's mean features in float32, at the better of two tile sizes."""
    x = x.astype(np.float32)
    sampler = RBFSampler(n_components=REFERENCES, random_state=0).fit(x)

    def mean(tile):
        return sum(sampler.transform(x[start : start + tile]).sum(axis=0) for start in range(0, len(x), tile))

    return min(harness.seconds(partial(mean, tile)) for tile in (1024, 8192))


def rows_kernel_speed(quick):
    for width in (3,) if quick else (3, 9, 40):
        x, mixing = (
            rng.standard_normal((1000 if quick else 200_000, width)),
            rng.standard_normal((REFERENCES, width, width)),
        )
        ours = harness.seconds(
            partial(ammd.mean_affinity, x, x[:REFERENCES], mixing @ mixing.mT + width * np.eye(width))
        )
        yield {"Columns": width, "ammd, s": ours, "`RBFSampler`, s": sampler_seconds(x)}


def rows_speed(quick):
    tests = {  # the package that it needs, the test, and the most rows that it is given
        "ammd": ("ammd", lambda x, y, rng: ammd.two_sample_test(x, y, rng=rng), np.inf),
        "hyppo MMD": ("hyppo", peers.hyppo_mmd, 2000),
        "ACTT": ("goodpoints", peers.actt, 2000),
        "CTT": ("goodpoints", peers.ctt, 16_384),
        "Nystrom MMD": ("sklearn", peers.nystrom, 16_384),
    }
    for size in (500,) if quick else (500, 2000, 16_384, 262_144):
        x, y = rng.standard_normal((2, size, 9))
        row = {"Rows in each sample": size}
        for name, (package, test, most) in tests.items():
            if find_spec(package):
                row[name] = (
                    harness.seconds(partial(test, x, y, rng), 10 if name == "ammd" else 2)
                    if size <= most
                    else ""
                )
        yield row


# In a process of its own, which polls the memory that no file backs.
_MEASURE = """
import re, sys, threading, time, numpy as np, ammd
held = lambda: int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1e3
x, y = np.load(sys.argv[1], mmap_mode="r")
ammd.two_sample_test(x[:50], y[:50])
peaks = [held()]
def poll():
    while True:
        peaks.append(held())
        time.sleep(0.002)
threading.Thread(target=poll, daemon=True).start()
start = time.perf_counter()
ammd.two_sample_test(x, y, rng=0)
print(time.perf_counter() - start, max(peaks) - peaks[0])
"""


def rows_memory(quick):
    for size, width in [] if quick else [(1_000_000, 9), (100_000, 100), (10_000, 768)]:
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, rng.standard_normal((2, size, width)))
            output = subprocess.check_output([sys.executable, "-c", _MEASURE, file.name], text=True)
        seconds, memory = map(float, output.split())
        yield {
            "Rows in each sample": size,
            "Columns": width,
            "Seconds": seconds,
            "MB beyond the input": memory,
        }


if __name__ == "__main__":
    harness.run(__doc__, rows_kernel_speed=rows_kernel_speed, rows_speed=rows_speed, rows_memory=rows_memory)
