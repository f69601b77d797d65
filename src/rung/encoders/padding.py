"""Running a vision transformer without the black patches that pad an image to a square.

A transformer knows each patch by its position, so any of them can be left out. A quarter of a
retina's are black, and attention costs more than in proportion to their number.
"""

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
    brightest = F.max_pool2d(pixels.float().amax(1, keepdim=True), patch_size).flatten(1)
    is_filled = brightest > DARKEST + 0.5
    return is_filled | (is_filled.float().mean(1, keepdim=True) < _LEAST_SHARE)


def layers_without_padding(
    network: Any, tokens: Tensor, is_filled: Tensor, depths: Sequence[int]
) -> list[Tensor]:
    """The normalised output of the blocks at these depths, counted from 1.

    `tokens` are the embeddings, and `is_filled` marks the patches among them, which come last. The
    outputs for the other patches mean nothing.
    """
    leading = torch.ones_like(
        tokens[:, : tokens.shape[1] - is_filled.shape[1], 0], dtype=torch.bool
    )
    is_kept = torch.cat([leading, is_filled], 1)
    if not tokens.is_cpu or torch.compiler.is_exporting():
        # A GPU and an exported graph need whole batches. Hidden from attention, padding is as good
        # as absent.
        with _AttendingOnlyTo(is_kept):
            return _through_blocks(network, tokens, depths)
    layers = [torch.zeros_like(tokens) for _ in depths]
    for row, kept in enumerate(is_kept):
        outputs = _through_blocks(network, tokens[row, kept][None], depths)
        for layer, output in zip(layers, outputs, strict=True):
            layer[row, kept] = output[0]
    return layers


def _through_blocks(network: Any, tokens: Tensor, depths: Sequence[int]) -> list[Tensor]:
    # Releases of transformers differ in the name of this list.
    blocks = next(each for each in network.modules() if isinstance(each, nn.ModuleList))
    outputs = {}
    for depth, block in enumerate(blocks, 1):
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
