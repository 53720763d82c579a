"""Judging samples against a fitted baseline, in one pass over each."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import ArrayCloud, Cloud
from ammd.data.frames import Rounded
from ammd.parallel import single_threaded_blas, thread_count, thread_map
from ammd.rows.baseline.fitting import Fitted
from ammd.rows.baseline.laws import interpolate, nearest, surprises
from ammd.rows.baseline.variation import Summary
from ammd.rows.blame import shares_of_blame

_BATCH_VALUES, _BATCH_SAMPLES = 1 << 18, 256
_MOST_ROWS, _MOST_VALUES = 50_000, 1 << 22  # of a sample, that are looked at one by one
_CHECKED = 0.1  # a p-value up to this must also hold when no one row can count for much
_MEDIAN_ROWS = 64


class Sample(NamedTuple):
    cloud: Cloud
    counts: np.ndarray  # its rows in each of the baseline's strata


class Verdicts(NamedTuple):
    """A row for each sample."""

    n_rows: np.ndarray
    distances: np.ndarray
    pvalues: np.ndarray
    sizes: np.ndarray  # (samples, 3): the total variation, and its limits
    deviates: np.ndarray  # (samples, features) float32, under the null that gave the p-values
    shifts: np.ndarray  # (samples, columns), in the baseline's standard deviations


@single_threaded_blas()
def judge(fitted: Fitted, samples: Iterable[Sample], level: float = 1.0) -> Verdicts:
    """No verdict depends on another sample, and only a few samples are held at a time.

    The deviates are bulky, so they are kept only for the samples whose p-value is at most `level`.
    """
    batches, parts = _batches(samples), []
    while some := list(islice(batches, 2 * thread_count())):
        # Drawn here, each law is shared out among the threads, and not drawn by each of them.
        sizes = np.array([sample.cloud.n_rows for batch in some for sample in batch])
        for laws in fitted.by_rows.laws, (fitted.by_units or fitted.by_rows).laws:
            interpolate(laws, sizes, lambda law, near: np.zeros(len(near)))
        for part in thread_map(lambda batch: _judge_batch(fitted, batch), some):
            parts.append(part._replace(deviates=part.deviates[part.pvalues <= level]))
    return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))


class Closer(NamedTuple):
    """A closer look at one sample."""

    statistic: float
    null_distribution: np.ndarray
    scale: str
    slopes: np.ndarray  # of the witness, in the features
    middle: np.ndarray


def look_closer(fitted: Fitted, sample: Sample, verdict: Verdicts) -> Closer:
    """From the verdict on this sample alone. The witness follows the score that has the most evidence."""
    features, rows, null = fitted.features, fitted.by_rows.variation, fitted.by_units or fitted.by_rows
    law, values = nearest(null.laws, sample.cloud.n_rows), features.measure(verdict.deviates)
    statistic, others = law.fusion(values), law.tail.values
    if (units := fitted.by_units) is not None:
        statistic, others = surprises(units.laws, verdict.n_rows, values, units.widths), units.ordinary.values
    best = int(law.fusion.evidence(values[0]).argmax())
    score, positions = features.scores.scores[best], features.scores.positions[best]
    energies = features.scores.by_group(features.energies(verdict.deviates))[best]
    gaps = verdict.deviates[0] * np.sqrt(rows.pooled / sample.cloud.n_rows)
    slopes = np.zeros(len(gaps))
    slopes[positions] = (gaps * features.weights / rows.pooled)[positions] * score.differing(energies, 1)
    middle = sample.counts @ rows.means / sample.cloud.n_rows + gaps / 2
    return Closer(float(statistic[0]), others.astype(np.float64), score.name, slopes, middle)


def column_scores(fitted: Fitted, deviates: np.ndarray) -> np.ndarray:
    """Each column's share of the difference, with shape (samples, columns)."""
    scores, width = fitted.features.scores, len(fitted.sizer.variances)
    grouped = zip(scores.scores, scores.by_group(fitted.features.energies(deviates)), strict=True)
    naming = [(score, own.T.astype(np.float64)) for score, own in grouped if score.columns is not None]
    shares = [
        shares_of_blame([(score, own[sample]) for score, own in naming], 1, width)
        for sample in range(len(deviates))
    ]
    return np.reshape(shares, (-1, width))


