"""Replacing a result of many files, in a folder that may hold the user's files too.

The new result is written under `DRAFT`. One rename, to `_READY`, then decides: before it the old
result is untouched, and after it whoever opens the folder next completes the move.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from rung._core.errors import Interruption, RungError
from rung._disk.drafts import is_draft, write_json
from rung._disk.files import RESULTS_FORMAT, RUN, STUDY, cannot_write, remove
from rung._disk.products import (
    WORK,
    Record,
    is_study,
    job_files,
    record_in,
    result_files,
    work_files,
)

LOCK = ".lock"
DRAFT = f"{WORK}/rung-draft"
_READY = f"{WORK}/rung-ready"
_OUTDATED = f"{WORK}/outdated.json"  # Within the draft: the record of what it replaces.
_SECONDS_FOR_A_MOVE = 60


@contextmanager
def locked(folder: Path, seconds_to_wait: float = 0, shown: object = None) -> Iterator[None]:
    lock = FileLock(folder / LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / LOCK).exists() and (folder / LOCK).stat().st_size:
            raise in_the_way(folder / LOCK)
        lock.acquire(timeout=seconds_to_wait)
    except Timeout:
        raise RungError(
            f"Another command is writing to {shown or folder}. Wait, or choose another --out."
        ) from None
    except OSError as error:
        raise cannot_write(shown or folder, error) from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / LOCK).unlink()


def in_the_way(path: Path) -> RungError:
    return Interruption(
        f"Rung needs the name {path}, but did not write what is there. Move that away, or choose "
        "another --out."
    )


def require_room(folder: Path, paths: Iterable[Path], replaceable: Iterable[Path]) -> None:
    """Refuse to write over anything but `replaceable`, or through a link to another folder."""
    own = set(replaceable)
    for path in paths:
        for parent in _parents_within(folder, path):
            if parent.is_symlink() or parent.is_file():
                raise in_the_way(parent)
        if path.is_symlink() or path.is_dir() or (path.exists() and path not in own):
            raise in_the_way(path)


def drafted_files(folder: Path, draft: str = DRAFT) -> list[Path]:
    """The files of the new result, relative to their folder. The mark of a result comes last."""
    root = folder / draft
    names = (
        each.relative_to(root) for each in root.rglob("*") if each.is_file() and not is_draft(each)
    )
    return sorted(
        (name for name in names if name.parts[0] != WORK),
        key=lambda name: (str(name) in (RUN, STUDY), name),
    )


def replace(folder: Path, outdated: Record | None = None) -> None:
    """Move the draft into the locked folder, in place of what `outdated` describes.

    That is a run's or a study's record, which says with `has_result` and `has_jobs` what must go.
    """
    if outdated:
        write_json(folder / DRAFT / _OUTDATED, {**outdated, "format_version": RESULTS_FORMAT})
    try:
        (folder / DRAFT).rename(folder / _READY)
    except OSError as error:
        raise cannot_write(folder, error) from error
    finally:
        try:
            complete(folder)
        except BaseException:
            complete(folder)  # Ctrl-C must not leave the folder between two results.
            raise


def settle(folder: Path) -> None:
    """Before reading: complete a replacement that was killed, of this folder or one around it."""
    for each in (folder, *folder.absolute().parents[:3]):
        if (each / _READY).is_dir():
            with locked(each, _SECONDS_FOR_A_MOVE):
                complete(each)


def complete(folder: Path) -> None:
    """Every step can be repeated, so this goes on from wherever it was stopped."""
    ready = folder / _READY
    if not ready.is_dir():
        return
    try:
        if outdated := record_in(ready / _OUTDATED):
            delete(folder, [*outdated_files(folder, outdated), *work_files(folder)])
            (ready / _OUTDATED).unlink()
        for name in drafted_files(folder, _READY):
            if not _is_linked(folder, folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (ready / name).replace(folder / name)
        remove(ready)
    except OSError as error:
        raise cannot_write(folder, error) from error
    with suppress(OSError):
        (folder / WORK).rmdir()


def outdated_files(folder: Path, outdated: Record) -> list[Path]:
    result = result_files(folder, outdated) if outdated.get("has_result") else []
    return [
        *result,
        *(job_files(folder) if outdated.get("has_jobs") and is_study(outdated) else ()),
    ]


def delete(folder: Path, paths: Iterable[Path]) -> None:
    """Delete files, and the subfolders that this leaves empty."""
    for path in paths:
        if path.is_file() and not _is_linked(folder, path):
            path.unlink()
            with suppress(OSError):
                for parent in _parents_within(folder, path):
                    parent.rmdir()


def _parents_within(folder: Path, path: Path) -> list[Path]:
    return [folder / parent for parent in path.relative_to(folder).parents[:-1]]


def _is_linked(folder: Path, path: Path) -> bool:
    return any(each.is_symlink() for each in (path, *_parents_within(folder, path)))
