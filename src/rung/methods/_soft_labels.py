"""Losses against soft labels. Each is a table (K, K) whose row y is the label of level y."""

import math
from collections.abc import Sequence
from typing import Unpack

import torch
from torch import Tensor

from rung.methods._batch import Batch, Weighting, weights_of

_SIMPSON_STEPS = 32


def soft_label_loss(batch: Batch, labels: Tensor) -> Tensor:
    # Weights scale whole rows, so they never move a soft label's peak.
    return batch.reduce(-labels.index_select(0, batch.target) * batch.outputs.log_softmax(1))


def binomial_loss(
    outputs: Tensor, target: Tensor, *, eta: float = 1.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """Cross-entropy against a binomial soft label.

        loss = -sum_i q_i log p_i, q = Binomial(K - 1, (y + 1/2) / K)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.binomial_loss(outputs, target)

    Reference:
        Liu et al. 2020, Unimodal regularized neuron stick-breaking for ordinal classification.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, binomial_labels(batch.levels(), eta))


def binomial_labels(levels: Tensor, eta: float) -> Tensor:
    count = len(levels)
    log_choose = -torch.lgamma(levels + 1) - torch.lgamma(count - levels)
    scores = log_choose + levels * ((levels[:, None] + 0.5) / count).logit()
    return _mixed(scores.softmax(1), eta)


def lp_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    p: float = 1.3,
    eta: float = 1.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy against a soft label that falls with a power of the distance.

        loss = -sum_i q_i log softmax(outputs)_i, q = softmax(-|i - y|^p)

    Args:
        outputs: Logits of shape (..., K).
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        p: The exponent of the distance.
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.lp_loss(outputs, target)

    Reference:
        Vargas et al. 2023, Exponential loss regularisation for encouraging ordinal constraint to
        shotgun stocks quality assessment.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, lp_labels(batch.levels(), p, eta))


def lp_labels(levels: Tensor, p: float, eta: float) -> Tensor:
    return _mixed(sord_labels(levels, 1.0, p), eta)


def sord_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    alpha: float = 1.0,
    power: float = 1.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy against soft ordinal labels (SORD).

        loss = -sum_i q_i log p_i, q = softmax(-alpha * |i - y|^power)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        alpha: How sharp the label is, above 0.
        power: The exponent of the distance.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.sord_loss(outputs, target)

    Reference:
        Diaz and Marathe 2019, Soft labels for ordinal regression.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, sord_labels(batch.levels(), alpha, power))


def sord_labels(levels: Tensor, alpha: float, power: float) -> Tensor:
    return (-alpha * _distances(levels).pow(power)).softmax(1)


def beta_loss(
    outputs: Tensor, target: Tensor, *, eta: float = 1.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """Cross-entropy against a beta soft label.

        loss = -sum_i q_i log p_i, q_i = the mass of Beta(a, b) from i / K to (i + 1) / K

    a and b, rounded up, put the mean in the middle of level y's stretch, and one standard deviation
    at its edges.

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.beta_loss(outputs, target)

    Reference:
        Vargas, Gutierrez and Hervas-Martinez 2022, Unimodal regularisation based on beta
        distribution for deep ordinal regression.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, beta_labels(batch.levels(), eta))


def beta_labels(levels: Tensor, eta: float) -> Tensor:
    count = len(levels)
    # In half levels and whole numbers, so that rounding up is exact.
    below = 2 * levels.long() + 1
    a = -(-(below * below.flip(0) - 1) * below // (2 * count))[:, None, None]
    steps = torch.arange(_SIMPSON_STEPS + 1, dtype=levels.dtype, device=levels.device)
    points = (levels[:, None] + steps / _SIMPSON_STEPS) / count
    log_density = torch.xlogy(a - 1, points) + torch.xlogy(a.flip(0) - 1, points.flip(0, 1))
    simpson = torch.where(steps % _SIMPSON_STEPS == 0, 1.0, 2 + 2 * (steps % 2))
    return _mixed((log_density + simpson.log()).logsumexp(2).softmax(1), eta)


def triangular_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    alpha: float = 0.05,
    eta: float = 1.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy against a soft label that reaches the neighbouring levels only.

        loss = -sum_i q_i log p_i, q = (alpha, 1 - 2 alpha, alpha) around y

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        alpha: Each neighbour's share, from 0 to 0.2. An end level gives its one neighbour less, by
            the paper's formula.
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.triangular_loss(outputs, target)

    Reference:
        Vargas et al. 2023, Soft labelling based on triangular distributions for ordinal
        classification.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, triangular_labels(batch.levels(), alpha, eta))


