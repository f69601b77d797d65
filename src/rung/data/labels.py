"""A column of labels, after `--relabel` and `--ignore-label`."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from rung.reading.cells import MISSING, as_text, key
from rung.reading.columns import decimal_mark
from rung.reading.tables import Table

_DASHES = {"-", "--", "\u2013", "\u2014", "."}


class Labels:
    """`distinct` has each different text once, and `rows` has every row's place in it."""

    def __init__(
        self, table: Table, column: str, ignored: Iterable[str], relabel: Mapping[str, str]
    ) -> None:
        self.table, self.column = table, column
        self.rows, texts = pd.factorize(as_text(table.cells[column]))
        self.originals = _with_decimal_points(list(texts), table)
        # In a statistics file, a flag may name a label by its code.
        self.by_code = _codes_in(table, column)
        self._ignored = {key(self.by_code.get(key(each), each)) for each in ignored}
        self.relabel = {
            key(self.by_code.get(key(old), old)): self.by_code.get(key(new), new)
            for old, new in relabel.items()
        }
        self.distinct = list(map(self.renamed, self.originals))
        # A dash is a level only in a scale such as -, +, ++.
        has_plus = any(set(key(text)) == {"+"} for text in self.distinct)
        self._absent = MISSING | self._ignored | (set() if has_plus else _DASHES)

    def renamed(self, text: str) -> str:
        return text if key(text) in self._ignored else self.relabel.get(key(text), text)

    def is_absent(self, text: object) -> bool:
        return key(text) in self._absent

    def place(self, text: str) -> str:
        """That of the first row with this text."""
        return self.table.place(int((self.rows == self.distinct.index(text)).argmax()), self.column)


def _codes_in(table: Table, column: str) -> dict[str, str]:
    declared = table.declared.get(column, {})
    labels = set(map(key, declared.values()))
    return {} if labels & set(map(key, declared)) else declared


def _with_decimal_points(texts: list[str], table: Table) -> list[str]:
    """`2,5` is 2.5 anywhere, but `1,500` only among decimal commas."""
    parts = [re.fullmatch(r"\s*(-?\d+),(\d+)\s*", text) for text in texts]
    is_unclear = any(part and len(part[2]) == 3 for part in parts)
    has_commas = is_unclear and (table.decimal or decimal_mark(table)) == ","
    return [
        f"{part[1]}.{part[2]}" if part and (has_commas or len(part[2]) != 3) else text
        for part, text in zip(parts, texts, strict=True)
    ]
