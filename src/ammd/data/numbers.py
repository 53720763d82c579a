"""Numbers as people write them: with a decimal point or comma, grouped thousands, or a unit."""

import re
from collections.abc import Iterable

# Whatever a column holds, these mean that a value is missing.
GAPS = ("", "NA", "na", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null")
# These could name a category, so they are gaps only among numbers.
NUMBER_GAPS = (*GAPS, "None", "none", "?", "-", "--", ".", "\N{EN DASH}", "n.a.", "missing", "unknown", "\\N")

MINUS = "\N{MINUS SIGN}"
SPACERS = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}' "

_DIGITS = (
    rf"\d{{1,3}}(?:(?:,\d\d)*(?:[,{SPACERS}]\d{{3}})+(?:\.\d+)?|(?:[.{SPACERS}]\d{{3}})+(?:,\d+)?)"
    r"|\d+[.,]?\d*|[.,]\d+"
)
_NUMBER = re.compile(
    rf"[+\-{MINUS}]?(?P<currency>[$€£¥]?) ?[+\-]?(?P<digits>{_DIGITS}|[Ii]nf(?:inity)?$)(?:[eE][+-]?\d+)?"
    r"\s?(?P<unit>(?:[a-zµμ°%$€£]|(?<=\s)[A-Z])[A-Za-z/]{0,7})?"
)


def is_number(cell: str) -> bool:
    """Whether the text is a number, perhaps with a unit."""
    return bool(_NUMBER.fullmatch(cell))


def unit_of(cell: str) -> str:
    found = _NUMBER.fullmatch(cell)
    return (found["unit"] or found["currency"]) if found else ""


def grouped(mark: str) -> str:
    """The pattern of a number with `mark` between its thousands."""
    return rf"^[+-]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?:\{',' if mark == '.' else '.'}\d+)?$"


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that the cells prove, if any. Neither 1.234 nor 1,234 proves one."""
    for found in filter(None, map(_NUMBER.fullmatch, cells)):
        marks = re.findall("[.,]", found["digits"])
        if len(marks) > 1 and len(set(marks)) == 1:
            return "," if marks[0] == "." else "."
        if marks and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}\D*", found.string[found.start("digits") :]):
            return marks[-1]
    return ""
