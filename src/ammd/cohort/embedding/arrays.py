"""Named arrays, the form in which sums are cached and models are stored."""

from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]


def prefixed(part: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {f"{part}_{name}": array for name, array in arrays.items()}


def under(part: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Undoes `prefixed`."""
    prefix = f"{part}_"
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
