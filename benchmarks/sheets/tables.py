"""The time and memory that it takes to read large tables, beside pandas. Each figure is a fresh process's."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import Table, csv

from ammd.io import open_clouds
from benchmarks import harness


def write_tables(folder, n_rows):
    """Ten columns of numbers and five of categories, with gaps; and the same with a column of samples."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(50, 20, (n_rows, 10)).round(4)).add_prefix("x")
    table["x0"] = table["x0"].mask(rng.random(n_rows) < 0.05)
    for count in 2, 5, 12, 100, 3000:
        table[f"c{count}"] = pd.Categorical(rng.integers(count, size=n_rows)).rename_categories(
            "level{}".format
        )
    table.to_parquet(folder / "mixed.parquet")
    csv.write_csv(Table.from_pandas(table), folder / "mixed.csv")
    table["sample"] = rng.permutation(n_rows) // 100
    csv.write_csv(Table.from_pandas(table), folder / "long.csv")


def by_ammd(path, sample):
    for cloud in open_clouds([path], sample=sample, mixed=True)[1]:
        for _ in cloud.chunks():
            pass


def by_pandas(path, sample):
    table = pd.read_csv(path) if path.endswith(".csv") else pd.read_parquet(path)
    for _, part in table.groupby(sample) if sample else ():
        part.select_dtypes("number").to_numpy()


def measure(reader, path, sample):
    def megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    before, wall, cpu = megabytes(), time.perf_counter(), time.process_time()
    {"ammd": by_ammd, "pandas": by_pandas}[reader](path, sample or None)
    figures = time.perf_counter() - wall, time.process_time() - cpu, megabytes() - before
    print(json.dumps(dict(zip(["Seconds", "CPU seconds", "MB beyond the imports"], figures, strict=True))))


def call(function, *arguments):
    script = f"from pathlib import *; from benchmarks.sheets import tables; tables.{function}(*{arguments!r})"
    return subprocess.check_output([sys.executable, "-c", script], cwd=harness.ROOT)


def reading_tables(quick):
    tasks = {
        "CSV": ("mixed.csv", ""),
        "Parquet": ("mixed.parquet", ""),
        "CSV by sample": ("long.csv", "sample"),
    }
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, since a child starts with its parent's peak of memory.
        call("write_tables", Path(folder), 2000 if quick else 1_000_000)
        for task, (name, sample) in list(tasks.items())[2 if quick else 0 :]:
            for reader in ["ammd"] if quick else ["ammd", "pandas"]:
                figures = json.loads(call("measure", reader, f"{folder}/{name}", sample))
                yield {"Table": task, "Reader": reader, **figures}


if __name__ == "__main__":
    harness.run(__doc__, reading_tables=reading_tables)
