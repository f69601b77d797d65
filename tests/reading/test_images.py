import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from support import fundus, picture, real, save

import rung
from rung.inputs import regions
from rung.inputs.fundus import prepare_fundus
from rung.reading.pictures import open_picture


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGB", "jpg"),
        ("RGB", "bmp"),
        ("RGB", "webp"),
        ("L", "png"),
        ("P", "png"),
        ("RGBA", "png"),
        ("CMYK", "jpg"),
        ("I;16", "png"),
        ("I;16", "tif"),
    ],
)
def test_every_format_gives_the_same_pixels(mode, suffix, tmp_path):
    grey = picture(3).convert("L")
    stored = (
        Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
        if mode == "I;16"
        else grey.convert(mode)
    )
    assert gap(open_picture(save(stored, tmp_path / f"a.{suffix}")), grey.convert("RGB")) < 2.5


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save(picture().transpose(Image.Transpose.ROTATE_90), tmp_path / "a.png", exif=exif)
    assert gap(open_picture(path), picture()) == 0


def test_a_huge_image_is_refused_before_decoding(tmp_path):
    with pytest.raises(rung.RungError, match="150 megapixels"):
        open_picture(save(Image.new("1", (13_000, 13_000)), tmp_path / "a.png"))


def test_names_match_whatever_their_case_slashes_or_extension(tmp_path):
    for seed, name in enumerate(["a.JPG", "sub/b.png", "c.png", "007.png"]):
        save(picture(seed=seed), tmp_path / name)
    labels = pd.DataFrame({"file": ["a.jpg", "sub\\b.png", "C", "007"], "y": [0, 1, 0, 1]})
    found = rung.inspect(labels, images=tmp_path)
    assert (found["kind"], found["image_problems"]) == ("image", [])


def test_all_bad_images_are_listed_before_training(photos, tmp_path):
    shutil.copytree(photos, tmp_path / "p")
    (tmp_path / "p/low/.DS_Store").write_text("stray")
    for name in ("low/low0.png", "high/high3.png"):
        (tmp_path / "p" / name).write_text("not an image")
    with pytest.raises(rung.RungError, match=r"(?s)2 of 36 images.*high3.png.*low0.png"):
        rung.fit(tmp_path / "p", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_re_encoded_copies_are_found(tmp_path):
    for seed in range(8):
        save(picture(2, seed, 256), tmp_path / str(seed % 2) / f"{seed}.png")
    save(picture(2, 0, 256).resize((128, 128)), tmp_path / "1/copy.jpg", quality=70)
    repeats = rung.inspect(tmp_path)["duplicates"]
    assert (repeats["sets"], repeats["conflicting"]) == (1, 1)
    assert [each["id"] for each in repeats["members"][0]] == ["0/0.png", "1/copy.jpg"]


@pytest.mark.parametrize("backdrop", ["white", (9, 9, 9)])
def test_the_crop_ignores_the_backdrop_and_printed_text(backdrop, tmp_path):
    marked = fundus(frame=(400, 280), radius=130, backdrop=backdrop)
    ImageDraw.Draw(marked).text((2, 30), "ID 42", fill="grey")
    plain = prepare_fundus(save(fundus(frame=(400, 280), radius=130), tmp_path / "a.png"), 64)
    assert (
        gap(prepare_fundus(save(marked, tmp_path / "b.png"), 64), plain) < 7
    )  # The rim is blurred.
    assert plain.getpixel((1, 1)) == (0, 0, 0)
    assert min(plain.getpixel((2, 32))) > 80


@pytest.mark.parametrize(
    ("before", "after"), [("show", "rimg1"), ("ddr0", "ddr1"), ("deepdr0", "deepdr1")]
)
def test_the_crop_matches_gdrbench(before, after):
    folder = real("fundus-crop-examples")
    expected = open_picture(folder / f"{after}.jpg").resize((128, 128))
    assert gap(prepare_fundus(folder / f"{before}.jpg", 128), expected) < 12


def test_prepare_keeps_the_layout_and_lists_failures(cli, tmp_path):
    save(fundus(), tmp_path / "in/mild/a.jpg")
    (tmp_path / "in/bad.jpg").write_text("no")
    done = cli("prepare", tmp_path / "in", "--out", tmp_path / "out", "--size", 64, "--json")
    assert (done.code, done.json["prepared"], len(done.json["failed"])) == (1, 1, 1)
    assert open_picture(tmp_path / "out/mild/a.jpg").size == (64, 64)


def test_twelve_bits_in_sixteen_are_not_black(tmp_path):
    ramp = np.linspace(0, 4095, 64).astype(np.uint16).reshape(8, 8)
    assert (
        gap(open_picture(save(Image.fromarray(ramp), tmp_path / "a.png")).convert("L"), ramp / 16)
        < 1.5
    )


def test_a_namesake_in_another_folder_is_not_taken(tmp_path):
    for seed, name in enumerate(["old/1.png", "new/2.png"]):
        save(picture(seed=seed), tmp_path / name)
    labels = pd.DataFrame({"file": ["new/1.png", "C:\\moved\\2.png"], "y": [0, 1]})
    (problem,) = rung.inspect(labels, images=tmp_path)["image_problems"]
    assert "no image 'new/1.png'" in problem


@pytest.mark.parametrize("seed", range(6))
def test_regions_are_those_of_scipy(seed):
    mask = np.random.default_rng(seed).random((30 + seed, 50)) < 0.2 + 0.12 * seed
    np.testing.assert_array_equal(
        np.unique(regions.regions(mask), return_inverse=True)[1], ndimage.label(mask)[0]
    )
    np.testing.assert_array_equal(regions.filled(mask), ndimage.binary_fill_holes(mask))
    np.testing.assert_array_equal(
        regions.outline(mask), mask & ~ndimage.binary_erosion(mask, border_value=1)
    )
