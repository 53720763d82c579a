"""Numbers as people write them: with a decimal point or comma, and perhaps with grouped thousands."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from ammd.errors import InputError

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


def decimal_mark(columns: Sequence[Collection[str]], name: str, delimiter: str = "") -> str:
    """Whether these numbers are written 1.5 or 1,5, or "" if all are whole. Only 1,234 could be either."""
    sure, unsure = {}, []
    for mark in ",.":
        in_groups = re.compile(grouped(mark))
        for column in columns:
            marked = (cell for cell in column if mark in cell and is_number(cell))
            if cell := next((cell for cell in marked if not in_groups.match(cell)), None):
                sure[mark] = cell
                break
            if cell := next(filter(in_groups.match, column), None):
                unsure.append((mark, cell, any(other.lstrip("-").isdecimal() for other in column)))
    if len(sure) > 1:
        raise InputError(f"{name} mixes decimal commas and points: it has {sure[',']!r} and {sure['.']!r}.")
    for mark, cell, beside_whole in () if sure else unsure:
        # Three fixed decimals put a mark in every cell, and grouping puts none in those below 1000.
        if (beside_whole and delimiter != ",") or (mark == "," and delimiter != ";"):
            raise InputError(
                f"In {name}, the {'comma' if mark == ',' else 'point'} of {cell!r} could mark decimals or "
                "thousands. Write numbers with no thousands separators, and decimals with a fourth digit."
            )
    return next(iter(sure), unsure[0][0] if unsure else "")


def to_numbers(cells: Collection[str], name: str) -> list[float | None]:
    """Each cell's value, or None where it is not a number."""
    decimal = decimal_mark([cells], name) or "."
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
