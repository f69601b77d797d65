"""Files on this disk or in a remote store, which fsspec reaches by a URL such as s3://bucket/x."""

import glob
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, TypeAlias, cast

from rung._core.errors import RungError, require
from rung._disk.drafts import staged
from rung._disk.files import cannot_write, remove


@dataclass(frozen=True)
class Remote:
    """A file or a folder in a store, with as much of a Path as Rung uses."""

    store: Any
    path: str

    def __str__(self) -> str:
        return str(self.store.unstrip_protocol(self.path))

    def __truediv__(self, name: str) -> "Remote":
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Remote":
        return replace(self, path=posixpath.dirname(self.path))

    def absolute(self) -> "Remote":
        return self

    def as_posix(self) -> str:
        return self.path

    def exists(self) -> bool:
        return bool(self.store.exists(self.path))

    def is_dir(self) -> bool:
        return bool(self.store.isdir(self.path))

    def stat(self) -> SimpleNamespace:
        self.store.invalidate_cache(self.parent.path)  # A worker may have written it just now.
        return SimpleNamespace(st_size=self.store.size(self.path))

    def open(self, mode: str) -> IO[bytes]:
        return cast(IO[bytes], self.store.open(self.path, mode))

    def mkdir(self, parents: bool, exist_ok: bool) -> None:
        self.store.makedirs(self.path, exist_ok=exist_ok)


Place: TypeAlias = Path | Remote


def is_url(source: object) -> bool:
    return isinstance(source, str) and bool(re.match(r"[a-z][a-z0-9+]+://", source))


def place_of(source: str | Place) -> Place:
    if isinstance(source, Remote):
        return source
    if not is_url(source):
        return Path(source).expanduser()
    require("fsspec")
    import fsspec

    with reaching(f"{str(source).partition(':')[0]}://"):  # The rest may hold a password.
        store, path = fsspec.url_to_fs(source)
        store.invalidate_cache()  # fsspec keeps a store, and its listings, for the whole process.
    return (
        Path(path)
        if store.protocol == fsspec.filesystem("file").protocol
        else Remote(store, path.rstrip("/"))
    )


@contextmanager
def reaching(place: object) -> Iterator[None]:
    """Each store's library has errors of its own, which share no base."""
    try:
        yield
    except RungError:
        raise
    except Exception as error:
        if isinstance(place, Path) and not isinstance(error, OSError):
            raise
        raise RungError(
            f"Cannot reach {place} ({error}). Check the name, and that you may use it."
        ) from None


def walk(folder: Place) -> Iterator[tuple[Place, list[str], list[str]]]:
    """As `os.walk`. A folder that several links lead to comes once."""
    if isinstance(folder, Remote):
        for path, folders, files in folder.store.walk(folder.path, on_error="raise"):
            yield replace(folder, path=path), folders, [name for name in files if name]
        return
    visited = set()
    for path, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(path)) in visited:
            folders.clear()
            continue
        visited.add(real)
        yield Path(path), folders, files


def _raise(error: OSError) -> None:
    raise error


def matches(pattern: Place) -> list[Place]:
    if isinstance(pattern, Remote):
        return [replace(pattern, path=path) for path in pattern.store.glob(pattern.path)]
    return list(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207


def stamp(file: Place) -> str:
    """A text that changes when the file does."""
    if isinstance(file, Remote):
        return str(file.store.ukey(file.path))
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


@contextmanager
def local_copy(file: Place) -> Iterator[Path]:
    """Readers pass over a file several times, so a remote one is fetched first."""
    if isinstance(file, Path):
        yield file
        return
    with tempfile.TemporaryDirectory(prefix="rung-") as folder:
        copy = Path(folder, file.name)
        with reaching(file):
            file.store.get_file(file.path, str(copy))
        yield copy


def move(source: Place, target: Place) -> None:
    """Within one disk or one store."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Remote):
        source.store.cp_file(source.path, target.as_posix())  # `mv` would take [ for a pattern.
        source.store.rm_file(source.path)
    else:
        source.replace(target.as_posix())


def delete(place: Place) -> None:
    """A file or a whole folder, if it is there."""
    if isinstance(place, Path):
        remove(place)
    elif place.is_dir():
        place.store.rm(place.path, recursive=True)
    elif place.exists():
        place.store.rm_file(place.path)


@contextmanager
def written_whole(file: Place, scratch: Place | None = None) -> Iterator[IO[bytes]]:
    """Yield a stream, which becomes `file` if all goes well. Until then it is in `scratch`."""
    if isinstance(file, Path) and not scratch:
        with staged(file) as path, path.open("wb") as stream:
            yield stream
        return
    draft = (scratch or file.parent) / f".{uuid.uuid4().hex}.part"
    try:
        if not scratch:
            file.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as opened:
            yield opened
        move(draft, file)
    except OSError as error:
        raise cannot_write(file, error) from error
    finally:
        with suppress(OSError):
            delete(draft)
