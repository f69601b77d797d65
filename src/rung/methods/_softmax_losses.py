"""Losses on K logits. Each takes outputs of shape (..., K) and labels of shape (...)."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack

import torch
import torch.nn.functional as F
from torch import Tensor

from rung._core.errors import RungError
from rung.methods._batch import Batch, Weighting, can_read, full_precision, safe_ratio, sent_to
from rung.methods._wasserstein import nearest_unimodal, unimodal_slope


def ce_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Cross-entropy, which ignores the order. It is the baseline.

        loss = -log p_y

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.ce_loss(outputs, target)

    Reference:
        Bridle 1990, Probabilistic interpretation of feedforward classification network outputs.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return batch.reduce(F.cross_entropy(batch.outputs, batch.target, reduction="none"))


def exp_mse_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam: float = 0.05,
    power: float = 2.0,
    normalize: bool = False,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """The error of the predicted mean, plus a penalty on the predicted variance.

        loss = |mean(p) - y|^power + lam * variance(p)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        lam: The weight of the variance, 0 or more.
        power: The exponent of the error, 1 or more.
        normalize: Divide the first term by the largest value that it can take at level y, relative
            to the mean of that over all levels. An end level can be further off than an inner one.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.exp_mse_loss(outputs, target)

    Reference:
        Stelter, Corbetta, Lakbir, Beets-Tan, Cruz, Cardoso and Silva 2026, Preserving Ordinality in
        Diabetic Retinopathy Grading through a Distribution-Based Loss Function. NLDL, PMLR 307.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    levels = batch.levels()
    mean, variance = _moments(batch.outputs.softmax(1), levels)
    error = (mean - batch.target).abs().pow(power)
    if normalize:
        largest = torch.maximum(levels, levels.flip(0)).pow(power)
        error = error * (largest.mean() / largest)[batch.target]
    return batch.reduce(error + lam * variance)


def mean_variance_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam_mean: float = 0.5,
    lam_var: float = 0.5,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy plus penalties on the predicted mean and variance.

        loss = -log p_y + lam_mean / 2 * (mean(p) - y)^2 + lam_var * variance(p)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        lam_mean: The weight of the mean's error.
        lam_var: The weight of the variance.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.mean_variance_loss(outputs, target)

    Reference:
        Pan et al. 2018, Mean-variance loss for deep age estimation from a face.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    log_p = batch.outputs.log_softmax(1)
    mean, variance = _moments(log_p.exp(), batch.levels())
    penalty = lam_mean / 2 * (mean - batch.target).square() + lam_var * variance
    return batch.reduce(penalty - batch.at_target(log_p))


def wu_wass_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam: float = 1.0,
    distance: Literal["wasserstein", "kl"] = "wasserstein",
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy plus the distance to the distributions with one peak, at y.

        loss = -log p_y + lam * distance(p, the nearest such distribution)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        lam: The weight of the distance.
        distance: "wasserstein", or "kl" for KL(nearest || p) with the nearest held constant.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.wu_wass_loss(outputs, target)

    Reference:
        Cardoso, Cruz and Albuquerque, Unimodal distributions for ordinal regression.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    log_p = batch.outputs.log_softmax(1)
    probs = log_p.exp()
    if distance == "wasserstein":
        penalty = (unimodal_slope(probs.detach(), batch.target) * probs).sum(1)
    elif distance == "kl":
        nearest = nearest_unimodal(probs.detach(), batch.target)[0]
        penalty = (torch.xlogy(nearest, nearest) - nearest * log_p).sum(1)
    else:
        raise RungError(f"Unknown distance {distance!r}. Use 'wasserstein' or 'kl'.")
    return batch.reduce(lam * penalty - batch.at_target(log_p))


def unimodal_logits(outputs: Tensor) -> Tensor:
    """Logits that rise and then fall, whatever the outputs are.

        u_i = min(sum_{j<=i} softplus(z_j), sum_{j>=i} softplus(z_j))

    Args:
        outputs: Any numbers z, of shape (..., K).

    Returns:
        Shape (..., K).

    Examples:
        >>> functional.unimodal_logits(torch.randn(3, 4)).shape
        torch.Size([3, 4])
    """
    steps = F.softplus(full_precision(outputs), threshold=40)
    return torch.minimum(steps.cumsum(-1), steps.flip(-1).cumsum(-1).flip(-1))


def unimodal_net_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Cross-entropy of a distribution that has one peak by construction.

        loss = -log softmax(u)_y, u_i = min(sum_{j<=i} softplus(z_j), sum_{j>=i} softplus(z_j))

    Args:
        outputs: Any numbers z, of shape (..., K). `unimodal_logits` gives u.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.unimodal_net_loss(outputs, target)

    Reference:
        Cardoso, Cruz and Albuquerque, Unimodal distributions for ordinal regression.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    logits = unimodal_logits(batch.outputs)
    return batch.reduce(F.cross_entropy(logits, batch.target, reduction="none"))


