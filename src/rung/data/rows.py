"""Rows of typed inputs, and how their images and optional texts are found in a chunk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError
from rung._settings import PanelSettings, ReadSettings
from rung.data.sources import Chunk
from rung.reading.cells import MISSING, as_text, cell_text, key
from rung.reading.columns import Column
from rung.reading.held_images import file_content, is_in_memory
from rung.reading.samples import (
    holds_images,
    looks_like_images,
    sample_of,
)


@dataclass(frozen=True)
class Rows:
    """Typed inputs, in which an image is its path, or its file's content."""

    inputs: pd.DataFrame
    ids: pd.Series | None
    problems: Array  # Why a row's image was not found, or the empty text.
    chunk: Chunk

    def take(self, is_kept: Array) -> "Rows":
        if is_kept.all():
            return self
        ids = None if self.ids is None else self.ids[is_kept]
        return Rows(self.inputs[is_kept], ids, self.problems[is_kept], self.chunk.take(is_kept))

    def detached(self, rows: slice) -> "Rows":
        """Some of them, with nothing of the others or their folder, to send to another process."""
        table = self.chunk.table
        table = replace(table, cells=table.cells.iloc[rows].copy(), notes=[], faults=None)
        ids = None if self.ids is None else self.ids.iloc[rows].copy()
        return Rows(self.inputs.iloc[rows].copy(), ids, self.problems[rows], Chunk(table))


def located_images(chunk: Chunk, name: str) -> tuple[pd.Series, Array]:
    """Each row's path or content, and why a row has none."""

    def located(cell: Any) -> tuple[str | bytes, str]:
        try:
            content = file_content(cell)
        except RungError as error:
            return "", str(error)
        if isinstance(content, bytes):
            return content, ""
        name = cell_text(content)
        return (
            chunk.folder.locate(name)
            if chunk.folder and name.strip()
            else ("", "no image is named")
        )

    cells = chunk.table.cells[name]
    images, reasons = zip(*map(located, cells), strict=True)
    return pd.Series(images, cells.index, object), np.array(reasons, object)


def optional_values(
    chunk: Chunk, column: Column, missing: Iterable[str]
) -> tuple[pd.Series, Array]:
    """Texts or images of which a row may have none. It then gets the empty text."""
    name = chunk.table.column(column.name, "an input of the model")
    cells, absent = chunk.table.cells[name], MISSING | set(map(key, missing))
    if column.kind == "text":
        if holds_images(cells):
            raise RungError(
                f"{chunk.table.source}: {name!r} holds images, and the model reads text."
            )
        texts = as_text(cells)
        return texts.mask(texts.str.strip().str.lower().isin(absent), ""), np.full(
            len(cells), "", object
        )
    is_absent = np.array([not is_in_memory(cell) and key(cell) in absent for cell in cells])
    images, reasons = located_images(chunk, name)
    named = [f"{name}: {reason}" if reason else "" for reason in reasons]
    return images.mask(is_absent, ""), np.where(is_absent, "", np.array(named, object))


def image_column_in(chunk: Chunk, settings: ReadSettings | PanelSettings) -> str | None:
    table, folder = chunk.table, chunk.folder
    if settings.image_column:
        return table.column(settings.image_column, "--image-column")
    if chunk.image_column or not folder:
        return chunk.image_column
    texts = [name for name in table.cells if not pd.api.types.is_float_dtype(table.cells[name])]
    if held := [name for name in texts if holds_images(table.cells[name])]:
        return str(held[0])
    if not settings.images:
        # A survey's column of uploads is mostly empty, and its rows are no set of images.
        least = len(table.cells.iloc[:2000]) / 2 if table.cells.shape[1] > 2 else 0
        named = (name for name in texts if looks_like_images(table.cells[name]))
        return next((name for name in named if len(sample_of(table.cells[name])) >= least), None)

    def found(name: str) -> int:
        return len(
            {path for text in sample_of(table.cells[name])[:50] for path in folder.candidates(text)}
        )

    best = max(texts, key=found, default=None)
    if best is None or not found(best):
        raise RungError(
            f"{table.source}: no column names an image under {folder.root}. "
            "Check --images, and name the column with --image-column."
        )
    return str(best)
