"""A model in use: by subgroup, against another, handing over, and per case."""

import numpy as np
import pandas as pd
import pytest
from support import WORDS, assert_exports, expects, table

import rung

NEW = table(600, seed=1)


def fit(data=None, **settings):
    return rung.fit(
        table(500) if data is None else data, "grade", learner="linear", quiet=True, **settings
    )


@pytest.fixture(scope="module")
def model():
    return fit(noisy(table(1500)))


def noisy(frame):
    return frame.assign(
        size=frame["size"] + np.random.default_rng(len(frame)).normal(0, 0.4, len(frame))
    )


def sites(rows=900, harsh=0.0):
    rng = np.random.default_rng(0)
    truth, site = (
        rng.integers(1, 4, rows),
        np.resize(["Oslo", "oslo ", "Bern", "Rome"], rows).astype(object),
    )
    site[:5], site[5:8] = "Vaduz", ""
    errors = rng.choice([-1, 0, 0, 0, 1], rows) + (site == "Rome") * (rng.random(rows) < harsh)
    return pd.DataFrame(
        {
            "truth": truth,
            "guess": (truth + errors).clip(0, 4),
            "site": site,
            "age": rng.integers(20, 80, rows),
        }
    )


def test_a_subgroup_that_differs_is_named_and_a_small_one_is_not_judged(cli, tmp_path):
    frame = sites(harsh=0.5)
    frame.to_csv(tmp_path / "s.csv", index=False)
    arguments = (
        "score",
        tmp_path / "s.csv",
        "--truth",
        "truth",
        "--predicted",
        "guess",
        "--order=0,1,2,3,4",
        "--by",
        "SITE",
    )
    found = cli(*arguments, "--json").json["by"]["site"]
    assert list(found) == ["Bern", "Oslo", "Rome", "Vaduz", "(missing)"]
    rome = frame[frame["site"] == "Rome"]
    assert found["Rome"]["rows"] == len(rome)
    assert found["Rome"]["metrics"]["bias"] == pytest.approx((rome["guess"] - rome["truth"]).mean())
    low, high = found["Rome"]["intervals"]["bias"]
    assert 0.2 < low < found["Rome"]["metrics"]["bias"] < high < 0.7
    assert "graded higher" in found["Rome"]["findings"]
    assert [name for name, each in found.items() if each["too_small"]] == ["Vaduz", "(missing)"]
    assert "Too few to judge: Vaduz, (missing)." in cli(*arguments).out


def test_like_subgroups_are_not_named_nor_are_rows_repeated_within_groups():
    frame = sites(240).assign(patient=range(240))
    repeated = pd.concat([frame] * 30)
    found = rung.score(
        repeated, "truth", "guess", by=["site", "age"], group="patient", order=range(5)
    )["by"]
    assert not any(each["findings"] for column in found.values() for each in column.values())
    ungrouped = rung.score(repeated, "truth", "guess", by=["site", "age"], order=range(5))["by"]
    assert any(each["findings"] for column in ungrouped.values() for each in column.values())


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("n", ["under 25", "25 to under 50", "50 to under 75", "75 and over"]),
        ("n:10,90", ["under 10", "10 to under 90", "90 and over"]),
        ("few", ["1", "2", "10"]),
        ("dozen:each", [str(each) for each in range(12)]),
        ("day", ["2024-01", "2024-02", "2024-03", "2024-04"]),
    ],
)
def test_numbers_and_dates_are_banded(by, names):
    n = np.arange(100)
    days = (pd.Timestamp("2024-01-01") + pd.to_timedelta(n, "D")).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        {
            "t": n % 3,
            "n": n * 37 % 100,
            "few": np.resize([10, 2, 1], 100),
            "dozen": n % 12,
            "day": days,
        }
    )
    (found,) = rung.score(frame, "t", "t", by=by)["by"].values()
    assert list(found) == names
    assert sum(each["rows"] for each in found.values()) == 100


