"""Each loss against the reference values, a naive version and its limiting cases."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from support import vectors

import rung
from rung.methods import create, functional

K = 6
LEVELS = np.arange(K)


def test_reference_vectors():
    for vector in vectors("methods"):
        head = create(vector["method"], 3, vector["num_classes"], **vector["options"])
        outputs = torch.tensor(vector["outputs"], dtype=torch.float64)
        loss = head.loss(outputs, torch.tensor(vector["target"]))
        assert loss.item() == pytest.approx(vector["loss"], abs=1e-7), vector["method"]
        np.testing.assert_allclose(head.probs(outputs), vector["probs"], atol=1e-7)


def moments(z):
    p = special.softmax(z)
    return p @ LEVELS, p @ (LEVELS - p @ LEVELS) ** 2


def entropy(z, y):
    return -special.log_softmax(z)[y]


def tasks(z, y, count):
    return sum(-np.log(special.expit(z[j] if y > j else -z[j])) for j in range(count))


def one_peak(z):
    s = np.logaddexp(0, z)
    return np.array([min(s[: i + 1].sum(), s[i:].sum()) for i in LEVELS])


def accumulated(z, distances, alpha=1):
    sums = [special.softmax(z)[distances <= each].sum() for each in distances]
    return -special.softmax(-alpha * distances) @ np.log(sums)


def scaled(values):
    return values / values.sum()


def geometric(y, alpha=0.1):
    return np.where(
        y == LEVELS, 1 - alpha, alpha * scaled((y != LEVELS) * alpha ** abs(LEVELS - y))
    )


def triangular(y):
    """The ends' shares at six levels, as dlordinal 2.7 has them."""
    label = {0: 0.0278179, K - 1: 0.0145440}.get(y, 0.05) * (abs(LEVELS - y) == 1)
    return label + (1 - label.sum()) * (y == LEVELS)


BETA = [(1, 10), (7, 20), (15, 20), (20, 15), (20, 7), (10, 1)]  # The authors' values for K = 6.
NAIVE = {
    "sord": lambda z, y: special.softmax(-abs(LEVELS - y)) @ entropy(z, LEVELS),
    "slace": lambda z, y: accumulated(z, abs(LEVELS - y)),
    "cdw-ce": lambda z, y: -np.log(1 - special.softmax(z)) @ (LEVELS - y) ** 2,
    "beta": lambda z, y: (
        np.diff(stats.beta(*BETA[y]).cdf(np.arange(K + 1) / K)) @ entropy(z, LEVELS)
    ),
    "triangular": lambda z, y: triangular(y) @ entropy(z, LEVELS),
    "poisson": lambda z, y: scaled(stats.poisson.pmf(LEVELS, y + 0.5)) @ entropy(z, LEVELS),
    "geometric": lambda z, y: geometric(y) @ entropy(z, LEVELS),
    "ecoc": lambda z, y: ((special.expit(z) - (y > LEVELS[:-1])) ** 2).sum(),
    "ce": entropy,
    "exp-mse": lambda z, y: (moments(z)[0] - y) ** 2 + 0.05 * moments(z)[1],
    "mean-variance": lambda z, y: entropy(z, y) + (moments(z)[0] - y) ** 2 / 4 + moments(z)[1] / 2,
    "binomial": lambda z, y: stats.binom.pmf(LEVELS, K - 1, (y + 0.5) / K) @ entropy(z, LEVELS),
    "lp": lambda z, y: special.softmax(-(abs(LEVELS - y) ** 1.3)) @ entropy(z, LEVELS),
    "unimodal-net": lambda z, y: entropy(one_peak(z), y),
    "oe": lambda z, y: tasks(z, y, K - 1),
    "coral": lambda z, y: tasks(z, y, K - 1),
    "corn": lambda z, y: tasks(z, y, min(y + 1, K - 1)),
    "emd": lambda z, y: ((special.softmax(z).cumsum() - (y <= LEVELS)) ** 2).sum(),
    "cost-sensitive": lambda z, y: entropy(z, y) + special.softmax(z) @ (LEVELS - y) ** 2,
    "regression": lambda z, y: (z[0] - y) ** 2,
}


def sample(name, **options):
    torch.manual_seed(1)
    head = create(name, 3, K, **options).double()
    return head, head(2 * torch.randn(24, 3).double()).detach(), torch.arange(24) % K


@pytest.mark.parametrize("name", NAIVE)
def test_heads_and_plain_functions_match_a_naive_version(name):
    head, outputs, target = sample(name)
    expected = [NAIVE[name](z, y) for z, y in zip(outputs.numpy(), target.tolist(), strict=True)]
    close = {"atol": 1e-6 if name in ("beta", "triangular") else 1e-9}
    np.testing.assert_allclose(head.loss(outputs, target, reduction="none"), expected, **close)
    plain = getattr(functional, name.replace("-", "_") + "_loss")
    extra = {"num_classes": K} if name == "regression" else {}
    np.testing.assert_allclose(plain(outputs, target, reduction="none", **extra), expected, **close)


