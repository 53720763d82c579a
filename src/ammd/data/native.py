"""Other libraries' tables and tensors. Nothing here imports a library that the input did not come from."""

from __future__ import annotations

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ammd.errors import InputError

if TYPE_CHECKING:
    import narwhals as nw


def is_frame(sample: object) -> bool:
    # Asked of the type, because a lazy frame works out its columns when it is asked itself.
    return hasattr(type(sample), "columns") or hasattr(type(sample), "collect_schema")


def as_frame(sample: Any, name: str) -> nw.DataFrame[Any]:
    """A table of pandas, Polars, Arrow or any other library that Narwhals knows. A lazy one is collected."""
    import narwhals as nw

    if hasattr(sample, "iloc"):
        if repeated := [column for column, count in Counter(sample.columns).items() if count > 1]:
            raise InputError(f"{name} has several columns named {', '.join(map(repr, repeated))}.")
    elif hasattr(sample, "to_struct_array") and not hasattr(sample, "to_batches"):
        sample = sys.modules["pyarrow"].table(sample)  # a RecordBatch
    try:
        frame = nw.from_native(sample)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None
    return frame.collect() if isinstance(frame, nw.LazyFrame) else frame


def as_matrix(sample: Any) -> np.ndarray | None:
    """A pandas frame whose columns are all of one type of number, as an array. That is seldom a copy."""
    if not hasattr(sample, "iloc") or not sample.columns.is_unique or len(dtypes := set(sample.dtypes)) != 1:
        return None
    (dtype,) = dtypes
    return sample.to_numpy() if isinstance(dtype, np.dtype) and dtype.kind in "iuf" else None


def without_torch(sample: Any) -> Any:
    """A tensor as a NumPy array, wherever it lies and whether or not it has gradients."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(sample, torch.Tensor):
        return sample
    sample = sample.detach().cpu().to_dense()
    return (sample.float() if sample.dtype == torch.bfloat16 else sample).numpy()
