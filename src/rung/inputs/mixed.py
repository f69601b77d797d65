"""A table's columns, texts and images together.

A text or an image gets one or more models of its own, its base models. Their scores then join the
table's columns, as one vector for each such column.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ConfigDict, Field

from rung._core.arrays import Array, Arrays
from rung.inputs.base import Feed, Heat, Input
from rung.inputs.image import ImageInput
from rung.inputs.table import TableInput
from rung.inputs.text import TextInput


class MixedInput(Input):
    model_config = ConfigDict(serialize_by_alias=True)

    table: TableInput  # The table's own columns, if any.
    # Each base model's column and preprocessing. The alias is the stored key.
    base_inputs: tuple[tuple[str, ImageInput | TextInput], ...] = Field(alias="readers")
    stacked: TableInput  # With the scores after the table's own numbers.

    @property
    def free_axes(self) -> dict[str, tuple[str, ...]]:
        axes = self.table.free_axes | {"present": ("rows",)}
        for place, (_, base) in enumerate(self.base_inputs):
            for name, (rows, *others) in base.free_axes.items():
                axes[f"{name}_{place}"] = (rows, *(f"{each}_{place}" for each in others))
        return axes

    def per_base_model(self, arrays: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """Each base model's own arrays, which follow the table's and `present`."""
        start = len(self.table.free_axes) + 1
        for _, base in self.base_inputs:
            end = start + len(base.free_axes)
            yield arrays[start:end]
            start = end

    def feed(self, inputs: pd.DataFrame, digests: Array | None = None) -> "MixedFeed":
        feeds = [base.feed(inputs[[name]]) for name, base in self.base_inputs]
        return MixedFeed(self, inputs, feeds)

    def probe(self, rows: int) -> Arrays:
        present = np.add.outer(np.arange(rows), np.arange(len(self.base_inputs))) % 3 < 2
        own = (array for _, base in self.base_inputs for array in base.probe(rows))
        return *self.table.probe(rows), present, *own

    def onnx_description(self) -> dict[str, Any]:
        bases = [{"column": name, **base.onnx_description()} for name, base in self.base_inputs]
        return self.table.onnx_description() | {"readers": bases}

    def example(self, row: pd.Series, heat: Heat | None = None) -> dict[str, Any]:
        bases = dict(self.base_inputs)
        shown = [
            {"column": name, **base.example(row[[name]])}
            for name, base in bases.items()
            if row.get(name)
        ]
        return self.table.example(row.drop(list(bases), errors="ignore")) | {"inputs": shown}


class MixedFeed(Feed):
    def __init__(self, mixed: MixedInput, inputs: pd.DataFrame, feeds: list[Feed]) -> None:
        super().__init__()
        self.table, self.feeds = mixed.table.feed(inputs), feeds
        self.columns = [name for name, _ in mixed.base_inputs]
        self.present = np.column_stack([inputs[name] != "" for name in self.columns])
        self.is_costly = any(each.is_costly for each in feeds)
        self.rows_at_once = min(each.rows_at_once for each in feeds)
        self.gather()

    def take(self, rows: Array, seed: int | None = None) -> Arrays:
        own = [array for feed in self.feeds for array in feed.take(rows)]
        self.gather()
        return *self.table.take(rows), self.present[rows], *own

    def gather(self) -> None:
        """Take over what the base models' feeds have found so far."""
        named = list(zip(self.columns, self.feeds, strict=True))
        self.problems = {
            row: f"{name}: {reason}"
            for place, (name, feed) in enumerate(named)
            for row, reason in feed.problems.items()
            if self.present[row, place]
        }
        self.warnings = list(
            dict.fromkeys(f"In {name!r}: {text}" for name, feed in named for text in feed.warnings)
        )
        self.surprises = [text for feed in (self.table, *self.feeds) for text in feed.surprises]
