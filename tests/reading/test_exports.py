"""Files as survey tools, annotation tools and statistics packages write them."""

import json
import pickle
import shlex
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from sklearn.linear_model import LogisticRegression
from support import WORDS, case, expects, table

import rung
from rung._settings import DataSettings
from rung.data.loading import read_dataset

USUAL_COUNTS = [13, 12, 13, 8, 14]


def inspect(source, target="y", **settings):
    return rung.inspect(
        case(source) if isinstance(source, str) else source, target=target, **settings
    )


def read(source, target="y", **settings):
    return read_dataset(source, DataSettings.of({"target": target, **settings}))


def said(found):
    return "\n".join(found["notes"] + found["warnings"])


def counts(found):
    return list(zip(found["levels"], found["counts"], strict=True))


def class_labelled(path, codes, names):
    """As the `datasets` library writes it."""
    features = {"x": {"_type": "Value"}, "y": {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    content = pa.table({"x": np.arange(len(codes)) / 7 + codes, "y": codes}, metadata=metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".arrow":
        with pa.ipc.new_stream(path, content.schema) as file:
            file.write(content)
    else:
        pq.write_table(content, path)
    return path


@expects("contradicts the usual", "looks like the data that the model was trained on")
def test_class_labels_are_ordered_by_their_names_and_their_codes_still_work():
    path = case("classlabel-names/data.parquet")
    assert counts(inspect(path, "label")) == [("low", 28), ("medium", 12), ("high", 20)]
    assert counts(inspect(path, "label", order="1,2,0")) == [(1, 28), (2, 12), (0, 20)]
    by_words = rung.fit(path, "label", learner="linear")
    by_codes = rung.fit(pd.read_parquet(path), "label", order="1,2,0", learner="linear")
    assert by_codes.evaluate(path)["confusion"] == by_words.evaluate(path)["confusion"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["seed", "bud", "flower"], [("seed", 10), ("bud", 20), ("flower", 30)]),
        (["1", "10", "2"], [(1, 10), (2, 30), *((n, 0) for n in range(3, 10)), (10, 20)]),
        (["1", "2", "3"], [(0, 10), (1, 20), (2, 30)]),
    ],
)
def test_class_labels_of_no_known_wording(names, expected, tmp_path):
    path = class_labelled(tmp_path / "t.parquet", np.repeat([0, 1, 2], [10, 20, 30]), names)
    order = {"order": range(1, 11)} if "10" in names else {}
    assert counts(inspect(path, **order)) == expected


def test_class_labels_that_only_follow_the_alphabet_are_refused(tmp_path):
    path = class_labelled(tmp_path / "t.parquet", np.arange(30) % 3, ["Bud", "Seed", "flower"])
    with pytest.raises(rung.RungError, match="order of the labels is not known"):
        inspect(path)


@pytest.mark.parametrize(
    "layout",
    ["data/{split}-0000{shard}-of-00002.parquet", "{split}/data-0000{shard}-of-00002.arrow"],
)
@expects("The test set,", "of duplicate")
def test_a_folder_of_shards_is_read_by_its_splits(layout, tmp_path):
    for split, codes in {
        "train": np.arange(30) % 3,
        "dev": np.arange(6) % 3,
        "test": [-1] * 4,
    }.items():
        for shard in range(2):
            path = tmp_path / layout.format(split=split, shard=shard)
            class_labelled(path, np.array(codes), sorted(WORDS))
    found = inspect(tmp_path)
    assert (found["levels"], found["splits"]) == (WORDS, {"train": [20] * 3, "valid": [4] * 3})
    assert "test set" in found["warnings"][0]
    model = rung.fit(tmp_path, "y", learner="linear")
    assert (model.evaluate(tmp_path)["rows"], len(model.predict(tmp_path))) == (12, 80)


@pytest.mark.parametrize(
    ("names", "splits"),
    [(["dev", "eval"], ["train", "valid", "test"]), (["eval", "test"], ["train", "valid", "test"])],
)
def test_splits_named_dev_or_eval(names, splits, tmp_path):
    for size, name in enumerate(["train", *names]):
        table(60 - size, size).to_csv(tmp_path / f"{name}.csv", index=False)
    found = inspect(tmp_path, "grade")["splits"]
    assert [sum(found[each]) for each in splits] == [60, 59, 58]


@expects("The test set,")
def test_a_test_set_of_minus_ones_is_unlabelled():
    folder = case("unlabelled-test-minus-one")
    model = rung.fit(folder / "train.csv", "y", test=folder / "test.csv", learner="linear")
    assert model.levels == [0, 1, 2, 3, 4]
    assert "test.csv, is unlabelled" in model.results["warnings"][0]
    assert model.results["rows"]["test"] == 12


@pytest.mark.parametrize(
    ("file", "label"), [("csv", "5 - Unable to assess"), ("sav", "Cannot choose")]
)
def test_an_answer_off_the_scale_stops_the_reading(file, label):
    with pytest.raises(rung.RungError, match=f"--ignore-label '{label}'"):
        inspect(f"off-scale-last-answer/data.{file}")
    assert label not in inspect(f"off-scale-last-answer/data.{file}", ignore_label=label)["levels"]


def test_a_last_level_that_does_not_fit_its_known_scale_gets_a_warning():
    labels = ["1 - Poor", "2 - Fair", "3 - Good", "4 - Excellent", "5 - Ask my neighbour"]
    frame = pd.DataFrame({"x": np.arange(50) % 5 + 0.5, "y": labels * 10})
    assert "'5 - Ask my neighbour', does not fit" in said(inspect(frame))
    assert "does not fit" not in said(inspect(frame, order=labels))
    assert "does not fit" not in said(inspect(frame[frame["x"] < 4]))


def test_a_last_level_whose_rows_lie_within_the_scale_gets_a_warning():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(400, 8))).add_prefix("x")
    frame["y"] = np.digitize(frame["x0"] + generator.normal(0, 0.7, 400), [-1, 0, 1]) + 1
    assert "look lower" not in said(inspect(frame))
    frame.loc[::10, "y"] = 5
    assert "last level, 5, look lower than those at 4" in said(inspect(frame))


