"""What a kernel is: references, the shape around each, and the bands read from the distances."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.errors import InputError
from ammd.kernel.triangular import inverse_root


class Band(NamedTuple):
    """The affinity exp(-(sharpness * q + offset)) of a squared distance q. Either may vary by reference.

    A normalised band is divided by its sum over the references at each point, and so gives shares.
    """

    sharpness: Any = 1.0
    offset: Any = 0.0
    normalised: bool = False


class LowRankCovariances(NamedTuple):
    """S_r = directions[r].T @ directions[r] + noise[r] * I, for wide data.

    `directions` has shape (R, k, d), and `noise` is positive with shape (R,).
    """

    directions: np.ndarray
    noise: np.ndarray


@dataclass(frozen=True, eq=False)
class Kernel:
    """R references in d columns, each with its own squared distance q.

    With u = (x - references[r]) * scales, q is |factors[r] @ u|^2, or, where `isotropic` is given,
    isotropic[r] * |u|^2 - |factors[r] @ u|^2. A column whose scale is 0 is ignored.
    """

    references: np.ndarray  # (R, d)
    scales: np.ndarray  # (d,)
    factors: np.ndarray  # (R, k, d); the trailing zeros of triangular ones cost nothing
    isotropic: np.ndarray | None = None  # (R,)
    bands: tuple[Band, ...] = (Band(),)
    packed: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # the compiled layouts

    def __len__(self) -> int:
        return len(self.references)

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiled layouts depend on the processor, so they do not travel.
        return Kernel, (self.references, self.scales, self.factors, self.isotropic, self.bands)

    def with_bands(self, *bands: Band) -> Kernel:
        return replace(self, bands=bands)

    def band_table(self) -> np.ndarray:
        """Sharpness, offset and the normalised flag, with shape (3, bands, R)."""
        parts = zip(*self.bands, strict=True)
        return np.array([[np.broadcast_to(value, len(self)) for value in part] for part in parts], float)

    def log_volumes(self) -> np.ndarray:
        """log det S_r, in scaled columns, for covariances of full rank."""
        gram = self.factors @ self.factors.mT
        if self.isotropic is None:
            return -np.linalg.slogdet(gram)[1]
        remaining = np.eye(gram.shape[1]) - gram / self.isotropic[:, None, None]
        return -len(self.scales) * np.log(self.isotropic) - np.linalg.slogdet(remaining)[1]

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {"references": self.references, "scales": self.scales, "factors": self.factors}
        arrays["bands"] = self.band_table()
        return arrays if self.isotropic is None else arrays | {"isotropic": self.isotropic}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Kernel:
        """Compiled loops trust the shapes, so those from a file are checked."""
        (count, width), rank = arrays["references"].shape, arrays["factors"].shape[1]
        shapes = {"references": (count, width), "scales": (width,), "factors": (count, rank, width)}
        shapes |= {"isotropic": (count,), "bands": (3, arrays["bands"].shape[1], count)}
        for name, array in arrays.items():
            if array.shape != shapes[name] or not count * width or not np.isfinite(array).all():
                raise InputError(f"The kernel's {name} are not finite numbers of shape {shapes[name]}.")
        bands = tuple(Band(s, o, bool(n[0])) for s, o, n in zip(*arrays["bands"], strict=True))
        return cls(arrays["references"], arrays["scales"], arrays["factors"], arrays.get("isotropic"), bands)

    @classmethod
    def spherical(cls, references: np.ndarray, scales: np.ndarray) -> Kernel:
        """The kernel whose q is the squared Euclidean distance in scaled columns."""
        count, width = references.shape
        return cls(references, scales, np.empty((count, 0, width)), np.ones(count))

    @classmethod
    def from_scaled(
        cls, references: np.ndarray, scales: np.ndarray, covariances: np.ndarray | LowRankCovariances
    ) -> Kernel:
        """The kernel for valid covariances of the scaled columns."""
        if not isinstance(covariances, LowRankCovariances):
            return cls(references, scales, inverse_root(covariances))
        directions, noise = covariances.directions, covariances.noise[:, None, None]
        core = directions @ directions.mT + noise * np.eye(directions.shape[1])
        factors = inverse_root(core) @ directions / np.sqrt(noise)  # Woodbury's identity
        return cls(references, scales, factors, 1 / covariances.noise)

    @classmethod
    def from_covariances(cls, references: ArrayLike, covariances: ArrayLike | LowRankCovariances) -> Kernel:
        """The kernel for a user's references and covariances, checked."""
        references = _finite(references, "references")
        references = references[:, None] if references.ndim == 1 else references
        if references.ndim != 2 or references.size == 0:
            raise InputError(f"references must have shape (R, d), not {references.shape}.")
        count, width = references.shape
        if isinstance(covariances, LowRankCovariances):
            directions, noise = (_finite(part, "covariances") for part in covariances)
            if directions.ndim != 3 or directions.shape[::2] != (count, width) or noise.shape != (count,):
                raise InputError(f"covariances needs directions ({count}, k, {width}) and noise ({count},).")
            if (noise <= 0).any():
                raise InputError(f"The noise of covariance {np.argmin(noise)} is not positive.")
            scale = noise.mean() ** -0.5
            scaled = LowRankCovariances(directions * scale, noise * scale**2)
            return cls.from_scaled(references, np.full(width, scale), scaled)
        full = _positive_definite(_finite(covariances, "covariances"), count, width)
        scales = np.einsum("rii->ri", full).mean(axis=0) ** -0.5
        return cls.from_scaled(references, scales, full * np.outer(scales, scales))


def _finite(values: ArrayLike, name: str) -> np.ndarray:
    array = np.array(values, dtype=np.float64)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name} has NaN or an infinite value at index {index}.")
    return array


def _positive_definite(covariances: np.ndarray, count: int, width: int) -> np.ndarray:
    if width == 1 and covariances.size == count:
        covariances = covariances.reshape(count, 1, 1)
    if covariances.shape != (count, width, width):
        raise InputError(f"covariances must have shape {(count, width, width)}, not {covariances.shape}.")
    spreads = np.sqrt(np.abs(np.einsum("rii->ri", covariances)))
    slack = 1e-5 * spreads[:, :, None] * spreads[:, None, :]
    if (uneven := (np.abs(covariances - covariances.mT) > slack).any(axis=(1, 2))).any():
        raise InputError(f"Covariance {uneven.argmax()} is not symmetric.")
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        worst = np.linalg.eigvalsh(covariances)[:, 0].argmin()
        raise InputError(f"Covariance {worst} is not positive definite.") from None
    return covariances
