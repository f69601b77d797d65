"""Detectors over an image's patches, and the heads that grade by them.

Detector d gives patch p the score z_pd = w_d . x_p. Over an image's n patches, these are pooled by
a log-mean-exp (Pinheiro and Collobert 2015), which lies between their mean and their maximum:

    s_d = log(1/n * sum_p exp(2 z_pd)) / 2

One strong patch raises it, and so do many weaker ones. A method's head takes s to the levels.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rung import methods
from rung._core.arrays import Array, Arrays, Stored
from rung._predictor import Predictor
from rung.encoders.devices import find_accelerator
from rung.encoders.encoder import on_arrays
from rung.encoders.tracing import traced
from rung.encoders.weight_names import portable_weights, rebuilt
from rung.learners.patches import Patches

_SHARPNESS = 2.0


class Detectors(nn.Module):
    """Each fold's detectors and head. All folds are computed together, in one product."""

    centre: Tensor  # A typical s, which is subtracted before the head.
    # For heat maps: s in an image of a low level, how the expected level rises with s, and the
    # evidence that is drawn in full colour.
    calm: Tensor
    slopes: Tensor
    full_evidence: Tensor

    def __init__(
        self, learner: Patches, folds: int, count: int, channels: int, levels: int
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(folds, count, channels) / channels**0.5)
        self.recipe = f"{learner.method} {learner.method_options}"  # What the weights do not say.
        self.offset = nn.Parameter(torch.zeros(folds, count))
        self.heads: Any = nn.ModuleList(
            methods.create(learner.method, count, levels, **learner.method_options)
            for _ in range(folds)
        )
        for name in ("centre", "calm", "slopes"):
            self.register_buffer(name, torch.zeros(folds, count))
        self.register_buffer("full_evidence", torch.ones(()))

    def _scores(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        """2 z - log n, as (..., patches, all detectors). Padding's is too low to count."""
        scores = patches.float() @ (_SHARPNESS * self.weight.flatten(0, 1)).T
        weights = is_filled.float()
        shift = (weights - 1) * 1e4 - weights.sum(-1, keepdim=True).log()
        return scores + shift[..., None]

    def pooled(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        """Patches (..., patches, channels) to s, as (..., folds, detectors)."""
        pooled = self._scores(patches, is_filled).logsumexp(-2) / _SHARPNESS
        return pooled.reshape(*pooled.shape[:-1], *self.centre.shape)

    def outputs(self, pooled: Tensor) -> list[Tensor]:
        """What each fold's head makes of s."""
        centred = pooled - self.centre + self.offset
        return [head(centred[..., fold, :]) for fold, head in enumerate(self.heads)]

    def probs_by_fold(self, pooled: Tensor) -> Tensor:
        """The probabilities for s, as (folds, ..., levels)."""
        pairs = zip(self.heads, self.outputs(pooled), strict=True)
        return torch.stack([head.probs(outputs) for head, outputs in pairs])

    def forward(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        """The mean probabilities over folds and views."""
        return self.probs_by_fold(self.pooled(patches, is_filled)).mean(0).mean(1)

    def evidence(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        """How far each patch alone would raise the expected level of an image of a low level.

            sum_d slope_d * log(1 + exp(2 z_pd) / (n exp(2 calm_d))) / 2

        It is scaled by `full_evidence`, and has the shape (rows, patches).
        """
        scores = self._scores(patches[:, 0], is_filled[:, 0]) - _SHARPNESS * self.calm.flatten()
        rises = F.softplus(scores, threshold=40) / _SHARPNESS
        return (rises * self.slopes.flatten()).sum(-1) / self.full_evidence


class PatchPredictor(Predictor):
    """Takes the three arrays of a `PatchFeed`, and reads its patches."""

    def __init__(self, module: Detectors) -> None:
        self.module, self.recipe = module.eval(), module.recipe
        self.has_one_peak = module.heads[0].has_one_peak

    def probabilities(self, *arrays: Array) -> Array:
        return on_arrays(self.module)(*arrays[1:3])

    def evidence(self, *arrays: Array) -> Array:
        return on_arrays(self.module, self.module.evidence)(*arrays[1:3])

    def contradicts(self, *arrays: Array) -> Array | None:
        def outputs(*tensors: Tensor) -> Tensor:
            return self.module.outputs(self.module.pooled(*tensors))[0]

        first = torch.from_numpy(on_arrays(self.module, outputs)(*arrays[1:3]))
        answers = self.module.heads[0].contradicts(first)
        return None if answers is None else answers.numpy()

    def stored(self) -> Stored:
        return portable_weights(self.module)

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return traced(self.module, symbols[1:3], examples[1:3])

    def traced_evidence(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return traced(self.module, symbols[1:3], examples[1:3], "evidence")


def restored_detectors(
    learner: Patches, stored: Stored, level_count: int, accelerator: str
) -> PatchPredictor:
    if learner.method not in methods.names():  # Or else the saved model would be called damaged.
        raise methods.unknown(learner.method)
    folds, count, channels = stored["weight"].shape
    module = rebuilt(lambda: Detectors(learner, folds, count, channels, level_count), stored)
    return PatchPredictor(module.to(find_accelerator(accelerator)))
