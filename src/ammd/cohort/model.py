"""A trained classifier of clouds, and its state as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ammd.cohort.embedding import Cache, Embeddings, noise_squares, squared_distances
from ammd.cohort.fitting import SHARES
from ammd.cohort.format1 import embed_in_blocks
from ammd.cohort.kernel import CohortKernel
from ammd.cohort.learning import Rule, features, softmax
from ammd.cohort.network import Spacing
from ammd.cohort.passes import Progress
from ammd.cohort.results import Prediction
from ammd.errors import InputError
from ammd.kernel.definition import Kernel
from ammd.parallel import single_threaded_blas


@dataclass(frozen=True, eq=False)
class CohortModel:
    """All that is needed to score a new cloud."""

    classes: tuple[Any, ...]
    region_names: tuple[str, ...]
    regions: np.ndarray  # (regions, R)
    usual_shares: np.ndarray  # (classes, regions)
    atlas: CohortKernel
    rule: Rule
    floor: float  # of the features
    training: Embeddings
    spacing: Spacing  # of the training samples

    @property
    def markers(self) -> tuple[str, ...]:
        return self.atlas.markers

    @single_threaded_blas()
    def predict(
        self, clouds: Any, *, progress: Progress | None = None, cache: Cache = None, device: str | None = None
    ) -> Prediction:
        """Score a list or dict of clouds. Each one's result does not depend on the others."""
        clouds = self.atlas.match_all(clouds)
        embeddings = embed_in_blocks(self.atlas.kernel, clouds, progress, cache, device)
        values, rule = features(embeddings, self.floor), self.rule
        scores = rule.scores(values)
        second, best = np.argsort(scores, axis=1, kind="stable")[:, -2:].T
        parts = np.einsum(
            "kbr,brk->kr", values - rule.centre, rule.slopes[..., best] - rule.slopes[..., second]
        )
        squares = squared_distances(self.atlas.weights, embeddings, self.training)
        novelty = self.spacing.remoteness(squares, noise_squares(self.atlas.weights, embeddings))
        names = pd.Index([cloud.name for cloud in clouds], name="sample")
        return Prediction(
            pd.Index(self.classes).to_numpy()[best],
            pd.DataFrame(softmax(scores), names, list(self.classes)),
            pd.DataFrame(parts @ self.regions.T, names, list(self.region_names)),
            pd.DataFrame(embeddings.means[:, SHARES] @ self.regions.T, names, list(self.region_names)),
            pd.DataFrame(self.usual_shares, list(self.classes), list(self.region_names)),
            novelty,
            novelty > self.spacing.limit,
        )

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A header that JSON can hold, and named arrays of numbers."""
        if self.atlas.features:
            raise InputError(
                "A model with a feature map cannot be saved, because a model file holds no code."
            )
        header = {
            "classes": list(self.classes),
            "regions": list(self.region_names),
            "columns": self.atlas.columns and list(self.atlas.columns),
            "floor": self.floor,
            "spacing": self.spacing._asdict(),
        }
        groups = {
            "kernel": self.atlas.kernel.to_arrays(),
            "rule": self.rule._asdict(),
            "training": {"means": self.training.means, "noise": self.training.noise},
        }
        arrays = {f"{group}_{name}": v for group, named in groups.items() for name, v in named.items()}
        arrays |= {"weights": self.atlas.weights, "regions": self.regions, "usual_shares": self.usual_shares}
        return header, arrays

    @classmethod
    def from_state(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> CohortModel:
        def group(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): v for name, v in arrays.items() if name.startswith(prefix)}

        columns = header["columns"] and tuple(header["columns"])
        atlas = CohortKernel(Kernel.from_arrays(group("kernel_")), arrays["weights"], columns, None)
        return cls(
            tuple(header["classes"]),
            tuple(header["regions"]),
            arrays["regions"],
            arrays["usual_shares"],
            atlas,
            Rule(**group("rule_")),
            float(header["floor"]),
            Embeddings(**group("training_"), matched_means=arrays["training_means"]),
            Spacing(**header["spacing"]),
        )
