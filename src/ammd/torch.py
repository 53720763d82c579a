"""The AMMD as a training loss. This module needs PyTorch: `pip install 'ammd[torch]'`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ammd.data.clouds import ArrayCloud, as_cloud
from ammd.data.shuffle import Seed, generator
from ammd.errors import InputError
from ammd.geometry.fitting import fit_kernel, with_reaches
from ammd.geometry.scaling import Scaler
from ammd.geometry.whitening import smooth_whitener
from ammd.kernel.compiled import affinities, embed
from ammd.kernel.definition import Kernel
from ammd.kernel.tensors import TensorKernel, exact_type, without_autocast
from ammd.parallel import single_threaded_blas

__all__ = ["AMMDLoss", "mean_affinity"]

MAX_REFERENCES = 1024
_POOL_ROWS = 2048
_TARGET_ROWS = 50_000  # real rows embedded at each refresh
_NEIGHBOURS = 0.025
_REACHES = [0.02, 0.15, 0.8]  # the share of the real rows that each band covers
_THIN_DIRECTIONS = 3
_FINE_RIDGE, _COARSE_RIDGE, _COARSE_WEIGHT = 0.0005, 0.3, 250
_KEPT_KERNELS = 16
_GROUPS = 16


def mean_affinity(X: Tensor, references: Tensor, covariances: Tensor) -> Tensor:
    """`ammd.mean_affinity` for tensors of shapes (n, d), (R, d) and (R, d, d), differentiable in all three.

    Examples
    --------
    >>> mean_affinity(torch.tensor([[0.0], [1.0]]), torch.zeros(1, 1), torch.ones(1, 1, 1))
    tensor([0.6839])
    """
    if references.ndim != 2 or covariances.shape != (*references.shape, references.shape[1]):
        raise InputError(
            "references and covariances must have shapes (R, d) and (R, d, d), "
            f"not {tuple(references.shape)} and {tuple(covariances.shape)}."
        )
    count, width = references.shape
    _check_batch(X, "X", width, least=1)
    result, dtype = torch.promote_types(X.dtype, torch.float32), exact_type(X.dtype, X.device)
    X, references, covariances = (tensor.to(dtype) for tensor in (X, references, covariances))
    with without_autocast(X.device):
        roots, failed = torch.linalg.cholesky_ex((covariances + covariances.mT) / 2)
        if failed.any():
            raise InputError(f"Covariance {int(failed.argmax())} is not positive definite.")
        bands = X.new_tensor([1, 0, 0]).view(3, 1, 1).expand(3, 1, count)
        kernel = TensorKernel(references, X.new_ones(width), torch.linalg.inv(roots), None, bands, (False,))
        sums = torch.cat([kernel.affinities(tile).sum(dim=0) for tile in kernel.tiles(X)]).sum(dim=0)
    return (sums / len(X)).to(result)


class _Fit(NamedTuple):
    """One kernel of the loss, ready for use."""

    kernel: Kernel
    tensors: TensorKernel
    anchors: Tensor  # the references before any feature map
    whitener: Tensor
    target: Tensor | None  # the real data's mean affinities, unless a feature map may move them


class AMMDLoss(torch.nn.Module):
    """An unbiased squared AMMD between a generated batch and the real data, in time linear in the batch.

    Its kernels take their covariances and widths from the real rows. In training mode it takes turns among
    the latest of them; in evaluation mode it keeps to one. Being unbiased, the loss is often a little below
    0 once the two distributions agree.

    Parameters
    ----------
    real : (N, d) tensor, array or DataFrame
    features : callable or module, optional
        Compare `features(rows)`. Gradients reach its parameters, so it can be trained to raise the loss.
    n_references : int
    refresh_every : int or None
        In training mode, new references are drawn and fitted after this many calls.
    rng : numpy.random.Generator or int, optional

    Examples
    --------
    >>> real = torch.randn(1000, 2, generator=torch.Generator().manual_seed(0))
    >>> loss = AMMDLoss(real, rng=0)
    >>> bool(loss(real[:200] + 1) > 10 * loss(real[:200]).abs())
    True
    """

    def __init__(
        self,
        real: Any,
        *,
        features: Callable[[Tensor], Tensor] | None = None,
        n_references: int = 64,
        refresh_every: int | None = 100,
        rng: Seed = None,
    ) -> None:
        super().__init__()
        if not isinstance(n_references, int | np.integer) or not 1 <= n_references <= MAX_REFERENCES:
            raise InputError(f"n_references must be from 1 to {MAX_REFERENCES:,}, not {n_references!r}.")
        if refresh_every is not None and (
            not isinstance(refresh_every, int | np.integer) or refresh_every < 1
        ):
            raise InputError(f"refresh_every must be a positive integer or None, not {refresh_every!r}.")
        self._real = as_cloud(_to_numpy(real) if isinstance(real, Tensor) else real, "real")
        if self._real.n_rows < 10:
            raise InputError(f"real has {self._real.n_rows} rows, and a kernel needs at least 10.")
        self.features, self.n_references, self.refresh_every = features, n_references, refresh_every
        self._rng, self._calls = generator(rng), 0
        self._placement: dict[str, Any] = {}  # of the kernels
        self._row_type = torch.float32  # in which `features` gets its rows
        self._fits: deque[_Fit] = deque(maxlen=_KEPT_KERNELS)
        self._last_batch = torch.empty(0, self._real.n_columns)

    @torch.compiler.disable  # it refits its kernels in NumPy, which cannot be traced
    def forward(self, generated: Tensor, real: Tensor | None = None) -> Tensor:
        """The loss for a batch of independent rows, against a batch of `real` rows if one is given.

        It is worked out in float32 or better, also under autocast.
        """
        _check_batch(generated, "generated", self._real.n_columns, least=2)
        self._row_type, device = torch.promote_types(generated.dtype, torch.float32), generated.device
        if (placement := {"dtype": exact_type(generated.dtype, device), "device": device}) != self._placement:
            self._placement = placement
            self._fits.clear()
        with without_autocast(device):
            return self._loss(generated, real).to(self._row_type)

    def _loss(self, generated: Tensor, real: Tensor | None) -> Tensor:
        if not self._fits or (self.training and self._calls == self.refresh_every):
            self._refresh()
        fit = self._fits[self._calls % len(self._fits) if self.training else 0]
        if self.training:
            self._calls, self._last_batch = (
                self._calls + 1,
                generated[: self.n_references // 3].detach().clone(),
            )
        kernel, groups = fit.tensors, min(_GROUPS, len(generated))
        if real is None and fit.target is not None:
            target = fit.target
        else:
            real = self._place(self._real.draw(len(generated), self._rng)) if real is None else real
            _check_batch(real, "real", self._real.n_columns, least=2)
            kernel, groups = kernel._replace(references=self._map(fit.anchors)), min(groups, len(real))
            target = self._group_means(kernel, real.to(generated.device), groups)
        gaps = (self._group_means(kernel, generated, groups) - target) @ fit.whitener
        # Products between different groups only: a group's own square would reward a collapse to the mean.
        return (gaps.sum(dim=0).square().sum() - gaps.square().sum()) / (groups * (groups - 1))

    @torch.inference_mode(False)  # or a later training step could not use the kernels
    @torch.no_grad()
    @single_threaded_blas()
    def _refresh(self) -> None:
        """Draw new references and fit two kernels to them: one whole, one only across the data.

        A third of the references are rows of the last batch, where they see mass that should not be there.
        """
        rows, strays = self._real.draw(_POOL_ROWS, self._rng), _to_numpy(self._last_batch)
        anchors = np.concatenate([strays[np.isfinite(strays).all(axis=1)], rows])[: self.n_references]
        points, references = (self._mapped_array(part) for part in (rows, anchors))
        whole = fit_kernel(points, references, Scaler.fit(points), neighbours=_NEIGHBOURS)
        kernels = [whole]
        if whole.isotropic is None and points.shape[1] > _THIN_DIRECTIONS:
            _, strengths, directions = np.linalg.svd(whole.factors)
            kernels.append(replace(whole, factors=(strengths[..., None] * directions)[:, :_THIN_DIRECTIONS]))
        if self.features is not None:
            self._fits.clear()
        self._fits.extendleft([self._fit(kernel, points, anchors) for kernel in reversed(kernels)])
        self._calls = 0

    def _fit(self, kernel: Kernel, points: np.ndarray, anchors: np.ndarray) -> _Fit:
        kernel = with_reaches(kernel, points, _REACHES)
        values = affinities(kernel, points).reshape(len(points), -1)
        target = None
        if self.features is None:
            many = self._real.n_rows > _TARGET_ROWS
            real = ArrayCloud(self._real.draw(_TARGET_ROWS, self._rng), "real") if many else self._real
            target = self._place(embed(kernel, real).ravel())
        # Whitening brings out fine detail. The coarse part moves mass between distant places, which takes
        # more force in few dimensions, where the fine part traps it.
        values -= values.mean(axis=0)
        fine, coarse = smooth_whitener(values, _FINE_RIDGE), smooth_whitener(values, _COARSE_RIDGE)
        weight = _COARSE_WEIGHT / min(points.shape[1], 12) ** 1.5
        whitener = np.linalg.cholesky(fine @ fine.T + weight * coarse @ coarse.T)
        tensors = TensorKernel.of(kernel, **self._placement)
        return _Fit(kernel, tensors, self._place(anchors), self._place(whitener), target)

    def _mapped_array(self, rows: np.ndarray) -> np.ndarray:
        if self.features is None:
            return rows
        return ArrayCloud(_to_numpy(self._map(self._place(rows))), "The output of features").to_array()

    def _place(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, **self._placement)

    def _map(self, rows: Tensor) -> Tensor:
        if self.features is not None:
            rows = self.features(rows.to(self._row_type)).reshape(len(rows), -1)
        return rows.to(**self._placement)

    def _group_means(self, kernel: TensorKernel, rows: Tensor, groups: int) -> Tensor:
        values = kernel.affinities(self._map(rows)).flatten(1)
        members = torch.arange(len(rows), device=rows.device) % groups
        shares = (members == torch.arange(groups, device=rows.device)[:, None]).to(values)
        return shares / shares.sum(dim=1, keepdim=True) @ values


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _check_batch(batch: Tensor, name: str, width: int, least: int) -> None:
    if not isinstance(batch, Tensor) or not batch.is_floating_point():
        raise InputError(f"{name} must be a tensor of floats.")
    if batch.ndim != 2 or len(batch) < least or batch.shape[1] != width:
        raise InputError(
            f"{name} must have {least} or more rows of {width} columns, not {tuple(batch.shape)}."
        )
