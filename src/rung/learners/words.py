"""Ridge on TF-IDF: the words and pairs of words of a text, each weighted by its IDF.

The inverse document frequency of a term that n of N training texts have is 1 + log(N / n).
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from rung._core.arrays import Array, gather, namespace, softmax
from rung.inputs.text import Tokens
from rung.learners.base import ArrayPredictor, Fitted, Task
from rung.learners.closed_form import Solution, cumulative_targets, fit_logits

_WORDS = 2**15  # More than the vocabulary.
_PAIRS = 2**17 - 1  # Pairs share this many places, so that they need no vocabulary.
_PENALTIES = np.array([0.3, 1, 2, 4, 10])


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
class WordModel(ArrayPredictor):
    idf: Array = field(metadata={"key": "rarity"})
    weights: Array
    bias: Array

    def probabilities(self, *arrays: Any) -> Any:
        places, values = _weighted(arrays[0], self.idf)
        xp = namespace(places)
        terms = gather(self.weights, places) * values[:, :, None]
        return softmax(xp.sum(terms, axis=1, dtype=xp.float64) + self.bias)


def _sparse(task: Task, idf: Array) -> Any:
    from scipy import sparse

    blocks = []
    for rows in np.array_split(np.arange(len(task.labels)), 1 + len(task.labels) // 4096):
        places, values = _weighted(task.front.as_matrix(*task.feed.take(rows)), idf)
        entries = values[values > 0], (np.nonzero(values)[0], places[values > 0])
        blocks.append(sparse.csr_array(entries, shape=(len(rows), len(idf))))
    return sparse.vstack(blocks, format="csr")


def fit_words(task: Task, shrinkage: float) -> Fitted:
    from sklearn.linear_model import Ridge

    training = task.training_rows
    texts_with = (_sparse(task, np.ones(_WORDS + _PAIRS, np.float32))[training] > 0).sum(0)
    # A term that one text alone has could only be learnt by heart.
    idf = np.where(texts_with > 1, 1 + np.log(len(training) / texts_with.clip(1)), 0)
    idf = idf.astype(np.float32)
    used = np.flatnonzero(idf)
    matrix = _sparse(task, idf)[:, used]
    centre, targets = matrix[training].mean(0), cumulative_targets(task)

    def solve(rows: Array, held: Array, seed: int) -> Solution:
        @cache
        def coefficients(penalty: float) -> Array:
            ridge = Ridge(penalty, solver="sparse_cg", tol=1e-3)
            ridge.fit(matrix[rows], targets[rows], task.training_weights[rows])
            return np.asarray(ridge.coef_.reshape(targets.shape[1], -1).T)

        def held_out(penalty: float) -> Array:
            return np.asarray(matrix[held] @ coefficients(penalty) - centre @ coefficients(penalty))

        return Solution(centre, held_out, coefficients)

    weights = np.zeros((len(idf), task.level_count), np.float32)
    logits = fit_logits(task, task.per_fold(solve), shrinkage, _PENALTIES)
    weights[used] = np.mean(logits.weights, 0)
    return Fitted(WordModel(idf, weights, logits.bias), logits.held_out)
