"""What the consensus promises, on random panels and on those that are hard for it."""

import numpy as np
import pandas as pd
import pytest
from support import case

import rung

pytestmark = pytest.mark.filterwarnings("ignore::rung.RungWarning")


def random_panel(seed, raters=(2, 3, 3, 4, 6), items=(12, 40, 150), shift=0.0):
    """A column for each rater, each item's true level, and the number of levels."""
    rng = np.random.default_rng(seed)
    levels, count, size = (int(rng.choice(each)) for each in ((3, 4, 5, 7), raters, items))
    truth = rng.choice(levels, size, p=rng.dirichlet(np.full(levels, rng.choice([0.5, 2, 5]))))
    shifts = rng.normal(0, shift, count)
    errors = rng.normal(shifts - np.median(shifts), rng.uniform(0.3, 0.9, count), (size, count))
    ratings = pd.DataFrame((truth[:, None] + errors).round().clip(0, levels - 1))
    return ratings.add_prefix("r"), truth, levels


def analysed(ratings, levels):
    return rung.raters(ratings, raters=list(ratings), order=range(levels))


def of_case(name, raters, file="ratings.csv", **settings):
    rows = pd.read_csv(case(f"{name}/{file}"))
    return rung.raters(rows, raters=raters, **settings), rows


def findings(found):
    return {each["rater"]: each["findings"] for each in found["raters"] if each["findings"]}


def test_random_panels_keep_unanimous_votes_beat_the_median_and_know_their_doubt():
    results = []
    for seed in range(40):
        ratings, truth, levels = random_panel(seed, shift=0.5 * (seed % 2))
        found = analysed(ratings, levels)
        table = found["consensus"]
        is_unanimous = ratings.nunique(axis=1) == 1
        assert (table["consensus"] == ratings["r0"])[is_unanimous].all(), seed
        assert found["copies"] == [], seed
        own, median = (
            (each - truth).abs() for each in (table["consensus"], ratings.median(axis=1))
        )
        assert own.sum() <= 1.15 * median.sum() + 4, seed
        results.append(table.assign(error=own, median=median))
    items = pd.concat(results)
    assert items["error"].mean() < 0.9 * items["median"].mean()
    by_doubt = items.groupby(pd.qcut(items["doubt"], 4))[["doubt", "error"]].mean()
    np.testing.assert_allclose(by_doubt["doubt"], by_doubt["error"], atol=0.07)


def test_doubt_allows_for_items_between_levels():
    rng = np.random.default_rng(0)
    places = rng.uniform(-0.5, 4.5, 1500)
    ratings = pd.DataFrame((places[:, None] + rng.normal(0, 0.45, (1500, 5))).round().clip(0, 4))
    table = analysed(ratings.add_prefix("r"), 5)["consensus"]
    error = (table["consensus"] - places.round()).abs().mean()
    assert table["doubt"].mean() == pytest.approx(error, rel=0.25)


def test_a_unanimous_vote_falls_if_others_show_its_raters_to_be_too_high():
    rng = np.random.default_rng(0)
    errors = rng.normal([0, 0, 0, 1, 1], 0.3, (200, 5))
    ratings = pd.DataFrame((np.arange(200)[:, None] % 4 + errors).round().clip(0, 4))
    ratings.iloc[0] = np.nan, np.nan, np.nan, 3, 3
    assert analysed(ratings.add_prefix("r"), 5)["consensus"]["consensus"][0] == 2


@pytest.mark.parametrize("kind", ["constant", "guessing", "copies"])
def test_further_raters_who_add_nothing_change_almost_nothing(kind):
    changed = []
    for seed in range(12):
        ratings, _, levels = random_panel(seed, raters=(2, 3, 4), items=(80, 150))
        guesses = np.random.default_rng(seed).integers(levels, size=(2, len(ratings)))
        further = {"constant": [1, 1], "guessing": guesses, "copies": [ratings["r0"]] * 2}[kind]
        before = analysed(ratings, levels)
        after = analysed(ratings.assign(x=further[0], y=further[1]), levels)
        changed.append((before["consensus"]["consensus"] != after["consensus"]["consensus"]).mean())
        if kind == "copies":
            assert after["copies"] == [["r0", "x", "y"]], seed
        else:
            assert findings(after).items() >= {"x": ["uninformative"]}.items(), seed
    assert np.mean(changed) < 0.01


