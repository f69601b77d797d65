"""Ratings as they are kept, numbers off the scale, and the measures of agreement."""

import numpy as np
import pandas as pd
import pytest
from support import case, expects, picture, save

import rung

NONE = np.nan
# Gwet's `cac.raw4raters`, and the table of Shrout and Fleiss (1979), with a row for each rater.
GWET = [
    [1, 2, 3, 3, 2, 1, 4, 1, 2, NONE, NONE, NONE],
    [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, NONE, NONE],
    [NONE, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, 3],
    [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, NONE],
]
SHROUT = [[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]]


def wide(by_rater):
    return pd.DataFrame(np.transpose(by_rater)).add_prefix("r")


def test_the_coefficients_are_the_published_ones():
    found = rung.raters(wide(GWET), raters="r0,r1,r2,r3")["agreement"]
    expected = {"exact": 0.81818, "within_one": 0.95455, "ac2": 0.914, "fleiss_kappa": 0.76117}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)
    named = rung.raters(wide(SHROUT), raters="r0,r1,r2,r3")
    unnamed = rung.raters(
        wide(SHROUT).melt(ignore_index=False).reset_index(), "value", item="index"
    )
    assert named["agreement"]["icc"] == pytest.approx(0.2898, abs=1e-4)
    assert unnamed["agreement"]["icc"] == pytest.approx(0.1657, abs=1e-4)


def test_the_intervals_are_near_those_of_irrcac_and_psych():
    found = rung.raters(
        case("repeated-judge-runs/ratings.csv"), raters="expert1,expert2,judge_run1"
    )
    for name, value, interval in (
        ("ac2", 0.74947, [0.68716, 0.81178]),
        ("fleiss_kappa", 0.38625, [0.28788, 0.48461]),
        ("icc", 0.7355416, [0.6446659, 0.8112383]),
    ):
        assert found["agreement"][name] == pytest.approx(value, abs=1e-5)
        assert found["agreement"][f"{name}_interval"] == pytest.approx(interval, abs=0.01)


def test_a_low_alpha_of_ratings_that_are_nearly_all_alike_is_explained(cli):
    text = cli("raters", case("alpha-on-lopsided-ratings/ratings.csv"), "--raters", "a,b").out
    assert "the same in 89% of the pairs" in text
    assert "since 94% of all ratings are 5" in text


def test_three_items_give_no_verdict(cli, tmp_path):
    wide([[1, 2, 3], [1, 2, 3], [2, 3, 3]]).to_csv(tmp_path / "few.csv", index=False)
    text = cli("raters", tmp_path / "few.csv", "--raters", "r0,r1,r2").out
    assert "Too few items" in text
    assert "usually called" not in text
    assert "stands out" not in text
    flags = "--raters", "judge,human", "--text", "answer", "--effort", "quick"
    text = cli("fit", case("judge-rates-all/answers.csv"), *flags, "--out", tmp_path / "run").out
    assert "too few items with several ratings" in text
    assert "equally well" not in text


def both_layouts(name):
    """The case's table and flags with a column for each rater, and with a row for each rating."""
    rows = pd.read_csv(case(f"{name}/ratings.csv"))
    long = rows.melt(var_name="who", value_name="score", ignore_index=False).reset_index()
    return [
        (rows, {"raters": list(rows)}),
        (long, {"item": "index", "rater": "who", "target": "score"}),
    ]


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize("command", [rung.raters, rung.inspect])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stray-judge-score", "'judge_b' alone gives 10.*--ignore-label 5 --ignore-label 10"),
        ("raters-on-two-scales", "'judge' rates from 0 to 1, and 'human' rates from 1 to 5"),
    ],
)
def test_numbers_off_the_scale_stop_it(layout, command, name, message):
    rows, settings = both_layouts(name)[layout]
    with pytest.raises(rung.RungError, match=message):
        command(rows.assign(x=np.arange(len(rows)) % 7 / 2), **settings)


