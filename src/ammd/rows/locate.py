"""Where samples differ: the witness, the references and the columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ammd.data.clouds import Columns, as_cloud, match_columns
from ammd.parallel import single_threaded_blas
from ammd.rows.adaptive import Survey
from ammd.rows.blocks import Units
from ammd.rows.families.base import inverse_spreads
from ammd.rows.families.columns import SHAPES
from ammd.rows.families.pairs import PairView
from ammd.rows.result import Differences
from ammd.rows.scores import TIE_TOLERANCE, Score, energies
from ammd.stats.permutation import Relabellings, adjusted_pvalues
from ammd.words import ALPHA

_WITNESS_VALUES = 1 << 21  # features held at a time
_MOST_RELABELLINGS = 10_000  # every feature's energy is held for each of these
_MOST_ENERGIES = 20_000_000
_SCRAMBLED_ROWS = 3000
_COLUMNS, _WHOLE = 1, 2  # positions in `Views.all`


def local_pvalues(units: Units, centred: np.ndarray, relabellings: Relabellings) -> np.ndarray:
    """Family-wise p-values for each place in (units, kinds, places): that any of its features differs."""
    flat = centred.reshape(len(centred), -1)
    features = (flat * inverse_spreads(flat[: units.n_blocks])).astype(np.float32)
    contrasts = units.contrasts.astype(np.float32)

    def strongest(orders: np.ndarray) -> np.ndarray:
        table = energies(features, contrasts.take(orders, axis=1))
        return table.reshape(*centred.shape[1:], -1).max(axis=0).T

    most = np.clip(_MOST_ENERGIES // centred.shape[2], 1000, _MOST_RELABELLINGS)
    return adjusted_pvalues(relabellings.at_most(most).evaluate(strongest), tolerance=TIE_TOLERANCE)


def column_evidence(survey: Survey, relabellings: Relabellings) -> tuple[np.ndarray, np.ndarray]:
    """Each column's share of the difference, and its family-wise p-value."""
    units, columns = survey.units, survey.centred[_COLUMNS]
    freedom = len(units.rows) - 1

    def observed(centred: np.ndarray) -> np.ndarray:
        features = centred * inverse_spreads(centred[: units.n_blocks])
        return energies(features, units.contrasts[:, None])[:, 0]

    own = columns.reshape(len(columns), -1, survey.views.references.shape[1])[:, :2]
    strengths = observed(own.reshape(len(own), -1)).reshape(2, -1)
    shares = np.maximum(strengths - freedom, 0).sum(axis=0) + 1e-3 * strengths.sum(axis=0)
    pairs, products = _products(survey)
    # A changed correlation counts for both of its columns, once it is beyond what chance gives.
    beyond = np.maximum(observed(products) - freedom - 2 * np.log(max(len(pairs), 1)), 0)
    np.add.at(shares, pairs, (beyond * (pairs[:, 0] != pairs[:, 1]) / 2)[:, None])
    return shares / max(shares.sum(), 1e-300), local_pvalues(units, own, relabellings)


