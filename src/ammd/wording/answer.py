"""What a study found, in the words that the command prints and the report opens with."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from ammd.wording import design as design_words
from ammd.wording.prediction import describe_auc
from ammd.words import ALPHA, counted, fold, group_name, joined, near_one, p_equals, p_value, percent

if TYPE_CHECKING:
    import pandas as pd

    from ammd.cohort.design.design import Design
    from ammd.cohort.results import GroupTest
    from ammd.cohort.study import Study

NOT_SHOWN = "That does not show that there is none: a small one may need more {}."

_MOST_REGIONS, _MOST_STATES, _MOST_TYPES, _MOST_PAIRS = 3, 3, 3, 4
_FEW_MARKERS, _MOST_GENES = 3, 6


class Finding(NamedTuple):
    region: int  # 0 for a finding that is no region: a change of state, a cell type or a difference in spread
    name: str
    change: str
    state: int | None = None  # its row in `Study.states`, for a change of state

    def __str__(self) -> str:
        where = f" (region {self.region})" if self.region else ""
        return f"{self.name}{where}: {self.change}"


@dataclass(frozen=True)
class Answer:
    verdict: Literal["found", "doubtful", "none"]
    headline: str
    lead: str
    findings: Sequence[Finding] = ()
    closing: str = ""
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        findings = [f"  - {finding}" for finding in self.findings]
        return "\n".join(filter(None, [self.headline, self.lead, *findings, self.closing, *self.notes]))


def study_answer(
    study: Study,
    *,
    unused: Sequence[str] = (),
    suspect: Collection[int] = (),
    genes: pd.DataFrame | None = None,
) -> Answer:
    """`unused` are the sheet's columns that could be groups; `suspect` regions may be artefacts."""
    test, design = study.test, study.design
    if test is None or design is None:
        return replace(_untested(study, unused), notes=study.notes)
    found, absent = design_words.claim(design, study.labels, _case(study))
    if test.pvalue > ALPHA:
        return replace(_not_found(study, test, absent), notes=study.notes)
    return Answer(
        "found",
        f"{found} ({p_equals(test.pvalue)}).",
        " ".join(filter(None, [_strength(test), _pairs(study), _where(study)])),
        findings(study, suspect, genes),
        _classifier(study),
        study.notes,
    )


def findings(study: Study, suspect: Collection[int] = (), genes: pd.DataFrame | None = None) -> list[Finding]:
    """The changes that are significant, and that no other change explains."""
    if (design := study.design) is None or study.test is None:
        return []
    found = list(_state_findings(study, design))
    for number, row in _undiluted(study.regions).head(_MOST_REGIONS).iterrows():
        sentences = [_change(study, design, row, study.region_shares[number]), f"Gate: {row['gate']}."]
        if genes is not None:
            sentences += _genes(genes[genes["region"] == number])
        if number in suspect:
            sentences.append("May be an artefact.")
        found.append(Finding(number, row["name"], " ".join(sentences)))
    if (populations := study.populations) is not None and (shares := study.population_shares) is not None:
        for name, row in _undiluted(populations).head(_MOST_TYPES).iterrows():
            found.append(Finding(0, name, _change(study, design, row, shares[name])))
    return found or list(_spread_findings(study))


def floor_reached(n_permutations: int) -> str:
    return f"That is the smallest p-value that {counted(n_permutations, 'shuffle')} of the labels can give."


def beyond_floor(asymptotic: float | None, pvalue: float) -> str:
    if asymptotic is None or asymptotic >= pvalue / 2:
        return ""
    size = "below 1e-12" if asymptotic < 1e-12 else f"about {asymptotic:.0e}"
    return f"The asymptotic p-value, which is approximate, is {size}."


def _untested(study: Study, unused: Sequence[str]) -> Answer:
    count, sizes = len(study.names), np.bincount(study.network.clusters)[1:]
    if study.labels.groups is not None:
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


