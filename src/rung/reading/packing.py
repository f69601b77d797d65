"""Packed files, and how much they may unpack to."""

import gzip
from pathlib import Path
from typing import IO, cast

from rung._core.errors import RungError
from rung.reading.table import Upload


def unpacked_limit(path: Path | Upload) -> int:
    """An upload is unpacked in a server's memory, so its own size gains it nothing."""
    return 2**28 if isinstance(path, Upload) else max(2**28, 200 * path.stat().st_size)


def check_unpacked_size(path: Path | Upload, size: int) -> None:
    if isinstance(path, Upload) and size > unpacked_limit(path):
        raise RungError(f"{path} unpacks to over 256 MB. Send it in parts.")
    if size > unpacked_limit(path):
        raise RungError(
            f"{path} unpacks to over 256 MB and over 200 times its size. "
            "If it is genuine, give it as a plain CSV file."
        )


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    if not is_gzipped(path):
        return path.open("rb")
    return cast(IO[bytes], gzip.open(path.open("rb") if isinstance(path, Upload) else path))
