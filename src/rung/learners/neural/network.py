"""The network's predictor: an encoder and a head per fold, whose probabilities are averaged."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rung import methods
from rung._core.arrays import Array, Arrays, Stored
from rung._predictor import Predictor, Traced
from rung.encoders.encoder import (
    Encoder,
    device_of,
    level_slope,
    on_arrays,
    over_rows,
    tensors,
)
from rung.encoders.tracing import traced
from rung.encoders.weight_names import portable_weights
from rung.inputs.base import Evidence, Feed


class FoldNetwork(nn.Module):
    def __init__(self, encoder: Encoder, head: methods.Method) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, *inputs: Tensor) -> Tensor:
        """The head's outputs, as (rows, views, width)."""
        outputs: Tensor = self.head(self.encoder(*inputs))
        return outputs

    def probs(self, outputs: Tensor) -> Tensor:
        return self.head.probs(outputs).mean(1)

    def slope_at(self, encoded: Array) -> Array:
        (features,) = tensors((encoded,), device_of(self))
        return level_slope(lambda each: self.probs(self.head(each)), features)


class FoldNetworks(nn.ModuleList):
    def forward(self, *inputs: Tensor) -> Tensor:
        folds: list[Any] = list(self)
        return torch.stack([each.probs(each(*inputs)) for each in folds]).mean(0)

    def with_features(self, *inputs: Tensor) -> Tensor:
        """The probabilities, and beside them the first fold's features."""
        folds: list[Any] = list(self)
        encoded = [each.encoder(*inputs) for each in folds]
        probs = [each.probs(each.head(own)) for each, own in zip(folds, encoded, strict=True)]
        return torch.cat([torch.stack(probs).mean(0), encoded[0].mean(1)], 1)


class Network(Predictor):
    def __init__(self, folds: list[FoldNetwork]) -> None:
        self.folds, self.module = folds, FoldNetworks(folds).eval()
        self.has_one_peak = folds[0].head.has_one_peak

    def probabilities(self, *arrays: Array) -> Array:
        return on_arrays(self.module)(*arrays)

    def over(self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None) -> Array:
        return over_rows(self.module, feed, rows, advance)

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        if not feed.is_costly:
            return super().over_with_features(feed, rows, advance)
        both = over_rows(self.module, feed, rows, advance, self.module.with_features)
        width = self.folds[0].encoder.out_features
        return both[:, :-width], (both[:, -width:],)

    def stored(self) -> Stored:
        return portable_weights(self.module)

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return traced(self.module, symbols, examples)

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        if examples[0].dtype != np.uint8:
            return super().traced_whole(symbols, examples)
        both = traced(self.module, symbols, examples, "with_features")
        count = self.folds[0].head.num_classes
        return Traced(both[:, :count], (both[:, count:],), (None,))

    def representation(self, *arrays: Array) -> Array:
        return on_arrays(self.module, self.folds[0].encoder)(*arrays)[:, 0]

    def contradicts(self, *arrays: Array) -> Array | None:
        first = self.folds[0]
        answers = first.head.contradicts(torch.from_numpy(on_arrays(first)(*arrays)))
        return None if answers is None else answers.numpy()

    def slope(self, features: Array) -> Array:
        return level_slope(self.module, *tensors((features,), device_of(self.module)))

    def heat(self, pixels: Array) -> Evidence:
        total = np.sum([each.encoder.heat(pixels, each.slope_at) for each in self.folds], 0)
        return Evidence(total, is_absolute=False)