def emd_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """The squared earth mover's distance, which compares cumulative distributions.

        loss = sum_j (p_0 + ... + p_j - [y <= j])^2

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.emd_loss(outputs, target)

    Reference:
        Hou, Yu and Samaras 2016, Squared earth mover's distance-based loss for training deep neural
        networks.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    reached = _at_least(batch).index_select(0, batch.target)
    cdf = batch.outputs.softmax(1).cumsum(1)
    return batch.reduce(F.mse_loss(cdf, reached, reduction="none"))


def kappa_loss(
    outputs: Tensor, target: Tensor, *, ce_weight: float = 0.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """One minus the batch's quadratic weighted kappa.

        loss = sum_rows E_p[(i - y)^2] / sum_rows E_p[mean over the batch's labels j of (i - j)^2]

    It is a ratio over the batch, so `reduction` must be "mean". Kappa is 0 on a batch of one class
    whatever is predicted. There, chance is taken against evenly spread labels, so the batch still
    pulls towards its class.

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        ce_weight: The weight of an added cross-entropy.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.kappa_loss(outputs, target)

    Reference:
        de la Torre, Puig and Valls 2018, Weighted kappa loss function for multi-class
        classification of ordinal data in deep learning.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    if batch.reduction != "mean":
        raise RungError("The kappa loss is not a sum over rows. Leave reduction at 'mean'.")
    with torch.no_grad():
        levels = batch.levels()
        weight = torch.ones_like(batch.outputs[:, 0]) if batch.weight is None else batch.weight
        counts = torch.zeros_like(levels).index_add_(0, batch.target, weight)
        counts = torch.where(counts.count_nonzero() > 1, counts, 1.0)
        costs = (levels[:, None] - levels).square()
        by_chance = (costs * counts).sum(1) / counts.sum()
    probs = batch.outputs.softmax(1)
    if batch.weight is not None:
        probs = probs * batch.weight[:, None]
    observed = (probs * costs.index_select(0, batch.target)).sum()
    loss = safe_ratio(observed, (probs * by_chance).sum())
    if ce_weight:
        entropy = F.cross_entropy(batch.outputs, batch.target, reduction="none")
        loss = loss + ce_weight * batch.reduce(entropy)
    return loss


def cost_sensitive_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam: float = 1.0,
    costs: Tensor | Sequence[Sequence[float]] | None = None,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy plus the expected cost.

        loss = -log p_y + lam * sum_i p_i costs[y][i]

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        lam: The weight of the cost.
        costs: Shape (K, K): the cost of predicting i when the truth is y. By default (i - y)^2.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.cost_sensitive_loss(outputs, target)

    Reference:
        Galdran et al. 2020, Cost-sensitive regularization for diabetic retinopathy grading from eye
        fundus images.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    if costs is None:
        row_costs = (batch.levels() - batch.target[:, None]).square()
    else:
        matrix = cost_matrix(costs, batch.num_classes, batch.outputs.dtype)
        row_costs = sent_to(batch.outputs.device, matrix)[batch.target]
    log_p = batch.outputs.log_softmax(1)
    return batch.reduce(lam * (log_p.exp() * row_costs).sum(1) - batch.at_target(log_p))


def cdw_ce_loss(
    outputs: Tensor, target: Tensor, *, power: float = 2.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """Class-distance-weighted cross-entropy, which charges for each wrong level by its distance.

        loss = -sum_i |i - y|^power log(1 - p_i)

    Args:
        outputs: Logits of shape (..., K), whose softmax is p.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        power: The exponent of the distance, above 0. Gradients reach (K-1)^power, and float16 holds
            65,504.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 5), torch.tensor([0, 4, 2])
        >>> loss = functional.cdw_ce_loss(outputs, target)

    Reference:
        Polat et al. 2022, Class distance weighted cross-entropy loss for ulcerative colitis
        severity estimation.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    levels = batch.levels()
    weights = (levels[:, None] - levels).abs_().pow_(power).neg_().index_select(0, batch.target)
    if can_read(weights):
        # Unless a wrong level is nearly certain, the plain formula is exact, and a third quicker.
        taken = batch.outputs.softmax(1) * weights.sign()
        if not taken.numel() or taken.min().item() > -0.99:
            return batch.reduce(weights * taken.log1p())
    return batch.reduce(weights * _log_of_the_others(batch.outputs))


def _log_of_the_others(logits: Tensor) -> Tensor:
    """log(1 - p). At the peak that subtraction would lose every digit, so the others are summed."""
    log_p = logits.log_softmax(1)
    peak = log_p.detach().max(1, keepdim=True).indices
    others = log_p.scatter(1, peak, -math.inf)
    return others.exp().neg().log1p().scatter(1, peak, others.logsumexp(1, keepdim=True))


def cost_matrix(
    costs: Tensor | Sequence[Sequence[float]], count: int, dtype: torch.dtype
) -> Tensor:
    if len(costs) != count or any(len(row) != count for row in costs):
        raise RungError(f"costs must be {count} rows of {count} values, one row per true level.")
    return torch.as_tensor(costs, dtype=dtype)


def _at_least(batch: Batch) -> Tensor:
    """Row y is the CDF of level y."""
    return batch.outputs.new_ones(batch.num_classes, batch.num_classes).triu_()


def _moments(probs: Tensor, levels: Tensor) -> tuple[Tensor, Tensor]:
    # Products and sums, since autocast would run a matmul in half precision.
    mean = (probs * levels).sum(1)
    return mean, (probs * (levels - mean[:, None]).square()).sum(1)
