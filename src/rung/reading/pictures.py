"""Find image files and decode them to upright 8-bit RGB."""

import os
import re
import threading
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from rung._errors import RungError

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp")
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_OPENING = threading.Lock()


def _opened(path: str | Path) -> Image.Image:
    # Pillow warns from 89 megapixels; `open_picture` enforces Rung's own limit. The warning
    # filters belong to the process, so threads take turns to read a header.
    with (
        _OPENING,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        return Image.open(path, formats=_FORMATS)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def spelled(path: str | Path) -> str:
    """A path as text that a table can hold, with any byte that is not UTF-8 written as \\xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")


def on_disk(text: str | Path) -> str:
    """The path that `spelled` wrote as this text."""
    raw = re.sub(
        rb"\\x([89a-f][0-9a-f])", lambda found: bytes.fromhex(found[1].decode()), os.fsencode(text)
    )
    return os.fsdecode(raw) if raw != os.fsencode(text) and os.path.lexists(raw) else str(text)


def find_pictures(folder: Path) -> list[Path]:
    """Every image under a folder, in a fixed order. A file with no extension counts by content."""
    found: list[Path] = []
    visited: set[str] = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (Path(parent, name) for name in sorted(files) if not is_hidden(name))
        found += [path for path in paths if is_picture(path)]
    return found


def is_picture(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    try:
        with _opened(path):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def open_picture(path: str | Path, at_least: int | None = None) -> Image.Image:
    """Decode an image. A JPEG may come back reduced, with both sides `at_least` pixels long.

    `info["reduction"]` of the result says by how much.
    """
    too_large = f"{path}: larger than {MAX_PIXELS // 10**6} megapixels. Reduce the image."
    try:
        with _opened(on_disk(path)) as file:
            width, height = file.size
            if width * height > MAX_PIXELS:
                raise RungError(too_large)
            if at_least:
                file.draft("RGB", (at_least, at_least))
            reduction = width / file.width
            picture = _to_rgb(ImageOps.exif_transpose(file))
    except RungError:
        raise
    except FileNotFoundError:
        raise RungError(f"{path}: no such image. Check the name and --images.") from None
    except Image.DecompressionBombError:
        raise RungError(too_large) from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise RungError(
            f"{path}: not a readable JPEG, PNG, TIFF, BMP or WebP image "
            f"({type(error).__name__}). Replace or remove it."
        ) from None
    picture.info = {"reduction": reduction}
    return picture


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
        top = float(values.max())
        # Files do not say how many of their bits are used, and scanners often use 12.
        full = next((each for each in (1.0, 255.0, 4095.0) if top <= each), max(top, 65535.0))
        picture = Image.fromarray((values / full * 255).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        backdrop = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
    return picture if picture.mode == "RGB" else picture.convert("RGB")