@pytest.mark.parametrize("factor", [2, 20])
def test_a_longer_scale_stops_it_unless_the_order_is_given(factor):
    human = np.arange(60) % 5 + 1
    rows = pd.DataFrame({"human": human, "judge": factor * human - np.arange(60) % 2})
    with pytest.raises(rung.RungError, match="'human' rates from 1 to 5"):
        rung.score(rows, "human", "judge")
    with expects("is undefined", "No row has"):
        assert rung.score(rows, "human", "judge", order=range(1, 101))["rows"] == 60


@pytest.mark.parametrize("layout", [0, 1])
def test_a_code_for_failure_is_named(layout):
    rows, settings = both_layouts("judge-failure-as-zero")[layout]
    with pytest.warns(rung.RungWarning, match="'judge' gives 0 to 6 items.*--ignore-label 0"):
        rung.raters(rows, **settings)
    with expects("Skipped"):
        found = rung.raters(rows, ignore_label=0, **settings)
    assert found["alpha"] == pytest.approx(0.76, abs=0.005)


def test_a_judge_that_counts_from_zero_is_named():
    human = np.arange(60) % 5 + 1
    with pytest.warns(rung.RungWarning, match="If one of them counts from 0"):
        rung.raters(pd.DataFrame({"human": human, "judge": human - 1}), raters="human,judge")


@expects("does not tell them apart", "was trained on")
def test_an_item_may_be_named_by_two_columns(tmp_path):
    file = case("item-of-two-columns/ratings.csv")
    settings = {"rater": "rater", "target": "score"}
    with pytest.warns(rung.RungWarning, match="pass --item prompt,system"):
        rung.raters(file, item="prompt", **settings)
    found = rung.raters(file, item=["prompt", "system"], **settings)
    assert (found["items"], round(found["alpha"], 2)) == (36, 0.91)
    assert found["consensus"].iloc[0].tolist()[:2] == ["1", "A"]
    model = rung.fit(file, item="prompt,system", learner="ridge", quiet=True, **settings)
    assert model.evaluate(file)["raters"]["items"] == 36
    assert len(model.predict(pd.read_csv(file)[["prompt", "system"]])) == 108


def test_each_file_may_be_a_rater(cli):
    folder = case("one-file-per-judge/judges")
    for data in ([folder], sorted(folder.iterdir())):
        found = cli("raters", *data, "--item", "c3", "--target", "c4", "--json").json
        assert [each["rater"] for each in found["raters"]] == ["a", "b"]
        assert found["alpha"] == pytest.approx(0.705, abs=0.001)
    assert "give --item" in cli("raters", folder, "--target", "c4").err


