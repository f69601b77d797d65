"""Running a vision transformer block by block, without the black patches that pad an image.

A transformer knows each patch by its position, so any of them can be left out. A quarter of a
retina's are black, and attention costs more than in proportion to their number.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rung.inputs.padding import DARKEST

_LEAST_SHARE = 1 / 16  # An image with fewer patches that are not black is read whole.
# These add the positions once, before their blocks.
MODEL_TYPES = ("dinov2", "dinov2_with_registers", "vit")


def filled_patches(pixels: Tensor, patch_size: int) -> Tensor:
    """Which patches are not black, as (rows, patches). A nearly black image keeps all of them."""
    side = pixels.shape[-1] // patch_size
    grey = pixels[..., : side * patch_size, : side * patch_size].float().amax(1)
    strips = grey.unflatten(1, (side, patch_size)).amax(2)
    brightest: Tensor = strips.unflatten(2, (side, patch_size)).amax(3).flatten(1)
    is_filled = brightest > DARKEST + 0.5
    return is_filled | (is_filled.float().mean(1, keepdim=True) < _LEAST_SHARE)


def blocks_of(network: nn.Module) -> nn.ModuleList:
    """Releases of transformers differ in the name of this list."""
    return next(each for each in network.modules() if isinstance(each, nn.ModuleList))


def keep_first_blocks(network: Any, count: int) -> None:
    del blocks_of(network)[count:]
    network.config.num_hidden_layers = count


def tokens_of(network: Any, values: Tensor) -> Tensor:
    """The embeddings of any class and register tokens, and then of the patches."""
    embed = network.embeddings
    if "interpolate_pos_encoding" in inspect.signature(embed.forward).parameters:
        return torch.as_tensor(embed(values, interpolate_pos_encoding=True))
    return torch.as_tensor(embed(values))


def layers_without_padding(
    network: Any, tokens: Tensor, is_filled: Tensor, depths: Sequence[int]
) -> list[Tensor]:
    """The normalised output of the blocks at these depths, counted from 1.

    `is_filled` marks the patches to read. The outputs for the others mean nothing.
    """
    leading = torch.ones_like(
        tokens[:, : tokens.shape[1] - is_filled.shape[1], 0], dtype=torch.bool
    )
    is_kept = torch.cat([leading, is_filled], 1)
    if not tokens.is_cpu or torch.compiler.is_exporting():
        return _as_one_batch(network, tokens, is_kept, depths)
    layers = [torch.zeros_like(tokens) for _ in depths]
    for row, kept in enumerate(is_kept):
        outputs = through_blocks(network, tokens[row, kept][None], depths)
        for layer, output in zip(layers, outputs, strict=True):
            layer[row, kept] = output[0]
    return layers


def _as_one_batch(
    network: Any, tokens: Tensor, is_kept: Tensor, depths: Sequence[int]
) -> list[Tensor]:
    """For a GPU and an exported graph. Padding that all rows have is left out.

    The rest is hidden from attention, and so as good as absent.
    """
    places = is_kept.any(0).nonzero()[:, 0]
    torch._check(places.shape[0] > 1)  # The exporter cannot tell.
    with _AttendingOnlyTo(is_kept.index_select(1, places)):
        outputs = through_blocks(network, tokens.index_select(1, places), depths)
    sources = (is_kept.any(0).cumsum(0) - 1).clamp(min=0)
    return [output.index_select(1, sources) for output in outputs]


def through_blocks(network: Any, tokens: Tensor, depths: Sequence[int]) -> list[Tensor]:
    outputs = {}
    for depth, block in enumerate(blocks_of(network), 1):
        tokens = block(tokens)
        if depth in depths:
            outputs[depth] = network.layernorm(tokens)
    return [outputs[depth] for depth in depths]


class _AttendingOnlyTo(TorchFunctionMode):
    """Adds a mask to every attention, since these networks' blocks take none."""

    def __init__(self, is_kept: Tensor) -> None:
        super().__init__()
        self.mask = is_kept[:, None, None, :]

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        if function is F.scaled_dot_product_attention:
            keywords = keywords | {"attn_mask": self.mask}
        return function(*arguments, **keywords)