@expects("look lower than")
def test_a_last_level_of_texts_that_lie_within_the_scale_gets_a_warning():
    generator, words = np.random.default_rng(0), np.array(["awful", "dull", "nice", "superb"])
    levels = np.arange(400) % 4
    texts = [f"number {n} was {words[each]}" for n, each in enumerate(levels)]
    labels = np.where(generator.random(400) < 0.15, 4, levels)
    model = rung.fit(pd.DataFrame({"text": texts, "y": labels}), "y", encoder="tfidf")
    assert any("look lower" in each for each in model.results["warnings"])


@expects("No row has the level")
def test_a_declared_level_that_no_row_has_is_kept():
    model = rung.fit(case("unused-end-label/wave1.sav"), "y", learner="linear")
    assert model.levels == ["Very easy", "Easy", "Neither", "Hard", "Very hard"]
    assert model.evaluate(case("unused-end-label/wave2.sav"))["rows"] == 60


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        ({-1: "Away", 0: "Bud", 1: "Leaf", 2: "Fruit", 97: "Other"}, ["Bud", "Leaf", "Fruit"]),
        ({0: "Bud", 1: "Leaf", 2: "Fruit", 3: "Don't know"}, ["Bud", "Leaf", "Fruit"]),
        ({0: "Bud", 1: "Bud", 2: "Fruit"}, [0, 1, 2]),
        ({0: "-", 1: "-", 2: "Fruit"}, [0, 1, 2]),
    ],
)
def test_value_labels_that_are_no_levels_of_their_own(labels, levels, tmp_path):
    frame = pd.DataFrame({"x": np.arange(30) / 7, "y": np.arange(30.0) % 3})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels={"y": labels})
    assert inspect(tmp_path / "t.sav")["levels"] == levels


