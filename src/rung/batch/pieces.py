"""A job's data in pieces, each of which one worker grades.

Of several files, each is a piece, and its worker reads it. Any other data is read by the job
itself, which sends the rows.
"""

import hashlib
import json
import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rung._core.errors import require
from rung._core.progress import quietly
from rung._disk.places import reaching, stamp
from rung._settings import PredictSettings
from rung.batch.ledger import Survey
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.data.table_files import TableFile
from rung.grading.new_rows import rows_to_grade
from rung.reading.cells import key
from rung.reading.conventions import Evidence, summed
from rung.reading.pictures import on_disk
from rung.reading.table import NoRows

# Each is some seconds of work, so that little is lost with a worker, and none waits long.
IMAGES_OF_A_PIECE = 128
_TEXTS_OF_A_PIECE = 1024
_ROWS_OF_A_PIECE = 50_000


@dataclass(frozen=True)
class Piece:
    name: str
    shown: str  # In messages.
    key: str  # It changes with the rows.
    first_number: int
    rows: int
    content: TableFile | bytes  # The bytes are pickled rows.
    survey: Survey | None = None
    evidence: Evidence | None = None  # Of all the files.

    def read(self, schema: Schema, settings: PredictSettings) -> Iterable[Rows]:
        if isinstance(self.content, bytes):
            return [pickle.loads(self.content)]
        return rows_to_grade(schema, [self.content], settings, self.evidence)


def part_name(file: TableFile) -> str:
    return f"{file.stem}.parquet"


def survey(schema: Schema, settings: PredictSettings, file: TableFile) -> Survey:
    """Count a file's rows, and see how its numbers and dates are written."""
    with reaching(file.place):
        changed = stamp(file.place)
        if quick := _from_footer(schema, file, changed):
            return quick
    reader = schema.column_reader(settings, list)
    rows = 0
    columns: list[str] = []
    evidence: Evidence = {}
    with suppress(NoRows), quietly():
        for table in schema.tables([file], settings.keeping_bad_rows()):
            if reader.columns:
                schema.require_inputs(table)
            rows += len(table.cells)
            columns = table.names
            evidence = summed([evidence, reader.evidence_in(table)])
    return Survey(stamp=changed, rows=rows, columns=columns, evidence=evidence)


def _from_footer(schema: Schema, file: TableFile, changed: str) -> Survey | None:
    """Parquet that stores every number and date as one need not be read."""
    if not file.name.lower().endswith(".parquet"):
        return None
    require("pyarrow")
    from rung.reading.parquet import outline

    with file.place.open("rb") as opened:
        if not (found := outline(opened)):
            return None
    rows, is_typed = found
    typed = {key(name) for name in is_typed if is_typed[name]}
    if not schema.parsed_keys <= typed:
        return None
    return Survey(stamp=changed, rows=rows, columns=[*is_typed, *file.partitions])


def of_files(
    schema: Schema, settings: PredictSettings, files: Sequence[TableFile], surveys: Sequence[Survey]
) -> list[Piece]:
    """Files of no rows make no piece, unless all are such."""
    evidence = summed(each.evidence for each in surveys)
    reader = replace(schema.column_reader(settings, list), surveyed=evidence)
    conventions = list(map(reader.convention_of_whole, reader.columns))
    pairs = list(zip(files, surveys, strict=True))
    pairs = [pair for pair in pairs if pair[1].rows] or pairs[:1]
    like = tuple(pairs[0][1].columns)
    pieces = []
    number = 1
    for file, found in pairs:
        made_from = [found.stamp, file.partitions, conventions, like if settings.copy_ else ()]
        pieces.append(
            Piece(
                name=part_name(file),
                shown=file.shown,
                key=_digest(json.dumps(made_from).encode()),
                first_number=number,
                rows=found.rows,
                content=replace(file, like=like),
                survey=found,
                evidence=evidence,
            )
        )
        number += found.rows
    return pieces


def of_rows(schema: Schema, chunks: Iterable[Rows]) -> Iterator[Piece]:
    images = [each.name for each in schema.inputs if each.kind == "image"]
    size = _TEXTS_OF_A_PIECE if schema.encoded_columns else _ROWS_OF_A_PIECE
    size = IMAGES_OF_A_PIECE if images else size
    number = 1
    for chunk in chunks:
        for start in range(0, len(chunk.inputs), size):
            rows = chunk.detached(slice(start, start + size))
            content = pickle.dumps(rows)
            stamps = [_stamp_of(cell) for name in images for cell in rows.inputs[name]]
            count = len(rows.inputs)
            yield Piece(
                name=str(number),
                shown=f"rows {number:,} to {number + count - 1:,}",
                key=_digest(content + "".join(stamps).encode()),
                first_number=number,
                rows=count,
                content=content,
            )
            number += count


def _stamp_of(image: str | bytes) -> str:
    if isinstance(image, str) and image:
        with suppress(OSError):
            return stamp(Path(on_disk(image)))
    return ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
