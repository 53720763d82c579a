"""Times to an event, with censoring: Cox's model and Kaplan and Meier's curve.

Written here because lifelines, the tests' oracle, takes seconds to import and far longer over each fit.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

_MOST_STEPS = 50
_RIDGE = 1e-4  # for each s.d. of a column; it keeps the fit finite when a column orders the events perfectly


class Survival(NamedTuple):
    """Arrays with a row for each sample, or for each subject."""

    durations: np.ndarray
    events: np.ndarray  # False where the time was censored
    covariates: np.ndarray  # (n, c)
    strata: np.ndarray  # each has a baseline hazard of its own


def fit_cox(
    x: np.ndarray, durations: np.ndarray, events: np.ndarray, strata: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The log hazard ratio of each column of `x`, and their covariance. Ties are handled as by Efron."""
    spreads = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    x, ridge = (x - x.mean(axis=0)) / spreads, _RIDGE * np.eye(x.shape[1])
    at_risk = _efron_weights(durations, events, strata)
    coefficients = np.zeros(x.shape[1])
    for _ in range(_MOST_STEPS):
        risks = x @ coefficients
        chances = at_risk * np.exp(np.maximum(risks - risks.max(), -500))
        chances /= chances.sum(axis=1, keepdims=True)
        means = chances @ x
        information = (x.T * chances.sum(axis=0)) @ x - means.T @ means + ridge
        step = np.linalg.solve(information, x[events].sum(axis=0) - means.sum(axis=0) - _RIDGE * coefficients)
        # Newton's full step can overshoot when the start is far off.
        coefficients += step / max(1, np.abs(step).max(initial=0))
        if np.abs(step).max(initial=0) < 1e-8:
            break
    return coefficients / spreads, np.linalg.inv(information) / np.outer(spreads, spreads)


def hazard_ratios(
    values: np.ndarray, survival: Survival, confidence: float = 0.95
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For a unit of each column in turn, beside the covariates: the ratio and its Wald interval."""
    durations, events, covariates, strata = survival
    fits = [fit_cox(np.column_stack([column, covariates]), durations, events, strata) for column in values.T]
    logs = np.array([coefficients[0] for coefficients, _ in fits])
    margins = special.ndtri((1 + confidence) / 2) * np.sqrt([covariance[0, 0] for _, covariance in fits])
    ratios, lows, highs = np.exp(np.clip([logs, logs - margins, logs + margins], -50, 50))
    return ratios, lows, highs


def martingale_residuals(
    durations: np.ndarray,
    events: np.ndarray,
    covariates: np.ndarray | None = None,
    strata: np.ndarray | None = None,
) -> np.ndarray:
    """Each subject's event less the number that the covariates and its time at risk lead one to expect.

    Their product with a feature is the score of Cox's model for adding it, and for a feature that is 0 or 1
    it is the log-rank statistic.
    """
    risks = np.zeros(len(durations))
    if covariates is not None and covariates.size:
        risks = covariates @ fit_cox(covariates, durations, events, strata)[0]
    chances = _efron_weights(durations, events, strata) * np.exp(np.maximum(risks - risks.max(), -500))
    return events - (chances / chances.sum(axis=1, keepdims=True)).sum(axis=0)


def kaplan_meier(durations: np.ndarray, events: np.ndarray) -> pd.DataFrame:
    """A row for time 0 and for each later time at which a subject had the event or was censored."""
    times, places = np.unique(np.append(durations, 0.0), return_inverse=True)
    leaving = np.bincount(places[:-1], minlength=len(times))
    happened = np.bincount(places[:-1][events], minlength=len(times))
    at_risk = leaving[::-1].cumsum()[::-1]
    return pd.DataFrame(
        {
            "time": times,
            "survival": np.cumprod(1 - happened / at_risk),
            "at_risk": at_risk,
            "events": happened,
            "censored": leaving - happened,
        }
    )


def curves_by_risk(
    risks: np.ndarray, durations: np.ndarray, events: np.ndarray, subjects: np.ndarray
) -> pd.DataFrame:
    """Kaplan-Meier curves of the subjects above and below the median risk. A risk of NaN is left out."""
    table = pd.DataFrame({"risk": risks, "duration": durations, "event": events, "subject": subjects})
    table = table.dropna().groupby("subject").mean()
    groups = np.where(table["risk"] > table["risk"].median(), "high", "low")
    curves = {
        name: kaplan_meier(part["duration"].to_numpy(), part["event"].to_numpy() > 0)
        for name, part in table.groupby(groups)
    }
    return pd.concat(curves, names=["risk_group"]).reset_index(level=0).reset_index(drop=True)


def _efron_weights(durations: np.ndarray, events: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """For each event, how much of each subject was at risk: those with tied events leave by degrees."""
    strata = np.zeros(len(durations), int) if strata is None else strata

    def rows() -> Iterator[np.ndarray]:
        for stratum, time in sorted(set(zip(strata[events], durations[events], strict=True))):
            at_risk = (strata == stratum) & (durations >= time)
            tied = at_risk & events & (durations == time)
            for gone in range(tied.sum()):
                yield at_risk - tied * (gone / tied.sum())

    return np.array(list(rows())).reshape(-1, len(durations))
