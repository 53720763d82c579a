"""Facts about acquisition that follow the group, and so could be what a test has found."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ammd.cohort.labels import Labels, encode
from ammd.errors import InputError
from ammd.stats.permutation import pvalue, relabel
from ammd.wording.study import listed

_UNLIKELY = 0.01


def follows_group(labels: Labels, facts: Mapping[str, Sequence[Any]], rng: np.random.Generator) -> list[str]:
    if labels.groups is None:
        return []
    outcome = labels.outcome() - labels.outcome().mean(axis=0)
    relabelled = outcome[relabel(labels.groups, n_permutations=999, rng=rng).draws]
    found = []
    for name, values in facts.items():
        if len(values) != len(outcome):
            raise InputError(f"There are {len(outcome)} samples, but {name!r} has {len(values)} values.")
        shares = [_explained(columns, relabelled) for columns in _readings(values)]
        # A small study cannot reach significance, but a fact that settles the group is still a warning.
        if any(pvalue(s) <= _UNLIKELY or (s[0] > 0.999 and pvalue(s) < 0.5) for s in shares):
            found.append(name)
    if not found:
        return []
    return [
        f"The group goes with the {listed(found)}, so the difference may come from how the samples were "
        "acquired. If the groups share some batches, name the batch to adjust for it."
    ]


def _readings(values: Sequence[Any]) -> list[np.ndarray]:
    """The values as categories and, where they are numbers or dates, as a trend."""
    texts = np.array([str(value) for value in values])
    codes, levels = encode(texts)
    readings = [np.eye(len(levels))[codes]]
    for kind in float, "datetime64[D]":
        try:
            order = np.unique(texts.astype(kind), return_inverse=True)[1]
        except ValueError:
            continue
        return [*readings, (order - order.mean())[:, None]]
    return readings


def _explained(columns: np.ndarray, relabelled: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(columns, axis=0)
    along = relabelled.mT @ (columns / np.where(lengths > 0, lengths, 1))
    return (np.square(along).sum(axis=(1, 2)) / np.square(relabelled[0]).sum()).round(9)