def test_many_values_are_capped_and_bad_bands_are_refused():
    frame = sites().assign(clinic=lambda each: "c" + (each.index % 300).astype(str))
    found = rung.score(frame, "truth", "guess", by="clinic", order=range(5))["by"]["clinic"]
    assert len(found) == 50
    assert found["(all others)"]["rows"] == 900 - 49 * 3
    for by, message in (
        ("age:old", "where each band starts"),
        ("site:3", "no numbers"),
        ("x", "no column"),
    ):
        with pytest.raises(rung.RungError, match=message):
            rung.score(frame, "truth", "guess", by=by, order=range(5))


@pytest.mark.pictures
def test_fit_and_evaluate_score_by_a_column_that_is_no_input(tmp_path):
    def with_camera(frame):
        camera = np.resize(["old", "new"], len(frame))
        return frame.assign(camera=camera, size=frame["size"] + (camera == "old"))

    fitted = fit(with_camera(table(1200)), drop="camera", by="camera", refer="high", out=tmp_path)
    for found in (fitted.results["by"], fitted.evaluate(with_camera(NEW), by="camera")["by"]):
        assert "graded higher" in found["camera"]["old"]["findings"]
        assert found["camera"]["new"]["metrics"]["bias"] < -0.1
        assert "sensitivity" in found["camera"]["new"]["intervals"]
    page = (tmp_path / "report.html").read_text()
    assert all(
        each in page for each in ("By camera", "<h3>Subgroups", "ROC curve", "beyond chance: new")
    )
    assert "Learning curves" not in page
    assert rung.report.figures.learning_curves(tmp_path).axes
    metrics = fitted.results["test"]
    opening = (
        f"{metrics['accuracy']:.0%} exactly and {metrics['off_by_one']:.0%} within one level. It"
    )
    assert opening in page.split('class="answer">')[-1].split("</p>")[0]


@expects("of duplicate")
def test_against_gives_paired_differences_and_the_rows_that_changed(cli, tmp_path):
    new, old = fit(refer="high"), fit(drop="age", refer="high")
    old.save(tmp_path / "old")
    found = new.evaluate(NEW, against=tmp_path / "old")
    for name in ("mae", "qwk", "rps"):
        each = found["against"][name]
        assert each["difference"] == pytest.approx(
            found["metrics"][name] - old.evaluate(NEW)["metrics"][name]
        )
        assert each["lower"] < each["difference"] < each["upper"]
    assert found["against"]["mae"]["upper"] < 0
    assert found["comparison"]["finding"] == "better"
    assert old.evaluate(NEW, against=new)["comparison"]["finding"] == "worse"
    ours, theirs = (each.predict_table(NEW)[["prediction", "refer"]] for each in (new, old))
    assert sorted(each["id"] for each in found["changed"]) == list(
        NEW["id"][(ours != theirs).any(axis=1)]
    )

    NEW.to_csv(tmp_path / "new.csv", index=False)
    same = cli("evaluate", tmp_path / "old", tmp_path / "new.csv", "--against", tmp_path / "old")
    assert "do not show either model to be better. 0 of 600 grades changed" in same.out
    with pytest.raises(rung.RungError, match="different scales"):
        new.evaluate(NEW, against=fit(order=WORDS[::-1]))


def test_doubt_is_the_expected_error_and_follows_the_older_columns(model):
    found = model.with_rule(refer="high").predict_table(NEW[:50], explain=True, copy="colour")
    assert list(found)[-6:] == ["review", "refer", "reasons", "doubt", "colour", "error"]
    gaps = np.abs(np.arange(3) - found["prediction"].map(WORDS.index).to_numpy()[:, None])
    np.testing.assert_allclose(found["doubt"], (found.filter(like="p_") * gaps).sum(axis=1))


