"""JSON in any shape, and the exports of annotation tools."""

import json
import shutil

import pandas as pd
import pytest
from support import case, table

import rung

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


def counts(found):
    return dict(zip(found["levels"], found["counts"], strict=True))


@pytest.mark.parametrize(
    ("name", "target", "expected", "skipped"),
    [
        ("json-object-not-array/keyed.json", "score", {1: 12, 2: 11, 3: 13}, 0),
        ("json-object-not-array/wrapped.json", "score", {1: 12, 2: 11, 3: 13}, 0),
        (
            "labels-in-lists/doccano.jsonl",
            "label",
            {"negative": 11, "neutral": 10, "positive": 12},
            3,
        ),
        ("labels-in-lists/prodigy.jsonl", "accept", {1: 23, 2: 20, 3: 23}, 6),
        ("labels-in-lists/label_studio.csv", "q", {1: 22, 2: 25, 3: 25}, 0),
        ("half-an-emoji/data.jsonl", "y", {0: 30, 1: 30, 2: 30}, 0),
    ],
)
def test_texts_and_their_labels(name, target, expected, skipped):
    found = rung.inspect(case(name), target=target)
    assert (list(counts(found).items()), found["skipped"]) == (list(expected.items()), skipped)
    assert found["kind"] == "text"


@pytest.mark.parametrize(
    ("name", "settings", "alpha", "raters"),
    [
        ("labels-in-lists/argilla.jsonl", {"item": "id", "target": "quality.responses"}, 0.83, 2),
        ("labels-in-lists/judge_runs.jsonl", {"item": "id", "target": "judge_score"}, 0.67, 0),
        ("labels-in-lists/nested.jsonl", {"raters": "scores.h1,scores.h2"}, 0.83, 2),
        ("labels-in-lists/nested.jsonl", {"target": "annotations.fluency"}, 0.76, 0),
        ("ratings-in-one-cell/items.csv", {"item": "item", "target": "y"}, 0.739, 0),
        (
            "rejected-work-counted/batch.csv",
            {"item": "HITId", "rater": "WorkerId", "target": "Answer.score"},
            0.89,
            2,
        ),
    ],
)
def test_ratings_as_they_are_kept(name, settings, alpha, raters):
    found = rung.raters(case(name), **settings)
    assert (found["alpha"], len(found["raters"])) == (pytest.approx(alpha, abs=0.005), raters)


def test_listed_ratings_train_and_are_scored_again(tmp_path):
    file = case("labels-in-lists/nested.jsonl")
    assert rung.inspect(file, target="annotations.fluency")["rows"] == 108
    model = rung.fit(file, "annotations.fluency", text="summary", effort="quick", quiet=True)
    model.save(tmp_path / "m")
    assert len(rung.load(tmp_path / "m").predict(file)) == 36
    scored = rung.load(tmp_path / "m").evaluate(file)
    assert (scored["rows"], "raters" in scored) == (108, True)


def test_geojson():
    found = rung.inspect(case("geojson/houses.geojson"), target="y")
    assert (found["counts"], list(found["columns"])) == ([13, 12, 13, 8, 14], ["roof"])


