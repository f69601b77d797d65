"""The TF-IDF predictor of models in format 2. Rung still loads it, and no longer fits it."""

from dataclasses import dataclass, field
from typing import Any

from rung._core.arrays import Array, gather, namespace, softmax
from rung.inputs.text import Tokens
from rung.learners.base import ArrayPredictor

_WORDS = 2**15  # More than the vocabulary.
_PAIRS = 2**17 - 1  # Pairs share this many places, so that they need no vocabulary.


def _terms(tokens: Tokens) -> tuple[Any, Any]:
    """The place of each word and each pair, and 1 for those that are not padding."""
    ids, mask = tokens
    xp = namespace(ids)
    pairs = _WORDS + (ids[:, :-1] * 40_507 + ids[:, 1:]) % _PAIRS
    return xp.concat([ids, pairs], axis=1), xp.concat([mask, mask[:, 1:]], axis=1)


def _weighted(tokens: Tokens, idf: Any) -> tuple[Any, Any]:
    places, mask = _terms(tokens)
    xp = namespace(places)
    values = gather(idf, places) * xp.astype(mask, xp.float32)
    return places, values / xp.sqrt(xp.sum(values * values, axis=1, keepdims=True) + 1e-12)


@dataclass(frozen=True)
class HashedWords(ArrayPredictor):
    idf: Array = field(metadata={"key": "rarity"})
    weights: Array
    bias: Array

    def probabilities(self, *arrays: Any) -> Any:
        places, values = _weighted(arrays[0], self.idf)
        xp = namespace(places)
        terms = gather(self.weights, places) * values[:, :, None]
        return softmax(xp.sum(terms, axis=1, dtype=xp.float64) + self.bias)
