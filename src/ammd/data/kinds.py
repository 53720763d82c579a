"""The one place that decides what a column of a table or a sample sheet holds."""

import hashlib
from enum import StrEnum


class Kind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    TIME = "time"
    IDENTIFIER = "identifier"
    MISSING = "missing"  # no value at all


def level_code(level: str) -> float:
    """The number that stands for a category's level in a cloud.

    It depends on the text alone, so every file, chunk and saved baseline agrees without being compared.
    Its 48 bits fit a float64 exactly.
    """
    return float(int.from_bytes(hashlib.blake2b(level.encode(), digest_size=6).digest()))
