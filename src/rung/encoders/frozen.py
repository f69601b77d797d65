"""A frozen encoder. Its features are computed once, cached, and read by every learner."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from rung._core.arrays import Array, Arrays, Stored
from rung._core.errors import RungError, warn
from rung._core.progress import Forecast, progress, say
from rung._predictor import Predictor, Traced
from rung.encoders.encoder import (
    Encoder,
    is_on_gpu,
    layers,
    on_arrays,
    on_each_core,
    tensors,
)
from rung.encoders.feature_cache import FeatureCache
from rung.encoders.tracing import traced
from rung.encoders.weight_names import portable_weights
from rung.inputs.base import ArrayFeed, Evidence, Feed
from rung.inputs.encoding import mean_of_views
from rung.inputs.text import EncodedTexts

_BATCHES_PER_WRITE = 16


def frozen_defaults(rows: int) -> dict[str, Any]:
    """How a network learns from the frozen features of so many rows."""
    return {
        "method": "lp",
        "folds": None if rows < 10_000 else 1,  # None is the number for any learner.
        "hidden": (),
        "dropout": 0.0,
        "batch_size": 64,
        "epochs": 30,
        "patience": 0,
        "lr": 1.5e-4,
        "weight_decay": 0.01,
        "schedule": "cosine",
    }


class FeatureEncoder(Encoder):
    """Standardises frozen features, and passes them through any hidden layers."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, hidden: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        widths = [width, *hidden]
        self.dropout = nn.Dropout(dropout)
        self.layers = layers(widths, 0)
        self.out_features = widths[-1]
        self.head_starts_at_zero = not hidden

    def adapt(self, feed: Feed, rows: Array, labels: Array) -> None:
        (features,) = tensors(feed.take(rows[:: max(1, len(rows) // 4000)]))
        spread, centre = torch.std_mean(features.flatten(0, 1), dim=0, correction=0)
        self.centre.copy_(centre)
        # The floor keeps a nearly constant feature from turning rounding noise into signal.
        self.spread.copy_(spread.clamp(min=0.05 * float(spread.mean()) + 1e-6))

    def forward(self, features: Tensor) -> Tensor:
        result: Tensor = self.layers(self.dropout((features - self.centre) / self.spread))
        return result


@dataclass(frozen=True)
class FrozenEncoder:
    gives_parts: ClassVar[bool] = False

    module: Encoder
    recipe: str  # All that decides the features, but for the weights.

    @property
    def width(self) -> int:
        return self.module.out_features

    @cached_property
    def _name(self) -> str:
        identity = hashlib.sha256(f"{self.recipe} {self.width}".encode())
        for weights in self.module.state_dict().values():
            identity.update(weights.cpu().contiguous().numpy())
        return identity.hexdigest()[:24]

    def before(self, predictor: Predictor) -> Predictor:
        return OnFeatures(self, predictor)

    def training_feed(self, feed: Feed, row_count: int) -> Feed:
        with progress("Features", row_count) as advance:
            result = ArrayFeed(self.features(feed, np.arange(row_count), advance, is_training=True))
        if feed.problems:
            raise RungError(next(iter(feed.problems.values())))
        result.warnings = feed.warnings
        return result

    def features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None], is_training: bool = False
    ) -> Array:
        """The rows' features. Those that the cache lacks are computed, and added to it."""
        return self.cached(self._name, on_arrays(self.module), feed, rows, advance, is_training)

    def cached(
        self,
        name: str,
        compute: Callable[..., Array],
        feed: Feed,
        rows: Array,
        advance: Callable[[int], None],
        is_training: bool = False,
    ) -> Array:
        """What `compute` makes of the rows' arrays, which the cache keeps under `name`."""
        cache, digests = FeatureCache(name, not feed.is_costly), feed.digests(rows)
        known = cache.read(set(digests) - {""})
        _, firsts = np.unique(digests.astype("U64"), return_index=True)
        # A file that cannot be read has no digest, and each such row needs its own reason.
        waiting = np.union1d(firsts, np.flatnonzero(digests == ""))
        waiting = np.array([place for place in waiting if digests[place] not in known], int)
        if len(waiting) and is_training:
            say(f"Computing the features of {len(waiting)} rows once, for {cache.folder}")
        forecast = Forecast(len(waiting) if is_training else 0)
        batches = [
            waiting[own] for own in feed.batch_positions(rows[waiting], is_on_gpu(self.module))
        ]
        unsaved: dict[str, Array] = {}
        with on_each_core(
            self.module, lambda own: feed.take(rows[own]), lambda arrays: compute(*arrays), batches
        ) as computed:
            for number, (places, features) in enumerate(zip(batches, computed, strict=True), 1):
                known |= dict(zip(digests[places], features, strict=True))
                sound = (digests[place] for place in places if rows[place] not in feed.problems)
                unsaved |= {digest: known[digest] for digest in sound}
                if number % _BATCHES_PER_WRITE == 0 or number == len(batches):
                    cache.write(unsaved)
                    unsaved = {}
                advance(len(places))
                forecast.advance(len(places))
        if cache.trouble and is_training:
            warn(cache.trouble)
        damaged = {digests[place] for place in waiting if rows[place] in feed.problems}
        for row, digest in zip(rows, digests, strict=True):
            if digest in damaged and row not in feed.problems:
                feed.take(row[None])  # A copy of a damaged file, which then gets its own reason.
        advance(len(rows) - len(waiting))
        return np.stack([known[digest] for digest in digests])


@dataclass(frozen=True)
class OnFeatures(Predictor):
    """A predictor of frozen features, as one of pixels or tokens."""

    encoder: FrozenEncoder
    inner: Predictor

    def probabilities(self, *arrays: Array) -> Any:
        return self.inner.probabilities(on_arrays(self.encoder.module)(*arrays))

    @property
    def has_one_peak(self) -> bool:  # type: ignore[override]
        return self.inner.has_one_peak

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        if not feed.is_costly:
            return super().over_with_features(feed, rows, advance)
        features = self.encoder.features(feed, rows, advance or (lambda count: None))
        return self.inner.over(ArrayFeed(features), np.arange(len(rows))), (features.mean(1),)

    def stored(self) -> Stored:
        weights = portable_weights(self.encoder.module)
        return {f"frozen.{name}": each for name, each in weights.items()} | self.inner.stored()

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.traced_whole(symbols, examples).probs

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        features = traced(self.encoder.module, symbols, examples)
        probs = self.inner.traced([features], (on_arrays(self.encoder.module)(*examples),))
        reads_images = examples[0].dtype == np.uint8
        return Traced(probs, (mean_of_views(features),), (None,)) if reads_images else Traced(probs)

    def heat(self, pixels: Array) -> Evidence:
        return Evidence(self.encoder.module.heat(pixels, self.inner.slope), is_absolute=False)


@dataclass(frozen=True)
class TokenKeepingEncoder(FrozenEncoder):
    """A frozen encoder of texts whose learners get the tokens too."""

    gives_parts: ClassVar[bool] = True

    def before(self, predictor: Predictor) -> Predictor:
        return OnFeaturesAndTokens(self, predictor)

    def training_feed(self, feed: Feed, row_count: int) -> Feed:
        features = super().training_feed(feed, row_count)
        assert isinstance(features, ArrayFeed)
        return EncodedTexts(features, feed)


@dataclass(frozen=True)
class OnFeaturesAndTokens(OnFeatures):
    def probabilities(self, *arrays: Array) -> Any:
        return self.inner.probabilities(on_arrays(self.encoder.module)(*arrays), *arrays)

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        features = traced(self.encoder.module, symbols, examples)
        alike = on_arrays(self.encoder.module)(*examples)
        return Traced(self.inner.traced([features, *symbols], (alike, *examples)))
