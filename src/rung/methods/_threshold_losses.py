"""Losses on K-1 outputs, where output j answers "is the level above j?", and on one score."""

import math
from collections.abc import Sequence
from typing import Literal, Unpack, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from rung._core.errors import RungError, choices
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
    """CORAL: binary cross-entropy, summed over K-1 tasks on one shared score.

        loss = sum_j task_weights_j * BCE(sigmoid(z_j), [y > j])

    Args:
        outputs: Logits z of shape (..., K-1). z_j answers "is the level above j?".
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        task_weights: Shape (K-1,). By default all 1.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 1) - torch.arange(4), torch.tensor([0, 4, 2])
        >>> loss = functional.coral_loss(outputs, target)

    Reference:
        Cao, Mirjalili and Raschka 2020, Rank consistent ordinal regression for neural networks with
        application to age estimation.
    """
    batch = Batch(outputs, target, outputs.shape[-1] + 1, **weighting)
    tasks = batch.num_classes - 1
    # softplus(-z) where the answer is yes, softplus(z) where it is no.
    signs = batch.outputs.new_full((tasks + 1, tasks), 2.0).triu_().sub_(1)
    losses = F.softplus(batch.outputs * signs.index_select(0, batch.target), threshold=40)
    if task_weights is not None:
        losses = losses * weights_of(task_weights, tasks, losses, "task_weights")
    return batch.reduce(losses)


def oe_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Ordinal encoding, or OR-NN: binary cross-entropy over K-1 independent tasks.

        loss = sum_j BCE(sigmoid(z_j), [y > j])

    Args:
        outputs: Logits z of shape (..., K-1). z_j answers "is the level above j?".
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 4), torch.tensor([0, 4, 2])
        >>> loss = functional.oe_loss(outputs, target)

    Reference:
        Frank and Hall 2001, A simple approach to ordinal classification; Niu et al. 2016, Ordinal
        regression with multiple output CNN for age estimation.
    """
    return coral_loss(outputs, target, **weighting)


def ecoc_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """Ordinal error-correcting output codes: the squared distance to the level's code word.

        loss = sum_j (sigmoid(z_j) - [y > j])^2

    Args:
        outputs: Logits z of shape (..., K-1). z_j answers "is the level above j?".
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 4), torch.tensor([0, 4, 2])
        >>> loss = functional.ecoc_loss(outputs, target)

    Reference:
        Barbero-Gomez, Gutierrez and Hervas-Martinez 2022, Error-correcting output codes in the
        framework of deep ordinal classification.
    """
    batch = Batch(outputs, target, outputs.shape[-1] + 1, **weighting)
    return distance_to_codes(batch, code_words(batch.num_classes, batch.outputs))


def code_words(num_classes: int, like: Tensor) -> Tensor:
    return like.new_ones(num_classes, num_classes - 1).tril_(-1)


def distance_to_codes(batch: Batch, codes: Tensor) -> Tensor:
    answers, wanted = batch.outputs.sigmoid(), codes.index_select(0, batch.target)
    if batch.weight is None and batch.reduction == "mean":  # One kernel fewer, each way.
        return F.mse_loss(answers, wanted, reduction="sum") / max(wanted.shape[0], 1)
    return batch.reduce(F.mse_loss(answers, wanted, reduction="none"))


def corn_loss(outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
    """CORN: binary cross-entropy over the tasks that a row has reached.

        loss = sum_{j <= y} BCE(sigmoid(z_j), [y > j])

    The mean divides by the number of tasks reached, and not by the number of rows.

    Args:
        outputs: Logits z of shape (..., K-1). z_j answers "above j, given at least j?".
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 4), torch.tensor([0, 4, 2])
        >>> loss = functional.corn_loss(outputs, target)

    Reference:
        Shi, Cao and Raschka 2021, Deep neural networks for rank-consistent ordinal regression based
        on conditional probabilities.
    """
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
    """The negative log-likelihood of a cumulative link model.

        loss = -log(F(z_{y-1}) - F(z_y)), with 1 and 0 in place of F beyond the ends

    Args:
        outputs: z of shape (..., K-1): a score minus ordered thresholds, so z falls with j.
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        link: F is the logistic CDF for "logit", the normal for "probit" and Gumbel's for "cloglog".
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 1) - torch.arange(4), torch.tensor([0, 4, 2])
        >>> loss = functional.clm_loss(outputs, target)

    Reference:
        McCullagh 1980, Regression models for ordinal data.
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
    """Squared error between one score and the level's index.

        loss = (z - y)^2

    Args:
        outputs: Scores z of shape (..., 1).
        target: Level indices 0..K-1, of shape (...), or distributions of shape (..., K).
        num_classes: K, against which the labels are checked.
        **weighting: `sample_weight`, `class_weight`, `ignore_index` and `reduction`.

    Returns:
        A scalar, or shape (...) with `reduction="none"`.

    Examples:
        >>> outputs, target = torch.randn(3, 1), torch.tensor([0, 4, 2])
        >>> loss = functional.regression_loss(outputs, target, num_classes=5)

    Reference:
        Gutierrez et al. 2016, Ordinal regression methods: survey and experimental study.
    """
    if outputs.shape[-1] != 1:
        raise RungError(f"regression takes outputs of shape (..., 1), not {tuple(outputs.shape)}.")
    batch = Batch(outputs, target, num_classes, **weighting)
    return batch.reduce((batch.outputs[:, 0] - batch.target).square())


