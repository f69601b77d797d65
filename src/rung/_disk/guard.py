"""A command never replaces a file that it reads, under whichever name or link.

Its arguments do not say which files those are: a path may lead into an archive, and a folder or a
list may name further files. So every reader asks, as it opens one.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import MappingProxyType

from rung._core.errors import RungError

Inode = tuple[int, int]

_outputs: ContextVar[Mapping[Inode, Path]] = ContextVar("outputs", default=MappingProxyType({}))


def _inode(path: str | Path) -> Inode | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would read "" as the current folder)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def about_to_replace(paths: Iterable[Path | None]) -> Iterator[None]:
    """Within this block, reading any of these files is an error."""
    found = {inode: path for path in paths if path and (inode := _inode(path))}
    token = _outputs.set({**_outputs.get(), **found})
    try:
        yield
    finally:
        _outputs.reset(token)


def require_kept(path: str | Path) -> None:
    """Readers call this with each file that they are about to open."""
    if (outputs := _outputs.get()) and (inode := _inode(path)) and inode in outputs:
        raise RungError(f"{outputs[inode]} is an input of this command. Choose another --out.")


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """The same check, for files that have been read already or are known beforehand."""
    with about_to_replace(outputs):
        for path in inputs:
            if isinstance(path, str | Path) and os.path.isfile(os.path.expanduser(path)):  # noqa: PTH111, PTH113
                require_kept(Path(path).expanduser())
