"""An ordinal loss and metrics for the `Trainer` of transformers, and a pipeline for its models."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rung import methods, metrics
from rung._core.errors import RungError
from rung._core.jsonable import jsonable

__all__ = ["OrdinalObjective", "pipeline"]

_NO_LABEL = -100
# `from_pretrained` passes on only a config's own fields, so the record is a key within this one.
_RECORD_FIELD, _RECORD_MARK = "label2id", "rung "
_DEEPEST_LAST_LAYER = 8  # Steps of autograd's graph.


class OrdinalObjective:
    """A method for a model that keeps its own last layer, with `num_labels` outputs.

    Pass `config` to `from_pretrained`, `loss` as the Trainer's `compute_loss_func`, and `metrics`
    as its `compute_metrics`.

    Args:
        method: One of `rung.methods.names()`, such as "corn".
        num_classes: K, the number of levels, if `levels` does not name them.
        levels: The labels, lowest first. In training, a row's label is its place among them.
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
        num_classes: int | None = None,
        *,
        levels: Sequence[Any] | None = None,
        class_weight: Tensor | Sequence[float] | None = None,
        **options: Any,
    ) -> None:
        self.levels: list[Any] = jsonable(
            list(range(num_classes or 0) if levels is None else levels)
        )
        count = len(self.levels)
        if not 2 <= count == len(set(self.levels)) or num_classes not in (None, count):
            raise RungError("Give levels=[...], with two different labels or more, lowest first.")
        self._method, self._options = method, options
        with torch.random.fork_rng(devices=[]):
            self._head = methods.create(method, 1, count, **options)
            self.num_labels: int = self._head(torch.zeros(1, 1)).shape[-1]
        has_own_weights = any(
            not name.startswith("linear.") for name, _ in self._head.named_parameters()
        )
        if has_own_weights and method != "coral":
            raise RungError(
                f"The method {method!r} learns weights of its own, which the model would not "
                "train or save. Choose another, such as 'corn'."
            )
        if method == "kappa":
            raise RungError("The kappa loss cannot be added up over batches. Choose another.")
        self._class_weight = class_weight

    @property
    def config(self) -> dict[str, Any]:
        """Keywords for `from_pretrained`, which record the method and the levels in the model.

        Unless the outputs are a softmax over the levels, their names say that they are no grades.

        Examples:
            >>> OrdinalObjective("corn", levels=["bad", "fine", "good"]).config["id2label"][0]
            'not a grade: corn output 0 (open with rung.compat.transformers.pipeline)'
        """
        trial = torch.linspace(-1, 1, self.num_labels)[None]
        is_softmax = self.num_labels == len(self.levels) and torch.allclose(
            self.probs(trial), trial.softmax(1)
        )
        names = [
            f"not a grade: {self._method} output {place} (open with {__name__}.pipeline)"
            for place in range(self.num_labels)
        ]
        names = list(map(str, self.levels)) if is_softmax else names
        options = {name: x for name, x in self._options.items() if isinstance(x, str | int | float)}
        record = json.dumps({"method": self._method, "levels": self.levels, "options": options})
        return {
            "num_labels": self.num_labels,
            "id2label": dict(enumerate(names)),
            _RECORD_FIELD: {name: place for place, name in enumerate(names)}
            | {_RECORD_MARK + record: -1},
            "problem_type": "single_label_classification" if is_softmax else "regression",
        }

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
        if self._method == "coral" and logits.grad_fn:
            logits = _with_shared_weights(logits)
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
                f"Make it with **objective.config, or num_labels={self.num_labels}."
            )
        return logits


def _with_shared_weights(logits: Tensor) -> Tensor:
    """CORAL's outputs share one score, and differ in their biases alone.

    The last layer's rows are kept equal, and all get the same gradient. So it is saved and loaded
    as the plain layer that it is.
    """
    count = logits.shape[-1]
    if count == 1:
        return logits
    weight, bias = _last_layer_of(logits)
    score = (logits - bias).mean(-1, keepdim=True)
    # Through `data`, since autograd would refuse a changed weight.
    if not torch.allclose(weight.data, weight.data[:1], atol=1e-4):
        # Fine-tuning hardly moves a bias, so they start as far apart as they need to be.
        bias.data.copy_(torch.linspace(1, -1, count) * min(count - 1, 6))
    weight.data.copy_(weight.data.mean(0, keepdim=True))
    return score + bias


def _last_layer_of(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Its weight and bias. A loss is not given the model, but autograd's graph leads to them."""
    found: dict[int, Tensor] = {}
    nodes: list[Any] = [logits.grad_fn]
    for _ in range(_DEEPEST_LAST_LAYER):
        nodes = list({each for node in nodes for each, _ in node.next_functions if each})
        for own in (node.variable for node in nodes if hasattr(node, "variable")):
            if own.shape[:1] == logits.shape[-1:]:
                found.setdefault(own.ndim, own)
        if {1, 2} <= found.keys():
            return found[2], found[1]
    raise RungError("CORAL needs a last layer with a bias, and this model has none. Use 'corn'.")


def pipeline(model: str | Path, **keywords: Any) -> Any:
    """Open a text classifier that was trained with an `OrdinalObjective` and its `config`.

    Args:
        model: Its folder or its name on the Hub.
        **keywords: Those of `transformers.pipeline`, such as `device`.

    Returns:
        A pipeline. Its `label` is the median level, `score` that level's probability, and
        `probabilities` has every level's. With `top_k`, it lists the most probable levels.

    Examples:
        >>> rung.compat.transformers.pipeline("stars")("A fine film")  # doctest: +SKIP
    """
    import transformers

    class OrdinalPipeline(transformers.TextClassificationPipeline):  # type: ignore[misc]
        def postprocess(
            self, outputs: Any, function_to_apply: Any = None, top_k: Any = 1, _legacy: bool = True
        ) -> Any:
            probs = objective.probs(outputs["logits"].float())
            by_level = dict(zip(objective.levels, probs[0].tolist(), strict=True))
            if not _legacy:  # Its name for a call without `top_k`.
                ranked = sorted(by_level, key=by_level.__getitem__, reverse=True)[:top_k]
                return [{"label": level, "score": by_level[level]} for level in ranked]
            grade = objective.levels[int(methods.median(probs))]
            return {"label": grade, "score": by_level[grade], "probabilities": by_level}

    opened = transformers.pipeline(
        "text-classification", str(model), pipeline_class=OrdinalPipeline, **keywords
    )
    names = getattr(opened.model.config, _RECORD_FIELD) or ()
    if not (records := [name for name in names if name.startswith(_RECORD_MARK + "{")]):
        raise RungError(
            f"{model} does not record its method and levels. Open it with from_pretrained(folder, "
            "**objective.config), and save it again."
        )
    record = json.loads(records[0].removeprefix(_RECORD_MARK))
    objective = OrdinalObjective(record["method"], levels=record["levels"], **record["options"])
    return opened
