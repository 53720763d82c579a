"""The numbers that are printed for a population: the groups' shares, their ratio, and how sure that is."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ammd.cohort.design.design import Design
from ammd.cohort.design.labels import Labels
from ammd.cohort.populations.screening import angles

_RESAMPLES = 400


def subject_mean(shares: np.ndarray, labels: Labels, chosen: np.ndarray) -> np.ndarray:
    """The mean over subjects, each of which is the mean of its chosen samples."""
    return pd.DataFrame(shares[chosen]).groupby(labels.subjects[chosen]).mean().mean().to_numpy()


def share_columns(
    counts: np.ndarray,
    totals: np.ndarray,
    design: Design,
    labels: Labels,
    case: int,
    *,
    floors: float | np.ndarray,
    multipliers: float | np.ndarray,
) -> dict[str, np.ndarray]:
    """For counts of shape (K, populations). The interval is `multipliers` standard errors to each side.

    The groups' shares are counted, unless the design adjusts them: then the counted ones stand beside them.
    """
    shares, values = counts / np.maximum(totals, 1), angles(counts, totals)
    fitted, steps = design.effects(shares, case), design.effects(values, case, floor=floors)
    high, low, beside = fitted.case.clip(0, 1), fitted.rest.clip(0, 1), {}
    if design.kind == "groups":
        in_case = np.asarray(labels.groups) == case
        counted = [subject_mean(shares, labels, side) for side in (in_case, labels.tested & ~in_case)]
        # Unlike subjects in the two groups can reverse a change that is plain within each subject.
        clear = np.abs(steps.estimate) > 2 * steps.error
        reversed_ = (np.sign(counted[0] - counted[1]) != np.sign(steps.estimate)) & clear
        if design.stratified or design.regressed or reversed_.any():
            beside = {
                "fold_change_counted": ratio(*counted),
                "share_case_counted": counted[0],
                "share_rest_counted": counted[1],
            }
        else:
            high, low = counted
    if design.kind == "survival":
        hazards = design.hazard_ratios(np.log2((counts + 0.5) / (totals + 1)))
        beside = dict(zip(("hazard_ratio", "hazard_ratio_low", "hazard_ratio_high"), hazards, strict=True))
    margins = multipliers * steps.error
    within = design.variances(values) * (1 - np.array([design.effect_size(v[:, None]) for v in values.T]))
    return {
        "direction": np.where(high > low, "up", "down"),
        "fold_change": ratio(high, low),
        "fold_change_low": widened(high, low, -margins),
        "fold_change_high": widened(high, low, margins),
        "effect_size": steps.estimate
        / np.sqrt(np.maximum(within, design.noise / 4) / design.precisions.mean()),
        "share": subject_mean(shares, labels, labels.tested),
        "share_case": high,
        "share_rest": low,
        **beside,
    }


def ratio(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Infinite where only the second share is 0, and 1 where both are."""
    return np.divide(high, low, out=np.where(high > 0, np.inf, 1.0), where=low > 0)


def widened(high: np.ndarray, low: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The ratio of two shares whose angles are moved further apart by the margin."""
    moved = np.arcsin(np.sqrt([high, low])) + np.outer([0.5, -0.5], margins)
    return ratio(*np.square(np.sin(moved.clip(0, np.pi / 2))))


def stability(
    values: np.ndarray, needed: np.ndarray, design: Design, observed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """In what share of resamples of the subjects each change keeps the `needed` part of its size.

    Each subject is drawn a Poisson number of times, and the change is linear in those numbers.
    """
    contrasts = observed[0]
    residuals = design.residuals(values).reshape(-1, contrasts.shape[1], values.shape[1])
    effects = contrasts @ residuals
    along = contrasts.T @ effects
    # A residual is smaller than the subject's own departure, by the freedom that the fit took.
    inflation = np.sqrt(design.freedom / (design.freedom - design.rank))
    parts = (
        inflation * (along * (residuals - along)).sum(axis=0) / (np.square(effects).sum(axis=(0, 1)) + 1e-30)
    )
    subjects = np.unique(design.subjects, return_inverse=True)[1]
    extra = rng.poisson(1, (_RESAMPLES, subjects.max() + 1))[:, subjects] - 1
    return np.mean(1 + extra @ parts > needed, axis=0)


def discovery_rates(pvalues: np.ndarray) -> np.ndarray:
    """The false discovery rate of each list of distinct findings, from their ascending family-wise p-values.

    False findings that are distinct are nearly independent, so their number is Poisson's. If there is at
    least one with probability p, there are -log(1 - p) on average.
    """
    expected = -np.log1p(-np.minimum(pvalues, 1 - 1e-9))
    rates = np.minimum(expected / np.arange(1, len(pvalues) + 1), pvalues)
    return np.minimum.accumulate(rates[::-1])[::-1]
