"""Simulated cohorts of every design: five populations in four markers, which vary from donor to donor.

Each generator takes a NumPy Generator and returns the arguments of `compare_groups`. With no `change`, what
the design tests has no effect on the cells.
"""

from functools import partial

import numpy as np
import pandas as pd

CENTRES = np.array([[0, 0, 0, 0], [4, 0, 1, 0], [0, 4, 0, 1], [3, 3, 3, 0], [0, 1, 4, 4]], float)
SHARES = np.array([0.4, 0.25, 0.2, 0.1, 0.05])


def donor(rng, size=1.0):
    """How far one donor's populations are moved, and the logarithms of how much each is enlarged."""
    moves = rng.normal(0, 0.15 * size, 4) + rng.normal(0, 0.1 * size, CENTRES.shape)
    return np.column_stack([moves, rng.normal(0, 0.25 * size, len(SHARES))])


def cells(rng, n_cells, effects, spread=0.7):
    shares = SHARES * np.exp(effects[:, -1])
    kinds = rng.choice(len(shares), n_cells, p=shares / shares.sum())
    return (CENTRES + effects[:, :-1])[kinds] + rng.normal(0, spread, (n_cells, 4))


def effect(*, shift=0.0, growth=1.0, population=3):
    """A move of every population along the first marker, and the growth of one."""
    effects = np.zeros((len(SHARES), 5))
    effects[:, 0], effects[population, -1] = shift, np.log(growth)
    return effects


def two_groups(rng, sizes=(10, 10), counts=(200, 200), donors=1.0, change=0):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    clouds = [cells(rng, counts[g], donor(rng, donors) + (g == 1) * change) for g in groups]
    return {"clouds": clouds, "groups": groups}


def ragged(rng):
    """Counts from 20 to 2,000 that partly follow the group."""
    groups = np.repeat([0, 1], [16, 8])
    counts = np.clip(rng.lognormal(6 - groups, 1), 20, 2000).astype(int)
    return {"clouds": [cells(rng, count, donor(rng, 0.3)) for count in counts], "groups": groups}


def repeated(rng, mixed=False):
    """One to three samples for each subject, and more in one group."""
    subjects = np.repeat(np.arange(14), [1, 1, 1, 1, 1, 2, 2, 1, 3, 2, 3, 2, 3, 3])
    groups, donors = (subjects >= 8).astype(int), [donor(rng) for _ in range(14)]
    if mixed:
        groups[[5, -1, -4]] ^= 1
    clouds = [cells(rng, 150, donors[subject] + donor(rng, 0.3)) for subject in subjects]
    return {"clouds": clouds, "groups": groups, "subjects": subjects}