def test_a_repeated_value_label_changes_nothing():
    same, distinct = (read(case(f"repeated-value-labels/{n}.sav")) for n in ("same", "distinct"))
    assert same.scale.levels == distinct.scale.levels == ("Poor", "Fair", "Good", "Great")
    pd.testing.assert_frame_equal(same.inputs, distinct.inputs)
    for name in ("neg_one", "neg_two"):
        assert "--missing=-9" in said(inspect(f"repeated-value-labels/{name}.dta"))


def test_a_missing_code_in_mid_scale_is_no_level_and_a_nominal_column_is_a_category():
    assert inspect("repeated-value-labels/middle.sav")["levels"] == [
        "Poor",
        "Fair",
        "Good",
        "Great",
    ]
    found = inspect("repeated-value-labels/nominal.sav")["columns"]
    assert found == {"x": "number", "party": "category"}


@pytest.mark.parametrize("name", ["de", "en", "zh", "two_batches"])
def test_row_numbers_with_gaps_are_identifiers(name):
    found = inspect(f"row-number-with-gaps/{name}.csv")
    assert (list(found["columns"]), list(found["left_out"].values())) == (
        ["x", "age"],
        ["identifier"],
    )


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (np.delete(np.arange(1, 66), [3, 9, 20, 21, 50]), "identifier"),
        (np.random.default_rng(0).permutation(70)[:60], "identifier"),
        (np.arange(60) % 12 + 1, "number"),
        (np.arange(1960, 2020), "number"),
    ],
    ids=["gaps", "shuffled", "weeks of each patient", "years"],
)
def test_a_first_column_of_any_name(values, kind):
    found = inspect(pd.DataFrame({"k": values, "x": np.arange(60) / 7, "y": np.arange(60) % 3}))
    assert (found["columns"] | found["left_out"])["k"] == kind


@pytest.mark.parametrize("text", ["inf", "#DIV/0!"])
def test_many_failed_numbers_are_refused_as_a_few_are(text):
    frame = pd.read_csv(case("many-infinities/data.csv"), dtype=str).replace("inf", text)
    with pytest.raises(rung.RungError, match=f"--missing {shlex.quote(text)}"):
        inspect(frame)
    assert inspect(frame, missing=text)["columns"]["a"] == "number"


def test_parquet_says_that_it_lost_the_order_of_numbers(tmp_path):
    frame = pd.DataFrame({"shop": np.arange(30) % 4, "y": np.arange(30) % 3})
    frame.astype({"shop": "category", "y": pd.CategoricalDtype([2, 0, 1], True)}).to_parquet(
        tmp_path / "t"
    )
    found = inspect(tmp_path / "t")
    assert "keeps no order for numbers" in found["warnings"][0]
    assert found["columns"] == {"shop": "category"}
    assert "keeps no order" not in said(inspect(tmp_path / "t", order="2,0,1"))


def test_a_polars_enum_gives_the_order():
    order = ["seed", "bud", "flower"]
    X = pl.DataFrame({"x": np.arange(30) / 7, "soil": ["clay", "sand"] * 15})
    y = pl.Series("y", np.repeat(order, 10), pl.Enum(order))
    assert inspect(X.with_columns(y))["levels"] == order
    assert rung.OrdinalClassifier(learner="forest").fit(X, y).levels_.tolist() == order
    fitted = rung.CornClassifier(LogisticRegression()).fit(X[["x"]], y)
    assert fitted.levels_.tolist() == order
    plain = LogisticRegression().fit(X[["x"]], y)
    assert rung.scorer("mae")(plain, X[["x"]], y.reverse()) == pytest.approx(-4 / 3, abs=0.1)


