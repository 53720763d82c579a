"""The cohorts that the timings run on."""

from functools import cache

import numpy as np

from ammd.io.formats.keywords import header_and_text
from benchmarks import harness

COFACTOR = 150
N_POPULATIONS = 12


def simulated(rng, n_clouds, n_cells, width, spike=0.002):
    """Round populations whose shares and places vary by subject. Every other cloud has a rare one too."""
    centres = rng.choice([0.0, 2.0, 4.0], (N_POPULATIONS + 1, width))
    usual = 0.7 ** np.arange(N_POPULATIONS)
    for number in range(n_clouds):
        shares = usual * rng.lognormal(0, 0.3, N_POPULATIONS)
        rare = spike * (number % 2)
        kinds = rng.choice(N_POPULATIONS + 1, n_cells, p=np.append((1 - rare) * shares / shares.sum(), rare))
        own = (centres + rng.normal(0, 0.1, centres.shape)).astype(np.float32)
        yield own[kinds] + 0.5 * rng.standard_normal((n_cells, width), np.float32)


@cache
def real_cells(name):
    return np.concatenate(harness.shared("cohorts").samples(name)[1], dtype=np.float32)


def resampled(rng, n_clouds, n_cells, width, spike=0.002):
    """Cells of `tnbc_mibi`, which has 36 markers, drawn again with a little noise.

    Further columns are other cells' markers. In every other cloud, a few cells are raised in three markers.
    """
    cells = real_cells("tnbc_mibi")
    cells = np.hstack([cells, rng.permutation(cells)])[:, :width]
    rare = cells[rng.integers(len(cells))] + 3 * cells.std() * (rng.permutation(width) < 3)
    for number in range(n_clouds):
        cloud = cells.take(rng.integers(len(cells), size=n_cells), axis=0)
        count = rng.binomial(n_cells, spike * (number % 2))
        cloud[:count] = rare + 0.3 * cells.std(axis=0) * rng.normal(size=(count, width))
        yield cloud + 0.05 * rng.standard_normal(cloud.shape, np.float32)


def groups(n_clouds):
    return np.array(["control", "case"])[np.arange(n_clouds) % 2]


def write_files(folder, clouds, *, compensated):
    """FCS files of the clouds' raw intensities, and their sample sheet."""
    folder.mkdir()
    for number, cloud in enumerate(clouds):
        width, events = cloud.shape[1], COFACTOR * np.sinh(cloud)
        detectors = [f"FL{n}-A" for n in range(1, width + 1)]
        keywords = {"$DATATYPE": "F", "$MODE": "L", "$BYTEORD": "1,2,3,4", "$PAR": str(width)}
        keywords["$TOT"] = str(len(events))
        for n, detector in enumerate(detectors, 1):
            keywords |= {f"$P{n}N": detector, f"$P{n}S": f"CD{n}", f"$P{n}B": "32", f"$P{n}E": "0,0"}
            keywords[f"$P{n}R"] = "262144"
        if compensated:
            spillover = (0.1 ** np.abs(np.subtract.outer(range(width), range(width)))).round(4)
            keywords["$SPILLOVER"] = ",".join(map(str, [width, *detectors, *spillover.ravel()]))
            events = events @ spillover.astype(np.float32)
        data = events.astype("<f4").tobytes()
        (folder / f"{number}.fcs").write_bytes(header_and_text(keywords, len(data)) + data)
    rows = [f"{k}.fcs,{group}" for k, group in enumerate(groups(number + 1))]
    (folder / "samples.csv").write_text("\n".join(["file,group", *rows]))
    return folder / "samples.csv"
