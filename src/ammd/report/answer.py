"""What a study found, in the words that the command prints and the report opens with."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ammd.words import ALPHA, counted, joined, p_equals, p_value, percent

if TYPE_CHECKING:
    from ammd.cohort.results import GroupTest
    from ammd.cohort.study import Study

_MOST_FINDINGS = 5


@dataclass(frozen=True)
class Answer:
    verdict: Literal["found", "doubtful", "none"]
    headline: str
    lead: str = ""
    findings: tuple[str, ...] = ()
    closing: str = ""

    def __str__(self) -> str:
        return "\n".join(
            filter(None, [self.headline, self.lead, *(f"  - {x}" for x in self.findings), self.closing])
        )


def study_answer(study: Study, *, column: str, confounded: bool, suspect: Collection[int]) -> Answer:
    """`column` is what the sheet calls the groups, and `suspect` are regions that may be artefacts."""
    if (test := study.test) is None:
        return _without_test(study)
    levels = sorted(study.levels, key=lambda level: level != study.case)
    # "1" or "yes" means nothing without its column.
    names = [
        f"{column} {x}" if str(x).lower().strip("-.0123456789") in ("", "yes", "no") else x for x in levels
    ]
    p, groups = p_equals(test.pvalue), joined(names, 4)
    if test.smallest_pvalue > ALPHA:
        return Answer(
            "none",
            f"There are too few subjects to tell whether the {'groups differ' if levels else 'outcome matters'} ({p}).",
            f"Whatever the cells show, this design cannot give a p-value below {p_value(test.smallest_pvalue)}. "
            "Take the regions as leads, not as findings.",
        )
    if test.pvalue > ALPHA:
        claim = f"difference between {groups}" if levels else f"link between the cells and {column}"
        lead = "That does not show that there is none: a small one may need more subjects."
        return Answer(
            "none", f"No clear {claim} was found ({p}).", lead, closing=_classifier(study, found=False)
        )

    claim = f"The {groups} samples differ" if levels else f"The cells change with {column}"
    differing = study.regions[study.regions["pvalue_adjusted"] <= ALPHA]
    findings = tuple(
        f"Region {number}, {region['name']}: {_change(region, names, column)}"
        f"{' It may be an artefact.' * (number in suspect)}"
        for number, region in differing.head(_MOST_FINDINGS).iterrows()
    )
    return Answer(
        "doubtful" if confounded else "found",
        f"{claim} ({p}){', but the cause may be technical' * confounded}.",
        f"{_strength(test)} {_where(study, len(differing))}",
        findings,
        _classifier(study, found=True),
    )


def _without_test(study: Study) -> Answer:
    count, sizes = len(study.names), np.bincount(study.network.clusters)[1:]
    if study.levels:
        lead = "A test of groups needs several subjects in a group. Only the samples' distances and regions are given."
        return Answer("none", f"The groups {joined(study.levels, 4)} cannot be tested.", lead)
    lead = "No groups were given, so nothing was tested."
    if len(sizes) == 1:
        return Answer("none", f"The {count} samples do not fall into separate clusters.", lead)
    return Answer(
        "none", f"The {count} samples fall into {len(sizes)} clusters, of {joined(sizes)} samples.", lead
    )


def _strength(test: GroupTest) -> str:
    if test.pvalue <= test.smallest_pvalue * (1 + 1e-9):
        limit = "this design" if test.enumerated else counted(len(test.null_distribution), "relabelling")
        text = f"That is the smallest p-value that {limit} can give."
    else:
        text = f"Relabelling at random gives a difference this large {percent(test.pvalue)} of the time."
    return text + " It is approximate, because covariates were regressed out." * (not test.exact)


def _where(study: Study, count: int) -> str:
    markers = (
        f"The difference lies mostly in {joined(study.top_markers[:3])}." if len(study.markers) > 4 else ""
    )
    if count == 0:
        return f"{markers} No single region of cells is significant by itself.".strip()
    shown = f"; the first {_MOST_FINDINGS} are" if count > _MOST_FINDINGS else ""
    return f"{markers} Of {len(study.regions)} regions of cells, {count} differ{'s' * (count == 1)}{shown}:".strip()


def _change(region: Any, names: list[Any], column: str) -> str:
    p = f"adjusted {p_equals(region['pvalue_adjusted'])}"
    way = "more" if region["direction"] == "up" else "less"
    if not names:
        return f"{way} common at higher {column} ({fold(region['fold_change'])} for each s.d.; {p})."
    case, rest = percent(region["share_case"]), percent(region["share_rest"])
    if len(names) > 2:  # the groups that differ need not include the case group
        return f"{case} of cells in {names[0]}, against {rest} in the rest ({p})."
    return f"{way} common in {names[0]} ({case} of cells, against {rest}; {p})."


def fold(change: float) -> str:
    """A ratio, as so many times more or less."""
    size = max(change, 1 / change) if change > 0 else np.inf
    text = "over 100" if size > 100 else f"{size:.0f}" if size >= 10 else f"{size:.1f}"
    return f"{text}-fold {'up' if change >= 1 else 'down'}"


def _classifier(study: Study, *, found: bool) -> str:
    if study.auc is None:
        return ""
    text = f"On subjects left out of training, the classifier's AUC is {study.auc:.2f} (0.5 is chance, 1 is perfect)"
    if batches := study.batch_validation:
        text += f"; with whole batches left out, it is {batches.auc:.2f}"
    return f"{text}.{'' if found else ' Without a significant test, do not rely on it.'}"
