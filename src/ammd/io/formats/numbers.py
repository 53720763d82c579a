"""Numbers as people write them: with a decimal point or comma, and perhaps with grouped thousands."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

MISSING = r"|na|n/a|#n/a|nan|null|none"
MINUS = "\N{MINUS SIGN}"
_GAPS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}' "
GAP = rf"(\d)[{_GAPS}](\d\d\d)"  # between thousands, in France and Switzerland

_DIGITS = rf"\d{{1,3}}(?:[{_GAPS}]\d{{3}})+(?:[.,]\d+)?|\d[\d.,]*|[.,]\d+"
_NUMBER = re.compile(rf"[+\-{MINUS}]?(?:(?:{_DIGITS})(?:e[+-]?\d+)?|inf|infinity)|true|false", re.IGNORECASE)
_DATE_OR_ADDRESS = re.compile(r"\d+\.\d\d?\.\d+|\d+(\.\d+){3}")
_IS_MISSING = re.compile(MISSING, re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and not _DATE_OR_ADDRESS.fullmatch(cell)


def is_missing(cell: str) -> bool:
    return bool(_IS_MISSING.fullmatch(cell))


def grouped(mark: str) -> str:
    """The pattern of a number with `mark` between its thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{',' if mark == '.' else '.'}\d+)?$"


def decimal_mark(cells: Iterable[str], name: str, delimiter: str = ";") -> str:
    """Whether these numbers are written 1.5 or 1,5. Only 1,234 could be either."""
    cells = [cell for cell in cells if "," in cell or "." in cell]
    sure = {}
    for mark in ",.":
        pattern = re.compile(grouped(mark))
        sure[mark] = next((c for c in cells if mark in c and is_number(c) and not pattern.match(c)), None)
    if sure[","] and sure["."]:
        raise ValueError(
            f"{name} mixes decimal commas and points: it has both {sure[',']!r} and {sure['.']!r}."
        )
    if sure[","] or sure["."]:
        return "," if sure[","] else "."
    unsure = next((cell for cell in cells if "," in cell and is_number(cell)), None)
    if unsure and delimiter != ";":
        raise ValueError(
            f"In {name}, the comma of {unsure!r} could mark decimals or thousands. "
            "Save it with decimal points and no thousands separators."
        )
    return "," if unsure or (delimiter == ";" and not cells) else "."


def to_numbers(cells: Collection[str], name: str) -> list[float | None]:
    """Each cell's value, or None where it is not a number."""
    decimal = decimal_mark(cells, name)
    thousands = "." if decimal == "," else ","
    in_groups = re.compile(grouped(thousands))
    values: list[float | None] = []
    for cell in cells:
        text = re.sub(f"[{_GAPS}]", "", cell.replace(MINUS, "-"))
        text = text.replace(thousands, "") if in_groups.match(text) else text
        try:
            values.append(float(text.replace(decimal, ".")) if is_number(cell) else None)
        except ValueError:
            values.append(None)
    return values
