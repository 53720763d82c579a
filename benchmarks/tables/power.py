"""Power on faults in real tables and on patterns in numbers, beside two valid rivals; and the level."""

import numpy as np
import pandas as pd
from scipy import stats

import ammd
from benchmarks import harness
from benchmarks.tables import problems

RUNS, RIVAL_RUNS, NULL_RUNS, CLAIM_RUNS = 100, 30, 1000, 300
PERMUTATIONS = 199


def boosted_trees(x, y, rng):
    """Trained on half of the rows; a rank test compares its scores on the other half."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    rows, is_second = pd.concat([x, y], ignore_index=True), np.repeat([False, True], [len(x), len(y)])
    for name in rows.select_dtypes(exclude="number"):
        common = rows[name].value_counts().index[:250]
        rows[name] = rows[name].where(rows[name].isin(common)).astype("category")
    training = rng.random(len(rows)) < 0.5
    model = HistGradientBoostingClassifier(random_state=0).fit(rows[training], is_second[training])
    scores, labels = model.decision_function(rows[~training]), is_second[~training]
    return stats.mannwhitneyu(scores[labels], scores[~labels], alternative="greater").pvalue


def column_tests(x, y, rng):
    """Kolmogorov-Smirnov or chi-square on each column and on its gaps, with Bonferroni's correction."""
    rows, is_second = pd.concat([x, y], ignore_index=True), np.repeat([False, True], [len(x), len(y)])

    def chi_square(values):
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        codes = np.where(np.bincount(codes)[codes] >= 10, codes, -1)  # rare levels as one
        return stats.chi2_contingency(stats.contingency.crosstab(codes, is_second).count).pvalue

    pvalues = []
    for name, values in rows.items():
        if pd.api.types.is_numeric_dtype(values):
            pvalues.append(stats.ks_2samp(x[name].dropna(), y[name].dropna(), method="asymp").pvalue)
            pvalues += [chi_square(values.isna())] if values.hasnans else []
        else:
            pvalues.append(chi_square(values))
    return min(pvalues) * len(pvalues)


def compare(name, problem, column, quick):
    draw, n, effect = problem
    found, named, rivals = 0, 0, []
    for run, rng in enumerate(harness.generators(f"tables {name}", 1 if quick else RUNS)):
        x, y = map(pd.DataFrame, draw(rng, n, effect))
        result = ammd.two_sample_test(x, y, n_permutations=PERMUTATIONS, rng=rng)
        if result.pvalue <= harness.LEVEL:
            found, named = found + 1, named + (column in result.top_columns[:2])
        if run < RIVAL_RUNS:
            rivals.append([test(x, y, rng) <= harness.LEVEL for test in (boosted_trees, column_tests)])
    trees, columns = np.mean(rivals, axis=0)
    row = {"Problem": f"`{name}`", "Rows": n, "ammd": f"{found / (run + 1):.2f}"}
    row |= {"Boosted trees": f"{trees:.2f}", "Column tests": f"{columns:.2f}"}
    return row if column is None else row | {"Column in the first two": f"{named} of {found}"}


def tables_faults(quick):
    faults = harness.shared("tables").FAULTS
    for name, problem in list(problems.shared_faults().items())[: 1 if quick else None]:
        yield compare(name, problem, faults[name].column, quick) | {
            "ammd 0.1.0": f"{faults[name].released:.2f}"
        }


def tables_more_faults(quick):
    for name, problem in list(problems.own_faults().items())[: 1 if quick else None]:
        yield compare(name, problem, problems.OWN_FAULTS[name][1], quick)


def tables_patterns(quick):
    patterns = problems.PATTERNS | {"opposite_checkerboards": (problems.opposite_checkerboards, 500, 0.6)}
    for name, problem in list(patterns.items())[: 1 if quick else None]:
        yield compare(name, problem, None, quick)


def tables_level(quick):
    """Of the test and, in the first runs, of the claims that it makes about columns and rules."""
    cases = {
        "Census with gaps and 3,000 towns": (problems.gapped_adult(), 30, 200),
        "Its towns, countries and jobs alone": (
            problems.gapped_adult()[["town", "country", "occupation"]],
            100,
            100,
        ),
        "Diamonds": (problems.diamonds(), 100, 100),
    }
    for name, (table, n, m) in cases.items():
        rejected, claims = [], []
        for rng in harness.generators(f"tables level {name}", 2 if quick else NULL_RUNS):
            rows = table.sample(n + m, random_state=rng)
            result = ammd.two_sample_test(rows[:n], rows[n:], n_permutations=99, rng=rng)
            rejected.append(result.pvalue <= harness.LEVEL)
            if len(claims) < CLAIM_RUNS:
                claims.append([bool(result.leading_changes(1)), bool(result.rules)])
        columns, rules = np.sum(claims, axis=0)
        yield {
            "Table": name,
            "Rows": f"{n} and {m}",
            "Rejections": f"{sum(rejected)} of {len(rejected):,}",
            "Any column blamed": f"{columns} of {len(claims)}",
            "Any rule": f"{rules} of {len(claims)}",
        }


if __name__ == "__main__":
    harness.run(
        __doc__,
        tables_faults=tables_faults,
        tables_more_faults=tables_more_faults,
        tables_patterns=tables_patterns,
        tables_level=tables_level,
    )
