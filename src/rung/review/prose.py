"""Checks that a text is real prose on the training texts' subject: not padded, not shuffled.

They work on words, and so alike under every tokenizer. A word is known by its hash.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from rung._core.arrays import Array, ArrayRecord, places_in
from rung.data.grouping import is_shared
from rung.inputs.prose import WORD, is_content
from rung.inputs.text import TextFeed
from rung.review.base import Check, Sample

_RUN = 4  # So many words seldom come twice by chance.
_LEAST_REPEATED_SHARE, _LEAST_DISORDER = 0.2, 0.02
_IMAGINED_WORDS, _IMAGINED_PAIRS = 10, 2
_LEAST_EVIDENCE = 2.0  # In log odds. A short text can give as much by chance.
_MOST_KNOWN_WORDS = 20_000
_COMMON_WORDS = 255  # All others are one further kind.
_STEM_LETTERS, _MOST_STEMS, _FEWEST_STEMS = 5, 2000, 5
_LEAST_USUAL_LIKENESS = 0.25  # Below it, the training texts have no one subject.
_LEAST_DISTANCE = 0.4  # As a share of the usual likeness.
_REPEATS, _DISORDER = "it repeats words or passages", "its words are in an unusual order"
_LEAST_EXCESS, _TOO_LONG = 2, "it is far longer than any training text"
_OFF_TOPIC = "it seems to be on another subject than the training texts"


class _Words(NamedTuple):
    """The words of some texts in one array."""

    hashes: Array
    stems: Array  # The hash of a content word's first letters, and 0 for any other word.
    lengths: Array  # Of each text.

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        known: dict[str, int] = {}
        places = [
            np.array(
                [known.setdefault(each, len(known)) for each in WORD.findall(text.lower())], int
            )
            for text in texts
        ]
        hashes = np.array([zlib.crc32(word.encode()) for word in known], np.int64)
        stems = np.array(
            [
                zlib.crc32(word[:_STEM_LETTERS].encode()) if is_content(word) else 0
                for word in known
            ],
            np.int64,
        )
        joined = np.concatenate([np.empty(0, int), *places])
        return cls(hashes[joined], stems[joined], np.array(list(map(len, places)), int))

    @property
    def rows(self) -> Array:
        return np.arange(len(self.lengths)).repeat(self.lengths)

    @property
    def positions(self) -> Array:
        """Each word's place in its own text."""
        starts = self.lengths.cumsum() - self.lengths
        return np.asarray(np.arange(len(self.hashes)) - starts[self.rows])

    def part(self, rows: Array) -> "_Words":
        lengths, starts = self.lengths[rows], (self.lengths.cumsum() - self.lengths)[rows]
        places = np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
        return _Words(self.hashes[places], self.stems[places], lengths)

    def totals(self, values: Array) -> Array:
        return np.bincount(self.rows, values, len(self.lengths))


# Every fold's norm reads the same feed.
_WORDS_OF_FEEDS: WeakKeyDictionary[TextFeed, _Words] = WeakKeyDictionary()


def words_of(sample: Sample) -> _Words:
    if sample.feed not in _WORDS_OF_FEEDS:
        _WORDS_OF_FEEDS[sample.feed] = _Words.of(sample.feed.shortened)
    return _WORDS_OF_FEEDS[sample.feed].part(sample.rows)


def _most_frequent(hashes: Array, owners: Array, most: int) -> tuple[Array, Array]:
    """The commonest hashes that owners share, in ascending order after a 0, and their counts."""
    places, distinct = pd.factorize(hashes)
    counts = pd.Series(np.bincount(places), distinct)[is_shared(places, owners) & (distinct > 0)]
    counts = counts.sort_values(ascending=False, kind="stable").iloc[:most].sort_index()
    return np.r_[0, counts.index].astype(np.uint32), np.r_[0, counts]


def _places(known: Array, hashes: Array) -> Array:
    places = places_in(known, hashes)
    return np.where(known[places] == hashes, places, 0)


