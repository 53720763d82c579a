"""Tables with named columns of any kind: CSV and its kin, Parquet, and data frames."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from json import JSONDecodeError
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ammd.data import arrow
from ammd.data.clouds import rows_per_chunk
from ammd.data.kinds import Kind
from ammd.data.numbers import decimal_mark
from ammd.errors import InputError
from ammd.io.faults import quoted, require_distinct
from ammd.io.formats.delimited import find_layout
from ammd.io.names import Channel, fold
from ammd.io.options import TableOptions
from ammd.io.source import Parsed, Rows, Source, columns_of, require_width

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoFrame

_SUMMARY = re.compile("(grand )?totals?|sum|mean|average|median|sd", re.IGNORECASE)
_REASONS = {Kind.CATEGORY: "text", Kind.MISSING: "empty", Kind.TIME: "time", Kind.IDENTIFIER: "identifier"}
_FEWEST_ROWS = 20  # in fewer, an identifier cannot be told from a category


class TableSource(Source):
    """A table that is converted once, a batch at a time. A bad cell counts only if its column is read."""

    is_table = True
    separator = ","

    def _open(self, headings: Sequence[str], options: TableOptions, index: Iterable[str] = ()) -> None:
        require_width(self.name, len(headings))
        require_distinct(self.name, headings)
        self._headings = [heading or f"Unnamed: {at}" for at, heading in enumerate(headings)]
        self.annotation_columns, self._options = tuple(self._headings), options
        self._unused = options.unused(self._headings)
        self._folds = Counter(fold(_label(heading)) for heading in headings)
        kinds = {**dict.fromkeys(index, Kind.IDENTIFIER), **options.kinds}
        self._kinds = {self.key(name): kind for name, kind in kinds.items()}
        self.convert({})

    def key(self, name: str) -> str:
        """A column's name without letter case and spacing, unless those tell two of its columns apart."""
        return name if self._folds[folded := fold(_label(name))] > 1 else folded

    def convert(self, kinds: dict[str, Kind]) -> None:
        """Read the table, with these further kinds given for columns by their `key`."""
        self._kinds |= kinds
        self._parsed = Parsed(self.path, self._blocks)
        self.n_events, mixed = self._parsed.n_rows, self._options.mixed
        if not self.n_events:
            raise InputError(f"{self.name} is empty: it has no rows.")
        offered = {
            name: at
            for at, name in enumerate(self._stored)
            if self.columns[name].kind != Kind.MISSING or name in self._faults
            if self._may_be_used(name)
        }
        if not offered and not mixed:
            raise InputError(
                f"{self.name} has no column of numbers, only {quoted(self._headings)}. A sample sheet "
                "needs a column 'file' or 'file_name', and cells that are not told apart need --separator."
            )
        self._positions = np.array(list(offered.values()), int)
        # FlowJo heads a column "detector :: marker".
        self.channels = tuple(Channel(*name.split(" :: ", 1)) for name in offered)
        used = (Kind.NUMBER, Kind.CATEGORY) if mixed else (Kind.NUMBER,)
        left_out = dict.fromkeys(self._unused, "by choice") | {
            name: _REASONS[column.kind]
            for name, column in self.columns.items()
            if column.kind not in used
            if column.kind != Kind.MISSING or not (name in self._faults or name.startswith("Unnamed: "))
        }
        if len(self._headings) == len(offered) == 1:  # a table of one column has no row numbers
            left_out = {}
        self.left_out = {_label(name): reason for name, reason in left_out.items()}
        self.faults = {_label(name): fault for name, fault in self._faults.items()}
        self.levels = {
            _label(n): self.columns[n].levels for n in offered if self.columns[n].kind == Kind.CATEGORY
        }
        self.may_have_gaps = mixed and any(self.columns[name].has_gaps for name in offered)

    @abstractmethod
    def _batches(self) -> Iterator[Sequence[pa.Array]]:
        """Every column of each batch of rows."""

    def _blocks(self) -> Iterator[np.ndarray]:
        self.columns: dict[str, arrow.Column] = {}
        self._faults: dict[str, str] = {}
        self._stored: list[str] = []
        widths: dict[str, int] = {}
        for number, batch in enumerate(self._batches()):
            wanted = [pair for pair in zip(self._headings, batch, strict=True) if pair[0] not in self._unused]
            parts = dict(part for name, values in wanted for part in arrow.flatten(name, values, widths))
            if number == 0:
                hint, self._stored = _decimal_hint(parts.values()), list(parts)
                self.columns = {name: self._column(name) for name in parts}
                narrow = (name for name, values in parts.items() if values.type == pa.float32())
                self.float32_columns = frozenset(map(_label, narrow))
            block = np.full((len(self._stored), len(batch[0])), np.nan)
            for row, name in zip(block, self._stored, strict=True):
                try:
                    if name not in parts:
                        raise InputError(f"lists of several lengths at {name!r}")
                    if name not in self._faults:
                        row[:] = self._floats(name, parts[name], hint)
                except InputError as error:
                    self._faults[name] = f"{self.name} has {error}. --exclude leaves a column out."
            if number == 0:
                kept = [self._may_be_used(name) for name in self._stored]
                block, self._stored = block[kept], np.array(self._stored, object)[kept].tolist()
            yield block.T

    def _column(self, name: str) -> arrow.Column:
        kind = self._kinds.get(self.key(name), Kind.MISSING)
        return arrow.Column(name, kind, self._options.decimal or "")

    def _floats(self, name: str, values: pa.Array, hint: str) -> np.ndarray:
        column = self.columns[name]
        floats = column.convert(values, separator=self.separator, hint=hint)
        if not self._options.mixed and column.levels and set(column.levels.values()) <= {"True", "False"}:
            self.columns[name] = arrow.Column(name, Kind.NUMBER)
            return self.columns[name].convert(values)
        return floats

    def _may_be_used(self, name: str) -> bool:
        column = self.columns[name]
        undecided = column.kind == Kind.MISSING or name in self._faults
        return undecided or column.numeric or (self._options.mixed and column.kind == Kind.CATEGORY)

    def stored(self, rows: Rows, channels: Sequence[int]) -> np.ndarray:
        if self.faults:
            for fault in filter(None, (self.faults.get(self.channels[at].label) for at in channels)):
                raise InputError(fault)
        return columns_of(self._parsed.read(rows), self._positions[list(channels)].tolist())

    def expect_many_reads(self) -> None:
        self._parsed.stay_mapped = True

    def _annotations(self, columns: Sequence[str]) -> dict[str, pd.Series]:
        pieces: dict[str, list[pa.Array]] = {column: [] for column in columns}
        for batch in self._batches():
            for column, found in pieces.items():
                text = arrow.as_text(batch[self._headings.index(column)])
                found.append(text.fill_null("").dictionary_encode())
        return {column: pa.chunked_array(found).to_pandas() for column, found in pieces.items()}

    @contextmanager
    def _arrow_errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError) as error:
            reason = re.sub(r"Row #(\d+)", r"line \1", str(error).removeprefix("CSV parse error: "))
            reason = reason.partition("\n")[0]
            raise InputError(f"{self.name} cannot be read: {reason[:300]}") from None


