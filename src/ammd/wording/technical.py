"""What may be an effect of staining or acquisition, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ammd.words import counted, group_name, joined

if TYPE_CHECKING:
    from ammd.cohort.design.labels import Labels
    from ammd.cohort.technical.alignment import AlignedBatches
    from ammd.cohort.technical.confounds import Confound
    from ammd.cohort.technical.stains import MarkerFault
    from ammd.wording.answer import Answer

_MOST_FAULTS, _MOST_MARKERS = 4, 3


def confound_warnings(confounds: Sequence[Confound], labels: Labels) -> list[str]:
    """One warning, which gives the first fact in full."""
    if not confounds:
        return []
    first, what = confounds[0], "group" if labels.levels else "outcome"
    sentences = [
        f"The {what} goes with the {joined(confound.fact for confound in confounds)}, so a difference may "
        "come from how the samples were acquired.",
        _set_apart(first, labels),
    ]
    for marker, inside, outside in first.shifts[:_MOST_MARKERS]:
        sentences.append(
            f"{marker} is {'dimmer' if inside < outside else 'brighter'} in them: its 97th percentile is "
            f"typically {inside:.2f}, against {outside:.2f} in the others, on the scale of the analysis."
        )
    return [" ".join(sentences)]


def led_by_confounds(answer: Answer, confounds: Sequence[Confound], labels: Labels) -> Answer:
    """Put the doubt first. Where a marker has shifted, no population is named."""
    if not confounds:
        return answer
    first, (warning,) = confounds[0], confound_warnings(confounds, labels)
    markers = joined([shift.marker for shift in first.shifts], _MOST_MARKERS)
    cause = f"the {'group' if labels.levels else 'outcome'} goes with the {first.fact}"
    if first.shifts:
        verb = "shifts" if len(first.shifts) == 1 else "shift"
        cause = (
            f"{markers} {verb} with the {first.fact}, which is confounded with the {labels.name or 'group'}"
        )
    if answer.verdict == "none":
        return replace(answer, headline=f"{answer.headline} Also, {cause}.", lead=f"{warning} {answer.lead}")
    headline = f"{answer.headline.removesuffix('.')}, but the cause may be technical: {cause}."
    if not first.shifts:
        return replace(answer, verdict="doubtful", headline=headline, lead=f"{warning} {answer.lead}")
    lead = (
        f"{warning} Such a drift moves cells across gates and would pass for a change in a population, so "
        "none is named here. Compare samples that were acquired together (--batch), or leave out "
        f"{markers} (--exclude)."
    )
    return replace(answer, verdict="doubtful", headline=headline, lead=lead, findings=(), closing="")


def fault_warnings(faults: Sequence[MarkerFault]) -> list[str]:
    found = [fault_warning(fault) for fault in faults[:_MOST_FAULTS]]
    if rest := faults[_MOST_FAULTS:]:
        named = (f"{' and '.join(fault.markers)} in {fault.sample}" for fault in rest)
        found.append(f"Also check {joined(named)}.")
    return found


def fault_warning(fault: MarkerFault) -> str:
    if fault.kind == "swapped":
        return (
            f"{joined(fault.markers)} may be swapped in {fault.sample}: each looks as the other does in the "
            "rest of the samples."
        )
    return (
        f"The stain for {fault.markers[0]} may have failed in {fault.sample}: its brightest cells are far "
        "dimmer than those of the other samples."
    )


def alignment_note(alignment: AlignedBatches | None) -> list[str]:
    if alignment is None:
        return []
    if (alignment.maps.scales == 1).all() and not alignment.maps.shifts.any():
        return ["No marker differs more between the batches than within them, so none was aligned."]
    before, after = alignment.table[["overlap_before", "overlap_after"]].mean()
    worst = alignment.table["overlap_before"].groupby("marker").mean().idxmin()
    source = "from the reference samples" if alignment.from_references else "without the groups"
    note = (
        f"Each marker was shifted and scaled to align {counted(len(alignment.maps.batches), 'batch')}, "
        f"{source}. Their histograms overlapped by {before:.0%} on average before, and {after:.0%} after. "
        f"They differed most in {worst}. Gates are on the aligned scale."
    )
    if small := sorted(set(alignment.batch_of.values()) - set(alignment.maps.batches)):
        note += f" Too small to align: {joined(small)}."
    return [note]


def _set_apart(confound: Confound, labels: Labels) -> str:
    inside = confound.samples & labels.tested
    which = f"{counted(int(inside.sum()), 'sample')} whose {confound.fact} is {confound.value or 'missing'}"
    if confound.is_ordered:
        which += " or less" if confound.value.replace(".", "", 1).isdigit() else " or earlier"
    assert labels.groups is not None
    if not labels.levels:
        here, elsewhere = np.median(labels.groups[inside]), np.median(labels.groups[labels.tested & ~inside])
        return f"The {which} have a median {labels.name or 'outcome'} of {here:g}, against {elsewhere:g}."
    sizes = np.bincount(labels.groups[labels.tested])
    counts = np.bincount(labels.groups[inside], minlength=len(sizes))
    parts = (
        f"{counts[code]} of the {sizes[code]} in {group_name(labels.levels[code], labels.name)}"
        for code in np.argsort(-counts / sizes, kind="stable")
    )
    return f"The {which} include {joined(parts, 4)}."
