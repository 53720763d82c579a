import json
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytest

from ammd.data.kinds import Kind
from ammd.data.state import allowed_classes, from_state, to_state


class Inner(NamedTuple):
    values: np.ndarray
    kind: Kind


@dataclass(frozen=True)
class Outer:
    parts: dict[int, tuple[Inner, ...] | None]
    others: list[float]
    cache: dict = field(default_factory=dict, init=False)


@dataclass(frozen=True)
class Stranger:
    value: int


CLASSES = allowed_classes([Outer])


def test_classes_are_found_from_annotations():
    assert set(CLASSES) == {"Outer", "Inner", "Kind"}


def test_a_round_trip_through_json_keeps_types():
    value = Outer(
        {3: (Inner(np.arange(3, dtype=np.uint8), Kind.TIME),), 4: None}, [0.1, -np.inf, np.float32(2)]
    )
    value.cache["dropped"] = object()
    state, arrays = to_state(value, CLASSES)
    back = from_state(json.loads(json.dumps(state, allow_nan=False)), arrays, CLASSES)
    [inner] = back.parts[3]
    assert (inner.values.dtype, inner.values.tolist(), inner.kind) == (np.uint8, [0, 1, 2], Kind.TIME)
    assert (back.parts[4], back.others, back.cache) == (None, value.others, {})
    assert type(back.others[2]) is np.float32


@pytest.mark.parametrize("value", [Stranger(1), print, np.array([None]), {1}])
def test_anything_else_is_not_written(value):
    with pytest.raises(TypeError, match="cannot be saved"):
        to_state([value], CLASSES)


@pytest.mark.parametrize(
    "state",
    [
        {"class": "Stranger", "fields": {"value": 1}},
        {"class": "Outer", "fields": {"parts": None}},
        {"class": "Outer", "value": 1},
        {"array": "absent"},
        [1],
    ],
)
def test_anything_else_is_not_read(state):
    with pytest.raises((KeyError, TypeError, ValueError)):
        from_state(state, {}, CLASSES)