@pytest.mark.parametrize("encoding", ["euc_jp", "shift_jis"])
def test_an_encoding_that_chardet_cannot_name_is_assumed_again(encoding, tmp_path, monkeypatch):
    frame = table().replace({"colour": {"red": "赤", "green": "緑", "blue": "青"}})
    frame.to_csv(path := tmp_path / "t.csv", index=False, encoding=encoding)
    model = rung.fit(path, "grade", encoding=encoding, learner="linear")
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(frame))


@pytest.mark.parametrize("language", ["es", "ja", "tr", "zh"])
def test_a_clock_in_another_language_is_read(language):
    english, other = (read(case(f"forms-local-am-pm/{each}.csv")) for each in ("en", language))
    pd.testing.assert_frame_equal(english.inputs, other.inputs)


def test_a_column_that_cannot_be_read_stops_only_those_who_ask_for_it():
    frame = pd.read_csv(case("forms-local-am-pm/en.csv"))
    frame["when"] = frame["when"].str.replace("PM", "अपराह्न")
    found = inspect(frame)
    assert found["left_out"] == {"when": "unreadable"}
    assert "is not a usable date" in said(found)
    with pytest.raises(rung.RungError, match="row 1, column 'when'"):
        inspect(frame, use="when,x")
    dotted = frame.assign(when=[f"{n}.250" if n % 2 else f"{n + 10}" for n in range(60)], x=1)
    with pytest.raises(rung.RungError, match="two ways"):
        inspect(dotted)
    assert inspect(dotted, use="age")["columns"] == {"age": "number"}


def test_surveymonkey_with_a_filled_second_header():
    found = inspect("surveymonkey-filled-second-header/data.csv", "How often do you cook?")
    assert (found["levels"][0], found["levels"][-1], found["rows"]) == ("Never", "Always", 60)


@pytest.mark.parametrize(
    ("file", "target", "levels", "inputs"),
    [
        ("surveymonkey", "Do you like tea?", ["Not at all", "Some", "A lot"], ["Size"]),
        ("mturk", "Answer.quality", ["option_1", "option_2", "option_3"], ["x", "age"]),
    ],
)
@expects("looks like the data that the model was trained on", "of duplicate")
def test_a_question_with_one_column_per_option(file, target, levels, inputs):
    path = case(f"one-column-per-option/{file}.csv")
    found = inspect(path, target)
    assert (found["levels"], found["counts"], list(found["columns"])) == (
        levels,
        [28, 12, 20],
        inputs,
    )
    assert rung.fit(path, target, learner="linear").evaluate(path)["rows"] == 60


def test_two_chosen_options_are_refused():
    frame = pd.get_dummies(table(40), columns=["grade"])
    assert inspect(frame, "grade")["levels"] == WORDS
    frame.loc[6, ["grade_low", "grade_high"]] = True
    with pytest.raises(rung.RungError, match="row 7: several options"):
        inspect(frame, "grade")


def test_label_studio(tmp_path):
    found = inspect("label-studio-json/data.json", "tone")
    assert counts(found) == [("Negative", 28), ("Neutral", 12), ("Positive", 20)]
    assert found["columns"] == {"text": "text"}
    tasks = json.loads(case("label-studio-json/data.json").read_text())
    tasks[0]["annotations"][0]["was_cancelled"] = True
    tasks[1]["annotations"] *= 2
    (tmp_path / "t.json").write_text(json.dumps(tasks))
    found = inspect(tmp_path / "t.json", "tone")
    assert (found["counts"], found["skipped"]) == ([29, 12, 19], 1)


@pytest.mark.parametrize("suffix", ["RData", "rds", "ods", "por", "xpt"])
def test_other_formats_give_the_same_table(suffix):
    found, plain = (read(case(f"other-formats/data.{each}")) for each in (suffix, "csv.zip"))
    assert found.counts.tolist() == USUAL_COUNTS
    np.testing.assert_allclose(found.inputs, plain.inputs)
    np.testing.assert_array_equal(found.labels, plain.labels)