@pytest.mark.parametrize("rule", [None, "mode", "balanced-median"])
def test_hand_over_takes_about_its_share_whatever_the_neighbours(model, rule, tmp_path, recwarn):
    rows, handing = noisy(NEW), model.with_rule(hand_over=0.3).with_rule(rule)
    handing.export(tmp_path / "m.onnx")
    found = rung.load(tmp_path / "m.onnx").predict_table(rows)
    is_taken = found["review"].str.contains("in doubt")
    assert is_taken.mean() == pytest.approx(0.3, abs=0.06)
    assert found["doubt"][is_taken].min() > found["doubt"][~is_taken].max()
    assert handing.predict_table(rows[is_taken.to_numpy()])["review"].str.contains("in doubt").all()
    scored = handing.evaluate(rows)
    errors = (found["prediction"].map(WORDS.index) - rows["grade"].map(WORDS.index)).abs()
    assert scored["hand_over"]["remaining_mae"] == pytest.approx(errors[~is_taken].mean())
    assert scored["hand_over"]["remaining_mae"] < 0.75 * scored["metrics"]["mae"]
    assert not any("another source" in str(each.message) for each in recwarn)
    assert "hand_over" not in handing.with_rule(hand_over=0).evaluate(rows)


def test_hand_over_is_set_by_fit_and_kept_by_calibrate():
    fitted = fit(noisy(table(1500)), hand_over=0.2)
    assert fitted.results["evaluation"]["hand_over"]["share"] == pytest.approx(0.2, abs=0.07)
    assert fitted.calibrated(NEW).results["after"]["hand_over"]["share"] == pytest.approx(
        0.2, abs=0.02
    )
    with pytest.raises(rung.RungError, match="not set for these costs"):
        fitted.with_rule(costs="0,1,2;1,0,1;9,5,0")


def test_the_low_end_is_referred(model, tmp_path):
    rows, low = noisy(NEW), model.with_rule(refer="<=low")
    found, scored = low.predict_table(rows), low.evaluate(rows, prevalence=0.02)["refer"]
    is_case, refer = rows["grade"] == "low", found["refer"]
    assert scored["at_most"] == "low"
    assert scored["sensitivity"] == pytest.approx(refer[is_case].mean())
    assert scored["sensitivity"] >= 0.88
    assert scored["specificity"] > 0.7
    assert (scored["ppv"], scored["npv"]) == pytest.approx(
        (is_case[refer].mean(), 1 - is_case[~refer].mean())
    )
    caught, needless = 0.02 * scored["sensitivity"], 0.98 * (1 - scored["specificity"])
    assert scored["at_prevalence"]["ppv"] == pytest.approx(caught / (caught + needless))
    curve = scored["roc"]
    assert np.trapezoid(curve["sensitivity"], 1 - np.array(curve["specificity"])) == pytest.approx(
        scored["auc"], abs=0.005
    )
    assert model.with_rule(refer="<medium").predict_table(rows)["refer"].equals(refer)
    assert_exports(low, rows, tmp_path)
    for condition, message in (
        ("<=high", "every row"),
        ("<low", "no row"),
        ("<=x", "not on the scale"),
    ):
        with pytest.raises(rung.RungError, match=message):
            model.with_rule(refer=condition)


def test_a_level_that_looks_like_a_condition_is_a_level():
    names = {"low": "none", "medium": "<=50K", "high": ">50K"}
    frame = table(500).assign(grade=lambda each: each["grade"].map(names))
    fitted = fit(frame, order=list(names.values()), refer="<=50K")
    assert fitted.results["referral"]["at_least"] == "<=50K"


def test_columns_are_copied_as_written(model, cli, tmp_path):
    model.save(tmp_path / "m")
    rows = NEW[:3].assign(code=["007", "=1+1", ""], prediction="mine", p_value="0.123456789012")
    rows.to_csv(tmp_path / "new.csv", index=False)
    assert (
        cli(
            "predict",
            tmp_path / "m",
            tmp_path / "new.csv",
            "--copy",
            "all",
            "--out",
            tmp_path / "o.csv",
        ).code
        == 0
    )
    found = pd.read_csv(tmp_path / "o.csv", dtype=str, keep_default_na=False)
    assert list(found)[-8:-1] == [
        "size",
        "age",
        "colour",
        "grade",
        "code",
        "input_prediction",
        "p_value",
    ]
    assert found["code"].tolist() == ["007", "'=1+1", ""]
    assert set(found["p_value"]) == {"0.123456789012"}
    with pytest.raises(rung.RungError, match="--copy"):
        model.predict_table(rows, copy="cdoe")


