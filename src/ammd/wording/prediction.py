"""A prediction, and how well the predictor did, in words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from ammd.words import counted, joined, near_one, percent

if TYPE_CHECKING:
    from ammd.cohort.predictor.validation import Validation

_REGIONS_SHOWN = 2


def describe_record(record: dict[str, Any]) -> str:
    """One sample's prediction, and the regions that weigh most in it."""
    if "outcome" in record:
        answer, key, unit = f"{record['outcome']:.4g}", "outcome", "the outcome"
    elif "log_hazard_ratio" in record:
        answer = f"{math.exp(record['log_hazard_ratio']):.2g} times the hazard of an average training sample"
        key, unit = "log_hazard_ratio", "log hazard"
    else:
        answer = f"{record['label']} (probability {near_one(record['probabilities'][record['label']])})"
        key, unit = "log_odds", "log-odds"
    caveat = ", but unlike all the training samples" if record["novel"] else ""
    lines = [f"{record['sample']}: {answer}{caveat}"]
    for region in record["regions"][:_REGIONS_SHOWN]:
        usual = ", ".join(f"{percent(share)} in {group}" for group, share in region["usual_shares"].items())
        lines.append(
            f"  {region[key]:+.2g} in {unit} from {region['name']}: "
            f"{percent(region['share'])} of its cells (usually {usual})"
        )
    return "\n".join(lines)


def measure(validation: Validation) -> str:
    return "AUC" if validation.kind == "groups" else "concordance"


def describe_auc(validation: Validation) -> str:
    """Such as "AUC 0.91 (95% interval 0.78 to 0.97), beyond the batch"."""
    low, high = map(near_one, validation.auc_interval)
    beyond = f", beyond {joined(validation.adjusted_for)}" if validation.adjusted_for else ""
    return f"{measure(validation)} {near_one(validation.auc)} (95% interval {low} to {high}){beyond}"


def describe_validation(validation: Validation) -> str:
    """Sentences for a methods paragraph."""
    text = (
        f"The {measure(validation)} comes from {counted(validation.n_repeats, 'round')} of "
        f"{validation.n_folds}-fold cross-validation by subject, with the predictor tuned and calibrated "
        "inside each fold, and compares only samples of one fold."
    )
    if validation.adjusted_for:
        text += f" It counts only what the cells add to {joined(validation.adjusted_for)}."
    return text
