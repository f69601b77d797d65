"""One model of several targets."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import WORDS, expects, files_in, reviews, table

import rung
from rung.encoders.image_encoders import ImageEncoder

BOTH = {"targets": "grade,band", "learner": "ridge,linear", "quiet": True}
REFER = "grade>=high,band<=1"


def two(rows=400, seed=0):
    """`band` follows the age. Each target is missing in some rows."""
    frame, rng = table(rows, seed), np.random.default_rng(seed)
    frame["band"] = 1 + np.digitize(frame["age"] + rng.normal(0, 3, rows), [40, 50, 60])
    for name in ("grade", "band"):
        frame[name] = frame[name].mask(rng.random(rows) < 0.15)
    return frame


NEW = two(1500, 1)


@pytest.fixture(scope="module")
@expects("together give the label", "Intervals rest on too few")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets") / "run"
    own = {"band": {"rule": "mode"}}
    rung.fit(two(), out=folder, refer=REFER, coverage=0.8, per_target=own, by="colour", **BOTH)
    return folder


def test_each_target_has_its_scale_rule_and_rows(run):
    results, frame = json.loads((run / "run.json").read_text())["targets"], two()
    assert [each["levels"] for each in results.values()] == [WORDS, [1, 2, 3, 4]]
    assert [each["rule"] for each in results.values()] == ["median", "mode"]
    for name, each in results.items():
        assert sum(each["rows"].values()) == len(frame)
        assert each["rows"]["skipped"] == frame[name].isna().sum()
        assert each["test"]["mae"] < 0.35
        assert list(each["data"]["columns"]) == ["size", "age", "colour"]
        assert list(each["by"]) == ["colour"]
    rows = pd.read_csv(run / "predictions.csv").query("split == 'test'")
    assert rows["band_truth"].count() == results["band"]["rows"]["test"]
    assert (rows["band_truth"] - rows["band_prediction"]).abs().mean() == pytest.approx(
        results["band"]["test"]["mae"]
    )
    assert set(pd.read_csv(run / "suspects.csv")["target"]) == {"grade", "band"}
    page = (run / "report.html").read_text()
    assert "Referring grade high or higher, or band 1 or lower" in page
    assert page.count('class="set"') == 2


def test_predictions(run, cli, tmp_path):
    model = rung.load(run)
    NEW[:5].to_csv(tmp_path / "new.csv", index=False)
    found = cli("predict", run, tmp_path / "new.csv", "--explain", "--copy", "age", "--json").json
    shown = pd.DataFrame(found["predictions"])
    assert list(shown)[:4] == ["id", "grade_prediction", "grade_expected", "grade_p_low"]
    assert list(shown)[-7:-1] == [
        "band_doubt",
        "review",
        "refer",
        "grade_reasons",
        "band_reasons",
        "age",
    ]
    assert shown["band_reasons"].str.startswith("age").sum() >= 4
    assert (
        model.predict(NEW[:5]).tolist()
        == shown[["grade_prediction", "band_prediction"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(
        model.predict_proba(NEW[:5])["band"], shown.filter(like="band_p_"), atol=1e-7
    )
    assert (model.targets["band"].predict(NEW[:5]) == shown["band_prediction"]).all()
    assert model.explain(NEW[:2]).shape == (2, 6)
    assert model.drift(NEW.assign(age=99))["targets"]["band"]["now"][-1] == 1
    copy = pickle.loads(pickle.dumps(model))
    pd.testing.assert_frame_equal(copy.predict_table(NEW[:9]), model.predict_table(NEW[:9]))


def test_the_referral_holds_for_the_whole(run):
    model, rows = rung.load(run), NEW.dropna()
    is_case = (rows["grade"] == "high") | (rows["band"] == 1)
    caught = model.predict_table(rows)["refer"][is_case.to_numpy()].mean()
    scored = model.evaluate(NEW)
    assert scored["refer"]["sensitivity"] == pytest.approx(caught)
    assert 0.9 <= caught < 0.99
    assert scored["refer"]["specificity"] > 0.6
    assert scored["targets"]["band"]["rows"] == NEW["band"].count()
    assert 0.5 <= model.with_rule(sensitivity=0.5).evaluate(NEW)["refer"]["sensitivity"] < 0.75
    with pytest.raises(rung.RungError, match="Pass this one to rung fit"):
        model.with_rule(refer="band>=4")


@expects("Intervals rest on too few")
def test_calibrating_suits_each_target_and_the_referral_to_a_new_site(run, cli, tmp_path):
    site = NEW.assign(age=NEW["age"] + 8)
    site[:400].to_csv(tmp_path / "site.csv", index=False)
    assert "== band ==" in cli("calibrate", run, tmp_path / "site.csv", "--out", tmp_path / "m").out
    local = rung.load(tmp_path / "m")
    scored = local.evaluate(site[400:], against=run)
    assert scored["targets"]["band"]["against"]["mae"]["upper"] < -0.2
    assert (
        scored["refer"]["sensitivity"]
        >= 0.9
        > rung.load(run).evaluate(site)["refer"]["sensitivity"]
    )
    other = local.calibrated(site[:400], refer="band>=4")
    assert other.results["referral"]["condition"] == "band 4 or higher"
    assert "All targets" in cli("evaluate", run, tmp_path / "site.csv").out


@expects("Too few cases for --refer", "is undefined")
def test_a_target_with_few_labels_borrows_from_a_like_one(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2500, 40))).add_prefix("x")
    score = frame.sum(axis=1) / 40**0.5
    frame = frame.assign(
        many=np.digitize(score + rng.normal(0, 0.2, 2500), [-1, 0, 1]),
        few=np.digitize(score + rng.normal(0, 0.2, 2500), [-0.5, 0.5]),
        noise=rng.integers(3, size=2500),
    )
    train, test = frame[:1000].assign(few=frame["few"][:100]), frame[1000:]
    shared = {"learner": "ridge", "test_share": 0, "quiet": True}
    together = rung.fit(train, targets="many,few,noise", refer="few>=2", **shared)
    alone = rung.fit(train, "few", drop=["many", "noise"], **shared)
    error = together.evaluate(test)["targets"]["few"]["metrics"]["rps"]
    assert error < 0.7 * alone.evaluate(test)["metrics"]["rps"]
    assert together._parts.predictor.adjustments[2] is None

    together.save(tmp_path / "model")
    outputs = rung.load(tmp_path / "model").export(tmp_path / "m.onnx")["outputs"]
    assert (outputs[:2], outputs[-1]) == (["many_probabilities", "many_grade"], "refer")
    tables = (each.predict_table(test[:50]) for each in (together, rung.load(tmp_path / "m.onnx")))
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


@expects("cache is full")
def test_images_pass_the_encoder_once_which_is_saved_once(photos, vit, tmp_path, monkeypatch):
    calls, original = [], ImageEncoder.with_patches

    def counting(self, pixels):
        calls.append(len(pixels))
        return original(self, pixels)

    files = sorted(photos.rglob("*.png"))
    rows = pd.DataFrame({"file": map(str, files), "grade": [each.parent.name for each in files]})
    rows["dark"] = (rows["grade"] == "low").astype(int)
    settings = {"encoder": vit, "learner": "ridge,patches", "quiet": True}
    with monkeypatch.context() as patch:
        patch.setattr(ImageEncoder, "with_patches", counting)
        patch.setenv("RUNG_CACHE", str(tmp_path / "cache"))
        patch.setenv("RUNG_CACHE_GB", "0")
        model = rung.fit(rows, targets="grade,dark", **settings)
        assert sum(calls) == len(files)
        model.predict_table(files[:3])
        assert sum(calls) == len(files) + 3

    model.save(tmp_path / "model")
    assert (tmp_path / "model/weights.safetensors").read_bytes().count(b'cls_token"') == 1
    rung.load(tmp_path / "model").export(tmp_path / "m.onnx")
    exported, new = rung.load(tmp_path / "m.onnx"), [*files[::6], tmp_path / "absent.png"]
    counts = exported.write_predictions(new, tmp_path / "p.csv", heatmaps=tmp_path / "maps")
    assert (counts["failed"], len(files_in(tmp_path / "maps"))) == (1, 6)
    assert (
        pd.read_csv(tmp_path / "p.csv")["dark_prediction"][:6].tolist()
        == rows["dark"][::6].tolist()
    )
    assert "dark" in model.report(tmp_path / "report.html").read_text()


def test_texts_and_an_order_of_one_target(cli, tmp_path):
    texts = reviews()
    texts["mood"] = texts["stars"].map({1: "grim", 2: "flat", 3: "sunny"})
    texts.to_csv(tmp_path / "t.csv", index=False)
    command = ["fit", tmp_path / "t.csv", "--targets", "stars,mood", "--effort", "quick"]
    command += ["--out", tmp_path / "run"]
    assert "--per-target" in cli(*command).err
    command += ["--per-target", "mood:order=grim,flat,sunny"]
    assert "== mood ==" in cli(*command).out
    assert cli(*command, "--resume", "--json").json["targets"]["mood"]["test"]["mae"] == 0
    assert "Cannot resume" in cli(*command, "--resume", "--refer", "stars>=3").err
    assert rung.load(tmp_path / "run").predict(["it was superb"]).tolist() == [[3, "sunny"]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": "grade"}, "2 to 50 different columns"),
        ({"targets": "grade,bnad"}, "no column 'bnad'"),
        ({"target": "grade"}, "Give one"),
        ({"raters": "size,age"}, "--raters does not work with --targets"),
        ({"use": "size,band"}, "--use names 'band'"),
        ({"refer": "2"}, "each part of --refer names one"),
        ({"refer": "band>=9"}, "not on the scale"),
        ({"per_target": "age:rule=mode"}, "'age', which is no target"),
        ({"per_target": "band:seed=1"}, "all targets share seed"),
    ],
)
@expects("together give the label")
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(rung.RungError, match=message):
        rung.fit(two(80), **BOTH | settings)


def test_what_needs_one_target_is_refused_later_too(run, tmp_path):
    model = rung.load(run)
    with pytest.raises(rung.RungError, match="--target is for a model of one target"):
        model.evaluate(NEW, target="band")
    with pytest.raises(rung.RungError, match="cannot be written alone"):
        model.targets["band"].save(tmp_path / "alone")


@expects("Intervals rest on too few", "promise")
def test_the_whole_referral_is_compared_and_split_into_subgroups(run, cli, tmp_path):
    model = rung.load(run)
    bolder = model.with_rule(refer=REFER, sensitivity=0.6)
    rows = NEW.dropna(subset=["grade", "band"])
    is_case = ((rows["grade"] == "high") | (rows["band"] == 1)).to_numpy()
    ours, theirs = (each.predict_table(rows)["refer"].to_numpy() for each in (bolder, model))
    found = bolder.evaluate(rows, against=model, by="colour")["refer"]
    assert found["missed"] == rows["id"][is_case & theirs & ~ours].tolist() != []
    difference = ours[is_case].mean() - theirs[is_case].mean()
    assert found["against"]["sensitivity"]["difference"] == pytest.approx(difference)
    is_red = (rows["colour"] == "red").to_numpy()
    red = found["by"]["colour"]["red"]["metrics"]["sensitivity"]
    assert red == pytest.approx(ours[is_case & is_red].mean())
    rows.to_csv(file := tmp_path / "new.csv", index=False)
    shown = cli("evaluate", run, file, "--against", run, "--by", "colour").out
    assert "Referral by colour" in shown
    assert "0 referrals changed" in shown
