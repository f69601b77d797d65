"""What a job has finished, so that the next one does only what is missing.

A ledger is a folder of Rung's own. `job.json` says which model and settings the job has, and which
parts it writes. Each finished piece has a receipt, which is written after the piece itself. Drafts
lie in a folder that is new for each job, so a worker that outlives its job can finish none.
"""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from rung._disk.files import cannot_write
from rung._disk.places import Place, delete, walk, written_whole
from rung.grading.rows import Reviewed

Record = TypeVar("Record", bound=BaseModel)


class Job(BaseModel):
    format_version: Literal[1] = 1
    model: str  # Its fingerprint.
    settings: dict[str, Any]
    data: str = ""  # The folder of its input files.
    inputs: list[str] = Field([], exclude=True)  # By the names of their parts, empty ones too.
    parts: list[str] = []  # The files that it writes beside the ledger. No others are Rung's.

    @property
    def own_parts(self) -> list[str]:
        """An edited record must not lead out of its folder."""
        return [
            name
            for name in self.parts
            if name.endswith(".parquet")
            and not PureWindowsPath(name).anchor
            and ".." not in PurePosixPath(name.replace("\\", "/")).parts
        ]


class Survey(BaseModel):
    """What must be known of a file before any other is graded."""

    stamp: str
    rows: int
    columns: list[str]
    evidence: dict[str, dict[str, int]] = {}  # Of how its numbers and dates are written.


class Receipt(BaseModel):
    key: str  # A hash of all that the piece was made from.
    first_number: int | None  # Of its rows, if the predictions depend on that.
    size: int  # In bytes.
    columns: list[str]
    types: dict[str, str]  # Of the columns that came from its input.
    failed: int
    reviewed: Reviewed
    notes: list[str]
    warnings: list[str]
    survey: Survey | None


def read(file: Place, kind: type[Record]) -> Record | None:
    """None if it is absent or damaged."""
    with (
        suppress(FileNotFoundError, NotADirectoryError, ValidationError),
        file.open("rb") as opened,
    ):
        return kind.model_validate_json(opened.read())
    return None


def write(file: Place, record: BaseModel, scratch: Place) -> None:
    with written_whole(file, scratch) as stream:
        stream.write(record.model_dump_json().encode())


@dataclass(frozen=True)
class Ledger:
    folder: Place

    @property
    def job_file(self) -> Place:
        return self.folder / "job.json"

    def job(self) -> Job | None:
        return read(self.job_file, Job)

    def receipt_file(self, name: str) -> Place:
        return self.folder / f"{digest(name)}.json"

    def receipt(self, name: str) -> Receipt | None:
        return read(self.receipt_file(name), Receipt)

    def held_piece(self, name: str) -> Place:
        """Where a piece waits that is not yet in its place."""
        return self.folder / f"{digest(name)}.piece"

    @contextmanager
    def scratch(self) -> Iterator[Place]:
        """A new folder for drafts. Those of earlier jobs are deleted."""
        drafts = self.folder / "drafts"
        own = drafts / uuid.uuid4().hex
        try:
            delete(drafts)
            own.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder.parent, error) from error
        try:
            yield own
        finally:
            with suppress(OSError):
                delete(drafts)

    def clear(self) -> None:
        _, _, names = next(walk(self.folder))
        for name in names:
            if name.endswith((".json", ".piece")):
                delete(self.folder / name)

    def is_empty(self) -> bool:
        """Whether it has no receipt."""
        return not self.folder.is_dir() or not any(
            name.endswith(".json") and name != self.job_file.name
            for _, _, names in walk(self.folder)
            for name in names
        )


def digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:24]
