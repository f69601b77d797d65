"""Ridge regression on what can be counted in a text, and on any frozen encoder's features.

It reads four things at once: TF-IDF of tokens and pairs, TF-IDF of the tokens' character n-grams,
measures of length and vocabulary, and the features. A term that n of N training texts have has the
inverse document frequency (IDF) 1 + log(N / n).

The n-grams are a linear function of the tokens, so their weights are folded into those of the
tokens. They let "disappointing" learn from "disappointed", and cost a prediction nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from rung._core.arrays import Array, Arrays, gather, namespace, places_in, product, softmax
from rung._core.range import Range
from rung._core.threads import on_allowed_cores
from rung.data.grouping import is_shared
from rung.inputs.encoding import mean_of_views
from rung.inputs.text import TextInput, Tokens
from rung.inputs.vocabulary import Spelling, spellings
from rung.learners import terms
from rung.learners.base import ArrayPredictor, Fitted, Learner, Task
from rung.learners.closed_form import choose_penalty, cumulative_targets, solve_by_products

_MOST_TERMS = 200_000
_GRAM_LENGTHS = (2, 3, 4)
_FOURIER_FEATURES, _FOURIER_BANDWIDTH = 256, 0.7
# The variances of the parts, where that of all terms is 1.
_GRAMS_TO_TOKENS, _MEASURES, _FOURIER, _FEATURES = 1.3, 0.5, 0.4, 0.4
_MOST_SCORES = 4  # More levels are answered through this many scores.
_PENALTIES = 10 ** np.arange(-1, 2.1, 0.125)
_SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class TermModel(ArrayPredictor):
    """It takes any frozen features, and then ids and their mask."""

    terms: Array  # Their keys, in ascending order.
    sizes: Array  # The squared length of each term's TF-IDF vector.
    kinds: Array
    traits: Array
    centre: Array  # Of the measures and then the features, as is the next.
    spread: Array
    frequencies: Array
    phases: Array
    term_weights: Array
    weights: Array
    mixing: Array  # From the scores to the logits.
    bias: Array

    def found(self, ids: Any, mask: Any) -> tuple[Any, Any]:
        """The places of each text's terms, and values that give its TF-IDF vector a length of 1."""
        xp, own = namespace(ids), terms.terms(ids, mask, self.kinds.shape[0])
        places = places_in(self.terms, own.keys)
        is_known = xp.astype(gather(self.terms, places) == own.keys, xp.float64)
        size = xp.sum(gather(self.sizes, places) * own.is_counted * is_known, axis=1, keepdims=True)
        return places, own.gains * is_known / xp.sqrt(size + 1e-12)

    def numbers(self, *arrays: Any) -> Any:
        """The measures, and then any features."""
        *features, ids, mask = arrays
        measures = terms.measures(ids, mask, self.kinds, self.traits)
        return namespace(ids).concat([measures, *map(mean_of_views, features)], axis=1)

    def expanded(self, numbers: Any) -> Any:
        """The numbers scaled, and random Fourier features of the measures."""
        xp, count = namespace(numbers), self.frequencies.shape[0]
        # A text far longer than any in training gains nothing further from that.
        scaled = xp.clip((numbers - self.centre) / self.spread, -5.0, 3.0)
        parts = [
            (_MEASURES / count) ** 0.5 * scaled[:, :count],
            (2 * _FOURIER / self.phases.shape[0]) ** 0.5
            * xp.cos(product(scaled[:, :count], self.frequencies) + self.phases),
        ]
        if width := self.centre.shape[0] - count:
            parts.append((_FEATURES / width) ** 0.5 * scaled[:, count:])
        return xp.concat(parts, axis=1)

    def probabilities(self, *arrays: Any) -> Any:
        if isinstance(arrays[0], Tokens):  # As `ridge` gets them.
            arrays = arrays[0]
        places, values = self.found(*arrays[-2:])
        xp = namespace(places)
        scores = xp.sum(gather(self.term_weights, places) * values[:, :, None], axis=1)
        scores = scores + product(
            xp.astype(self.expanded(self.numbers(*arrays)), xp.float64), self.weights
        )
        return softmax(product(scores, self.mixing) + self.bias)


