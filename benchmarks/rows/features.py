"""Level and power with feature maps and with a model's kernel.

python benchmarks/features.py {level,digits,model} [--runs N] [name ...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import ammd

DIGITS = Path(__file__).resolve().parents[2] / "shared/data/tables/mnist_5k.csv.gz"
PERMUTATIONS, NUISANCE = 199, 50


class Memoriser(TransformerMixin, BaseEstimator):
    """Learns every training row's label by heart, and does not declare that it needs labels."""

    def fit(self, X, y=None):
        self.tree_ = DecisionTreeRegressor(random_state=0).fit(X, y)
        return self

    def transform(self, X):
        return self.tree_.predict(X)[:, None]


def streams(name, runs):
    return np.random.default_rng([2027, *name.encode()]).spawn(runs)


def pvalue(x, y, rng, **options):
    return ammd.two_sample_test(x, y, n_permutations=PERMUTATIONS, rng=rng, **options).pvalue


def null(n, m, width, **options):
    return lambda rng: pvalue(rng.normal(size=(n, width)), rng.normal(size=(m, width)), rng, **options)


def leak(rng):
    x, y = rng.normal(size=(2, 100, 5))
    return pvalue(x, y, rng, features=Memoriser().fit(np.r_[x, y], np.repeat([0, 1], 100)).transform)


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


def level(names, runs):
    print(f"| Null case | Rejected of {runs:,} |\n|---|---|")
    counts = []
    for name in names or NULLS:
        counts.append(sum(NULLS[name](rng) <= 0.05 for rng in streams(name, runs)))
        print(f"| {name} | {counts[-1]} |", flush=True)
    lean = stats.binomtest(int(sum(counts)), runs * len(counts), 0.05, "greater").pvalue
    print(f"\nIn all {np.mean(counts) / runs:.4f}; against a true rate of 0.05, one-sided p = {lean:.2f}.")
    leaks = sum(leak(rng) <= 0.05 for rng in streams("leak", 50))
    print(f"The memorising map, fitted beforehand to the tested rows, is rejected in {leaks} of 50 runs.")


def digits(names, runs):
    """300 images against 300, of which 36 are extra eights, ones or fours."""
    table = np.loadtxt(DIGITS, delimiter=",")
    table = np.random.default_rng(0).permutation(table)
    pixels, digit = table[:, :-1] / 255, table[:, -1]
    reader = LogisticRegression(C=0.1, max_iter=300).fit(pixels[:2000], digit[:2000])
    maps = {"pixels": None, "PCA(20)": PCA(20), "a digit classifier's probabilities": reader.predict_proba}
    print("| Features | Power | Of the 20 images with the lowest witness, the extra digit |\n|---|---|---|")
    for name in names or maps:
        found, shares = 0, []
        for rng in streams("digits", runs):
            order, extra = 2000 + rng.permutation(3000), rng.choice([8, 1, 4])
            rows = np.r_[order[300:564], order[564:][digit[order[564:]] == extra][:36]]
            result = ammd.two_sample_test(pixels[order[:300]], pixels[rows], features=maps[name], rng=rng)
            found += result.pvalue <= 0.05
            shares.append(np.mean(digit[rows[np.argsort(result.witness(pixels[rows]))[:20]]] == extra))
        print(f"| {name} | {found / runs:.2f} | {np.mean(shares):.0%} |", flush=True)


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


def rows_needed(reject, name, runs):
    """The rows in each sample for a power of 0.8, between sizes that are a factor of root 2 apart."""
    size, before = 71, None
    while size < 20_000:
        power = 0.0
        for done, rng in enumerate(streams(f"{name} {size}", runs), 1):
            power += (reject(size, rng) - power) / done
            if done == 15 and power < 0.4:  # far from the target
                break
        if power >= 0.8:
            return size if before is None else size * 2 ** ((0.8 - power) / (power - before) / 2)
        size, before = round(size * 2**0.5), power
    return np.inf


def model(names, runs):
    print("| Model and change | Default | `model=` | Ratio | Alarms at a nuisance shift |")
    print("|---" * 5 + "|")
    for name, (function, width, change) in scenarios().items():
        if names and not any(part in name for part in names):
            continue

        def reject(size, rng, width=width, change=change, moved=0.0, **options):
            x, y = rng.normal(size=(2, size, width + NUISANCE))
            return pvalue(x, np.hstack([change(y[:, :width]), y[:, width:] + moved]), rng, **options) <= 0.05

        both = reject, partial(reject, model=function)
        default, ours = (rows_needed(each, name, runs) for each in both)
        alarms = [
            np.mean([each(200, rng, change=np.array, moved=0.3) for rng in streams(name, runs)])
            for each in both
        ]
        print(
            "| {} | {:.0f} | {:.0f} | {:.1f} | {:.2f}, {:.2f} |".format(
                name, default, ours, default / ours, *alarms
            ),
            flush=True,
        )


if __name__ == "__main__":
    tables = {"level": (level, 1000), "digits": (digits, 60), "model": (model, 150)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_intermixed_args()
    table, usual_runs = tables[arguments.table]
    table(arguments.names, arguments.runs or usual_runs)
