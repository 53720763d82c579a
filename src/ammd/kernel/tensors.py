"""The kernel in PyTorch: differentiable, and at home on any device."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ammd.kernel.compiled import needs_double
from ammd.kernel.definition import Kernel

_MOST_EXPONENT = 60.0  # beyond this an affinity is as good as 0, and subnormal numbers are very slow
_TILE_VALUES = {"cpu": 1 << 19}  # a processor wants its tile in cache, and a GPU wants few launches
_GPU_TILE_VALUES = 1 << 26
_MOST_ROWS = 1 << 14  # which bounds both the rounding of a tile's sum and its table of units


class TensorKernel(NamedTuple):
    """A `Kernel` as tensors. The fields mean the same, and `bands` is its `band_table`."""

    references: Tensor
    scales: Tensor
    factors: Tensor
    isotropic: Tensor | None
    bands: Tensor
    normalised: tuple[bool, ...]

    @classmethod
    def of(cls, kernel: Kernel, **placement: Any) -> TensorKernel:
        """`placement` gives the dtype and the device."""
        arrays = {name: torch.tensor(array, **placement) for name, array in kernel.to_arrays().items()}
        normalised = tuple(band.normalised for band in kernel.bands)
        return cls(**{"isotropic": None} | arrays, normalised=normalised)  # type: ignore[arg-type]

    def squared_distances(self, points: Tensor) -> Tensor:
        """q for each point and reference, with shape (n, R)."""
        centre = self.references.detach().median(dim=0).values
        points, references = (points - centre) * self.scales, (self.references - centre) * self.scales
        # One matrix product for all references. They come last, so that the sum runs over whole vectors.
        origins = torch.einsum("rkd,rd->kr", self.factors, references)
        offsets = torch.addmm(-origins.flatten(), points, self.factors.permute(2, 1, 0).flatten(1))
        projected = offsets.square().view(len(points), *origins.shape).sum(dim=1)
        if self.isotropic is None:
            return projected
        lengths = points.square().sum(dim=1, keepdim=True) + references.square().sum(dim=1)
        return self.isotropic * torch.addmm(lengths, points, references.T, alpha=-2) - projected

    def affinities(self, points: Tensor) -> Tensor:
        """The affinities in every band, with shape (n, bands, R)."""
        logs = torch.addcmul(-self.bands[1], self.squared_distances(points)[:, None], -self.bands[0])
        if any(self.normalised):
            bands = zip(logs.unbind(dim=1), self.normalised, strict=True)
            logs = torch.stack([band.log_softmax(dim=1) if shares else band for band, shares in bands], dim=1)
        return logs.clamp(min=-_MOST_EXPONENT).exp()

    def tiles(self, points: Tensor) -> tuple[Tensor, ...]:
        """The points in parts whose affinities take bounded memory."""
        count, rank, _ = self.factors.shape
        values = _TILE_VALUES.get(self.references.device.type, _GPU_TILE_VALUES)
        return points.split(min(max(1, values // (count * max(rank, len(self.normalised)))), _MOST_ROWS))


def exact_type(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """The type in which products are as exact as `dtype` promises, and at least as exact as float32's.

    A program may have asked for TensorFloat-32, whose ten bits are lost when a thin kernel's terms cancel.
    """
    matmul = torch.backends.cuda.matmul
    coarse = matmul.fp32_precision == "tf32" if hasattr(matmul, "fp32_precision") else matmul.allow_tf32
    return torch.float64 if coarse and device.type == "cuda" else torch.promote_types(dtype, torch.float32)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    available = torch.amp.is_autocast_available(device.type)
    return torch.autocast(device.type, enabled=False) if available else nullcontext()


@torch.no_grad()
def unit_sums(
    kernel: Kernel,
    points: np.ndarray,
    units: np.ndarray,
    n_units: int,
    *,
    device: str,
    double: bool = False,
    squares: bool = False,
) -> np.ndarray:
    """What `compiled.unit_sums` gives, worked out on a device, and in single precision where it is."""
    place = torch.device(device)
    widest = torch.float32 if place.type == "mps" else torch.float64  # Apple's GPUs have only single
    dtype = widest if double or needs_double(kernel) else exact_type(torch.float32, place)
    # Centred before rounding, so that an offset costs no digits.
    centre = np.median(kernel.references, axis=0)
    tensors = TensorKernel.of(
        replace(kernel, references=kernel.references - centre), dtype=dtype, device=place
    )
    order = np.argsort(units, kind="stable")
    rows = torch.tensor(points, device=place, dtype=widest) - torch.tensor(centre, device=place, dtype=widest)
    rows, units = rows.to(dtype)[torch.tensor(order, device=place)], units[order]
    members, n_bands = torch.tensor(units, device=place), len(kernel.bands) * (2 if squares else 1)
    sums, start = torch.zeros((n_units, n_bands * len(kernel)), dtype=widest, device=place), 0
    with without_autocast(place):
        for tile in tensors.tiles(rows) if len(rows) else ():
            values, stop = tensors.affinities(tile).flatten(1), start + len(tile)
            values = torch.cat([values, values.square()], dim=1) if squares else values
            # A product with each unit's indicator is reproducible, unlike a GPU's scattered additions.
            first, end = int(units[start]), int(units[stop - 1]) + 1
            inside = members[start:stop] == torch.arange(first, end, device=place)[:, None]
            sums[first:end] += inside.to(dtype) @ values
            start = stop
    return sums.cpu().double().numpy().reshape(n_units, n_bands, len(kernel))
