"""Counting the tokens of texts, in code that also exports.

A *term* is a token or a pair of neighbouring tokens. All that is counted here follows from a text's
ids, so an exported graph needs no other input.
"""

from typing import Any, NamedTuple

import numpy as np

from rung._core.arrays import Array, gather, namespace
from rung.inputs.vocabulary import Spelling

NOTHING = 2**62  # Stands for padding, and sorts last.
_MOST_REPEATS = 4
_LONG_WORD, _VERY_LONG_WORD = 7, 10
_RARE_SHARE, _COMMON_SHARE = 0.01, 0.05  # Of the training texts.
_STOPS, _COMMAS = set(".!?\u3002\uff01\uff1f\u061f\u0964\u0589\u1362"), set(",\uff0c\u3001\u060c")
_OF_VOCABULARY = 5  # So many of the first traits are also counted over distinct tokens.


class Counted(NamedTuple):
    """Each row's keys in ascending order, with what each occurrence adds."""

    keys: Any
    is_first: Any
    is_counted: Any  # Whether it is among the first few of its key.
    gains: Any  # These add up to the square root of the number of those.


def runs(ids: Any, mask: Any, length: int, base: int) -> Any:
    """A key for the `length` tokens that end at each place. `base` is above every id."""
    xp, keys, earlier = namespace(ids), ids, ids
    for step in range(1, length):
        earlier = _shifted(earlier, -1)
        keys = keys + (earlier + 2) * (base + 2) ** step
    return xp.where(mask > 0, keys, xp.asarray(NOTHING))


def _shifted(values: Any, filler: Any) -> Any:
    xp = namespace(values)
    return xp.concat([xp.full_like(values[:, :1], filler), values[:, :-1]], axis=1)


def counted(keys: Any) -> Counted:
    xp = namespace(keys)
    keys = earlier = xp.sort(keys, axis=1, stable=False)
    within = []  # Whether an occurrence is the first, among the first two, and so on.
    for _ in range(_MOST_REPEATS):
        earlier = _shifted(earlier, -1)
        within.append(xp.astype((keys != earlier) & (keys != NOTHING), xp.float32))
    steps = np.diff(np.sqrt(np.arange(_MOST_REPEATS + 1)))
    shares = -np.diff(steps, append=0)
    gains = sum(float(share) * each for share, each in zip(shares, within, strict=True))
    return Counted(keys, within[0], within[-1], gains)


def terms(ids: Any, mask: Any, base: int) -> Counted:
    """A token's key is its id, and a pair's is above `base`."""
    both = [runs(ids, mask, length, base) for length in (1, 2)]
    return counted(namespace(ids).concat(both, axis=1))


def traits_of(spellings: list[Spelling], text_shares: Array) -> Array:
    """What each token adds to the measures, given the share of training texts that have it."""

    def traits(spelling: Spelling, share: float) -> tuple[int, ...]:
        text, begins_a_word = spelling
        is_wordlike = any(map(str.isalnum, text))
        is_word, letters = is_wordlike and begins_a_word, len(text) if is_wordlike else 0
        is_stop, is_comma = text[-1:] in _STOPS, text in _COMMAS
        return (
            is_word,
            letters >= _LONG_WORD,
            is_wordlike and not begins_a_word,  # A fragment of a rare or misspelt word.
            is_word and share < _RARE_SHARE,
            is_word and share > _COMMON_SHARE,
            letters,
            letters >= _VERY_LONG_WORD,
            is_stop,
            is_comma,
            bool(text) and not (is_wordlike or is_stop or is_comma),
        )

    return np.array(list(map(traits, spellings, text_shares.tolist())), np.float32)


def measures(ids: Any, mask: Any, kinds: Any, traits: Any) -> Any:
    """The logs of each text's counts of words, long words, sentences, distinct words and the like.

    A token's traits are `traits[kinds[id]]`. One that ends a run of three for the second time is
    not counted, so repeating a passage does not make a text longer.
    """
    xp, base = namespace(ids), kinds.shape[0]

    def totals(length: int) -> Any:
        keys, is_first, *_ = counted(runs(ids, mask, length, base))
        tokens = xp.where(is_first > 0, keys % (base + 2), xp.zeros_like(keys))
        own = gather(traits, xp.astype(gather(kinds, tokens), xp.int64))
        return xp.sum(own * is_first[:, :, None], axis=1, dtype=xp.float32)

    return xp.log(1 + xp.concat([totals(3), totals(1)[:, :_OF_VOCABULARY]], axis=1))