COUNTS = np.array([50, 3, 20, 8, 1, 12])
LARGEST = np.array([25, 16, 9, 9, 16, 25])


def rows_between(y):
    """From all of level y to the middle of each level."""
    return np.array([COUNTS[min(i, y) : max(i, y) + 1].sum() - COUNTS[i] / 2 for i in LEVELS])


@pytest.mark.parametrize(
    ("name", "options", "naive"),
    [
        (
            "exp-mse",
            {"normalize": True, "lam": 0},
            lambda z, y: (moments(z)[0] - y) ** 2 * LARGEST.mean() / LARGEST[y],
        ),
        (
            "slace",
            {"counts": COUNTS.tolist(), "alpha": 2},
            lambda z, y: accumulated(z, np.log(rows_between(y)), 2),
        ),
        (
            "sord",
            {"alpha": 0.5, "power": 2},
            lambda z, y: special.softmax(-((LEVELS - y) ** 2) / 2) @ entropy(z, LEVELS),
        ),
        (
            "cdw-ce",
            {"power": 5},
            lambda z, y: -np.log1p(-special.softmax(z)) @ abs(LEVELS - y) ** 5,
        ),
        ("geometric", {"alpha": 0.3}, lambda z, y: geometric(y, 0.3) @ entropy(z, LEVELS)),
        ("triangular", {"alpha": 0}, entropy),
        *((name, {"eta": 0}, entropy) for name in ("beta", "triangular", "poisson", "geometric")),
    ],
)
def test_options_change_the_formula(name, options, naive):
    head, outputs, target = sample(name, **options)
    expected = np.mean([naive(z, y) for z, y in zip(outputs.numpy(), target.tolist(), strict=True)])
    plain = getattr(functional, name.replace("-", "_") + "_loss")
    assert head.loss(outputs, target).item() == pytest.approx(expected)
    assert plain(outputs, target, **options).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("binomial-head", lambda z: stats.binom.pmf(LEVELS, K - 1, special.expit(z))),
        ("poisson-head", lambda z: stats.poisson.pmf(LEVELS, np.logaddexp(0, z))),
        ("gaussian-head", lambda z: stats.norm.pdf(LEVELS, z[0], np.logaddexp(0, z[1]))),
    ],
)
def test_distribution_heads_follow_their_law(name, law):
    torch.manual_seed(0)
    is_gaussian, features = name == "gaussian-head", torch.randn(12, 3).double()
    head = (
        create(name, 3, K, **({"lam": 0.2} if is_gaussian else {})).double().requires_grad_(False)
    )
    if not is_gaussian:
        head.log_temperature.fill_(np.log(0.5))
    scores, target = head.linear(features).numpy(), np.arange(12) % K
    expected = np.array([scaled(law(z) ** (1 if is_gaussian else 2)) for z in scores])
    np.testing.assert_allclose(head.probs(head(features)), expected)
    penalty = 0.2 * np.logaddexp(0, scores[:, 1]) ** 2 if is_gaussian else 0
    losses = head.loss(head(features), torch.tensor(target), reduction="none")
    np.testing.assert_allclose(losses, penalty - np.log(expected[np.arange(12), target]))
    far = head.probs(head(1e3 * features))
    assert rung.metrics.unimodal_share(far) == 1


def test_stick_breaking_is_corn_with_the_signs_turned():
    _, outputs, target = sample("corn")
    breaks = np.column_stack([special.expit(-outputs.numpy()), np.ones(24)])
    left = np.column_stack([np.ones(24), (1 - breaks[:, :-1]).cumprod(1)])
    losses = functional.corn_loss(outputs, target, reduction="none")
    np.testing.assert_allclose(losses, -np.log((breaks * left)[np.arange(24), target]))


def test_one_certain_mistake_leaves_the_other_rows_of_cdw_ce_as_they_were():
    head, outputs, target = sample("cdw-ce")
    before = head.loss(outputs, target, reduction="none")
    outputs[0, (target[0] + 1) % K] = 50
    torch.testing.assert_close(head.loss(outputs, target, reduction="none")[1:], before[1:])


