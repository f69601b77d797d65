"""DICOM images, as a clinic's viewer shows them."""

from typing import IO, Any

import numpy as np
import pydicom
from PIL import Image
from pydicom import pixels, uid

from rung._core.arrays import Array
from rung._core.errors import RungError

_AIR = -1024  # In the units of CT.
_FRAME_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def declared_pixels(file: IO[bytes]) -> int:
    record = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    return int(record.Rows * record.Columns)


def read_dicom(file: IO[bytes], most_pixels: int) -> tuple[Image.Image, int]:
    """The first frame, and the number of frames."""
    record = pydicom.dcmread(file, force=True)  # Older files have no preamble.
    if record.Rows * record.Columns > most_pixels:
        raise Image.DecompressionBombError
    frames, values = int(record.get("NumberOfFrames") or 1), _first_frame(record)
    if record.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, record)
        return Image.fromarray((values >> 8 * (values.itemsize - 1)).astype(np.uint8)), frames
    if values.ndim == 3:
        return Image.fromarray((values >> max(0, record.BitsStored - 8)).astype(np.uint8)), frames

    _adopt_settings_of_first_frame(record)
    is_negative = record.PhotometricInterpretation == "MONOCHROME1"
    is_negative |= record.get("PresentationLUTShape") == "INVERSE"
    share = _brightness(record, values)
    if share is None:  # Scanners declare 16 bits and use fewer, so the set's values decide.
        picture = Image.fromarray(_from_zero(values, record.get("PixelPaddingValue")))
        picture.info["is_negative"] = is_negative
        return picture, frames
    grey = (255 * (1 - share if is_negative else share)).round().clip(0, 255)
    return Image.fromarray(grey.astype(np.uint8)), frames


def _first_frame(record: Any) -> Array:
    if "TransferSyntaxUID" not in record.file_meta:
        record.file_meta.TransferSyntaxUID = _SYNTAXES[record.original_encoding]
    syntax = record.file_meta.TransferSyntaxUID
    try:
        return np.asarray(pixels.pixel_array(record, index=0))
    except NotImplementedError:
        raise RungError(
            f"its compression, {syntax.name}, is not read. Save it uncompressed."
        ) from None
    except RuntimeError:
        decoders = set(pixels.get_decoder(syntax).available_plugins)
        other = "pip install python-gdcm, or "
        if syntax == uid.JPEGExtended12Bit and record.BitsStored > 8:
            decoders -= {"pillow", "gdcm"}  # They read only the 8-bit kind.
            other = ""
        if decoders:
            raise RungError(
                f"its compressed pixels, in {syntax.name}, are damaged. Copy or export it again."
            ) from None
        raise RungError(
            f"its compression, {syntax.name}, needs a further decoder. Run {other}"
            "pip install 'pylibjpeg[all]', of which one part is under the GPL."
        ) from None


def _adopt_settings_of_first_frame(record: Any) -> None:
    """An enhanced file keeps its window and its units within groups of frames."""
    for group in (record[name][0] for name in _FRAME_GROUPS if record.get(name)):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            if group.get(name):
                record.update(group[name][0])


def _brightness(record: Any, values: Array) -> Array | None:
    """The pixels from 0 for black to 1 for white, or None if the file gives no such range."""
    tables = [each for each in record.get("VOILUTSequence") or () if each.get("LUTData")]
    if tables:
        is_little_endian = record.file_meta.TransferSyntaxUID.is_little_endian
        return _looked_up(pixels.apply_modality_lut(values, record), tables[0], is_little_endian)
    if record.get("WindowWidth") and record.get("WindowCenter") is not None:
        record.VOILUTFunction = record.get("VOILUTFunction") or "LINEAR"
        # The window's answers to two extreme values are its black and its white.
        probed = np.append(pixels.apply_modality_lut(values, record), [-(2**30), 2**30])
        with np.errstate(over="ignore"):
            shown = pixels.apply_windowing(probed.astype(float), record)
        black, white = shown[-2:]
        return np.asarray((shown[:-2] - black) / (white - black)).reshape(values.shape)
    if record.get("Modality") == "CT":
        return np.asarray((pixels.apply_modality_lut(values, record).astype(float) - _AIR) / 4095)
    if record.BitsStored < 16:
        lowest = -(2 ** (record.BitsStored - 1)) if record.PixelRepresentation else 0
        return np.asarray((values.astype(float) - lowest) / (2**record.BitsStored - 1))
    return None


def _looked_up(values: Array, table: Any, is_little_endian: bool) -> Array:
    """pydicom's own lookup wraps round where a table has 8 bits."""
    count, first, bits = table.LUTDescriptor
    entries = table.LUTData
    if isinstance(entries, bytes):  # Entries of 8 bits come packed, or with two bytes each.
        is_packed = len(entries) < 2 * (count or 2**16)
        entries = np.frombuffer(
            entries, "u1" if is_packed else "<u2" if is_little_endian else ">u2"
        )
    entries = np.asarray(entries, float)
    if not 2 ** (bits - 1) <= entries.max() < 2**bits:  # Some declare 16 bits and use 12.
        bits = max(1, int(entries.max()).bit_length())
    places = np.round(values.astype(float) - first).astype(np.int64)
    return np.asarray(entries.take(places, mode="clip") / (2**bits - 1))


def _from_zero(values: Array, padding: Any) -> Array:
    """Signed values are shifted if they use their sign for more than some noise or a border."""
    negative = values[(values < 0) & (values != padding)]
    shift = 0
    if len(negative) > 0.05 * values.size and np.median(negative) < -100:
        shift = 2**11 if negative.min() >= -(2**11) else 2**15
    return np.asarray(values.astype(np.float32) + shift)
