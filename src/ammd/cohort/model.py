"""A trained classifier of clouds, and its state as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ammd.cohort.atlas import Atlas
from ammd.cohort.embedding import Cache, Embeddings, embed_clouds, squared_distances
from ammd.cohort.learning import Rule, softmax
from ammd.cohort.passes import Progress
from ammd.cohort.results import Prediction
from ammd.kernel.definition import Kernel
from ammd.parallel import single_threaded_blas


def features(embeddings: Embeddings) -> np.ndarray:
    return np.sqrt(embeddings.means).reshape(len(embeddings.means), -1)


@dataclass(frozen=True, eq=False)
class CohortModel:
    """All that is needed to score a new cloud."""

    classes: tuple[Any, ...]
    region_names: tuple[str, ...]
    regions: np.ndarray  # (regions, R)
    atlas: Atlas
    rule: Rule
    training: Embeddings

    @property
    def markers(self) -> tuple[str, ...]:
        return self.atlas.markers

    @single_threaded_blas()
    def predict(self, clouds: Any, *, progress: Progress | None = None, cache: Cache = None) -> Prediction:
        """Score a list or dict of clouds. Each one's result does not depend on the others."""
        clouds = self.atlas.match_all(clouds)
        embeddings = embed_clouds(self.atlas.kernel, clouds, progress=progress, cache=cache)
        values, rule = features(embeddings), self.rule
        scores = rule.scores(values)
        second, best = np.argsort(scores, axis=1, kind="stable")[:, -2:].T
        parts = (values - rule.centre) * (rule.slopes[:, best] - rule.slopes[:, second]).T
        parts = parts.reshape(embeddings.means.shape).sum(axis=1) @ self.regions.T
        own = squared_distances(self.atlas.weights, self.training, self.training)
        np.fill_diagonal(own, np.inf)
        near = squared_distances(self.atlas.weights, embeddings, self.training).min(axis=1)
        novelty = np.sqrt(np.maximum(near, 0) / max(np.median(own.min(axis=1)), 1e-12))
        names = pd.Index([cloud.name for cloud in clouds], name="sample")
        return Prediction(
            pd.Index(self.classes).to_numpy()[best],
            pd.DataFrame(softmax(scores), names, list(self.classes)),
            pd.DataFrame(parts, names, list(self.region_names)),
            novelty,
            novelty > 3,
        )

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header that JSON can hold, and named arrays of numbers."""
        header = {"classes": list(self.classes), "regions": list(self.region_names)}
        groups = {
            "kernel": self.atlas.kernel.to_arrays(),
            "rule": self.rule._asdict(),
            "training": self.training._asdict(),
        }
        arrays = {
            f"{group}_{name}": array for group, named in groups.items() for name, array in named.items()
        }
        columns = self.atlas.columns and list(self.atlas.columns)
        return header | {"columns": columns}, arrays | {
            "weights": self.atlas.weights,
            "regions": self.regions,
        }

    @classmethod
    def from_state(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> CohortModel:
        def group(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}

        columns = header["columns"] and tuple(header["columns"])
        atlas = Atlas(Kernel.from_arrays(group("kernel_")), arrays["weights"], columns)
        return cls(
            tuple(header["classes"]),
            tuple(header["regions"]),
            arrays["regions"],
            atlas,
            Rule(**group("rule_")),
            Embeddings(**group("training_")),
        )