def _not_found(study: Study, test: GroupTest, absent: str) -> Answer:
    p = p_equals(test.pvalue)
    if test.smallest_pvalue > ALPHA:
        lead = "Take the regions as leads, not as findings."
        lacking = "permutations" if lacks_permutations(test) else "subjects"
        return Answer("none", f"There are too few {lacking} to show any {absent} ({p}).", lead)
    lead = NOT_SHOWN.format("subjects")
    if (detectable := study.detectable_fold_change) is not None:
        lead += (
            f" A {detectable:.1f}-fold rise in a population that holds 5% of the cells would have been found "
            "about four times in five."
        )
    return Answer("none", f"No clear {absent} was found ({p}).", lead, (), _classifier(study))


def lacks_permutations(test: GroupTest) -> bool:
    """Whether it is the number of permutations, and not the design, that limits the p-value."""
    return not test.enumerated and test.smallest_pvalue * (len(test.null_distribution) + 1) < 1.5


def _strength(test: GroupTest) -> str:
    at_floor = test.pvalue <= test.smallest_pvalue * (1 + 1e-9)
    if at_floor and test.enumerated:
        text = "That is the smallest p-value that this design can give."
    elif at_floor and lacks_permutations(test):
        text = floor_reached(len(test.null_distribution))
    else:
        often = 100 * float(p_value(test.pvalue))  # rounded as the headline is
        text = f"Shuffled labels give a difference this large {often:g}% of the time."
    return text if test.exact else f"{text} In this design it is approximate."


def _pairs(study: Study) -> str:
    if not study.has_pairs or (pairs := study.pairs) is None:
        return ""
    found = pairs[pairs["pvalue_adjusted"] <= ALPHA].sort_values("pvalue_adjusted", kind="stable")
    if found.empty:
        return "No two groups differ significantly by themselves."
    column = study.labels.name
    named = [
        f"{group_name(case, column)} from {group_name(rest, column)} ({_adjusted(pvalue)})"
        for case, rest, pvalue in found[["case", "rest", "pvalue_adjusted"]].itertuples(index=False)
    ]
    return f"Taken in pairs, these differ: {joined(named, _MOST_PAIRS)}."


def _where(study: Study) -> str:
    count, sentences = len(_undiluted(study.regions)), []
    if len(study.markers) > _FEW_MARKERS and (ranking := study.marker_ranking) is not None:
        labels = dict(zip(study.markers, study.marker_labels, strict=True))
        telling = [labels[name] for name in ranking.index[ranking >= ranking.max() / 8][:_FEW_MARKERS]]
        verb = "marker is" if len(telling) == 1 else "markers are"
        sentences.append(f"The most telling {verb} {joined(telling)}.")
    if count == 0:
        sentences.append("No single region of cells is significant by itself.")
    else:
        sentences.append(
            f"{counted(count, 'distinct region')} of cells {'differs' if count == 1 else 'differ'}."
        )
    return " ".join(sentences)


def _undiluted(table: pd.DataFrame) -> pd.DataFrame:
    return table[(table["pvalue_adjusted"] <= ALPHA) & ~table["diluted"]]


def _adjusted(pvalue: float) -> str:
    return f"adjusted {p_equals(pvalue)}"


def _case(study: Study) -> int:
    return study.levels.index(study.case) if study.levels else 0


def _state_findings(study: Study, design: Design) -> Iterator[Finding]:
    """Each marker that shifts, in the population where that is clearest."""
    if (states := study.states) is None or states.empty:
        return
    found = states[(states["pvalue_adjusted"] <= ALPHA) & ~states["by_abundance"]]
    labels, (case, rest) = dict(zip(study.markers, study.marker_labels, strict=True)), study.sides
    for state, row in found.drop_duplicates("marker").head(_MOST_STATES).iterrows():
        name = f"{labels[row['marker']]} {'rises' if row['shift'] > 0 else 'falls'} in {row['population']}"
        adjusted = _adjusted(row["pvalue_adjusted"])
        sure = f"95% interval {row['shift_low']:.2g} to {row['shift_high']:.2g}; {adjusted}"
        if design.kind == "groups" and design.rank > 1 and row["shift_low"] < 0 < row["shift_high"]:
            name = f"{labels[row['marker']]} shifts in {row['population']}"
            change = f"its mean differs among the groups ({adjusted})."
        elif design.kind == "groups":
            change = f"its mean is {row['shift']:+.2g} in {case} against {rest} ({sure})."
        elif design.kind == "interaction":
            change = f"its change is {row['shift']:+.2g} with {case} against {rest} ({sure})."
        else:
            change = f"its mean moves by {row['shift']:+.2g} for each s.d. toward {case} ({sure})."
        yield Finding(0, name, change, state)


