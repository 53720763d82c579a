"""How long a series remembers, and whether rows that were passed as independent look like one."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ammd.data.clouds import Cloud
from ammd.data.kinds import Kind
from ammd.data.pool import uniform_rows
from ammd.geometry.coordinates import Coordinates
from ammd.geometry.lookup import keys_of, most_common_first, scatter

_POOL_ROWS = 1024
_MIXTURES = 6
_MOST_BINS, _FEWEST_BINS = 8192, 1024  # over all samples
_MOST_VALUES = 1 << 21
_FALSE_START, _FALSE_STEP = 0.05, 0.02  # the chances of seeing memory that is not there
_WAVES = 60
_DRIFT_SIZES = np.geomspace(0.3, 3e4, 21)  # the drift's energy at the slowest waves, over the noise's
_DRIFT_MEMORIES = np.array([0.002, 0.004, 0.007, 0.012, 0.02, 0.12, 0.25, 0.5])  # as shares of a series
_SHORT = 0.04  # the longest memory with which two series can be tested
_PLAIN_GAIN = 2.5  # in log-likelihood; white noise gains so much in about 1 run of 100
_SLACK = 1.0  # in log-likelihood: how much better a short memory must explain a drift
_SPANS = np.geomspace(1e-3, 1e4, 400)

_GLANCE_ROWS, _GLANCE_COLUMNS = 2000, 32


class Memory(NamedTuple):
    steps: float  # the time in which the slowest correlation falls by a factor of e
    column: int | None  # where it is, unless in several columns together


def neighbour_correlation(span: np.ndarray | float) -> np.ndarray:
    """Between the means of adjacent stretches that are `span` memories long, if it decays exponentially."""
    return np.expm1(-span) ** 2 / (2 * (span + np.expm1(-span)))


def measure_memory(clouds: Sequence[Cloud], period: int, rng: np.random.Generator) -> Memory:
    """The longest memory in any column's level or spread, or in mixtures of columns.

    Stretches are doubled for as long as adjacent ones are plainly correlated, and the last such correlation
    gives the memory. So a faint, slow drift counts, though it is hardly seen from one step to the next.
    Each series loses its own mean and cycle first, lest a difference between them be taken for memory.
    """
    step = _bin_length(clouds, period)
    probes = _Probes.fit(uniform_rows(clouds, _POOL_ROWS, rng), clouds[0].kinds, rng)
    series = [_without_cycle(probes.binned(cloud, step), max(1, period // step)) for cloud in clouds]
    walks = [np.cumsum(np.pad(part, ((1, 0), (0, 0))), axis=0) for part in series]
    width = clouds[0].n_columns
    longest, alive, length = Memory(0.0, None), np.zeros(probes.size, bool), 1
    while 4 * length <= max(map(len, series)):
        correlations, error = _adjacent(walks, length)
        scores = np.arctanh(np.clip(correlations, -0.999999, 0.999999)) / error
        # A memory that showed at half the length needs less evidence than one that is new.
        still, new = (
            -NormalDist().inv_cdf(chance)
            for chance in (_FALSE_STEP / max(alive.sum(), 1), _FALSE_START / probes.size / length**1.5)
        )
        alive = scores > np.where(alive, still, max(new, still))
        if alive.any():
            found = np.where(alive, correlations, 0)
            span = np.interp(-found.max(), -neighbour_correlation(_SPANS), _SPANS)
            column = int(found[: 2 * width].argmax()) % width if alive[: 2 * width].any() else None
            longest = Memory(float(step * length / span), column)
        length *= 2
    drift, probe = _slow_drift(series)
    if step * drift <= longest.steps:
        return longest
    return Memory(step * drift, probe % width if probe < 2 * width else None)


def _slow_drift(series: Sequence[np.ndarray]) -> tuple[float, int]:
    """The memory, in bins, of a drift that takes much of the series, or 0; and the probe that shows it.

    Noise makes such a drift look short in the correlation of adjacent stretches. So the slowest cosine
    waves are fitted as noise plus a drift, by Whittle's likelihood. A drift that is plainly there, and that
    a long memory explains about as well as a short one, is taken to be long.
    """
    long_enough = [part for part in series if len(part) > _WAVES]
    if not long_enough:
        return 0.0, 0
    waves = np.arange(1, _WAVES + 1)
    frequencies = np.concatenate([np.pi * waves / len(part) for part in long_enough])
    energies = np.concatenate(
        [np.abs(np.fft.rfft(np.r_[part, part[::-1]], axis=0)[waves]) ** 2 / len(part) for part in long_enough]
    )
    memories = _DRIFT_MEMORIES * np.mean([len(part) for part in long_enough])
    shapes = 1 + _DRIFT_SIZES[:, None, None] / (1 + np.square(memories[:, None] * frequencies))
    scales = (1 / shapes) @ (energies + 1e-300) / (energies + 1e-300).sum(axis=0)
    gains = (-len(frequencies) * np.log(scales) - np.log(shapes).sum(axis=2)[..., None]).max(axis=0) / 2
    short, long = gains[_DRIFT_MEMORIES < _SHORT], gains[_DRIFT_MEMORIES > _SHORT]
    margins = np.minimum(
        long.max(axis=0) - _PLAIN_GAIN - np.log(energies.shape[1]),
        long.max(axis=0) - short.max(axis=0) + _SLACK,
    )
    probe = int(margins.argmax())
    return (
        float(memories[_DRIFT_MEMORIES > _SHORT][long[:, probe].argmax()]) if margins[probe] > 0 else 0.0
    ), probe


class _Probes(NamedTuple):
    """Bounded functions of a row: each column's level and spread, and the spread of a few mixtures."""

    coordinates: Coordinates
    categories: np.ndarray  # positions of columns
    commonest: np.ndarray  # the key of the commonest level of each
    mixtures: np.ndarray  # (local coordinates, mixtures)

    @classmethod
    def fit(cls, pool: np.ndarray, kinds: Sequence[Kind], rng: np.random.Generator) -> "_Probes":
        is_number = np.array(kinds) == Kind.NUMBER
        coordinates = Coordinates.fit(pool, is_number)
        local = coordinates.place(pool).local
        mixtures = rng.standard_normal((local.shape[1], _MIXTURES * (local.shape[1] > 1)))
        categories = np.flatnonzero(~is_number)
        commonest = np.array([most_common_first(keys)[0][0] for keys in keys_of(pool, categories)], np.uint64)
        return cls(
            coordinates, categories, commonest, mixtures / np.maximum((local @ mixtures).std(axis=0), 1e-9)
        )

    @property
    def size(self) -> int:
        return 2 * len(self.coordinates.stretches) + self.mixtures.shape[1]

    def binned(self, cloud: Cloud, step: int) -> np.ndarray:
        """The sums over each `step` rows."""
        sums, start = np.zeros((cloud.n_rows // step + 1, self.size)), 0
        for chunk in cloud.chunks():
            _, columns, local = self.coordinates.place(chunk)
            levels = np.tanh(columns / 3)
            spreads = np.abs(levels) + np.isnan(chunk)
            # A category has neither, so its probes are its commonest level and a random half of its levels.
            keys = keys_of(chunk, self.categories).T
            levels[:, self.categories], spreads[:, self.categories] = keys == self.commonest, scatter(keys, 2)
            values = np.hstack([levels, spreads, np.abs(np.tanh(local @ self.mixtures / 3))])
            bins, firsts = np.unique(np.arange(start, start + len(chunk)) // step, return_index=True)
            sums[bins] += np.add.reduceat(values, firsts)
            start += len(chunk)
        return sums[:-1]


def _bin_length(clouds: Sequence[Cloud], period: int) -> int:
    """Rows to sum first, so that memory is bounded. It divides the period, or is a multiple of it."""
    bins = int(np.clip(_MOST_VALUES // (2 * clouds[0].n_columns), _FEWEST_BINS, _MOST_BINS))
    least = -(-sum(cloud.n_rows for cloud in clouds) // bins)
    return next((n for n in range(least, period) if period % n == 0), -(-least // period) * period)


def _without_cycle(series: np.ndarray, period: int) -> np.ndarray:
    phases, sums = np.arange(len(series)) % period, np.zeros((period, series.shape[1]))
    np.add.at(sums, phases, series)
    residuals = series - sums[phases] / np.bincount(phases)[phases, None]
    return np.where(np.abs(residuals) > 1e-9 * np.abs(series), residuals, 0)  # rounding is no memory


def _adjacent(walks: Sequence[np.ndarray], length: int) -> tuple[np.ndarray, float]:
    """Each probe's correlation between adjacent sums of `length` bins, and its standard error."""
    products, squares, count = 0.0, 0.0, 0
    for walk in walks:
        if len(walk) > 4 * length:
            sums = walk[length:] - walk[:-length]
            before, after = sums[:-length], sums[length:]
            products += 2 * np.einsum("np,np->p", before, after)
            squares += np.einsum("np,np->p", before, before) + np.einsum("np,np->p", after, after)
            count += len(before)
    return products / np.maximum(squares, 1e-300), float(np.sqrt((2 * length + 1 / length) / 3 / count))


def looks_like_series(cloud: Cloud) -> bool:
    """Whether, in the first rows, some column is plainly nearer to its next value than to a later one.

    Rows sorted into groups, or by something that a column follows loosely, are no nearer to the next row
    than to the fourth. Rows sorted by a column are known by that column.
    """
    rows = next(cloud.chunks())[:_GLANCE_ROWS, :: -(-cloud.n_columns // _GLANCE_COLUMNS)]
    if len(rows) < 50:
        return False
    columns = np.ascontiguousarray(rows.T) / 8  # so that no difference overflows
    steps = np.diff(columns)
    nearer = np.sign(np.abs(columns[:, 4:] - columns[:, :-4]) - np.abs(steps[:, :-3]))
    untied, moves = np.count_nonzero(nearer, axis=1), np.count_nonzero(steps, axis=1)
    suspect = (nearer.sum(axis=1) > np.maximum(0.18 * untied, 5 * np.sqrt(untied))) & (moves >= 40)
    if not suspect.any():
        return False
    signs, usual = np.sign(steps), np.median(steps, axis=1)
    one_way = np.abs(signs.sum(axis=1)) > 0.9 * moves
    clocks = np.median(np.abs(steps - usual[:, None]), axis=1) < 0.1 * np.abs(usual)
    signs[clocks] = 0
    # Sorted by all columns in turn, the first column to change always goes one way.
    first_moves = np.take_along_axis(signs, (signs != 0).argmax(axis=0)[None], axis=0)
    is_sorted = (one_way & ~clocks & (usual != 0)).any() or np.ptp(first_moves) < 2
    return bool((suspect & ~one_way).any() and not is_sorted)
