"""Reading a long text in pieces, each of which looks to the encoder like a whole short text."""

from collections.abc import Callable

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.utils.checkpoint import checkpoint

Encode = Callable[[Tensor, Tensor], Tensor]  # From ids and their mask to (rows, features).
_TOKENS_AT_ONCE, _TOKENS_AT_ONCE_ON_A_GPU = 4096, 32_768


class Pieces(BaseModel):
    """How texts are cut. The tokens that open and close a text open and close each piece too."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    tokens: int = Field(ge=1)  # Of the text's own, in one piece.
    opening: int = Field(ge=0)  # Such as [CLS], and any prefix.
    closing: int = Field(ge=0)

    def cut(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The pieces' ids and masks, as (rows, pieces, tokens), and their shares of each text."""
        width, frame = ids.shape[1], self.opening + self.closing
        starts = torch.arange(width // self.tokens + 1, device=ids.device)[:, None] * self.tokens
        places = torch.arange(torch.sym_min(width, self.tokens + frame), device=ids.device)
        total = mask.sum(1)[:, None, None] - frame
        own = (total - starts).clamp(0, self.tokens)
        shifts = torch.where(places < self.opening + own, starts, total - own)
        sources = (places + shifts * (places >= self.opening)).clamp(max=width - 1)
        cut = ids.gather(1, sources.flatten(1)).reshape(sources.shape)
        sizes = torch.maximum(own, (starts == 0).long())[..., 0]  # An empty text is one piece.
        return cut, (places < own + frame).long(), sizes / sizes.sum(1, keepdim=True)

    def read(self, encode: Encode, ids: Tensor, mask: Tensor) -> Tensor:
        """Each text's features: the mean of its pieces', weighted by their lengths."""
        ids, mask, shares = self.cut(ids, mask)
        ids, mask = ids.flatten(0, 1), mask.flatten(0, 1)
        if torch.compiler.is_exporting():
            # A piece past the end of a text has no share, but must not give NaN.
            features = encode(ids, torch.cat([torch.ones_like(mask[:, :1]), mask[:, 1:]], 1))
        else:
            features = _in_batches(encode, ids, mask, shares.flatten() > 0)
        return (features.reshape(*shares.shape, -1) * shares[..., None]).sum(1)


def _in_batches(encode: Encode, ids: Tensor, mask: Tensor, is_used: Tensor) -> Tensor:
    """Encode the used pieces by length, in little memory and with little padding."""
    lengths = mask.sum(1) * is_used
    order = lengths.argsort(descending=True, stable=True)[: int(is_used.sum())]
    most = _TOKENS_AT_ONCE if ids.device.type == "cpu" else _TOKENS_AT_ONCE_ON_A_GPU
    batches, found = order.split(max(1, most // ids.shape[1])), []
    for batch in batches:
        longest = int(lengths[batch[0]])
        arrays = ids[batch, :longest], mask[batch, :longest]
        if torch.is_grad_enabled() and len(batches) > 2:
            # Computing each batch again for its gradient costs a third more, and bounds the memory.
            found.append(checkpoint(encode, *arrays, use_reentrant=False))
        else:
            found.append(encode(*arrays))
    features = torch.cat(found)
    return features.new_zeros(len(ids), features.shape[1]).index_copy(0, order, features)
