"""What a worker does with a piece."""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from rung._core.errors import RungError, collecting_warnings
from rung._core.memory import keeping_freed_memory
from rung._core.progress import collecting_notes
from rung._disk.places import Place, delete, written_whole
from rung._settings import PredictSettings
from rung.batch import ledger
from rung.batch.formats import Format
from rung.batch.ledger import Receipt
from rung.batch.pieces import Piece
from rung.grading import tabulating
from rung.grading.parts import Parts
from rung.grading.predictions import Predictions, failed_rows
from rung.grading.rows import Reviewed
from rung.reading.table import NoRows
from rung.storage import pickling

# Torch's threads and the tokenizers belong to the process, and a Dask worker has many threads.
one_at_a_time = threading.Lock()
_MOST_MESSAGES = 10  # Of each kind, that a receipt keeps.


@dataclass(frozen=True)
class Parcel:
    """A model in the job's folder, which each worker reads once."""

    file: Place
    digest: str
    accelerator: str

    @classmethod
    def of(cls, parts: Parts, accelerator: str, scratch: Place) -> "Parcel":
        import cloudpickle

        content = cloudpickle.dumps(pickling.state_of(parts))
        with written_whole(scratch / "model", scratch) as file:
            file.write(content)
        return cls(scratch / "model", hashlib.sha256(content).hexdigest(), accelerator)


@lru_cache(maxsize=1)
def _opened(parcel: Parcel) -> Parts:
    import cloudpickle

    try:
        with parcel.file.open("rb") as file:
            content = file.read()
    except FileNotFoundError:
        raise RungError(
            f"A worker cannot see {parcel.file.parent}. Put DATA and --out on shared storage."
        ) from None
    # Opening a pickle runs code, and others may be able to write to shared storage.
    if hashlib.sha256(content).hexdigest() != parcel.digest:
        raise RungError(f"{parcel.file} was changed while the job ran. Go on with --resume.")
    return pickling.parts_of(cloudpickle.loads(content), parcel.accelerator)


@dataclass(frozen=True)
class Task:
    model: Parts | Parcel
    settings: PredictSettings
    heatmaps: Path | None
    format: Format
    scratch: Place
    piece: Piece
    key: str
    target: Place
    receipt_file: Place
    left_to_folders: frozenset[str]  # Columns that the target's path gives already.


@dataclass
class Count:
    """Of the predictions that pass through it."""

    rows: int = 0
    failed: int = 0
    columns: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)  # Of the carried columns.
    is_numbered: bool = False

    def of(self, chunks: Iterable[Predictions]) -> Iterator[Predictions]:
        for chunk in chunks:
            self.rows += len(chunk.table)
            self.failed += failed_rows(chunk.table)
            self.columns = list(chunk.table)
            self.types = {name: _type_name(each) for name, each in chunk.stored_types.items()}
            self.is_numbered = self.columns[0] not in chunk.carried
            yield chunk


def _type_name(stored_type: object) -> str:
    """Parquet stores all of Arrow's kinds of text alike."""
    name = str(stored_type or "string")
    return "string" if "string" in name else name


def carry_out(task: Task) -> Receipt:
    piece = task.piece
    reviewed = Reviewed()
    count = Count()
    with one_at_a_time, collecting_notes() as notes, collecting_warnings() as warnings:
        parts = _opened(task.model) if isinstance(task.model, Parcel) else task.model
        delete(task.receipt_file)
        with keeping_freed_memory(), written_whole(task.target, task.scratch) as file:
            chunks = count.of(_predictions(parts, task, reviewed))
            task.format.write_piece((_without(each, task.left_to_folders) for each in chunks), file)
            if count.rows != piece.rows:
                raise RungError(f"{piece.shown} changed while it was read. Go on with --resume.")
    receipt = Receipt(
        key=task.key,
        first_number=piece.first_number if count.is_numbered or task.heatmaps else None,
        size=task.target.stat().st_size,
        columns=count.columns,
        types=count.types,
        failed=count.failed,
        reviewed=reviewed,
        notes=notes[:_MOST_MESSAGES],
        warnings=list(dict.fromkeys(warnings))[:_MOST_MESSAGES],
        survey=piece.survey,
    )
    ledger.write(task.receipt_file, receipt, task.scratch)
    return receipt


def _predictions(parts: Parts, task: Task, reviewed: Reviewed) -> Iterator[Predictions]:
    rows = task.piece.read(parts.schema, task.settings)
    try:
        yield from tabulating.tables(
            parts, rows, task.settings, task.heatmaps, reviewed, task.piece.first_number
        )
    except NoRows:
        yield tabulating.of_no_rows(parts, None, task.settings)


def _without(chunk: Predictions, names: frozenset[str]) -> Predictions:
    """Spark and pyarrow refuse a column that is both in a file and in its path."""
    repeated = [name for name in chunk.carried if name in names]
    return chunk._replace(table=chunk.table.drop(columns=repeated)) if repeated else chunk