class Words(Learner):
    predictor = TermModel
    search_space: ClassVar = {"shrinkage": Range(0.1, 10, log=True)}
    reads_matrix: ClassVar = False
    reads_tokens: ClassVar = True

    shrinkage: float = Field(1, gt=0, le=1e6)  # A factor on the penalty that validates best.

    def fit(self, task: Task) -> Fitted:
        model, vectors = _unweighted(task)
        sparse, dense = _matrices(task, model)
        targets = cumulative_targets(task)
        training = targets[task.training_rows].astype(np.float64)
        axes = np.linalg.eigh(training.T @ training)[1][:, -_MOST_SCORES:]

        def solve(rows: Array) -> Callable[[float], Arrays]:
            weights = task.training_weights[rows]
            return _solved(sparse[rows], dense[rows], vectors, targets[rows] @ axes, weights)

        trained_on = [rows for rows, _ in task.folds]
        if all(np.array_equal(rows, trained_on[0]) for rows in trained_on):  # As with --valid.
            solutions = [solve(trained_on[0])] * len(trained_on)
        else:
            solutions = on_allowed_cores(solve, trained_on)
        held = [(sparse[rows], dense[rows]) for _, rows in task.folds]

        def answers(penalty: float) -> Array:
            found = (each(penalty) for each in solutions)
            scores = [
                counts @ of_terms + numbers @ of_numbers + intercept
                for (counts, numbers), (of_terms, of_numbers, intercept) in zip(
                    held, found, strict=True
                )
            ]
            return np.asarray(task.pooled(scores) @ axes.T)

        penalty, mixing, bias, held_out = choose_penalty(task, answers, self.shrinkage, _PENALTIES)
        of_terms, of_numbers, intercept = (
            np.mean(each, 0) for each in zip(*(one(penalty) for one in solutions), strict=True)
        )
        mixing = axes.T @ mixing
        model = replace(
            model,
            term_weights=of_terms,
            weights=of_numbers.astype(np.float64),
            mixing=mixing,
            bias=bias + intercept @ mixing,
        )
        return Fitted(model, held_out)


def _solved(
    counts: Any, numbers: Array, vectors: Any, targets: Array, weights: Array
) -> Callable[[float], Arrays]:
    """By the penalty: the weights of the terms, those of the numbers, and the intercept."""
    roots, shares = np.sqrt(weights)[:, None], weights / weights.sum()

    def weights_from(duals: Array) -> tuple[Array, Array]:
        centred = (roots * duals - shares[:, None] * (roots * duals).sum(0)).astype(np.float32)
        return vectors @ (vectors.T @ (counts.T @ centred)), numbers.T @ centred

    def kernel(duals: Array) -> Array:
        of_terms, of_numbers = weights_from(duals)
        scores = counts @ of_terms + numbers @ of_numbers
        return np.asarray(roots * (scores - shares @ scores))

    duals_at = solve_by_products(kernel, roots * (targets - shares @ targets))
    mean_counts, mean_numbers = shares @ counts, shares @ numbers

    def at(penalty: float) -> Arrays:
        of_terms, of_numbers = weights_from(duals_at(penalty))
        intercept = shares @ targets - mean_counts @ of_terms - mean_numbers @ of_numbers
        return of_terms, of_numbers, intercept

    return at