ROWS = table(30).drop(columns="id")
RECORDS = ROWS.to_dict("records")
SHAPES = {
    **{kind: ROWS.to_json(orient=kind) for kind in ("records", "columns", "split")},
    "table": ROWS.to_json(orient="table", index=False),
    "index": ROWS.to_json(orient="index", indent=1),
    "lists": json.dumps(ROWS.to_dict("list")),
    "lines": ROWS.to_json(orient="records", lines=True).replace("\n", "\r\n"),
    "deep": json.dumps({"meta": {"v": 1}, "tags": [{"a": 1}], "result": {"items": RECORDS}}),
    "splits": json.dumps({"train": RECORDS[:20], "test": RECORDS[20:]}),
    "lists of one": json.dumps([row | {"grade": [row["grade"]]} for row in RECORDS]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_rows(shape, tmp_path):
    (file := tmp_path / "t.json").write_bytes(SHAPES[shape].encode())
    found, clean = (rung.inspect(each, target="grade") for each in (file, ROWS))
    assert (counts(found), found["columns"]) == (counts(clean), clean["columns"])


def test_inner_fields_are_columns_in_any_source(tmp_path):
    nested = [{"x": {"size": row["size"]}, "y": {"grade": row["grade"]}} for row in RECORDS]
    pd.DataFrame(nested).to_parquet(parquet := tmp_path / "t.parquet")
    (one := tmp_path / "one.json").write_text(json.dumps({"x": {"size": 3.0}, "id": "a"}))
    model = rung.fit(parquet, "y.grade", learner="linear", quiet=True)
    assert model.predict(one).tolist() == model.predict([{"x": {"size": 3.0}}]).tolist() == ["high"]


@pytest.mark.parametrize(
    "levels", [["[0, 9]", "[10, 19]", "[20, 29]"], ["(0, 5]", "(5, 9]", "(9, 20]"], ["1,5", "2,5"]]
)
def test_bands_and_decimals_are_no_lists(levels):
    frame = ROWS.assign(grade=levels * (30 // len(levels)))
    found = rung.inspect(frame, target="grade")
    assert (found["rows"], len(found["levels"])) == (30, len(levels))


def test_bad_json_is_refused_at_its_line(tmp_path):
    (file := tmp_path / "t.json").write_text('{\n "rows": [\n {"a": 1},\n {"a": 2,}\n]}')
    with pytest.raises(rung.RungError, match="line 4"):
        rung.inspect(file, target="a")


def test_label_studios_local_files():
    folder = case("label-studio-paths")
    found = rung.inspect(folder / "export.json", target="grade", images=folder)
    assert counts(found) == {"low": 8, "medium": 8, "high": 8}
    assert rung.raters(folder / "export.json", "grade", item="id", rater="annotator")["items"] == 12


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/1a2b3c4d-eye_{}.png",
        "http://localhost:8080/data/local-files/?d=my%20photos/eye%20{}.png",
        "s3://bucket/my%20photos/eye%20{}.png?signature=1",
    ],
)
def test_label_studios_addresses_in_its_csv(address):
    frame = pd.DataFrame({"image": map(address.format, range(12)), "grade": [1, 2, 3] * 4})
    found = rung.inspect(frame, target="grade", images=case("label-studio-paths"))
    assert (found["rows"], found["image_problems"]) == (12, [])


def test_two_uploads_of_one_name_are_not_one_file(tmp_path):
    shutil.copy(case("cvat-and-coco/images/p1.png"), tmp_path / "left.png")
    names = [f"/data/upload/3/1a2b3c4{number}-left.png" for number in range(2)]
    found = rung.inspect(pd.DataFrame({"image": names, "y": [1, 2]}), target="y", images=tmp_path)
    assert "both lead to" in found["image_problems"][0]


@pytest.mark.parametrize("name", ["annotations.xml", "coco.json"])
def test_tags_of_whole_images(name):
    folder = case("cvat-and-coco")
    found = rung.inspect(folder / name, images=folder / "images")
    assert list(counts(found).items()) == [("mild", 6), ("moderate", 3), ("severe", 3)]


def argilla(row, nested):
    responses = [
        {"user_id": "u1", "value": row["grade"], "status": "submitted"},
        {"user_id": "u2", "value": "low", "status": "discarded"},
    ]
    text = {"text": f"the visit {row['size']} went well enough"}
    if nested:
        return text | {"responses": {"q": responses}, "suggestions": {"q": {"value": row["grade"]}}}
    return text | {"q": responses, "q-suggestion": row["grade"], "meta": {"source": "web"}}


@pytest.mark.parametrize(("nested", "field"), [(False, "q"), (True, "responses.q")])
def test_argillas_records_of_responses(nested, field, tmp_path):
    (file := tmp_path / "t.json").write_text(json.dumps([argilla(row, nested) for row in RECORDS]))
    found = rung.inspect(file, target=f"{field}.value")
    assert (found["rows"], list(found["columns"])) == (30, ["text"])
    with pytest.raises(rung.RungError, match=f"'{field}.value'"):
        rung.inspect(file, target=field)


def test_a_forms_export_with_a_question_that_nobody_answered(tmp_path):
    def export(records, refused):
        own = [
            row | {"_submission_time": "2024-01-31", "_validation_status": {"label": label}}
            for row, label in zip(
                records, ["Not Approved"] * refused + ["Approved"] * 30, strict=False
            )
        ]
        (file := tmp_path / f"{refused}.json").write_text(json.dumps({"count": 1, "results": own}))
        return file

    model = rung.fit(export(RECORDS, 2), "grade", learner="linear", quiet=True)
    data = model.results["data"]
    assert (data["rows"], list(data["columns"])) == (28, ["size", "age", "colour"])
    new = export(ROWS.drop(columns="age").to_dict("records"), 0)
    assert model.predict(new).tolist() == model.predict(ROWS.assign(age=None)).tolist()
