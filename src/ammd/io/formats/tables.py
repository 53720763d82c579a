"""Tables of numbers on disk: CSV and its kin, and Parquet."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ammd.data.clouds import rows_per_chunk
from ammd.errors import InputError
from ammd.io.faults import quoted, require_distinct
from ammd.io.formats import delimited, numbers
from ammd.io.names import Channel
from ammd.io.source import Parsed, Rows, Source, columns_of, require_width

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = re.compile("(grand )?totals?|sum|mean|average|median|sd", re.IGNORECASE)


class TableSource(Source):
    """A table that Arrow reads a batch at a time."""

    path: Path
    is_table = True

    def _open(self, columns: Sequence[str], numeric: Sequence[bool]) -> None:
        require_width(self.name, len(columns))
        require_distinct(self.name, columns)
        self._columns, self._numeric = list(columns), np.flatnonzero(numeric).tolist()
        if not self._numeric:
            raise InputError(f"{self.name} has no column of numbers. Its columns are {quoted(columns)}.")
        # FlowJo heads a column "detector :: marker".
        self.channels = tuple(Channel(*columns[index].split(" :: ", 1)) for index in self._numeric)
        self.annotation_columns = tuple(column for column in columns if column)
        self.text_columns = tuple(c for c, wanted in zip(columns, numeric, strict=True) if c and not wanted)
        self._parsed = Parsed(self.path, self._blocks, len(self._numeric))
        self.n_events = self._parsed.n_rows

    @abstractmethod
    def _batches(self) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def _blocks(self) -> Iterator[np.ndarray]: ...

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        return columns_of(self._parsed.read(rows), channels)

    def _annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        import pyarrow.compute as pc

        pieces: dict[str, list[pa.Array]] = {column: [] for column in columns}
        for batch in self._batches():
            for column, found in pieces.items():
                with self._arrow_errors():
                    text = batch.column(self._columns.index(column)).cast(pa.string()).fill_null("")
                found.append(pc.utf8_trim_whitespace(text).dictionary_encode())
        return {column: pa.chunked_array(found).to_pandas() for column, found in pieces.items()}

    @contextmanager
    def _arrow_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            reason = re.sub(r"Row #(\d+)", r"line \1", str(error).removeprefix("CSV parse error: "))
            raise InputError(f"{self.name} cannot be read: {reason[:300]}") from None


class TextSource(TableSource):
    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name, self._layout = path.absolute(), name, delimited.sniff(path)
        header, numeric = self._layout.header, self._layout.numeric
        self.named = header is not None
        self._open(header or [str(index) for index in range(len(numeric))], numeric)

    def place(self, row: int) -> str:
        return f"row {row + 1} of its values"

    def _batches(self) -> Iterator[pa.RecordBatch]:
        from pyarrow import csv

        layout, fields = self._layout, [str(index) for index in range(len(self._columns))]
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        block_size = max(1 << 20, min(16 << 20, 8192 * len(fields)))
        with self._arrow_errors(), pa.input_stream(self.path, compression=compression) as stream:
            # Text, so that 007 stays 007 and a bad cell can be named.
            for batch in csv.open_csv(
                stream,
                csv.ReadOptions(
                    use_threads=False, block_size=block_size, skip_rows=layout.skip, column_names=fields
                ),
                csv.ParseOptions(
                    delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_empty
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
            ):
                yield _without_empty_rows(batch)

    def _blocks(self) -> Iterator[np.ndarray]:
        start, decimal = 0, ""
        for batch in filter(len, self._batches()):
            decimal = decimal or self._decimal_mark(batch)  # a file may start with whole numbers alone
            yield np.column_stack([self._numbers(batch, i, start, decimal or ".") for i in self._numeric])
            start, labels = start + len(batch), batch.column(0)
        if start > 1 and _SUMMARY.fullmatch(last := labels[-1].as_py()) and last not in labels[:-1].tolist():
            raise InputError(f"The last row of {self.name}, {last!r}, sums up the others. Remove it.")

    def _decimal_mark(self, batch: pa.RecordBatch) -> str:
        import pyarrow.compute as pc

        columns, most = [], max(10, 2000 // len(self._numeric))
        for cells in map(batch.column, self._numeric):
            marked = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
            if marked.true_count:
                few = (
                    cells.filter(marked)[:most].to_pylist() + cells.filter(pc.invert(marked))[:1].to_pylist()
                )
                columns.append([cell.strip() for cell in few])
        return numbers.decimal_mark(columns, self.name, self._layout.delimiter)

    def _numbers(self, batch: pa.RecordBatch, column: int, start: int, decimal: str) -> np.ndarray:
        import pyarrow.compute as pc

        cells = batch.column(column)
        thousands = "." if decimal == "," else ","
        if decimal == "." or not pc.match_substring(cells, ".").true_count:
            plain = cells if decimal == "." else pc.replace_substring(cells, ",", ".")
            if (values := _cast(plain)) is not None:
                return values
        text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), numbers.MINUS, "-")
        for _ in range(2):  # a match uses up the digit that the next one starts with
            text = pc.replace_substring_regex(text, numbers.GAP, r"\1\2")
        grouped = pc.match_substring_regex(text, numbers.grouped(thousands))
        text = pc.if_else(grouped, pc.replace_substring(text, thousands, ""), text)
        text = pc.replace_substring(pc.replace_substring(text, thousands, "?"), decimal, ".")
        if (values := _cast(text)) is not None:
            return values
        for pattern, number in ((numbers.MISSING, "nan"), ("true", "1"), ("false", "0")):
            text = pc.replace_substring_regex(text, f"^(?:{pattern})$", number)
        if (values := _cast(text)) is not None:
            return values
        row = next(row for row in range(len(text)) if _cast(text[row : row + 1]) is None)
        raise InputError(
            f"{self.name} has {cells[row].as_py()[:40]!r} in {self.place(start + row)}, "
            f"column {self._columns[column]!r}, where a number with a decimal "
            f"{'comma' if decimal == ',' else 'point'} is expected."
        )


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        return np.from_dlpack(cells.cast(pa.float64()))  # to_numpy would import pandas
    except pa.ArrowInvalid:
        return None


def _skip_if_empty(row: Any) -> str:
    return "error" if row.text.strip(' \t,;|"\x1a') else "skip"


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    import pyarrow.compute as pc

    empty = None
    for cells in batch.columns:
        blank = pc.match_substring_regex(cells, r"^\s*$")
        empty = blank if empty is None else pc.and_(empty, blank)
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))


def _parts(folder: Path) -> list[Path]:
    """The files of one table that Spark or Arrow wrote as a folder, but not the unfinished ones."""
    parts = folder.rglob("*.parquet")
    return sorted(p for p in parts if not any(name[0] in "._" for name in p.relative_to(folder).parts))


class ParquetSource(TableSource):
    def __init__(self, path: Path, name: str) -> None:
        from pyarrow import parquet

        self.path, self.name = path.absolute(), name
        self._parts = _parts(self.path) if path.is_dir() else [self.path]
        if not self._parts:
            raise InputError(f"{path} is a folder with no Parquet file. Name the files in it.")
        with self._arrow_errors():
            schema, *others = map(parquet.read_schema, self._parts)
        for part, other in zip(self._parts[1:], others, strict=True):
            if other.names != schema.names:
                raise InputError(f"In {name}, {part.name} and {self._parts[0].name} have different columns.")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
        self._open(
            schema.names, [any(kind(f.type) for kind in kinds) and f.name not in index for f in schema]
        )
        nested = {field.name for field in schema if pa.types.is_nested(field.type)}
        self.annotation_columns = tuple(column for column in self.annotation_columns if column not in nested)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        from pyarrow import parquet

        for part in self._parts:
            with self._arrow_errors(), parquet.ParquetFile(part, buffer_size=1 << 20) as file:
                yield from file.iter_batches(rows_per_chunk(len(self._columns)))

    def _blocks(self) -> Iterator[np.ndarray]:
        for batch in self._batches():
            with self._arrow_errors():
                columns = [batch.column(index).cast(pa.float64(), safe=False) for index in self._numeric]
            yield np.column_stack(
                [np.from_dlpack(c.fill_null(np.nan) if c.null_count else c) for c in columns]
            )