@pytest.mark.parametrize("names", ["xyz", ["gpt run 1", "gpt run 2", "gpt run 3"]])
def test_runs_that_differ_a_little_count_once(names):
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=200)
    judge = truth + rng.normal(0, 1.1, 200)
    seen = np.c_[rng.normal(truth, 0.4, (2, 200)).T, rng.normal(judge, 0.15, (3, 200)).T]
    ratings = pd.DataFrame(seen.round().clip(0, 4), columns=["ann", "bo", *names])
    found = analysed(ratings, 5)
    assert found["copies"] == [list(names)]
    assert (found["consensus"]["consensus"] == truth).mean() > 0.8
    # With one other rater, only their names can show it.
    assert bool(analysed(ratings.drop(columns="bo"), 5)["copies"]) == (names != "xyz")


@pytest.mark.parametrize("humans", [1, 3])
def test_raters_who_meet_only_in_twos_are_given_the_same_noise(humans):
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=150)
    ratings = pd.DataFrame({"judge": rng.normal(truth, 1).round().clip(0, 4)})
    for human in range(humans):
        ratings[f"h{human}"] = np.where(ratings.index % humans == human, truth, np.nan)
    found = analysed(ratings, 5)
    assert len({each["noise"] for each in found["raters"]}) == 1
    assert all(each["is_noise_shared"] for each in found["raters"])
    swapped = ratings.assign(judge=truth)
    swapped.iloc[:, 1:] = ratings.iloc[:, 1:].mul(0).add(ratings["judge"], axis=0)
    pd.testing.assert_frame_equal(analysed(swapped, 5)["consensus"], found["consensus"], atol=0.005)


def test_a_ring_of_three_tells_who_is_noisy():
    rng = np.random.default_rng(0)
    seen = rng.normal(rng.integers(5, size=(450, 1)), [0.3, 0.3, 1.2]).round().clip(0, 4)
    seen[np.arange(450), np.arange(450) % 3] = np.nan
    assert findings(analysed(pd.DataFrame(seen, columns=[*"abc"]), 5)) == {"c": ["erratic"]}


def test_those_who_tick_the_middle_count_for_nothing():
    found, rows = of_case("consensus-middle-tickers", "a,b,c,s1,s2")
    assert (found["consensus"]["consensus"] == rows["truth"]).sum() >= 98
    assert findings(found) == {"s1": ["uninformative"], "s2": ["uninformative"]}


def test_three_runs_of_a_judge_do_not_outvote_two_experts():
    found, rows = of_case("repeated-judge-runs", "expert1,expert2,judge_run1,judge_run2,judge_run3")
    assert (found["consensus"]["consensus"] == rows["truth"]).sum() == 72
    assert "'judge_run1', 'judge_run2', 'judge_run3' look like copies" in found["warnings"][0]
    assert not findings(found).keys() & {"expert1", "expert2"}


def test_a_judge_beside_one_human_is_not_trusted_alone(cli):
    found, rows = of_case("judge-rates-all", "judge,human", "answers.csv")
    assert found["consensus"]["doubt"][rows["human"].isna()].mean() > 0.3
    assert findings(found) == {"judge": ["higher"], "human": ["lower"]}
    done = cli("raters", case("judge-rates-all/answers.csv"), "--raters", "judge,human")
    assert "cannot tell who is the noisy one" in done.out


@pytest.mark.parametrize("order", [None, "1,2,3,4,5"])
def test_a_panel_that_gives_one_level_has_no_doubt(order):
    found, _ = of_case("unanimous-but-doubtful", "a,b,c,d,e", order=order)
    assert set(found["consensus"]["consensus"]) == {4}
    assert found["doubtful"][0]["item"] == 8
    assert found["doubtful"][0]["doubt"] < 0.1
    assert max(each["noise"] for each in found["raters"]) < 0.2
    for file, raters, level in (("unanimous", "a,b,c", 4), ("one_dissent", "a,b,c,d,e", 5)):
        found, _ = of_case("consensus-against-all-votes", raters, f"{file}.csv", order="1,2,3,4,5")
        assert set(found["consensus"]["consensus"]) == {level}


def test_items_that_do_not_differ_get_a_warning():
    found = rung.raters(case("consensus-collapses/ratings.csv"), item="item", rater="worker")
    assert "does not tell them apart" in found["warnings"][-1]


def test_a_hundred_levels_beat_the_median():
    rng = np.random.default_rng(0)
    truth = rng.integers(100, size=80)
    ratings = pd.DataFrame(rng.normal(truth[:, None], [3, 4, 12]).round().clip(0, 99))
    table = analysed(ratings.add_prefix("r"), 100)["consensus"]
    assert (table["consensus"] - truth).abs().mean() < (ratings.median(axis=1) - truth).abs().mean()
