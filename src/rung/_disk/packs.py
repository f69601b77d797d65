"""Arrays in the npz format, whose checksums show any damage."""

import io
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rung._core.arrays import Array

# NumPy parses a header with `ast`, which can fail in two threads at once on Python 3.11.
_ONE_LOAD = threading.Lock()


def packed(arrays: dict[str, Array]) -> bytes:
    pack = io.BytesIO()
    np.savez(pack, **arrays)  # type: ignore[arg-type]
    return pack.getvalue()


def unpacked(path: Path, names: Sequence[str]) -> list[Array] | None:
    """These arrays, or None if the file is absent or damaged."""
    try:
        with zipfile.ZipFile(path) as pack:
            # Each is read whole, so that its checksum is verified before its header is trusted.
            contents = [pack.read(f"{name}.npy") for name in names]
    except Exception:  # A damaged directory of a zip file raises many types.
        return None
    with _ONE_LOAD:
        return [np.load(io.BytesIO(content)) for content in contents]
