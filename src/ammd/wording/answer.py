"""What a study found, in the words that the command prints and the report opens with."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ammd.words import (
    ALPHA,
    counted,
    fold,
    group_name,
    joined,
    leading_regions,
    near_one,
    p_equals,
    p_value,
    percent,
)

if TYPE_CHECKING:
    from ammd.cohort.results import GroupTest
    from ammd.cohort.study import Study

NOT_SHOWN = "That does not show that there is none: a small one may need more {}."

_MOST_FINDINGS, _MOST_NAMED = 4, 4


class Finding(NamedTuple):
    region: int
    name: str
    change: str


@dataclass(frozen=True)
class Answer:
    verdict: Literal["found", "doubtful", "none"]
    headline: str
    lead: str
    findings: Sequence[Finding] = ()
    closing: str = ""
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        findings = [f"  - {name} (region {region}): {change}" for region, name, change in self.findings]
        return "\n".join(filter(None, [self.headline, self.lead, *findings, self.closing, *self.notes]))


def study_answer(
    study: Study, *, column: str, unused: Sequence[str], confounded: bool, suspect: Collection[int]
) -> Answer:
    """`column` is what the sheet calls the groups, and `unused` are its columns that could be groups.

    `suspect` are the regions that may be artefacts.
    """
    levels = sorted(study.levels, key=lambda level: level != study.case)
    names = [group_name(level, column) for level in levels]
    if (test := study.test) is None:
        answer = _untested(study, unused)
    elif test.pvalue > ALPHA:
        answer = _not_found(study, test, names, column)
    else:
        claim = f"The {joined(names)} samples differ" if len(names) == 2 else f"The cells vary with {column}"
        findings = [
            Finding(
                number,
                row["name"],
                f"{_change(study, row, names, column)} (adjusted {p_equals(row['pvalue_adjusted'])})."
                + " May be an artefact." * (number in suspect),
            )
            for number, row in study.regions.loc[leading_regions(study.regions, _MOST_FINDINGS)].iterrows()
        ]
        answer = Answer(
            "doubtful" if confounded else "found",
            f"{claim} ({p_equals(test.pvalue)}){', but the cause may be technical' * confounded}.",
            f"{_strength(test)} {_where(study)}",
            findings,
            _classifier(study),
        )
    return replace(answer, notes=study.notes)


def floor_reached(n_permutations: int) -> str:
    return f"That is the smallest p-value that {counted(n_permutations, 'relabelling')} can give."


def beyond_floor(asymptotic: float | None, pvalue: float) -> str:
    if asymptotic is None or asymptotic >= pvalue / 2:
        return ""
    size = "below 1e-12" if asymptotic < 1e-12 else f"about {asymptotic:.0e}"
    return f"The asymptotic p-value, which is approximate, is {size}."


def _untested(study: Study, unused: Sequence[str]) -> Answer:
    count, sizes = len(study.names), np.bincount(study.network.clusters)[1:]
    if "group" in study.samples:
        return Answer("none", "There are too few subjects to test the groups.", "")
    lead = "No groups were given, so nothing was tested."
    if unused:
        lead += f" To test some, give --group and a column: {', '.join(unused[:8])}."
    if len(sizes) > 1:
        return Answer(
            "none", f"The {count} samples fall into {len(sizes)} clusters, of {joined(sizes)}.", lead
        )
    if count > 2:
        return Answer("none", f"No separate clusters were found among the {count} samples.", lead)
    headline = f"The distance between {joined(study.names)} is {np.asarray(study.distances)[0, 1]:.2g}."
    return Answer(
        "none",
        headline,
        "Nothing was tested. The command 'ammd test' tells whether two files differ, and where.",
    )


def _not_found(study: Study, test: GroupTest, names: list[str], column: str) -> Answer:
    few = 0 < len(names) <= _MOST_NAMED
    claim = f"difference between {joined(names)}" if few else f"link between the cells and {column}"
    p = p_equals(test.pvalue)
    if test.smallest_pvalue > ALPHA:
        lead = "Take the regions as leads, not as findings."
        lacking = "subjects" if test.enumerated else "relabellings"
        return Answer("none", f"There are too few {lacking} to show a {claim} ({p}).", lead)
    return Answer(
        "none", f"No clear {claim} was found ({p}).", NOT_SHOWN.format("subjects"), (), _classifier(study)
    )


def _strength(test: GroupTest) -> str:
    if test.pvalue > test.smallest_pvalue * (1 + 1e-9):
        often = 100 * float(p_value(test.pvalue))  # rounded as the headline is
        text = f"Shuffled labels give a difference this large {often:g}% of the time."
    elif test.enumerated:
        text = "That is the smallest p-value that this design can give."
    else:
        text = floor_reached(len(test.null_distribution))
    return text + " It is approximate, because covariates were regressed out." * (not test.exact)


def _where(study: Study) -> str:
    count = (study.regions["pvalue_adjusted"] <= ALPHA).sum()
    markers = f"The most telling markers are {joined(study.top_markers[:3])}. " * (len(study.markers) > 3)
    if count == 0:
        return f"{markers}No single region of cells is significant by itself."
    verb, ending = "differs" if count == 1 else "differ", ". The clearest:" if count > _MOST_FINDINGS else ":"
    return f"{markers}Of {len(study.regions)} regions of cells, {count} {verb}{ending}"


def group_medians(study: Study) -> Any:
    """Groups x regions: the median share of a sample's cells."""
    return study.region_shares.groupby(study.samples["group"]).median()


def _change(study: Study, region: Any, names: list[str], column: str) -> str:
    way = "more" if region["direction"] == "up" else "fewer"
    if not names:
        return f"{way} at higher {column}, {fold(region['fold_change'])} for each s.d."
    if len(names) == 2:
        case, rest = percent(region["share_case"]), percent(region["share_rest"])
        return f"{way} in {names[0]}, {case} of cells against {rest}"
    # The groups that differ need not include the case group.
    medians = group_medians(study)[region.name]
    least, most = (
        f"{percent(medians[level])} in {group_name(level, column)}"
        for level in (medians.idxmin(), medians.idxmax())
    )
    return f"its median share runs from {least} to {most}"


def _classifier(study: Study) -> str:
    if study.auc is None:
        return ""
    text = f"On subjects left out of training, the classifier's AUC is {near_one(study.auc)} (0.5 is chance)"
    batches = study.batch_validation
    return f"{text}; with whole batches left out, it is {near_one(batches.auc)}." if batches else f"{text}."
