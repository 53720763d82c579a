"""Level and power with feature maps and with a model's kernel."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import ammd
from benchmarks import harness

PERMUTATIONS, NUISANCE, ROWS = 199, 50, 120


class Memoriser(TransformerMixin, BaseEstimator):
    """Learns every training row's label by heart, and does not declare that it needs labels."""

    def fit(self, X, y=None):
        self.tree_ = DecisionTreeRegressor(random_state=0).fit(X, y)
        return self

    def transform(self, X):
        return self.tree_.predict(X)[:, None]


def pvalue(x, y, rng, **options):
    return ammd.two_sample_test(x, y, n_permutations=PERMUTATIONS, rng=rng, **options).pvalue


def null(n, m, width, **options):
    return lambda rng: pvalue(rng.normal(size=(n, width)), rng.normal(size=(m, width)), rng, **options)


def trained_on_x(rng):
    x, y = rng.normal(size=(2, 200, 5))
    return pvalue(
        x, y, rng, model=DecisionTreeRegressor(random_state=0).fit(x, x[:, 0] + rng.normal(size=200))
    )


def donors(rng):
    clouds = rng.normal(size=(12, 60, 3)) + rng.normal(0, 2, size=(12, 1, 3))
    return ammd.compare_groups(clouds, [0, 1] * 6, features=Memoriser(), n_permutations=199, rng=rng).pvalue


NULLS = {
    "memorising map": null(100, 100, 5, features=Memoriser()),
    "memorising map, 20 against 400 rows": null(20, 400, 5, features=Memoriser()),
    "memorising map, 6 against 6 donors with offsets": donors,
    "PCA, 15 against 300 rows": null(15, 300, 20, features=PCA(3)),
    "a function as model": null(100, 100, 5, model=lambda x: x[:, 0] * x[:, 1]),
    "a tree that was trained on X as model": trained_on_x,
}


def features_level(quick):
    return harness.level_table(NULLS, 1 if quick else 1000)


def scenarios():
    """For each: the model, how many columns it reads, and the change to those columns in Y."""
    rng = np.random.default_rng(0)
    weights, train = np.resize([1, -1], 10) / 10**0.5, rng.normal(size=(3000, 10 + NUISANCE))
    classifier = LogisticRegression().fit(train, 2 * train[:, :10] @ weights > rng.logistic(size=3000))
    forest = RandomForestRegressor(10, max_depth=6, random_state=0)
    forest.fit(train[:, : 1 + NUISANCE], np.tanh(train[:, 0]) + rng.normal(0, 0.3, 3000))
    return {
        "logistic regression on 10 columns, shifted along its weights": (
            classifier,
            10,
            lambda y: y + 0.4 * weights,
        ),
        "the product of 2 columns, which become correlated": (
            lambda x: x[:, 0] * x[:, 1],
            2,
            lambda y: y @ np.linalg.cholesky([[1, 0.4], [0.4, 1]]).T,
        ),
        "a forest that relies on 1 column, which is shifted": (forest, 1, lambda y: y + 0.4),
    }


def features_model(quick):
    runs = 1 if quick else 100
    for name, (function, width, change) in scenarios().items():

        def rate(change, moved, name=name, width=width, **options):
            rejected = 0
            for rng in harness.generators(name, runs):
                x, y = rng.normal(size=(2, ROWS, width + NUISANCE))
                y = np.hstack([change(y[:, :width]), y[:, width:] + moved])
                rejected += pvalue(x, y, rng, **options) <= harness.LEVEL
            return rejected / runs

        yield {
            "Model and change": name,
            "Power, default": rate(change, 0),
            "Power, `model=`": rate(change, 0, model=function),
            "Alarms at a nuisance shift, `model=`": rate(np.array, 0.3, model=function),
        }


if __name__ == "__main__":
    harness.run(__doc__, features_level=features_level, features_model=features_model)
