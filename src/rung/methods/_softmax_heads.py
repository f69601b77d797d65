"""Methods with one output per level."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Unpack

import torch
from torch import Tensor

from rung.methods import _soft_labels as soft
from rung.methods import _softmax_losses as losses
from rung.methods._batch import Batch, Weighting
from rung.methods._method import Method, Range, assign, number, one_of, register, switch


class Softmax(Method):
    def _logits(self, outputs: Tensor) -> Tensor:
        return self._sized(outputs, self.num_classes)

    def probs(self, outputs: Tensor) -> Tensor:
        return super().probs(self._logits(outputs))

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        assign(self.linear.bias, self._starting_logits(self._shares(counts)))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        return shares.log() - shares.log().mean()


@register("ce")
class CrossEntropy(Softmax):
    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.ce_loss(self._logits(outputs), target, **weighting)


@register("exp-mse")
class ExpMse(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"lam": Range(0.001, 1, log=True)}
    _options_since_1_0: ClassVar[tuple[str, ...]] = ("normalize",)
    normalize = False  # For a module that 1.0 pickled.

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        lam: float = 0.05,
        power: float = 2.0,
        normalize: bool = False,
    ) -> None:
        super().__init__(in_features, num_classes)
        self.lam = number("lam", lam)
        self.power = number("power", power, low=1)  # Below 1 the gradient at 0 is infinite.
        self.normalize = switch("normalize", normalize)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.exp_mse_loss(
            self._logits(outputs),
            target,
            lam=self.lam,
            power=self.power,
            normalize=self.normalize,
            **weighting,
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
    single_labels: Tensor

    def _levels(self) -> Tensor:
        return torch.arange(self.num_classes, dtype=torch.float64)

    def _keep(self, labels: Tensor) -> None:
        # Stored as integer bits, so that .half() and .float() cannot round them.
        self.register_buffer("labels", labels.view(torch.int64), persistent=False)
        self.register_buffer("single_labels", labels.float().view(torch.int32), persistent=False)

    def _labels_like(self, outputs: Tensor) -> Tensor:
        bits = self.labels if outputs.dtype == torch.float64 else self.single_labels
        return bits.view(outputs.dtype).to(outputs.device)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        batch = Batch(self._logits(outputs), target, self.num_classes, **weighting)
        return soft.soft_label_loss(batch, self._labels_like(batch.outputs))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        return super()._starting_logits(shares @ self.labels.cpu().view(torch.float64))


class _FixedShape(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"eta": Range(0.1, 1)}
    _table: Callable[[Tensor, float], Tensor]

    def __init__(self, in_features: int, num_classes: int, *, eta: float = 1.0) -> None:
        super().__init__(in_features, num_classes)
        self._keep(self._table(self._levels(), number("eta", eta, high=1)))


@register("binomial")
class Binomial(_FixedShape):
    _table = staticmethod(soft.binomial_labels)


@register("beta")
class Beta(_FixedShape):
    _table = staticmethod(soft.beta_labels)


@register("poisson")
class Poisson(_FixedShape):
    _table = staticmethod(soft.poisson_labels)


@register("lp")
class Lp(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"p": Range(1, 2)}

    def __init__(
        self, in_features: int, num_classes: int, *, p: float = 1.3, eta: float = 1.0
    ) -> None:
        super().__init__(in_features, num_classes)
        options = number("p", p, low=0.01), number("eta", eta, high=1)
        self._keep(soft.lp_labels(self._levels(), *options))


@register("sord")
class Sord(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"alpha": Range(0.3, 5, log=True)}

    def __init__(
        self, in_features: int, num_classes: int, *, alpha: float = 1.0, power: float = 1.0
    ) -> None:
        super().__init__(in_features, num_classes)
        options = number("alpha", alpha, low=0.001), number("power", power, low=0.01)
        self._keep(soft.sord_labels(self._levels(), *options))


@register("triangular")
class Triangular(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"alpha": Range(0.01, 0.2)}

    def __init__(
        self, in_features: int, num_classes: int, *, alpha: float = 0.05, eta: float = 1.0
    ) -> None:
        super().__init__(in_features, num_classes)
        # A wider triangle would reach past the neighbours.
        options = number("alpha", alpha, high=0.2), number("eta", eta, high=1)
        self._keep(soft.triangular_labels(self._levels(), *options))


@register("geometric")
class Geometric(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"alpha": Range(0.01, 0.45)}

    def __init__(
        self, in_features: int, num_classes: int, *, alpha: float = 0.1, eta: float = 1.0
    ) -> None:
        super().__init__(in_features, num_classes)
        options = number("alpha", alpha, low=0.001, high=0.5), number("eta", eta, high=1)
        self._keep(soft.geometric_labels(self._levels(), *options))


@register("slace")
class Slace(_SoftLabels):
    search_space: ClassVar[Mapping[str, Range]] = {"alpha": Range(0.3, 5, log=True)}
    order: Tensor

    def __init__(
        self,
        in_features: int,
        num_classes: int,
        *,
        alpha: float = 1.0,
        counts: Tensor | Sequence[float] | None = None,
    ) -> None:
        super().__init__(in_features, num_classes)
        order, labels = soft.slace_labels(self._levels(), number("alpha", alpha, low=0.001), counts)
        self.register_buffer("order", order, persistent=False)
        self._keep(labels)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        batch = Batch(self._logits(outputs), target, self.num_classes, **weighting)
        order = self.order.to(outputs.device)
        return soft.accumulating_loss(batch, order, self._labels_like(batch.outputs))

    def _starting_logits(self, shares: Tensor) -> Tensor:
        return Softmax._starting_logits(self, shares)  # Its labels are not in the levels' order.


@register("cdw-ce")
class DistanceWeighted(Softmax):
    search_space: ClassVar[Mapping[str, Range]] = {"power": Range(0.5, 6)}

    def __init__(self, in_features: int, num_classes: int, *, power: float = 2.0) -> None:
        super().__init__(in_features, num_classes)
        self.power = number("power", power, low=0.01, high=10)

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return losses.cdw_ce_loss(self._logits(outputs), target, power=self.power, **weighting)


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
