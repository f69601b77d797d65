"""Tables from files and DataFrames, in chunks, with the place of every row."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._errors import RungError, choices
from rung._settings import FileSettings
from rung.reading import formats
from rung.reading.cells import key, parse_numbers, tidy
from rung.reading.headers import find_top, reach

MAX_COLUMNS = 20_000
_CELLS_PER_CHUNK = 250_000


@dataclass(frozen=True)
class Table:
    """Cells as text, or as typed by their source. The index holds each row's number."""

    cells: pd.DataFrame
    source: str
    unit: str = "row"
    has_header: bool = True
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)

    def place(self, position: int, column: str | None = None) -> str:
        where = f"{self.source}, {self.unit} {self.cells.index[position]}"
        return where if column is None else f"{where}, column {column!r}"

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.cells.columns:
            found.setdefault(key(name), []).append(name)
        return found

    def find(self, name: str) -> str | None:
        """The column's own spelling, whatever the case and spaces of `name`."""
        found = self._by_key.get(key(name), [])
        if tidy(name) in found:
            return tidy(name)
        if len(found) > 1:
            raise RungError(f"{self.source}: {name!r} could be any of {found}. Rename one.")
        return found[0] if found else None

    def column(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            guess = "" if self.has_header else " It was read as having no header; see --header."
            raise RungError(
                f"{self.source} has no column {name!r} ({purpose}). "
                f"{choices(name, self.cells.columns)}{guess}"
            )
        return found

    def with_cells(self, cells: pd.DataFrame) -> "Table":
        return replace(self, cells=cells)


def read_table(source: Any, settings: FileSettings, expected: Collection[str] = ()) -> Table:
    return joined(table_chunks(source, settings, expected))


def joined(chunks: Iterable[Table]) -> Table:
    tables = list(chunks)
    return tables[0].with_cells(pd.concat([table.cells for table in tables]))


def table_chunks(
    source: Any, settings: FileSettings, expected: Collection[str] = ()
) -> Iterator[Table]:
    """At least one chunk of at least one row. `expected` names help to recognise the header."""
    if not isinstance(source, str | Path):
        yield from _typed_chunks([_as_frame(source)], "the DataFrame", settings)
        return
    path = Path(source).expanduser()
    notes: list[str] = []
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            from rung.reading.parquet import parquet_frames

            yield from _typed_chunks(parquet_frames(path, _chunk_rows), str(path), settings)
        elif magic == b"PK\x03\x04":
            rows = formats.sheet_rows(path, settings.sheet, notes)
            yield from _text_chunks(
                rows, Table(pd.DataFrame(), str(path), notes=notes), settings, expected, None
            )
        else:
            rows, separator = formats.text_rows(path, settings, notes)
            blank = Table(pd.DataFrame(), str(path), "line", notes=notes)
            named = settings if separator else settings.changed(header=True)
            yield from _text_chunks(rows, blank, named, expected, separator)
    except OSError as error:
        raise RungError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    try:
        frame = pd.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
    except (TypeError, ValueError):
        raise RungError(
            f"Cannot read a {type(source).__name__}. Give a path or a DataFrame."
        ) from None
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [""] * frame.shape[1]
    return frame


def _chunk_rows(width: int) -> int:
    return max(500, _CELLS_PER_CHUNK // max(width, 1))


def _typed_chunks(
    frames: Iterable[pd.DataFrame], source: str, settings: FileSettings
) -> Iterator[Table]:
    start = 1
    for frame in frames:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        cells = frame.set_axis(_names(list(frame.columns), source), axis=1)
        cells.index = pd.RangeIndex(start, start := start + len(cells))
        if cells.size:
            has_header = any(map(tidy, frame.columns))
            yield Table(cells, source, has_header=has_header, decimal=settings.decimal)
    if start == 1 or not cells.shape[1]:
        raise _no_rows(source)


def _no_rows(source: str) -> RungError:
    return RungError(f"{source} has no rows of data. Check that it is the right file.")


def _names(header: list[Any], source: str) -> list[str]:
    if len(header) > MAX_COLUMNS:
        raise RungError(f"{source} has {len(header):,} columns. Keep at most {MAX_COLUMNS:,}.")
    names = [tidy(name) or f"c{place}" for place, name in enumerate(header, start=1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise RungError(
                f"{source} has {count} columns named {name!r}. "
                "Rename them, or pass --no-header if that row is data."
            )
    return names


def _filled(
    rows: Iterator[formats.Row], table: Table, is_one_column: bool
) -> Iterator[formats.Row]:
    """Without blank rows. In a file of one column, "" is a row with a missing value."""
    first_blank, is_noted = 0, False
    for row in rows:
        if "".join(row[1]).strip() or (is_one_column and row[1]):
            if first_blank and not is_noted:
                is_noted = True
                table.notes.append(
                    f"{table.source}: blank rows, as at {table.unit} {first_blank}, are not data."
                )
            yield row
        else:
            first_blank = first_blank or row[0]


def _text_chunks(
    rows: Iterator[formats.Row],
    blank: Table,
    settings: FileSettings,
    expected: Collection[str],
    separator: str | None,
) -> Iterator[Table]:
    source, notes = blank.source, blank.notes
    rows = _filled(rows, blank, is_one_column=separator == "\x1f")
    sample = list(islice(rows, 1))
    if sample and len(sample[0][1]) > MAX_COLUMNS:
        _names(sample[0][1][: reach(sample[0][1])], source)
    sample += islice(rows, formats.SAMPLE_ROWS)
    if not sample:
        raise _no_rows(source)
    top = find_top([cells for _, cells in sample], settings.header, expected)
    first, body = sample[top.titles][1], sample[top.titles + top.headers :]
    if not body:
        raise _no_rows(source)
    if top.titles:
        notes.append(
            f"{source}: the table starts at {blank.unit} {sample[top.titles][0]}; what is above "
            "is a title."
        )
    if top.headers == 2:
        notes.append(
            f"{source}: {blank.unit} {sample[top.titles + 1][0]} is a second header, not data."
        )

    width = max(reach(first), *(reach(cells) for _, cells in body), 1)
    if separator and top.headers and _lacks_name_of_row_names(first, [cells for _, cells in body]):
        first = ["", *first]
    if separator:
        width = min(width, len(first))
    header = (first + [""] * width)[:width]
    names = _names(header if top.headers else [""] * width, source)
    if not top.headers:
        notes.append(f"{source} has no header, so its columns are c1 to c{width}.")

    template = None
    stream = chain(body, rows)
    while chunk := list(islice(stream, _chunk_rows(width))):
        numbers, cells = [], []
        for number, row in chunk:
            if len(row) != width:
                if "".join(row[width:]).strip() or (separator and len(row) < width):
                    raise RungError(
                        f"{source}, {blank.unit} {number}: {len(row)} cells where the table has "
                        f"{width}. Mend or remove the row, quote cells that hold the separator, "
                        "or name the separator with --sep."
                    )
                row = (row + [""] * width)[:width]
            if top.headers and row == header:
                notes.append(f"{source}: {blank.unit} {number} repeats the header and is not data.")
                continue
            numbers.append(number)
            cells.append(row)
        frame = pd.DataFrame(
            np.array(cells, object).reshape(-1, width), numbers, names, dtype="str"
        )
        if template is None:
            decimal = settings.decimal or _decimal_mark(frame.iloc[:1000, :200])
            template = replace(blank, has_header=bool(top.headers), decimal=decimal)
        if cells:
            yield template.with_cells(frame)


def _lacks_name_of_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes no name above its row names. Unquoted decimal commas look the same, but repeat."""
    return (
        all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
        and not header[0].strip().lower().endswith("id")
    )


def _decimal_mark(sample: pd.DataFrame) -> str | None:
    """The mark that the table's unambiguous columns agree on, for the others to follow."""
    marked = (sample[name] for name in sample if sample[name].str.contains("[.,]").any())
    marks = {
        each.convention for each in map(parse_numbers, marked) if not each.unreadable.any()
    } - {None}
    return marks.pop() if len(marks) == 1 else None
