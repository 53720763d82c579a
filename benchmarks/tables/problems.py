"""Faults planted in real tables, and patterns in numbers that a kernel in all columns misses.

Each generator takes (rng, n, effect) and returns X and Y; an effect of 0 is the null.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

import ammd
from benchmarks.harness import SHARED, shared

GAP_SHARE = 0.15


def table(name):
    return shared("tables").table(name)


def faulty(rng, n, effect, *, source, column, change):
    """Two samples of a table, with `change(values, rng, effect, sample)` in one column of the second."""
    rows = source().sample(2 * n, random_state=rng)
    x, y = rows.iloc[:n].reset_index(drop=True), rows.iloc[n:].reset_index(drop=True)
    return x, y.assign(**{column: change(y[column], rng, effect, y)}) if effect else y


def _hit(values, rng, share):
    return rng.random(len(values)) < share


def shuffled(values, rng, share, sample):
    return shared("tables").shuffled(values, rng, share)


def blanked(values, rng, share, sample):
    return values.mask(_hit(values, rng, share))


def filled(values, rng, share, sample):
    return values.mask(_hit(values, rng, share), round(values.mean(), 1))


def renamed(values, rng, share, sample):
    return values.mask(_hit(values, rng, share), values.str.upper() + "!")


def evened(values, rng, share, sample):
    return values.mask(_hit(values, rng, share), rng.choice(values.unique(), len(values)))


def partly_rounded(values, rng, share, sample):
    return values.mask(_hit(values, rng, share), values.round(-2))


def shifted(values, rng, size, sample):
    return values + size * values.std()


def shifted_by_sex(values, rng, size, sample):
    """Up for women and down for men, so that the mean stays."""
    women = sample["sex"] == "Female"
    return values + np.round(size * values.std() * (women - women.mean()))


def gaps_follow_age(values, rng, share, sample):
    """As many gaps as before, of which a share move to the old."""
    chances = GAP_SHARE * (1 + share * (2 * sample["age"].rank(pct=True) - 1))
    return (
        adult()["fnlwgt"]
        .sample(len(values), random_state=rng)
        .set_axis(values.index)
        .mask(_hit(values, rng, chances))
    )


@cache
def gapped_adult():
    """With gaps in numbers and categories, and a category of 3,000 levels with Zipf's shares."""
    rng, rows = np.random.default_rng(0), table("adult").replace("?", np.nan)
    shares = 1 / np.arange(1, 3001)
    towns = [f"town {number}" for number in rng.choice(3000, len(rows), p=shares / shares.sum())]
    return rows.assign(town=towns, fnlwgt=blanked(rows["fnlwgt"], rng, GAP_SHARE, rows))


@cache
def higgs():
    rows = table("higgs").iloc[:, 1:14]
    return rows.assign(**{name: rows[name].map("tag {:.0f}".format) for name in rows if "btag" in name})


def _beside_noise(rng, pairs, width):
    return tuple(np.c_[pair, rng.random((len(pair), width - 2))] for pair in pairs)


def checkerboard(rng, n, effect, *, squares=4, width=10):
    """Two uniform columns, of which the second sample favours the black squares."""
    points = rng.random((4 * n, 2))
    black = (points * squares).astype(int).sum(axis=1) % 2
    kept = rng.random(4 * n) * (1 + effect) < 1 + effect * (2 * black - 1)
    return _beside_noise(rng, (rng.random((n, 2)), points[kept][:n]), width)


def opposite_checkerboards(rng, n, effect, *, squares=4, width=10):
    """One sample favours the black squares and the other the white, so that the pool shows nothing."""
    x, y = (checkerboard(rng, n, effect, squares=squares, width=width)[1] for _ in range(2))
    x[:, 0] = 1 - x[:, 0]
    return x, y


def ring_in_noise(rng, n, effect):
    """Some rows of two Gaussian columns move to a ring of the same variance."""
    x, y = rng.standard_normal((2, n, 12))
    moved = _hit(y, rng, effect)
    y[moved, :2] *= rng.normal(2**0.5, 0.1, (moved.sum(), 1)) / np.linalg.norm(
        y[moved, :2], axis=1, keepdims=True
    )
    return x, y


