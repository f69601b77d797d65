"""The Table: cells, with the place of every row and what their file declares about them."""

import io
import shlex
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, choices, counted
from rung.reading.cells import as_text, key, keys, tidy
from rung.reading.values import CELLS_AT_ONCE, Readings, read_dates, read_numbers

MAX_COLUMNS = 20_000
FRAME = "the DataFrame"  # The source of a table that is no file.


@dataclass(frozen=True)
class Upload:
    """A file that must not touch the disk, with as much of a Path as its readers use."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=len(self.content))


class Fault(NamedTuple):
    """Why a row cannot be read."""

    reason: str
    column: str | None = None

    def __str__(self) -> str:
        return f"{self.column}: {self.reason}" if self.column else self.reason


class Origin(NamedTuple):
    """One of the files that were joined into a table."""

    offset: int  # What was added to the numbers of its rows.
    source: str
    unit: str


@dataclass(frozen=True)
class Table:
    """Cells as text, or as typed by their source. The index holds each row's number."""

    cells: pd.DataFrame
    source: str
    unit: str = "row"
    has_header: bool = True
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None  # The code page of a text file that is not Unicode.
    notes: list[str] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)  # Further names of columns, as keys.
    declared: dict[str, list[str]] = field(
        default_factory=dict
    )  # Categories, as the file lists them.
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # By each code's key.
    nominal: frozenset[str] = frozenset()  # Columns of numbers that the file calls categories.
    lost_orders: frozenset[str] = frozenset()  # Categories whose order the file did not keep.
    lists_ratings: bool = False  # Rows with the same number are the ratings of one item.
    listed_rater: str | None = None  # The column that says whose each of those is.
    beside_labels: frozenset[str] = frozenset()  # The other fields of listed ratings.
    omits_empty: bool = False  # As JSON may, it lacks a column in which no row has a value.
    stored_types: dict[str, Any] = field(default_factory=dict)  # Arrow's, where the file has them.
    faults: dict[int, Fault] | None = None  # By row number, if bad rows are kept.
    origins: tuple[Origin, ...] = ()  # Only of several files.
    # Finding a column's kind parses it, and reading its values must not do that again.
    _parsed: dict[tuple[Any, ...], Readings] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def numbers(self, names: Sequence[str], missing: Collection[str]) -> list[Readings]:
        """These columns, each read with a decimal point and with a decimal comma."""
        absent = frozenset(missing)
        new = [name for name in names if (name, absent) not in self._parsed]
        found = read_numbers([self.cells[name] for name in new], missing)
        self._parsed.update(zip(((name, absent) for name in new), found, strict=True))
        return [self._parsed[name, absent] for name in names]

    def dates(self, name: str, first_year: int, missing: Collection[str]) -> Readings:
        """A column, read with the day first and with the month first."""
        if (request := (name, frozenset(missing), first_year)) not in self._parsed:
            self._parsed[request] = read_dates(self.cells[name], first_year, missing)
        return self._parsed[request]

    def keep_dates(
        self, name: str, first_year: int, missing: Collection[str], dates: Readings
    ) -> None:
        """Keep parsed dates for another `first_year` too, which is right if no year is short."""
        self._parsed[name, frozenset(missing), first_year] = dates

    def keys(self, name: str, missing: Collection[str] = ()) -> pd.Series:
        return keys(self.cells[name], missing)

    def is_unique(self, name: str) -> bool:
        return bool(as_text(self.cells[name]).is_unique)

    def take(self, rows: Array | slice) -> "Table":
        """Some of its rows, by a mask, positions or a slice."""
        part = self.with_cells(self.cells.iloc[rows])
        part._parsed.update({request: each.take(rows) for request, each in self._parsed.items()})
        return part

    def is_labelled(self, name: str) -> bool:
        """Whether a statistics file has words for all of the column's codes."""
        labels = self.value_labels.get(name)
        return labels is not None and set(self.keys(name).unique()) <= {*labels, ""}

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def place(self, position: int, column: str | None = None) -> str:
        return self.place_of_number(self.cells.index[position], column)

    def place_of_number(self, number: Any, column: str | None = None) -> str:
        where = f"{self.source}, {self.unit} {number}"
        if self.origins:
            origin = self.origins[bisect_left([each.offset for each in self.origins], number) - 1]
            where = f"{origin.source}, {origin.unit} {number - origin.offset}"
        return where if column is None else f"{where}, column {column!r}"

    def worded(self, number: int, fault: Fault) -> str:
        return f"{self.place_of_number(number, fault.column)}: {fault.reason}"

    def reject(self, number: int, fault: Fault) -> None:
        """Raise an error about the row of this number, unless bad rows are kept."""
        if self.faults is None:
            raise RungError(self.worded(number, fault))
        self.faults.setdefault(number, fault)

    def spreadsheet_rows(self) -> Array:
        """A text file counts lines, and a spreadsheet counts a cell of several lines once."""
        numbers = self.cells.index.to_numpy()
        if self.unit != "line" or (np.diff(numbers) <= 1).all():
            return np.asarray(numbers)
        breaks = sum(
            as_text(cells).str.count("\n").to_numpy(int) for _, cells in self.cells.items()
        )
        further = np.minimum(np.asarray(breaks)[:-1], np.diff(numbers) - 1).clip(
            0
        )  # JSON has none.
        return np.asarray(numbers - np.r_[0, further.cumsum()])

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

    def listed(self, names: Iterable[str]) -> list[str]:
        """The names, with `a,b` taken apart where those are columns and the whole is none."""
        found = []
        for name in names:
            parts = name.split(",")
            found += parts if not self.find(name) and all(map(self.find, parts)) else [name]
        return found

    def column(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            guess = "" if self.has_header else " It was read as having no header; see --header."
            if purpose == "--target" and all(map(self.find, name.split(","))):
                guess = " Several columns of labels go in --targets, which rung fit takes."
            raise RungError(
                f"{self.source} has no column {name!r} ({purpose}). "
                f"{choices(name, self.cells.columns)}{guess}"
            )
        return found

    def with_cells(self, cells: pd.DataFrame) -> "Table":
        return replace(self, cells=cells)

    def with_empty_columns(self, names: Iterable[str]) -> "Table":
        return self.with_cells(self.cells.assign(**dict.fromkeys(names, "")))


def joined(chunks: Iterable[Table]) -> Table:
    """The rows of several files are numbered on, and their places still name each file."""
    tables = list(chunks)
    if len({table.source for table in tables}) == 1 or tables[0].unit == "file":
        return tables[0].with_cells(pd.concat([table.cells for table in tables]))
    origins: list[Origin] = []
    frames = []
    last = 0
    for table in tables:
        if not origins or origins[-1].source != table.source:
            origins.append(Origin(last, table.source, table.unit))
        frames.append(table.cells.set_axis(table.cells.index + origins[-1].offset))
        last = int(frames[-1].index[-1]) if len(table.cells) else last
    return replace(
        tables[0],
        cells=pd.concat(frames),
        source=f"{tables[0].source} and {counted(len(origins) - 1, 'more file')}",
        notes=list(dict.fromkeys(note for table in tables for note in table.notes)),
        origins=tuple(origins),
    )


def chunk_rows(width: int) -> int:
    return max(500, CELLS_AT_ONCE // max(width, 1))


class NoRows(RungError):
    table: Table | None = None  # Its columns, where the source declares them.


def no_rows(source: str, table: Table | None = None) -> NoRows:
    error = NoRows(f"{source} has no rows of data. Check that it is the right file.")
    error.table = table
    return error


def column_names(header: list[Any], table: Table, expected: Collection[str]) -> list[str]:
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
        table.aliases.update({key(f"{name}.0"): name for name in repeated})
        for name in repeated:
            if key(name) in wanted and not wanted & {key(f"{name}.0"), key(f"{name}.1")}:
                raise RungError(
                    f"{table.source} has {given.count(name)} columns named {name!r}, which are "
                    f"read as {name!r} and {name + '.1'!r}. To mean the second, name "
                    f"{name + '.1'!r}. To mean the first, name {name + '.0'!r} or pass --drop "
                    f"{shlex.quote(name + '.1')}. If that row is data, pass --no-header."
                )
        table.note(f"{table.source}: names that repeat are numbered, as in {repeated[0] + '.1'!r}.")
    return names
