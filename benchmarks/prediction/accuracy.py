"""The AUC on public cohorts and on rare populations, with everything fitted inside the folds."""

from unittest.mock import patch

import numpy as np
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ammd
from ammd.cohort.predictor.features import WEIGHTS
from benchmarks import harness
from benchmarks.populations import problems

RARE = {
    "blasts, 0.5% of 2,000 cells": lambda rng: problems.residual_disease(rng, 0.005),
    "blasts, 0.2% of 2,000 cells": lambda rng: problems.residual_disease(rng, 0.002),
    "stimulated B cells in `bcrxl`, 1%": lambda rng: problems.spike_in(rng, 0.01),
    "a random population of `crohn`, 1.5%": lambda rng: problems.enlarged(rng, "crohn", 0.015),
}


def with_ammd(cohort, train, test):
    subjects = None if cohort.subjects is None else cohort.subjects[train]
    classifier = ammd.CloudClassifier(rng=0).fit(
        [cohort.clouds[k] for k in train], cohort.labels[train], subjects
    )
    return classifier.predict_proba([cohort.clouds[k] for k in test])[:, 1]


def quantiles_and_ridge(cohort, train, test):
    table = np.array([np.quantile(c, [0.1, 0.25, 0.5, 0.75, 0.9], axis=0).ravel() for c in cohort.clouds])
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.geomspace(0.1, 1e4, 11)))
    return ridge.fit(table[train], cohort.labels[train]).predict(table[test])


def clusters_and_forest(cohort, train, test):
    pool = np.concatenate([cohort.clouds[k][: 10_000 // len(train)] for k in train])
    centres = KMeans(100, init="random", n_init=1, max_iter=20, random_state=0).fit(pool)
    owners = np.repeat(np.arange(len(cohort.clouds)), list(map(len, cohort.clouds)))
    table = np.zeros((len(cohort.clouds), 100))
    np.add.at(table, (owners, centres.predict(np.concatenate(cohort.clouds))), 1)
    table /= table.sum(axis=1, keepdims=True)
    forest = RandomForestClassifier(random_state=0).fit(table[train], cohort.labels[train])
    return forest.predict_proba(table[test])[:, 1]


METHODS = {
    "ammd": with_ammd,
    "Quantiles, ridge": quantiles_and_ridge,
    "100 clusters, forest": clusters_and_forest,
}


def auc(method, cohort, rounds):
    return harness.shared("cohorts").cross_validated_auc(cohort, lambda *fold: method(cohort, *fold), rounds)


def prediction_tasks(quick):
    bench, rows = harness.shared("cohorts"), []
    for name in ["cooling_water"] if quick else bench.TASKS:
        cohort = bench.task(name)
        rows.append({label: auc(method, cohort, 1 if quick else 3) for label, method in METHODS.items()})
        yield {"Task": f"`{name}`", "Samples": len(cohort.clouds), **rows[-1]}
    yield {
        "Task": "Mean",
        "Samples": "",
        **{label: np.mean([row[label] for row in rows]) for label in METHODS},
    }


def as_cohort(problem):
    labels = np.unique(problem["groups"], return_inverse=True)[1]
    return harness.shared("cohorts").Cohort(problem["clouds"], labels, problem.get("subjects"))


def prediction_rare(quick):
    for name in list(RARE)[: 0 if quick else None]:
        cohorts = [as_cohort(RARE[name](rng)) for rng in harness.generators(f"rare {name}", 4)]
        areas = {label: np.mean([auc(method, c, 1) for c in cohorts]) for label, method in METHODS.items()}
        yield {"Population": name, **areas}


def prediction_features(quick):
    """The study's own AUC, averaged over the tasks, with one kind of feature left out."""
    bench = harness.shared("cohorts")
    cohorts = [bench.task(name) for name in (["cooling_water"] if quick else bench.TASKS)]

    def mean_auc(kinds):
        with patch.dict(WEIGHTS, {kind: 0 for kind in WEIGHTS if kind not in kinds}):
            return np.mean([ammd.compare_groups(*cohort, rng=0).auc for cohort in cohorts])

    for kind in ["none", *WEIGHTS][: 1 if quick else None]:
        yield {"Features left out": kind, "Mean AUC": mean_auc(set(WEIGHTS) - {kind})}


if __name__ == "__main__":
    parts = prediction_tasks, prediction_rare, prediction_features
    harness.run(__doc__, **{part.__name__: part for part in parts})
