"""One face for convolutional and transformer networks, and the pooling of their feature maps."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

import torch
from torch import Tensor

from rung._core.arrays import Array
from rung.learners.featurisers import EncoderOptions
from rung.learners.neural.augmentation import mirror_some, paper_augmentation
from rung.learners.neural.encoder import Encoder, device_of, tensors
from rung.learners.neural.pretrained import keep_frozen_statistics

_QUICK_SIZE = 64
_LAST_LAYERS = 4
# The strongest and weakest patches of each channel keep a small lesion that the mean would lose.
_EXTREME_PATCHES = 8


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
            maps = self._probe(size)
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
        values = pixels.float() / 255
        views = [values, values.flip(-1)] if self.augment == "flips" else [values]
        if draws is not None and self.augment != "none":
            with torch.autocast(values.device.type, enabled=False):
                views = [
                    (paper_augmentation if self.augment == "paper" else mirror_some)(values, draws)
                ]
        return torch.stack([self.pool(self.maps(view)) for view in views], 1)

    def maps(self, values: Tensor) -> list[Tensor]:
        """The feature maps of images in [0, 1], in the network's own layout."""
        values = (values - self.mean) / self.std
        if self.is_timm:
            return [self.network.forward_features(values)]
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
            earlier = result.hidden_states[1:-1][1 - _LAST_LAYERS :]
            return [*(norm(each) for each in earlier if each.shape == last.shape), last]
        return [last]

    def patches(self, layer: Tensor) -> Tensor:
        """A map as (rows, patches, channels), without any class or register tokens."""
        if layer.dim() == 3 and self.leading_tokens:
            return layer[:, sum(self.leading_tokens) :]
        if layer.dim() == 3:
            return layer[:, -(math.isqrt(layer.shape[1]) ** 2) :] if layer.shape[1] > 1 else layer
        if getattr(self.network, "output_fmt", "") == "NHWC":
            return layer.flatten(1, 2)
        return layer.flatten(2).mT

    def pool(self, maps: list[Tensor]) -> Tensor:
        parts = []
        for layer in maps:
            patches = self.patches(layer)
            if layer.dim() == 3:
                registers = self.leading_tokens[1] if self.leading_tokens else 0
                has_class_token = patches.shape[1] + registers < layer.shape[1]
                parts += [layer[:, 0], patches.mean(1)] if has_class_token else [patches.mean(1)]
            elif self.is_timm:
                parts.append(self.network.forward_head(layer, pre_logits=True))
            else:
                parts.append(patches.mean(1))
            if self.is_frozen:
                count = min(_EXTREME_PATCHES, max(1, patches.shape[1] // 16))
                parts.append(patches.topk(count, 1).values.mean(1))
                if layer.dim() == 3:  # After a ReLU, the weakest patches are all zero.
                    parts.append(patches.topk(count, 1, largest=False).values.mean(1))
        return torch.cat(parts, 1)

    def heat(self, pixels: Array, slope_at: Callable[[Array], Array]) -> Array:
        """Gradient times each patch's departure from the mean features."""
        (values,) = tensors((pixels,), device_of(self))
        with torch.no_grad():
            maps = [layer.clone() for layer in self.maps(values / 255)]
        with torch.enable_grad():
            features = self.pool([layer.requires_grad_() for layer in maps])[:, None]
            outer = torch.from_numpy(slope_at(features.detach().cpu().numpy())).to(features)
            slopes = torch.autograd.grad(features, maps, outer)
        heat = []
        for layer, slope in zip(maps, slopes, strict=True):
            patches = self.patches(layer.detach())[0]
            heat.append(((patches - patches.mean(0)) * self.patches(slope)[0]).sum(1))
        return torch.stack(heat).sum(0).cpu().numpy()
