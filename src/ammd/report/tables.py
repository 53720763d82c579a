"""A page's tables, as data for scripts/page/table.js."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ammd.io.outputs import csv_text
from ammd.words import p_value

_LONG_TEXT = 24  # characters; a column with longer text gets more room


class Column(NamedTuple):
    title: str
    texts: list[str]
    values: list[float] | None  # to sort by; without them, the texts are sorted
    style: str


class Table(NamedTuple):
    title: str
    columns: list[Column]
    csv: str
    chooses: Mapping[str, Sequence[int]]  # what a click on each row sets in the page's state
    tones: Sequence[str]  # for each row: "up" or "down" for a finding, "alert" for one to check, or ""


def table(
    title: str,
    frame: pd.DataFrame,
    columns: Iterable[Column],
    chooses: Mapping[str, Sequence[int]] | None = None,
    tones: Sequence[str] = (),
) -> Table:
    """The page shows the `columns` that are not blank. The CSV file has all of `frame`, unrounded."""
    shown = [column for column in columns if any(column.texts)]
    return Table(title, shown, csv_text(frame, index=frame.index.name is not None), chooses or {}, tones)


def text(title: str, values: Iterable[object]) -> Column:
    texts = ["" if pd.isna(value) else str(value) for value in values]
    return Column(title, texts, None, "long" if max(map(len, texts), default=0) > _LONG_TEXT else "")


def numbers(title: str, values: Iterable[float], write: Callable[[float], str] = "{:.3g}".format) -> Column:
    known = pd.Series(list(values)).to_numpy(float, na_value=np.nan)
    texts = ["" if math.isnan(value) else write(value) for value in known.tolist()]
    return Column(title, texts, np.nan_to_num(known, posinf=1e300, neginf=-1e300).tolist(), "number")


def counts(title: str, values: Iterable[float]) -> Column:
    return numbers(title, values, "{:,.0f}".format)


def pvalues(title: str, values: Iterable[float]) -> Column:
    return numbers(title, values, p_value)


def estimates(title: str, frame: pd.DataFrame, write: Callable[[float], str]) -> Column:
    """`frame` has three columns: the estimate, and the two ends of its interval."""
    column, lows, highs = (numbers(title, frame[name], write) for name in frame)
    texts = [
        f"{value} ({low}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{high})" if value and low and high else value
        for value, low, high in zip(column.texts, lows.texts, highs.texts, strict=True)
    ]
    return column._replace(texts=texts, style="number estimate")
