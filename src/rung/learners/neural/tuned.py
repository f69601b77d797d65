"""A fine-tuned copy of the frozen encoder, under detectors of its own."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rung._core.arrays import Array, Arrays, Stored
from rung._predictor import Predictor
from rung.encoders.blocks import keep_first_blocks
from rung.encoders.encoder import device_of, on_arrays, over_rows
from rung.encoders.image_encoders import patch_depths, scaled
from rung.encoders.kernels import Bfloat16Kernels
from rung.encoders.tracing import traced
from rung.encoders.weight_names import portable_weights, rebuilt
from rung.inputs.base import Feed
from rung.learners.featurisers import FittedFeaturiser
from rung.learners.neural.detectors import Detectors
from rung.learners.neural.patch_encoder import PatchEncoder
from rung.learners.tuned import Tuned


class TunedFold(nn.Module):
    def __init__(self, frozen: PatchEncoder, detectors: Detectors) -> None:
        super().__init__()
        self.depths = patch_depths(frozen.module.network.config.num_hidden_layers)
        self.encoder = copy.deepcopy(frozen.module)
        self.encoder.bfloat16_kernels = None  # They would keep the weights from before training.
        keep_first_blocks(self.encoder.network, self.depths[-1])
        self.projection = copy.deepcopy(frozen.projection)
        self.detectors = detectors

    @property
    def head(self) -> Any:
        return self.detectors.heads[0]

    def patches(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Of images in [0, 1]: the patches that the detectors read, and which are no padding."""
        layers = self.encoder.layers_at(values, self.depths)
        patches = torch.cat([self.encoder.patches(layer) for layer in layers], 2)
        is_filled = self.encoder.filled(values)
        if is_filled is None:
            is_filled = torch.ones_like(patches[..., 0], dtype=torch.bool)
        return self.projection(patches, is_filled), is_filled

    def outputs(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        return self.detectors.outputs(self.detectors.pooled(patches, is_filled))[0]

    def forward(self, pixels: Tensor) -> Tensor:
        """The head's outputs."""
        return self.outputs(*self.patches(scaled(pixels)))

    def finish_like(self, frozen: PatchEncoder) -> None:
        """Once the weights are final, grade in the frozen encoder's precision."""
        self.eval().requires_grad_(False)
        if frozen.module.bfloat16_kernels:
            self.encoder.bfloat16_kernels = Bfloat16Kernels()


class _MeanOfFolds(nn.ModuleList):
    def forward(self, pixels: Tensor) -> Tensor:
        folds: list[Any] = list(self)
        return torch.stack([fold.head.probs(fold(pixels)) for fold in folds]).mean(0)


class TunedPredictor(Predictor):
    """Takes the three arrays of a `PatchFeed` and then the pixels, and reads the pixels alone."""

    def __init__(self, folds: list[TunedFold]) -> None:
        self.module = _MeanOfFolds(folds).eval()

    def probabilities(self, *arrays: Array) -> Array:
        return on_arrays(self.module)(arrays[-1])

    def over(self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None) -> Array:
        return over_rows(self.module, feed, rows, advance, lambda *each: self.module(each[-1]))

    def stored(self) -> Stored:
        return portable_weights(self.module)

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return traced(self.module, symbols[-1:], examples[-1:])


def restored_tuned(
    learner: Tuned, stored: Stored, featuriser: FittedFeaturiser, level_count: int
) -> TunedPredictor:
    frozen = featuriser.frozen
    assert isinstance(frozen, PatchEncoder)
    _, count, channels = stored["0.detectors.weight"].shape
    fold_count = sum(name.endswith(".detectors.weight") for name in stored)

    def untrained() -> nn.Module:
        return _MeanOfFolds(
            TunedFold(frozen, Detectors(learner, 1, count, channels, level_count))
            for _ in range(fold_count)
        )

    folds = list(rebuilt(untrained, stored).to(device_of(frozen.module)))
    for fold in folds:
        fold.finish_like(frozen)
    return TunedPredictor(folds)
