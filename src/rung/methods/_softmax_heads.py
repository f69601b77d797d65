"""Methods with one output per level."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Unpack

import torch
from torch import Tensor

from rung.methods import _softmax_losses as losses
from rung.methods._batch import Batch, Weighting
from rung.methods._method import Method, Range, number, one_of, register


class Softmax(Method):
    def _logits(self, outputs: Tensor) -> Tensor:
        return self._sized(outputs, self.num_classes)

    def probs(self, outputs: Tensor) -> Tensor:
        return super().probs(self._logits(outputs))

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        self.linear.bias.copy_(self._starting_logits(self._shares(counts)))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        return shares.log() - shares.log().mean()


@register("ce")
class CrossEntropy(Softmax):
    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.ce_loss(self._logits(outputs), target, **weighting)


@register("exp-mse")
class ExpMse(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"lam": Range(0.001, 1, log=True)}

    def __init__(
        self, in_features: int, num_classes: int, *, lam: float = 0.05, power: float = 2.0
    ) -> None:
        super().__init__(in_features, num_classes)
        self.lam = number("lam", lam)
        self.power = number("power", power, low=1)  # Below 1 the gradient at 0 is infinite.

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.exp_mse_loss(
            self._logits(outputs), target, lam=self.lam, power=self.power, **weighting
        )


@register("mean-variance")
class MeanVariance(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"lam_mean": Range(0, 1), "lam_var": Range(0, 1)}

    def __init__(
        self, in_features: int, num_classes: int, *, lam_mean: float = 0.5, lam_var: float = 0.5
    ) -> None:
        super().__init__(in_features, num_classes)
        self.lam_mean = number("lam_mean", lam_mean)
        self.lam_var = number("lam_var", lam_var)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.mean_variance_loss(
            self._logits(outputs), target, lam_mean=self.lam_mean, lam_var=self.lam_var, **weighting
        )


class _SoftLabels(Softmax):
    labels: Tensor

    def _keep(self, labels: Tensor) -> None:
        # Stored as integer bits, so that .half() and .float() cannot round them.
        self.register_buffer("labels", labels.view(torch.int64), persistent=False)
        self.register_buffer("single_labels", labels.float().view(torch.int32), persistent=False)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        batch = Batch(self._logits(outputs), target, self.num_classes, **weighting)
        dtype = batch.outputs.dtype
        bits = self.labels if dtype == torch.float64 else self.get_buffer("single_labels")
        return losses.soft_label_loss(batch, bits.view(dtype).to(outputs.device))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        return super()._starting_logits(shares @ self.labels.cpu().view(torch.float64))


@register("binomial")
class Binomial(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"eta": Range(0.1, 1)}

    def __init__(self, in_features: int, num_classes: int, *, eta: float = 1.0) -> None:
        super().__init__(in_features, num_classes)
        levels = torch.arange(num_classes, dtype=torch.float64)
        self._keep(losses.binomial_labels(levels, number("eta", eta, high=1)))


@register("lp")
class Lp(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"p": Range(1, 2)}

    def __init__(
        self, in_features: int, num_classes: int, *, p: float = 1.3, eta: float = 1.0
    ) -> None:
        super().__init__(in_features, num_classes)
        levels = torch.arange(num_classes, dtype=torch.float64)
        self._keep(losses.lp_labels(levels, number("p", p, low=0.01), number("eta", eta, high=1)))


@register("wu-wass")
class WuWass(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"lam": Range(0.01, 100, log=True)}

    def __init__(
        self, in_features: int, num_classes: int, *, lam: float = 1.0, distance: str = "wasserstein"
    ) -> None:
        super().__init__(in_features, num_classes)
        self.lam = number("lam", lam)
        self.distance = one_of("distance", distance, ("wasserstein", "kl"))

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.wu_wass_loss(
            self._logits(outputs), target, lam=self.lam, distance=self.distance, **weighting
        )


@register("unimodal-net")
class UnimodalNet(Softmax):
    has_one_peak: ClassVar[bool] = True

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.unimodal_net_loss(self._logits(outputs), target, **weighting)

    def probs(self, outputs: Tensor) -> Tensor:
        return super().probs(losses.unimodal_logits(outputs))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        """The steps up to the most frequent level, from both ends, of a curve with one peak."""
        peak, heights = int(shares.argmax()), (shares / shares.min()).log() + 0.1
        rising = heights[: peak + 1].cummax(0).values.diff(prepend=heights.new_zeros(1))
        falling = heights[peak:].flip(0).cummax(0).values.diff(prepend=heights.new_zeros(1)).flip(0)
        steps = torch.cat([rising[:-1], rising[-1:].maximum(falling[:1]), falling[1:]])
        return steps.clamp(min=0.1).expm1().log()


@register("emd")
class EarthMover(Softmax):
    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.emd_loss(self._logits(outputs), target, **weighting)


@register("kappa")
class Kappa(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"ce_weight": Range(0.001, 1, log=True)}

    def __init__(self, in_features: int, num_classes: int, *, ce_weight: float = 0.0) -> None:
        super().__init__(in_features, num_classes)
        self.ce_weight = number("ce_weight", ce_weight)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.kappa_loss(
            self._logits(outputs), target, ce_weight=self.ce_weight, **weighting
        )


@register("cost-sensitive")
class CostSensitive(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"lam": Range(0.01, 10, log=True)}

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        lam: float = 1.0,
        costs: Tensor | Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__(in_features, num_classes)
        self.lam = number("lam", lam)
        self.costs = None
        if costs is not None:
            self.costs = losses.cost_matrix(costs, num_classes, torch.float64)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.cost_sensitive_loss(
            self._logits(outputs), target, lam=self.lam, costs=self.costs, **weighting
        )