def _products(survey: Survey) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of columns whose products were summed, and those centred sums."""
    views, varying = survey.views, survey.views.coordinates.varying
    if isinstance(last := views.all[-1], PairView):
        return last.pairs, survey.centred[-1]
    count, whole = views.whole.n_products * (views.coordinates.axes is None), survey.centred[_WHOLE]
    pairs = np.column_stack(np.tril_indices(len(varying) if count else 0))[:count]
    return varying[pairs], whole[:, whole.shape[1] - count :]


class _Term(NamedTuple):
    view: int
    features: np.ndarray
    coefficients: np.ndarray  # (features, outputs)
    centre: np.ndarray  # the pooled mean of the view's sums


@dataclass(frozen=True, eq=False)
class Findings:
    """What the adaptive test found. `evidence` has one value for each of the battery's scores."""

    survey: Survey
    relabellings: Relabellings
    evidence: np.ndarray
    columns: Columns | None
    examples: Sequence[np.ndarray]  # a bounded part of each sample

    @single_threaded_blas()
    def __call__(self) -> Differences:
        survey, (_, bands, count) = self.survey, self.survey.affinities.shape
        pvalues = local_pvalues(survey.units, survey.centred[0].reshape(-1, bands, count), self.relabellings)
        means = survey.affinities[:, self.evidence[:bands].argmax()]
        shares, column_pvalues = column_evidence(survey, self.relabellings)
        if self._is_local and (reliance := self._reliance()).any():
            shares = (shares + reliance) / 2 if column_pvalues.min() <= ALPHA else reliance
        return Differences(survey.views.references, means, pvalues, shares, column_pvalues, self.witness)

    @property
    def _is_local(self) -> bool:
        """Whether the best score may be one that no column's centre, spread or correlations explain."""
        views, (view, score) = self.survey.views, self._scores[int(self.evidence.argmax())]
        is_moment = score.scale != SHAPES if view == _COLUMNS else view == _WHOLE
        return views.coordinates.axes is None and len(views.coordinates.varying) > 1 and not is_moment

    def _reliance(self) -> np.ndarray:
        """Each column's share of what the witness loses when the columns are scrambled one at a time."""
        parts = [rows[: _SCRAMBLED_ROWS // len(self.examples)] for rows in self.examples]
        points, owners = np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))
        members = owners[:, None] == np.arange(len(parts))
        contrasts = members / members.sum(axis=0) - 1 / len(points)

        def separation(rows: np.ndarray) -> float:
            values = self.witness(rows).reshape(len(rows), -1)
            return float((values * contrasts[:, : values.shape[1]]).sum())

        whole, losses = separation(points), np.zeros(points.shape[1])
        order = np.random.default_rng(0).permutation(len(points))
        for column in self.survey.views.coordinates.varying:
            scrambled = points.copy()
            scrambled[:, column] = points[order, column]
            losses[column] = max(whole - separation(scrambled), 0) ** 2
        return losses / max(losses.sum(), 1e-300)

    @single_threaded_blas()
    def witness(self, points: ArrayLike) -> np.ndarray:
        """A regression of the sample on the best band's affinities, and on the best score's features."""
        views, width = self.survey.views, self.survey.views.references.shape[1]
        cloud = match_columns(as_cloud(points, "points"), self.columns, width, "the samples")
        step, parts = max(1, _WITNESS_VALUES // sum(part.shape[1] for part in self.survey.centred)), []
        for chunk in cloud.chunks():
            for start in range(0, len(chunk), step):
                placed = views.coordinates.place(chunk[start : start + step])
                rows, total = np.arange(len(placed.local)), 0.0
                for view, features, coefficients, centre in self._terms:
                    values = views.all[view].sums(placed, rows, len(rows)) - centre
                    total = total + self.survey.readings[view].whiten(values)[:, features] @ coefficients
                parts.append(total)
        values = np.concatenate(parts)
        return values[:, 0] if values.shape[1] == 1 else values

    @cached_property
    def _scores(self) -> list[tuple[int, Score]]:
        """Each score, after the position of its view."""
        return [(view, score) for view, part in enumerate(self.survey.readings) for score in part.scores]

    @cached_property
    def _terms(self) -> list[_Term]:
        bands = self.survey.affinities.shape[1]
        chosen = sorted({int(self.evidence[:bands].argmax()), int(self.evidence.argmax())})
        return [self._term(*self._scores[index], 1 / len(chosen)) for index in chosen]

    def _term(self, view: int, score: Score, weight: float) -> _Term:
        units, means = self.survey.units, self.survey.means[view]
        whiten = self.survey.readings[view].whiten
        coefficients = whiten(units.departures(means))[:, score.features]
        if score.chance is not None:
            table = energies(whiten(self.survey.centred[view]), units.contrasts[:, None])
            coefficients *= (1 + np.tanh(score.log_odds(table, len(units.contrasts)) / 2)) / 2
        coefficients = weight * coefficients.reshape(len(coefficients), -1).T
        return _Term(view, score.features.ravel(), coefficients, units.rows @ means / units.rows.sum())
