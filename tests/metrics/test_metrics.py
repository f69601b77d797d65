import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as peer
from support import scored_of, vectors

from rung import RungError, RungWarning, metrics
from rung.data.observations import Observations
from rung.decisions.scored import Decisions, Scored
from rung.evaluation.scores import evaluation
from rung.evaluation.uncertainty import Uncertainty
from rung.metrics.confusion import reduce


def labels(seed, count=5, rows=60):
    rng = np.random.default_rng(seed)
    true = rng.integers(count, size=rows)
    return true, np.clip(true + rng.integers(-2, 3, size=rows), 0, count - 1)


def test_reference_vectors():
    for vector in vectors("metrics"):
        matrix = np.array(vector["confusion"])
        true, predicted = np.divmod(np.repeat(np.arange(matrix.size), matrix.ravel()), len(matrix))
        found = metrics.summary(true, predicted, len(matrix))
        for name in found.keys() & vector.keys():
            assert found[name] == pytest.approx(vector[name], abs=1e-6), name


@pytest.mark.parametrize("seed", range(5))
def test_against_scikit_learn_and_scipy(seed):
    true, predicted = labels(seed)
    errors = [np.abs(predicted - true)[true == level].mean() for level in np.unique(true)]
    expected = {
        "accuracy": peer.accuracy_score(true, predicted),
        "off_by_one": (abs(true - predicted) <= 1).mean(),
        "mae": peer.mean_absolute_error(true, predicted),
        "rmse": peer.root_mean_squared_error(true, predicted),
        "balanced_accuracy": peer.balanced_accuracy_score(true, predicted),
        "amae": np.mean(errors),
        "mmae": max(errors),
        "kendall_tau_b": stats.kendalltau(true, predicted).statistic,
        "qwk": peer.cohen_kappa_score(true, predicted, weights="quadratic"),
    }
    for name, value in expected.items():
        assert getattr(metrics, name)(true, predicted, num_classes=5) == pytest.approx(value), name


def paths(row, column, last):
    if (row, column) == (last, last):
        yield [(row, column)]
    for down, right in ((0, 1), (1, 0), (1, 1)):
        if row + down <= last and column + right <= last:
            yield from ([(row, column), *rest] for rest in paths(row + down, column + right, last))


@pytest.mark.parametrize("seed", range(20))
def test_auoc_against_every_path(seed):
    count = 2 + seed % 4
    true, predicted = labels(seed, count, rows=4 + 3 * seed)
    matrix = metrics.confusion_matrix(true, predicted, count)
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    errors, present = shares * abs(np.subtract(*np.indices(matrix.shape))), len(set(true))
    beta = np.linspace(0, 1, 4001)
    lines = [
        1
        - sum(shares[cell] for cell in path) / (present + errors.sum())
        + beta / present * sum(errors[cell] for cell in path)
        for path in paths(0, 0, count - 1)
    ]
    expected = np.trapezoid(np.min(lines, axis=0), beta)
    assert metrics.auoc(true, predicted, count) == pytest.approx(expected, abs=1e-7)


def test_metrics_use_the_declared_scale():
    assert metrics.amae([0, 4], [4, 0], num_classes=5) == 4


def test_an_undefined_metric_is_nan_with_a_reason():
    with pytest.warns(RungWarning, match="levels are the same"):
        assert np.isnan(metrics.kendall_tau_b([0, 1], [1, 1], 3))
    with pytest.warns(RungWarning, match="no rows"):
        assert np.isnan(list(metrics.summary([], [], 3).values())).all()


@pytest.mark.parametrize("bad", [[0, 3], [0, -1], [0, 0.5], [0, np.nan], ["a", "b"], [0]])
def test_bad_labels_are_refused(bad):
    with pytest.raises(RungError):
        metrics.mae([0, 1], bad, 3)


def test_probability_metrics():
    true, probs = [0, 2], [[0.6, 0.1, 0.3], [0.1, 0.7, 0.2]]
    assert metrics.rps(true, probs) == pytest.approx((0.16 + 0.09 + 0.01 + 0.64) / 2)
    assert metrics.nll(true, probs) == pytest.approx(peer.log_loss(true, probs, labels=[0, 1, 2]))
    assert metrics.ece(true, probs) == pytest.approx((0.4 + 0.7) / 2)
    assert metrics.unimodal_share(probs) == 0.5
    with pytest.raises(RungError, match="not a distribution"):
        metrics.nll(true, [[2, 1, 0], [0, 1, 0]])