def patients(rows, seed):
    return noisy(table(rows, seed)).assign(patient=np.arange(rows) // 4)


@pytest.mark.parametrize(("refer", "pool"), [("high", "max"), ("<=low", "min")])
@expects("Intervals rest on too few")
def test_promises_are_set_and_scored_per_case(refer, pool):
    settings = {"refer": refer, "sensitivity": 0.8, "coverage": 0.8}
    by_case, by_row = (
        fit(patients(4000, 0), **settings, **{role: "patient"}) for role in ("per", "group")
    )
    assert "patient" not in by_case.results["data"]["columns"]
    assert by_case.results["evaluation"]["rows"] == by_case.results["rows"]["test"] / 4
    new = patients(6000, 1)
    scored, wasteful = by_case.evaluate(new), by_row.evaluate(new, per="patient")
    levels = new["grade"].map(WORDS.index).groupby(new["patient"]).agg(pool)
    assert [each["rows"] for each in scored["grades"]] == np.bincount(levels, minlength=3).tolist()
    assert 0.79 < scored["refer"]["sensitivity"] < wasteful["refer"]["sensitivity"] - 0.04
    assert scored["metrics"]["coverage"] > 0.75
    assert by_case.calibrated(new[:800]).results["after"]["rows"] == 200


def test_a_case_names_the_row_that_decided_it(model):
    rows = patients(40, 2)
    found, each = model.predict_table(rows, per="patient", copy="size"), model.predict_table(rows)
    best = each["expected"].groupby(rows["patient"]).idxmax()
    assert found["decided_by"].tolist() == rows["id"][best].tolist()
    assert found["size"].tolist() == rows["size"][best].tolist()


def test_a_column_gives_the_test_folds(tmp_path):
    frame = table(300).assign(fold=np.repeat(["a", "b", "c"], 100))
    frame.loc[frame["fold"] == "c", "size"] *= -1
    fitted = fit(frame, test_folds="fold", by="fold", out=tmp_path)
    assert "fold" not in fitted.results["data"]["columns"]
    alone = fit(frame[:200].drop(columns="fold"), test=frame[200:]).results["test"]["mae"]
    assert fitted.results["by"]["fold"]["c"]["metrics"]["mae"] == pytest.approx(alone)
    assert fit(test_folds="3").settings["test_folds"] == 3
    for data, message in (
        (frame.assign(fold="a"), "2 to 50 folds"),
        (frame.assign(fold=["", *frame["fold"][1:]]), "is empty"),
    ):
        with pytest.raises(rung.RungError, match=message):
            fit(data, test_folds="fold")


@expects("do not refer the same levels", "varies within a case")
def test_what_was_set_per_case_is_not_quietly_used_otherwise(model):
    by_case, new = fit(patients(800, 0), per="patient", refer="high"), patients(400, 1)
    assert by_case.results["baseline"]["level"] == "high"  # Of the rows it is medium.
    with pytest.raises(rung.RungError, match="by its highest row"):
        by_case.with_rule(refer="<=low")
    with pytest.warns(rung.RungWarning, match="add --per patient"):
        model.evaluate(new, against=by_case)
    with pytest.warns(rung.RungWarning, match="'colour' varies within a case"):
        assert list(by_case.evaluate(new, by="colour,age")["by"]) == ["colour", "age"]
    assert by_case.drift(pd.concat([new[:12]] * 50))["shifted"] == []
    with pytest.raises(rung.RungError, match="Rung keeps to that split"):
        fit(table().assign(part=["train", "test"] * 120), test_folds="part")
