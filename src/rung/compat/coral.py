"""coral-pytorch's names and signatures on Rung's losses. Its checkpoints load unchanged."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rung._core.errors import RungError
from rung.methods import functional
from rung.methods._batch import Batch, full_precision

__all__ = [
    "CoralLayer",
    "CoralLoss",
    "CornLoss",
    "coral_loss",
    "corn_label_from_logits",
    "corn_loss",
    "label_to_levels",
    "levels_from_labelbatch",
    "proba_to_label",
]


class CoralLayer(nn.Module):
    """One shared score plus K-1 biases, which are sorted so that they cannot cross.

    Args:
        size_in: The width of the features.
        num_classes: K, the number of levels.
        preinit_bias: Start the biases in falling order, and not at 0.

    Examples:
        >>> coral.CoralLayer(8, 5)(torch.randn(3, 8)).shape
        torch.Size([3, 4])
    """

    def __init__(self, size_in: int, num_classes: int, preinit_bias: bool = True) -> None:
        super().__init__()
        self.size_in = size_in
        self.size_out = 1
        self.coral_weights = nn.Linear(size_in, 1, bias=False)
        falling = torch.linspace(1, 0, num_classes)[:-1]
        self.coral_bias = nn.Parameter(falling if preinit_bias else torch.zeros_like(falling))

    def forward(self, x: Tensor) -> Tensor:
        score: Tensor = self.coral_weights(x)
        return score + self.coral_bias.sort(descending=True, stable=True).values


def label_to_levels(
    label: Tensor | int, num_classes: int, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Answer "is the label above j?" for j from 0 to K-2.

    Args:
        label: A level index.
        num_classes: K, the number of levels.
        dtype: The type of the result.

    Returns:
        Shape (K-1,).

    Examples:
        >>> coral.label_to_levels(2, 5).tolist()
        [1.0, 1.0, 0.0, 0.0]
    """
    return levels_from_labelbatch(torch.as_tensor(label).reshape(1), num_classes, dtype)[0]


def levels_from_labelbatch(
    labels: Tensor | Iterable[int], num_classes: int, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Answer "is the label above j?" for each label, and for j from 0 to K-2.

    Args:
        labels: N level indices.
        num_classes: K, the number of levels.
        dtype: The type of the result.

    Returns:
        Shape (N, K-1).

    Examples:
        >>> coral.levels_from_labelbatch([0, 2], 3).tolist()
        [[0.0, 0.0], [1.0, 1.0]]
    """
    # As a list, since torch would look a pandas Series up by its index.
    target = labels if isinstance(labels, Tensor) else torch.tensor(list(labels))
    cuts = torch.arange(num_classes - 1, device=target.device)
    rows = torch.empty(len(target), 0, device=target.device)
    checked = Batch(rows, target, num_classes, ignore_index=None).target
    return (checked[:, None] > cuts).to(dtype)


def coral_loss(
    logits: Tensor,
    levels: Tensor,
    importance_weights: Tensor | None = None,
    reduction: str | None = "mean",
) -> Tensor:
    """CORAL's loss: binary cross-entropy, summed over K-1 tasks.

        loss = sum_j importance_weights_j * BCE(sigmoid(logits_j), levels_j)

    Args:
        logits: Shape (N, K-1), from `CoralLayer`.
        levels: Shape (N, K-1), from `levels_from_labelbatch`.
        importance_weights: Shape (K-1,). By default all 1.
        reduction: "mean", "sum" or None.

    Returns:
        A scalar, or shape (N,) with `reduction=None`.

    Examples:
        >>> loss = coral.coral_loss(torch.randn(3, 4), coral.levels_from_labelbatch(target, 5))

    Reference:
        Cao, Mirjalili and Raschka 2020, Rank consistent ordinal regression for neural networks.
    """
    if logits.shape != levels.shape:
        raise RungError(
            f"logits have shape {tuple(logits.shape)} and levels {tuple(levels.shape)}. "
            "Make the levels with levels_from_labelbatch(labels, num_classes)."
        )
    if reduction not in ("mean", "sum", None):
        raise RungError(f"Unknown reduction {reduction!r}. Use 'mean', 'sum' or None.")
    logits = full_precision(logits)
    tasks = F.binary_cross_entropy_with_logits(logits, levels.to(logits), reduction="none")
    rows = (tasks if importance_weights is None else tasks * importance_weights).sum(1)
    if reduction is None:
        return rows
    return rows.mean() if reduction == "mean" else rows.sum()


def corn_loss(logits: Tensor, y_train: Tensor, num_classes: int) -> Tensor:
    """CORN's loss: binary cross-entropy, averaged over the tasks that the rows reach.

        loss = mean over the rows and their j <= y of BCE(sigmoid(logits_j), y > j)

    Args:
        logits: Shape (N, K-1).
        y_train: The labels y, 0..K-1, of shape (N,).
        num_classes: K.

    Returns:
        A scalar.

    Examples:
        >>> loss = coral.corn_loss(torch.randn(3, 4), target, 5)

    Reference:
        Shi, Cao and Raschka 2021, Deep neural networks for rank-consistent ordinal regression.
    """
    if logits.shape[-1] != num_classes - 1:
        raise RungError(
            f"logits have {logits.shape[-1]} columns. For {num_classes} classes the last layer "
            f"needs {num_classes - 1} outputs."
        )
    return functional.corn_loss(logits, y_train, ignore_index=None)


class CoralLoss(nn.Module):
    """`coral_loss` as a module.

    Args:
        reduction: "mean", "sum" or None.

    Examples:
        >>> loss = coral.CoralLoss()(torch.randn(3, 4), coral.levels_from_labelbatch(target, 5))
    """

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        self.reduction = reduction

    def forward(
        self, logits: Tensor, levels: Tensor, importance_weights: Tensor | None = None
    ) -> Tensor:
        return coral_loss(logits, levels, importance_weights, self.reduction)


class CornLoss(nn.Module):
    """`corn_loss` as a module.

    Args:
        num_classes: K, the number of levels.

    Examples:
        >>> loss = coral.CornLoss(5)(torch.randn(3, 4), target)
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes = num_classes

    def forward(self, logits: Tensor, y_train: Tensor) -> Tensor:
        return corn_loss(logits, y_train, self.num_classes)


def proba_to_label(probas: Tensor) -> Tensor:
    """Count the tasks whose probability is above one half.

    Args:
        probas: P(level > j), of shape (N, K-1).

    Returns:
        Level indices, of shape (N,).

    Examples:
        >>> coral.proba_to_label(torch.tensor([[0.9, 0.6, 0.2]])).tolist()
        [2]
    """
    return (probas > 0.5).sum(1)


def corn_label_from_logits(logits: Tensor) -> Tensor:
    """The median level under CORN's chain of conditional probabilities.

    Args:
        logits: Shape (N, K-1).

    Returns:
        Level indices, of shape (N,).

    Examples:
        >>> coral.corn_label_from_logits(torch.tensor([[4.0, -4.0]])).tolist()
        [1]
    """
    return proba_to_label(full_precision(logits).sigmoid().cumprod(1))
