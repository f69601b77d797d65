"""The words and sentences of a text, in any language, and whether texts are English."""

import re
from collections.abc import Container, Iterable

# Chinese and Japanese have no spaces, so each of their characters counts as a word. Combining
# marks, such as the vowels of Indian scripts, belong to their word.
_IDEOGRAPHS, _MARKS = r"\u3040-\u9fff", r"\u0300-\u036f\u0900-\u0963\u0966-\u0e4e"
WORD = re.compile(rf"[{_IDEOGRAPHS}]|(?:[^\W{_IDEOGRAPHS}]|[{_MARKS}])+(?:['\u2019]\w+)*")
_SENTENCE_END = re.compile(
    r"(?<=[a-z ]{2})[.!?](?=[A-Z])|"  # Some leave out the space.
    r"[.!?\u061f\u0964][\"'\u201d\u2019)]*\s+|[\u3002\uff01\uff1f]\s*|\n\s*"
)
# English words that say nothing alone. Negations and words of degree do, so they are not here.
FUNCTION_WORDS = frozenset(
    """
    a about after also am an and any are as at be because been before being by can could did do does
    for from had has have he her here him his how i i'm i've if in into is it it's its me my of on
    one or our she should some than that that's the their them then there these they this those to
    up us was we were what when where which while who why will with would you your s re ve ll d m
    """.split()  # noqa: SIM905
)
# Those that are no common word of another language.
_ONLY_ENGLISH = frozenset(
    "the and this that with you are have they it not but very from would be".split()  # noqa: SIM905
)
_SHORTEST_CONTENT_WORD, _FIRST_IDEOGRAPH = 4, "\u3400"  # Hangul follows, with its dense words.
_LEAST_KNOWN_SHARE, _LEAST_FUNCTION_SHARE, _MOST_FOREIGN_SHARE = 0.75, 0.06, 0.15


def is_content(word: str) -> bool:
    """Whether a word in lower case is likely to name something. Short words seldom do."""
    if not word[0].isalpha() or word in FUNCTION_WORDS:
        return False
    return len(word) >= _SHORTEST_CONTENT_WORD or word[0] >= _FIRST_IDEOGRAPH


def sentences(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends. Together they cover the text."""
    ends = [each.end() for each in _SENTENCE_END.finditer(text) if each.end() < len(text)]
    return list(zip([0, *ends], [*ends, len(text)], strict=True))


def are_english(texts: Iterable[str], english_words: Container[str]) -> bool:
    """Whether nearly all words are in texts that have English words, or English grammar."""
    total = foreign = 0
    for text in texts:
        words = [each for each in WORD.findall(text.lower()) if not each.isdigit()]
        known = sum(each.isascii() and each in english_words for each in words)
        functions = sum(each in _ONLY_ENGLISH for each in words)
        total += len(words)
        if known < _LEAST_KNOWN_SHARE * len(words) and functions < _LEAST_FUNCTION_SHARE * len(
            words
        ):
            foreign += len(words)
    return foreign <= _MOST_FOREIGN_SHARE * total
