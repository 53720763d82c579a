"""The one robust centre and scale of each column."""

from dataclasses import dataclass

import numpy as np

_FAR = 1e6  # spreads from the centre; keeps the squares of outliers within float32
_TRIM = 0.01


def central_range(points: np.ndarray, trim: float) -> np.ndarray:
    """Each column's median, and its ends once a share `trim` is cut from each. Gaps are passed over."""
    ordered = np.sort(points.T, axis=1)
    last = np.full(len(ordered), len(points) - 1)
    if np.isnan(ordered[:, -1]).any():  # NaN sorts last
        last = np.maximum(last - np.isnan(ordered).sum(axis=1), 0)
    cut = np.where(last >= 0.2 / trim, np.ceil(trim * last), 0).astype(int)
    ranks = np.array([(last + 1) // 2, cut, last - cut, np.zeros_like(last), last])
    centre, low, high, least, most = np.nan_to_num(ordered[np.arange(len(ordered)), ranks])
    flat = low == high  # nearly constant: the few other values are all there is
    return np.array([centre, np.where(flat, least, low), np.where(flat, most, high)])


@dataclass(frozen=True, eq=False)
class Scaler:
    """A centre and a factor for each column. A column whose factor is 0 is ignored."""

    centre: np.ndarray
    scales: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, most_emphasis: float = 1) -> "Scaler":
        """Centre on the median, and scale by a standard deviation that a few outliers cannot inflate.

        Markers and principal components that vary more say more. Columns keep their relative spreads up to
        a factor of `most_emphasis`; beyond that, a column's units would decide whether it is seen.
        """
        centre, low, high = central_range(points, _TRIM)
        span = np.where(high > low, high - low, np.inf)
        spread = ((np.clip(points, low, high) - centre) / span).std(axis=0)
        scales = 1 / span / np.where(spread > 0, spread, 1)
        if scales.any():
            typical = np.exp(np.median(np.log(scales[scales > 0])))
            scales = np.clip(typical, scales / most_emphasis, scales * most_emphasis)
        return cls(centre, scales)

    @classmethod
    def identity(cls, n_columns: int) -> "Scaler":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    def transform(self, points: np.ndarray) -> np.ndarray:
        # Rounding to float32 also removes the last bits, which a change of units would alter.
        scaled = points - self.centre
        scaled *= self.scales
        return scaled.clip(-_FAR, _FAR, out=scaled).astype(np.float32)

    def restore(self, scaled: np.ndarray) -> np.ndarray:
        """Scaled points back in the data's units."""
        return self.centre + scaled / np.where(self.scales > 0, self.scales, np.inf)
