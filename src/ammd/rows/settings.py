"""The options of a test of rows, checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.delays import check_rows, lags_of
from ammd.errors import InputError
from ammd.geometry.choice import References
from ammd.kernel.definition import LowRankCovariances
from ammd.stats.permutation import check_permutations

METHODS = ("adaptive", "plain", "spectral", "gaussian", "ks")
CLASSICAL = ("gaussian", "ks")


@dataclass(frozen=True, eq=False)
class Settings:
    """The options of `two_sample_test`, checked."""

    method: str = "adaptive"
    n_permutations: int = 999
    references: References = None
    covariances: ArrayLike | LowRankCovariances | None = None
    n_references: int | None = None
    bandwidth: float | None = None
    dependent: bool = False
    delays: int | Sequence[int] | None = None
    period: int | None = None
    block_length: int | None = None
    features: Any = None
    model: Any = None

    def __post_init__(self) -> None:
        check_permutations(self.n_permutations)
        if self.method not in METHODS:
            raise InputError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}.")
        if self.bandwidth is not None and self.method != "gaussian":
            raise InputError('bandwidth applies only to method="gaussian".')
        if self.has_kernel and self.method in CLASSICAL:
            raise InputError(f"references and covariances do not apply to method={self.method!r}.")
        if not isinstance(self.dependent, bool | np.bool_):
            raise InputError(f"dependent must be True or False, not {self.dependent!r}.")
        check_rows("period", self.period)
        check_rows("block_length", self.block_length)
        if self.period and self.block_length and self.block_length % self.period:
            raise InputError(f"block_length must be a multiple of the period, {self.period}.")
        if self.in_order and self.method in CLASSICAL:
            raise InputError(
                f"method={self.method!r} needs independent rows. Leave it out for a time series."
            )
        if self.model is not None and (
            self.has_kernel or self.features is not None or self.method in CLASSICAL
        ):
            raise InputError(
                "A model defines the kernel: it cannot go with features, references or a classical method."
            )

    @property
    def has_kernel(self) -> bool:
        return any(part is not None for part in (self.references, self.covariances, self.n_references))

    @property
    def lags(self) -> Sequence[int]:
        return lags_of(self.delays)

    @property
    def in_order(self) -> bool:
        return bool(self.lags or self.dependent or self.period or self.block_length)

    @property
    def uses_all_families(self) -> bool:
        return self.method == "adaptive" and not self.has_kernel and self.model is None
