"""Where computed features and prepared images are kept between fits."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from platformdirs import user_cache_path

from rung._files import remove

_SECTIONS = ("features", "images")
_chosen: ContextVar[Path | None] = ContextVar("cache", default=None)


def cache_folder() -> Path:
    return _chosen.get() or Path(os.environ.get("RUNG_CACHE") or user_cache_path("rung")).absolute()


@contextmanager
def using_cache(folder: Path) -> Iterator[None]:
    """Let a worker use the cache of the process that gave it the work."""
    token = _chosen.set(folder)
    try:
        yield
    finally:
        _chosen.reset(token)


def cache_bytes() -> int:
    files = (path for name in _SECTIONS for path in (cache_folder() / name).rglob("*"))
    return sum(path.stat().st_size for path in files if path.is_file())


def clear_cache() -> None:
    # Only Rung's own sections, since RUNG_CACHE may name a folder that holds more.
    for name in _SECTIONS:
        remove(cache_folder() / name)
