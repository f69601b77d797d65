"""An ordinal loss and metrics for the `Trainer` of transformers."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from rung import methods, metrics
from rung._core.errors import RungError

__all__ = ["OrdinalObjective"]

_NO_LABEL = -100


class OrdinalObjective:
    """A method for a model that keeps its own last layer, with `num_labels` outputs.

    Pass `loss` as the Trainer's `compute_loss_func`, and `metrics` as its `compute_metrics`.

    Args:
        method: One of `rung.methods.names()`, such as "corn".
        num_classes: K, the number of levels.
        class_weight: A weight for each level.
        **options: The method's own.

    Examples:
        >>> objective = OrdinalObjective("corn", 5)
        >>> objective.num_labels
        4
    """

    def __init__(
        self,
        method: str,
        num_classes: int,
        *,
        class_weight: Tensor | Sequence[float] | None = None,
        **options: Any,
    ) -> None:
        with torch.random.fork_rng(devices=[]):
            self._head = methods.create(method, 1, num_classes, **options)
        if any(not name.startswith("linear.") for name, _ in self._head.named_parameters()):
            raise RungError(
                f"The method {method!r} learns weights of its own, which the model would not "
                "train or save. Choose another, such as 'corn'."
            )
        if method == "kappa":
            raise RungError("The kappa loss cannot be added up over batches. Choose another.")
        self._class_weight = class_weight
        self.num_labels: int = self._head.linear.out_features

    def loss(
        self, outputs: Any, labels: Tensor | None, num_items_in_batch: Tensor | int | None = None
    ) -> Tensor:
        """This batch's part of the mean loss per row.

        The Trainer adds up the batches of a step. So neither gradient accumulation nor the number
        of devices changes the gradient.

        Args:
            outputs: The model's output, or its logits.
            labels: Level indices, with -100 for none.
            num_items_in_batch: The number of labelled rows in all batches of the step.

        Returns:
            A scalar.

        Examples:
            >>> loss = OrdinalObjective("corn", 5).loss(torch.randn(3, 4), target)
        """
        if labels is None:
            raise RungError("The batch has no labels. Name their column 'labels'.")
        if not isinstance(outputs, Tensor):
            outputs = outputs["logits"] if isinstance(outputs, Mapping) else outputs[0]
        logits = self._checked(outputs)
        total = self._head.loss(logits, labels, class_weight=self._class_weight, reduction="sum")
        rows = (labels != _NO_LABEL).sum() if num_items_in_batch is None else num_items_in_batch
        # With DataParallel, the count comes once for each device.
        return total / torch.as_tensor(rows).flatten()[0].clamp(min=1)

    def probs(self, logits: Any) -> Tensor:
        """Each level's probability.

        Args:
            logits: The model's, or the `predictions` of `Trainer.predict`.

        Returns:
            Shape (..., K).

        Examples:
            >>> probs = OrdinalObjective("corn", 5).probs(torch.randn(3, 4))
        """
        logits = logits[0] if isinstance(logits, tuple) else logits
        return self._head.probs(self._checked(torch.as_tensor(logits)))

    def predict(self, logits: Any) -> Tensor:
        """The median level.

        Args:
            logits: The model's, or the `predictions` of `Trainer.predict`.

        Returns:
            Level indices.

        Examples:
            >>> grades = OrdinalObjective("corn", 5).predict(torch.randn(3, 4))
        """
        return methods.median(self.probs(logits))

    def metrics(self, evaluated: Any) -> dict[str, float]:
        """Score the Trainer's predictions.

        Args:
            evaluated: What the Trainer gives `compute_metrics`, with `predictions` and `label_ids`.

        Returns:
            The metrics of `rung.metrics.summary`, with `rps` and `nll`.

        Examples:
            >>> Trainer(model, compute_metrics=objective.metrics)  # doctest: +SKIP
        """
        count, labels = self._head.num_classes, torch.as_tensor(evaluated.label_ids).flatten()
        is_labelled = labels != _NO_LABEL
        probs = self.probs(evaluated.predictions).reshape(-1, count)[is_labelled]
        true = labels[is_labelled]
        return metrics.summary(true, methods.median(probs), count) | {
            "rps": metrics.rps(true, probs),
            "nll": metrics.nll(true, probs),
        }

    def _checked(self, logits: Tensor) -> Tensor:
        if logits.shape[-1:] != (self.num_labels,):
            raise RungError(
                f"The model's logits have shape {tuple(logits.shape)}. "
                f"Make it with num_labels={self.num_labels}."
            )
        return logits
