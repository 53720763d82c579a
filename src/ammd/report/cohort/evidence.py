"""How strong the evidence is: the test, each pair of groups, and held-out predictions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.plot.content.charts import Chance
from ammd.plot.content.evidence import misclassified, roc_curves, survival_curves
from ammd.plot.content.findings import marker_ranking
from ammd.plot.content.samples import outcome_name
from ammd.report import tables
from ammd.report.parts import Part

if TYPE_CHECKING:
    from ammd.cohort.study import Study


def significance_part(study: Study) -> Part:
    if (test := study.test) is None:
        return {}
    part: Part = {
        "chance": Chance.of(test.null_distribution, test.statistic, test.pvalue),
        "ranking": marker_ranking(study),
    }
    if study.has_pairs and (pairs := study.pairs) is not None:
        columns = [
            tables.text("Group", pairs["case"]),
            tables.text("Against", pairs["rest"]),
            tables.pvalues("p", pairs["pvalue"]),
            tables.pvalues("Adjusted p", pairs["pvalue_adjusted"]),
        ]
        part["tables"] = {"pairs": tables.table("Pairs of groups", pairs, columns)}
    return part


def prediction_part(study: Study) -> Part:
    if (validation := study.validation) is None:
        return {}
    names = {
        "groups": f"Probability of {study.sides[0]}",
        "outcome": f"Predicted {outcome_name(study)}",
        "survival": "Predicted risk",
    }
    part: Part = {
        "predictions": {
            "title": "Predictions for subjects left out of training",
            "name": names[validation.kind],
            "values": validation.predictions.to_numpy(float),
            "threshold": 0.5 if len(study.levels) == 2 else None,
            "wrong": np.flatnonzero(misclassified(study)),
        }
    }
    if curves := roc_curves(study):
        part["roc"] = {"title": f"ROC curve: {' against '.join(study.sides)}", "curves": curves}
    if survival := survival_curves(study):
        part["survival"] = {"timeTitle": outcome_name(study), "curves": survival}
    return part
