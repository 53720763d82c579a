"""Training the predictor on a cohort, and cross-validating it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from ammd.cohort.design.labels import Labels
from ammd.cohort.embedding.kernel import EmbeddedCohort
from ammd.cohort.embedding.means import noise_squares
from ammd.cohort.embedding.tree import Tree
from ammd.cohort.network import Spacing
from ammd.cohort.predictor.features import Features
from ammd.cohort.predictor.learning import Inputs, learn
from ammd.cohort.predictor.model import CohortModel
from ammd.cohort.predictor.outcome import Outcome
from ammd.cohort.predictor.profiles import Profiler
from ammd.cohort.predictor.scoring import LinearScores, Scorer
from ammd.cohort.predictor.validation import Validation, splits_by_batch, splits_by_subject, validate
from ammd.cohort.technical.alignment import AlignedBatches
from ammd.geometry.gates.rules import GateSet

_MOST_AXES = 512  # with more samples, the features are projected on the span of this many


class Trainer:
    """The features of the tested samples, worked out once for all the fits."""

    def __init__(self, embedded: EmbeddedCohort, tree: Tree, labels: Labels) -> None:
        self.embedded, self.labels = embedded, labels
        self.outcome, tested = Outcome.of(labels), labels.tested
        self.embeddings = embedded.embeddings.only(tested)
        self.features, self.broad, log_shares = Features.fit_transform(
            Profiler.fit(embedded.kernel, tree, embedded.pool.points, len(self.outcome)),
            list(compress(embedded.pool.first_cells, tested)),
            self.embeddings,
            embedded.counts[tested],
            self.outcome,
        )
        # A place averages its references' log shares, with more weight on the larger and so less noisy.
        windows = tree.windows * np.exp(log_shares.mean(axis=0) / 2)
        self.windows = windows / np.linalg.norm(windows, axis=1, keepdims=True)
        self.places = log_shares @ self.windows.T

    @classmethod
    def of(cls, embedded: EmbeddedCohort, tree: Tree, labels: Labels) -> Trainer | None:
        """None where there is nothing to predict: with no outcome, or where an interaction is tested."""
        return None if labels.groups is None or labels.modifiers else cls(embedded, tree, labels)

    def by_subject(self, case: int, rng: np.random.Generator) -> Validation | None:
        return validate(self._scores, self.outcome, splits_by_subject(self.outcome, rng), self.labels, case)

    def by_batch(self, case: int) -> Validation | None:
        if self.labels.batches is None:
            return None
        splits = splits_by_batch(self.outcome, self.labels.batches[self.labels.tested])
        return validate(self._scores, self.outcome, splits, self.labels, case)

    def model(
        self,
        regions: GateSet,
        names: Sequence[str],
        shares: np.ndarray,
        aligned: AlignedBatches | None = None,
    ) -> CohortModel:
        """Trained on all the tested samples. `shares` has a row for every sample, and a column a region."""
        (_, anchors, turn), shares = self._axes, shares[self.labels.tested]
        learned, kernel = learn(self._inputs, self.outcome), self.embedded.cohort_kernel
        slopes = anchors.T @ (turn @ learned.slopes.broad).astype(np.float32)
        slopes[self.features.embedding] += learned.slopes.embedding
        slopes[self.features.marginal] += learned.slopes.marginal
        scores = LinearScores(slopes, self.windows.T @ learned.slopes.places, learned.intercepts)
        groups = self.outcome.values if self.labels.levels else np.zeros(len(shares))
        noise = noise_squares(kernel.weights, self.embeddings)
        return CohortModel(
            self.outcome.kind,
            self.labels.levels,
            tuple(names),
            pd.DataFrame(shares).groupby(groups).median().to_numpy(float),
            kernel,
            Scorer.explained_by(self.features, scores, regions, shares, learned(self._inputs)),
            self.embeddings,
            Spacing.of(kernel.distances(self.embeddings), noise, self.outcome.subjects)[0],
            None if aligned is None else aligned.maps,
        )

    @cached_property
    def _axes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each sample's coordinates on orthonormal axes, which are `anchors.T @ turn`.

        Ridge regression on these equals that on the features, of which there are far more than samples.
        """
        rows = np.linspace(0, len(self.broad) - 1, min(len(self.broad), _MOST_AXES)).round().astype(int)
        anchors = self.broad if len(rows) == len(self.broad) else self.broad[rows]  # then BLAS does half
        products = (self.broad @ anchors.T).astype(float)
        squares, vectors = np.linalg.eigh(products[rows])
        turn = vectors / np.sqrt(np.maximum(squares, 1e-5 * squares[-1]) + 1e-12)
        return products @ turn, anchors, turn

    @cached_property
    def _inputs(self) -> Inputs:
        embedding = self.broad[:, self.features.embedding].astype(float)
        return Inputs(self._axes[0], embedding, self.broad[:, self.features.marginal].copy(), self.places)

    def _scores(self, train: np.ndarray) -> np.ndarray:
        return learn(Inputs(*(x[train] for x in self._inputs)), self.outcome.only(train))(self._inputs)
