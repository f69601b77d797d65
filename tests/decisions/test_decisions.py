import numpy as np
import pytest
from scipy.special import softmax
from support import scored_of

from rung import RungError, metrics
from rung.decisions.decider import Decider
from rung.decisions.intervals import fit_bar, rows_needed

COUNTS = (40, 5, 30, 15, 10)


def world(rows, seed=0):
    """True probabilities, and labels drawn from them."""
    rng = np.random.default_rng(seed)
    centre = rng.normal(2, 1.2, (rows, 1))
    probs = softmax(-((np.arange(5) - centre) ** 2) / 1.2 + np.log(COUNTS), axis=1)
    return probs, (probs.cumsum(1) < rng.random((rows, 1))).sum(1)


def scored(rows, seed=0):
    probs, true = world(rows, seed)
    return scored_of(true, probs)


def sharpened(probs, power):
    return softmax(power * np.log(probs), axis=1)


def grades(rule, probs, **parts):
    return Decider(rule=rule, counts=COUNTS, **parts).decide(probs).grades


def test_each_rule_is_its_definition():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 500)
    q = p / COUNTS / (p / COUNTS).sum(1, keepdims=True)
    mean, edges = p @ np.arange(5), (0.9, 1.6, 2.1, 2.8)
    assert (grades("mode", p) == p.argmax(1)).all()
    assert (grades("median", p) == (p.cumsum(1) < 0.5).sum(1)).all()
    assert (grades("mean", p) == mean.round()).all()
    assert (grades("balanced-mode", p) == q.argmax(1)).all()
    assert (grades("balanced-median", p) == (q.cumsum(1) < 0.5).sum(1)).all()
    assert (grades("thresholds", p, thresholds=edges) == np.digitize(mean, edges)).all()


def test_costs_make_a_miss_dearer_than_a_false_alarm():
    decider = Decider(rule="cost", counts=(1, 1), costs=((0, 1), (9, 0)))
    assert decider.decide(np.array([[0.95, 0.05], [0.85, 0.15]])).grades.tolist() == [0, 1]
    with pytest.raises(RungError, match="2 rows of 2"):
        decider.changed(costs=((0, 1),)).cost_matrix()


def test_fitted_thresholds_raise_kappa():
    (probs, true), (fresh, truth) = world(3000), world(20000, 1)
    decider = Decider(rule="thresholds", counts=COUNTS).fitted(
        scored_of(true, probs), calibrate=False
    )
    assert metrics.qwk(truth, decider.decide(fresh).grades, 5) > metrics.qwk(
        truth, grades("mean", fresh), 5
    )


def test_class_weights_are_undone_before_any_rule():
    probs, _ = world(200)
    weights = tuple(1 / count for count in COUNTS)
    for rule in ("median", "balanced-median"):
        assert (grades(rule, probs * weights, class_weights=weights) == grades(rule, probs)).all()


@pytest.mark.parametrize("power", [0.3, 1, 5, 40])
def test_calibration_on_80_rows_is_near_the_truth_every_time(power):
    fresh, truth = world(5000, 99)
    slack = 0.22 if power == 40 else 0.12  # Nearly one-hot rows have lost information for good.
    for seed in range(10):
        probs, true = world(80, seed)
        decider = Decider(rule="mode", counts=COUNTS).fitted(
            scored_of(true, sharpened(probs, power)), True
        )
        repaired = decider.probabilities(sharpened(fresh, power))
        assert metrics.nll(truth, repaired) < metrics.nll(truth, fresh) + slack


@pytest.mark.parametrize("rule", ["mode", "median"])
def test_intervals_cover_and_hold_the_prediction(rule):
    fresh, truth = world(4000, 99)
    coverages = []
    for seed in range(30):
        decider = Decider(rule=rule, counts=COUNTS).with_intervals([scored(199, seed)], 0.9, False)
        _, predicted, (lower, upper), *_ = decider.decide(fresh)
        assert ((lower <= predicted) & (predicted <= upper)).all()
        coverages.append(((lower <= truth) & (truth <= upper)).mean())
    assert 0.89 < np.mean(coverages) < 0.915


def test_too_few_rows_give_the_whole_scale():
    assert rows_needed(0.9) == 9
    assert fit_bar(scored(8), 0.9) == 0
    assert fit_bar(scored(9), 0.9) > 0


def test_rounding_noise_does_not_change_the_interval_of_a_row_that_set_the_bar():
    probs, true = world(50)
    decider = Decider(rule="mode", counts=COUNTS).with_intervals(
        [scored_of(true, probs)], 0.8, False
    )
    expected = decider.decide(probs).bounds
    for seed in range(5):
        noisy = probs * (1 + 1e-6 * np.random.default_rng(seed).normal(size=probs.shape))
        np.testing.assert_array_equal(decider.decide(noisy).bounds, expected)


def test_within_one_takes_the_level_most_likely_to_be_that_near():
    probs = np.array([[0.6, 0.1, 0.3, 0, 0], [1, 0, 0, 0, 0], [0.4, 0, 0.05, 0.1, 0.45]])
    assert grades("within-one", probs).tolist() == [1, 0, 3]
