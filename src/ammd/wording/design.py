"""A study's design in words: what was permuted, what is claimed, and which way a change goes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ammd.words import counted, group_name, joined

if TYPE_CHECKING:
    from ammd.cohort.design.design import Design
    from ammd.cohort.design.labels import Labels

_MOST_NAMED = 4


def describe_design(design: Design, labels: Labels) -> str:
    sentences = _of_changes(design, labels) if design.of_changes else _of_levels(design, labels)
    if labels.modifiers:
        names = joined([_name(labels), *(factor.name for factor in labels.modifiers)])
        sentences.insert(0, f"The interaction of {names} was tested.")
    if design.stratified:
        sentences.append(f"Permutations kept {joined(design.stratified)} fixed.")
    used = design.cells_used[design.cells_used > 0]
    span = f"{used.min():,}" if used.min() == used.max() else f"from {used.min():,} to {used.max():,}"
    sentences.append(f"Samples that were set against each other gave equally many cells: {span} each.")
    if design.nuisance_basis.size:
        sentences.append(f"Regression adjusted for {joined(design.regressed)}, so p is approximate.")
    elif not design.exact:
        sentences.append("The subjects were not all sampled at the same points, so p is approximate.")
    return " ".join(sentences)


def sides(labels: Labels, case: int) -> tuple[str, str]:
    """What lies where the witness is positive, and what lies on the other side."""
    if labels.events is not None:
        return "shorter survival", "longer survival"
    if not labels.levels:
        return f"higher {_name(labels)}", f"lower {_name(labels)}"
    names = [group_name(level, _name(labels)) for level in labels.levels]
    rest = [name for position, name in enumerate(names) if position != case]
    return names[case], joined(rest) if len(rest) < _MOST_NAMED else "the other groups"


def claim(design: Design, labels: Labels, case: int) -> tuple[str, str]:
    """The headline if the test finds something, and what to say was not found if it does not."""
    name, (first, second) = _name(labels), sides(labels, case)
    if design.kind == "survival":
        return "The cells are linked to survival", "link between the cells and survival"
    if design.kind == "trend":
        return f"The cells follow a trend with {name} across subjects", f"trend with {name} across subjects"
    two = len(labels.levels) == 2
    if design.kind == "interaction":
        other = joined(factor.name for factor in labels.modifiers)
        if two:
            return (
                f"The change with {other} differs between {first} and {second}",
                f"difference between {first} and {second} in the change with {other}",
            )
        return f"The change with {other} depends on {name}", f"interaction of {name} and {other}"
    if two:
        return f"The {first} and {second} samples differ", f"difference between {first} and {second}"
    if 0 < len(labels.levels) <= _MOST_NAMED:
        names = joined(group_name(level, name) for level in labels.levels)
        return f"The cells vary with {name}", f"difference between {names}"
    return f"The cells vary with {name}", f"link between the cells and {name}"


def direction(design: Design, labels: Labels, case: int, up: bool) -> str:
    """How a population's share goes with what was tested."""
    name, (first, second) = _name(labels), sides(labels, case)
    more = "more" if up else "fewer"
    if design.kind == "survival":
        return f"more of them go with {first if up else second}"
    if design.kind == "trend":
        return f"{more} at higher {name}, within subjects"
    if design.kind == "interaction":
        changes = joined(_change(labels, index) for index in range(len(labels.modifiers)))
        where = f"in {first} than in {second}" if labels.levels else f"at {first}"
        return f"the change {changes} is more {'upward' if up else 'downward'} {where}"
    return f"{more} in {first} than in {second}" if labels.levels else f"{more} at {first}"


def untested_note(labels: Labels) -> list[str]:
    if not labels.incomplete.any():
        return []
    names = joined(labels.table.index[labels.incomplete])
    return [f"Mapped but not tested, since a label that the design needs is missing: {names}."]


def _name(labels: Labels) -> str:
    return labels.name or ("group" if labels.levels else "outcome")


def _change(labels: Labels, index: int) -> str:
    factor = labels.modifiers[index]
    if not factor.levels:
        return f"with {factor.name}"
    names = [group_name(level, factor.name) for level in factor.levels]
    start = names.pop(factor.reference)
    return f"from {start} to {names[0] if len(names) == 1 else f'the rest of {factor.name}'}"


def _of_levels(design: Design, labels: Labels) -> list[str]:
    within = design.within_subject
    ways = []
    if len(set(labels.subjects[labels.tested])) == 1:
        ways.append(f"among the {len(within)} samples of one subject, so the result holds for it alone")
    elif not within.all():
        ways.append(f"among {np.count_nonzero(~within)} whole subjects")
    if within.any():
        ways.append(f"within each of {counted(len(set(design.subjects[within])), 'subject')}")
    sentences = [f"Labels were permuted {' and '.join(ways)}."]
    if design.kind == "survival":
        sentences.append("A subject's label was its martingale residual, as in the log-rank test.")
    elif not labels.levels:
        sentences.append(f"The values of {labels.name or 'the outcome'} were taken as a quantity.")
    if any(len(samples) > 1 for samples in design.members):
        sentences.append("A subject's like samples were averaged, and exchanged only with as many others.")
    return sentences


def _of_changes(design: Design, labels: Labels) -> list[str]:
    subjects = counted(len(design.members), "subject")
    if design.kind == "trend":
        first = f"Each of {subjects} gave its own slope with {_name(labels)}."
    else:
        first = f"Each of {subjects} gave the changes among its own samples."
    if design.flips_signs:
        return [
            first,
            "Their signs were flipped, so a change counts only if the subjects share its direction.",
        ]
    return [first, "Labels were permuted among whole subjects."]
