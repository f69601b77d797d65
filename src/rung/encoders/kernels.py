"""Quicker products, convolutions, attention and dropout for a pretrained network on a CPU.

A network's own code stays as its library wrote it. Only four of torch's functions are replaced
while it runs, and each only where the replacement is the quicker.
"""

import math
import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Fewer rows than this do not repay a conversion of the weights.
_FEWEST_ROWS_FOR_ONEDNN = 128
_SCORES_AT_ONCE = 2**19  # So that the scores of attention stay in the processor's cache.


@cache
def _avx512_processor() -> dict[str, Any]:
    """What the processor can do. It is empty unless torch and oneDNN use AVX-512 on it."""
    is_used = torch.backends.cpu.get_cpu_capability() == "AVX512"
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "ALL").upper()
    is_allowed = re.search("ALL|DEFAULT|BF16|FP16|AMX|AVX10", limit)
    if not (is_used and is_allowed and torch.backends.mkldnn.is_available()):
        return {}
    return dict(getattr(torch.cpu, "get_capabilities", dict)())  # Older releases do not tell.


def has_bfloat16() -> bool:
    """Without instructions for it, bfloat16 is slower than float32."""
    return bool(_avx512_processor().get("avx512_bf16"))


def prefers_onednn() -> bool:
    """torch multiplies float32 with Intel's MKL, which leaves AMD's AVX-512 unused."""
    return "AMD" in _avx512_processor().get("cpu_name", "")


@cache
def _has_onednn_for_x86() -> bool:
    return torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()


def _suits_onednn(rows: int) -> bool:
    """Whether this is float32 without gradients, and enough of it."""
    is_plain = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
    return is_plain and rows >= _FEWEST_ROWS_FOR_ONEDNN


class Kernels(TorchFunctionMode):
    """The replacements that keep the precision which the caller chose."""

    def on(self, device: torch.device) -> AbstractContextManager[Any]:
        """The context in which a network on this device is to run."""
        return self if device.type == "cpu" and not torch.compiler.is_exporting() else nullcontext()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if function is F.linear:
            function = self.linear
        elif function is F.conv2d:
            function = _convolution
        elif function is F.scaled_dot_product_attention:
            function = _attention
        elif function is F.dropout:
            function = _dropout
        return function(*arguments, **keywords or {})

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if not (_suits_onednn(math.prod(input.shape[:-1])) and prefers_onednn()):
            return F.linear(input, weight, bias)
        bias = None if bias is None else bias.to_mkldnn()
        return F.linear(input.contiguous().to_mkldnn(), weight.to_mkldnn(), bias).to_dense()


class Bfloat16Kernels(Kernels):
    """For a frozen transformer. The sums that run from layer to layer stay in float32.

    Rounding magnifies any difference in how a sum was made. So that a row's result does not depend
    on its batch, each row must go through the network by itself.
    """

    def __init__(self) -> None:
        super().__init__()
        self._rounded: dict[Tensor, Tensor] = {}

    def linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if weight not in self._rounded:
            self._rounded[weight] = weight.bfloat16()
        bias = None if bias is None else bias.bfloat16()
        return F.linear(input.bfloat16(), self._rounded[weight], bias)


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """On one thread, torch leaves a small batch's pointwise convolutions to MKL."""
    is_pointwise = weight.shape[2:] == (1, 1) and (stride, padding) == ((1, 1), (0, 0))
    if is_pointwise and _suits_onednn(input[:, 0].numel()) and _has_onednn_for_x86():
        return torch.mkldnn_convolution(input, weight, bias, padding, stride, (1, 1), groups)
    return F.conv2d(input, weight, bias, stride, padding, dilation, groups)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    **others: Any,
) -> Tensor:
    """Attention as plain products. torch's own is the quicker only in float32, without dropout."""
    is_ordinary = query.dim() == 4 and query.shape == key.shape and not (is_causal or others)
    if not (is_ordinary and (dropout_p or value.dtype == torch.bfloat16)):
        return F.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, **others
        )
    rows, heads, tokens, width = query.shape
    # A shift of all keys changes no weight, and leaves smaller scores to be rounded.
    key = key - key.mean(2, keepdim=True)
    query = query * (width**-0.5 if scale is None else scale)
    parts = [query, key.mT.contiguous(), value]
    if attn_mask is not None:
        # Not minus infinity, which would give NaN in a row that is all masked.
        shifts = (~attn_mask) * -1e4 if attn_mask.dtype == torch.bool else attn_mask
        parts.append(shifts.to(value.dtype).expand(rows, heads, -1, tokens))
    heads_at_once = max(1, _SCORES_AT_ONCE // tokens**2)
    pieces = zip(*(part.flatten(0, 1).split(heads_at_once) for part in parts), strict=True)
    results = []
    for queries, keys, values, *masks in pieces:
        scores = torch.baddbmm(masks[0], queries, keys) if masks else queries @ keys
        results.append(_dropout(_softmax(scores), dropout_p) @ values)
    return torch.cat(results).reshape(rows, heads, tokens, -1)


def _softmax(scores: Tensor) -> Tensor:
    """oneDNN's takes two thirds of the time of torch's own, but has no gradient."""
    if scores.requires_grad or not _avx512_processor():
        return scores.softmax(-1)
    return scores.to_mkldnn().softmax(-1).to_dense()


def _dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """torch draws a whole random number for each value, on one core. Here one serves eight."""
    if not (training and 0 < p < 1):
        return F.dropout(input, p, training, inplace)
    count = input.numel()
    numbers = torch.empty(count // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
    draws = numbers.view(torch.uint8)[:count].reshape(input.shape)
    dropped = min(round(p * 256), 255)
    # In place, since torch does not vectorise a comparison that gives booleans.
    return input * draws.ge_(dropped).to(input.dtype).mul_(256 / (256 - dropped))
