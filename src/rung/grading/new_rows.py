"""Reading the rows to grade. A bad cell costs its row, unless most of a file is bad."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from rung._core.errors import RungError, warn
from rung._core.progress import say
from rung._settings import ReadSettings
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.reading.conventions import Evidence
from rung.reading.table import FRAME, Table

# A part may hold only a few rows, and a bad one among those says nothing about the whole.
_FEWEST_FAULTS_OF_A_PART = 20


def with_notes_said(chunks: Iterable[Rows]) -> Iterator[Rows]:
    said: set[str] = set()
    notes: list[str] = []

    def say_new() -> None:
        for note in notes:
            if note not in said:
                said.add(note)
                say(note)

    for rows in chunks:
        say_new()  # The end of a file may have added to its notes.
        notes = rows.chunk.table.notes
        say_new()
        yield rows
    say_new()


def rows_to_grade(
    schema: Schema, data: Any, settings: ReadSettings, evidence: Evidence | None = None
) -> Iterator[Rows]:
    """With `evidence` about how a larger table is written, `data` is a part of that."""
    settings = settings.keeping_bad_rows()
    reader = None
    if evidence is not None:
        reader = replace(schema.column_reader(settings, list), surveyed=evidence)
    chunks = with_notes_said(schema.read(data, settings, reader))
    is_part = evidence is not None or len(schema.files_in(data)) > 1
    for source, own in groupby(chunks, lambda rows: rows.chunk.table.source):
        fewest = 2 if source == FRAME else 1  # Spark may hand over one row at a time.
        yield from _with_faults(own, _FEWEST_FAULTS_OF_A_PART if is_part else fewest)


def _with_faults(chunks: Iterable[Rows], fewest_to_stop: int) -> Iterator[Rows]:
    """The chunks of one file, with each bad row's fault among their problems."""
    read = 0
    bad = 0
    first = ""
    for rows in chunks:
        table = rows.chunk.table
        read += len(table.cells)
        if not (positions := _faulty_positions(table)):
            yield rows
            continue
        assert table.faults
        numbers = table.cells.index[positions].tolist()
        is_first = not bad
        bad += len(positions)
        first = first or table.worded(numbers[0], table.faults[numbers[0]])
        if bad > read / 2 and bad >= fewest_to_stop:
            others = f" So far, {bad:,} of {read:,} rows cannot be read." if bad > 1 else ""
            raise RungError(first + others)
        if is_first:
            warn(f"{first} Such a row gets an `error` and no grade.")
        problems = rows.problems.copy()
        problems[positions] = [str(table.faults[number]) for number in numbers]
        for number in numbers:
            table.faults.pop(number, None)
        yield replace(rows, problems=problems)
    if table.faults:  # The reader gave no row for these, and they must not vanish.
        raise RungError(table.worded(*next(iter(table.faults.items()))))


def _faulty_positions(table: Table) -> list[int]:
    if not table.faults:
        return []
    return list(np.flatnonzero(table.cells.index.isin(list(table.faults))).tolist())
