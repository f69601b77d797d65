"""The ordinal metrics as torchmetrics classes, for Lightning, DDP and `MetricCollection`.

Each takes `num_classes` and `ignore_index`. `update(preds, target)` takes level indices (...), or
probabilities (..., K), which are graded by their median. The states are sums, so the value is that
of all rows together, however they were cut into batches and processes.
"""

# ruff: noqa: E402
from rung._core.errors import require

require("torchmetrics")

from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from rung._core.errors import RungError
from rung.methods._batch import Batch, can_read, full_precision
from rung.methods._method import median
from rung.metrics.confusion import HIGHER_IS_BETTER
from rung.metrics.grades import matrix_summary

__all__ = [
    "AMAE",
    "AUOC",
    "GMSEC",
    "MAE",
    "MMAE",
    "QWK",
    "RMSE",
    "RPS",
    "Accuracy",
    "BalancedAccuracy",
    "KendallTauB",
    "MinimumSensitivity",
    "OffByOne",
]


class _OrdinalMetric(Metric):
    is_differentiable = False
    full_state_update = False
    num_classes: int
    ignore_index: int | None

    def __init__(self, num_classes: int, ignore_index: int | None = -100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(num_classes, Integral) or num_classes < 2:
            raise RungError(f"num_classes is {num_classes!r}. Give a whole number of 2 or more.")
        self.num_classes = int(num_classes)
        self.ignore_index = ignore_index

    def _of_probabilities(self, preds: Tensor, target: Tensor) -> Batch:
        if not preds.is_floating_point() or preds.shape[-1:] != (self.num_classes,):
            raise RungError(
                f"preds has shape {tuple(preds.shape)} and type {preds.dtype}. Give "
                f"{self.num_classes} probabilities per row, from head.probs(outputs)."
            )
        batch = Batch(preds.detach(), target, self.num_classes, ignore_index=self.ignore_index)
        is_distribution = (batch.outputs >= -1e-6).all(1) & (
            (batch.outputs.sum(1) - 1).abs() < 1e-2
        )
        is_sound = (is_distribution | ~_counted(batch)).all()
        message = "preds are not probabilities. Pass head.probs(outputs), not outputs."
        if not can_read(is_sound):
            torch._assert_async(is_sound, message)
        elif not is_sound:
            raise RungError(message)
        return batch


def _counted(batch: Batch) -> Tensor:
    return (torch.ones_like(batch.target) if batch.weight is None else batch.weight).bool()


class _OfConfusion(_OrdinalMetric):
    confusion: Tensor
    _key: str

    def __init_subclass__(cls, key: str | None = None) -> None:
        if key:
            cls._key, cls.higher_is_better = key, key in HIGHER_IS_BETTER

    def __init__(self, num_classes: int, ignore_index: int | None = -100, **kwargs: Any) -> None:
        super().__init__(num_classes, ignore_index, **kwargs)
        self.add_state("confusion", torch.zeros(num_classes, num_classes, dtype=torch.long), "sum")

    def update(self, preds: Tensor, target: Tensor) -> None:
        if preds.numel() == target.numel():
            grades = full_precision(preds.detach()).reshape(*target.shape, 1)
            batch = Batch(grades, target, self.num_classes, ignore_index=self.ignore_index)
            # As labels themselves, so that a grade off the scale is refused in the same way.
            predicted = Batch(
                batch.outputs, batch.outputs, self.num_classes, ignore_index=None
            ).target
        else:
            batch = self._of_probabilities(preds, target)
            predicted = median(batch.outputs)
        cells = batch.target * self.num_classes + predicted
        added = (
            torch.zeros_like(self.confusion).view(-1).index_add_(0, cells, _counted(batch).long())
        )
        self.confusion += added.view_as(self.confusion)

    def compute(self) -> Tensor:
        value = matrix_summary(self.confusion.cpu().numpy(), [self._key])[self._key]
        return torch.tensor(value, device=self.confusion.device)


class MAE(_OfConfusion, key="mae"):
    """Mean absolute error, in levels.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.MAE(num_classes=5)(probs, target)
    """


class RMSE(_OfConfusion, key="rmse"):
    """Root mean squared error, in levels.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.RMSE(num_classes=5)(probs, target)
    """


class AMAE(_OfConfusion, key="amae"):
    """Mean of the MAE per true level, over the levels that occur.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.AMAE(num_classes=5)(probs, target)
    """


class MMAE(_OfConfusion, key="mmae"):
    """The largest MAE of any true level.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.MMAE(num_classes=5)(probs, target)
    """


class AUOC(_OfConfusion, key="auoc"):
    """Area under the uniform ordinal classification index.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.AUOC(num_classes=5)(probs, target)
    """


class Accuracy(_OfConfusion, key="accuracy"):
    """The share of exact grades.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.Accuracy(num_classes=5)(probs, target)
    """


class OffByOne(_OfConfusion, key="off_by_one"):
    """The share of grades at most one level away.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.OffByOne(num_classes=5)(probs, target)
    """


class BalancedAccuracy(_OfConfusion, key="balanced_accuracy"):
    """Mean recall over the levels that occur.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.BalancedAccuracy(num_classes=5)(probs, target)
    """


class MinimumSensitivity(_OfConfusion, key="minimum_sensitivity"):
    """The lowest recall of any level that occurs.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.MinimumSensitivity(num_classes=5)(probs, target)
    """


class GMSEC(_OfConfusion, key="gmsec"):
    """The geometric mean of the two end levels' recalls.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.GMSEC(num_classes=5)(probs, target)
    """


class QWK(_OfConfusion, key="qwk"):
    """Quadratic weighted kappa.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.QWK(num_classes=5)(probs, target)
    """


class KendallTauB(_OfConfusion, key="kendall_tau_b"):
    """Rank correlation, corrected for ties.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.KendallTauB(num_classes=5)(probs, target)
    """


class RPS(_OrdinalMetric):
    """Ranked probability score. It needs probabilities.

    Args:
        num_classes: K, the number of levels.
        ignore_index: A target whose rows do not count.
        **kwargs: Those of `torchmetrics.Metric`.

    Examples:
        >>> value = torchmetrics.RPS(num_classes=5)(probs, target)
    """

    higher_is_better = False
    squared_gaps: Tensor
    rows: Tensor

    def __init__(self, num_classes: int, ignore_index: int | None = -100, **kwargs: Any) -> None:
        super().__init__(num_classes, ignore_index, **kwargs)
        self.add_state("squared_gaps", torch.tensor(0.0), "sum")
        self.add_state("rows", torch.tensor(0), "sum")

    def update(self, preds: Tensor, target: Tensor) -> None:
        batch = self._of_probabilities(preds, target)
        reached, counted = batch.levels() >= batch.target[:, None], _counted(batch)
        gaps = batch.outputs.cumsum(1) - reached.to(batch.outputs.dtype)
        self.squared_gaps += (gaps.square().sum(1) * counted).sum()
        self.rows += counted.sum()

    def compute(self) -> Tensor:
        return self.squared_gaps / self.rows