def test_imbalance():
    assert metrics.imbalance([5, 5]) == pytest.approx({"ir": 1, "min_max": 1, "entropy": 1})
    expected = {"ir": (3 + 1 / 3) / 2, "min_max": 1 / 3, "entropy": stats.entropy([1, 3], base=2)}
    assert metrics.imbalance([10, 30]) == pytest.approx(expected)


def test_screening_cuts_match_scikit_learn():
    true, predicted = labels(0, rows=300)
    probs = np.random.default_rng(0).dirichlet(np.ones(5), 300) / 2 + np.eye(5)[predicted] / 2
    for k, cut in enumerate(
        evaluation(Scored(Observations.of(true, 5), Decisions(probs, predicted)), "abcde")["cuts"],
        start=1,
    ):
        assert cut["sensitivity"] == pytest.approx(peer.recall_score(true >= k, predicted >= k))
        assert cut["specificity"] == pytest.approx(peer.recall_score(true < k, predicted < k))
        assert cut["auc"] == pytest.approx(peer.roc_auc_score(true >= k, probs[:, k:].sum(1)))


def test_bootstrap_intervals_have_the_width_of_the_independent_units():
    true, predicted = labels(0, rows=400)
    expected = 2 * 1.96 * stats.sem(abs(true - predicted))
    assert np.ptp(
        evaluation(scored_of(true, predicted), "abcde")["intervals"]["mae"]
    ) == pytest.approx(expected, rel=0.15)
    copies = [np.repeat(values, 9) for values in (true, predicted, np.arange(400))]
    grouped = evaluation(scored_of(copies[0], copies[1], groups=copies[2]), "abcde")
    assert np.ptp(grouped["intervals"]["mae"]) == pytest.approx(expected, rel=0.15)


def test_an_interval_holds_its_estimate_when_many_levels_are_rare():
    true = np.r_[np.zeros(200, int), np.arange(1, 30)]
    scored = evaluation(scored_of(true, np.arange(229) % 2, 30), range(30))
    low, high = scored["intervals"]["amae"]
    assert low <= scored["metrics"]["amae"] <= high
    assert low < high


def test_a_perfect_score_on_few_rows_is_not_certain():
    true = np.repeat(np.arange(5), [34, 5, 32, 19, 13])
    scored = evaluation(scored_of(true, true), range(5))
    # The mid-P bound for 13 of 13 is the share whose 13th power is 0.05.
    assert scored["cuts"][-1]["sensitivity_interval"] == pytest.approx(
        [0.05 ** (1 / 13), 1], abs=0.02
    )
    assert all(high - low > 0.01 for low, high in scored["intervals"].values())


def test_intervals_cover_the_truth_on_a_small_uneven_test_set():
    rng, counts = np.random.default_rng(0), np.array([34, 5, 32, 19, 13])
    true, edges = np.repeat(np.arange(5), counts), np.r_[-np.inf, 0.5:4, np.inf]
    matrix = counts[:, None] * np.diff(stats.norm.cdf((edges - np.arange(5)[:, None]) / 0.8))
    names, hits = ["amae", "balanced_accuracy", "mmae"], []
    for _ in range(200):
        predicted = np.digitize(true + rng.normal(0, 0.8, len(true)), edges[1:])
        uncertainty = Uncertainty(scored_of(true, predicted))
        ends = np.array([uncertainty.of_metric(name) for name in names]).T
        truth = [reduce(name, matrix) for name in names]
        hits.append((ends[0] <= truth) & (truth <= ends[1]))
    assert (np.mean(hits, 0) >= 0.92).all()


def test_too_few_groups_get_no_interval_but_a_reason():
    true, predicted = labels(0, rows=100)
    scored = evaluation(scored_of(true, predicted, groups=np.arange(100) % 5), "abcde")
    assert np.isnan([*scored["intervals"].values(), scored["grades"][0]["recall_interval"]]).all()
    assert "5 groups" in scored["intervals_left_out"]["mae"]


def test_minimum_sensitivity_and_gmsec():
    true, predicted = [0, 0, 0, 0, 1, 1, 1, 3, 3], [0, 0, 0, 2, 1, 0, 0, 3, 2]
    assert metrics.minimum_sensitivity(true, predicted, 4) == pytest.approx(1 / 3)
    assert metrics.gmsec(true, predicted, 4) == pytest.approx((3 / 4 * 1 / 2) ** 0.5)
    with pytest.warns(UserWarning, match="the highest level has no rows"):
        assert np.isnan(metrics.gmsec(true, predicted, 5))
