"""Writing a file whole or not at all, through a hidden draft beside it.

A killed command leaves its draft behind. While a draft is written, a lock beside it is held, so the
next command that writes to the folder can tell an abandoned draft from a live one, and delete it.
"""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from rung._disk.files import cannot_write, remove, to_json

_DRAFT = re.compile(r"\.(?P<name>.+)\.[0-9a-f]{8}\.(?P<kind>part|held)")


def is_draft(path: Path) -> bool:
    """Whether this is a draft or its lock."""
    return bool(_DRAFT.fullmatch(path.name))


def _short_name(path: Path) -> str:
    return os.fsencode(path.name)[:200].decode(errors="ignore")


@contextmanager
def staged_unlocked(path: Path) -> Iterator[Path]:
    """As `staged`, for a folder whose abandoned drafts are deleted by other means."""
    place = Path(os.path.realpath(path))
    draft = place.parent / f".{_short_name(place)}.{uuid.uuid4().hex[:8]}.part"
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if draft.is_dir() and place.is_dir():
            # An empty folder is filled and not replaced, since a shell may be standing in it.
            for each in sorted(draft.iterdir(), reverse=True):
                each.rename(place / each.name)
        else:
            draft.replace(place)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            remove(draft)


@contextmanager
def staged(path: Path, tidies: bool = True) -> Iterator[Path]:
    """Yield a temporary name for a file or a new folder, which becomes `path` if all goes well.

    Whoever writes many files into one folder turns `tidies` off, and calls `tidy` once.
    """
    with ExitStack() as afterwards, staged_unlocked(path) as draft:
        if tidies:
            tidy(draft.parent, _short_name(Path(os.path.realpath(path))))
        afterwards.enter_context(_held(draft, seconds_to_wait=-1))
        yield draft


@contextmanager
def _held(draft: Path, seconds_to_wait: float) -> Iterator[None]:
    lock = draft.with_suffix(".held")
    holder = FileLock(lock, seconds_to_wait)
    holder.acquire()
    try:
        yield
    finally:
        holder.release()
        with suppress(OSError):
            lock.unlink()


def tidy(folder: Path, name: str = "") -> None:
    """Delete the drafts that killed commands left in a folder.

    Releases up to 1.1 wrote no lock. Such a draft counts as Rung's only if it is one of `name`.
    """
    with suppress(OSError):
        for path in folder.iterdir():
            found = _DRAFT.fullmatch(path.name)
            if found and (found["kind"] == "held" or found["name"] == name):
                draft = path.with_suffix(".part")
                # A lock that is taken raises Timeout, which is an OSError.
                with suppress(OSError), _held(draft, seconds_to_wait=0):
                    remove(draft)


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        # A file name that is not UTF-8 reaches Python as text that cannot be encoded.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value) + "\n")
