"""Workbooks, statistics files, clinics' images and Python's own objects."""

import numpy as np
import openpyxl
import pandas as pd
import pydicom
import pyreadstat
import pytest
import xlwt
from PIL import Image
from support import expects, table

import rung
from rung._settings import DataSettings
from rung.data.folders import ImageFolder
from rung.data.loading import read_dataset
from rung.reading.pictures import open_picture

FRAME = table(40)


def read(source, **settings):
    return read_dataset(source, DataSettings.of(settings))


def test_merged_cells_fill_their_range_and_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["patient", "grade"])
    book.active.append(["old", 1])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("visits")
    sheet.append(["patient", "size", "grade"])
    for row in range(20):
        sheet.append([f"p{row // 2}", row / 3, row % 3])
    for top in range(2, 22, 2):
        sheet.merge_cells(f"A{top}:A{top + 1}")
    book.active = 1
    book.save(tmp_path / "t.xlsx")
    found = read(tmp_path / "t.xlsx", target="grade", group="patient")
    assert found.observations.groups.tolist() == [row // 2 for row in range(20)]


def test_an_xls_file_reads_as_the_table(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for top, row in enumerate([list(FRAME), *FRAME.to_numpy().tolist()]):
        for left, cell in enumerate(row):
            sheet.write(top, left, cell)
    book.save(tmp_path / "t.xls")
    pd.testing.assert_frame_equal(
        read(tmp_path / "t.xls", target="grade").inputs, read(FRAME, target="grade").inputs
    )


@pytest.fixture
def survey():
    return pd.DataFrame({"age": [20.5, 31, 45, -9, 52] * 12, "y": [1.0, 2, 3, 9] * 15})


def written(frame, path, **options):
    labels = {"y": {1: "Rough", 2: "Passable", 3: "Smooth", 9: "Refused"}}
    pyreadstat.write_sav(frame, path, variable_value_labels=labels, **options)
    return path


@expects(
    "estimates leave out",
    "is undefined",
    "looks like another source",
    "looks like the data that the model was trained on",
    "of duplicate",
)
def test_declared_missing_codes_are_honoured_and_the_codes_still_name_the_levels(survey, tmp_path):
    path = written(survey, tmp_path / "t.sav", missing_ranges={"age": [-9], "y": [9]})
    found = read(path, target="y")
    assert (found.scale.levels, found.skipped) == (("Rough", "Passable", "Smooth"), 15)
    assert found.inputs["age"].min() == 20.5
    model = rung.fit(path, "y", learner="linear", quiet=True)
    by_code = model.evaluate(survey, ignore_label=9, missing="-9")
    assert by_code["confusion"] == model.evaluate(path)["confusion"]


def test_an_undeclared_missing_code_is_named(survey, tmp_path):
    path = written(survey, tmp_path / "t.sav")
    with pytest.raises(rung.RungError, match="--ignore-label Refused"):
        read(path, target="y")
    assert read(path, target="y", ignore_label="9").scale.levels == ("Rough", "Passable", "Smooth")


@expects("alone gives the label", "of duplicate")
def test_a_scale_with_words_at_its_ends_keeps_its_numbers_in_any_file(tmp_path):
    def saved(frame, name):
        ends = {1: "Not at all", 3: "Very", 4: "DK/NA"}
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels={"x": ends, "y": ends})
        return tmp_path / name

    frame = pd.DataFrame({"x": [1.0, 2, 3, 4] * 15, "y": [1.0, 2, 3, 4] * 15})
    with pytest.raises(rung.RungError, match="--ignore-label 4"):
        read(path := saved(frame, "all.sav"), target="y")
    model = rung.fit(path, "y", ignore_label="DK/NA", learner="forest", quiet=True)
    assert "--missing=4" in " ".join(model.results["data"]["notes"])
    assert model.levels == [1, 2, 3]
    assert model.evaluate(saved(frame[::2], "ends.sav"))["metrics"]["accuracy"] == 1


@expects(
    "alone gives the label", "looks like the data that the model was trained on", "of duplicate"
)
def test_value_labels_count_and_not_their_codes(tmp_path):
    def saved(words, name):
        codes = [words.index(each) + 1.0 for each in ["Rough", "Passable", "Smooth"] * 20]
        labels = {name: dict(enumerate(words, start=1)) for name in "xy"}
        frame = pd.DataFrame({"x": codes, "y": codes})
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels=labels)
        return tmp_path / name

    model = rung.fit(saved(["Rough", "Passable", "Smooth"], "a.sav"), "y", learner="forest")
    other = saved(["Smooth", "Rough", "Passable"], "b.sav")
    assert model.predict(other)[:3].tolist() == ["Rough", "Passable", "Smooth"]
    assert model.evaluate(other)["metrics"]["accuracy"] == 1
    assert read(other, target="y", order=[2, 3, 1]).labels[:3].tolist() == [0, 1, 2]


