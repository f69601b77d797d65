"""Each known layout with generated images: on made-up labels, and on the real label files."""

import pandas as pd
import pytest
from support import expects, fundus, real, save

import rung


def lay_out(root, label_file, content, images):
    (root / label_file).parent.mkdir(parents=True, exist_ok=True)
    (root / label_file).write_text(content)
    for seed, name in enumerate(images):
        save(fundus(seed + len(label_file) * 100, (50, 36), 16), root / name)


def lines(header, row):
    return header + "".join(row.format(n=n, grade=n % 5, pair=n // 2) + "\n" for n in range(10))


def names(pattern):
    return [pattern.format(n=n, pair=n // 2) for n in range(10)]


DEEP = "patient_id,image_id,image_path,patient_DR_Level,left_eye_DR_Level,right_eye_DR_Level\n"
LAYOUTS = {
    "IDRiD": [
        (
            f"2. Groundtruths/{letter}. IDRiD_Disease Grading_{part} Labels.csv",
            lines(
                "Image name,Retinopathy grade,Risk of macular edema ,,\n", "IDRiD_00{n},{grade},0,,"
            ),
            names(f"1. Original Images/{letter}. {part} Set/IDRiD_00{{n}}.jpg"),
        )
        for letter, part in (("a", "Training"), ("b", "Testing"))
    ],
    "APTOS": [
        (
            "train.csv",
            lines("id_code,diagnosis\n", "00e{n},{grade}"),
            names("train_images/00e{n}.png"),
        )
    ],
    "DeepDR": [
        (
            "regular-fundus-training/regular-fundus-training.csv",
            lines(DEEP, "{pair},{pair}_l{n},\\x\\{pair}\\{pair}_l{n}.jpg,4,,{grade}"),
            names("regular-fundus-training/Images/{pair}/{pair}_l{n}.jpg"),
        )
    ],
    "DDR": [
        (
            "DR_grading/train.txt",
            lines("", "a{n}.jpg {grade}") + "z.jpg 5\n",
            names("DR_grading/train/a{n}.jpg"),
        )
    ],
    "EyePACS": [
        (
            "trainLabels.csv",
            lines("image,level\n", "{n}_left,{grade}"),
            names("train/{n}_left.jpeg"),
        )
    ],
    "Messidor-2": [
        (
            "messidor_data.csv",
            lines("image_id,adjudicated_dr_grade\n", "IM{n}.jpg,{grade}") + "x.jpg,\n",
            names("IMAGES/IM{n}.JPG"),
        )
    ],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_download_needs_no_flag(name, tmp_path):
    for part in LAYOUTS[name]:
        lay_out(tmp_path, *part)
    found = rung.inspect(tmp_path)
    assert (found["known_set"], found["levels"], found["image_problems"]) == (
        name,
        [0, 1, 2, 3, 4],
        [],
    )
    assert found["splits"] == dict.fromkeys(["train", "test"][: len(LAYOUTS[name])], [2] * 5)
    assert found["skipped"] == (name in ("DDR", "Messidor-2"))


@expects("Fewer than", "is undefined")
def test_gdrbench_files_work_as_data_and_test(tmp_path, vit):
    for part in ("train", "crossval"):
        row = f"RLDR/nodr/{part}{{n}}.jpg"
        lay_out(
            tmp_path, f"splits/RLDR_{part}.txt", lines("", row + " {grade}"), names(f"images/{row}")
        )
    model = rung.fit(
        tmp_path / "splits/RLDR_train.txt",
        test=tmp_path / "splits/RLDR_crossval.txt",
        encoder=vit,
        epochs=1,
    )
    assert (model.results["data"]["known_set"], model.results["rows"]["test"]) == ("RLDR", 10)


@pytest.mark.parametrize(
    ("labels", "image"),
    [
        ("aptos2019/train.csv", lambda row: f"train_images/{row.id_code}.png"),
        (
            "deepdrid/regular-fundus-training.csv",
            lambda row: f"Images/{row.patient_id}/{row.image_id}.jpg",
        ),
        ("eyepacs/trainLabels.csv", lambda row: f"train/{row.image}.jpeg"),
        (
            "messidor2/messidor_data.csv",
            lambda row: "IMAGES/" + row.image_id.replace(".jpg", ".JPG"),
        ),
    ],
)
def test_real_label_files_find_their_images(labels, image, tmp_path):
    path = real(f"fundus-labels/{labels}")
    rows = pd.read_csv(path, dtype=str).sample(30, random_state=0)
    lay_out(
        tmp_path, path.name, rows.to_csv(index=False), [image(row) for row in rows.itertuples()]
    )
    found = rung.inspect(tmp_path)
    assert (found["rows"] + found["skipped"], found["image_problems"]) == (30, [])


@pytest.mark.parametrize(("train", "test"), [("EyePACS", "DDR"), ("DDR", "DeepDR")])
def test_one_set_can_test_another(train, test, tmp_path):
    for name in (train, test):
        lay_out(tmp_path / name, *LAYOUTS[name][0])
    found = rung.inspect(tmp_path / train, test=tmp_path / test)
    assert (found["splits"]["test"], found["image_problems"]) == ([2] * 5, [])
