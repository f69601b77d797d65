"""The networks for text: an LSTM, and a transformer with its pooling."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rung.encoders.encoder import Encoder
from rung.encoders.hub import Pooling
from rung.encoders.kernels import Kernels
from rung.encoders.pieces import Pieces

_FEWEST_TOKENS_ALONE = 64  # Shorter texts are quicker together in float32 than alone in bfloat16.


class Lstm(Encoder):
    def __init__(self, words: int, hidden: tuple[int, ...], dropout: float) -> None:
        super().__init__()
        self.out_features = hidden[-1]
        self.embedding = nn.Embedding(words, 128, padding_idx=0)
        self.dropout = nn.Dropout(dropout)
        self.lstm = nn.LSTM(128, self.out_features, num_layers=len(hidden), batch_first=True)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states: Tensor = self.lstm(self.dropout(self.embedding(input_ids)))[0]
        last = attention_mask.sum(1)[:, None, None] - 1
        return states.gather(1, last.expand(-1, 1, self.out_features))


class Transformer(Encoder):
    head_lr_factor = 10.0

    def __init__(
        self,
        network: Any,
        pooling: tuple[Pooling, ...],
        unpooled_tokens: int,
        pieces: Pieces | None = None,
        reads_middle: bool = False,
    ) -> None:
        super().__init__()
        self.pooling, self.unpooled_tokens = pooling, unpooled_tokens
        self.pieces, self.reads_middle = pieces, reads_middle
        self.network = network.eval()
        with torch.no_grad():
            ones = torch.ones(1, 2, dtype=torch.int64)
            self.out_features = self._whole(ones, ones, self.kernels).shape[-1]

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        kernels = self.kernels_for_one_row
        if kernels is None:
            return self._features(input_ids, attention_mask, self.kernels)
        features = torch.empty(len(input_ids), 1, self.out_features)
        lengths = attention_mask.sum(1)
        is_short = lengths < _FEWEST_TOKENS_ALONE
        if is_short.any():
            width = lengths[is_short].max()
            short = input_ids[is_short, :width], attention_mask[is_short, :width]
            features[is_short] = self._features(*short, self.kernels)
        for row in (~is_short).nonzero():
            alone = input_ids[row, : lengths[row]], attention_mask[row, : lengths[row]]
            features[row] = self._features(*alone, kernels)
        return features

    def _features(self, ids: Tensor, mask: Tensor, kernels: Kernels) -> Tensor:
        encode = partial(self._whole, kernels=kernels)
        return (self.pieces.read(encode, ids, mask) if self.pieces else encode(ids, mask))[:, None]

    def _whole(self, ids: Tensor, mask: Tensor, kernels: Kernels) -> Tensor:
        with kernels.on(ids.device):
            found = self.network(
                input_ids=ids, attention_mask=mask, output_hidden_states=self.reads_middle
            )
        mask = mask[..., None].to(found.last_hidden_state.dtype)
        pooled = [self._pooled(found.last_hidden_state, mask, mode) for mode in self.pooling]
        if self.reads_middle:  # The last layer keeps a text's meaning, and drops its style.
            middle = found.hidden_states[len(found.hidden_states) // 2]
            pooled.append(self._pooled(middle, mask, "mean"))
        return torch.cat(pooled, -1)[:, 0]

    def _pooled(self, states: Tensor, mask: Tensor, mode: Pooling) -> Tensor:
        if mode == "cls":
            return states[:, :1]
        places = mask.float().cumsum(1) * mask
        if mode == "lasttoken":
            return (states * (places == places.amax(1, keepdim=True))).sum(1, keepdim=True)
        if self.unpooled_tokens:
            mask = mask * (places > self.unpooled_tokens)
        if mode == "max":
            return states.masked_fill(mask == 0, -1e4).amax(1, keepdim=True)
        weights = mask * places if mode == "weightedmean" else mask
        return (states * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True).clamp(min=1)
