"""A frozen encoder that gives each image's patches too, reduced to their principal components.

Training keeps the patches in half precision. Prediction does not round them, or else an exported
file would differ from its model wherever a value lies close to a step.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import chain, islice
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rung._core.arrays import Array, Arrays, Stored, namespace, prefixed
from rung._core.errors import RungError, warn
from rung._core.progress import Forecast, progress, say
from rung._predictor import Predictor, Traced
from rung.encoders.encoder import (
    device_of,
    in_parts_that_fit,
    is_on_gpu,
    on_each_core,
    tensors,
)
from rung.encoders.feature_cache import Encoded, PatchCache
from rung.encoders.frozen import FrozenEncoder
from rung.encoders.image_encoders import ImageEncoder
from rung.encoders.kernels import Kernels
from rung.encoders.tracing import traced
from rung.encoders.weight_names import portable_weights
from rung.inputs.base import Evidence, Feed
from rung.inputs.encoding import mean_of_views
from rung.inputs.patches import MOST_CHANNELS, Layout, PatchFeed
from rung.learners.blend import Blend
from rung.learners.neural.detectors import PatchPredictor

SAMPLED_IMAGES = 100  # For the principal components.
_SAMPLED_PATCHES = 30_000
# Each component is divided by its variance to this power. 0.5 would make noise as loud as signal.
_WHITENING = 0.35
# So much of an image's mean patch is taken from each of its patches. That takes out much of the
# camera and the lighting, and leaves what is unusual within the image.
_OWN_MEAN_SHARE = 0.8
_TIME_OF_A_FIT = 1.2  # As a multiple of the encoder's.


def _halved(values: Tensor) -> Array:
    return values.clamp(-6e4, 6e4).half().cpu().numpy()


class Projection(nn.Module):
    """Takes patches to their leading principal components, partly whitened."""

    centre: Tensor
    axes: Tensor

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("axes", torch.zeros(channels, components))

    def fit(self, sample: Tensor) -> None:
        """Find the components of these patches, (patches, channels), with a mean variance of 1."""
        spread, centre = torch.std_mean(sample, 0, correction=0)
        spread = spread.clamp(min=0.01 * float(spread.mean()) + 1e-6)
        scaled = (sample - centre) / spread
        with Kernels():
            products = F.linear(scaled.T, scaled.T)
        variances, axes = torch.linalg.eigh(products.double() / len(sample))
        count = self.axes.shape[1]
        variances, axes = variances.flip(0)[:count].clamp(min=1e-3), axes.flip(1)[:, :count]
        factors = variances**-_WHITENING / (variances ** (1 - 2 * _WHITENING)).mean().sqrt()
        self.centre, self.axes = centre, (axes * factors).float() / spread[:, None]

    def forward(self, patches: Tensor, is_filled: Tensor) -> Tensor:
        """Patches (..., patches, channels) as (..., patches, components)."""
        weights = is_filled[..., None].float()
        with Kernels().on(patches.device):
            reduced = F.linear(patches.float() - self.centre, self.axes.T) * weights
        mean = reduced.sum(-2, keepdim=True) / weights.sum(-2, keepdim=True)
        return (reduced - _OWN_MEAN_SHARE * mean) * weights

    def of_image(self, encoded: Encoded) -> Array:
        """The components of an image's filled patches, in half precision."""
        views = torch.from_numpy(encoded.patches).split(encoded.is_filled.sum(1).tolist())
        return _halved(torch.cat([self(each, torch.ones(len(each))) for each in views]))


class _Whole(nn.Module):
    """Pixels to the three arrays that a `PatchFeed` gives, but in full precision."""

    def __init__(self, encoder: ImageEncoder, projection: Projection) -> None:
        super().__init__()
        self.encoder, self.projection = encoder, projection

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        features, patches, is_filled = self.encoder.with_patches(pixels)
        return features, self.projection(patches, is_filled), is_filled


