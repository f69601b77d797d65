"""Decoding images to upright 8-bit RGB."""

import hashlib
import io
import math
import os
import re
import sys
import threading
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps
from pydantic import BaseModel, ConfigDict, Field

from rung._core.arrays import Array
from rung._core.errors import MissingLibrary, RungError, require
from rung._disk.files import digest_of

Source = str | Path | bytes  # An image's file, or that file's content.

_CERTAIN_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".tif",
    ".tiff",
    ".bmp",
    ".webp",
    ".gif",
    ".dcm",
    ".dicom",
)
SUFFIXES = (*_CERTAIN_SUFFIXES, ".heic", ".heif")
# What a cache holds of an image is made again when this rises, as it must if decoding changes.
DECODING_VERSION = 2
MAX_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF")
_HEIF = rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)"
_BARE_DICOM = rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}|..\0\0)"  # Its first element, with no preamble.
# How Pillow unpacks 16-bit colours to their high bytes, and the way that gives their low ones.
_LOW_BYTES = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
_PHOTOMETRIC = 262  # A tag of TIFF.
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


@cache
def _register_heif() -> None:
    require("pillow_heif")
    import pillow_heif

    pillow_heif.register_heif_opener()


def _opened(file: IO[bytes]) -> Image.Image:
    is_heif = bool(re.match(_HEIF, _start_of(file), re.S))
    if is_heif:
        _register_heif()
    # Pillow warns from 89 megapixels; `open_picture` enforces Rung's own limit. The warning
    # filters belong to the process, so threads take turns to read a header.
    with (
        _OPENING,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        return Image.open(file, formats=("HEIF",) if is_heif else _FORMATS)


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


def _start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(132)
    file.seek(0)
    return start


def _is_dicom(file: IO[bytes]) -> bool:
    start = _start_of(file)
    return start[128:] == b"DICM" or bool(re.match(_BARE_DICOM, start, re.S))


def is_picture(source: Path | bytes) -> bool:
    """Whether this is an image, by its extension or else by its content."""
    if isinstance(source, Path) and source.suffix.lower() in _CERTAIN_SUFFIXES:
        return True
    try:
        with _file_of(source) as file:
            return _is_dicom(file) or bool(_opened(file))
    except (Image.DecompressionBombError, MissingLibrary):
        return True  # Opening it will say what is wrong.
    except (OSError, ValueError):
        return False


def pixel_count(content: bytes) -> int | None:
    """The number of pixels that an image's header declares, or None if it is no image."""
    try:
        file = io.BytesIO(content)
        if not _is_dicom(file):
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
            f"{name}: not a readable JPEG, PNG, TIFF, BMP, WebP, GIF, HEIC or DICOM image "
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
    low_bytes = _low_bytes(file, stored)
    # Pillow inverts a TIFF whose 0 is white only where it has 8 bits.
    is_negative = stored.format == "TIFF" and stored.tag_v2.get(_PHOTOMETRIC) == 0  # type: ignore[attr-defined]
    picture = ImageOps.exif_transpose(stored)
    picture.info |= {"low_bytes": low_bytes, "is_negative": is_negative}
    return picture, Traits(width / stored.width, has_more_pages=has_more)


def _low_bytes(file: IO[bytes], stored: Any) -> Array | None:
    """The low bytes of 16-bit colours. Pillow keeps only the high ones, too few for 12 bits."""

    def swapped(tile: Any) -> Any:
        layout, *rest = [tile.args] if isinstance(tile.args, str) else tile.args
        bands, _, order = str(layout).partition(";")
        return tile._replace(args=(f"{bands};{_LOW_BYTES[order]}", *rest))

    is_deep = stored.format in ("PNG", "TIFF") and re.search(
        r"RGB[AX]?;16[BLN]", str(stored.tile[:1])
    )
    if not is_deep:
        return None
    again: Any = _opened(file)
    again.tile = list(map(swapped, again.tile))
    return np.asarray(ImageOps.exif_transpose(again))[..., :3]


def _white_of(values: Array, tone: Tone | None) -> tuple[float, float]:
    """The value that is white in this image taken alone, and that of its set."""
    top = float(np.quantile(values, 0.999, method="lower"))  # Not a hot pixel's value.
    # Files do not say how many of their bits are used, and scanners often use 12.
    own = next((each for each in (1.0, 255.0, 4095.0) if top <= each), max(top, 65535.0))
    white = (tone and tone.white) or own
    if top > 4 * white:
        raise RungError(
            f"its values reach {top:g}, where white was {white:g} in training. Save it with "
            "the bit depth of the training images."
        )
    return own, white


def _toned(picture: Image.Image, traits: Traits, tone: Tone | None) -> tuple[Image.Image, Traits]:
    if (low_bytes := picture.info.get("low_bytes")) is not None:
        bands = np.array(picture)
        values = 256 * bands[..., :3].astype(np.float32) + low_bytes
        own, white = _white_of(values, tone)
        bands[..., :3] = (values * 256 / (max(white, 255) + 1)).clip(0, 255)
        picture, traits = Image.fromarray(bands), traits._replace(white=own)
    elif picture.mode.startswith(("I", "F")):
        # Pillow's own conversion clips at 255, which turns a 16-bit image white.
        values = np.nan_to_num(np.asarray(picture, dtype=np.float32))
        own, white = _white_of(values, tone)
        traits = traits._replace(white=own)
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