def test_r_keeps_its_ordered_factors_dates_and_value_labels():
    found = read(case("r-classes/data.RData"), "stage")
    assert found.scale.levels == ("seed", "bud", "flower", "fruit")
    assert (found.counts.tolist(), found.skipped) == ([10, 10, 9, 0], 1)
    assert found.inputs.iloc[0].tolist() == [0.5, "clay", 19_723, 19_723.75, "poor"]
    assert found.inputs["mark"][2] == ""
    assert read(case("r-classes/data.RData"), "mark").scale.levels == ("Poor", "Good")


def test_an_archive_is_read_as_its_folder(tmp_path):
    zipfile.ZipFile(archive := case("other-formats/images.zip")).extractall(tmp_path / "images")
    found, plain = (
        inspect(each, None, ignore_label="no_label") for each in (archive, tmp_path / "images")
    )
    assert (found["kind"], counts(found)) == ("image", counts(plain))


def test_a_file_within_an_archive_can_be_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("a.csv", table(30).to_csv(index=False))
        archive.writestr("../b.csv", "x,grade\n1,low\n")
    with pytest.raises(rung.RungError, match=r"t\.zip/b\.csv lacks 'id'"):
        inspect(tmp_path / "t.zip", "grade")
    assert inspect(tmp_path / "t.zip/a.csv", "grade")["rows"] == 30
    assert [each.name for each in tmp_path.iterdir()] == ["t.zip"]


def test_an_archive_that_unpacks_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", bytes(2**28 + 1))
    with pytest.raises(rung.RungError, match="unpacks to over 256 MB"):
        inspect(tmp_path / "t.zip")


@pytest.mark.parametrize(
    "content",
    [b"%PDF-1.4\n%\xe2\xe3\n1 0 obj", pickle.dumps(table(9)), np.random.default_rng(0).bytes(9000)],
    ids=["pdf", "pickle", "noise"],
)
def test_another_binary_file_is_called_that(content, tmp_path):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(rung.RungError, match="is a binary file") as refusal:
        inspect(tmp_path / "t")
    assert "--encoding" not in str(refusal.value)


def test_advice_on_a_decimal_mark_leads_to_no_loop():
    with pytest.raises(rung.RungError, match=r"line 9.*correct this one to the form 1234\.5\.$"):
        inspect("decimal-advice-loop/data.csv")
    with pytest.raises(rung.RungError, match="leave out that flag"):
        inspect("decimal-advice-loop/data.csv", decimal=",")


@expects("looks like the data that the model was trained on")
def test_either_of_two_columns_with_one_name_can_be_the_target():
    path = case("repeated-target-name/data.csv")
    with pytest.raises(rung.RungError, match=r"'Rate us' and 'Rate us\.1'.*--drop 'Rate us\.1'"):
        inspect(path, "Rate us")
    frame = pd.read_csv(path)
    for settings, name in (
        ({"target": "Rate us", "drop": "Rate us.1"}, "Rate us"),
        ({"target": "Rate us.0"}, "Rate us"),
        ({"target": "Rate us.1"}, "Rate us.1"),
    ):
        assert read(path, **settings).labels.tolist() == frame[name].tolist()
    model = rung.fit(path, "Rate us", drop="Rate us.1", learner="linear")
    assert len(model.predict(path)) == model.evaluate(path)["rows"] == 60


@pytest.mark.parametrize("rows", [12, 300])
@expects("should get a person's review", "values that training did not see")
def test_a_total_under_a_column_of_the_model_is_not_graded(rows, tmp_path):
    frame = table(300)[["colour", "size", "age", "grade"]]
    model, new = rung.fit(frame, "grade", learner="linear"), frame[:rows].drop(columns="grade")

    def graded(*last):
        (tmp_path / "t.csv").write_text(new.to_csv(index=False) + ",".join(map(str, last)))
        return len(model.predict(tmp_path / "t.csv"))

    assert graded("Total", new["size"].sum(), new["age"].sum()) == rows
    assert graded("Total", 0.5, 52) == rows + 1