def _batches(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    batch, values = [], 0
    for sample in samples:
        batch.append(sample)
        values += sample.cloud.n_rows * sample.cloud.n_columns
        if values >= _BATCH_VALUES or len(batch) == _BATCH_SAMPLES:
            yield batch
            batch, values = [], 0
    if batch:
        yield batch


def _judge_batch(fitted: Fitted, batch: Sequence[Sample]) -> Verdicts:
    features, variation = fitted.features, fitted.by_rows.variation
    counts = np.array([sample.counts for sample in batch])
    clouds = [Rounded(sample.cloud, fitted.single) for sample in batch]
    rows = [_some_rows(cloud) for cloud in clouds]
    # A sample whose rows are all at hand is not read again.
    whole = [
        ArrayCloud.like(cloud, own) if len(own) == cloud.n_rows else cloud
        for cloud, own in zip(clouds, rows, strict=True)
    ]
    summary = Summary(features.totals(whole) / counts.sum(axis=1, keepdims=True), counts)
    (pvalues, deviates), checked = _test(fitted, summary), Summary(summary.means.copy(), counts.astype(float))
    if len(small := np.flatnonzero(pvalues <= _CHECKED)):
        limited = _limited(fitted, [rows[index] for index in small], summary.mixes[small])
        cautious, deviates[small] = _test(fitted, limited)
        pvalues[small] = np.maximum(pvalues[small], cautious)
        checked.means[small], checked.counts[small] = limited
    if fitted.ranges is not None:
        pvalues = np.minimum(pvalues, fitted.ranges.pvalues(rows))
    centres = features.scores.positions[features.centres].ravel()
    return Verdicts(
        summary.sizes,
        fitted.by_rows.distances(features, summary, checked),
        pvalues,
        fitted.sizer.sizes(features.fitted.coordinates, rows, summary.mixes),
        deviates.astype(np.float32),
        variation.gaps(summary)[:, centres] / np.sqrt(variation.pooled[centres]),
    )


def _test(fitted: Fitted, samples: Summary) -> tuple[np.ndarray, np.ndarray]:
    """The p-values and the deviates."""
    if fitted.by_units is None:
        return fitted.by_rows.test(fitted.features, samples)
    return fitted.by_units.test(fitted.features, samples, fitted.by_rows.variation)


def _limited(fitted: Fitted, samples: Sequence[np.ndarray], mixes: np.ndarray) -> Summary:
    """The samples without the pool's own rows, and with no one row counting for much."""
    samples = [fitted.marks.others(rows) for rows in samples]
    sizes = np.array([len(rows) for rows in samples])
    features, means = fitted.features, mixes @ fitted.by_rows.variation.means
    if left := [rows for rows in samples if len(rows)]:
        centres = means[sizes > 0]
        if fitted.by_units is not None:  # a unit may lie anywhere, so its rows are held around its own middle
            some = (rows[:: -(-len(rows) // _MEDIAN_ROWS)] for rows in left)
            centres = np.array(
                [np.median(features.sums(own, np.arange(len(own)), len(own)), axis=0) for own in some]
            )
        means[sizes > 0] = fitted.limits.means(features, left, centres)
    return Summary(means, mixes * np.maximum(sizes, 1)[:, None])


def _some_rows(cloud: Cloud) -> np.ndarray:
    most = max(100, min(_MOST_ROWS, _MOST_VALUES // cloud.n_columns))
    return cloud.to_array() if cloud.n_rows <= most else cloud.draw(most, np.random.default_rng(0))
