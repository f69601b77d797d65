"""Tables from files and DataFrames, in chunks, with the place of every row."""

import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from rung._errors import RungError, choices, require
from rung._settings import FileSettings
from rung.reading import arrow, formats
from rung.reading.cells import cell_text, key, keys, tidy
from rung.reading.formats import Row
from rung.reading.headers import find_top, is_summary, merged_header, reach
from rung.reading.sheets import sheet_rows
from rung.reading.values import CELLS_AT_ONCE

MAX_COLUMNS = 20_000
_MOST_SUMMARIES = 8
_ON_DISK_ONLY = rb"PAR1|\$FL|<sta|[f-s][\x01\x02]\x01\x00|\x1f\x8b|PK\x03\x04|\xd0\xcf"


@dataclass(frozen=True)
class Upload:
    """A table's text that must not touch the disk, with as much of a Path as its readers use."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=len(self.content))


@dataclass(frozen=True)
class Table:
    """Cells as text, or as typed by their source. The index holds each row's number."""

    cells: pd.DataFrame
    source: str
    unit: str = "row"
    has_header: bool = True
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # Further names of columns, as keys.
    declared: dict[str, list[str]] = field(default_factory=dict)  # ARFF's categories.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # By each code's key.

    def is_labelled(self, name: str) -> bool:
        """Whether a statistics file has words for all of the column's codes."""
        labels = self.value_labels.get(name)
        return labels is not None and set(keys(self.cells[name]).unique()) <= {*labels, ""}

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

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
        if (exact := tidy(name)) in self.cells.columns:
            return exact
        found = self._by_key.get(key(name), [])
        if len(found) > 1:
            raise RungError(f"{self.source}: {name!r} could be any of {found}. Rename one.")
        return found[0] if found else self.aliases.get(key(name))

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
    source: Any, settings: FileSettings, expected: Collection[str] = (), every_row: bool = False
) -> Iterator[Table]:
    """At least one chunk of at least one row. `expected` names help to recognise the header.

    With `every_row`, a row of empty cells is kept, so that predictions line up with the file.
    """
    is_file = isinstance(source, str | Path | Upload)
    path: Any = Path(source).expanduser() if isinstance(source, str | Path) else source
    blank = Table(
        pd.DataFrame(), str(path) if is_file else "the DataFrame", decimal=settings.decimal
    )
    if not is_file:
        yield from _typed_chunks([_as_frame(source)], blank, expected)
        return
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if isinstance(source, Upload) and re.match(_ON_DISK_ONLY, magic):
            raise RungError(f"{source} is no plain text. Save it as CSV.")
        if magic == b"PAR1":
            require("pyarrow")
            from rung.reading.parquet import parquet_frames

            yield from _typed_chunks(parquet_frames(path, _chunk_rows), blank, expected)
        elif magic in (b"$FL2", b"$FL3", b"<sta") or re.match(b"[f-s][\1\2]\1\0", magic):
            require("pyreadstat")
            from rung.reading.labelled import read_labelled

            frame, labels = read_labelled(path, magic.startswith(b"$"), settings.encoding)
            yield from _typed_chunks([frame], replace(blank, value_labels=labels), expected)
        elif magic in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
            require("xlrd" if magic[0] == 0xD0 else "openpyxl")
            rows = sheet_rows(path, magic[0] == 0xD0, settings.sheet, expected, blank.notes)
            yield from _row_chunks(
                _filled(rows, blank, None), blank, settings.header, expected, None
            )
        else:
            rows, separator = formats.text_rows(path, settings, blank.notes, blank.declared)
            blank = replace(blank, unit="line")
            narrowest = 1 if separator == formats.ONE_COLUMN else 2 if every_row else None
            header = settings.header if separator else True
            yield from _row_chunks(
                _filled(rows, blank, narrowest), blank, header, expected, separator
            )
    except OSError as error:
        raise RungError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def _as_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, dict) and not any(map(pd.api.types.is_list_like, source.values())):
        source = [source]
    elif isinstance(source, dict):  # A stack of images is a column of them.
        source = {k: list(v) if getattr(v, "ndim", 0) > 2 else v for k, v in source.items()}
    try:
        frame = pd.DataFrame(source.to_pandas() if hasattr(source, "to_pandas") else source)
    except (TypeError, ValueError):
        raise RungError(
            f"Cannot read a {type(source).__name__}. Give a path, a DataFrame or a list of dicts."
        ) from None
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [""] * frame.shape[1]
    return frame


