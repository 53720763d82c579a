"""The kernel, a whole study and the loss on a CUDA device, beside the processor. A quick run needs no GPU."""

from functools import partial

import numpy as np
import torch

import ammd
from ammd.geometry.fitting import fit_kernel
from ammd.geometry.scaling import Scaler
from ammd.kernel import dense
from ammd.kernel.devices import summing_on
from ammd.parallel import thread_count
from ammd.torch import AMMDLoss
from benchmarks import harness

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def cells(n_cells, n_markers, rng):
    """Twelve populations, which are the same in every call."""
    centres = np.random.default_rng(0).choice([0, 3], (12, n_markers)).astype(np.float32)
    return centres[rng.integers(12, size=n_cells)] + 0.5 * rng.standard_normal(
        (n_cells, n_markers), np.float32
    )


def milliseconds(work):
    def finished():
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    finished()
    return 1e3 * harness.seconds(finished)


def gpu_kernel(quick):
    """Every cell against 256 references, transfers included. The error is against the plain formula."""
    for n_markers in [4] if quick else [9, 40, 100]:
        (rng,) = harness.generators("gpu", 1)
        points = cells(2000 if quick else 1_000_000, n_markers, rng)
        pool = points[:10_000].astype(np.float64)
        kernel = fit_kernel(pool, pool[: 16 if quick else 256], Scaler.fit(pool), neighbours=0.025)
        sums = partial(summing_on(DEVICE), kernel, points, units := np.arange(len(points)) % 2, 2)
        exact = dense.affinities(kernel, pool[:2000]).sum(axis=0)
        errors = summing_on(DEVICE)(kernel, points[:2000], units[:2000], 2).sum(axis=0) / exact - 1
        yield {
            "Markers": n_markers,
            f"Processor ({thread_count()} threads), ms": milliseconds(
                partial(summing_on(None), kernel, points, units, 2)
            ),
            "GPU in double, ms": milliseconds(partial(sums, double=True)),
            "GPU, ms": milliseconds(sums),
            "Largest relative error": f"{np.abs(errors).max():.1e}",
        }


def gpu_study(quick):
    """`compare_groups` on twenty clouds."""
    for n_cells, n_markers in [(200, 3)] if quick else [(200_000, 9), (200_000, 40)]:
        clouds = [cells(n_cells, n_markers, rng) for rng in harness.generators("gpu", 8 if quick else 20)]
        study = partial(ammd.compare_groups, clouds, ["a", "b"] * (len(clouds) // 2), rng=0)
        usual, moved = study(), study(device=DEVICE)
        yield {
            "Cells each": n_cells,
            "Markers": n_markers,
            "Processor, s": harness.seconds(study),
            "GPU, s": harness.seconds(partial(study, device=DEVICE)),
            "p-values": f"{usual.pvalue:.4f}, {moved.pvalue:.4f}",
        }


def gpu_loss(quick):
    """One forward and backward step in 32 columns, and the loss's change from its value in float64."""
    real = torch.tensor(cells(1000 if quick else 20_000, 32, np.random.default_rng(0)))

    def step(loss, batch, dtype=None):
        with torch.autocast(batch.device.type, dtype, enabled=dtype is not None):
            value = loss(batch)
        value.backward()
        return value.item()

    for size in [64] if quick else [256, 4096, 16_384]:
        batch = (real[:size] + 0.2).requires_grad_()
        moved = batch.detach().to(DEVICE).requires_grad_()
        on_processor, on_device, in_double = (AMMDLoss(real, rng=0).eval() for _ in range(3))
        exact = step(in_double, batch.double())
        changes = [step(on_device, moved, dtype) / exact - 1 for dtype in (torch.float16, torch.bfloat16)]
        yield {
            "Batch": size,
            "Processor, ms": milliseconds(partial(step, on_processor, batch)),
            "GPU, ms": milliseconds(partial(step, on_device, moved)),
            "GPU under autocast, ms": milliseconds(partial(step, on_device, moved, torch.bfloat16)),
            "Change under autocast": f"{np.abs(changes).max():.1e}",
        }


def with_a_gpu(part):
    return lambda quick: part(quick) if quick or DEVICE == "cuda" else ()


if __name__ == "__main__":
    harness.run(__doc__, **{part.__name__: with_a_gpu(part) for part in (gpu_kernel, gpu_study, gpu_loss)})
