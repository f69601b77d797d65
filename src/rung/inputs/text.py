"""Text: the talk's LSTM with its own vocabulary, or any transformers encoder."""

from collections import Counter
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn

from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs import pretrained
from rung.inputs.architecture import Architecture
from rung.inputs.base import Encoder, Feed, Input, Tensors
from rung.inputs.features import frozen_recipe
from rung.inputs.hub import Pooling, SentenceRecipe
from rung.metrics._confusion import Array

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_VOCABULARY = 20_000
_SPECIAL = ("[PAD]", "[UNK]", "[START]")
# Fewer rows cannot tune a transformer, and more take hours on a CPU.
_FEWEST_TO_TUNE, _MOST_TO_TUNE_ON_CPU = 1000, 100_000
_CHARACTERS_PER_TOKEN = 100  # Far above real text; it only spares tokenising a whole book.


class TextInput(Input):
    tensor_names: ClassVar[tuple[str, ...]] = ("input_ids", "attention_mask")
    free_axes: ClassVar[tuple[str, ...]] = ("rows", "tokens")

    architecture: Architecture | None  # None for the LSTM.
    tokenizer: str
    pad: int
    unknown: int | None
    max_tokens: int
    pooling: tuple[Pooling, ...] = ("mean",)
    unpooled_tokens: int = 0  # Those of a prefix that the encoder leaves out of its mean.

    @classmethod
    def recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        settings = settings.filled(encoder=DEFAULT_ENCODER)
        common = {"method": "corn", "folds": 1, "weight_decay": 0.01, "schedule": "cosine"}
        if settings.encoder == "lstm":
            return settings.filled(
                **common,
                max_tokens=256,
                hidden=(256,),
                dropout=0.3,
                batch_size=64,
                epochs=8,
                patience=3,
                lr=3e-3,
            )
        rows = int((dataset.official == "train").sum())
        can_tune = rows >= _FEWEST_TO_TUNE and (
            rows <= _MOST_TO_TUNE_ON_CPU or settings.accelerator != "cpu"
        )
        most = _source(settings).facts["most_tokens"]
        settings = settings.changed(max_tokens=min(settings.max_tokens or 128, most))
        settings = settings.filled(tune="full" if can_tune or not settings.pretrained else "frozen")
        if settings.tune == "frozen":
            return frozen_recipe(settings.filled(lr=2e-3), rows)
        is_small = getattr(_source(settings).network.config, "hidden_size", 768) < 512
        epochs = int(np.clip(20_000 / rows, 2, 6))
        return settings.filled(
            **common, batch_size=32, epochs=epochs, patience=0, lr=1e-4 if is_small else 3e-5
        )

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> Self:
        limit = settings.max_tokens or 128
        if settings.encoder == "lstm":
            words = _word_tokenizer(
                dataset.inputs.iloc[rows, 0].str[: limit * _CHARACTERS_PER_TOKEN]
            )
            return cls(
                architecture=None,
                tokenizer=_cutting(words, limit),
                pad=0,
                unknown=1,
                max_tokens=limit,
            )
        source = _source(settings)
        sentence = source.facts["sentence"]
        tokenizer = Tokenizer.from_str(source.facts["tokenizer"])
        tokenizer.no_padding()
        unpooled = 0 if sentence.pools_prefix else len(tokenizer.encode(sentence.prefix).ids) - 1
        return cls(
            architecture=source.architecture,
            tokenizer=_cutting(_prefixing(tokenizer, sentence), limit),
            pooling=sentence.pooling,
            unpooled_tokens=unpooled if sentence.prefix else 0,
            pad=source.facts["pad"],
            unknown=source.facts["unknown"],
            max_tokens=limit,
        )

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        return _TextFeed(self, inputs.iloc[:, 0])

    def stem(self, settings: FitSettings, fresh: bool) -> Encoder | None:
        return (
            self.encoder(settings, fresh)
            if self.architecture and settings.tune == "frozen"
            else None
        )

    def encoder(self, settings: FitSettings, fresh: bool) -> Encoder:
        if self.architecture is None:
            return _Lstm(Tokenizer.from_str(self.tokenizer).get_vocab_size(), settings)
        return _Transformer(
            pretrained.network_for(self.architecture, settings, fresh, lambda: _source(settings)),
            self.pooling,
            self.unpooled_tokens,
        )

    def probe(self, rows: int) -> Tensors:
        texts = ["not bad at all , really " * (1 + row * rows % 4) for row in range(rows - 1)]
        return self.feed(pd.DataFrame([*texts, ""], dtype="str")).take(np.arange(rows))

    def onnx_description(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "pad": self.pad, "max_tokens": self.max_tokens}

    def example(self, row: pd.Series) -> dict[str, Any]:
        text = row.iloc[0]
        return {"text": text if len(text) <= 400 else text[:400] + "…"}


