"""The kernel and the two-sample test beside their peers, in one run and on the same threads.

python benchmarks/speed.py [kernel] [tests] [memory] [others]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers

import ammd

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
rng = np.random.default_rng(2027)


def seconds(call, budget=2.0):
    """The best of several warm calls. A call longer than ten budgets is timed once."""
    time.sleep(0.3)  # lets the previous call's threads stop spinning
    times = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if times[-1] > 10 * budget:
            break
    return min(times)


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def sampler_seconds(x, count):
    """RBFSampler's mean features in float32, at the best of several tile sizes."""
    from sklearn.kernel_approximation import RBFSampler

    x = x.astype(np.float32)
    sampler = RBFSampler(n_components=count, random_state=0).fit(x)

    def mean(tile):
        return sum(sampler.transform(x[start : start + tile]).sum(axis=0) for start in range(0, len(x), tile))

    return min(seconds(partial(mean, tile), 1) for tile in (1024, 8192, len(x)))


def keops_seconds(x, references, covariances):
    from pykeops.numpy import LazyTensor

    x, references = x.astype(np.float32), references.astype(np.float32)
    inverses = np.linalg.inv(covariances).reshape(len(references), 1, -1).astype(np.float32)
    offsets = LazyTensor(references[:, None]) - LazyTensor(x[None])
    return seconds(lambda: (-(offsets | LazyTensor(inverses).matvecmult(offsets))).exp().sum(1))


def kernel(count=256):
    square = rng.standard_normal((3000, 3000), dtype=np.float32)
    matmul = 2 * 3000**3 / seconds(lambda: square @ square)
    print(f"\nfloat32 matrix multiplication: {matmul / 1e9:.0f} GFLOP/s")
    row("d", "1e9 pairs/s", "x RBFSampler", "x KeOps", "% of matrix multiplication")
    for width in (3, 9, 30, 40, 50):
        x, mixing = rng.standard_normal((200_000, width)), rng.standard_normal((count, width, width))
        covariances = mixing @ mixing.mT + width * np.eye(width)
        ours, pairs = seconds(partial(ammd.mean_affinity, x, x[:count], covariances)), len(x) * count
        rivals = ["", ""]
        if width < 10:
            rivals = sampler_seconds(x, count) / ours, keops_seconds(x, x[:count], covariances) / ours
        row(width, pairs / ours / 1e9, *rivals, 100 * pairs * width * (width + 3) / ours / matmul)


def tests():
    import matplotlib.pyplot as plt

    rivals = {
        "hyppo MMD": (peers.hyppo_mmd, 2000),
        "ACTT": (peers.actt, 16_384),
        "CTT": (peers.ctt, 262_144),
        "Nystrom MMD": (peers.nystrom, 16_384),
        "ammd": (lambda x, y, rng: ammd.two_sample_test(x, y, rng=rng), np.inf),
    }
    sizes, times = [500, 2000, 16_384, 262_144], {name: [] for name in rivals}
    print()
    row("Rows in each sample, and seconds", *rivals)
    for size in sizes:
        x, y = rng.standard_normal((2, size, 9))
        for name, (test, most) in rivals.items():
            times[name].append(seconds(partial(test, x, y, rng)) if size <= most else np.nan)
        row(f"{size:,}", *(series[-1] for series in times.values()))
    figure, axes = plt.subplots(figsize=(5.5, 3.5), layout="constrained")
    for name, series in times.items():
        axes.loglog(
            sizes, series, "o-", label=name, **({"color": "black", "lw": 2.5} if name == "ammd" else {})
        )
    axes.set(xlabel="Rows in each sample, 9 columns", ylabel="Seconds for one test")
    axes.legend(frameon=False)
    figure.savefig(IMAGES / "speed.png", dpi=110)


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


def memory():
    print()
    row("Rows in each sample", "Columns", "Seconds", "MB beyond the input")
    for size, width in [(1_000_000, 9), (10_000_000, 9), (100_000, 100), (10_000, 768)]:
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, rng.standard_normal((2, size, width)))
            output = subprocess.check_output([sys.executable, "-c", _MEASURE, file.name], text=True)
        row(f"{size:,}", width, *map(float, output.split()))


def others():
    def with_result(use):
        return lambda x, y, z: use(ammd.two_sample_test(x, y + 0.1, rng=0), z)

    calls = {
        "`k_sample_test`, three samples and their pairs": partial(ammd.k_sample_test, rng=0),
        "a test and `print(result)`": with_result(lambda result, z: str(result)),
        "a test and its witness at every row": with_result(lambda result, z: result.witness(z)),
        '`method="spectral"`': lambda x, y, z: ammd.two_sample_test(x, y, method="spectral", rng=0),
        '`method="ks"`': lambda x, y, z: ammd.two_sample_test(x, y, method="ks", rng=0),
        "`mmd`": lambda x, y, z: ammd.mmd(x, y, bandwidth=3),
    }
    print()
    row("Seconds", "500 rows", "50,000 rows")
    for name, call in calls.items():
        row(name, *(seconds(partial(call, *rng.standard_normal((3, size, 9))), 1) for size in (500, 50_000)))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["kernel", "tests", "memory", "others"]:
        {"kernel": kernel, "tests": tests, "memory": memory, "others": others}[part]()
