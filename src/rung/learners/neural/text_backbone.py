"""The recipe for text: the talk's LSTM with its own vocabulary, or any transformers encoder."""

from typing import Self

import numpy as np
from tokenizers import Tokenizer, normalizers

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.inputs.text import TextInput
from rung.learners.neural import pretrained
from rung.learners.neural.backbone import Backbone, Shape
from rung.learners.neural.encoder import Encoder
from rung.learners.neural.frozen import frozen_recipe
from rung.learners.neural.hub import Pooling, SentenceRecipe
from rung.learners.neural.text_encoders import Lstm, Transformer

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# Fewer rows cannot tune a transformer, and more take hours on a CPU.
_FEWEST_TO_TUNE, _MOST_TO_TUNE_ON_CPU = 1000, 100_000


class TextBackbone(Backbone):
    pooling: tuple[Pooling, ...] = ("mean",)
    unpooled_tokens: int = 0  # Those of a prefix that the encoder leaves out of its mean.

    @classmethod
    def encoder_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        if settings.encoder == "lstm":
            if settings.learner:
                raise RungError(
                    "--encoder lstm has no features for other learners than the network. Use a "
                    "pretrained encoder, or --learner ridge --encoder tfidf."
                )
            return settings.filled(max_tokens=256)
        settings, rows = settings.filled(encoder=DEFAULT_ENCODER), dataset.training_rows
        can_tune = rows >= _FEWEST_TO_TUNE and (
            rows <= _MOST_TO_TUNE_ON_CPU or settings.accelerator != "cpu"
        )
        most = _published(settings).facts["most_tokens"]
        settings = settings.changed(max_tokens=min(settings.max_tokens or 128, most))
        return settings.filled(tune="full" if can_tune or not settings.pretrained else "frozen")

    @classmethod
    def training_recipe(cls, dataset: Dataset, settings: FitSettings) -> FitSettings:
        common = {"method": "corn", "folds": 1, "weight_decay": 0.01, "schedule": "cosine"}
        if settings.encoder == "lstm":
            return settings.filled(
                **common, hidden=(256,), dropout=0.3, batch_size=64, epochs=8, patience=3, lr=3e-3
            )
        if settings.tune == "frozen":
            return frozen_recipe(settings.filled(lr=2e-3), dataset.training_rows)
        is_small = getattr(_published(settings).network.config, "hidden_size", 768) < 512
        epochs = int(np.clip(20_000 / dataset.training_rows, 2, 6))
        return settings.filled(
            **common, batch_size=32, epochs=epochs, patience=0, lr=1e-4 if is_small else 3e-5
        )

    @classmethod
    def used_settings(cls, shape: Shape) -> set[str]:
        own = ("hidden", "dropout") if shape.encoder == "lstm" else ("pretrained", "tune")
        return {"encoder", "max_tokens", *own}

    @classmethod
    def fit(cls, dataset: Dataset, rows: Array, settings: FitSettings) -> tuple[TextInput, Self]:
        limit = settings.max_tokens or 0
        if settings.encoder == "lstm":
            return TextInput.fit(dataset.inputs.iloc[rows, 0], limit), cls()
        architecture, _, facts, revision = _published(settings)
        sentence, tokenizer = facts["sentence"], Tokenizer.from_str(facts["tokenizer"])
        tokenizer.no_padding()
        pools_all = sentence.pools_prefix or not sentence.prefix
        backbone = cls(
            architecture=architecture,
            revision=revision,
            pooling=sentence.pooling,
            unpooled_tokens=0 if pools_all else len(tokenizer.encode(sentence.prefix).ids) - 1,
        )
        tokenizer = _prefixing(tokenizer, sentence)
        return TextInput.of_tokenizer(tokenizer, limit, facts["pad"], facts["unknown"]), backbone

    def build(self, preprocessing: TextInput, shape: Shape, fresh: bool) -> Encoder:
        if self.architecture is None:
            return Lstm(preprocessing.vocabulary_size(), shape.hidden or (256,), shape.dropout)
        has_weights = fresh and shape.pretrained
        published = pretrained.load(shape.encoder, "text", True) if has_weights else None
        network = pretrained.network_for(self.architecture, published, shape.tune)
        return Transformer(network, self.pooling, self.unpooled_tokens)


def _published(settings: FitSettings) -> pretrained.Pretrained:
    return pretrained.load(str(settings.encoder), "text", settings.pretrained)


def _prefixing(tokenizer: Tokenizer, sentence: SentenceRecipe) -> Tokenizer:
    """Within the tokenizer, so that users of an exported model need not know of it."""
    steps = [normalizers.Prepend(sentence.prefix)] if sentence.prefix else []
    steps += [normalizers.Lowercase()] if sentence.lower_case else []
    if steps:
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([*steps, *own])
    return tokenizer
