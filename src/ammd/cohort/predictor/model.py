"""A trained predictor of clouds, and its state as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from ammd.cohort.embedding.arrays import Arrays, prefixed, under
from ammd.cohort.embedding.kernel import CohortKernel
from ammd.cohort.embedding.means import Cache, Embeddings, noise_squares, squared_distances
from ammd.cohort.embedding.passes import Progress
from ammd.cohort.embedding.sampling import Sampling
from ammd.cohort.network import Spacing
from ammd.cohort.predictor.format1 import FormatOneScorer
from ammd.cohort.predictor.outcome import OutcomeKind
from ammd.cohort.predictor.prediction import Prediction
from ammd.cohort.predictor.scoring import Scorer
from ammd.cohort.technical.alignment import Alignment
from ammd.data.clouds import Cloud
from ammd.errors import InputError
from ammd.kernel.definition import Kernel
from ammd.parallel import single_threaded_blas


@dataclass(frozen=True, eq=False, repr=False)
class CohortModel:
    """All that is needed to predict a new cloud's group, outcome or risk."""

    kind: OutcomeKind
    classes: tuple[Any, ...]  # empty unless it predicts groups
    region_names: tuple[str, ...]
    usual_shares: np.ndarray  # (classes or 1, regions)
    cohort_kernel: CohortKernel
    scorer: Scorer | FormatOneScorer
    training: Embeddings
    spacing: Spacing  # of the training samples
    alignment: Alignment | None = None  # of the training samples' batches

    @property
    def markers(self) -> tuple[str, ...]:
        return self.cohort_kernel.markers

    def __repr__(self) -> str:
        return f"CohortModel({self.classes or self.kind}, from {len(self.training.means)} samples)"

    @single_threaded_blas()
    def predict(
        self,
        clouds: Any,
        *,
        batch: str | None = None,
        progress: Progress | None = None,
        cache: Cache = None,
        device: str | None = None,
    ) -> Prediction:
        """Score a list or dict of clouds. Each one's result does not depend on the others.

        If the study's batches were aligned, so are these clouds: as those of `batch`, or by default of the
        batch that fits each best. A new name for `batch` aligns them together, as one new batch.
        """
        clouds, weights = self._prepared(clouds, batch, progress), self.cohort_kernel.weights
        reading = self.scorer.read(self.cohort_kernel, clouds, progress, cache, device)
        squares = squared_distances(weights, reading.embeddings, self.training)
        novelty = self.spacing.remoteness(squares, noise_squares(weights, reading.embeddings))
        usual = pd.DataFrame(self.usual_shares, list(self.classes or ["training"]), list(self.region_names))
        names = [cloud.name for cloud in clouds]
        return Prediction(self.kind, names, reading, usual, novelty, novelty > self.spacing.limit)

    def _prepared(self, given: Any, batch: str | None, progress: Progress | None) -> list[Cloud]:
        if self.alignment is None:
            if batch is not None:
                raise InputError(
                    f"The batch {batch!r} cannot be aligned, since the study aligned no batches."
                )
            return self.cohort_kernel.match_all(given)
        clouds = self.cohort_kernel.match_all(given)
        return self.alignment.align(clouds, None if batch is None else str(batch), progress=progress)

    def to_state(self) -> tuple[dict[str, Any], Arrays]:
        """A header that JSON can hold, and named arrays of numbers."""
        kernel = self.cohort_kernel
        if kernel.features:
            raise InputError(
                "A model with a feature map cannot be saved, because a model file holds no code."
            )
        header: dict[str, Any] = {
            "classes": list(self.classes),
            "regions": list(self.region_names),
            "columns": None if kernel.columns is None else list(kernel.columns),
            "spacing": self.spacing._asdict(),
        }
        if isinstance(self.scorer, FormatOneScorer):
            header["floor"] = self.scorer.floor
        else:
            header |= {"kind": self.kind, "sampling": kernel.sampling}
        return header, {
            **prefixed("kernel", kernel.kernel.to_arrays()),
            **prefixed("training", {"means": self.training.means, "noise": self.training.noise}),
            **self.scorer.to_arrays(),
            **prefixed("alignment", {} if self.alignment is None else self.alignment.to_arrays()),
            "weights": kernel.weights,
            "usual_shares": self.usual_shares,
        }

    @classmethod
    def from_state(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> CohortModel:
        """The model that `to_state` described, in this release or an earlier one."""
        try:
            with np.errstate(all="ignore"):
                model = cls._restored(header, dict(arrays))
                model._try_out()
        except (ValueError, LookupError, TypeError, ArithmeticError, AttributeError) as error:
            raise InputError(f"The model's parts do not fit together: {error}") from None
        return model

    @classmethod
    def _restored(cls, header: Mapping[str, Any], arrays: Arrays) -> CohortModel:
        kernel = Kernel.from_arrays(under("kernel", arrays))
        scorer: Scorer | FormatOneScorer
        if "kind" in header:
            kind, sampling = header["kind"], Sampling.checked(*header["sampling"])
            scorer = Scorer.from_arrays(arrays, kernel)
        else:
            kind, sampling = "groups", None
            scorer = FormatOneScorer(float(header["floor"]), arrays["regions"], **under("rule", arrays))
        if kind not in get_args(OutcomeKind):
            raise ValueError(f"it predicts {kind!r}")
        columns = None if header["columns"] is None else tuple(header["columns"])
        return cls(
            kind,
            tuple(header["classes"]),
            tuple(header["regions"]),
            arrays["usual_shares"],
            CohortKernel(kernel, arrays["weights"], columns, sampling),
            scorer,
            Embeddings(**under("training", arrays), matched_means=arrays["training_means"]),
            Spacing(**header["spacing"]),
            Alignment.from_arrays(aligned) if (aligned := under("alignment", arrays)) else None,
        )

    def _try_out(self) -> None:
        """Predict once, which uses every array and so checks that their shapes agree."""
        kernel = self.cohort_kernel
        cloud = pd.DataFrame(kernel.kernel.references, columns=kernel.columns and list(kernel.columns))
        prediction = self.predict([cloud])
        answer = prediction.values if prediction.probabilities is None else prediction.probabilities
        if not all(np.isfinite(np.asarray(part)).all() for part in (answer, prediction.novelty)):
            raise ValueError("its predictions are not numbers")
