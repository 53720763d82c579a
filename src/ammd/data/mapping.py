"""A user's function of rows, applied to clouds a chunk at a time."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ammd.data.clouds import ArrayCloud, Cloud, Columns, as_cloud, rows_per_chunk
from ammd.data.frames import Layout
from ammd.errors import InputError
from ammd.words import counted, joined

_OUTPUTS = ("transform", "decision_function", "predict_proba", "predict")
_CHUNK_ROWS = 4096  # a network's hidden layers may be far wider than its rows
_PROBE_ROWS = 16
_KEPT_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A function of rows, which gets DataFrames if the samples' columns have names, and else arrays."""

    function: Callable[[Any], Any]
    inputs: Layout
    columns: Columns = ()
    note: str = ""  # for the result: how it was fitted

    @classmethod
    def of(cls, function: Any, clouds: Sequence[Cloud], note: str = "") -> "FeatureMap":
        """Wrap a callable or a fitted estimator, and try it on a few rows of the first cloud."""
        bare, cloud = cls(as_function(function), Layout.of(clouds), note=note), clouds[0]
        rows = next(cloud.chunks())[:_PROBE_ROWS]
        together = bare._output(rows, cloud.name)
        values, part = together.to_array(), bare(rows[: -(-len(rows) // 2)], cloud.name)
        if part.shape[1] != values.shape[1] or not np.allclose(
            part, values[: len(part)], rtol=1e-3, atol=1e-3 * np.abs(values).max()
        ):
            raise InputError(
                "The function gives a row other values when it comes with other rows, or a second time. "
                "It is applied in chunks, so it must treat each row on its own, without randomness."
            )
        return replace(bare, columns=together.columns or _output_names(function, together.n_columns))

    def __call__(self, rows: np.ndarray, name: str = "the samples") -> np.ndarray:
        step = min(_CHUNK_ROWS, rows_per_chunk(max(self.inputs.n_columns, len(self.columns))))
        parts = [self._output(rows[at : at + step], name).to_array() for at in range(0, len(rows), step)]
        return np.concatenate(parts) if parts else np.empty((0, len(self.columns)))

    def apply(self, rows: Any) -> Cloud:
        """The features of a cloud or an array, worked out as they are read."""
        return _Mapped(self.inputs.match(rows, "points"), self)

    def _output(self, rows: np.ndarray, name: str) -> Cloud:
        values = self.function(self.inputs.restore(rows))
        if len(getattr(values, "shape", ())) > 2:
            values = np.reshape(values, (len(values), -1))
        output = as_cloud(values, f"The function's output for a chunk of {name}")
        if output.n_rows != len(rows) or output.n_columns != (len(self.columns) or output.n_columns):
            raise InputError(
                f"The function turned {counted(len(rows), 'row')} of {name} into {output.n_rows:,} of "
                f"{counted(output.n_columns, 'column')}. It must give one row, of one length, for each row."
            )
        return output


class _Mapped(Cloud):
    def __init__(self, source: Cloud, mapping: FeatureMap) -> None:
        self.source, self.mapping, self.name = source, mapping, source.name
        self.columns, self.n_columns, self.n_rows = mapping.columns, len(mapping.columns), source.n_rows

    def chunks(self) -> Iterator[np.ndarray]:
        step = rows_per_chunk(self.n_columns)
        for chunk in self.source.chunks():
            for start in range(0, len(chunk), step):
                yield self.mapping(chunk[start : start + step], self.name)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.mapping(self.source.take(rows), self.name)


def held_if_small(clouds: Sequence[Cloud]) -> list[Cloud]:
    """A test reads its rows three times, and a network should not run three times if that can be helped."""
    if sum(cloud.n_rows * cloud.n_columns for cloud in clouds) > _KEPT_VALUES:
        return list(clouds)
    return [ArrayCloud(cloud.to_array(), cloud.name, cloud.columns) for cloud in clouds]


def as_function(thing: Any) -> Callable[[Any], Any]:
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].nn.Module):
        return _Network(copy.deepcopy(thing).eval())
    function = next((getattr(thing, name) for name in _OUTPUTS if hasattr(thing, name)), thing)
    if not callable(function) or isinstance(thing, type):
        raise InputError(
            "Expected a function of rows, a PyTorch module, or an estimator with one of "
            f"{joined(_OUTPUTS)}, but got {thing!r:.80}."
        )
    return function


@dataclass(frozen=True)
class _Network:
    module: Any

    def __call__(self, rows: Any) -> np.ndarray:
        import torch

        like = next(self.module.parameters(), torch.empty(0))
        with torch.no_grad():
            return self.module(torch.tensor(np.asarray(rows, np.float64)).to(like)).cpu().double().numpy()


def _output_names(function: Any, count: int) -> Columns:
    try:
        names = tuple(map(str, function.get_feature_names_out()))
    except AttributeError:  # pipelines have the method even where their steps lack it
        names = ()
    return names if len(set(names)) == count else tuple(f"feature {index}" for index in range(count))
