"""Numbers and lists as people read them, the same in text, figures and reports."""

import re
from collections.abc import Iterable

ALPHA = 0.05  # the level at which words and colours call a difference found
DEEPEST_PVALUE = 1e-10  # an asymptotic p-value below this may be only an upper limit

_CODE = re.compile(r"[-.\d]+|yes|no|true|false", re.IGNORECASE)


def p_value(p: float) -> str:
    """Two significant digits, or more where two would round across `ALPHA`."""
    digits = next((n for n in (2, 3, 4) if (float(f"{p:.{n}g}") <= ALPHA) == (p <= ALPHA)), 6)
    return f"{p:.{digits}g}"


def p_equals(p: float) -> str:
    return f"p = {p_value(p)}"


def near_one(value: float) -> str:
    """An AUC or a probability, never rounded up to a perfect 1."""
    return f"{min(value, 0.999):.3f}" if 0.99 < value < 1 else f"{value:.2f}"


def percent(share: float) -> str:
    value = 100 * share
    if 0 < value < 0.01:
        return "under 0.01%"
    return f"{value:.1f}%" if 99.5 <= value < 100 else f"{float(f'{value:.2g}'):g}%"


def fold(change: float) -> str:
    """A ratio, as so many times more or less."""
    size = max(change, 1 / max(change, 1e-9))
    text = "over 100" if size > 100 else f"{size:.0f}" if size >= 10 else f"{size:.1f}"
    return "no change" if text == "1.0" else f"{text}-fold {'up' if change > 1 else 'down'}"


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,} {noun}{plural * (count != 1)}"


def joined(items: Iterable[object], limit: int = 8) -> str:
    """'a, b and c', or 'a, b and 5 more' past the limit."""
    names = [str(item) for item in items]
    if len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def group_name(level: object, column: str) -> str:
    """A code such as 1 or yes means nothing without the name of its column."""
    return f"{column} {level}" if _CODE.fullmatch(str(level)) else str(level)
