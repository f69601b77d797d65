"""A table's columns, texts and images together.

A text or an image is read by one or more models of its own, its readers. Their scores then join the
table's columns, as one vector for each such column.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array, Arrays
from rung.inputs.base import Feed, Heat, Input
from rung.inputs.image import ImageInput
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput


class MixedInput(Input):
    table: TableInput  # The table's own columns, if any.
    readers: tuple[tuple[str, ImageInput | TextInput], ...]  # Each with its column.
    stacked: TableInput  # With the scores after the table's own numbers.

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        axes = self.table.free_axes | {"present": ("rows",)}
        for place, (_, reader) in enumerate(self.readers):
            for name, (rows, *others) in reader.free_axes.items():
                axes[f"{name}_{place}"] = (rows, *(f"{each}_{place}" for each in others))
        return axes

    def per_reader(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        start = len(self.table.free_axes) + 1
        for _, reader in self.readers:
            yield arrays[start : (start := start + len(reader.free_axes))]

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> "MixedFeed":
        return MixedFeed(
            self, inputs, [reader.feed(inputs[[name]]) for name, reader in self.readers]
        )

    def probe(self, rows: int) -> Arrays:
        present = np.add.outer(np.arange(rows), np.arange(len(self.readers))) % 3 < 2
        own = (array for _, reader in self.readers for array in reader.probe(rows))
        return *self.table.probe(rows), present, *own

    def onnx_description(self) -> dict[str, Any]:
        readers = [{"column": name, **reader.onnx_description()} for name, reader in self.readers]
        return self.table.onnx_description() | {"readers": readers}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        readers, shown = dict(self.readers), []
        for name in (name for name in readers if row.get(name)):
            shown.append({"column": name, **readers[name].example(row[[name]])})
        return self.table.example(row.drop(list(readers), errors="ignore")) | {"inputs": shown}


class MixedFeed(Feed):
    def __init__(self, mixed: MixedInput, inputs: pd.DataFrame, feeds: list[Feed]) -> None:
        super().__init__()
        self.table, self.feeds = mixed.table.feed(inputs), feeds
        self.columns = [name for name, _ in mixed.readers]
        self.present = np.column_stack([inputs[name] != "" for name in self.columns])
        self.is_costly = any(each.is_costly for each in feeds)
        self.rows_at_once = min(each.rows_at_once for each in feeds)
        self.gather()

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        own = [array for feed in self.feeds for array in feed.take(rows)]
        self.gather()
        return *self.table.take(rows), self.present[rows], *own

    def gather(self) -> None:
        """Take over what the readers' feeds have found so far."""
        named = list(zip(self.columns, self.feeds, strict=True))
        self.problems = {
            row: f"{name}: {reason}"
            for place, (name, feed) in enumerate(named)
            for row, reason in feed.problems.items()
            if self.present[row, place]
        }
        self.warnings = list(
            {f"In {name!r}: {text}": 0 for name, feed in named for text in feed.warnings}
        )
        self.surprises = [text for feed in (self.table, *self.feeds) for text in feed.surprises]
