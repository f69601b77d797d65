"""The labels that the data holds, with their counts, spellings and places."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from rung.reading.cells import key, tidy
from rung.scales.labels import Labels


def _named(labels: Labels) -> str:
    return f"{labels.table.source}, column {labels.column!r}"


class Seen:
    """The labels of some columns, as keys."""

    def __init__(self, columns: Sequence[Labels]) -> None:
        self.columns = columns
        self.where = _named(columns[0])
        self.counts: Counter[str] = Counter()
        self._first: dict[str, tuple[Labels, str]] = {}
        self.warnings: list[str] = []
        for labels in columns:
            for text, count in zip(labels.distinct, np.bincount(labels.rows), strict=True):
                if not labels.is_absent(text):
                    self.counts[key(text)] += int(count)
                    self._first.setdefault(key(text), (labels, text))

    def spelling(self, label: str) -> str:
        return tidy(self._first[label][1]) if label in self._first else label

    def column_of(self, label: str) -> str:
        """The first file and column that has this label."""
        return _named(self._first[label][0]) if label in self._first else self.where

    def place(self, label: str) -> str:
        labels, text = self._first[label]
        return labels.place(text)

    def skipping(self, labels: Iterable[str]) -> str:
        return " ".join(f"--ignore-label {shlex.quote(self.spelling(each))}" for each in labels)