@expects("Skipped")
def test_a_rejected_rating_is_left_out_but_not_a_rejected_item():
    rows = pd.DataFrame({"paper": np.arange(60) // 3, "who": [*"abc"] * 20})
    rows["score"] = rows["paper"] % 4 + (rows.index % 7 == 0)
    for is_rejected, count in ((rows.index % 6 == 0, 50), (rows["paper"] < 5, 60)):
        marked = rows.assign(status=np.where(is_rejected, "Rejected", "done"))
        assert rung.raters(marked, "score", item="paper", rater="who")["ratings"] == count


def test_doubtful_items_show_their_text_and_picture(cli, tmp_path):
    rows = pd.DataFrame({"id": np.arange(60) // 3, "who": [*"abc"] * 20})
    rows["score"] = rows["id"] % 4 + (rows.index % 7 == 0)
    rows["answer"] = "<b>An answer with the number " + rows["id"].astype(str)
    rows["comment"] = "What the rater thought in row " + rows.index.astype(str)
    rows["photo"] = rows["id"].astype(str) + ".png"
    for item in range(1, 20):  # The first is missing.
        save(picture(item % 4, item), tmp_path / f"{item}.png")
    rows.to_csv(tmp_path / "ratings.csv", index=False)
    command = (
        "raters",
        tmp_path / "ratings.csv",
        "--item",
        "id",
        "--rater",
        "who",
        "--target",
        "score",
    )
    for each in cli(*command, "--json").json["doubtful"]:
        assert each["texts"] == {"answer": f"<b>An answer with the number {each['item']}"}
    assert "<b>An answer with" in cli(*command, "--out", tmp_path / "shown").out
    page = (tmp_path / "shown/report.html").read_text()
    assert page.count("data:image/jpeg") == 19
    assert page.count("&lt;b&gt;An answer") == 20
    assert "What the rater thought" in cli(*command, "--text", "comment").out
    cli(*command, "--no-examples", "--out", tmp_path / "hidden")
    assert all("An answer" not in each.read_text() for each in (tmp_path / "hidden").iterdir())


def people_and_judge(seed=0):
    """A row for each rating. cy nearly always gives 3."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(5, size=(200, 1))
    rows = pd.DataFrame(rng.normal(truth, 0.5, (200, 4)).round().clip(0, 4))
    rows.columns = ["ann", "bo", "cy", "judge"]
    rows = rows.assign(
        cy=np.where(rng.random(200) < 0.9, 3, 2), x=truth + rng.normal(0, 1, (200, 1))
    )
    return rows.reset_index().melt(["index", "x"], var_name="annotator", value_name="score")


@pytest.mark.parametrize("rater", [None, "annotator"])
@expects("do not follow the others'")
def test_an_export_of_people_may_lie_beside_a_judges_file(tmp_path, rater):
    rows = people_and_judge()
    is_judge = rows["annotator"] == "judge"
    rows[~is_judge].to_csv(tmp_path / "people.csv", index=False)
    rows[is_judge][["index", "score"]].to_json(
        tmp_path / "judge.jsonl", orient="records", lines=True
    )
    found = rung.raters(tmp_path, "score", item="index", rater=rater)
    assert [each["rater"] for each in found["raters"]] == ["judge", "ann", "bo", "cy"]
    without = rung.raters(rows[rows["annotator"] != "cy"], "score", item="index", rater="annotator")
    assert found["independent"]["alpha"] == pytest.approx(without["alpha"])
    assert found["independent"]["agreement"]["icc"] == pytest.approx(without["agreement"]["icc"])


def test_a_model_is_not_set_beside_a_rater_who_gives_one_level():
    settings = {"item": "index", "rater": "annotator", "learner": "linear", "quiet": True}
    with pytest.warns(rung.RungWarning, match="The ratings of 'cy' are nearly all alike"):
        model = rung.fit(people_and_judge(), "score", **settings)
    found = model.evaluate(people_and_judge(1))["raters"]
    assert (found["left_out"], found["finding"]) == (["cy"], "worse")


def test_fractions_of_one_rater_stop_it():
    rows = pd.DataFrame({"human": np.arange(60) % 5 + 1, "judge": 1 + np.arange(60) % 10 * 4 / 9})
    with pytest.raises(rung.RungError, match="'judge' gives fractions"):
        rung.raters(rows, raters="human,judge")


def test_a_split_vote_goes_to_the_usual_level_and_a_constant_judge_is_named():
    rows = pd.DataFrame({"ann": [4] * 16 + [5] * 84, "judge": [4] * 3 + [5] * 97})
    assert set(rung.raters(rows, raters="ann,judge")["consensus"]["consensus"][3:]) == {5}
    with pytest.warns(rung.RungWarning, match="Every rating of 'judge' is the same"):
        rung.raters(rows.assign(judge=5), raters="ann,judge")


def long_ratings(items=60, raters="abc", seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame([(q, "x", r) for q in range(items) for r in raters])
    frame.columns = ["question", "system", "rater"]
    noise = rng.integers(-1, 2, len(frame))
    return frame.assign(score=(frame["question"] % 5 + noise).clip(0, 4))


def of_files(folder, **frames):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    files = [folder / f"{name}.csv" for name in frames]
    return rung.raters(files, "score", item="question,system", rater="rater")


def test_a_later_export_that_holds_the_earlier_one_counts_once(tmp_path):
    later = long_ratings()
    found = of_files(tmp_path, monday=later[:120], tuesday=later)
    alone = of_files(tmp_path, tuesday=later)
    assert (found["ratings"], found["alpha"]) == (180, alone["alpha"])
    pd.testing.assert_frame_equal(found["consensus"], alone["consensus"])


def test_repeats_do_not_earn_a_better_verdict(cli, tmp_path):
    once = long_ratings(raters="ab")
    once.loc[:30:2, "score"] = 2
    pd.concat([once, *[once[once["rater"] == "a"]] * 8]).to_csv(tmp_path / "r.csv", index=False)
    flags = ["--item", "question", "--rater", "rater", "--target", "score"]
    text = " ".join(cli("raters", tmp_path / "r.csv", *flags).out.split())
    alpha = rung.raters(once, "score", item="question", rater="rater")["alpha"]
    assert f"Without the 480 ratings that a rater gave an item again, alpha is {alpha:.2f}" in text
    assert "Go by this alpha" in text
    assert "called reliable" not in text


def test_items_match_across_files_or_the_file_is_named(tmp_path):
    people, judge = long_ratings(), long_ratings(raters="j", seed=1).drop(columns="rater")
    as_floats = judge.astype({"question": float})
    assert of_files(tmp_path, people=people, judge=as_floats)["items"] == 60
    judge.loc[:19, "system"] = "x-v1"
    with pytest.warns(rung.RungWarning, match="20 of its items, such as '0, x"):
        of_files(tmp_path, people=people, judge=judge)


def test_messages_name_the_file_at_fault_and_its_own_columns(tmp_path):
    people, judge = long_ratings(), long_ratings(raters="j", seed=1).drop(columns="rater")
    with pytest.raises(rung.RungError, match=r"Choose from: question, system, rating\.$"):
        of_files(tmp_path, people=people, judge=judge.rename(columns={"score": "rating"}))
    people["score"] += 1
    judge["score"] = (judge["score"] + 1).mask(judge.index < 4, -1)
    with pytest.warns(rung.RungWarning) as caught:
        of_files(tmp_path, people=people, judge=judge)
    assert any("judge.csv, column 'score': '-1'" in str(each.message) for each in caught)


def test_every_pair_is_shown_and_each_vote_has_its_rater(cli, tmp_path):
    frame = long_ratings(raters="abcdefghijkl")
    frame.to_csv(tmp_path / "r.csv", index=False)
    flags = ["--item", "question", "--rater", "rater", "--target", "score"]
    text = cli("raters", tmp_path / "r.csv", *flags, "--out", tmp_path / "panel").out
    found = rung.raters(frame, "score", item="question", rater="rater")
    kappas = [f"{each['kappa']:.2f}" for each in found["pairs"] if "a" in each["raters"]]
    assert " ".join(["1. a", *kappas]) in " ".join(text.split())
    page = (tmp_path / "panel/report.html").read_text()
    assert all(" and ".join(each["raters"]) in page for each in found["pairs"])
    first = found["doubtful"][0]
    given = frame[frame["question"] == int(first["item"])].set_index("rater")["score"]
    assert dict(zip(first["raters"], first["ratings"], strict=True)) == given.to_dict()


def test_ten_shared_items_give_a_pair_its_interval_in_a_large_panel():
    frame = long_ratings(items=600, raters="ab")
    for number in range(20):
        some = frame[(frame["rater"] == "a") & (frame["question"] // 10 == number)]
        frame = pd.concat([frame, some.assign(rater=f"guest {number}")])
    pairs = rung.raters(frame, "score", item="question", rater="rater")["pairs"]
    assert [bool(each["interval"]) for each in pairs if each["items"] == 10] == [True] * 40
