"""What every loss does before and after its formula: check, flatten, weight and reduce."""

from collections.abc import Sequence
from typing import Literal, TypedDict

import torch
from torch import Tensor

from rung._core.errors import RungError

Reduction = Literal["mean", "sum", "none"]


class Weighting(TypedDict, total=False):
    """The keywords that every loss takes."""

    sample_weight: Tensor | None
    class_weight: Tensor | Sequence[float] | None
    ignore_index: int | None
    reduction: Reduction


def full_precision(values: Tensor) -> Tensor:
    """Half precision overflows in sums and exponentials, so formulas run in float32 or more."""
    return values if values.dtype in (torch.float32, torch.float64) else values.float()


class Batch:
    """Outputs as (N, width) and labels as (N,), checked against the scale.

    A row whose target is a distribution becomes K rows, one for each level, weighted by its chance.
    So every loss is then its own expectation under that distribution.
    """

    __slots__ = ("is_soft", "num_classes", "outputs", "reduction", "shape", "target", "weight")

    def __init__(
        self,
        outputs: Tensor,
        target: Tensor,
        num_classes: int,
        *,
        sample_weight: Tensor | None = None,
        class_weight: Tensor | Sequence[float] | None = None,
        ignore_index: int | None = -100,
        reduction: Reduction = "mean",
        **unknown: object,
    ) -> None:
        if unknown:
            known = ", ".join(Weighting.__annotations__)
            raise RungError(f"A loss takes no {next(iter(unknown))!r}. Use {known}.")
        if not isinstance(target, Tensor):
            raise RungError(
                f"target is a {type(target).__name__}. Give a tensor: torch.as_tensor(target)."
            )
        if reduction not in ("mean", "sum", "none"):
            raise RungError(f"Unknown reduction {reduction!r}. Use 'mean', 'sum' or 'none'.")
        self.num_classes = num_classes
        self.reduction = reduction
        self.shape = outputs.shape[:-1]
        outputs = full_precision(outputs)
        if outputs.dim() != 2:
            outputs = outputs.reshape(-1, outputs.shape[-1])
        self.is_soft = target.dim() > len(self.shape) and self._is_distribution(target)

        weight = kept = None
        if self.is_soft:
            weight = _checked_chances(target.reshape(-1, num_classes), outputs).flatten()
            target = torch.arange(num_classes, device=outputs.device).repeat(len(outputs))
            outputs = outputs.repeat_interleave(num_classes, 0)
        else:
            target, kept = _checked(self._per_row(target, "target"), num_classes, ignore_index)
        if kept is not None:
            # An ignored row may be padding, whose outputs are anything, NaN included.
            outputs = torch.where(kept[:, None], outputs, 0.0)
            weight = kept.to(outputs.dtype)
        if sample_weight is not None:
            per_row = self._per_row(torch.as_tensor(sample_weight), "sample_weight")
            per_row = _usable_weights(per_row, outputs, "sample_weight")
            if self.is_soft:
                per_row = per_row.repeat_interleave(num_classes)
            weight = per_row if weight is None else weight * per_row
        if class_weight is not None:
            per_class = weights_of(class_weight, num_classes, outputs, "class_weight")
            weight = per_class[target] if weight is None else weight * per_class[target]
        self.outputs = outputs
        self.target = target
        self.weight = weight

    def _is_distribution(self, target: Tensor) -> bool:
        return target.is_floating_point() and target.shape == (*self.shape, self.num_classes)

    def _per_row(self, values: Tensor, name: str) -> Tensor:
        if values.shape != self.shape and values.shape != (*self.shape, 1):
            raise RungError(
                f"{name} has shape {tuple(values.shape)}, but the outputs need "
                f"{tuple(self.shape)}: one value per row, with levels in the outputs' last axis."
            )
        return values if values.dim() == 1 else values.reshape(-1)

    def levels(self) -> Tensor:
        """The indices 0..K-1, in the outputs' type."""
        return torch.arange(self.num_classes, dtype=self.outputs.dtype, device=self.outputs.device)

    def at_target(self, values: Tensor) -> Tensor:
        return values.gather(1, self.target[:, None]).squeeze(1)

    def reduce(self, losses: Tensor, terms: Tensor | None = None) -> Tensor:
        """Reduce losses of shape (N,), or (N, M) where a row's loss is the sum of M parts.

        `terms` says how many terms each row adds to the mean; by default one.
        """
        if self.weight is None and self.reduction != "none" and losses.shape[0]:
            if self.reduction == "sum":
                return losses.sum()
            if terms is None and losses.dim() == 1:
                return losses.mean()
            return losses.sum() / (losses.shape[0] if terms is None else terms.sum())
        if losses.dim() == 2:
            losses = losses.sum(1)
        weight = torch.ones_like(losses) if self.weight is None else self.weight
        if self.reduction == "none" and self.is_soft:
            return (losses * weight).reshape(*self.shape, self.num_classes).sum(-1)
        if self.reduction == "none":
            return (losses * weight).reshape(self.shape)
        total = (losses * weight).sum()
        if self.reduction == "sum":
            return total
        return safe_ratio(total, (weight if terms is None else weight * terms).sum())