class _Batch(NamedTuple):
    images: dict[int, Encoded | None]  # By row. None is one that is yet to be computed.
    waiting: dict[int, str]  # The digests of those that the cache lacks.
    pixels: Arrays  # Theirs.


def _read(feed: Feed, cache: PatchCache, rows: Array) -> _Batch:
    digests = dict(zip(rows.tolist(), feed.digests(rows), strict=True))
    images = {row: cache.read(digest) if digest else None for row, digest in digests.items()}
    waiting = {row: digest for row, digest in digests.items() if images[row] is None}
    return _Batch(images, waiting, feed.take(np.array(list(waiting))) if waiting else ())


def _counted(
    batches: Iterator[_Batch], advance: Callable[[int], None], forecast: Forecast
) -> Iterator[Encoded]:
    for batch in batches:
        forecast.advance(len(batch.waiting))
        advance(len(batch.images))
        yield from filter(None, batch.images.values())


@dataclass(frozen=True)
class PatchEncoder(FrozenEncoder):
    gives_parts: ClassVar[bool] = True

    module: ImageEncoder
    projection: Projection = field(default_factory=lambda: Projection(0, 0))
    sampled_rows: Array | None = None  # The training rows that the projection is to be fitted on.

    def before(self, predictor: Predictor) -> Predictor:
        assert isinstance(predictor, Blend)
        return OnPatches(self, predictor)

    def training_feed(self, feed: Feed, row_count: int) -> Feed:
        """Encode every image once, and fit the projection on the first of them."""
        assert self.sampled_rows is not None
        rows = np.r_[self.sampled_rows, np.setdiff1d(np.arange(row_count), self.sampled_rows)]
        digests = feed.digests(rows).astype("U64")
        _, firsts, sets = np.unique(digests, return_index=True, return_inverse=True)
        copies = dict(zip(rows.tolist(), rows[firsts[sets]].tolist(), strict=True))
        rows = rows[np.sort(firsts)]
        cache = PatchCache(_hash_of(f"{self._name} patches".encode()), self._name)
        if waiting := sum(not cache.has(digest) for digest in set(feed.digests(rows))):
            say(f"Computing the features of {waiting} rows once, for {cache.folder}")
        forecast = Forecast(waiting, _TIME_OF_A_FIT)
        batches = [rows[own] for own in feed.batch_positions(rows, is_on_gpu(self.module))]
        read = partial(_read, feed, cache)
        complete = partial(self._completed, feed, cache)
        with (
            progress("Features", len(rows)) as advance,
            on_each_core(self.module, read, complete, batches) as completed,
        ):
            images = _counted(completed, advance, forecast)
            sample = list(islice(images, len(self.sampled_rows)))
            result = self._empty_feed(sample, len(rows), row_count, cache)
            for row, each in zip(rows.tolist(), chain(sample, images), strict=True):
                if feed.problems:
                    raise RungError(next(iter(feed.problems.values())))
                result.put(row, each.features, self.projection.of_image(each), each.is_filled)
        result.repeat(copies)
        self.projection.to(device_of(self.module))
        if cache.trouble:
            warn(cache.trouble)
        result.features.warnings = feed.warnings
        return result

    def _empty_feed(
        self, sample: list[Encoded], images: int, row_count: int, cache: PatchCache
    ) -> PatchFeed:
        """Fit the projection, with as many components as so many images leave room for."""
        patches = np.concatenate([each.patches for each in sample])
        total = round(len(patches) / len(sample) * images)
        layout = Layout.of(total, min(MOST_CHANNELS, patches.shape[1]))
        chosen = np.random.default_rng(0).permutation(len(patches))[:_SAMPLED_PATCHES]
        self.projection.axes = torch.zeros(patches.shape[1], layout.channels)
        self.projection.fit(torch.from_numpy(patches[chosen]).float())
        features = np.empty((row_count, *sample[0].features.shape), np.float32)
        return PatchFeed(features, layout, cache.user)

    def _completed(self, feed: Feed, cache: PatchCache, batch: _Batch) -> _Batch:
        """The batch with the images that the cache lacked. They are computed, and added to it."""
        if not batch.waiting:
            return batch
        computed = chain.from_iterable(in_parts_that_fit(self._encode_at_once, batch.pixels))
        for (row, digest), each in zip(batch.waiting.items(), computed, strict=True):
            batch.images[row] = each
            if digest and row not in feed.problems:
                cache.write(digest, each)
        return batch

    @torch.no_grad()
    def _encode_at_once(self, pixels: Array) -> list[Encoded]:
        outputs = self.module.with_patches(*tensors((pixels,), device_of(self.module)))
        return [
            Encoded(features.cpu().numpy(), _halved(patches[is_filled]), is_filled.cpu().numpy())
            for features, patches, is_filled in zip(*outputs, strict=True)
        ]


