"""The memory that a study of many groups, or with many permutations, needs."""

import resource
import subprocess
import sys

import numpy as np

import ammd
from benchmarks import harness

CASES = {
    "100 groups of 3 samples": "n_groups=100, per_group=3, n_permutations=1999",
    "100,000 permutations": "n_groups=2, per_group=12, n_permutations=100_000",
}


def small_study(n_groups, per_group, n_permutations):
    """Print the peak memory, in MB, of a study of samples with 200 cells in 8 markers."""
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(n_groups), per_group)
    clouds = [rng.normal(0.3 * (group % 2), 1, (200, 8)) for group in groups]
    study = ammd.compare_groups(
        clouds, [f"g{group}" for group in groups], n_permutations=n_permutations, rng=0
    )
    assert study.pvalue <= harness.LEVEL
    assert len(study.regions)
    assert len(study.states)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)


def memory(quick):
    for name, arguments in {} if quick else CASES.items():
        code = f"from benchmarks.populations.memory import small_study; small_study({arguments})"
        start = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        peak = int(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout)
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - start
        yield {"Study": name, "Peak memory (MB)": peak, "CPU seconds, with imports": seconds}


if __name__ == "__main__":
    harness.run(__doc__, populations_memory=memory)