def paired(rng):
    donors, groups = [donor(rng) for _ in range(9)], np.arange(18) % 2
    clouds = [cells(rng, 400 if g else 100, donors[i // 2] + donor(rng, 0.3)) for i, g in enumerate(groups)]
    return {"clouds": clouds, "groups": groups, "subjects": np.arange(18) // 2}


def batched(rng, change=0):
    """Three batches, each with its own gain and offset in every marker, and 25%, 50% or 75% of cases."""
    batches, groups = np.repeat([0, 1, 2], 8), np.concatenate([np.arange(8) < n for n in (2, 4, 6)])
    gains, offsets = rng.lognormal(0, 0.15, (3, 4)), rng.normal(0, 0.6, (3, 4))
    clouds = [
        cells(rng, 150, donor(rng) + group * change) * gains[batch] + offsets[batch]
        for batch, group in zip(batches, groups, strict=True)
    ]
    return {"clouds": clouds, "groups": groups, "batches": batches}


def with_covariate(rng, sizes=(12, 12), strength=0.3, donors=1.0, change=0):
    """Age is correlated 0.6 with the group. It moves every population, and enlarges one."""
    groups = np.repeat([0, 1], sizes)
    ages = 0.6 * (groups - groups.mean()) / groups.std() + 0.8 * rng.normal(size=len(groups))
    ageing = effect(shift=strength, growth=1 + strength, population=1)
    clouds = [
        cells(rng, 150, donor(rng, donors) + age * ageing + g * change)
        for age, g in zip(ages, groups, strict=True)
    ]
    return {"clouds": clouds, "groups": groups, "covariates": {"age": 50 + 10 * ages}}


def continuous(rng):
    return two_groups(rng) | {"groups": rng.lognormal(size=20)}


def one_pair(rng, change=0):
    """Groups 1 and 0 are set against each other, and a third differs from both."""
    groups = np.repeat([0, 1, 2], 8)
    changes = [0, change, effect(shift=0.5, growth=3)]
    clouds = [cells(rng, 200, donor(rng) + changes[group]) for group in groups]
    return {"clouds": clouds, "groups": groups, "contrast": (1, 0)}


def trend(rng, change=0, n_subjects=10):
    """Three or four visits on uneven days. Each subject drifts in its own direction, about `change`."""
    rows, clouds = [], []
    for subject in range(n_subjects):
        start, drift = donor(rng), donor(rng) + change
        for day in np.sort(rng.uniform(0, 100, 3 + subject % 2)):
            rows.append((subject, day))
            clouds.append(cells(rng, 150, start + donor(rng, 0.3) + (day / 100 - 0.5) * drift))
    subjects, days = np.array(rows).T
    return {"clouds": clouds, "groups": days, "subjects": subjects.astype(int)}


def visits(rng, change=0, n_subjects=10):
    """Four visits, taken as categories. Each subject drifts in its own direction, about `change`."""
    clouds = []
    for _ in range(n_subjects):
        start, drift = donor(rng), donor(rng, 1.5) + change
        clouds += [cells(rng, 150, start + donor(rng, 0.3) + t * drift) for t in np.linspace(-0.5, 0.5, 4)]
    return {"clouds": clouds, "groups": list("abcd") * n_subjects, "subjects": np.arange(len(clouds)) // 4}


def arm_by_visit(rng, change=0, sizes=(10, 6), n_visits=2):
    """The arms differ from the start, and time acts on both alike. Only `change` is an interaction."""
    arms = np.repeat(["placebo", "treated"], sizes)
    rows, clouds = [], []
    for subject, arm in enumerate(arms):
        age, treated = rng.normal(), arm == "treated"
        start = donor(rng) + treated * effect(growth=1.5, population=4) + age * effect(shift=0.1)
        for visit, time in enumerate(np.linspace(0, 1, n_visits)):
            rows.append({"subject": subject, "arm": arm, "visit": f"v{visit}", "age": age})
            own = time * (effect(growth=1.5, population=2) + treated * change)
            clouds.append(cells(rng, 200, start + own + donor(rng, 0.4)))
    formula = {"formula": "arm * visit + age", "test": "arm:visit"}
    return {"clouds": clouds, "design": pd.DataFrame(rows), "subjects": "subject", **formula}


def arm_by_sex(rng, change=0):
    """Two factors between subjects, with cells of unequal size. Each enlarges a population of its own."""
    sheet = pd.DataFrame(
        {"arm": np.repeat([0, 0, 1, 1], [10, 6, 7, 9]), "sex": np.repeat([0, 1, 0, 1], [10, 6, 7, 9])}
    )
    of_arm, of_sex = effect(growth=1.5, population=4), effect(growth=1.5, population=2)
    clouds = [
        cells(rng, 200, donor(rng) + a * of_arm + s * of_sex + a * s * change) for a, s in sheet.to_numpy()
    ]
    return {"clouds": clouds, "design": sheet, "formula": "arm * sex"}


def survival(rng, change=0, n_subjects=40, with_age=False):
    """Each s.d. of a hidden risk doubles the hazard, and adds `change` / 2 to the cells.

    About 40% are censored. Age, if given, acts on the hazard, the censoring and the cells.
    """
    risks, ages = rng.normal(size=(2, n_subjects)) * [[1], [with_age]]
    ends = rng.exponential(size=n_subjects) / 2 ** (risks + ages)
    follow_up = rng.exponential(1.6, n_subjects) * 1.5**ages
    ageing = effect(shift=0.2, growth=1.3, population=1)
    clouds = [
        cells(rng, 150, donor(rng) + r * change / 2 + a * ageing) for r, a in zip(risks, ages, strict=True)
    ]
    outcome = {"groups": np.minimum(ends, follow_up), "events": ends <= follow_up}
    return {"clouds": clouds, **outcome, "covariates": {"age": ages} if with_age else None}


def unequal_spread(rng, change=0, kind="all", n_cells=400):
    """6 patients who vary much more than 24 controls do, about the same mean shares."""
    groups, clouds = np.repeat([0, 1], [24, 6]), []
    for ill in groups:
        if kind == "all":
            shares = rng.dirichlet(SHARES * (25 if ill else 400))
        else:
            size = 0.4 if ill else 0.08
            factor = (
                rng.lognormal(-2 * size**2, 2 * size) if kind == "skewed" else 1 + size * rng.uniform(-2, 2)
            )
            own = min(SHARES[3] * factor, 0.9)
            shares = np.insert(np.delete(SHARES, 3) * (1 - own) / (1 - SHARES[3]), 3, own)
        effects = donor(rng, 0.3)
        effects[:, -1] = np.log(shares / SHARES + 1e-12)
        clouds.append(cells(rng, n_cells, effects + ill * change))
    return {"clouds": clouds, "groups": groups}


NULLS = {
    "Donor effects": two_groups,
    "4 against 4": partial(two_groups, sizes=(4, 4)),
    "One group has a tenth of the cells": partial(two_groups, sizes=(18, 6), counts=(600, 60), donors=0.3),
    "Counts from 20 to 2,000 that follow the group": ragged,
    "Paired, with unequal counts": paired,
    "Repeated samples": repeated,
    "Mixed": partial(repeated, mixed=True),
    "Three groups": partial(two_groups, sizes=(8, 6, 4), counts=(200, 200, 100)),
    "Continuous outcome": continuous,
    "Covariate": with_covariate,
    "Strong covariate, 30 against 10": partial(with_covariate, sizes=(30, 10), strength=1, donors=0.3),
}
WITH_POWER = {
    "Aligned batches": batched,
    "One pair among three groups": one_pair,
    "Trend": trend,
    "Four visits as categories": visits,
    "Arm by visit": arm_by_visit,
    "Arm by three visits": partial(arm_by_visit, sizes=(7, 7), n_visits=3),
    "Arm by sex": arm_by_sex,
    "Survival": survival,
    "Survival with a covariate": partial(survival, with_age=True),
}
UNEQUAL_SPREADS = {
    "All shares vary": unequal_spread,
    "One share varies": partial(unequal_spread, kind="one"),
    "One share varies, with skew": partial(unequal_spread, kind="skewed"),
}