def coral_probs(outputs: Tensor) -> Tensor:
    """The levels' probabilities under `coral`, `oe` and `ecoc`.

        P(level > j) = sigmoid(z_j), sorted so that tasks which contradict are repaired

    Args:
        outputs: Logits z of shape (..., K-1).

    Returns:
        Shape (..., K).

    Examples:
        >>> functional.coral_probs(torch.randn(3, 4)).shape
        torch.Size([3, 5])
    """
    return clm_probs(outputs)


def corn_probs(outputs: Tensor) -> Tensor:
    """The levels' probabilities from CORN's conditional tasks.

        P(level > j) = sigmoid(z_0) * ... * sigmoid(z_j)

    Args:
        outputs: Logits z of shape (..., K-1).

    Returns:
        Shape (..., K).

    Examples:
        >>> functional.corn_probs(torch.randn(3, 4)).shape
        torch.Size([3, 5])
    """
    outputs = full_precision(outputs)
    # -softplus(-z) and cumsum, because logsigmoid and cumprod do not survive export to ONNX.
    log_reached = F.pad(-F.softplus(-outputs, threshold=40).cumsum(-1), (1, 0))
    return (log_reached - F.pad(F.softplus(outputs, threshold=40), (0, 1))).softmax(-1)


def clm_probs(outputs: Tensor, link: Link = "logit") -> Tensor:
    """The levels' probabilities under a cumulative link model.

        P(level > j) = F(z_j)

    Args:
        outputs: z of shape (..., K-1): a score minus ordered thresholds.
        link: F: "logit", "probit" or "cloglog".

    Returns:
        Shape (..., K).

    Examples:
        >>> functional.clm_probs(torch.randn(3, 4)).shape
        torch.Size([3, 5])
    """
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
    # Apple GPUs lack log_ndtr. Far to the left erfc underflows, so there its series takes over.
    far = values.clamp(max=-10)
    inverse = far.pow(-2)
    series = torch.log1p(inverse * (inverse * (3 + inverse * (105 * inverse - 15)) - 1))
    tail = series - far.square() / 2 - torch.log(-far * math.sqrt(2 * math.pi))
    near = torch.log(torch.erfc(values.clamp(min=-10) / -math.sqrt(2)) / 2)
    return torch.where(values < -10, tail, near)
