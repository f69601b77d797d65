"""Zip archives, which are read as the folder or the single file that they hold."""

import os
import tempfile
import unicodedata
import zipfile
import zlib
from contextlib import ExitStack
from pathlib import Path

from rung._core.errors import RungError
from rung._disk.files import cannot_write
from rung._disk.guard import require_kept
from rung.reading.encodings import encoding_of
from rung.reading.folders import is_hidden
from rung.reading.packing import check_unpacked_size
from rung.reading.signatures import format_of

_UTF8_FLAG = 0x800
_DOS_PAGES = ("cp850", "cp866", "cp932", "cp949", "gb18030", "big5")
_BYTES_OF_AN_ENTRY = 4096  # What even an empty file takes on a disk.
# Images are read again in every epoch, so an archive stays unpacked until the process ends.
_unpacked: dict[tuple[Path, int, int], "tempfile.TemporaryDirectory[str]"] = {}


def on_this_disk(source: str | Path) -> Path:
    """Where to read a path that may be an archive, or lead into one as data.zip/train.csv does.

    Every file of data is opened through this, but for the images that a list or a folder names.
    """
    path = Path(source).expanduser()
    archive = next((each for each in (path, *path.parents) if os.path.isfile(each)), None)
    if archive:
        require_kept(archive)
    try:
        if not archive or archive.suffix.lower() == ".npz" or format_of(archive) != "zip":
            return path
    except (OSError, zipfile.BadZipFile):
        return path  # Its reader will say why it cannot be read.
    root = _unpack(archive)
    return _only_entry(root) if path == archive else root / path.relative_to(archive)


def as_given(path: Path) -> str:
    """For messages: the path with the archive in place of the folder that it was unpacked to."""
    for (archive, *_), folder in _unpacked.items():
        root = Path(folder.name, archive.name)
        if path.is_relative_to(root):
            return str(archive / path.relative_to(root))
    return str(path)


def _unpack(archive: Path) -> Path:
    status = archive.stat()
    version = archive, status.st_size, status.st_mtime_ns
    if version not in _unpacked:
        try:
            with zipfile.ZipFile(archive) as opened, ExitStack() as unless_whole:
                sizes = (max(each.file_size, _BYTES_OF_AN_ENTRY) for each in opened.infolist())
                check_unpacked_size(archive, sum(sizes))
                folder = tempfile.TemporaryDirectory(prefix="rung-")
                unless_whole.enter_context(folder)
                mend_names(opened.infolist())
                opened.extractall(Path(folder.name, archive.name), opened.infolist())
                unless_whole.pop_all()
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise RungError(
                f"{archive} cannot be unpacked ({error}). Copy it again, or unpack it yourself."
            ) from None
        except OSError as error:
            raise cannot_write(tempfile.gettempdir(), error) from None
        _unpacked[version] = folder
    return Path(_unpacked[version].name, archive.name)


def mend_names(entries: list[zipfile.ZipInfo]) -> None:
    """A Mac does not say that its names are UTF-8, and Windows may write them with backslashes."""
    unmarked = [entry for entry in entries if not entry.flag_bits & _UTF8_FLAG]
    raw = [entry.filename.encode("cp437") for entry in unmarked]  # As zipfile has decoded them.
    encoding = encoding_of(b" ".join(raw), _DOS_PAGES) or _DOS_PAGES[0]
    for entry, name in zip(unmarked, raw, strict=True):
        entry.filename = name.decode(encoding, "replace")
    for entry in entries:
        entry.filename = unicodedata.normalize("NFC", entry.filename).replace("\\", "/")


def _only_entry(root: Path) -> Path:
    """People zip one file, or the folder that holds everything."""
    entries = [each for each in root.iterdir() if not is_hidden(each.name)]
    return entries[0] if len(entries) == 1 else root
