"""Text as tokens, by an encoder's tokenizer or by a vocabulary of the training texts."""

import hashlib
from collections import Counter
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rung._core.arrays import Array, Arrays
from rung._core.errors import require
from rung.inputs.base import Feed, Heat, Input
from rung.reading.arrow import TEXT

if TYPE_CHECKING:
    from tokenizers import Tokenizer

_VOCABULARY = 20_000
_SPECIAL = ("[PAD]", "[UNK]", "[START]")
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
    def fit(cls, texts: pd.Series, max_tokens: int) -> Self:
        words = _word_tokenizer(texts.str[: max_tokens * _CHARACTERS_PER_TOKEN])
        return cls.of_tokenizer(words, max_tokens, 0, 1).model_copy(update={"has_own_words": True})

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        return dict.fromkeys(("input_ids", "attention_mask"), ("rows", "tokens"))

    @cached_property
    def tokenizers(self) -> tuple["Tokenizer", "Tokenizer"]:
        """The tokenizer, and one that keeps a token more, which shows that a text is too long."""
        cutting, longer = (_tokenizers().Tokenizer.from_str(self.tokenizer) for _ in range(2))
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
        return self.feed(pd.DataFrame([*texts, ""], dtype=TEXT)).take(np.arange(rows))

    def onnx_description(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "pad": self.pad, "max_tokens": self.max_tokens}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        text = row.iloc[0]
        return {"text": text if len(text) <= 400 else text[:400] + "…"}


def _tokenizers() -> Any:
    require("tokenizers")
    return import_module("tokenizers")


def _word_tokenizer(texts: pd.Series) -> "Tokenizer":
    library = _tokenizers()
    normalizer = library.normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    splitter = library.pre_tokenizers.BertPreTokenizer()
    counts = Counter(
        word
        for text in texts
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))
    )
    # A word seen once is left unknown, so that the unknown word is trained too.
    words = [*_SPECIAL, *(word for word, count in counts.most_common(_VOCABULARY) if count > 1)]
    tokenizer = library.Tokenizer(
        library.models.WordLevel({word: i for i, word in enumerate(words)}, "[UNK]")
    )
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = library.processors.TemplateProcessing(
        "[START] $A", special_tokens=[("[START]", 2)]
    )
    return tokenizer


class TextFeed(Feed):
    rows_at_once = 64
    lengths: Array

    def __init__(self, preprocessing: TextInput, texts: pd.Series) -> None:
        super().__init__()
        shortened = texts.str[: preprocessing.max_tokens * _CHARACTERS_PER_TOKEN].tolist()
        (cutting, longer), tokens, cut = preprocessing.tokenizers, [], 0
        for text in shortened:
            ids = longer.encode(text).ids
            if len(ids) > preprocessing.max_tokens:
                ids, cut = cutting.encode(text).ids, cut + 1
            tokens.append(ids or [preprocessing.pad])
        self.texts, self.pad = texts, preprocessing.pad
        self.lengths = np.array([len(ids) for ids in tokens])
        self.starts = self.lengths.cumsum() - self.lengths
        self.ids = np.fromiter(chain.from_iterable(tokens), np.int32)
        if cut:
            self.warnings.append(
                f"{cut} of {len(texts)} texts are cut to {preprocessing.max_tokens} tokens "
                "(--max-tokens)."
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
