"""Where a job's pieces go: into one file at the end, or each into a folder of Parquet parts."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rung._core.errors import RungError, listing
from rung._disk import replacing
from rung._disk.files import refuse_existing_file
from rung._disk.places import Place, delete, move, walk, written_whole
from rung.batch import ledger
from rung.batch.formats import Format
from rung.batch.ledger import Job, Ledger

_LEDGER = "_rung"  # Spark, Hive and pyarrow pass over names that start with an underscore.
_SUCCESS = "_SUCCESS"  # As those mark a finished folder.
# As Spark, Dask, DuckDB, Hive and pyarrow name the parts that they write.
_ENGINES = re.compile(r"part[-._]\d|data_\d+\.parquet|\d{6}_\d|[0-9a-f]{32}-\d")


@dataclass
class Output(ABC):
    out: Place
    resume: bool
    overwrite: bool

    @property
    @abstractmethod
    def ledger(self) -> Ledger: ...

    @abstractmethod
    def opened(self, job: Job) -> AbstractContextManager[None]:
        """Refuse a place that is taken, and keep other jobs out of it."""

    @abstractmethod
    def begin(self, job: Job, names: Sequence[str], scratch: Place) -> None:
        """`names` are those of the pieces, where they are known."""

    @abstractmethod
    def finish(self, names: Sequence[str], columns: list[str], format: Format) -> None: ...

    def place_of(self, name: str) -> Place:
        return self.ledger.held_piece(name)

    def _require_same(self, earlier: Job, job: Job) -> None:
        names = earlier.settings | job.settings
        changed = [name for name in names if job.settings.get(name) != earlier.settings.get(name)]
        if earlier.model != job.model:
            difference = "another model, or another rule"
        elif changed:
            difference = f"another {listing('--' + name.replace('_', '-') for name in changed)}"
        else:
            return
        raise RungError(
            f"{self.out} was begun with {difference}. Go on with the same, or start again with "
            "--overwrite or another --out."
        )


def _locked(folder: Place, out: Place) -> AbstractContextManager[None]:
    """A remote store has no locks."""
    return replacing.locked(folder, shown=out) if isinstance(folder, Path) else nullcontext()


def require_free_file(out: Place, resume: bool, overwrite: bool) -> None:
    if resume and out.exists() and not OneFile(out, resume, overwrite).ledger.job():
        raise RungError(f"{out} is finished. To grade again, pass --overwrite, not --resume.")
    if isinstance(out, Path):
        refuse_existing_file(out, overwrite or resume)
    elif out.is_dir() or (out.exists() and not (overwrite or resume)):
        raise RungError(f"{out} already exists. Choose another name, or pass --overwrite.")


class OneFile(Output):
    """Its pieces wait in a hidden folder beside it."""

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.out.parent / f".{self.out.name[:50]}.{ledger.digest(self.out.name)}")

    @contextmanager
    def opened(self, job: Job) -> Iterator[None]:
        try:
            with _locked(self.ledger.folder, self.out):
                if self.resume and (earlier := self.ledger.job()):
                    self._require_same(earlier, job)
                yield
        finally:
            self._delete_if_idle()

    def _delete_if_idle(self) -> None:
        """A job that finished no piece leaves nothing behind. Another may hold the lock."""
        folder = self.ledger.folder
        if self.ledger.is_empty() and not (folder / replacing.LOCK).exists():
            with suppress(OSError):
                delete(folder)

    def begin(self, job: Job, names: Sequence[str], scratch: Place) -> None:
        ledger.write(self.ledger.job_file, job, scratch)

    def finish(self, names: Sequence[str], columns: list[str], format: Format) -> None:
        with written_whole(self.out) as file:
            format.join(list(map(self.place_of, names)), columns, file)
        self.ledger.clear()


class PartsFolder(Output):
    """Parts appear as they are finished. Those that replace a result wait until all are."""

    _is_replacing = False
    _outdated: Sequence[str] = ()  # Parts that go once the others are whole.

    @property
    def _own(self) -> Ledger:
        return Ledger(self.out / _LEDGER)

    @property
    def _next(self) -> Ledger:
        return Ledger(self._own.folder / "next")

    @property
    def ledger(self) -> Ledger:
        return self._next if self._is_replacing else self._own

    def place_of(self, name: str) -> Place:
        return super().place_of(name) if self._is_replacing else self.out / name

    @contextmanager
    def opened(self, job: Job) -> Iterator[None]:
        self._require_free()
        was_absent = not self.out.exists()
        try:
            with _locked(self._own.folder, self.out):
                self._choose_ledger(job)
                yield
        finally:
            if not (self._parts_there() or (self._own.folder / replacing.LOCK).exists()):
                with suppress(OSError):
                    delete(self._own.folder)
                    self._delete_empty([PurePosixPath()] if was_absent else [])

    def _require_free(self) -> None:
        if not self.out.exists():
            return
        if not self.out.is_dir():
            raise RungError(
                f"{self.out} is a file, and the parts need a folder. Choose another name."
            )
        if not self._own.job():
            _, folders, files = next(walk(self.out))
            if {*folders, *files} - {_LEDGER}:
                raise RungError(
                    f"{self.out} holds files that Rung did not write. Choose a new folder."
                )
        elif self._parts_there() and not (self.resume or self.overwrite):
            raise RungError(
                f"{self.out} already holds predictions. Pass --resume to add what is missing, or "
                "--overwrite to grade all again."
            )

    def _parts_there(self) -> bool:
        earlier = self._own.job()
        return bool(earlier and any((self.out / name).exists() for name in earlier.own_parts))

    def _choose_ledger(self, job: Job) -> None:
        earlier = self._own.job()
        begun = self._next.job()
        if self.resume and begun and (begun.model, begun.settings) == (job.model, job.settings):
            self._is_replacing = True
            return
        if self.resume and earlier and self._parts_there():
            self._require_same(earlier, job)
        delete(self._next.folder)
        self._is_replacing = self.overwrite and self._parts_there()
        if not self._is_replacing:  # If this job stops, some new input may have no grades.
            delete(self.out / _SUCCESS)

    def begin(self, job: Job, names: Sequence[str], scratch: Place) -> None:
        earlier = self._own.job()
        own = set(earlier.own_parts if earlier else ())
        for name in names:
            if name not in own and (self.out / name).exists():
                raise RungError(
                    f"Rung needs the name {self.out / name}, but did not write what is there. Move "
                    "that away, or choose another --out."
                )
        if earlier and not self._is_replacing:
            self._outdated = sorted(name for name in own - set(names) if (self.out / name).exists())
            self._require_rewritten(earlier, job)
        parts = [*names, *self._outdated]
        ledger.write(self.ledger.job_file, job.model_copy(update={"parts": parts}), scratch)

    def _require_rewritten(self, earlier: Job, job: Job) -> None:
        """Predictions go only with an input that was emptied, or written anew under other names.

        Any other input that is gone may have been archived, and its predictions would be lost. Or
        its rows may have moved to another file, and would be there twice.
        """
        inputs = set(job.inputs) if job.data == earlier.data else set()
        folders = {PurePosixPath(name).parent for name in inputs}

        def is_rewritten(name: str) -> bool:
            path = PurePosixPath(name)
            return name in inputs or (path.parent in folders and bool(_ENGINES.match(path.name)))

        if gone := [name for name in self._outdated if not is_rewritten(name)]:
            raise RungError(
                f"{self.out} holds {listing(gone, 3)}, whose input is gone. Move or delete those "
                "predictions, or start again with --overwrite."
            )

    def finish(self, names: Sequence[str], columns: list[str], format: Format) -> None:
        if self._is_replacing:
            self._replace(names)
        self._delete_parts(self._outdated)
        with (self.out / _SUCCESS).open("wb"):
            pass

    def _delete_parts(self, names: Iterable[str]) -> None:
        for name in names:
            delete(self.out / name)
            delete(self._own.receipt_file(name))
            self._delete_empty(PurePosixPath(name).parents[:-1])

    def _replace(self, names: Sequence[str]) -> None:
        """If this is cut short, the receipts tell the next job which parts are whose."""
        earlier = self._own.job()
        assert earlier
        delete(self.out / _SUCCESS)
        both = earlier.model_copy(update={"parts": sorted({*earlier.parts, *names})})
        with self._next.scratch() as scratch:
            ledger.write(self._own.job_file, both, scratch)
        for name in names:
            move(self._next.receipt_file(name), self._own.receipt_file(name))
            move(self._next.held_piece(name), self.out / name)
        self._delete_parts(set(earlier.own_parts).difference(names))
        move(self._next.job_file, self._own.job_file)
        delete(self._next.folder)

    def _delete_empty(self, folders: Sequence[PurePosixPath]) -> None:
        if isinstance(self.out, Path):  # A store has no empty folders.
            for folder in folders:
                with suppress(OSError):
                    (self.out / folder).rmdir()