def beside_needles(rng, n, effect, *, distance=1.0, tightness=0.1, thickness=0.1, width=9):
    """A small, tight cluster appears at some distance from one of five long, thin ones."""
    centres, axes = 2 * rng.standard_normal((5, width)), rng.standard_normal((6, width))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    which = rng.integers(5, size=(2, n))
    x, y = (
        centres[which]
        + 2 * rng.standard_normal((2, n, 1)) * axes[which]
        + thickness * rng.standard_normal((2, n, width))
    )
    new = _hit(y, rng, effect)
    y[new] = centres[0] + distance * axes[5] + tightness * rng.standard_normal((new.sum(), width))
    return x, y


@cache
def marrow():
    """The cells of ten healthy people, and the abnormal cells of each of ten patients with leukaemia.

    Those are the tenth of a patient's cells that lie densest, relative to the healthy cells around them.
    """
    sheet = pd.read_csv(SHARED / "data/aml/samples.csv")
    clouds = ammd.read_clouds([SHARED / "data/aml" / file for file in sheet["file"]])
    cells, is_patient = np.array([frame.to_numpy() for frame in clouds.values()]), sheet["label"] == "aml"
    healthy = np.concatenate(cells[~is_patient])
    spread, abnormal = healthy.std(axis=0), []
    for own in cells[is_patient]:
        to_own, to_healthy = (
            KDTree(known / spread).query(own / spread, 10)[0][:, -1] for known in (own, healthy)
        )
        abnormal.append(own[np.argsort(to_own / to_healthy)[: len(own) // 10]])
    return healthy, abnormal


def residual_disease(rng, n, effect):
    """Healthy cells, of which a few in the second sample give way to one patient's abnormal ones."""
    healthy, patients = marrow()
    x, y = rng.choice(healthy, (2, n), replace=False)
    new = _hit(y, rng, effect)
    y[new] = rng.choice(patients[rng.integers(len(patients))], new.sum(), replace=False)
    return x, y


def _shared_fault(name, rng, n, effect):
    return shared("tables").draw(shared("tables").FAULTS[name], rng, n, null=not effect)


def shared_faults():
    return {name: (partial(_shared_fault, name), 1000, 1) for name in shared("tables").FAULTS}


adult, diamonds, elec = (partial(table, name) for name in ("adult", "diamonds", "elec"))

# name: (table, column, change, rows in each sample, effect)
OWN_FAULTS = {
    "blanked_hours": (adult, "hours", blanked, 500, 0.025),
    "more_gaps": (gapped_adult, "fnlwgt", blanked, 500, 0.11),
    "gaps_follow_age": (gapped_adult, "fnlwgt", gaps_follow_age, 1000, 0.9),
    "renamed_towns": (gapped_adult, "town", renamed, 1000, 0.15),
    "renamed_colours": (diamonds, "color", renamed, 500, 0.03),
    "evened_clarity": (diamonds, "clarity", evened, 500, 0.3),
    "shuffled_cut": (diamonds, "cut", shuffled, 500, 0.2),
    "shuffled_education": (adult, "education", shuffled, 500, 0.04),
    "shuffled_income": (adult, "income", shuffled, 500, 0.4),
    "weight_by_sex": (adult, "fnlwgt", shifted_by_sex, 500, 0.6),
    "filled_momentum": (higgs, "lepton_pT", filled, 500, 0.03),
    "rounded_prices": (diamonds, "price", partly_rounded, 500, 0.2),
    "shifted_weight": (adult, "fnlwgt", shifted, 500, 0.22),
    "shifted_jet": (higgs, "jet1_eta", shifted, 300, 0.3),
    "shuffled_transfer": (elec, "transfer", shuffled, 500, 0.2),
}

PATTERNS = {
    "checkerboard": (checkerboard, 500, 0.35),
    "fine_checkerboard": (partial(checkerboard, squares=7, width=6), 1000, 0.35),
    "ring_in_noise": (ring_in_noise, 500, 0.45),
    "beside_needles": (beside_needles, 200, 0.04),
    "residual_disease": (residual_disease, 200, 0.04),
    "rarer_disease": (residual_disease, 1000, 0.015),
    "far_from_needles": (partial(beside_needles, distance=4, tightness=0.2), 200, 0.04),
}


def own_faults():
    return {
        name: (partial(faulty, source=source, column=column, change=change), n, effect)
        for name, (source, column, change, n, effect) in OWN_FAULTS.items()
    }


TABLE_PROBLEMS = own_faults() | PATTERNS | shared_faults()
