"""Losses on K-1 outputs, where output j answers "is the level above j?", and on one score."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from rung._errors import RungError, choices
from rung.methods._batch import Batch, Weighting, full_precision, weights_of

Link = Literal["logit", "probit", "cloglog"]
LINKS: tuple[str, ...] = get_args(Link)

# Keeps the gradient at tied thresholds, 1 / gap, within float16's range.
_SMALLEST_GAP = 1e-4
# cloglog's exponential goes on as a straight line from here, where the likelihood is e^-2981.
_EXP_LIMIT = 8.0


def coral_loss(
    outputs: Tensor,
    target: Tensor,
    *,
    task_weights: Tensor | Sequence[float] | None = None,
    **weighting: Unpack[Weighting],
) -> Tensor:
    """Binary cross-entropy summed over the K-1 tasks (Cao et al. 2020; Niu et al. 2016)."""
    batch = Batch(outputs, target, outputs.shape[-1] + 1, **weighting)
    tasks = batch.num_classes - 1
    # softplus(-z) where the answer is yes, softplus(z) where it is no.
    signs = batch.outputs.new_full((tasks + 1, tasks), 2.0).triu_().sub_(1)
    losses = F.softplus(batch.outputs * signs.index_select(0, batch.target), threshold=40)
    if task_weights is not None:
        losses = losses * weights_of(task_weights, tasks, losses, "task_weights")
    return batch.reduce(losses)


def oe_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Ordinal encoding, or OR-NN: CORAL's loss on independent tasks (Frank and Hall 2001)."""
    return coral_loss(outputs, target, **weighting)


def corn_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Binary cross-entropy over the tasks that a row has reached (Shi et al. 2021)."""
    batch = Batch(outputs, target, outputs.shape[-1] + 1, **weighting)
    ones = batch.outputs.new_ones(batch.num_classes, batch.num_classes - 1)
    passed = ones.tril(-1).index_select(0, batch.target)
    reached = ones.tril_().index_select(0, batch.target)
    if batch.weight is None and batch.reduction == "mean" and len(reached):
        # The usual call, as one fused operation.
        total = F.binary_cross_entropy_with_logits(batch.outputs, passed, reached, reduction="sum")
        return total / reached.sum()
    losses = F.binary_cross_entropy_with_logits(batch.outputs, passed, reached, reduction="none")
    return batch.reduce(losses, terms=reached.sum(1))


def clm_loss(
    outputs: Tensor, target: Tensor, *, link: Link = "logit", **weighting: Unpack[Weighting]
) -> Tensor:
    """Negative log-likelihood of a cumulative link model (McCullagh 1980), in log space.

    Output j is the score minus threshold j, so the outputs fall from left to right.
    """
    _check_link(link)
    batch = Batch(outputs, target, outputs.shape[-1] + 1, **weighting)
    last = batch.num_classes - 2
    edges = batch.outputs.gather(
        1, torch.stack([batch.target - 1, batch.target], 1).clamp_(0, last)
    )
    high, low = edges.unbind(1)
    has_high, has_low = batch.target > 0, batch.target <= last
    gap = (high - low).clamp(min=_SMALLEST_GAP)

    if link == "logit":
        # sigmoid(high) - sigmoid(low) = sigmoid(high) * sigmoid(-low) * (1 - e^-gap)
        log_p = F.logsigmoid(high) * has_high + F.logsigmoid(-low) * has_low
        log_p = log_p + _log1mexp(gap) * (has_high & has_low)
    elif link == "cloglog":
        log_hazard = _log1mexp(gap) * has_high - low
        log_p = _log_gumbel_cdf(log_hazard) * has_low - _tamed_exp(-high) * has_high
    else:
        # Mirror the interval into the lower tail, where the logarithm keeps its digits.
        mirrored = ~has_high | (has_low & (high + low > 0))
        top = torch.where(mirrored, -low, high)
        log_top = _log_normal_cdf(top)
        log_gap = (log_top - _log_normal_cdf(top - gap)).clamp(min=_SMALLEST_GAP / 2)
        log_p = log_top + _log1mexp(log_gap) * (has_high & has_low)
    return batch.reduce(-log_p)


def regression_loss(
    outputs: Tensor, target: Tensor, *, num_classes: int, **weighting: Unpack[Weighting]
) -> Tensor:
    """Squared error between one score, of shape (..., 1), and the level's index."""
    if outputs.shape[-1] != 1:
        raise RungError(f"regression takes outputs of shape (..., 1), not {tuple(outputs.shape)}.")
    batch = Batch(outputs, target, num_classes, **weighting)
    return batch.reduce((batch.outputs[:, 0] - batch.target).square())


def coral_probs(outputs: Tensor) -> Tensor:
    """Class probabilities for `coral` and `oe`. Sorting repairs tasks that contradict."""
    return clm_probs(outputs)


def corn_probs(outputs: Tensor) -> Tensor:
    """Class probabilities from CORN's conditional tasks."""
    outputs = full_precision(outputs)
    # -softplus(-z) and cumsum, because logsigmoid and cumprod do not survive export to ONNX.
    log_reached = F.pad(-F.softplus(-outputs, threshold=40).cumsum(-1), (1, 0))
    return (log_reached - F.pad(F.softplus(outputs, threshold=40), (0, 1))).softmax(-1)


def clm_probs(outputs: Tensor, link: Link = "logit") -> Tensor:
    """Class probabilities from the outputs of a cumulative link model."""
    _check_link(link)
    outputs = full_precision(outputs)
    if link == "logit":
        above = outputs.sigmoid()
    elif link == "probit":
        above = (1 + torch.erf(outputs / math.sqrt(2))) / 2
    else:
        above = (-(-outputs).clamp(max=_EXP_LIMIT).exp()).exp()
    above = above.sort(dim=-1, descending=True).values
    return F.pad(above, (1, 0), value=1.0) - F.pad(above, (0, 1))


def _check_link(link: str) -> None:
    if link not in LINKS:
        raise RungError(f"Unknown link {link!r}. {choices(link, LINKS)}")


def _log1mexp(positive: Tensor) -> Tensor:
    """log(1 - e^-x)."""
    return torch.log(-torch.expm1(-positive))


def _tamed_exp(values: Tensor) -> Tensor:
    return values.clamp(max=_EXP_LIMIT).exp() * (1 + F.relu(values - _EXP_LIMIT))


def _log_gumbel_cdf(values: Tensor) -> Tensor:
    """log(1 - exp(-e^x)), which tends to x far to the left."""
    return _log1mexp(values.clamp(-30, _EXP_LIMIT).exp()) - F.relu(-30 - values)


def _log_normal_cdf(values: Tensor) -> Tensor:
    # The gradient of log_ndtr loses every digit far to the left, so there the series takes over.
    far = values.clamp(max=-20)
    series = -far.square() / 2 - torch.log(-far * math.sqrt(2 * math.pi)) - far.pow(-2)
    near: Tensor = torch.special.log_ndtr(values.clamp(min=-20))
    return torch.where(values < -20, series + 2.5 * far.pow(-4), near)
