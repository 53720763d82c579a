"""From held-out scores to probabilities, or to an outcome's own scale.

SciPy's optimiser and scikit-learn each take longer to import than a whole cross-validation takes to run.
"""

import numpy as np

_CHANCE_GAIN = 1.5  # in log-likelihood
_LEAST_SLOPE = 0.1  # for a score that shows nothing; it still orders the samples
_SLOPE_VARIANCE = 200
_MOST_STEPS = 50
_LEAST_LOG = -230.0  # keeps chances clear of subnormal numbers, which are very slow


def softmax(scores: np.ndarray) -> np.ndarray:
    values = scores - scores.max(axis=-1, keepdims=True)
    np.exp(np.maximum(values, _LEAST_LOG, out=values), out=values)
    return values / values.sum(axis=-1, keepdims=True)


def calibrate_classes(evidence: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """Platt's scaling by Newton's method: one slope for all classes, and an intercept for each.

    His softened targets keep the slope finite when the groups part cleanly. A weak prior keeps it positive.
    """
    n_classes = targets.shape[1]
    doubt = 1 / (targets @ targets.sum(axis=0) + 2)[:, None]
    soft = targets * (1 - doubt) + (1 - targets) * doubt / (n_classes - 1)

    def loss(values: np.ndarray) -> float:
        slope = values[0]
        if slope <= 0:
            return np.inf
        scores = slope * evidence + values[1:]
        prior = slope**2 / (2 * _SLOPE_VARIANCE) - _LEAST_SLOPE * np.log(slope)
        return np.logaddexp.reduce(scores, axis=1).sum() - (soft * scores).sum() + prior

    values = blind = np.append(_LEAST_SLOPE, np.log(soft.mean(axis=0)))
    curvature, least = np.empty((n_classes + 1, n_classes + 1)), loss(values)
    for _ in range(_MOST_STEPS):
        slope = values[0]
        chances = softmax(slope * evidence + values[1:])
        offsets = evidence - np.vecdot(chances, evidence)[:, None]
        gradient = np.append(((chances - soft) * evidence).sum(), (chances - soft).sum(axis=0))
        gradient[0] += slope / _SLOPE_VARIANCE - _LEAST_SLOPE / slope
        curvature[0, 0] = (chances * np.square(offsets)).sum() + 1 / _SLOPE_VARIANCE + _LEAST_SLOPE / slope**2
        curvature[0, 1:] = curvature[1:, 0] = (chances * offsets).sum(axis=0)
        curvature[1:, 1:] = np.diag(chances.sum(axis=0) + 1e-6) - chances.T @ chances
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-8:
            break
        while (after := loss(values - step)) > least:
            step /= 2
        values, least = values - step, after
    values = blind + (values - blind) * _credit(loss(blind) - least)
    return float(values[0]), values[1:]


def calibrate_number(evidence: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """The line from one column of evidence to one of targets."""
    x, y = evidence[:, 0] - evidence.mean(), targets[:, 0] - targets.mean()
    slope = _LEAST_SLOPE
    if x @ y > 0:
        unexplained = max(1 - (x @ y) ** 2 / (x @ x) / (y @ y), 1e-12)
        slope += (x @ y / (x @ x) - slope) * _credit(-len(x) / 2 * np.log(unexplained))
    return float(slope), targets.mean(axis=0) - slope * evidence.mean(axis=0)


def _credit(gain: float) -> float:
    """The best of many scores fits a little by chance alone, so a small gain is not believed."""
    return gain**2 / (gain**2 + _CHANCE_GAIN**2)
