"""Frozen dataclasses and named tuples of arrays, as plain JSON and named arrays, and back.

Unlike a pickle, a state can name only the classes that its reader lists, and it gives them only their fields.
"""

import dataclasses
import math
import typing
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np

Classes = Mapping[str, type]


def allowed_classes(roots: Iterable[type]) -> Classes:
    """These classes, and those that the annotations of their fields name, by name."""
    found: dict[str, type] = {}
    waiting: list[Any] = list(roots)
    while waiting:
        kind = waiting.pop()
        if typing.get_origin(kind) is not None:
            waiting += typing.get_args(kind)
        elif isinstance(kind, type) and (
            dataclasses.is_dataclass(kind) or _fields(kind) or issubclass(kind, Enum)
        ):
            if kind.__name__ not in found and not issubclass(kind, Enum):
                annotations = typing.get_type_hints(kind)
                waiting += [annotations[name] for name in _fields(kind)]
            if found.setdefault(kind.__name__, kind) is not kind:
                raise TypeError(f"Two classes that may be saved are named {kind.__name__}.")
    return found


def to_state(value: object, classes: Classes) -> tuple[Any, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}

    def stored(array: np.ndarray) -> str:
        arrays[name := f"array{len(arrays)}"] = array
        return name

    def plain(value: Any) -> Any:
        kind = type(value)
        if classes.get(kind.__name__) is kind:
            if isinstance(value, Enum):
                return {"class": kind.__name__, "value": value.value}
            return {
                "class": kind.__name__,
                "fields": {name: plain(getattr(value, name)) for name in _fields(kind)},
            }
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return {"array": stored(value)}
        if isinstance(value, np.number | np.bool_) or (kind is float and not math.isfinite(value)):
            return {"scalar": stored(np.asarray(value))}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if kind in (tuple, list):
            return {kind.__name__: [plain(item) for item in value]}
        if kind is dict:
            return {"dict": [[plain(key), plain(item)] for key, item in value.items()]}
        raise TypeError(f"A value of the type {kind.__name__} cannot be saved.")

    return plain(value), arrays


def from_state(state: Any, arrays: Mapping[str, np.ndarray], classes: Classes) -> Any:
    """A state that `to_state` did not write raises KeyError, TypeError or ValueError."""

    def built(state: Any) -> Any:
        match state:
            case {"class": str(name), "fields": dict(fields)}:
                return classes[name](**{field: built(item) for field, item in fields.items()})
            case {"class": str(name), "value": value} if issubclass(classes[name], Enum):
                return classes[name](value)
            case {"array": str(name)}:
                return arrays[name]
            case {"scalar": str(name)}:
                return arrays[name][()]
            case {"tuple": list(items)}:
                return tuple(map(built, items))
            case {"list": list(items)}:
                return list(map(built, items))
            case {"dict": list(pairs)}:
                return {built(key): built(item) for key, item in pairs}
            case None | bool() | int() | float() | str():
                return state
        raise ValueError(f"it holds an unknown kind of value, {state!r:.40}")

    return built(state)


def _fields(kind: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind) if field.init)
    return getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ()
