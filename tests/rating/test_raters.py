"""`rung raters`."""

import json

import krippendorff
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from support import WORDS, expects, files_in, plant, real

import rung

NAMES = ["ann", "bo", "cy", "di", "ed", "flo"]


def panel(items=600, seed=0):
    """A column for each rater, with gaps. ann grades high, bo low, and cy is erratic."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(5, size=items)
    shifts, blurs = [0.7, -0.7, 0, 0, 0, 0], [0.4, 0.4, 1.6, 0.4, 0.4, 0.4]
    given = np.round(truth[:, None] + rng.normal(shifts, blurs, (items, 6))).clip(0, 4)
    given[rng.random((items, 6)).argsort(1) < 3] = np.nan
    ids = [f"{item:03d}" for item in rng.permutation(items)]
    return pd.DataFrame(given, columns=NAMES).assign(photo=ids), truth


def long(wide):
    rows = wide.melt("photo", var_name="who", value_name="grade", ignore_index=False)
    return rows.dropna().sort_index(kind="stable")


@pytest.fixture(scope="module")
def found():
    return rung.raters(panel()[0], raters=NAMES, item="photo")


def test_alpha_and_kappa_are_those_of_the_usual_libraries(found):
    wide = panel()[0]
    alpha = krippendorff.alpha(wide[NAMES].to_numpy().T, level_of_measurement="ordinal")
    assert found["alpha"] == pytest.approx(alpha, abs=1e-12)
    assert found["alpha_interval"][0] < alpha < found["alpha_interval"][1]
    assert len(found["pairs"]) == 15
    for pair in found["pairs"]:
        both = wide[pair["raters"]].dropna().to_numpy(int).T
        kappa = cohen_kappa_score(*both, weights="quadratic", labels=range(5))
        assert (pair["kappa"], pair["items"]) == (pytest.approx(kappa), both.shape[1])
        assert pair["interval"][0] < kappa < pair["interval"][1]


def test_it_names_who_grades_high_or_low_and_who_is_erratic(found):
    findings = {each["rater"]: each["findings"] for each in found["raters"] if each["findings"]}
    assert findings == {"ann": ["higher"], "bo": ["lower"], "cy": ["erratic"]}
    assert found["raters"][0]["severity"] == pytest.approx(0.55, abs=0.1)  # The top level caps it.


def test_the_consensus_beats_the_median_and_knows_its_doubt(found):
    (wide, truth), table = panel(), found["consensus"]
    errors = (table["consensus"] - truth).abs()
    assert errors.mean() < 0.7 * (wide[NAMES].median(axis=1) - truth).abs().mean()
    assert table["doubt"].mean() == pytest.approx(errors.mean(), abs=0.04)
    assert list(table)[:7] == ["photo", "consensus", "p_0", "p_1", "p_2", "p_3", "p_4"]
    assert table["photo"].tolist() == wide["photo"].tolist()


def test_both_layouts_give_the_same(found):
    other = rung.raters(long(panel()[0]), "grade", item="photo", rater="who")
    assert other["alpha"] == pytest.approx(found["alpha"])
    pd.testing.assert_frame_equal(other["consensus"], found["consensus"], atol=1e-6)


def test_raters_need_no_names(found):
    other = rung.raters(long(panel()[0]).drop(columns="who"), item="photo")
    assert (other["raters"], other["pairs"]) == ([], [])
    assert other["alpha"] == pytest.approx(found["alpha"])


@expects("look like copies")  # Repeated rows overstate the evidence for that.
def test_groups_widen_the_interval(found):
    copies = pd.concat([panel()[0]] * 4, ignore_index=True)
    plain, grouped = (
        np.ptp(rung.raters(copies, raters=NAMES, group=group)["alpha_interval"])
        for group in (None, "photo")
    )
    assert grouped > 1.6 * plain


def test_the_folder(cli, tmp_path):
    rows = long(panel(60)[0]).replace({"who": {"ann": "<b>=ann"}})
    rows["grade"] = np.array(WORDS)[rows["grade"].astype(int) // 2]
    rows["photo"] = "=" + rows["photo"]
    rows.to_csv(file := tmp_path / "ratings.csv", sep=";", index=False)
    command = ["raters", file, "--item", "photo", "--rater", "who", "--out", tmp_path / "out"]
    printed = cli(*command, "--json").json
    assert printed == json.loads((tmp_path / "out/raters.json").read_text())
    assert (tmp_path / "out/consensus.csv").read_text().startswith("photo,consensus,p_low,")
    assert "\n'=0" in (tmp_path / "out/consensus.csv").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert ("&lt;b&gt;=ann" in page, "<b>=ann" in page) == (True, False)

    own = plant(tmp_path / "out", ["notes.txt"])
    assert "--overwrite" in cli(*command).err
    assert "another opinion" in cli(*command, "--overwrite").out
    assert files_in(tmp_path / "out").items() >= own.items()
    theirs = plant(tmp_path / "theirs", ["consensus.csv"])
    assert cli(*command[:-1], tmp_path / "theirs", "--overwrite").code == 2
    assert files_in(tmp_path / "theirs") == theirs


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Say how the ratings are laid out"),
        ({"raters": "ann"}, "two columns or more"),
        ({"raters": "ann,Ann"}, "twice"),
        ({"rater": "ann"}, "needs --item"),
        ({"item": "photo", "target": "ann"}, "no item has two ratings"),
        ({"raters": "ann,bo", "order": "0,1,2,3"}, "column 'ann': the label '4' is not on"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(rung.RungError, match=message):
        rung.raters(panel(60)[0], **settings)


@expects("share no item", "with no ratings")
def test_teams_that_share_no_item_and_idle_raters_are_named():
    wide = pd.DataFrame({"a": [1, 2, None], "b": [1, 2, None], "c": [None, None, 2]})
    found = rung.raters(wide.assign(d=wide["c"], e=None), raters="e,a,b,c,d")
    assert [each["rater"] for each in found["raters"]] == list("abcd")
    assert "Left out 'e'" in found["warnings"][0]
    assert "2 teams" in found["warnings"][1]


def test_alpha_with_repeated_ratings_in_real_data():
    rows = pd.read_csv(real("raters/anesthesia.csv"))
    counts = pd.crosstab(rows["item"], rows["rating"]).to_numpy()
    alpha = krippendorff.alpha(value_counts=counts, level_of_measurement="ordinal")
    assert rung.raters(rows, item="item", rater="rater")["alpha"] == pytest.approx(alpha)


def test_a_rater_who_repeats_a_rating_gets_no_further_vote():
    generator = np.random.default_rng(0)
    once = pd.DataFrame({"item": np.repeat(range(40), 3), "rater": ["a", "b", "c"] * 40})
    once["grade"] = (once["item"] % 4 + generator.normal(0, 0.6, 120)).round().clip(0, 3)
    repeated = pd.concat([once, *[once[once["rater"] == "a"]] * 3])
    first, second = (
        rung.raters(each, "grade", item="item", rater="rater")["consensus"].filter(like="p_")
        for each in (once, repeated)
    )
    np.testing.assert_allclose(first, second, atol=0.02)


def test_an_item_on_which_careful_raters_split_is_doubtful():
    generator = np.random.default_rng(0)
    ratings = (np.arange(300)[:, None] % 5 + generator.normal(0, 0.4, (300, 7))).round().clip(0, 4)
    ratings[0] = 0, 1, 3, 3, 3, 4, 4
    found = rung.raters(pd.DataFrame(ratings, columns=[*"abcdefg"]), raters=[*"abcdefg"])
    assert found["consensus"]["doubt"][0] > 0.2
