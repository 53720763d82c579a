"""The kernel in PyTorch: differentiable, and at home on any device."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ammd.kernel.definition import Kernel

_MOST_EXPONENT = 60.0  # beyond this an affinity is as good as 0, and subnormal numbers are very slow
_TILE_VALUES = {"cpu": 1 << 19}  # a processor wants its tile in cache, and a GPU wants few launches
_GPU_TILE_VALUES = 1 << 26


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
        return points.split(max(1, values // (count * max(rank, len(self.normalised)))))


@torch.no_grad()
def unit_sums(
    kernel: Kernel, points: np.ndarray, units: np.ndarray, n_units: int, *, device: str, squares: bool = False
) -> np.ndarray:
    """What `compiled.unit_sums` gives, worked out on a device. `squares` adds bands of their squares."""
    # Double precision, because thin kernels cancel badly in single. Apple's GPUs have only single.
    dtype = torch.float32 if torch.device(device).type == "mps" else torch.float64
    tensors = TensorKernel.of(kernel, dtype=dtype, device=device)
    # Sorted rows make each unit a slice, whose sum, unlike a GPU's scattered additions, is reproducible.
    rows = torch.tensor(points[np.argsort(units, kind="stable")], dtype=dtype, device=device)
    sums = rows.new_zeros((n_units, len(kernel.bands) * (2 if squares else 1), len(kernel)))
    for total, members in zip(sums, rows.split(np.bincount(units, minlength=n_units).tolist()), strict=True):
        for tile in tensors.tiles(members) if len(members) else ():
            values = tensors.affinities(tile)
            total += (torch.cat([values, values.square()], dim=1) if squares else values).sum(dim=0)
    return sums.cpu().double().numpy()
