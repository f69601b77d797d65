"""Why a text got its grade: by sentences if it is long, by words if it is short, and by its length.

A part's effect is how far the expected level falls when it is taken out, less what any cut of that
size would do. The effect of the length is how the model grades held-out texts of that length,
against those of the median length.
"""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import counted
from rung.inputs.prose import FUNCTION_WORDS, WORD, is_content, sentences

LengthCurve = tuple[tuple[float, float], ...]  # Numbers of words, each with its effect.
Levels = Callable[[list[str]], Array]  # The expected level of each text.
SMALLEST = 0.005  # Less would be written as 0.00.
_MOST_REASONS = 5
MOST_WORDS_OF_A_SHORT_TEXT = 50
_MOST_PASSAGES = 24  # Each takes a prediction of the whole text.
_LONGEST_SENTENCE, _SHOWN_CHARACTERS = 60, 200
_LEAST_SHARE = 0.02  # Of the largest effect.
_PHRASE_GAIN = 1.5  # A phrase is named if its effect is this many times that of its words alone.
_LEAST_FRESH_SHARE = 0.8
_KNOTS, _ROWS_PER_KNOT, _ROWS_AT_AN_END = 9, 20, 15


class Reason(NamedTuple):
    name: str
    effect: float

    def __str__(self) -> str:
        return f"{self.name} ({self.effect:+.2f})"


def length_curve(texts: list[str], levels: Array) -> LengthCurve:
    """The curve of these held-out texts. It is empty if their length says nothing of the level."""
    lengths = np.array([_length(text) for text in texts])
    if len(texts) < 2 * _ROWS_PER_KNOT or not (lengths.std() and levels.std()):
        return ()
    if abs(np.corrcoef(np.log1p(lengths), levels)[0, 1]) < 3 / len(texts) ** 0.5:
        return ()
    end = _ROWS_AT_AN_END / len(texts)
    shares = np.linspace(end, 1 - end, min(_KNOTS, len(texts) // _ROWS_PER_KNOT))
    bands = np.quantile(lengths, shares).searchsorted(lengths)
    knots = np.array(
        [
            (np.median(lengths[bands == each]), levels[bands == each].mean())
            for each in np.unique(bands)
        ]
    )
    usual = np.interp(np.median(lengths), *knots.T)
    return tuple((float(length), round(float(level - usual), 4)) for length, level in knots)


def _length(text: str) -> int:
    """The number of words, but for those that end a run of three for the second time."""
    words = WORD.findall(text.lower())
    return len(set(zip(words, ["", *words], ["", "", *words], strict=False)))


def _length_effect(text: str, curve: LengthCurve) -> float:
    return float(np.interp(_length(text), *np.transpose(curve))) if curve else 0.0


def text_reasons(text: str, levels: Levels, curve: LengthCurve = ()) -> list[Reason]:
    """The text's main reasons, the largest first."""
    words = list(WORD.finditer(text))
    name = f"length, {counted(len(words), 'word')}"
    if _length(text) < _LEAST_FRESH_SHARE * len(words):
        name += f", or {_length(text)} without repeats"
    length = Reason(name, _length_effect(text, curve))

    def effects(shorter: list[str]) -> list[float]:
        whole, *others = levels([text, *shorter])
        falls = whole - np.array(others)
        by_length = np.array([length.effect - _length_effect(each, curve) for each in shorter])
        # Longer texts are mostly better in other ways too, so a cut does only part of that.
        share = np.clip(falls @ by_length / (by_length @ by_length + 1e-12), 0, 1)
        return list(falls - share * by_length)

    is_long = len(words) > MOST_WORDS_OF_A_SHORT_TEXT
    found = _of_passages(text, effects) if is_long else _of_words(text, words, effects)
    least = max(SMALLEST, _LEAST_SHARE * max((abs(each.effect) for each in found), default=0))
    found = [each for each in _by_size([*found, length]) if abs(each.effect) >= least]
    if is_long and curve and length not in found[:_MOST_REASONS]:
        return [*found[: _MOST_REASONS - 1], length]
    return found[:_MOST_REASONS]


def _by_size(reasons: list[Reason]) -> list[Reason]:
    distinct = {each.name: each for each in reasons}.values()
    return sorted(distinct, key=lambda each: -abs(each.effect))


def _of_passages(text: str, effects: Callable[[list[str]], list[float]]) -> list[Reason]:
    starts = []
    for start, end in sentences(text):
        own = [each.start() for each in WORD.finditer(text, start, end)]
        if own:  # A sentence that runs on is cut into equal parts.
            step = math.ceil(len(own) / math.ceil(len(own) / _LONGEST_SENTENCE))
            starts += [start, *own[step::step]]
    spans = list(pairwise([*starts[:: math.ceil(len(starts) / _MOST_PASSAGES)], len(text)]))
    found = effects([text[:start] + text[end:] for start, end in spans])
    return [
        Reason(_quoted(text[slice(*span)]), each) for span, each in zip(spans, found, strict=True)
    ]


def _quoted(passage: str) -> str:
    shown = " ".join(passage.split()).replace(";", ",")  # Semicolons part the reasons.
    return f"\u201c{_shortened(shown)}\u201d"


def _shortened(text: str) -> str:
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return text[:_SHOWN_CHARACTERS].rsplit(" ", 1)[0] + "\u2026"


def _of_words(
    text: str, words: list[re.Match[str]], effects: Callable[[list[str]], list[float]]
) -> list[Reason]:
    """Single words, and pairs such as "not good" that say more than their words do alone."""
    keys = [each[0].lower().replace("\u2019", "'") for each in words]
    is_telling = [key not in FUNCTION_WORDS for key in keys]
    # The places of each word and each pair. All of its occurrences are taken out together.
    places: dict[tuple[str, ...], list[int]] = {}
    for at, key in enumerate(keys):
        if is_telling[at]:
            places.setdefault((key,), []).append(at)
        is_joined = at > 0 and text[words[at - 1].end() : words[at].start()] in ("", " ", "-")
        if is_joined and is_telling[at] and is_telling[at - 1] and key != keys[at - 1]:
            places.setdefault((keys[at - 1], key), []).extend([at - 1, at])

    def without(gone: list[int]) -> str:
        edges = [0, *(edge for at in gone for edge in words[at].span()), len(text)]
        return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))

    found = dict(zip(places, effects([without(each) for each in places.values()]), strict=True))

    def is_worth_naming(term: tuple[str, ...]) -> bool:
        if len(term) == 1:
            return True
        first, last = found[term[:1]], found[term[1:]]
        if all(len(each) == 1 and is_content(each) for each in term):
            # Most Chinese words have two characters.
            return abs(found[term]) > max(abs(first), abs(last)) / _PHRASE_GAIN
        # A short word before a content word mostly changes its sense, as in "not good".
        is_modified = not is_content(term[0]) and is_content(term[1]) and abs(first) > abs(last)
        return is_modified or abs(found[term]) > _PHRASE_GAIN * max(abs(first), abs(last))

    reasons, named = [], set[str]()
    for term in sorted(
        filter(is_worth_naming, found), key=lambda each: (-len(each), -abs(found[each]))
    ):
        if named.isdisjoint(term):
            named.update(term)
            first, last = (words[places[term][at]] for at in (0, len(term) - 1))
            reasons.append(Reason(_shortened(text[first.start() : last.end()]), found[term]))
    return reasons