@dataclass(frozen=True)
class ProseNorm(ArrayRecord):
    common: Array  # The most frequent words.
    follows: Array  # The log of how much more often one of those follows another than by chance.
    stems: Array
    subject: Array  # The counts of those stems, scaled to a length of 1.
    usual_likeness: float
    known: Array  # The words that texts share.
    usual_unknown: float  # The share of all others.
    longest: int  # In words.

    @classmethod
    def fit(cls, sample: Sample) -> Self:
        words = words_of(sample)
        owners = sample.own_owners[words.rows]
        common, _ = _most_frequent(words.hashes, owners, _COMMON_WORDS)
        kinds, count = _places(common, words.hashes), len(common)
        pairs = (np.roll(kinds, 1) * count + kinds)[words.positions > 0]
        seen = np.bincount(pairs, minlength=count**2).reshape(count, count)
        by_chance = np.outer(seen.sum(1), seen.sum(0)) / max(len(pairs), 1)
        follows = np.log((seen + _IMAGINED_PAIRS) / (by_chance + _IMAGINED_PAIRS))
        stems, counts = _most_frequent(words.stems, owners, _MOST_STEMS)
        subject = (counts / max(float(np.linalg.norm(counts)), 1)).astype(np.float32)
        likeness = np.nan_to_num(_likeness(words, stems, subject))
        usual = float(np.median(likeness)) if len(likeness) else 0.0
        known, uses = _most_frequent(words.hashes, owners, _MOST_KNOWN_WORDS)
        unknown = 1 - (uses.sum() + 1) / (len(words.hashes) + 1)
        longest = int(words.lengths.max(initial=0))
        return cls(
            common, follows.astype(np.float16), stems, subject, usual, known, unknown, longest
        )

    def unknown_words(self, sample: Sample) -> tuple[Array, Array]:
        """For each text, the number of words that training did not repeat, and that of all."""
        words = words_of(sample)
        return words.totals(_places(self.known, words.hashes) == 0), words.lengths

    def checks(self, sample: Sample) -> dict[str, Check]:
        words = words_of(sample)
        kinds = _places(self.common, words.hashes)
        order = words.totals(self.follows[np.roll(kinds, 1), kinds] * (words.positions > 0))
        distance = 1 - _likeness(words, self.stems, self.subject) / max(self.usual_likeness, 1e-6)
        if self.usual_likeness < _LEAST_USUAL_LIKENESS:
            distance[:] = np.nan
        disorder = (-order - _LEAST_EVIDENCE) / (words.lengths + _IMAGINED_WORDS)
        excess = words.lengths / max(self.longest, _IMAGINED_WORDS)
        return {
            "wordless": Check(words.lengths == 0, 0, lambda row: "it has no words"),
            "long": Check(excess, _LEAST_EXCESS, lambda row: _TOO_LONG),
            "repeats": Check(_repeated_share(words), _LEAST_REPEATED_SHARE, lambda row: _REPEATS),
            "order": Check(disorder, _LEAST_DISORDER, lambda row: _DISORDER, has_tail=False),
            "topic": Check(distance, _LEAST_DISTANCE, lambda row: _OFF_TOPIC, has_tail=False),
        }


def _likeness(words: _Words, stems: Array, subject: Array) -> Array:
    """The cosine between each text's counts of stems and the subject. NaN for too few to tell."""
    is_stem, count = words.stems > 0, len(words.lengths)
    keys, repeats = np.unique((words.rows << 32 | words.stems)[is_stem], return_counts=True)
    sizes = np.sqrt(np.bincount(keys >> 32, repeats**2, count) + 1)
    cosines = words.totals(subject[_places(stems, words.stems)]) / sizes
    return np.where(words.totals(is_stem) >= _FEWEST_STEMS, cosines, np.nan)


def _repeated_share(words: _Words) -> Array:
    """The share of words that end a run which the text had before, or that echo the last word."""
    runs, positions = words.rows.astype(np.uint64), words.positions
    for back in range(_RUN):
        earlier = np.where(positions >= back, np.roll(words.hashes, back), 0)
        runs = runs * np.uint64(0x9E3779B97F4A7C15) + earlier.astype(np.uint64)
    echoes = (words.hashes == np.roll(words.hashes, 1)) & (positions > 0)
    repeats = words.totals(pd.Series(runs).duplicated().to_numpy() | echoes)
    return np.asarray(repeats / (words.lengths + _IMAGINED_WORDS))
