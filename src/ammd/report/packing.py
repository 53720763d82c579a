"""A page's data in the form that its scripts read."""

import base64
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

Json = Any  # whatever `plain` takes: mappings, records, sequences, arrays and scalars, nested at will

TOP_STEP = 255


def packed(values: np.ndarray) -> dict[str, str]:
    """Many small whole numbers, which scripts/page/data.js unpacks."""
    dtype = np.dtype("<u1" if values.max(initial=0) <= TOP_STEP else "<u2")
    return {"type": dtype.name, "base64": base64.b64encode(values.astype(dtype).tobytes()).decode()}


def packed_bits(holds: np.ndarray) -> dict[str, str]:
    return packed(np.packbits(holds))


def plain(value: Json) -> Json:
    """As strict JSON. Records become objects, and a number that is not finite becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, float):
        return float(f"{value:.12g}") if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if is_dataclass(value) or hasattr(value, "_fields"):
        return plain(record(value))
    return [plain(item) for item in value]


def record(value: Any) -> dict[str, Json]:
    """The fields of a dataclass or a named tuple, named as in JavaScript."""
    names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
    return {_camel_case(name): getattr(value, name) for name in names}


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