def _hash_of(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


@dataclass(frozen=True)
class OnPatches(Predictor):
    """A blend that reads frozen features and patches, as a predictor of pixels."""

    encoder: PatchEncoder
    inner: Blend

    @property
    def has_one_peak(self) -> bool:  # type: ignore[override]
        return self.inner.has_one_peak

    @property
    def _detectors(self) -> list[PatchPredictor]:
        """Those of each target. A heat map shows the strongest evidence of any."""
        return [each for each in self.inner.members.values() if isinstance(each, PatchPredictor)]

    @cached_property
    def _whole(self) -> _Whole:
        return _Whole(self.encoder.module, self.encoder.projection)

    @cached_property
    def _name(self) -> str:
        """By which the cache knows this model's results."""
        arrays = self.inner.stored() | portable_weights(self.encoder.projection)
        described = f"{self.encoder._name} {self.inner.shares} {self._detectors[0].recipe}"
        return _hash_of(described.encode(), *(arrays[name].tobytes() for name in sorted(arrays)))

    @torch.no_grad()
    def _arrays(self, pixels: Array) -> Arrays:
        """What the blend's members read: the features, the patches, and the pixels themselves."""
        outputs = self._whole(*tensors((pixels,), device_of(self._whole)))
        return *(each.cpu().numpy() for each in outputs), pixels

    def probabilities(self, *arrays: Array) -> Any:
        return self.inner.probabilities(*self._arrays(*arrays))

    def over_with_features(
        self, feed: Feed, rows: Array, advance: Callable[[int], None] | None = None
    ) -> tuple[Array, Arrays]:
        def side_by_side(pixels: Array) -> Array:
            arrays = self._arrays(pixels)
            return np.hstack([mean_of_views(*arrays), self.inner.probabilities(*arrays)])

        both = self.encoder.cached(
            self._name, side_by_side, feed, rows, advance or (lambda _: None)
        )
        width = self.encoder.width
        return both[:, width:], (both[:, :width].astype(np.float32),)

    def stored(self) -> Stored:
        frozen = prefixed("frozen", portable_weights(self.encoder.module))
        projection = prefixed("projection", portable_weights(self.encoder.projection))
        return frozen | projection | self.inner.stored()

    def traced(self, symbols: Sequence[Any], examples: Arrays) -> Any:
        return self.traced_whole(symbols, examples).probs

    def traced_whole(self, symbols: Sequence[Any], examples: Arrays) -> Traced:
        arrays = [*traced(self._whole, symbols, examples), *symbols]
        alike = self._arrays(*examples)
        heats = [each.traced_evidence(arrays, alike) for each in self._detectors]
        heat = reduce(namespace(heats[0]).maximum, heats)
        return Traced(self.inner.traced(arrays, alike), (mean_of_views(*arrays),), (heat,))

    def heat(self, pixels: Array) -> Evidence:
        arrays = self._arrays(pixels)
        strongest = np.max([each.evidence(*arrays)[0] for each in self._detectors], axis=0)
        return Evidence(strongest, is_absolute=True)
