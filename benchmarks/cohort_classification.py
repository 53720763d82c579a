"""Cross-validated AUC and error of each method, with whole subjects held out.

python benchmarks/cohort_classification.py [--runs 5] [--methods ammd means ...] [problem ...]

All methods get the same folds. ammd is fitted inside each. A peer's summary is fitted to the whole cohort,
and is credited with the better of a tuned logistic regression and a random forest.
"""

import argparse
from functools import partial

import numpy as np
from cohort_peers import SUMMARIES
from cohort_problems import real, residual_disease, spike_in, thinned
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ammd

PROBLEMS = {
    "aml": lambda rng: real("aml")[0],
    "aml, 30 cells": partial(thinned, name="aml", n_cells=30),
    "crohn": lambda rng: real("crohn")[0],
    "crohn, 200 cells": partial(thinned, name="crohn", n_cells=200),
    "melanoma": lambda rng: real("melanoma")[0],
    "blasts, 0.5%": partial(residual_disease, share=0.005),
    "CD20, 1%": partial(spike_in, share=0.01),
}


def scores(method, cohort, rng):
    """The AUC and the share of samples misclassified, for each of the method's classifiers."""
    clouds, labels = cohort["clouds"], np.unique(cohort["groups"], return_inverse=True)[1]
    subjects = np.arange(len(labels)) if cohort.get("subjects") is None else cohort["subjects"]
    seed = int(rng.integers(1 << 30))
    folds = list(StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(labels, labels, subjects))
    predict = partial(cross_val_predict, y=labels, cv=folds, method="predict_proba")
    if method == "ammd":
        chances = [predict(ammd.CloudClassifier(rng=seed), clouds, params={"subjects": subjects})]
    else:
        table, penalties = SUMMARIES[method](clouds, rng), {"C": np.geomspace(0.01, 100, 5)}
        logistic = GridSearchCV(LogisticRegression(max_iter=1000), penalties, cv=3, scoring="neg_log_loss")
        scaler = StandardScaler(with_std=method != "CNA")  # components keep their sizes
        models = make_pipeline(scaler, logistic), RandomForestClassifier(random_state=seed)
        chances = [predict(model, table) for model in models]
    return [(roc_auc_score(labels, c[:, 1]), np.mean(c.argmax(axis=1) != labels)) for c in chances]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=PROBLEMS)
    parser.add_argument("--methods", nargs="+", default=["ammd", *SUMMARIES])
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    print(f"| AUC; error | {' | '.join(options.methods)} |\n|---|{'---|' * len(options.methods)}")
    for name in options.names:
        cells = []
        for method in options.methods:
            seeds = np.random.default_rng([4, *name.encode()]).spawn(options.runs)
            areas, errors = np.mean([scores(method, PROBLEMS[name](rng), rng) for rng in seeds], axis=0).T
            cells.append(f"{areas.max():.3f}; {errors.min():.1%}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
