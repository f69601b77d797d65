"""Images from scanners and phones."""

import numpy as np
import pydicom
import pytest
from PIL import Image
from support import case, picture

import rung
from rung.reading.pictures import open_picture

GREYS = {
    "deep-pixels/grey12.png": [0, 64, 128, 255],
    "deep-pixels/rgb12.png": [0, 64, 128, 255],
    "deep-pixels/rgb12.tif": [0, 64, 128, 255],
    "deep-pixels/white_is_zero.tif": [255, 191, 127, 0],
    "dicom/voi_dim.dcm": [0, 16, 32, 64],
    "dicom/voi_marker.dcm": [0, 16, 32, 64, 255],
    "dicom/voi8.dcm": [0, 15, 16, 64, 128, 250],
    "dicom/voi8packed.dcm": [0, 64, 250],
    "dicom/ct.dcm": [0, 0, 128, 255],
    "dicom/enhanced_ct.dcm": [0, 0, 128, 255],
    "dicom/nopreamble.dcm": [0, 0, 128, 255],
    "dicom/emptyfn.dcm": [0, 93, 144, 195],
    "dicom/signed.dcm": [0, 65, 128, 255],
}


@pytest.mark.parametrize("name", GREYS)
def test_a_scan_has_the_greys_that_a_viewer_shows(name):
    for source in (case(name), case(name).read_bytes()):
        assert np.asarray(open_picture(source))[0, :, 1].tolist() == GREYS[name]


def test_signed_pixels_of_16_bits_are_not_cut_at_zero(tmp_path):
    record = pydicom.dcmread(case("dicom/signed.dcm"))
    record.BitsStored, record.HighBit = 16, 15
    record.save_as(tmp_path / "t.dcm")
    assert np.asarray(open_picture(tmp_path / "t.dcm"))[0, :, 0].tolist() == [0, 65, 128, 255]


@pytest.mark.parametrize(
    ("syntax", "message"),
    [(pydicom.uid.JPEGBaseline8Bit, "are damaged"), (pydicom.uid.JPEGLSLossless, "under the GPL")],
)
def test_a_decoder_is_asked_for_only_if_one_is_lacking(syntax, message, tmp_path):
    record = pydicom.Dataset()
    record.set_pixel_data(np.zeros((4, 4), np.uint8), "MONOCHROME2", 8)
    record.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    record.file_meta.TransferSyntaxUID = syntax
    record.PixelData = pydicom.encaps.encapsulate([b"\xff\xd8\xff\xe0 cut off"])
    record.save_as(tmp_path / "t.dcm", enforce_file_format=True)
    with pytest.raises(rung.RungError, match=message):
        open_picture(tmp_path / "t.dcm")


def test_a_heic_photograph_is_read_upright(image_run):
    found, original = open_picture(case("heic/turned.HEIC")), picture(4, 1, 64).crop((0, 0, 64, 48))
    assert np.abs(np.subtract(found, original, dtype=float)).mean() < 6
    model = rung.load(image_run)
    np.testing.assert_array_equal(
        model.predict_proba(case("heic")), model.predict_proba([Image.fromarray(np.asarray(found))])
    )
