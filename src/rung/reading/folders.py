"""Finding the image files under a folder."""

import os
import unicodedata
from pathlib import Path, PurePosixPath

from rung._core.errors import counted, listing
from rung.reading.pictures import is_picture, spelled

_CLUTTER = ("thumbs.db", "desktop.ini", "dicomdir")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def folded(name: str) -> str:
    """A name whatever its case, and whether its accents are letters of their own, as on a Mac."""
    return unicodedata.normalize("NFC", name).casefold()


def loose_path(name: str) -> PurePosixPath:
    """A path from a table's cell, whatever its case and slashes."""
    return PurePosixPath(folded(name.strip().replace("\\", "/")))


def shared_folders(first: str, second: str) -> int | None:
    """How many innermost folders two paths both name, or None if they differ in one."""
    folders = [loose_path(each).parent.parts[::-1] for each in (first, second)]
    pairs = list(zip(*folders, strict=False))
    return len(pairs) if all(one == other for one, other in pairs) else None


def find_pictures(folder: Path, notes: list[str] | None = None) -> list[Path]:
    """Every image under a folder, in a fixed order. `notes` is told of the other files."""
    found: list[Path] = []
    others: list[str] = []
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in sorted(files):
            if is_hidden(name) or name.lower() in _CLUTTER:
                continue
            path = Path(parent, name)
            if is_picture(path):
                found.append(path)
            else:
                others.append(spelled(path.relative_to(folder)))
    if others and notes is not None:
        notes.append(
            f"Left out {counted(len(others), 'file')} of {spelled(folder)} in no image format that "
            f"Rung reads: {listing(others, 20)}. Convert any images among them to JPEG or PNG."
        )
    return found
