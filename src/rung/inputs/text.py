"""Text as tokens, by an encoder's tokenizer or by a vocabulary of the training texts."""

import hashlib
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array, Arrays
from rung.data.dataset import Dataset
from rung.inputs import vocabulary
from rung.inputs.base import TOKENS_AT_ONCE, ArrayFeed, Feed, Heat, Input, PartFeed
from rung.reading.arrow import TEXT

if TYPE_CHECKING:
    from tokenizers import Tokenizer

MOST_TOKENS = 32_768  # By default. It holds 5,000 words, even if each is read as six fragments.
_CHARACTERS_PER_TOKEN = 100  # Far above real text; it only spares tokenising a whole book.


class Tokens(NamedTuple):
    """Texts as the learners that count words take them."""

    ids: Any
    mask: Any


class TextInput(Input):
    tokenizer: str
    pad: int
    unknown: int | None
    max_tokens: int
    has_own_words: bool = False  # Whether the vocabulary is that of the training texts.

    @classmethod
    def of_tokenizer(
        cls, tokenizer: "Tokenizer", max_tokens: int, pad: int, unknown: int | None
    ) -> Self:
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        return cls(tokenizer=tokenizer.to_str(), pad=pad, unknown=unknown, max_tokens=max_tokens)

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, max_tokens: int, splits_words: bool) -> Self:
        shortened = dataset.inputs.iloc[rows, 0].str[: max_tokens * _CHARACTERS_PER_TOKEN]
        tokenizer = vocabulary.tokenizer_of(shortened, dataset.owners[rows].tolist(), splits_words)
        fitted = cls.of_tokenizer(tokenizer, max_tokens, vocabulary.PAD, vocabulary.UNKNOWN)
        return fitted.model_copy(update={"has_own_words": True})

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(("input_ids", "attention_mask"), ("rows", "tokens"))

    @cached_property
    def tokenizers(self) -> tuple["Tokenizer", "Tokenizer"]:
        """The tokenizer, and one that keeps a token more, which shows that a text is too long."""
        cutting, longer = (
            vocabulary.library().Tokenizer.from_str(self.tokenizer) for _ in range(2)
        )
        longer.enable_truncation(self.max_tokens + 1)
        return cutting, longer

    def vocabulary_size(self) -> int:
        return int(self.tokenizers[0].get_vocab_size())

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> Feed:
        return TextFeed(self, inputs.iloc[:, 0])

    def matrix(self, *arrays: Any) -> Tokens:
        return Tokens(*arrays)

    def probe(self, rows: int) -> Arrays:
        texts = ["not bad at all , really " * (1 + row * rows % 4) for row in range(rows - 1)]
        texts[:1] = [70 * text for text in texts[:1]]  # Long enough to be read in pieces.
        return self.feed(pd.DataFrame([*texts, ""], dtype=TEXT)).take(np.arange(rows))

    def onnx_description(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "pad": self.pad, "max_tokens": self.max_tokens}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        text = row.iloc[0]
        return {"text": text if len(text) <= 400 else text[:400] + "…"}


class TextFeed(Feed):
    lengths: Array

    def __init__(self, preprocessing: TextInput, texts: pd.Series) -> None:
        super().__init__()
        shortened = texts.str[: preprocessing.max_tokens * _CHARACTERS_PER_TOKEN].tolist()
        (cutting, longer), tokens = preprocessing.tokenizers, []
        self.is_cut = np.zeros(len(texts), bool)
        for row, text in enumerate(shortened):
            ids = longer.encode(text).ids
            if len(ids) > preprocessing.max_tokens:
                ids, self.is_cut[row] = cutting.encode(text).ids, True
            tokens.append(ids or [preprocessing.pad])
        self.texts, self.shortened, self.pad = texts, shortened, preprocessing.pad
        self.lengths = np.array([len(ids) for ids in tokens])
        self.starts = self.lengths.cumsum() - self.lengths
        self.ids = np.fromiter(chain.from_iterable(tokens), np.int32)
        self.rows_at_once = int(np.clip(TOKENS_AT_ONCE * len(texts) / max(len(self.ids), 1), 1, 64))
        if self.is_cut.any():
            self.warnings.append(
                f"{self.is_cut.sum()} of {len(texts)} texts are cut to {preprocessing.max_tokens} "
                "tokens (--max-tokens)."
            )
        if not preprocessing.has_own_words and (self.ids == preprocessing.unknown).mean() > 0.1:
            self.warnings.append(
                "Over a tenth of the words are unknown to this encoder. For other languages, try "
                "--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
            )

    def digests(self, rows: Array) -> Array:
        hashes = [hashlib.sha256(text.encode()).hexdigest() for text in self.texts.iloc[rows]]
        return np.array(hashes, object)

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        steps = np.arange(self.lengths[rows].max())
        mask = steps < self.lengths[rows, None]
        ids = np.where(mask, self.ids.take(self.starts[rows, None] + steps, mode="clip"), self.pad)
        return ids.astype(np.int64), mask.astype(np.int64)


class EncodedTexts(PartFeed):
    """Gives each text's frozen features, and then its ids and their mask."""

    def __init__(self, features: ArrayFeed, tokens: Feed) -> None:
        super().__init__()
        self.features, self.tokens = features, tokens
        self.lengths, self.rows_at_once = tokens.lengths, tokens.rows_at_once

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        return *self.features.take(rows), *self.tokens.take(rows)
