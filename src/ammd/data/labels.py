"""A column with one value for each sample, as a quantity or as labels that have one spelling each."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ammd.data.kinds import Kind, kind_of
from ammd.data.numbers import GAPS, is_number, unit_of
from ammd.errors import InputError

_MOST_NUMBERED_GROUPS = 6
_UNKNOWN = re.compile(r"\?+|n\.a\.?|missing|unknown|#[a-z/\d]+[!?]", re.IGNORECASE)  # the last, as in #REF!


class SampleColumn(NamedTuple):
    values: np.ndarray  # floats with NaN for gaps, or labels with None
    kind: Kind  # a number or a category
    notes: list[str]


def read_labels(
    name: str,
    values: Iterable[object],
    *,
    quantity: bool = True,
    kind: Kind | None = None,
    decimal: str = "",
    separator: str = ",",
) -> SampleColumn:
    """Numbers are a quantity, unless they take two values, or up to six that each recur: codes or doses.

    With `quantity=False`, as for subjects, they never are. A given `kind` settles it, and then labels are
    taken exactly as they are typed. So are those of a pandas Categorical. `decimal` and `separator` are
    those of the file, if any, and settle what 1.234 means.
    """
    from ammd.data import arrow

    if kind is None and getattr(getattr(values, "dtype", None), "name", "") == "category":
        kind = Kind.CATEGORY
    given = np.fromiter(values, object)
    texts = [unicodedata.normalize("NFC", "" if value is None else str(value)).strip() for value in given]
    texts = ["" if text in GAPS or (not kind and _UNKNOWN.fullmatch(text)) else text for text in texts]
    array = arrow.as_array([text or None for text in texts])
    found = kind or kind_of("value", array)
    # Consecutive numbers are no row numbers here, since the user has named this column.
    numeric = not kind and (found == Kind.NUMBER or arrow.plain_numbers(array) is not None)
    if len({unit_of(text) if is_number(text) else None for text in texts if text.strip("-.")}) > 1:
        numeric &= not _are_codes(list(filter(None, texts)))  # such as none, 100nM and 1uM
    keys: list[object] = list(texts)
    if kind == Kind.NUMBER or (numeric and quantity):
        numbers = arrow.to_numbers(name, array, decimal, separator)
        if np.isinf(numbers).any():
            raise InputError(f"The column {name!r} holds an infinite value.")
        known = numbers[~np.isnan(numbers)].tolist()
        if kind or not _are_codes(known):
            note = f"{name!r} is taken as a quantity, with {len(set(known))} different values."
            return SampleColumn(numbers, Kind.NUMBER, [note])
        keys = ["" if np.isnan(number) else number for number in numbers]
    elif kind is None:
        keys = list(map(spelling, texts))
        _refuse_near_twins(name, {text for text in texts if text}, is_time=found == Kind.TIME)

    own = dict(zip(texts[::-1], given[::-1], strict=True))  # the user's first value with each text
    commonest: dict[object, tuple[str, object]] = {"": ("", None)}
    for (key, text), _ in Counter(zip(keys, texts, strict=True)).most_common():
        commonest.setdefault(key, (text, text if isinstance(own[text], str) else own[text]))
    merged = {text: commonest[key][0] for key, text in zip(keys, texts, strict=True) if key != ""}
    notes = [f"In {name!r}, {a!r} is taken as {b!r}." for a, b in merged.items() if a != b]
    if numeric and quantity and len(commonest) > 3:
        notes.append(
            f"The values of {name!r} are taken as categories (--kind '{name}=number' overrides this)."
        )
    return SampleColumn(np.fromiter((commonest[key][1] for key in keys), object), Kind.CATEGORY, notes)


def _are_codes(values: Iterable[object]) -> bool:
    counts = Counter(values).values()
    return len(counts) <= 2 or (len(counts) <= _MOST_NUMBERED_GROUPS and min(counts) > 1)


def spelling(label: str) -> str:
    """What two typings of one label share: no letter case, final full stop or ".0", and single spaces."""
    if re.fullmatch(r"-?\d+\.0+", label):
        return label.partition(".")[0]
    plain = unicodedata.normalize("NFKC", label).casefold()
    plain = re.sub(r"(?<=\d)\s+(?=[^\W\d])", "", plain)  # before a unit
    return re.sub(r"\s+|(?<=[a-z]{2})[-_](?=[a-z]{2})", " ", plain).removesuffix(".") or plain


def _refuse_near_twins(name: str, labels: set[str], *, is_time: bool) -> None:
    """Stop where labels could be one thing or two: Aa and aa, P01 and P1, or dates in two layouts."""

    def alike(key: Callable[[str], str]) -> Iterable[list[str]]:
        sets = defaultdict(list)
        for label in sorted(labels):
            sets[key(label)].append(label)
        return sets.values()

    def bare(label: str) -> str:
        return re.sub(r"(?<![\d.])0+(?=\d)|(?<=[a-z])[ _-](?=\d)", "", spelling(label))

    def is_word(label: str) -> bool:
        usual = (label.lower(), label.upper(), label.capitalize(), label.title())
        return is_number(label) or (label in usual and (len(label) > 2 or label.lower() == "no"))

    doubts = [found for found in alike(bare) if len(set(map(spelling, found))) > 1]
    doubts += [found for found in alike(spelling) if len(found) > 1 and not all(map(is_word, found))]
    if is_time:
        layouts = [found[0] for found in alike(lambda label: re.sub(r"\d\d?|[A-Za-z]+", "0", label))]
        doubts += [layouts] if len(layouts) > 1 else []
    if doubts:
        raise InputError(
            f"The column {name!r} has {' and '.join(map(repr, doubts[0]))}, which may be one thing written "
            f"in two ways. Write it in one, or give --kind '{name}=category' to take them as typed."
        )
