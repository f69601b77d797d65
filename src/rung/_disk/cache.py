"""Where computed features and prepared images are kept between fits, up to a limit."""

import math
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._disk.drafts import staged_unlocked
from rung._disk.packs import packed, unpacked

_DEFAULT_GIGABYTES = 5
# RUNG_CACHE may name a folder that holds the user's files too, so only these names are Rung's.
# Images come first, since they are the quickest to make again.
_SECTIONS = {
    "images": (
        r"(fundus|whole)-\d+(-(black|white)-\d+)?(-v\d+)?",
        r"\.?[0-9a-f]{64}(\.quality)?\.np[yz](\.[0-9a-f]{8}\.part)?",
    ),
    "features": (
        r"[0-9a-f]{24}",
        r"\.?([0-9a-f]{32}\.npz|[0-9a-f]{64}\.np[yz])(\.[0-9a-f]{8}\.part)?",
    ),
}
_chosen: ContextVar[Path | None] = ContextVar("cache", default=None)
_is_off: ContextVar[bool] = ContextVar("no cache", default=False)
_making_room = threading.Lock()


class _Entry(NamedTuple):
    section: int
    last_used: float
    size: int
    path: Path


def cache_folder() -> Path:
    named = os.environ.get("RUNG_CACHE") or user_cache_path("rung")
    return _chosen.get() or Path(named).expanduser().absolute()


@contextmanager
def using_cache(folder: Path) -> Iterator[None]:
    """Let a worker use the cache of the process that gave it the work."""
    token = _chosen.set(folder)
    try:
        yield
    finally:
        _chosen.reset(token)


@contextmanager
def storing_nothing() -> Iterator[None]:
    token = _is_off.set(True)
    try:
        yield
    finally:
        _is_off.reset(token)


def cache_limit() -> int:
    text = os.environ.get("RUNG_CACHE_GB") or _DEFAULT_GIGABYTES
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 1e9)
    raise RungError(f"RUNG_CACHE_GB is {text!r}. Give the cache's limit in gigabytes, such as 20.")


def _entries(root: Path) -> Iterator[_Entry]:
    for section, (name, (folder_name, file_name)) in enumerate(_SECTIONS.items()):
        folders = (each for each in root.glob(f"{name}/*") if re.fullmatch(folder_name, each.name))
        for path in (path for folder in folders for path in folder.glob("*")):
            if re.fullmatch(file_name, path.name):
                with suppress(FileNotFoundError):  # Another process made room.
                    status = path.stat()
                    yield _Entry(section, status.st_mtime, status.st_size, path)


def _evict(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
        path.parent.rmdir()


def cache_bytes() -> int:
    return sum(entry.size for entry in _entries(cache_folder()))


def clear_cache() -> None:
    for entry in list(_entries(cache_folder())):
        _evict(entry.path)


class CacheUser:
    """One job's use of the cache.

    To make room it evicts what has lain unused the longest, but nothing used since it began:
    every epoch reads the images in a new order, so that would evict each before its next use.
    """

    def __init__(self) -> None:
        self.root, self._limit = cache_folder(), 0 if _is_off.get() else cache_limit()
        self._began = time.time() - 0.05  # File times come from a coarser clock.
        self._allowance = 0
        self._is_full = not self._limit

    def load(self, path: Path, *names: str) -> list[Array] | None:
        """These arrays of an entry, or None if they must be computed again."""
        if (arrays := unpacked(path, names)) is not None:
            with suppress(OSError):
                os.utime(path)
        return arrays

    def reserve(self, size: int) -> None:
        """Free so many bytes of the limit for a scratch file, and store nothing in their place."""
        with _making_room:
            self._make_room(min(size, self._limit))
            self._limit, self._allowance = max(self._limit - size, 0), 0
            self._is_full = not self._limit

    def store(self, path: Path, **arrays: Array) -> bool:
        """Write an entry, and return whether there was room for it."""
        content = packed(arrays)
        with _making_room:
            if len(content) > self._allowance and not self._is_full:
                # A share at a time, since other processes may be filling the cache too.
                self._allowance = self._make_room(max(len(content), self._limit // 20))
                self._is_full = len(content) > self._allowance
            if len(content) > self._allowance:
                return False
            self._allowance -= len(content)
            # Under the lock, or another thread would count this entry's room as free.
            with staged_unlocked(path) as draft:
                draft.write_bytes(content)
        return True

    def _make_room(self, wanted: int) -> int:
        entries = sorted(_entries(self.root))
        room = self._limit - sum(entry.size for entry in entries)
        for entry in entries:
            if room < wanted <= self._limit and entry.last_used < self._began:
                _evict(entry.path)
                room += entry.size
        return min(room, wanted)