def _label(name: str) -> str:
    return Channel(*name.split(" :: ", 1)).label


def _decimal_hint(columns: Iterable[pa.Array]) -> str:
    """The decimal mark that the first cells prove, if the columns agree."""
    heads = (values[:30].drop_null() for values in islice(columns, 100) if values.type == pa.string())
    marks = {decimal_mark(map(str.strip, head.to_pylist())) for head in heads} - {""}
    return marks.pop() if len(marks) == 1 else ""


def reconcile(sources: Iterable[Source]) -> None:
    """Give each column one kind in all the tables: the one that uses most of it, so that none is dropped."""
    having = defaultdict(list)
    for table in (source for source in sources if isinstance(source, TableSource)):
        for name, column in table.columns.items():
            having[table.key(name)].append((table, column))
    changes: dict[TableSource, dict[str, Kind]] = defaultdict(dict)
    for key, found in having.items():
        if len(units := {column.unit: table.name for table, column in found if column.unit}) > 1:
            uses = " and ".join(f"{unit} in {name}" for unit, name in units.items())
            raise InputError(f"The column {found[0][1].name!r} is in {uses}. Convert it, or give --exclude.")
        kinds = {column.kind for _, column in found}
        if Kind.IDENTIFIER in kinds:
            kinds = {c.kind for t, c in found if c.kind != Kind.CATEGORY or t.n_events >= _FEWEST_ROWS}
        best = next(kind for kind in Kind if kind in kinds)
        for table, column in found:
            if column.kind != best:
                changes[table][key] = best
    for table, change in changes.items():
        table.convert(change)


class TextSource(TableSource):
    path: Path

    def __init__(self, path: Path, name: str, options: TableOptions | None = None) -> None:
        self.path, self.name, options = path.absolute(), name, options or TableOptions()
        self._layout = layout = find_layout(path, options.separator, options.header)
        self.named, self.separator = layout.header is not None, layout.separator
        if layout.width == 1 and options.separator is None:
            self.separator = ","  # a lone 1.234 is then a decimal, as it would be beside other columns
        self._open(layout.header or [str(index) for index in range(layout.width)], options)

    def place(self, row: int) -> str:
        return f"row {row + 1} of its values"

    def _batches(self) -> Iterator[Sequence[pa.Array]]:
        from pyarrow import csv

        layout, fields = self._layout, [str(index) for index in range(self._layout.width)]
        compression = "gzip" if self.path.suffix.lower() == ".gz" else None
        block_size = max(1 << 20, min(16 << 20, 8192 * len(fields)))  # Arrow reads 32 blocks ahead
        with self._arrow_errors(), pa.input_stream(self.path, compression=compression) as stream:
            batches = csv.open_csv(
                stream,
                csv.ReadOptions(
                    use_threads=False, block_size=block_size, skip_rows=layout.skip, column_names=fields
                ),
                csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=layout.width > 1,
                    invalid_row_handler=lambda row: "error" if row.text.strip(' \t,;|"\x1a') else "skip",
                ),
                # As text, so that 007 stays 007 and a bad cell can be named.
                csv.ConvertOptions(
                    column_types=dict.fromkeys(fields, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=layout.width > 1,
                ),
            )
            columns = None
            for columns in _one_column(batches) if layout.width == 1 else _without_empty_rows(batches):
                yield columns
        if columns is not None:
            self._check_last_row(columns)

    def _check_last_row(self, columns: Sequence[pa.Array]) -> None:
        first, last = (cells[-1].as_py() or "" for cells in (columns[0], columns[-1]))
        if _SUMMARY.fullmatch(first) and first not in columns[0][:-1].to_pylist():
            raise InputError(f"The last row of {self.name}, {first!r}, sums up the others. Remove it.")
        if last.endswith("\n") and self._layout.separator in last:
            raise InputError(f"In {self.name}, the quotation mark before {last[:30]!r} is never closed.")


