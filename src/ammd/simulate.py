"""A simulated leukaemia-like cohort for the demo and the tests. No real person's cells are in it."""

import csv
from pathlib import Path
from typing import Any

import flowio
import numpy as np

MARKERS = ("CD45", "CD34", "CD117", "HLA-DR", "CD33", "CD14", "CD16", "CD3", "CD19")
COFACTOR = 150

# Each population's share of healthy marrow, and its level of each marker after the arcsinh.
_POPULATIONS = {
    "T cells": (0.22, (5.6, 0.2, 0.2, 0.7, 0.2, 0.2, 0.3, 4.6, 0.2)),
    "B cells": (0.08, (5.3, 0.3, 0.2, 4.8, 0.2, 0.2, 0.2, 0.2, 4.2)),
    "NK cells": (0.05, (5.4, 0.2, 0.4, 0.5, 0.3, 0.2, 4.0, 0.2, 0.2)),
    "monocytes": (0.12, (5.0, 0.3, 0.3, 4.2, 4.8, 4.6, 0.8, 0.3, 0.3)),
    "granulocytes": (0.52, (3.6, 0.3, 0.4, 0.4, 3.6, 0.6, 0.6, 0.3, 0.3)),
    "progenitors": (0.01, (3.3, 4.2, 2.6, 3.6, 1.2, 0.2, 0.2, 0.2, 0.6)),
    "blasts": (0.0, (3.0, 4.0, 3.8, 3.4, 3.3, 0.3, 0.2, 0.2, 0.2)),
}
_MATURATION = np.array([0.9, 0, -0.2, 0, -1.3, 0.5, 4.6, 0, 0])


def simulate_marrow(n_cells: int, *, blasts: float = 0.0, rng: Any = None) -> np.ndarray:
    """One subject's raw intensities of `MARKERS`. `blasts` is the share of the cells that are leukaemic."""
    rng = np.random.default_rng(rng)
    shares, levels = (np.array(part) for part in zip(*_POPULATIONS.values(), strict=True))
    shares *= rng.lognormal(0, 0.2, len(shares))
    shares *= (1 - blasts) / shares.sum()
    shares[-1] = blasts
    levels *= rng.normal(1, 0.015, levels.shape)
    levels[-1] *= rng.normal(1, 0.06, len(MARKERS))  # no two leukaemias are quite alike
    kinds = rng.choice(len(shares), n_cells, p=shares)
    cells = levels[kinds] * rng.normal(1, 0.04, (n_cells, 1)) + rng.normal(0, 0.3, (n_cells, len(MARKERS)))
    maturing = kinds == list(_POPULATIONS).index("granulocytes")
    age = rng.beta(1.6, 0.9, (maturing.sum(), 1))
    cells[maturing] += _MATURATION * np.where(_MATURATION > 1, age**2, age)  # a curved path: CD16 comes late
    return (COFACTOR * np.sinh(cells)).astype(np.float32)


def write_marrow(path: Path, cells: np.ndarray, **keywords: str) -> None:
    """Save simulated cells as an FCS file that says that they are simulated."""
    detectors = [f"FL{number}-A" for number in range(1, len(MARKERS) + 1)]
    with path.open("xb") as file:
        flowio.create_fcs(file, cells.ravel(), detectors, list(MARKERS), {"cyt": "Simulated", **keywords})


def write_cohort(folder: Path, *, per_group: int = 20, n_cells: int = 4000, rng: Any = None) -> Path:
    """Write FCS files of patients and healthy donors, and return the path of their sample sheet.

    The patients have from 2% to 40% blasts.
    """
    rng = np.random.default_rng(rng)
    folder.mkdir(parents=True, exist_ok=True)
    rows = [("file", "diagnosis")]
    for diagnosis, shares in ("AML", np.geomspace(0.02, 0.4, per_group)), ("healthy", np.zeros(per_group)):
        for number, blasts in enumerate(rng.permutation(shares), 1):
            rows.append((name := f"{diagnosis}_{number:02}.fcs", diagnosis))
            write_marrow(folder / name, simulate_marrow(n_cells, blasts=blasts, rng=rng))
    with (folder / "samples.csv").open("x", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "samples.csv"