def _unweighted(task: Task) -> tuple[TermModel, Any]:
    """The model but for its weights, and a sparse matrix of each term's TF-IDF vector."""
    from scipy import sparse

    assert isinstance(task.featuriser.preprocessing, TextInput)
    spelt = spellings(task.featuriser.preprocessing.tokenizers[0])
    rows = task.distinct(task.training_rows)
    found = []
    owners = []
    whose = task.observations.groups if task.owners is None else task.owners
    for batch, arrays in task.whole_feed.batches(rows):
        own = terms.terms(arrays[-2], arrays[-1], len(spelt))
        found.append(own.keys[own.is_first > 0])
        owners.append(whose[batch].repeat((own.is_first > 0).sum(1)))
    places, keys = pd.factorize(np.concatenate(found), sort=True)
    counts = np.bincount(places)
    # A term that one text or patient alone has could only be learnt by heart. One always stays.
    is_kept = is_shared(places, np.concatenate(owners))
    kept = np.argsort(-counts * is_kept, kind="stable")[: np.clip(is_kept.sum(), 1, _MOST_TERMS)]
    keys, counts = keys[np.sort(kept)], counts[np.sort(kept)]
    tokens = keys[keys < len(spelt)]
    shares = np.bincount(tokens, counts[: len(tokens)], len(spelt)) / len(rows)
    traits, kinds = np.unique(terms.traits_of(spelt, shares), axis=0, return_inverse=True)

    idf = 1 + np.log(len(rows) / counts)
    grams = _grams([spelt[each] for each in tokens], shares[tokens], idf[: len(tokens)])
    grams.resize((len(keys), grams.shape[1]))
    vectors = sparse.hstack([sparse.diags_array(idf), grams], format="csr", dtype=np.float32)
    nothing = np.empty(0, np.float32)
    model = TermModel(
        keys, vectors.power(2).sum(1), kinds.ravel().astype(np.int16), traits, *[nothing] * 8
    )

    generator = np.random.default_rng(task.seed)
    numbers = task.whole_feed.map(model.numbers, generator.permutation(rows)[:_SAMPLED_ROWS])
    count = numbers.shape[1] - (task.featuriser.frozen.width if task.featuriser.frozen else 0)
    spread = numbers.std(0)
    # The floors keep a nearly constant number from turning a trifle into signal.
    spread = np.r_[spread[:count].clip(0.2), spread[count:].clip(0.05 * np.median(spread) + 1e-6)]
    frequencies = generator.normal(0, _FOURIER_BANDWIDTH / count**0.5, (count, _FOURIER_FEATURES))
    return replace(
        model,
        centre=numbers.mean(0),
        spread=spread,
        frequencies=frequencies.astype(np.float32),
        phases=generator.uniform(0, 2 * np.pi, _FOURIER_FEATURES).astype(np.float32),
    ), vectors


def _grams(tokens: list[Spelling], shares: Array, idf: Array) -> Any:
    """Each token's character n-grams, weighted by their IDF, as a sparse matrix."""
    from scipy import sparse

    columns: dict[str, int] = {}
    cells = []
    for row, (text, begins_a_word) in enumerate(tokens):
        framed = f" {text} " if begins_a_word else text
        own = (framed[at : at + n] for n in _GRAM_LENGTHS for at in range(len(framed) - n + 1))
        cells += [(row, columns.setdefault(gram, len(columns))) for gram in dict.fromkeys(own)]
    rows, places = np.array(cells, int).reshape(-1, 2).T
    # The share of texts that have an n-gram, if its tokens came independently.
    gram_shares = -np.expm1(np.bincount(places, np.log1p(-shares[rows].clip(max=0.999))))
    values = 1 - np.log(gram_shares[places])
    values *= (_GRAMS_TO_TOKENS * (shares @ idf**2) / (shares[rows] @ values**2 + 1e-12)) ** 0.5
    return sparse.csr_array((values, (rows, places)), shape=(len(tokens), len(columns)))


def _matrices(task: Task, model: TermModel) -> tuple[Any, Array]:
    """Every row's terms as a sparse matrix, and its expanded numbers."""
    from scipy import sparse

    order, blocks, numbers = [], [], []
    for rows, arrays in task.whole_feed.batches(np.arange(len(task.labels))):
        places, values = model.found(*arrays[-2:])
        entries = values[values > 0], (np.nonzero(values)[0], places[values > 0])
        shape = len(rows), len(model.terms)
        blocks.append(sparse.csr_array(entries, shape=shape, dtype=np.float32))
        numbers.append(model.expanded(model.numbers(*arrays)))
        order.append(rows)
    back = np.concatenate(order).argsort()
    return sparse.vstack(blocks, format="csr")[back], np.concatenate(numbers)[back]
