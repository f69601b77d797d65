"""DICOM images, as a clinic's viewer shows them."""

from typing import IO

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels

from rung._errors import RungError

_AIR = -1024  # In the units of CT.


def declared_pixels(file: IO[bytes]) -> int:
    record = pydicom.dcmread(file, stop_before_pixels=True)
    return int(record.Rows * record.Columns)


def read_dicom(file: IO[bytes], most_pixels: int) -> tuple[Image.Image, int]:
    """The first frame, and the number of frames."""
    record = pydicom.dcmread(file)
    if record.Rows * record.Columns > most_pixels:
        raise Image.DecompressionBombError
    frames = int(record.get("NumberOfFrames") or 1)
    try:
        values = pixels.pixel_array(record, index=0)
    except RuntimeError:
        raise RungError(
            f"its compression, {record.file_meta.TransferSyntaxUID.name}, needs a further "
            "decoder. Run: pip install 'pylibjpeg[all]'"
        ) from None
    if record.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, record)
        return Image.fromarray((values >> 8 * (values.itemsize - 1)).astype(np.uint8)), frames
    if values.ndim == 3:
        return Image.fromarray((values >> max(0, record.BitsStored - 8)).astype(np.uint8)), frames

    is_negative = record.PhotometricInterpretation == "MONOCHROME1"
    has_table = bool(record.get("VOILUTSequence"))
    if has_table or record.get("WindowWidth"):
        # The window's answers to two extreme values are its black and its white.
        probed = np.append(pixels.apply_modality_lut(values, record), [-(2**30), 2**30])
        with np.errstate(over="ignore"):
            shown = pixels.apply_voi_lut(probed.astype(int if has_table else float), record)
        share = ((shown[:-2] - shown.min()) / (np.ptp(shown) or 1)).reshape(values.shape)
    elif record.get("Modality") == "CT":
        share = (pixels.apply_modality_lut(values, record).astype(float) - _AIR) / 4095
    elif record.BitsStored < 16:
        share = values / (2 ** (record.BitsStored - record.PixelRepresentation) - 1)
    else:  # Scanners declare 16 bits and use fewer, so the set's values decide.
        picture = Image.fromarray(values.astype(np.float32))
        picture.info["is_negative"] = is_negative
        return picture, frames
    grey = (255 * (1 - share if is_negative else share)).round().clip(0, 255)
    return Image.fromarray(grey.astype(np.uint8)), frames