@pytest.mark.parametrize("name", ["slace", "cdw-ce"])
def test_a_certain_mistake_is_still_pulled_back(name):
    outputs = torch.tensor([[0.0, 0, 0, 500]], requires_grad=True)
    create(name, 1, 4).loss(outputs, torch.tensor([0])).backward()
    assert outputs.grad[0, 0] < -0.5 < 0.5 < outputs.grad[0, 3]


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_r)],
)
def test_clm_is_the_likelihood_of_its_link(link, law):
    head, outputs, target = sample("clm", link=link)
    above = np.column_stack([np.ones(24), law.cdf(outputs), np.zeros(24)])
    expected = -np.diff(above)
    np.testing.assert_allclose(head.probs(outputs), expected, atol=1e-12)
    likelihood = (-head.loss(outputs, target, reduction="none")).exp()
    np.testing.assert_allclose(likelihood, expected[np.arange(24), target], atol=1e-10)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("score", [-1e3, -20.0, -6.0, 6.0, 20.0, 1e3])
def test_clm_pulls_a_far_score_back(link, score):
    value = torch.tensor(score, requires_grad=True)
    outputs = value - torch.tensor([[-1.5, -0.5, 0.5, 1.5]])
    functional.clm_loss(outputs, torch.tensor([2]), link=link).backward()
    assert 0.5 < value.grad * np.sign(score) < 1e4


def test_exp_mse_at_lam_one_is_the_expected_squared_error():
    head, outputs, target = sample("exp-mse", lam=1)
    squares = (torch.arange(K) - target[:, None]) ** 2
    expected = (outputs.softmax(1) * squares).sum(1).mean()
    torch.testing.assert_close(head.loss(outputs, target), expected)


def test_kappa_of_certain_predictions_is_one_minus_qwk():
    target, predicted = torch.tensor([0, 1, 2, 3, 3, 1]), torch.tensor([0, 2, 2, 3, 1, 1])
    loss = functional.kappa_loss(100 * torch.eye(4)[predicted], target)
    assert loss.item() == pytest.approx(1 - rung.metrics.qwk(target, predicted, 4), abs=1e-6)


@pytest.mark.parametrize("level", range(5))
def test_kappa_learns_from_a_batch_of_one_class(level):
    outputs = torch.zeros(3, 5, requires_grad=True)
    optimizer = torch.optim.Adam([outputs], lr=0.2)
    for _ in range(100):
        optimizer.zero_grad()
        functional.kappa_loss(outputs, torch.full((3,), level)).backward()
        optimizer.step()
    assert outputs.argmax(1).tolist() == [level] * 3


@pytest.mark.parametrize(
    "name", ["binomial", "lp", "sord", "beta", "triangular", "poisson", "geometric"]
)
@pytest.mark.parametrize("classes", [3, 12, 100])
def test_soft_labels_peak_on_the_label_whatever_the_class_weights(name, classes):
    outputs = torch.zeros(classes, classes, dtype=torch.float64, requires_grad=True)
    weights = torch.logspace(-2, 2, classes)
    create(name, 1, classes).loss(outputs, torch.arange(classes), class_weight=weights).backward()
    assert outputs.grad.argmin(1).tolist() == list(range(classes))


@pytest.mark.parametrize("name", ["coral", "clm"])
@pytest.mark.parametrize("seed", range(10))
def test_thresholds_are_ordered_for_any_parameters(name, seed):
    torch.manual_seed(seed)
    head = create(name, 3, 2 + 3 * seed)
    for parameter in head.parameters():
        parameter.data = 10 * torch.randn_like(parameter)
    assert (head(torch.randn(50, 3)).diff(dim=1) <= 0).all()


@pytest.mark.parametrize("seed", range(10))
def test_corn_is_rank_consistent_and_unimodal_net_has_one_peak(seed):
    torch.manual_seed(seed)
    outputs = (1 + seed) * torch.randn(200, 2 + 3 * seed, dtype=torch.float64)
    above = 1 - functional.corn_probs(outputs).cumsum(1)[:, :-1]
    torch.testing.assert_close(above, outputs.sigmoid().cumprod(1))
    assert rung.metrics.unimodal_share(create("unimodal-net", 1, 2 + 3 * seed).probs(outputs)) == 1


def test_the_median_of_oe_counts_the_yeses():
    head, outputs, _ = sample("oe")
    assert head.predict(outputs).tolist() == (outputs > 0).sum(1).tolist()


@pytest.mark.parametrize("name", ["coral", "corn", "oe", "clm"])
def test_heads_start_at_the_class_frequencies(name):
    head = create(name, 3, 4)
    head.start_from(torch.tensor([7000, 0, 2000, 1000]))
    np.testing.assert_allclose(
        head.probs(head(torch.zeros(3))).detach(), [0.7, 0, 0.2, 0.1], atol=1e-3
    )


def test_regression_fits_its_spread():
    head = create("regression", 1, 9)
    head.finish(torch.tensor([[2.0], [6.0]]), torch.tensor([4, 4]))
    assert head.probs(torch.tensor([4.0]))[4].item() == pytest.approx(2 * stats.norm.cdf(0.25) - 1)
