"""How well the cells predict the labels of subjects that were left out of training."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ammd.plot.content.colours import BLUE, RED, palette
from ammd.words import near_one

if TYPE_CHECKING:
    from ammd.cohort.study import Study


class Curve(NamedTuple):
    name: str
    colour: str
    points: np.ndarray  # (n, 2)


class SurvivalCurve(NamedTuple):
    name: str
    colour: str
    times: np.ndarray
    survival: np.ndarray
    at_risk: np.ndarray
    censored: np.ndarray  # the steps at which someone was


def misclassified(study: Study) -> np.ndarray:
    """Whether each sample's likeliest group is not its own."""
    if study.validation is None or study.validation.probabilities is None:
        return np.zeros(len(study.names), bool)
    probabilities = study.validation.probabilities.to_numpy()
    is_known = study.labels.tested & ~np.isnan(probabilities).any(axis=1)
    return is_known & (probabilities.argmax(axis=1) != study.labels.groups)


def roc_curves(study: Study) -> list[Curve]:
    measure = "mean AUC" if len(study.levels) > 2 else "AUC"
    kinds = (study.validation, "Subjects", RED), (study.batch_validation, "Batches", BLUE)
    return [
        Curve(f"{unit} held out: {measure} {near_one(validation.auc)}", colour, validation.roc)
        for validation, unit, colour in kinds
        if validation is not None and validation.roc is not None
    ]


def survival_curves(study: Study) -> list[SurvivalCurve]:
    """The group at the highest risk comes first, and so is red."""
    if study.survival is None:
        return []
    groups = sorted(
        study.survival.groupby("risk_group", observed=True), key=lambda group: group[1]["survival"].mean()
    )
    return [
        SurvivalCurve(
            f"{name} risk",
            colour,
            steps["time"].to_numpy(),
            steps["survival"].to_numpy(),
            steps["at_risk"].to_numpy(),
            np.flatnonzero(steps["censored"]),
        )
        for (name, steps), colour in zip(groups, palette(len(groups)), strict=True)
    ]
