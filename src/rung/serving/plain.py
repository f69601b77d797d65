"""Rows whose cells need no reading, straight to arrays, since pandas would take far longer."""

from typing import Any

import numpy as np

from rung.data.schema import Schema
from rung.inputs.base import Input
from rung.inputs.table import TableFeed, TableInput
from rung.reading.cells import MISSING, key


class PlainRows:
    """Numbers that JSON holds as numbers, known categories, and null."""

    def __init__(self, schema: Schema, table: Input) -> None:
        is_simple = not schema.missing and all(
            each.kind in ("number", "category")
            and not (each.percent or each.distinct or each.codes)
            for each in schema.inputs
        )
        self.table = table if is_simple and isinstance(table, TableInput) else None
        known = self.table.categories if self.table else {}
        self.codes = {
            name: {text: code for code, text in enumerate(each)} for name, each in known.items()
        }

    def feed(self, rows: list[dict[str, Any]]) -> TableFeed | None:
        if not (table := self.table):
            return None
        values = [[row[column.name] for column in table.numbers] for row in rows]
        if not all(
            each is None or (type(each) in (int, float) and abs(each) <= 1e30)
            for row in values
            for each in row
        ):
            return None
        numbers = np.array(values, np.float64) - [
            table.origins.get(each.name, 0) for each in table.numbers
        ]
        codes, is_blank = (
            np.empty((len(rows), len(self.codes)), np.int64),
            np.empty((len(rows), len(self.codes)), bool),
        )
        for place, (name, known) in enumerate(self.codes.items()):
            for index, row in enumerate(rows):
                text = "" if (text := key(row[name])) in MISSING else text
                if text and text not in known:
                    return None
                codes[index, place], is_blank[index, place] = known.get(text, -1), not text
        return TableFeed(table, numbers.astype(np.float32), codes, is_blank)