def _genes(genes: pd.DataFrame) -> list[str]:
    """Those that change in the region's surroundings, or else those that mark it."""
    if genes.empty:
        return []
    kind = genes["kind"].iloc[0]
    names = joined(genes.loc[genes["kind"] == kind, "gene"].head(_MOST_GENES))
    return [
        f"Genes that differ most there: {names}." if kind == "change" else f"Genes that mark it: {names}."
    ]


def _spread_findings(study: Study) -> Iterator[Finding]:
    if (table := study.variability) is None:
        return
    for _, row in table[table["pvalue_adjusted"] <= ALPHA].iterrows():
        more, less = study.sides if row["spread_ratio"] > 1 else study.sides[::-1]
        change = f"its share varies more from subject to subject in {more} than in {less}"
        yield Finding(0, row["name"], f"{change} ({_adjusted(row['pvalue_adjusted'])}).")


def group_means(study: Study, shares: pd.Series | pd.DataFrame) -> pd.Series | pd.DataFrame:
    """For each tested group, the mean over its subjects of the samples' shares."""
    labels = study.labels
    assert labels.groups is not None
    by_subject = shares[labels.tested].groupby([labels.groups[labels.tested], labels.subjects[labels.tested]])
    return by_subject.mean().groupby(level=0).mean().rename(index=dict(enumerate(study.levels)))


def _change(study: Study, design: Design, row: pd.Series, shares: pd.Series) -> str:
    way = design_words.direction(design, study.labels, _case(study), row["direction"] == "up")
    adjusted, interval = _adjusted(row["pvalue_adjusted"]), _interval(row, "fold_change")
    if design.kind == "survival":
        hazard = f"hazard ratio {row['hazard_ratio']:.2g} for each doubling"
        return f"{way}, {hazard} ({_interval(row, 'hazard_ratio')}; {adjusted})."
    if design.kind == "interaction":
        return f"{way} ({adjusted})."
    if design.kind != "groups":
        return f"{way}, {fold(row['fold_change'])} for each s.d. ({adjusted})."
    if len(study.levels) > 2:
        # The groups that differ need not include the case group.
        means = group_means(study, shares)
        least, most = (
            f"{percent(means[level])} in {group_name(level, study.labels.name)}"
            for level in (means.idxmin(), means.idxmax())
        )
        return f"its share runs from {least} to {most} ({adjusted})."
    text = f"{way}, {percent(row['share_case'])} of cells against {percent(row['share_rest'])}"
    if "share_case_counted" in row:
        counted_shares = f"{percent(row['share_case_counted'])} against {percent(row['share_rest_counted'])}"
        text += f" when adjusted, and {counted_shares} as counted"
    if 0 < row["fold_change"] < np.inf:
        return f"{text} (fold change {_ratio(row['fold_change'])}, {interval}; {adjusted})."
    return f"{text} ({adjusted})."


def _interval(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return (
        f"95% interval from {_ratio(low)}"
        if np.isinf(high)
        else f"95% interval {_ratio(low)} to {_ratio(high)}"
    )


def _ratio(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def _classifier(study: Study) -> str:
    if study.validation is None:
        return ""
    text = f"On subjects left out of training, the predictor has {describe_auc(study.validation)}"
    batches = study.batch_validation
    return f"{text}; with whole batches left out, it is {near_one(batches.auc)}." if batches else f"{text}."
