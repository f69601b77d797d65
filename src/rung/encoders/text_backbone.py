"""The recipe for text: the talk's LSTM with its own vocabulary, or any transformers encoder."""

from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer, normalizers

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._core.progress import say
from rung.data.dataset import Dataset
from rung.encoders import pretrained
from rung.encoders.backbone import Backbone
from rung.encoders.encoder import Encoder
from rung.encoders.frozen import frozen_defaults
from rung.encoders.hub import Pooling, SentenceRecipe
from rung.encoders.pieces import Pieces
from rung.encoders.text_encoders import Lstm, Transformer
from rung.inputs.encoding import EncoderOptions
from rung.inputs.prose import are_english
from rung.inputs.text import MOST_TOKENS, TextInput

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BEST_ENCODER = "intfloat/e5-small-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Fewer rows cannot tune a transformer, and more take hours on a CPU.
_FEWEST_TO_TUNE, _MOST_TO_TUNE_ON_CPU = 1000, 100_000
_PIECE_TOKENS = 128  # Attention's cost grows with the square, and sentence encoders learnt on such.
_LIKE_BERT = ("bert", "roberta", "xlm-roberta")
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 500, 2000


class TextBackbone(Backbone):
    pooling: tuple[Pooling, ...] = ("mean",)
    unpooled_tokens: int = 0  # Those of a prefix that the encoder leaves out of its mean.
    pieces: Pieces | None = None  # Where a text may be longer than the encoder reads at once.
    reads_middle: bool = False  # Whether a middle layer's mean follows the pooled features.

    @classmethod
    def chosen(cls, dataset: Dataset, options: EncoderOptions, is_shared: bool) -> EncoderOptions:
        options, rows = options.filled(max_tokens=MOST_TOKENS), dataset.training_rows
        if options.encoder == "lstm":
            if is_shared:
                raise RungError(
                    "--encoder lstm has no features for other learners than the network. Use a "
                    "pretrained encoder, or --learner ridge --encoder tfidf."
                )
            return options
        if options.encoder is None:
            options = options._replace(encoder=_default_encoder(dataset, options.effort))
        _published(options)  # An encoder that cannot be had is refused before any work.
        can_tune = rows >= _FEWEST_TO_TUNE and (
            rows <= _MOST_TO_TUNE_ON_CPU or options.accelerator != "cpu"
        )
        return options.filled(tune="full" if can_tune or not options.pretrained else "frozen")

    @classmethod
    def training_defaults(cls, dataset: Dataset, options: EncoderOptions) -> dict[str, Any]:
        common = {"method": "corn", "folds": 1, "weight_decay": 0.01, "schedule": "cosine"}
        if options.encoder == "lstm":
            own = {"hidden": (256,), "dropout": 0.3, "batch_size": 64, "epochs": 8, "patience": 3}
            return {**common, **own, "lr": 3e-3}
        if options.tune == "frozen":
            return frozen_defaults(dataset.training_rows) | {"lr": 2e-3}
        is_small = getattr(_published(options).network.config, "hidden_size", 768) < 512
        epochs = int(np.clip(20_000 / dataset.training_rows, 2, 6))
        rate = 1e-4 if is_small else 3e-5
        return {**common, "batch_size": 32, "epochs": epochs, "patience": 0, "lr": rate}

    @classmethod
    def used_settings(cls, options: EncoderOptions) -> set[str]:
        own = ("hidden", "dropout") if options.encoder == "lstm" else ("pretrained", "tune")
        return {"encoder", "max_tokens", "precision", *own}

    @classmethod
    def gains_from_bfloat16(cls, options: EncoderOptions) -> bool:
        if options.encoder == "lstm":
            return False
        published = _published(options)
        is_known = options.tune != "frozen" or published.architecture.name in _LIKE_BERT
        return published.is_large and is_known

    @property
    def can_use_bfloat16(self) -> bool:
        return self.architecture is not None and self.architecture.name in _LIKE_BERT

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, options: EncoderOptions) -> tuple[TextInput, Self]:
        limit = options.max_tokens or 0
        if options.encoder == "lstm":
            return TextInput.fit(dataset, rows, limit, splits_words=False), cls()
        architecture, _, facts, revision = _published(options)
        sentence, tokenizer = facts["sentence"], Tokenizer.from_str(facts["tokenizer"])
        tokenizer.no_padding()
        pools_all = sentence.pools_prefix or not sentence.prefix
        backbone = cls(
            architecture=architecture,
            revision=revision,
            pooling=sentence.pooling,
            unpooled_tokens=0 if pools_all else len(tokenizer.encode(sentence.prefix).ids) - 1,
            pieces=_pieces(tokenizer, sentence.prefix, limit, facts["most_tokens"]),
        )
        tokenizer = _prefixing(tokenizer, sentence)
        return TextInput.of_tokenizer(tokenizer, limit, facts["pad"], facts["unknown"]), backbone

    def build(self, preprocessing: TextInput, options: EncoderOptions, fresh: bool) -> Encoder:
        if self.architecture is None:
            hidden, dropout = options.hidden or (256,), options.dropout or 0.0
            return Lstm(preprocessing.vocabulary_size(), hidden, dropout)
        has_weights = fresh and options.pretrained
        published = _published(options) if has_weights else None
        network = pretrained.network_for(self.architecture, published, options.tune)
        return Transformer(
            network, self.pooling, self.unpooled_tokens, self.pieces, self.reads_middle
        )


def _default_encoder(dataset: Dataset, effort: str) -> str:
    english = BEST_ENCODER if effort == "best" else DEFAULT_ENCODER
    texts = dataset.inputs.iloc[:, 0]
    sample = texts.iloc[:: 1 + len(texts) // _SAMPLED_TEXTS].str[:_SAMPLED_CHARACTERS]
    if are_english(sample, pretrained.vocabulary_of(english)):
        return english
    say("These texts are not all English, so the encoder is a multilingual one.")
    return MULTILINGUAL_ENCODER


def _pieces(tokenizer: Tokenizer, prefix: str, limit: int, most_at_once: int) -> Pieces | None:
    if limit <= most_at_once and limit != MOST_TOKENS:
        return None
    is_special = tokenizer.encode("a").special_tokens_mask
    closing = is_special[::-1].index(0)
    opening = len(tokenizer.encode(prefix.rstrip()).ids) - closing
    tokens = max(min(_PIECE_TOKENS, most_at_once) - opening - closing, 1)
    return Pieces(tokens=tokens, opening=opening, closing=closing)


def _published(options: EncoderOptions) -> pretrained.Pretrained:
    return pretrained.load(str(options.encoder), "text", options.pretrained)


def _prefixing(tokenizer: Tokenizer, sentence: SentenceRecipe) -> Tokenizer:
    """The tokenizer with the encoder's prefix built in, so that an exported model has it too."""
    steps = [normalizers.Prepend(sentence.prefix)] if sentence.prefix else []
    steps += [normalizers.Lowercase()] if sentence.lower_case else []
    if steps:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([*steps, *own])
    return tokenizer
