"""Tokenizers made from the training texts, and how any tokenizer's tokens are spelt."""

from collections import Counter
from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from rung._core.errors import require

if TYPE_CHECKING:
    from tokenizers import Tokenizer

PAD, UNKNOWN, START = range(3)
_SPECIAL = ("[PAD]", "[UNK]", "[START]")
_MOST_WORDS, _MOST_FRAGMENTS, _LONGEST_FRAGMENT = 20_000, 5000, 4
_SEVERAL = -1  # In place of an owner.
_LONGEST_WORD = 40  # A longer run, as of a script without spaces, is read as several words.
_WITHIN_A_WORD = "##"
_BEFORE_A_WORD = ("\u2581", "\u0120")  # The spaces of SentencePiece and of byte-level tokenizers.


class Spelling(NamedTuple):
    text: str
    begins_a_word: bool


class _Uses:
    """How often each text is used, and by whom."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.owners: dict[str, int] = {}

    def add(self, texts: list[str], owner: int, times: int = 1) -> None:
        self.counts.update(texts if times == 1 else dict.fromkeys(texts, times))
        for text in texts:
            if self.owners.setdefault(text, owner) != owner:
                self.owners[text] = _SEVERAL

    def shared(self) -> list[str]:
        """The most used first. One owner's word may be a name, however often it is used."""
        ranked = self.counts.most_common()
        return [text for text, count in ranked if count > 1 and self.owners[text] == _SEVERAL]


def library() -> Any:
    require("tokenizers")
    return import_module("tokenizers")


def tokenizer_of(texts: Iterable[str], owners: Iterable[int], splits_words: bool) -> "Tokenizer":
    """A tokenizer, in lower case, of the words that the texts of two owners share.

    With `splits_words`, any other word is read as fragments, so that a misspelling or a rare form
    keeps what it shares with known words. Without, it is the one unknown word.
    """
    tokenizers = library()
    normalizer = tokenizers.normalizers.BertNormalizer(lowercase=True, strip_accents=False)
    splitter = tokenizers.pre_tokenizers.BertPreTokenizer()
    if splits_words:
        long_runs = tokenizers.Regex(f".{{{_LONGEST_WORD}}}")
        splitter = tokenizers.pre_tokenizers.Sequence(
            [splitter, tokenizers.pre_tokenizers.Split(long_runs, "isolated")]
        )
    runs = _Uses()
    for text, owner in zip(texts, owners, strict=True):
        runs.add(text.split(), owner)
    words = _Uses()
    # Most runs between spaces recur, and each is split only once.
    for run, count in runs.counts.items():
        for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(run)):
            words.add([word], runs.owners[run], count)
    # Leaving out rare words also lets training meet words outside the vocabulary.
    kept = words.shared()[:_MOST_WORDS]
    tokens = dict.fromkeys([*_SPECIAL, *kept, *(_fragments(words) if splits_words else ())])
    model = tokenizers.models.WordPiece if splits_words else tokenizers.models.WordLevel
    vocabulary = {token: place for place, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(model(vocabulary, unk_token=_SPECIAL[UNKNOWN]))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{_SPECIAL[START]} $A", special_tokens=[(_SPECIAL[START], START)]
    )
    return tokenizer


def _fragments(words: _Uses) -> list[str]:
    """The runs of characters that the most words have, and every character that two have."""
    fragments = _Uses()
    for word, owner in words.owners.items():
        own = [
            (_WITHIN_A_WORD if start else "") + word[start : start + length]
            for length in range(1, _LONGEST_FRAGMENT + 1)
            for start in range(len(word) - length + 1)
        ]
        fragments.add(own, owner)
    shared = fragments.shared()
    characters = [each for each in shared if len(each.removeprefix(_WITHIN_A_WORD)) == 1]
    return [*shared[:_MOST_FRAGMENTS], *characters]


def spellings(tokenizer: "Tokenizer") -> list[Spelling]:
    """Each token's characters, by its id. Those of a special token, such as [CLS], are none."""
    vocabulary = tokenizer.get_vocab()
    added = tokenizer.get_added_tokens_decoder().values()
    special = {*_SPECIAL, *(each.content for each in added if each.special)}
    marks_spaces = any(token.startswith(_BEFORE_A_WORD) and token[1:] for token in vocabulary)
    is_word_piece = getattr(tokenizer.model, "continuing_subword_prefix", "") == _WITHIN_A_WORD
    found = [Spelling("", False)] * (max(vocabulary.values()) + 1)
    for token, place in vocabulary.items():
        if token in special:
            continue
        if is_word_piece:
            text = token.removeprefix(_WITHIN_A_WORD)
            found[place] = Spelling(text, text == token)
        elif marks_spaces:
            text = token.lstrip("".join(_BEFORE_A_WORD))
            found[place] = Spelling(text, text != token)
        else:
            found[place] = Spelling(token, True)
    return found
