"""Methods that cut the scale into K-1 questions, and regression on the index."""

from collections.abc import Sequence
from typing import Unpack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rung.methods import _threshold_losses as losses
from rung.methods._batch import Batch, Weighting, full_precision, weights_of
from rung.methods._method import Method, assign, one_of, register


class _Cuts(Method):
    def _cuts(self, outputs: Tensor) -> Tensor:
        return self._sized(outputs, self.num_classes - 1)

    def _share_above(self, counts: Tensor) -> Tensor:
        return 1 - self._shares(counts).cumsum(0)[:-1]


@register("oe")
class OrdinalEncoding(_Cuts):
    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes, num_classes - 1)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.oe_loss(self._cuts(outputs), target, **weighting)

    def probs(self, outputs: Tensor) -> Tensor:
        return losses.coral_probs(self._cuts(outputs))

    def contradicts(self, outputs: Tensor) -> Tensor:
        return (outputs.diff(dim=-1) > 0).any(-1)

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        assign(self.linear.bias, self._share_above(counts).logit())


@register("ecoc")
class OrdinalCodes(OrdinalEncoding):
    codes: Tensor

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes)
        codes = losses.code_words(num_classes, self.linear.weight)
        self.register_buffer("codes", codes, persistent=False)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        batch = Batch(self._cuts(outputs), target, self.num_classes, **weighting)
        return losses.distance_to_codes(batch, self.codes.to(batch.outputs))


class _SharedScore(_Cuts):
    """One score minus thresholds that are ordered by construction."""

    def __init__(self, in_features: int, num_classes: int, link: losses.Link) -> None:
        super().__init__(in_features, num_classes, 1)
        self.link = link
        self.raw_gaps = nn.Parameter(torch.zeros(num_classes - 2))
        self.start_from(torch.ones(num_classes))

    def forward(self, features: Tensor) -> Tensor:
        # A leading gap of softplus(-inf) = 0 keeps the tensors non-empty at two classes.
        gaps = F.softplus(F.pad(self.raw_gaps, (1, 0), value=-1e4))
        return super().forward(features) - gaps.cumsum(0)

    def probs(self, outputs: Tensor) -> Tensor:
        return losses.clm_probs(self._cuts(outputs), self.link)

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        above = self._share_above(counts)
        if self.link == "cloglog":
            cuts = -(-above.log()).log()
        else:
            cuts = above.logit() if self.link == "logit" else torch.special.ndtri(above)
        assign(self.linear.bias, cuts[:1])
        assign(self.raw_gaps, (-cuts.diff()).expm1().log())


@register("coral")
class Coral(_SharedScore):
    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        task_weights: Tensor | Sequence[float] | None = None,
    ) -> None:
        super().__init__(in_features, num_classes, "logit")
        self.task_weights = None
        if task_weights is not None:
            like = torch.empty(0, dtype=torch.float64)
            self.task_weights = weights_of(task_weights, num_classes - 1, like, "task_weights")

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.coral_loss(
            self._cuts(outputs), target, task_weights=self.task_weights, **weighting
        )


@register("corn")
class Corn(_Cuts):
    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes, num_classes - 1)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.corn_loss(self._cuts(outputs), target, **weighting)

    def probs(self, outputs: Tensor) -> Tensor:
        return losses.corn_probs(self._cuts(outputs))

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        above = self._share_above(counts)
        assign(self.linear.bias, (above / F.pad(above[:-1], (1, 0), value=1.0)).logit())


@register("clm")
class CumulativeLink(_SharedScore):
    def __init__(self, in_features: int, num_classes: int, *, link: str = "logit") -> None:
        super().__init__(in_features, num_classes, one_of("link", link, losses.LINKS))

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.clm_loss(self._cuts(outputs), target, link=self.link, **weighting)


@register("regression")
class Regression(Method):
    """One score. The probabilities are a normal distribution around it, fitted by `finish`."""

    spread: Tensor

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes, 1)
        self.register_buffer("spread", torch.tensor(num_classes / 8))

    def forward(self, features: Tensor) -> Tensor:
        # Centred and stretched, so that one learning rate suits scales of any length.
        span = self.num_classes - 1
        return super().forward(features) * max(1.0, span / 4) + span / 2

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.regression_loss(outputs, target, num_classes=self.num_classes, **weighting)

    def probs(self, outputs: Tensor) -> Tensor:
        score = full_precision(self._sized(outputs, 1))
        edges = torch.arange(self.num_classes - 1, device=score.device) + 0.5
        return losses.clm_probs((score - edges) / self.spread, "probit")

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        span = self.num_classes - 1
        mean = self._shares(counts) @ torch.arange(self.num_classes).double()
        assign(self.linear.bias, (mean - span / 2) / max(1.0, span / 4))

    @torch.no_grad()
    def finish(self, outputs: Tensor, target: Tensor) -> None:
        self.spread.copy_(self.loss(outputs, target).sqrt().clamp(min=0.1))
