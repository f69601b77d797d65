"""One face for convolutional and transformer networks, and the pooling of their feature maps."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor

from rung._core.arrays import Array
from rung.encoders.augmentation import (
    central_crop,
    cropped_side,
    mirror_some,
    paper_augmentation,
    random_crop,
)
from rung.encoders.blocks import filled_patches, layers_without_padding, through_blocks, tokens_of
from rung.encoders.encoder import Encoder, device_of, tensors
from rung.encoders.pretrained import keep_frozen_statistics
from rung.inputs.encoding import EncoderOptions

_QUICK_SIZE = 64
_LAST_LAYERS = 4
# The strongest and weakest patches of each channel keep a small lesion that the mean would lose.
_EXTREME_PATCHES = 8
_GROUP = 8
_AUGMENTATIONS = {"flips": mirror_some, "crop": random_crop, "paper": paper_augmentation}


def patch_depths(depth: int) -> list[int]:
    """The layers whose patches the detectors read. The last ones have lost too much detail."""
    return sorted({math.ceil(depth / 2), math.ceil(depth * 5 / 6)})


def _depths_read(depth: int) -> list[int]:
    return sorted({*patch_depths(depth), *range(max(1, depth - _LAST_LAYERS + 1), depth + 1)})


def scaled(pixels: Tensor) -> Tensor:
    """With each colour in one piece, since arithmetic on interleaved ones is not vectorised."""
    return pixels.contiguous().float() / 255


def _side_by_side(views: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(views), 1) if len(views) > 1 else views[0][:, None]


def _mean_of_highest(patches: Tensor, count: int) -> Tensor:
    """For each channel. A search is slow and a maximum is quick, so groups compete first."""
    rest = patches.shape[1] % _GROUP
    if patches.shape[1] >= 4 * _GROUP * count:
        groups = patches[:, rest:].unflatten(1, (_GROUP, -1))
        best = groups.amax(1).topk(count, 1).indices
        members = groups.gather(2, best[:, None].expand(-1, _GROUP, -1, -1)).flatten(1, 2)
        patches = torch.cat([patches[:, :rest], members], 1)
    return patches.topk(count, 1).values.mean(1)


class ImageEncoder(Encoder):
    """Takes uint8 pixels (rows, 3, size, size)."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: Any,
        mean: Sequence[float],
        std: Sequence[float],
        leading_tokens: tuple[int, int] | None,
        size: int,
        options: EncoderOptions,
    ) -> None:
        super().__init__()
        self.network = network.eval()
        self.register_buffer("mean", torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(std)[:, None, None], persistent=False)
        self.is_frozen = options.tune == "frozen"
        self.augment = options.augment
        self.skips_padding = bool(options.skip_padding)
        self.leading_tokens = leading_tokens
        self.is_timm = hasattr(network, "forward_features")
        self.keywords: dict[str, bool] = {}
        if (
            not self.is_timm
            and "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        ):
            self.keywords["interpolate_pos_encoding"] = True
        # Measured, since neither library has an attribute that gives this width for every model.
        with torch.no_grad():
            maps = self._probe(cropped_side(size) if self.augment == "crop" else size)
            self.out_features = self.pool(maps).shape[1]
        self.head_lr_factor = 20.0 if maps[0].dim() == 3 and options.pretrained else 1.0

    def _probe(self, size: int) -> list[Tensor]:
        if size > _QUICK_SIZE:
            with suppress(RuntimeError, AssertionError, ValueError):  # Some take one size only.
                return self.maps(torch.zeros(1, 3, _QUICK_SIZE, _QUICK_SIZE))
        return self.maps(torch.zeros(1, 3, size, size))

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not self.is_frozen)
        keep_frozen_statistics(self.network)
        return self

    def forward(self, pixels: Tensor, draws: Tensor | None = None) -> Tensor:
        values = scaled(pixels)
        views = self._views(values)
        if draws is not None and self.augment != "none":
            with torch.autocast(values.device.type, enabled=False):
                views = [_AUGMENTATIONS[self.augment or "flips"](values, draws)]
        return torch.stack([self.pool(self.maps(view), self.filled(view)) for view in views], 1)

    def with_patches(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The features, the patches, and which of those are no padding.

        Their shapes are (rows, views, width), (rows, views, patches, channels) and
        (rows, views, patches).
        """
        results = []
        for view in self._views(scaled(pixels)):
            layers = self._layers(view)
            is_filled = self.filled(view)
            pooled = self.pool(self._last_of(layers), is_filled)
            depths = [each for each in patch_depths(max(layers)) if each in layers] or [max(layers)]
            patches = torch.cat([self.patches(layers[depth]) for depth in depths], 2)
            if is_filled is None:
                is_filled = torch.ones_like(patches[..., 0], dtype=torch.bool)
            results.append((pooled, patches, is_filled))
        features, patches, is_filled = map(_side_by_side, zip(*results, strict=True))
        return features, patches, is_filled

    def _views(self, values: Tensor) -> list[Tensor]:
        if self.augment == "crop":
            return [central_crop(values)]
        return [values, values.flip(-1)] if self.augment == "flips" else [values]

    def filled(self, values: Tensor) -> Tensor | None:
        """Which patches of images in [0, 1] are read, or None if all are."""
        if not self.skips_padding:
            return None
        return filled_patches(255 * values, self.network.config.patch_size)

    def maps(self, values: Tensor) -> list[Tensor]:
        """The feature maps that are pooled, of images in [0, 1], in the network's own layout."""
        return self._last_of(self._layers(values))

    def _last_of(self, layers: dict[int, Tensor]) -> list[Tensor]:
        return [layers[depth] for depth in sorted(layers) if depth > max(layers) - _LAST_LAYERS]

    def _layers(self, values: Tensor) -> dict[int, Tensor]:
        """Feature maps by depth: the last and, of a frozen transformer, those that Rung reads."""
        if self.skips_padding or self.kernels_for_one_row:
            depths = _depths_read(self.network.config.num_hidden_layers)
            return dict(zip(depths, self.layers_at(values, depths), strict=True))
        with self.kernels.on(values.device):
            if self.is_timm:
                return {1: self.network.forward_features(self._normalised(values))}
            return self._layers_of_the_batch(self._normalised(values))

    def _normalised(self, values: Tensor) -> Tensor:
        values = (values - self.mean) / self.std
        # On a CPU, oneDNN's convolutions would else convert every layer's maps.
        return values.contiguous(memory_format=torch.channels_last) if values.is_cpu else values

    def layers_at(self, values: Tensor, depths: Sequence[int]) -> list[Tensor]:
        """Of a network that runs block by block: the normalised layers at these depths."""
        is_filled = self.filled(values)
        kernels = self.kernels_for_one_row
        with (kernels or self.kernels).on(values.device):
            tokens = tokens_of(self.network, self._normalised(values))
            if is_filled is None and kernels is None:
                return through_blocks(self.network, tokens, depths)
            if is_filled is None:
                is_filled = torch.ones_like(tokens[..., 0], dtype=torch.bool)
            return layers_without_padding(self.network, tokens, is_filled, depths)

    def _layers_of_the_batch(self, values: Tensor) -> dict[int, Tensor]:
        keywords: dict[str, Any] = {**self.keywords, "output_hidden_states": self.is_frozen}
        if self.network.config.model_type == "vit_mae":
            # It sorts the patches by this, which is random unless given.
            count = (values.shape[-1] // self.network.config.patch_size) ** 2
            keywords["noise"] = torch.arange(count, device=values.device).expand(
                values.shape[0], -1
            )
        result = self.network(values, **keywords)
        last = result.last_hidden_state
        norm = getattr(self.network, "layernorm", None)
        if self.is_frozen and last.dim() == 3 and norm is not None:
            states = result.hidden_states
            *earlier, deepest = _depths_read(len(states) - 1)
            alike = (depth for depth in earlier if states[depth].shape == last.shape)
            return {depth: norm(states[depth]) for depth in alike} | {deepest: last}
        return {1: last}

    def patches(self, layer: Tensor) -> Tensor:
        """A map as (rows, patches, channels), without any class or register tokens."""
        if layer.dim() == 3 and self.leading_tokens:
            return layer[:, sum(self.leading_tokens) :]
        if layer.dim() == 3:
            return layer[:, -(math.isqrt(layer.shape[1]) ** 2) :] if layer.shape[1] > 1 else layer
        if getattr(self.network, "output_fmt", "") == "NHWC":
            return layer.flatten(1, 2)
        return layer.flatten(2).mT

    def pool(self, maps: list[Tensor], is_filled: Tensor | None = None) -> Tensor:
        """Each map's summary of the image, and its mean, highest and lowest patches."""
        parts = []
        for layer in maps:
            patches = self.patches(layer)
            if is_filled is None:
                mean = patches.mean(1)
                for_highest = for_lowest = patches
            else:
                weights = is_filled[..., None].float()
                mean = (patches * weights).sum(1) / weights.sum(1)
                for_highest = patches - (1 - weights) * 1e4
                for_lowest = patches + (1 - weights) * 1e4
            if layer.dim() == 3:
                registers = self.leading_tokens[1] if self.leading_tokens else 0
                has_class_token = patches.shape[1] + registers < layer.shape[1]
                parts += [layer[:, 0], mean] if has_class_token else [mean]
            elif self.is_timm:
                parts.append(self.network.forward_head(layer, pre_logits=True))
            else:
                parts.append(mean)
            if self.is_frozen:
                count = min(_EXTREME_PATCHES, max(1, patches.shape[1] // 16))
                parts.append(_mean_of_highest(for_highest, count))
                if layer.dim() == 3:  # After a ReLU, the weakest patches are all zero.
                    parts.append(-_mean_of_highest(-for_lowest, count))
        return torch.cat(parts, 1)

    def heat(self, pixels: Array, slope_at: Callable[[Array], Array]) -> Array:
        """Gradient times each patch's departure from the mean features."""
        (values,) = tensors((pixels,), device_of(self))
        with torch.no_grad():
            maps = [layer.clone() for layer in self.maps(values / 255)]
        with torch.enable_grad():
            maps = [layer.requires_grad_() for layer in maps]
            features = self.pool(maps, self.filled(values / 255))[:, None]
            outer = torch.from_numpy(slope_at(features.detach().cpu().numpy())).to(features)
            slopes = torch.autograd.grad(features, maps, outer)
        heat = []
        for layer, slope in zip(maps, slopes, strict=True):
            patches = self.patches(layer.detach())[0]
            heat.append(((patches - patches.mean(0)) * self.patches(slope)[0]).sum(1))
        return torch.stack(heat).sum(0).cpu().numpy()