@expects("Separation")
def test_a_dict_or_a_series_is_one_row():
    model = rung.fit(FRAME, "grade", learner="linear", quiet=True)
    row = FRAME.iloc[3]
    for form in (row, {**row, "tags": ["a", "b"]}, [dict(row)], FRAME[3:4].to_dict("list")):
        np.testing.assert_array_equal(model.predict_proba(form), model.predict_proba(FRAME[3:4]))


def test_arff_declares_categories_and_their_order(tmp_path):
    rows = "".join(f"{n % 4},{['unacc', 'acc', 'top'][n % 3]}\n" for n in range(30))
    top = "@relation r\n@attribute doors {0,1,2,3}\n@attribute y {unacc,acc,top}\n@data\n"
    (tmp_path / "t.arff").write_text(top + rows)
    found = rung.inspect(tmp_path / "t.arff", target="y")
    assert (found["columns"], found["levels"]) == ({"doors": "category"}, ["unacc", "acc", "top"])


def test_a_redcap_export_is_read(tmp_path):
    frame = pd.DataFrame(
        {
            "record_id": np.repeat(np.arange(1, 31), 2),
            "redcap_event_name": ["baseline_arm_1", "month_6_arm_1"] * 30,
            "redcap_repeat_instrument": "",
            "form_timestamp": ["2024-03-01 10:15:00", "[not completed]", "2024-04-02 09:00:00"]
            * 20,
            "symptoms___1": [0, 1, 1, 0] * 15,
            "pain": [0, 1, 2] * 20,
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False, encoding="utf-8-sig")
    found = rung.inspect(tmp_path / "t.csv", target="pain")
    assert found["left_out"] == {"record_id": "identifier", "redcap_repeat_instrument": "empty"}
    assert found["columns"]["form_timestamp"] == "date"
    assert "--group record_id" in " ".join(found["warnings"])


def dicom(path, values, shade="MONOCHROME2", **fields):
    record = pydicom.Dataset()
    record.set_pixel_data(np.array(values, np.uint16), shade, 12)
    record.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    record.update(fields)
    record.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize(
    ("fields", "greys"),
    [
        ({}, [0, 62, 124, 255]),
        ({"shade": "MONOCHROME1"}, [255, 193, 131, 0]),
        ({"WindowCenter": 1000, "WindowWidth": 1000}, [0, 128, 255, 255]),
        ({"WindowCenter": 1000, "WindowWidth": 1000, "shade": "MONOCHROME1"}, [255, 127, 0, 0]),
        (
            {"WindowCenter": 0, "WindowWidth": 8000, "RescaleSlope": 1, "RescaleIntercept": -1000},
            [96, 128, 159, 226],
        ),
    ],
)
def test_dicom_looks_as_in_a_viewer(fields, greys, tmp_path):
    path = dicom(tmp_path / "no-extension", [[0, 1000, 2000, 4095]] * 2, **fields)
    np.testing.assert_allclose(np.array(open_picture(path))[0, :, 0], greys, atol=1)


@expects("test set has")
def test_the_bit_depth_is_the_sets_and_is_saved(vit, tmp_path):
    generator = np.random.default_rng(0)
    for number in range(24):
        (tmp_path / f"set/{number % 2}").mkdir(parents=True, exist_ok=True)
        values = generator.integers(250 if number % 2 else 4000, size=(32, 32), dtype=np.uint16)
        Image.fromarray(values).save(tmp_path / f"set/{number % 2}/{number}.png")
    rung.fit(tmp_path / "set", encoder=vit, quiet=True).save(tmp_path / "model")
    model = rung.load(tmp_path / "model")
    as_eight_bits = (values / 4095 * 255).round().astype(np.uint8)
    np.testing.assert_allclose(*(model.predict_proba([each]) for each in (values, as_eight_bits)))
    assert "white was 4095" in model.predict_table([values * 250])["error"][0]


@expects("should get a person's review")
def test_a_file_of_several_pages_gets_a_note(image_run, tmp_path):
    for level in "01":
        (tmp_path / level).mkdir()
        pages = [Image.new("L", (32, 32), 50 * page + int(level)) for page in range(2)]
        pages[0].save(tmp_path / level / "a.tif", save_all=True, append_images=pages[1:])
    assert "first page is read of 2 files" in " ".join(rung.inspect(tmp_path)["notes"])
    with pytest.warns(rung.RungWarning, match="several pages"):
        rung.load(image_run).predict(tmp_path)


def test_images_in_memory_are_graded_as_their_files(image_run, photos):
    model, paths = rung.load(image_run), sorted(photos.glob("*/*"))[::7]
    pictures = [Image.open(path).convert("RGB").resize((40, 40)) for path in paths]
    stack = np.stack(pictures)
    expected = model.predict_proba(pictures)
    assert len(np.unique(expected, axis=0)) == len(paths)
    for form in (stack, list(stack), stack / 255, stack.transpose(0, 3, 1, 2)):
        np.testing.assert_allclose(model.predict_proba(form), expected, atol=1e-5)
    for one in (pictures[0], stack[0]):
        np.testing.assert_allclose(model.predict_proba(one), expected[:1], atol=1e-5)
    stored = pd.DataFrame({"image": [{"bytes": path.read_bytes(), "path": None} for path in paths]})
    np.testing.assert_allclose(model.predict_proba(stored), model.predict_proba(paths), atol=1e-5)
    assert "0 to 255" in model.predict_table([stack[0] - 300.0])["error"][0]


def test_an_npz_file_is_trained_on_and_its_test_split_scored(vit, tmp_path):
    generator, arrays = np.random.default_rng(0), {}
    for split, count in (("train", 30), ("val", 9), ("test", 12)):
        labels = arrays[f"{split}_labels"] = np.arange(count)[:, None] % 3
        noise = generator.integers(60, size=(count, 28, 28))
        arrays[f"{split}_images"] = (noise + 80 * labels[..., None]).astype(np.uint8)
    np.savez(path := tmp_path / "set.npz", **arrays)
    model = rung.fit(path, encoder=vit, out=tmp_path / "run", quiet=True)
    assert np.sum(model.evaluate(path)["confusion"]) == 12
    assert len(model.predict(path)) == 51


def test_a_second_column_of_images_is_named(photos):
    paths = sorted(photos.glob("*/*"))
    names = [str(path.relative_to(photos).with_suffix("")) for path in paths]
    frame = pd.DataFrame({"left": names, "right": names[::-1], "y": np.arange(len(names)) % 3})
    found = rung.inspect(frame, target="y", images=photos, image_column="left")
    assert found["left_out"] == {"right": "image"}
    assert "'right'" in found["warnings"][0]


def test_a_name_that_repeats_is_found_by_its_folders(tmp_path):
    for name in ("a/p1/left.png", "a/p2/left.png", "b/p2/left.png", "a/p3/right.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    folder = ImageFolder(tmp_path)
    assert folder.locate("P1/left")[0] == str(tmp_path / "a/p1/left.png")
    assert folder.locate("old\\b\\p2\\left.jpg")[0] == str(tmp_path / "b/p2/left.png")
    assert "could be" in folder.locate("p2/left")[1]
    assert "no image" in folder.locate("p3/left")[1]
