"""What changed in a column, in figures that a reader can count again."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ammd.words import percent

_LEAST_CORRELATION_GAP = 0.03


def detail(change: str, samples: Mapping[str, np.ndarray], levels: Mapping[float, str]) -> str:
    """From each sample's values in the column. Of many samples, the two furthest apart are given."""
    names, sizes = list(samples), np.array([len(values) for values in samples.values()])
    if change == "gaps":
        return f"missing in {shares_apart(names, [np.isnan(values).mean() for values in samples.values()])}"
    present = [values[~np.isnan(values)] for values in samples.values()]
    if not all(map(len, present)):
        return ""
    match change:
        case "centre":
            medians = [np.median(values) for values in present]
            if np.ptp(medians) > 0:
                return f"median {_apart(names, medians)}"
            return f"mean {_apart(names, [values.mean() for values in present])}"
        case "spread":
            return f"standard deviation {_apart(names, [_spread(values) for values in present])}"
        case "precision":
            return f"distinct values: {_apart(names, [len(np.unique(values)) for values in present])}"
        case "shape":
            values, counts = _counts(present)
            shares = counts.cumsum(axis=1) / sizes[:, None]
            place = np.ptp(shares, axis=0).argmax()
            return f"at most {values[place]:,.6g} in {shares_apart(names, shares[:, place])}"
        case "levels" | "repeats":
            values, counts = _counts(present)
            shares = counts / sizes[:, None]
            place = np.ptp(np.arcsin(np.sqrt(shares)), axis=0).argmax()
            value = levels[values[place]] if levels else f"{values[place]:,.12g}"
            return f"{value} in {shares_apart(names, shares[:, place])}"
    return ""


def correlations(samples: Mapping[str, np.ndarray]) -> str:
    """From each sample's values in two columns of numbers. Empty if their correlation has not changed."""
    values = []
    for rows in samples.values():
        complete = rows[~np.isnan(rows).any(axis=1)]
        if len(complete) < 3 or not np.ptp(complete, axis=0).all():
            return ""
        values.append(np.corrcoef(complete.T / np.abs(complete).max(axis=0)[:, None])[0, 1])
    if np.ptp(values) < _LEAST_CORRELATION_GAP:
        return ""
    return f"correlation {_extremes(list(samples), values, '{:.2f}'.format, 'in')}"


def shares_apart(names: Sequence[str], shares: Sequence[float] | np.ndarray) -> str:
    """Such as "19% of X against 12% of Y"."""
    if percent(min(shares)) == percent(max(shares)):
        return _extremes(names, shares, "{:.2%}".format, "of")
    return _extremes(names, shares, percent, "of")


def _apart(names: Sequence[str], values: Sequence[float]) -> str:
    """With the fewest digits, from three up, that tell the two apart."""
    digits = next((n for n in range(3, 15) if f"{min(values):.{n}g}" != f"{max(values):.{n}g}"), 3)
    whole_digits = len(f"{min(max(map(abs, values)), 1e12):.0f}")
    return _extremes(names, values, f"{{:,.{max(digits, whole_digits)}g}}".format, "in")


def _extremes(
    names: Sequence[str], values: Sequence[float] | np.ndarray, text: Callable[[float], str], word: str
) -> str:
    ends = sorted(np.argsort(values, kind="stable")[[0, -1]])
    return " against ".join(f"{text(values[index])} {word} {names[index]}" for index in ends)


def _counts(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    values = np.unique(np.concatenate(samples))
    return values, np.array([np.bincount(values.searchsorted(own), minlength=len(values)) for own in samples])


def _spread(values: np.ndarray) -> float:
    scale = np.abs(values).max() or 1  # so that no square overflows
    return float(scale * (values / scale).std(ddof=min(1, len(values) - 1)))