def triangular_labels(levels: Tensor, alpha: float, eta: float) -> Tensor:
    count, distances = len(levels), _distances(levels)
    overlap = (1 - 2 * alpha) * (math.sqrt(2 * alpha) - 2 * alpha)
    first, last = (
        (math.sqrt(1 + 4 * overlap * factor) - 1) ** 2 / 4 for factor in (1, (1 - 1 / count) ** 2)
    )
    shares = torch.full_like(levels, alpha).masked_fill(levels == 0, first)
    neighbours = shares.masked_fill(levels == count - 1, last)[:, None] * (distances == 1)
    return _mixed(neighbours + (1 - neighbours.sum(1)).diag(), eta)


def poisson_loss(
    outputs: Tensor, target: Tensor, *, eta: float = 1.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """Cross-entropy against a Poisson soft label.

        loss = -sum_i q_i log p_i, q = Poisson(y + 1/2), cut off at K - 1 and scaled to add up to 1

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.poisson_loss(outputs, target)

    Reference:
        Liu et al. 2020, Unimodal regularized neuron stick-breaking for ordinal classification.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, poisson_labels(batch.levels(), eta))


def poisson_labels(levels: Tensor, eta: float) -> Tensor:
    scores = levels * (levels[:, None] + 0.5).log() - torch.lgamma(levels + 1)
    return _mixed(scores.softmax(1), eta)


def geometric_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    alpha: float = 0.1,
    eta: float = 1.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy against a geometric soft label.

        loss = -sum_i q_i log p_i, q_y = 1 - alpha, and the others in proportion to alpha^|i - y|

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        alpha: The share of the other levels, above 0 and at most 0.5.
        eta: The soft label's share of q, from 0 to 1. The rest is on y.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.geometric_loss(outputs, target)

    Reference:
        Haas and Huellermeier 2023, Rectifying bias in ordinal observational data using unimodal
        label smoothing.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, geometric_labels(batch.levels(), alpha, eta))


def geometric_labels(levels: Tensor, alpha: float, eta: float) -> Tensor:
    distances = _distances(levels)
    others = (distances * math.log(alpha)).masked_fill(distances == 0, -math.inf).softmax(1)
    return _mixed(others, alpha * eta)


def slace_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    alpha: float = 1.0,
    counts: Tensor | Sequence[float] | None = None,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Soft labels accumulating cross-entropy (SLACE).

        loss = -sum_i q_i log(the sum of p_j where d_j <= d_i), q = softmax(-alpha * d)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        alpha: How sharp the label is, above 0.
        counts: Shape (K,): the training rows per level. With them, d_i is the logarithm of the rows
            from level y to the middle of level i, as in the paper. Without, it is |i - y|.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.slace_loss(outputs, target)

    Reference:
        Nachmani et al. 2025, SLACE: a monotone and balance-sensitive loss function for ordinal
        regression.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return accumulating_loss(batch, *slace_labels(batch.levels(), alpha, counts))


def slace_labels(
    levels: Tensor, alpha: float, counts: Tensor | Sequence[float] | None
) -> tuple[Tensor, Tensor]:
    """For each true level: all levels, nearest first, and their soft label in that order."""
    distances = _distances(levels)
    if counts is not None:
        rows = weights_of(counts, len(levels), levels, "counts").clamp(min=0.5)
        middles = rows.cumsum(0) - rows / 2
        distances = ((middles - middles[:, None]).abs() + rows[:, None] / 2).log()
    distances, order = distances.sort(dim=1, stable=True)
    # Equally near levels accumulate together, so the last of them takes the weight of all.
    last = torch.searchsorted(distances, distances, right=True) - 1
    return order, torch.zeros_like(distances).scatter_add(1, last, (-alpha * distances).softmax(1))


def accumulating_loss(batch: Batch, order: Tensor, labels: Tensor) -> Tensor:
    log_p = batch.outputs.log_softmax(1).gather(1, order.index_select(0, batch.target))
    # logcumsumexp takes many times as long. Where the sum underflows, p_y stands in for it.
    sums, tiny = log_p.exp().cumsum(1), torch.finfo(log_p.dtype).tiny ** 0.9
    log_sums = torch.where(sums > tiny, (sums + tiny / 1e3).log(), log_p[:, :1])
    return batch.reduce(-labels.index_select(0, batch.target) * log_sums)


def _distances(levels: Tensor) -> Tensor:
    return (levels[:, None] - levels).abs()


def _mixed(labels: Tensor, eta: float) -> Tensor:
    hard = torch.eye(len(labels), dtype=labels.dtype, device=labels.device)
    return (1 - eta) * hard + eta * labels
