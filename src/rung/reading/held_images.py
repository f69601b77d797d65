"""Images that are no files of their own: PIL images, arrays, and bytes in a table's cells."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung.reading.packing import check_unpacked_size
from rung.reading.pictures import is_picture

_CHANNELS = (1, 3, 4)
_MEDMNIST_SPLITS = {"train": "train", "valid": "val", "test": "test"}


def is_in_memory(cell: object) -> bool:
    if isinstance(cell, dict):  # As Hugging Face's data sets store an image.
        return cell.keys() == {"bytes", "path"}
    if isinstance(cell, bytes):
        return is_picture(cell)
    return isinstance(cell, Image.Image) or (isinstance(cell, np.ndarray) and cell.ndim in (2, 3))


def images_in(source: Any) -> list[Any]:
    """The images of a source that holds nothing else, or else none."""
    if isinstance(source, np.ndarray) and source.ndim > 2:
        return [source] if source.ndim == 3 and source.shape[2] in _CHANNELS else list(source)
    if isinstance(source, list | tuple):
        return list(source) if source and is_in_memory(source[0]) else []
    return [source] if isinstance(source, Image.Image | bytes) else []


def file_content(cell: Any) -> Any:
    """What a file of the cell's image would hold. A cell with no image is returned as it is."""
    if isinstance(cell, dict):
        return cell.get("bytes") or cell.get("path")
    if isinstance(cell, np.ndarray):
        cell = _picture_of(cell)
    if not isinstance(cell, Image.Image):
        return cell
    picture = ImageOps.exif_transpose(cell)
    if picture.has_transparency_data or not picture.mode.startswith(("I", "F", "L")):
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    picture.info = {}  # Or else the file would be turned by its EXIF tag once more.
    file = io.BytesIO()
    picture.save(file, "TIFF")  # It holds deep and floating-point greys, and is quick to write.
    return file.getvalue()


def _picture_of(array: Array) -> Image.Image:
    if array.ndim == 3 and array.shape[2] not in _CHANNELS and len(array) in _CHANNELS:
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_colour = array.ndim == 3 and array.shape[2] in _CHANNELS
    if not array.size or array.dtype.kind not in "biuf" or not (is_colour or array.ndim == 2):
        raise RungError(
            f"an array of {array.dtype} and shape {array.shape} is no image. Give height by width, "
            "with 1, 3 or 4 channels."
        )
    low, high = np.nanmin(array), np.nanmax(array)
    if low < 0 or (is_colour and high > 255):
        raise RungError(
            f"the image's values run from {low:g} to {high:g}. Give them as 0 to 255, or 0 to 1."
        )
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    if not is_colour:  # Grey keeps its depth, and the whole set decides later what is white.
        return Image.fromarray(array.astype(np.float32))
    factor = 255 if array.dtype.kind in "bf" and high <= 1 else 1
    return Image.fromarray(np.round(factor * np.nan_to_num(array)).astype(np.uint8))


def npz_splits(path: Path) -> Iterator[tuple[str, Array, Array]]:
    """Each split's name, images and labels, as MedMNIST lays them out."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, sum(each.file_size for each in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            if "train_images" not in arrays:
                raise ValueError(f"it has {listing(arrays)}")
            for split, prefix in _MEDMNIST_SPLITS.items():
                if f"{prefix}_images" in arrays:
                    images = arrays[f"{prefix}_images"]
                    yield split, images, arrays[f"{prefix}_labels"].reshape(len(images))
    except RungError:
        raise
    except (OSError, ValueError, KeyError, MemoryError, zipfile.BadZipFile) as error:
        raise RungError(
            f"{path} is no npz file in MedMNIST's layout ({error}). Save the images as "
            "train_images, and one label for each as train_labels."
        ) from None
