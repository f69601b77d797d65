"""A column of labels, after `--relabel` and `--ignore-label`."""

import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from rung._core.errors import listing
from rung._settings import ScaleSettings
from rung.reading.cells import MISSING, as_text, key
from rung.reading.samples import decimal_mark
from rung.reading.table import Table
from rung.scales.wordings import is_non_answer

_DASHES = {"-", "--", "\u2013", "\u2014", "."}


class Labels:
    """`distinct` has each different text once, and `rows` has every row's place in it."""

    def __init__(
        self,
        table: Table,
        column: str,
        ignored: Iterable[str],
        relabel: Mapping[str, str],
        levels: Iterable[object],
        codebook: Mapping[str, str],
    ) -> None:
        """A statistics file's codes are read as their words if `levels` has any of those.

        `codebook` has the training file's value labels, for a file that has none of its own.
        """
        self.table, self.column = table, column
        self.value_labels = table.value_labels.get(column, dict(codebook))
        codes = {key(word): code for code, word in self.value_labels.items()}
        codes = {word: code for word, code in codes.items() if word not in self.value_labels}
        self.is_worded = any(key(level) in codes for level in levels)
        # A flag may name a label by its code or by its words.
        aliases = self.value_labels if self.is_worded else codes

        self.rows, texts = pd.factorize(as_text(table.cells[column]))
        self.originals = [aliases.get(key(x), x) for x in _with_decimal_points(list(texts), table)]
        if self.is_worded and column not in table.value_labels:
            self._note_codebook({key(text) for text in texts})
        self._ignored = {key(aliases.get(key(each), each)) for each in ignored}
        if not self.is_worded:  # Several codes may have the same words.
            words = set(map(key, ignored)) & codes.keys()
            self._ignored |= {code for code, x in self.value_labels.items() if key(x) in words}
        self.relabel = {
            key(aliases.get(key(old), old)): aliases.get(key(new), new)
            for old, new in relabel.items()
        }
        self.distinct = list(map(self.renamed, self.originals))
        # A dash is a level only in a scale such as -, +, ++.
        has_plus = any(set(key(text)) == {"+"} for text in self.distinct)
        self._absent = MISSING | self._ignored | (set() if has_plus else _DASHES)

    def _note_codebook(self, found: set[str]) -> None:
        pairs = [f"{code} = {words}" for code, words in self.value_labels.items() if code in found]
        if pairs:
            self.table.note(
                f"{self.table.source} has codes in {self.column!r}, which are read as in training: "
                f"{listing(pairs)}. If they mean something else, pass --relabel."
            )

    def renamed(self, text: str) -> str:
        return text if key(text) in self._ignored else self.relabel.get(key(text), text)

    def is_absent(self, text: object) -> bool:
        return key(text) in self._absent

    def place(self, text: str) -> str:
        """The place, for a message, of the first row that has this text."""
        return self.table.place(int((self.rows == self.distinct.index(text)).argmax()), self.column)


def label_columns(
    columns: Sequence[tuple[Table, str]],
    ignored: Sequence[str],
    settings: ScaleSettings,
) -> list[Labels]:
    """Columns that share a scale. The first decides between a statistics file's codes and words."""
    table, name = columns[0]
    words = list(table.value_labels[name].values()) if table.is_labelled(name) else []
    answers = [each for each in map(key, words) if not is_non_answer(each)]
    if len(set(answers)) < len(answers):  # Words would merge levels that the codes keep apart.
        words = []
    levels, codebook = settings.order or words, table.value_labels.get(name, {})
    return [Labels(*each, ignored, settings.relabel, levels, codebook) for each in columns]


def _with_decimal_points(texts: list[str], table: Table) -> list[str]:
    """`2,5` is 2.5 anywhere, but `1,500` only among decimal commas."""
    parts = [re.fullmatch(r"\s*(-?\d+),(\d+)\s*", text) for text in texts]
    is_unclear = any(part and len(part[2]) == 3 for part in parts)
    has_commas = is_unclear and (table.decimal or decimal_mark(table)) == ","
    return [
        f"{part[1]}.{part[2]}" if part and (has_commas or len(part[2]) != 3) else text
        for part, text in zip(parts, texts, strict=True)
    ]