def safe_ratio(total: Tensor, count: Tensor) -> Tensor:
    """total / count, where an empty total over an empty count is 0 with a gradient of 0."""
    return total / torch.where(count > 0, count, 1.0)


def weights_of(values: Tensor | Sequence[float], count: int, like: Tensor, name: str) -> Tensor:
    weights = torch.as_tensor(values, dtype=like.dtype)
    if weights.shape != (count,):
        raise RungError(f"{name} has shape {tuple(weights.shape)}. Give {count} values.")
    return _usable_weights(weights, like, name)


def can_read(values: Tensor) -> bool:
    """Whether to check values by reading them, which makes a GPU wait and breaks a graph.

    Apple GPUs do wait, since many releases of torch cannot assert there.
    """
    return (values.is_cpu or values.is_mps) and not torch.compiler.is_compiling()


def sent_to(device: torch.device, values: Tensor) -> Tensor:
    """The values on the device. Only CUDA copies safely in the background, so others wait."""
    return values.to(device, non_blocking=values.is_cpu and device.type == "cuda")


def _usable_weights(weights: Tensor, like: Tensor, name: str) -> Tensor:
    if can_read(weights) and not bool((weights.isfinite() & (weights >= 0)).all()):
        raise RungError(
            f"{name} holds a negative, infinite or NaN value. Use weights of 0 or more."
        )
    return sent_to(like.device, weights.to(like.dtype))


def _checked_chances(target: Tensor, like: Tensor) -> Tensor:
    """Distributions of shape (N, K). A row of zeros has no label, and does not count."""
    if can_read(target):
        totals = target.sum(1)
        is_sound = (target >= 0).all(1) & (((totals - 1).abs() < 0.01) | (totals == 0))
        if not bool(is_sound.all()):
            raise RungError(
                f"Row {int((~is_sound).nonzero()[0])} of the target is no distribution. Give "
                "chances of 0 or more that add up to 1, such as each row's votes over their sum."
            )
    return sent_to(like.device, target.to(like.dtype))


def _checked(
    target: Tensor, num_classes: int, ignore_index: int | None
) -> tuple[Tensor, Tensor | None]:
    """Labels as int64, and which rows count (None for all)."""
    readable = can_read(target)
    if readable and target.dtype == torch.int64 and target.shape[0]:
        lowest, highest = torch.aminmax(target)
        low, high = int(lowest), int(highest)
        if (
            low >= 0
            and high < num_classes
            and not (ignore_index is not None and low <= ignore_index <= high)
        ):
            return target, None

    labels = target.long()
    kept = torch.ones_like(labels, dtype=torch.bool)
    if ignore_index is not None:
        kept = labels != ignore_index
    on_scale = ~kept | ((labels >= 0) & (labels < num_classes) & (labels == target))
    if not readable:
        torch._assert_async(on_scale.all(), "A label is off the scale 0..num_classes-1.")
    elif not bool(on_scale.all()):
        row = int((~on_scale).nonzero()[0])
        raise RungError(
            f"Label {target[row].item()} (row {row}) is off the scale: {num_classes} classes "
            f"take the whole numbers 0..{num_classes - 1}. Shift labels that start at 1, or "
            "pass ignore_index for rows that have no label."
        )
    return torch.where(kept, labels, 0), kept
