"""A job in pieces: which are missing, who grades them, and what they come to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from rung._core import workers
from rung._core.errors import Interruption, counted, gist, warn
from rung._core.progress import progress, say
from rung._core.results import Written
from rung._core.threads import cores
from rung._disk.places import Place, reaching, stamp
from rung._settings import PredictSettings
from rung.batch import pieces
from rung.batch.formats import Format
from rung.batch.ledger import Job, Receipt, Survey, digest
from rung.batch.outputs import Output, PartsFolder
from rung.batch.pieces import Piece
from rung.batch.tasks import Parcel, Task, carry_out
from rung.data.table_files import TableFile, partitions_of
from rung.grading.graph import Graph
from rung.grading.parts import Parts
from rung.grading.rows import Reviewed
from rung.grading.tabulating import require_same_columns
from rung.storage.pickling import fingerprint

Result = TypeVar("Result")
_MOST_MESSAGES = 20  # A thousand parts may each have the same to say.


@dataclass(frozen=True)
class Workforce:
    """Who grades the pieces. With neither a count nor a scheduler, this process does."""

    count: int | None
    scheduler: Any
    accelerator: str

    @property
    def is_given(self) -> bool:
        return self.count is not None or self.scheduler is not None

    def opened(self, parts: Parts) -> AbstractContextManager[workers.Runner]:
        if self.scheduler is not None:
            return workers.cluster(self.scheduler)
        if self.count is None:
            return nullcontext(workers.in_this_process)
        gpus = self._gpus(parts)
        threads = max(1, cores() // self.count) if gpus else 1  # A GPU waits for decoded images.
        return workers.processes(
            [
                workers.environment(worker, threads, gpus, 1) | {"LOKY_MAX_CPU_COUNT": str(threads)}
                for worker in range(self.count)
            ]
        )

    def _gpus(self, parts: Parts) -> int:
        is_exported = isinstance(parts.predictor, Graph)
        if self.accelerator not in ("auto", "cuda") or is_exported or not _has_network(parts):
            return 0
        from rung.encoders.devices import gpu_count

        return gpu_count()


@dataclass
class Grading:
    parts: Parts
    settings: PredictSettings
    heatmaps: Path | None
    format: Format
    output: Output
    workforce: Workforce
    _names: list[str] = field(default_factory=list)  # Of the pieces, in their order.
    _first: tuple[str, Receipt] | None = None  # The piece that the others are held against.
    _reviewed: Reviewed = field(default_factory=Reviewed)
    _failed: int = 0
    _kept: int = 0  # The rows that an earlier job graded.
    _said: set[str] = field(default_factory=set)

    def of_files(self, files: Sequence[TableFile]) -> Written:
        def planned(run: workers.Runner) -> tuple[Iterable[Piece], int | None]:
            surveys = self._surveys(files, run)
            found = pieces.of_files(self.parts.schema, self.settings, files, surveys)
            return found, sum(piece.rows for piece in found)

        job = self._job()
        job.data = files[0].root
        job.inputs = list(map(pieces.part_name, files))
        return self._run(job, planned)

    def of_pieces(self, found: Iterator[Piece], rows: int | None) -> Written:
        return self._run(self._job(), lambda run: (found, rows))

    def _job(self) -> Job:
        chosen = self.settings.model_dump(mode="json", by_alias=True)
        chosen["heatmaps"] = self.heatmaps and str(self.heatmaps)
        # A setting that a later release adds must not make this another job.
        given = {name: value for name, value in chosen.items() if value not in (None, [])}
        return Job(model=fingerprint(self.parts), settings=given)

    def _run(
        self, job: Job, planned: Callable[[workers.Runner], tuple[Iterable[Piece], int | None]]
    ) -> Written:
        output = self.output
        with output.opened(job), _resumable():
            with output.ledger.scratch() as scratch, self.workforce.opened(self.parts) as run:
                found, rows = planned(run)
                self.format.require_room(rows or 0)
                names = [piece.name for piece in found] if isinstance(found, list) else []
                output.begin(job, names, scratch)
                with progress("Grading", rows) as advance:
                    tasks: Iterable[Task] = self._missing(found, job, scratch, advance)
                    for task, receipt in run(carry_out, list(tasks) if names else tasks):
                        self._add(task.piece, _unless_died(receipt, task.piece.shown))
                        advance(task.piece.rows)
            assert self._first
            output.finish(self._names, self._first[1].columns, self.format)
        if self._kept:
            say(f"An earlier job had graded {counted(self._kept, 'row')} of these.")
        self._reviewed.warn(shows_reviews=True)
        return Written(rows=self._reviewed.total, failed=self._failed)

    def _surveys(self, files: Sequence[TableFile], run: workers.Runner) -> list[Survey]:
        """A file that has not changed since it was graded is not read again."""
        known: dict[str, Survey] = {}
        for file in files if self.output.resume else ():
            receipt = self.output.ledger.receipt(pieces.part_name(file))
            with reaching(file.place):
                if receipt and receipt.survey and receipt.survey.stamp == stamp(file.place):
                    known[file.name] = receipt.survey
        waiting = [file for file in files if file.name not in known]
        work = partial(pieces.survey, self.parts.schema, self.settings)
        with progress("Counting the rows", len(waiting)) as advance:
            for file, found in run(work, waiting):
                known[file.name] = _unless_died(found, file.shown)
                advance(1)
        return [known[file.name] for file in files]

    def _missing(
        self, found: Iterable[Piece], job: Job, scratch: Place, advance: Callable[[int], None]
    ) -> Iterator[Task]:
        model: Parts | Parcel = self.parts
        identity = job.model_dump_json(include={"model", "settings"})
        for piece in found:
            self._names.append(piece.name)
            self.format.require_room(piece.first_number + piece.rows - 1)
            key = digest(identity + piece.key)
            if receipt := self._earlier_receipt(piece, key):
                self._add(piece, receipt.model_copy(update={"notes": [], "warnings": []}))
                self._kept += piece.rows
                advance(piece.rows)
                continue
            if self.workforce.is_given and not isinstance(model, Parcel):
                model = Parcel.of(self.parts, self.workforce.accelerator, scratch.absolute())
            yield Task(
                model=model,
                settings=self.settings,
                heatmaps=self.heatmaps,
                format=self.format,
                scratch=scratch.absolute(),
                piece=piece,
                key=key,
                target=self.output.place_of(piece.name).absolute(),
                receipt_file=self.output.ledger.receipt_file(piece.name).absolute(),
                left_to_folders=self._partitions_of(piece),
            )

    def _earlier_receipt(self, piece: Piece, key: str) -> Receipt | None:
        receipt = self.output.ledger.receipt(piece.name)
        if not receipt or receipt.key != key:
            return None
        place = self.output.place_of(piece.name)
        is_whole = place.exists() and place.stat().st_size == receipt.size
        return receipt if is_whole and receipt.first_number in (None, piece.first_number) else None

    def _partitions_of(self, piece: Piece) -> frozenset[str]:
        if not isinstance(self.output, PartsFolder):
            return frozenset()
        return frozenset(partitions_of(PurePosixPath(self.output.out.name, piece.name).parts[:-1]))

    def _add(self, piece: Piece, receipt: Receipt) -> None:
        self._first = self._first or (piece.shown, receipt)
        shown, first = self._first
        require_same_columns((shown, first.columns), (piece.shown, receipt.columns))
        warnings = list(receipt.warnings)
        for name, kind in receipt.types.items() if isinstance(self.output, PartsFolder) else ():
            if kind != first.types[name]:
                warnings.append(
                    f"{name!r} is {kind} in {piece.shown} and {first.types[name]} in {shown}, and "
                    "so in their predictions. Spark cannot read such a folder."
                )
        self._reviewed.add(receipt.reviewed)
        self._failed += receipt.failed
        for tell, messages in ((say, receipt.notes), (warn, warnings)):
            for message in messages:
                if gist(message) not in self._said and len(self._said) < _MOST_MESSAGES:
                    self._said.add(gist(message))
                    tell(message)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        stop.add_note("It goes on with --resume.")
        raise


def _has_network(parts: Parts) -> bool:
    return any(each.encoder for each in (parts.shared, *parts.shared.base_models))


def _unless_died(result: Result | workers.Died, piece: str) -> Result:
    if isinstance(result, workers.Died):
        raise Interruption(f"Cannot grade {piece}. {result.reason} Then go on with --resume.")
    return result