def _chunk_rows(width: int) -> int:
    return max(500, CELLS_AT_ONCE // max(width, 1))


def _typed_chunks(
    frames: Iterable[pd.DataFrame], blank: Table, expected: Collection[str]
) -> Iterator[Table]:
    start = 1
    for frame in frames:
        if any(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        cells = frame.set_axis(_names(list(frame.columns), blank, expected), axis=1)
        cells.index = pd.RangeIndex(start, start := start + len(cells))
        if cells.size:
            yield replace(blank, cells=cells, has_header=any(map(tidy, frame.columns)))
    if start == 1 or not cells.shape[1]:
        raise _no_rows(blank.source)


def _no_rows(source: str) -> RungError:
    return RungError(f"{source} has no rows of data. Check that it is the right file.")


def _names(header: list[Any], table: Table, expected: Collection[str]) -> list[str]:
    """A name that repeats is numbered, as pandas does it: `Count`, `Count.1`."""
    if len(header) > MAX_COLUMNS:
        raise RungError(
            f"{table.source} has {len(header):,} columns. Keep at most {MAX_COLUMNS:,}."
        )
    given = [tidy(name) or f"c{place}" for place, name in enumerate(header, start=1)]
    taken, repeats, names = set(given), dict[str, int](), []
    for name in given:
        numbered = name
        while name in repeats and numbered in taken:
            repeats[name] += 1
            numbered = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(numbered)
        names.append(numbered)
    if repeated := [name for name, count in repeats.items() if count]:
        wanted = set(map(key, expected))
        for name in repeated:
            if key(name) in wanted and key(f"{name}.1") not in wanted:
                raise RungError(
                    f"{table.source} has {given.count(name)} columns named {name!r}. "
                    "Rename them, or pass --no-header if that row is data."
                )
        table.note(f"{table.source}: names that repeat are numbered, as in {repeated[0] + '.1'!r}.")
    return names


def _is_blank(cells: list[Any]) -> bool:
    return not any(cell_text(cell).strip() for cell in cells)


def _filled(rows: Iterator[Row], table: Table, narrowest: int | None) -> Iterator[Row]:
    """Without blank rows, but for those with `narrowest` cells or more that lie in the table.

    Several at the end are what a spreadsheet leaves below its data.
    """
    held: list[Row] = []
    first_dropped, has_begun = 0, False
    for row in rows:
        cells = row[1]
        if (cells and type(cells[0]) is str and cells[0].strip()) or not _is_blank(cells):
            if first_dropped > 0:
                table.note(
                    f"{table.source}: blank rows, as at {table.unit} {first_dropped}, are not data."
                )
                first_dropped = -1
            if held:
                yield from held
                held = []
            has_begun = True
            yield row
        elif narrowest and len(cells) >= narrowest and (has_begun or narrowest == 1):
            held.append(row)
        else:
            first_dropped = first_dropped or row[0]
    if len(held) > 1 and narrowest != 1:
        table.note(f"{table.source}: the {len(held)} empty rows at its end are not data.")
    else:
        yield from held


def _row_chunks(
    rows: Iterator[Row],
    blank: Table,
    has_header: bool | None,
    expected: Collection[str],
    separator: str | None,
) -> Iterator[Table]:
    source, unit = blank.source, blank.unit
    sample = list(islice(rows, 1))
    if sample and len(sample[0][1]) > MAX_COLUMNS:
        _names(sample[0][1][: reach(list(map(cell_text, sample[0][1])))], blank, ())
    sample += islice(rows, formats.SAMPLE_ROWS)
    texts = [list(map(cell_text, cells)) for _, cells in sample]
    places = [n for n, cells in enumerate(texts) if reach(cells) or separator == formats.ONE_COLUMN]
    if not places:
        raise _no_rows(source)
    top = find_top([texts[n] for n in places], has_header, expected)
    heads = places[top.titles : top.titles + top.headers]
    start = heads[-1] + 1 if heads else places[top.titles]
    first, body = texts[places[top.titles]], texts[start:]
    if not body:
        raise _no_rows(source)
    if top.titles:
        number = sample[places[top.titles]][0]
        blank.note(f"{source}: the table starts at {unit} {number}; what is above is a title.")
    for place in heads[1:]:
        blank.note(f"{source}: {unit} {sample[place][0]} is a second header, not data.")

    width = max(reach(first), *map(reach, body), 1)
    if separator and top.headers and _lacks_name_of_row_names(first, body):
        first = ["", *first]
    if separator:
        width = min(width, len(first))
    header = (first + [""] * width)[:width] if top.headers else [""] * width
    second = (texts[heads[1]] + [""] * width)[:width] if top.headers > 1 else [""] * width
    names = _names(merged_header(header, second) if top.headers > 1 else header, blank, expected)
    if top.headers > 1:
        blank.aliases.update(zip(map(key, second), names, strict=True))
        blank.aliases.update({f"c{n + 1}": names[n] for n in range(width) if not header[n]})
        joint = (key(f"{upper} - {lower}") for upper, lower in zip(header, second, strict=True))
        blank.aliases.update(zip(joint, names, strict=True))
        blank.aliases.pop("", None)
    if not top.headers:
        blank.note(f"{source} has no header, so its columns are c1 to c{width}.")

    def frame_of(chunk: Iterable[Row]) -> pd.DataFrame:
        # One flat list, since the garbage collector would visit a list per row again and again.
        numbers, cells = [], []
        for number, row in chunk:
            if len(row) != width:
                if not _is_blank(row[width:]) or (separator and len(row) < width and any(row)):
                    raise RungError(
                        f"{source}, {unit} {number}: {len(row)} cells where the table has "
                        f"{width}. Mend or remove the row, quote cells that hold the separator, "
                        "or name the separator with --sep."
                    )
                row = (row + [""] * width)[:width]
            if row == header and top.headers:
                blank.note(f"{source}: {unit} {number} repeats the header and is not data.")
            else:
                numbers.append(number)
                cells += row
        index = pd.Index(np.array(numbers, np.int64))
        if not separator:
            grid = np.fromiter(cells, object, len(cells)).reshape(-1, width)
            return pd.DataFrame(grid, index, names, dtype=object)
        flat = arrow.text_array(cells)
        return pd.DataFrame({name: flat[n::width] for n, name in enumerate(names)}, index)

    batches = _without_summaries(chain(sample[start:], rows), blank, names, expected)
    stream, is_empty = chain.from_iterable(batches), True
    for row in stream:
        if len(cells := frame_of(chain([row], islice(stream, _chunk_rows(width) - 1)))):
            is_empty = False
            yield replace(blank, cells=cells, has_header=bool(top.headers))
    if is_empty:
        raise _no_rows(source)


def _without_summaries(
    rows: Iterator[Row], table: Table, names: list[str], expected: Collection[str]
) -> Iterator[list[Row]]:
    """Batches, without the rows of totals and averages at the end."""
    last: list[Row] = []
    while following := list(islice(rows, 200)):
        last += following
        yield last[: -5 * _MOST_SUMMARIES]
        del last[: -5 * _MOST_SUMMARIES]
    tail = [list(map(cell_text, cells)) for _, cells in last]
    above = tail[: max(2, len(tail) - _MOST_SUMMARIES)]
    while (
        len(names) > 1 and len(tail) > len(above) and is_summary(tail[-1], above, names, expected)
    ):
        word = next(filter(None, map(tidy, tail.pop())))
        table.note(
            f"{table.source}: {table.unit} {last.pop()[0]}, {word!r}, is a summary, not data."
        )
    yield last


def _lacks_name_of_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes no name above its row names. Unquoted decimal commas look the same, but repeat."""
    return (
        all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
        and not header[0].strip().lower().endswith("id")
    )