def _source(settings: FitSettings) -> pretrained.Pretrained:
    return pretrained.load(str(settings.encoder), "text", settings.pretrained)


def _prefixing(tokenizer: Tokenizer, sentence: SentenceRecipe) -> Tokenizer:
    """Within the tokenizer, so that users of an exported model need not know of it."""
    steps = [normalizers.Prepend(sentence.prefix)] if sentence.prefix else []
    steps += [normalizers.Lowercase()] if sentence.lower_case else []
    if steps:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([*steps, *own])
    return tokenizer


def _cutting(tokenizer: Tokenizer, limit: int) -> str:
    tokenizer.no_padding()
    tokenizer.enable_truncation(limit)
    return str(tokenizer.to_str())


def _word_tokenizer(texts: pd.Series) -> Tokenizer:
    normalizer = normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    splitter = pre_tokenizers.BertPreTokenizer()
    counts = Counter(
        word
        for text in texts
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))
    )
    # A word seen once is left unknown, so that the unknown word is trained too.
    words = [*_SPECIAL, *(word for word, count in counts.most_common(_VOCABULARY) if count > 1)]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]"))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = processors.TemplateProcessing(
        "[START] $A", special_tokens=[("[START]", 2)]
    )
    return tokenizer


class _TextFeed(Feed):
    rows_at_once = 64
    lengths: Array

    def __init__(self, source: TextInput, texts: pd.Series) -> None:
        super().__init__()
        tokenizer = Tokenizer.from_str(source.tokenizer)
        # One token more than fits shows which texts are too long.
        tokenizer.enable_truncation(source.max_tokens + 1)
        shortened = texts.str[: source.max_tokens * _CHARACTERS_PER_TOKEN].tolist()
        cutting, tokens, cut = Tokenizer.from_str(source.tokenizer), [], 0
        for text in shortened:
            ids = tokenizer.encode(text).ids
            if len(ids) > source.max_tokens:
                ids, cut = cutting.encode(text).ids, cut + 1
            tokens.append(ids or [source.pad])
        self.pad = source.pad
        self.lengths = np.array([len(ids) for ids in tokens])
        self.starts = self.lengths.cumsum() - self.lengths
        self.ids = np.fromiter(chain.from_iterable(tokens), np.int32)
        if cut:
            self.warnings.append(
                f"{cut} of {len(texts)} texts are cut to {source.max_tokens} tokens (--max-tokens)."
            )
        if source.architecture and (self.ids == source.unknown).mean() > 0.1:
            self.warnings.append(
                "Over a tenth of the words are unknown to this encoder. For other languages, try "
                "--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )

    def take(self, rows: Array, seed: int | None = None) -> Tensors:
        steps = np.arange(self.lengths[rows].max())
        mask = steps < self.lengths[rows, None]
        ids = np.where(mask, self.ids.take(self.starts[rows, None] + steps, mode="clip"), self.pad)
        return torch.from_numpy(ids).long(), torch.from_numpy(mask).long()


class _Lstm(Encoder):
    def __init__(self, words: int, settings: FitSettings) -> None:
        super().__init__()
        hidden = settings.hidden or (256,)
        self.out_features = hidden[-1]
        self.embedding = nn.Embedding(words, 128, padding_idx=0)
        self.dropout = nn.Dropout(settings.dropout or 0.0)
        self.lstm = nn.LSTM(128, self.out_features, num_layers=len(hidden), batch_first=True)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states: Tensor = self.lstm(self.dropout(self.embedding(input_ids)))[0]
        last = attention_mask.sum(1)[:, None, None] - 1
        return states.gather(1, last.expand(-1, 1, self.out_features))


class _Transformer(Encoder):
    head_lr_factor = 10.0

    def __init__(self, network: Any, pooling: tuple[Pooling, ...], unpooled_tokens: int) -> None:
        super().__init__()
        self.pooling, self.unpooled_tokens = pooling, unpooled_tokens
        self.network = network.eval()
        with torch.no_grad():
            self.out_features = self(*torch.ones(2, 1, 2, dtype=torch.int64)).shape[-1]

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states: Tensor = self.network(
            input_ids=input_ids, attention_mask=attention_mask
        ).last_hidden_state
        mask = attention_mask[..., None].to(states.dtype)
        return torch.cat([self._pooled(states, mask, mode) for mode in self.pooling], -1)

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
