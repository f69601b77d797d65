"""Heads that predict the parameters of a distribution, which then has one peak."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Unpack

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rung.methods._batch import Batch, Weighting, full_precision
from rung.methods._method import Method, Range, assign, number, register
from rung.methods._softmax_losses import ce_loss

# Keeps the gradient by the mean, up to K / spread^2, within float16's range.
_LEAST_SPREAD = 0.05


class _Distribution(Method):
    has_one_peak: ClassVar[bool] = True

    def _levels(self, like: Tensor) -> Tensor:
        return torch.arange(self.num_classes, dtype=like.dtype, device=like.device)

    @torch.no_grad()
    def start_from(self, counts: Tensor) -> None:
        shares = self._shares(counts)
        mean = shares @ self._levels(shares)
        spread = (shares @ (self._levels(shares) - mean).square()).sqrt()
        assign(self.linear.bias, self._starting_bias(mean, spread))

    @abstractmethod
    def _starting_bias(self, mean: Tensor, spread: Tensor) -> Tensor: ...


class _Tempered(_Distribution):
    """Its outputs are K logits: one score's log-probabilities, over a learned temperature.

    Beckham and Pal 2017, Unimodal probability distributions for deep ordinal classification.
    """

    def __init__(self, in_features: int, num_classes: int) -> None:
        super().__init__(in_features, num_classes, 1)
        self.log_temperature = nn.Parameter(torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        score = full_precision(super().forward(features))
        levels = self._levels(score)
        log_factorials = levels.clamp(min=1).log().cumsum(0)  # ONNX has no lgamma.
        return self._logits(score, levels, log_factorials) / self.log_temperature.exp()

    @abstractmethod
    def _logits(self, score: Tensor, levels: Tensor, log_factorials: Tensor) -> Tensor: ...

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        return ce_loss(self._sized(outputs, self.num_classes), target, **weighting)

    def probs(self, outputs: Tensor) -> Tensor:
        return super().probs(self._sized(outputs, self.num_classes))


@register("binomial-head")
class BinomialHead(_Tempered):
    """Binomial(K - 1, sigmoid(score))."""

    def _logits(self, score: Tensor, levels: Tensor, log_factorials: Tensor) -> Tensor:
        return score * levels - (log_factorials + log_factorials.flip(0))

    def _starting_bias(self, mean: Tensor, spread: Tensor) -> Tensor:
        return (mean / (self.num_classes - 1)).logit()


@register("poisson-head")
class PoissonHead(_Tempered):
    """Poisson(softplus(score)), cut off at K - 1."""

    def _logits(self, score: Tensor, levels: Tensor, log_factorials: Tensor) -> Tensor:
        # Far to the left the rate underflows, but its logarithm is the score itself.
        log_rate = F.softplus(score.clamp(min=-10)).log() - F.relu(-10 - score)
        return log_rate * levels - log_factorials

    def _starting_bias(self, mean: Tensor, spread: Tensor) -> Tensor:
        return _before_softplus(mean)


@register("gaussian-head")
class GaussianHead(_Distribution):
    """A normal density at the levels. Its outputs are the mean, and the spread before softplus.

    The loss is cross-entropy plus `lam` times the squared spread. Araujo et al. 2020, DR|GRADUATE:
    uncertainty-aware deep learning-based diabetic retinopathy grading in eye fundus images.
    """

    search_space: ClassVar[Mapping[str, Range]] = {"lam": Range(0.01, 1, log=True)}

    def __init__(self, in_features: int, num_classes: int, *, lam: float = 0.5) -> None:
        super().__init__(in_features, num_classes, 2)
        self.lam = number("lam", lam)

    def _logits_and_spread(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = outputs.split(1, -1)
        spread = F.softplus(raw).clamp(min=_LEAST_SPREAD)
        return ((self._levels(mean) - mean) / spread).square() / -2, spread

    def loss(self, outputs: Tensor, target: Tensor, **weighting: Unpack[Weighting]) -> Tensor:
        batch = Batch(self._sized(outputs, 2), target, self.num_classes, **weighting)
        logits, spread = self._logits_and_spread(batch.outputs)
        entropy = F.cross_entropy(logits, batch.target, reduction="none")
        return batch.reduce(entropy + self.lam * spread[:, 0].square())

    def probs(self, outputs: Tensor) -> Tensor:
        return self._logits_and_spread(full_precision(self._sized(outputs, 2)))[0].softmax(-1)

    def _starting_bias(self, mean: Tensor, spread: Tensor) -> Tensor:
        return torch.stack([mean, _before_softplus(spread.clamp(min=0.3))])


def _before_softplus(values: Tensor) -> Tensor:
    return values + (-(-values).expm1()).log()
