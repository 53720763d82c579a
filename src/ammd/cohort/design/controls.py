"""Which group is the case, and which the reference, judged by their names."""

import re
from collections.abc import Sequence

_PLAIN_WORD = re.compile(
    r"(healthy|control|ctrl|unstim|untreated|uninfected|normal|baseline|vehicle|placebo|wildtype).*"
    r"|.*controls?|ctr|ctl|hc|hd|hv|wt|mock|sham|dmso|pbs|benign"
)
_PLAIN_NAME = re.compile(r"ref|reference|con|cont|wildtype|none|pre|before|naive|basal|resting|screening")
_NEGATING_WORD = re.compile(r"no|not|non|without|never|neg|(sero)?negative|absent|minus|false|pre(?=treat).*")
_LESSER_NAME = re.compile(r"low|lo|mild|young|remission|stable|early|alive|survivors?")
_MINUS = ("-", "\N{MINUS SIGN}", "\N{EN DASH}", "(-)")
_KNOCKOUT = re.compile(r".*-/-")


def from_reference_to_case(levels: Sequence[object]) -> list[int]:
    """The positions of the levels: those named like a control first, and then in natural order."""
    names = [str(level).strip().casefold() for level in levels]
    all_text = all(isinstance(level, str) for level in levels)
    order = [_natural(name) if all_text else [] for name in names]
    return sorted(range(len(names)), key=lambda i: (-_likeness_to_control(names[i], names), order[i], i))


def _likeness_to_control(name: str, names: Sequence[str]) -> int:
    words = re.findall(r"[^\W\d_]+", name)
    whole = "".join(words)
    if any(_PLAIN_WORD.fullmatch(word) for word in [*words, whole]) or _PLAIN_NAME.fullmatch(whole):
        # "Not healthy" is the opposite of a control.
        return -1 if words[0] in ("not", "non") and len(words) > 1 and "control" not in whole else 3
    others = {"".join(re.findall(r"[^\W\d_]+", other)) for other in names if other != name}
    denies_another = any(whole == prefix + other for prefix in ("un", "non") for other in others)
    lacks = name.endswith(_MINUS) and not _KNOCKOUT.fullmatch(name)
    if denies_another or lacks or any(_NEGATING_WORD.fullmatch(word) for word in words):
        return 2
    return 1 if _LESSER_NAME.fullmatch(whole) else 0


def _natural(name: str) -> list[str | int]:
    """A key by which day 2 comes before day 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]