def _one_column(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.Array]]:
    """Here an empty line is a missing value, except at the end of the file."""
    waiting = pa.nulls(0, pa.string())
    for batch in batches:
        cells = pa.concat_arrays([waiting, batch.column(0)])
        filled = pc.indices_nonzero(cells.is_valid())
        end = filled[-1].as_py() + 1 if len(filled) else 0
        waiting = cells[end:]
        yield from [[cells[:end]]] if end else []


def _without_empty_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[list[pa.Array]]:
    for batch in batches:
        empty = None
        for cells in batch.columns:
            blank = pc.or_kleene(cells.is_null(), pc.utf8_is_space(cells))
            empty = blank if empty is None else pc.and_(empty, blank)
            if not empty.true_count:
                break
        else:
            batch = batch.filter(pc.invert(empty))
        yield from [batch.columns] if len(batch) else []


class ParquetSource(TableSource):
    """One file, or a folder of parts. Folders named `column=value`, as Hive writes them, give columns too."""

    path: Path

    def __init__(self, path: Path, name: str, options: TableOptions) -> None:
        from pyarrow import parquet

        self.path, self.name = path.absolute(), name
        found = [part.relative_to(self.path) for part in sorted(self.path.rglob("*.parquet"))]
        finished = [part for part in found if not any(step[0] in "._" for step in part.parts)]
        self._parts = {
            self.path / part: dict(unquote(step).split("=", 1) for step in part.parent.parts if "=" in step)
            for part in (finished if path.is_dir() else [Path()])
        }
        if not self._parts:
            raise InputError(f"{path} is a folder with no Parquet file. Name the files in it.")
        with self._arrow_errors():
            (first, schema), *others = ((part, parquet.read_schema(part)) for part in self._parts)
            index = (schema.pandas_metadata or {}).get("index_columns", [])
        for part, other in others:
            if other.names != schema.names:
                raise InputError(f"In {name}, {part.name} and {first.name} have different columns.")
        keys = dict.fromkeys(key for given in self._parts.values() for key in given)
        self._keys = [key for key in keys if key not in schema.names]
        self._open(schema.names + self._keys, options, [name for name in index if isinstance(name, str)])

    def _batches(self) -> Iterator[Sequence[pa.Array]]:
        from pyarrow import parquet

        for part, given in self._parts.items():
            keys = [given.get(key, "").replace("__HIVE_DEFAULT_PARTITION__", "") for key in self._keys]
            with self._arrow_errors(), parquet.ParquetFile(part, buffer_size=1 << 20) as file:
                for batch in filter(len, file.iter_batches(rows_per_chunk(len(self._headings)))):
                    batch.validate(full=True)  # Arrow does not check that Parquet's text is UTF-8
                    yield [*map(arrow.as_array, batch.columns), *(pa.repeat(key, len(batch)) for key in keys)]


class FrameSource(TableSource):
    """A data frame of any library that Narwhals knows, such as pandas, Polars or Arrow."""

    def __init__(self, native: IntoFrame, name: str, options: TableOptions) -> None:
        import narwhals as nw

        self.name = name
        try:
            frame = nw.from_native(native)
        except TypeError:
            raise InputError(
                f"Expected a path, a table or an AnnData, but got {type(native).__name__}."
            ) from None
        except nw.exceptions.DuplicateError as error:
            raise InputError(f"{name} has several columns of one name. {error}") from None
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        as_arrow = nw.Series.to_native if frame.implementation.is_pandas() else nw.Series.to_arrow
        self._arrays = [arrow.as_array(as_arrow(column)) for column in frame.iter_columns()]
        self._open([str(column) for column in frame.columns], options)

    def _batches(self) -> Iterator[Sequence[pa.Array]]:
        step = rows_per_chunk(len(self._arrays))
        for start in range(0, len(self._arrays[0]), step):
            yield [values[start : start + step] for values in self._arrays]
