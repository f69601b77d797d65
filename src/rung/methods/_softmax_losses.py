"""Losses on K logits. Each takes outputs of shape (..., K) and labels of shape (...)."""

from collections.abc import Sequence
from typing import Literal, Unpack

import torch
import torch.nn.functional as F
from torch import Tensor

from rung._errors import RungError
from rung.methods._batch import Batch, Weighting, full_precision, safe_ratio
from rung.methods._wasserstein import nearest_unimodal, unimodal_slope


def ce_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Cross-entropy, which ignores the order."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return batch.reduce(F.cross_entropy(batch.outputs, batch.target, reduction="none"))


def exp_mse_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam: float = 0.05,
    power: float = 2.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """|mean - y|^power + lam * variance of the predicted distribution (Ordinal-DR-Grading)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    mean, variance = _moments(batch.outputs.softmax(1), batch.levels())
    return batch.reduce((mean - batch.target).abs().pow(power) + lam * variance)


def mean_variance_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam_mean: float = 0.5,
    lam_var: float = 0.5,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy plus penalties on the predicted mean and variance (Pan et al. 2018)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    log_p = batch.outputs.log_softmax(1)
    mean, variance = _moments(log_p.exp(), batch.levels())
    penalty = lam_mean / 2 * (mean - batch.target).square() + lam_var * variance
    return batch.reduce(penalty - batch.at_target(log_p))


def binomial_loss(
    outputs: Tensor, target: Tensor, *, eta: float = 1.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """Cross-entropy against a binomial soft label (Liu et al. 2020)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, binomial_labels(batch.levels(), eta))


def lp_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    p: float = 1.3,
    eta: float = 1.0,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy against the soft label softmax(-|i - y|^p) (Vargas et al. 2023)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    return soft_label_loss(batch, lp_labels(batch.levels(), p, eta))


def binomial_labels(levels: Tensor, eta: float) -> Tensor:
    """Row y is the soft label of level y."""
    count = len(levels)
    log_choose = -torch.lgamma(levels + 1) - torch.lgamma(count - levels)
    return _blend(log_choose + levels * ((levels[:, None] + 0.5) / count).logit(), eta)


def lp_labels(levels: Tensor, p: float, eta: float) -> Tensor:
    return _blend(-(levels[:, None] - levels).abs().pow(p), eta)


def _blend(scores: Tensor, eta: float) -> Tensor:
    hard = torch.eye(len(scores), dtype=scores.dtype, device=scores.device)
    return (1 - eta) * hard + eta * scores.softmax(1)


def soft_label_loss(batch: Batch, labels: Tensor) -> Tensor:
    # Weights scale whole rows, so they never move a soft label's peak.
    return batch.reduce(-labels.index_select(0, batch.target) * batch.outputs.log_softmax(1))


def wu_wass_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    lam: float = 1.0,
    distance: Literal["wasserstein", "kl"] = "wasserstein",
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Cross-entropy plus the distance to the distributions that peak at y (Cardoso et al.).

    With `distance="kl"` the penalty is KL(nearest || p), and the nearest point is a constant.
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
    """Logits that rise and then fall, whatever the outputs are."""
    steps = F.softplus(full_precision(outputs), threshold=40)
    return torch.minimum(steps.cumsum(-1), steps.flip(-1).cumsum(-1).flip(-1))


def unimodal_net_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Cross-entropy of a distribution with one peak by construction (Cardoso et al.)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    logits = unimodal_logits(batch.outputs)
    return batch.reduce(F.cross_entropy(logits, batch.target, reduction="none"))


def emd_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Squared differences between the predicted CDF and the label's (Hou et al. 2016)."""
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    reached = _at_least(batch).index_select(0, batch.target)
    cdf = batch.outputs.softmax(1).cumsum(1)
    return batch.reduce(F.mse_loss(cdf, reached, reduction="none"))


def kappa_loss(
    outputs: Tensor, target: Tensor, *, ce_weight: float = 0.0, **weighting: Unpack[Weighting]
) -> Tensor:
    """1 - quadratic weighted kappa of the batch (de la Torre et al. 2018), plus optional CE.

    Kappa is 0 on a batch of one class whatever is predicted. There, chance is taken against
    evenly spread labels, so the batch still pulls towards its class.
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
    """Cross-entropy plus the expected cost (after Galdran et al. 2020).

    `costs[y][i]` is the cost of predicting i when the truth is y; by default (i - y)^2.
    """
    batch = Batch(outputs, target, outputs.shape[-1], **weighting)
    if costs is None:
        row_costs = (batch.levels() - batch.target[:, None]).square()
    else:
        matrix = cost_matrix(costs, batch.num_classes, batch.outputs.dtype)
        row_costs = matrix.to(batch.outputs.device, non_blocking=matrix.is_cpu)[batch.target]
    log_p = batch.outputs.log_softmax(1)
    return batch.reduce(lam * (log_p.exp() * row_costs).sum(1) - batch.at_target(log_p))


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
