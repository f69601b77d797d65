"""The life of an output folder: claimed by one command, resumable until its result is written."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rung._errors import Interruption, RungError, listing
from rung._files import (
    RESULTS_FORMAT,
    RUN,
    STUDY,
    cannot_write,
    jsonable,
    read_json,
    remove,
    write_json,
)

WORK = ".work"
_LOCK = ".lock"
_PRODUCTS = (
    RUN,
    STUDY,
    "model",
    "models",
    "runs",
    "trials",
    "tables",
    "logs",
    "predictions.csv",
    "history.csv",
    "grades.npz",
    "diagnostics.json",
    "report.html",
)


def key_of(identity: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(jsonable(identity), sort_keys=True).encode()).hexdigest()[:16]


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse a folder that is taken. This is quick, so it comes before the data is read."""
    if resume and overwrite:
        raise RungError("--resume goes on and --overwrite starts again. Pass one of them.")
    if not folder.exists() or (
        folder.is_dir() and all(each.name == _LOCK for each in folder.iterdir())
    ):
        return
    is_finished = (folder / RUN).exists() or (folder / STUDY).exists()
    if not is_finished and not (folder / WORK).exists():
        raise RungError(f"{folder} already exists and is not Rung's. Choose another --out.")
    if not (resume or overwrite):
        state, go_on = (
            ("a result", "") if is_finished else ("unfinished work", "pass --resume to go on, ")
        )
        raise RungError(
            f"{folder} already holds {state}. Choose another --out, {go_on}or pass --overwrite."
        )


def clear_products(folder: Path, *, but: tuple[str, ...] = ()) -> None:
    for name in _PRODUCTS:
        if name not in but:
            remove(folder / name)


@contextmanager
def claim(
    folder: Path,
    identity: dict[str, Any],
    result: str,
    resume: bool,
    overwrite: bool,
    wait: float = 0,
) -> Iterator[bool]:
    """Hold the folder. Yields whether it already has the finished `result` of this identity."""
    is_new = not folder.exists()
    lock = FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=wait)
    except Timeout:
        raise RungError(
            f"Another command is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        check_free(folder, resume, overwrite)
        started = folder / WORK / "identity.json"
        earlier = next(
            (each for each in (started, folder / RUN, folder / STUDY) if each.exists()), None
        )
        if resume and earlier:
            _require_same(
                folder, read_json(earlier, RESULTS_FORMAT).get("identity", {}), jsonable(identity)
            )
        else:
            remove(folder / WORK)
        for draft in [*folder.glob(".*.part"), *folder.glob(f"{WORK}/.*.part")]:
            remove(draft)
        is_finished = resume and earlier == folder / result
        if not is_finished:
            write_json(started, {"format_version": RESULTS_FORMAT, "identity": identity})
        try:
            yield is_finished
        except RungError as error:
            # A mistake leaves nothing behind.
            if not resume and not isinstance(error, Interruption):
                remove(folder / WORK)
                if is_new:
                    clear_products(folder)
            raise
        remove(folder / WORK)
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            if is_new:
                folder.rmdir()


def _require_same(folder: Path, before: dict[str, Any], now: dict[str, Any]) -> None:
    if changes := _changes(before, now):
        raise RungError(
            f"Cannot resume {folder}, since this differs from its start: {listing(changes, 5)}. "
            "Restore that, or start again with --overwrite."
        )


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    changes = []
    for name in {**before, **now}:
        old, new = before.get(name), now.get(name)
        if isinstance(old, dict) and isinstance(new, dict):
            changes += _changes(old, new)
        elif old != new:
            changes.append("the data" if name == "data" else f"{name} ({old} then, {new} now)")
    return list(dict.fromkeys(changes))
