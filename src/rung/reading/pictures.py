"""Decoding images to upright 8-bit RGB."""

import hashlib
import io
import math
import os
import re
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Literal, NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field

from rung._errors import RungError, require
from rung._files import digest_of

Source = str | Path | bytes  # An image's file, or that file's content.

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".dcm", ".dicom")
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")
_OPENING = threading.Lock()


class Traits(NamedTuple):
    """What decoding learns of an image."""

    reduction: float = 1.0  # By how much a JPEG came back smaller.
    white: float | None = None  # The scale that holds its values, if they have over 8 bits.
    is_dark_ink: bool | None = None  # Of the visible part, if some is transparent.
    has_more_pages: bool = False


class Tone(BaseModel):
    """How a set's images become 8-bit colours. With no `white`, each deep image finds its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    white: float | None = Field(None, gt=0)
    backdrop: Literal["black", "white"] = "black"

    @classmethod
    def of(cls, images: Sequence[Traits]) -> Self:
        inks = [each.is_dark_ink for each in images if each.is_dark_ink is not None]
        return cls(
            white=max((each.white for each in images if each.white), default=None),
            backdrop="white" if sum(inks) > len(inks) / 2 else "black",
        )


def _opened(file: str | Path | IO[bytes]) -> Image.Image:
    # Pillow warns from 89 megapixels; `open_picture` enforces Rung's own limit. The warning
    # filters belong to the process, so threads take turns to read a header.
    with (
        _OPENING,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        return Image.open(file, formats=_FORMATS)


def spelled(path: str | Path) -> str:
    """A path as text that a table can hold, with any byte that is not UTF-8 written as \\xNN."""
    return os.fsencode(path).decode(errors="backslashreplace")


def on_disk(text: str | Path) -> str:
    """The path that `spelled` wrote as this text."""
    raw = re.sub(
        rb"\\x([89a-f][0-9a-f])", lambda found: bytes.fromhex(found[1].decode()), os.fsencode(text)
    )
    return os.fsdecode(raw) if raw != os.fsencode(text) and os.path.lexists(raw) else str(text)


def _file_of(source: Source) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else Path(on_disk(source)).open("rb")


def name_of(source: Source) -> str:
    return "An image in the data" if isinstance(source, bytes) else str(source)


def content_digest(source: Source) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    return digest_of(on_disk(source))


def _is_dicom(file: IO[bytes]) -> bool:
    start = file.read(132)
    file.seek(0)
    return start[128:] == b"DICM"


def is_picture(source: Path | bytes) -> bool:
    """By its extension, or else by its content."""
    if isinstance(source, Path) and source.suffix.lower() in SUFFIXES:
        return True
    try:
        with _file_of(source) as file:
            return _is_dicom(file) or bool(_opened(file))
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def pixel_count(content: bytes) -> int | None:
    """From the header alone. None if that is no image's."""
    try:
        if not _is_dicom(file := io.BytesIO(content)):
            return math.prod(_opened(file).size)
        require("pydicom")
        from rung.reading.dicom import declared_pixels

        return declared_pixels(file)
    except Image.DecompressionBombError:
        return MAX_PIXELS
    except RungError:
        raise
    except Exception:  # The decoders raise many types on damaged files.
        return None


def open_picture(
    source: Source, at_least: int | None = None, tone: Tone | None = None
) -> Image.Image:
    """Decode an image. A JPEG may come back reduced, with both sides `at_least` pixels long.

    The result has its `Traits` under `info["traits"]`. With no `tone`, it settles its own.
    """
    name = name_of(source)
    try:
        with _file_of(source) as file:
            picture, traits = _decoded(file, at_least)
            picture, traits = _toned(picture, traits, tone)
    except RungError as error:
        raise RungError(f"{name}: {error}") from None
    except FileNotFoundError:
        raise RungError(f"{name}: no such image. Check the name and --images.") from None
    except Image.DecompressionBombError:
        raise RungError(
            f"{name}: larger than {MAX_PIXELS // 10**6} megapixels. Reduce the image."
        ) from None
    except Exception as error:  # The decoders raise many types on damaged files.
        raise RungError(
            f"{name}: not a readable JPEG, PNG, TIFF, BMP, WebP, GIF or DICOM image "
            f"({type(error).__name__}). Replace or remove it."
        ) from None
    picture.info = {"traits": traits}
    return picture


def _decoded(file: IO[bytes], at_least: int | None) -> tuple[Image.Image, Traits]:
    if _is_dicom(file):
        require("pydicom")
        from rung.reading.dicom import read_dicom

        picture, frames = read_dicom(file, MAX_PIXELS)
        return picture, Traits(has_more_pages=frames > 1)
    stored = _opened(file)
    width, height = stored.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if at_least:
        stored.draft("RGB", (at_least, at_least))
    # The further pictures in a camera's JPEG are only previews.
    has_more = stored.format != "MPO" and getattr(stored, "is_animated", False)
    return ImageOps.exif_transpose(stored), Traits(width / stored.width, has_more_pages=has_more)


def _toned(picture: Image.Image, traits: Traits, tone: Tone | None) -> tuple[Image.Image, Traits]:
    if picture.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
        top = float(np.quantile(values, 0.999, method="lower"))  # Not a hot pixel's value.
        # Files do not say how many of their bits are used, and scanners often use 12.
        own = next((each for each in (1.0, 255.0, 4095.0) if top <= each), max(top, 65535.0))
        white, traits = (tone and tone.white) or own, traits._replace(white=own)
        if top > 4 * white:
            raise RungError(
                f"its values reach {top:g}, where white was {white:g} in training. Save it with "
                "the bit depth of the training images."
            )
        grey = (values / white * 255).round().clip(0, 255).astype(np.uint8)
        picture = Image.fromarray(255 - grey if picture.info.get("is_negative") else grey)
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        if (opacity := picture.getchannel("A")).getextrema()[0] != 255:
            shades = picture.convert("RGB").convert("L").histogram(opacity)
            traits = traits._replace(is_dark_ink=sum(shades[:32]) > 0.75 * sum(shades))
        backdrop = Image.new("RGBA", picture.size, (tone or Tone.of([traits])).backdrop)
        picture = Image.alpha_composite(backdrop, picture)
    return picture if picture.mode == "RGB" else picture.convert("RGB"), traits
