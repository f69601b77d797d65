"""The role of each column. It is saved with a model, so that new data is read the same way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._arrays import Array
from rung._errors import RungError, listing
from rung._progress import say
from rung._settings import DataSettings, LabelSettings, ReadSettings
from rung.data.sources import Chunk, chunks, folder_chunks, is_folder
from rung.reading.cells import as_text
from rung.reading.columns import (
    Column,
    describe,
    looks_like_images,
    looks_like_prose,
    read_column,
    sample_of,
)
from rung.reading.tables import Table
from rung.reading.vectors import vector_width


@dataclass(frozen=True)
class Rows:
    """Typed inputs, in which an image is its path."""

    inputs: pd.DataFrame
    ids: pd.Series | None
    problems: Array  # Why a row's image was not found, or the empty text.
    chunk: Chunk


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["table", "image", "text"]
    inputs: tuple[Column, ...]
    target: str
    id_column: str | None = None
    group: str | None = None
    ignore_label: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    fundus: bool = False
    headerless_width: int | None = None

    def read(self, source: Any, settings: ReadSettings) -> Iterator[Rows]:
        """New data, in chunks. Of a folder, every image counts, labelled or not."""
        if self.kind == "image" and is_folder(source):
            found = folder_chunks(Path(source).expanduser())
        else:
            found = self._chunks(source, settings)
        return (self.rows(chunk, settings) for chunk in found)

    def held_out_chunks(self, source: Any, settings: LabelSettings) -> Iterator[Chunk]:
        """Labelled data in chunks; only the last official split where there are several."""
        if not is_folder(source):
            return self._chunks(source, settings, settings.target)
        found = list(self._chunks(source, settings, settings.target))
        if found[-1].split != "train":
            say(f"{source} has official splits, so only its {found[-1].split} split is scored.")
        return (chunk for chunk in found if chunk.split == found[-1].split)

    def _chunks(
        self, source: Any, settings: ReadSettings, target: str | None = None
    ) -> Iterator[Chunk]:
        given = [name for name in (target, settings.text, settings.image_column) if name]
        is_guess = settings.header is None and not given
        if self.headerless_width and not given:
            settings = settings.filled(header=None if self.kind == "image" else False)
        names = [*given, self.target, *(column.name for column in self.inputs)]
        for index, chunk in enumerate(chunks(source, settings, names)):
            if is_guess and index == 0 and self.kind != "table" and not chunk.image_column:
                self._require_clear_header(chunk.table, names)
            yield replace(chunk, table=self._aligned(chunk.table))

    def _require_clear_header(self, table: Table, names: list[str]) -> None:
        """Among texts or file names, nothing but a known name tells a header from a row."""
        if table.unit != "line":
            return
        if table.has_header:
            first = list(table.cells.columns)
            is_unclear = len(first) == 1 and not any(map(table.find, names))
        else:
            first = table.cells.iloc[0].tolist()
            is_unclear = len(first) > 1 and all(
                re.fullmatch(r"[^\W\d_][\w-]*", each) for each in first
            )
        if is_unclear:
            raise RungError(
                f"{table.source} starts with {listing(first)[:80]!r}: a header or a row? "
                "Say which with --header or --no-header."
            )

    def rows(self, chunk: Chunk, settings: ReadSettings) -> Rows:
        table = chunk.table
        settings = settings.changed(missing=(*self.missing, *settings.missing))
        problems = np.full(len(table.cells), "", dtype=object)
        id_column = table.column(settings.id_column, "--id-column") if settings.id_column else None
        id_column = id_column or (self.id_column and table.find(self.id_column))
        if self.kind == "table":
            absent = [column.name for column in self.inputs if not table.find(column.name)]
            if absent:
                raise RungError(
                    f"{table.source} lacks inputs of the model: {listing(map(repr, absent))}. "
                    f"Add them; a cell may be empty. It has: {listing(table.cells.columns)}."
                )
            inputs = {
                name: values
                for column in self.inputs
                for name, values in read_column(table, column, settings).items()
            }
        else:
            name = self._sole_input(chunk, table, settings)
            values = as_text(table.cells[name])
            if self.kind == "image" and chunk.folder:
                id_column = id_column or name
                paths, reasons = zip(*map(chunk.folder.locate, values), strict=True)
                values, problems = pd.Series(paths, values.index, "str"), np.array(reasons, object)
            inputs = {self.inputs[0].name: values}
        ids = as_text(table.cells[id_column]).str.strip() if id_column else None
        return Rows(pd.DataFrame(inputs), ids, problems, chunk)

    def _sole_input(self, chunk: Chunk, table: Table, settings: ReadSettings) -> str:
        flag, given = (
            ("--text", settings.text)
            if self.kind == "text"
            else ("--image-column", settings.image_column)
        )
        if given:
            return table.column(given, flag)
        if chunk.image_column and self.kind == "image":
            return chunk.image_column
        if table.cells.shape[1] == 1:
            return str(table.cells.columns[0])
        found = table.find(self.inputs[0].name) or (
            self.kind == "image" and _image_column(chunk, settings)
        )
        return found or table.column(self.inputs[0].name, f"name it with {flag}")

    def _aligned(self, table: Table) -> Table:
        """Name the columns of a file without a header as they were named in training."""
        width = table.cells.shape[1]
        if table.has_header or self.headerless_width is None:
            return table
        names = [f"c{place + 1}" for place in range(self.headerless_width)]
        if width == self.headerless_width - 1:
            names = [name for name in names if name != self.target]
        if width != len(names):
            raise RungError(
                f"{table.source} has {width} columns and no header, but the model was trained on "
                f"{self.headerless_width}. Give the same columns, with or without the label."
            )
        return table.with_cells(table.cells.set_axis(names, axis=1))


def _image_column(chunk: Chunk, settings: ReadSettings) -> str | None:
    table, folder = chunk.table, chunk.folder
    if settings.image_column:
        return table.column(settings.image_column, "--image-column")
    if chunk.image_column or not folder:
        return chunk.image_column
    texts = [name for name in table.cells if not pd.api.types.is_float_dtype(table.cells[name])]
    if not settings.images:
        return next((name for name in texts if looks_like_images(table.cells[name])), None)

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


def _target(chunk: Chunk, settings: DataSettings, others: list[str], notes: list[str]) -> str:
    table = chunk.table
    if settings.target:
        return table.column(settings.target, "--target")
    if chunk.target:
        return chunk.target
    if len(others) == 1 or not table.has_header:
        notes.append(f"The labels are taken from the column {others[-1]!r}; --target overrides.")
        return others[-1]
    raise RungError(
        f"{table.source}: name the column of labels with --target. It has: "
        f"{listing(table.cells.columns, 30)}."
    )


def find_schema(
    chunk: Chunk, settings: DataSettings, notes: list[str], finds_vectors: bool
) -> tuple[Schema, list[Column]]:
    """The schema, and the columns that it leaves out."""
    table = chunk.table
    dropped = {table.column(name, "--drop") for name in settings.drop}
    categories = {table.column(name, "--category") for name in settings.category}
    group = table.column(settings.group, "--group") if settings.group else None
    group = group or chunk.group
    id_column = table.column(settings.id_column, "--id-column") if settings.id_column else None
    free = [name for name in table.cells.columns if name not in {*dropped, group, id_column}]

    text = table.column(settings.text, "--text") if settings.text else None
    image = None if text else _image_column(chunk, settings)
    image = None if image in dropped else image
    widths = {
        name: vector_width(table.cells[name], settings.missing) for name in free if finds_vectors
    }
    if not (text or image or any(widths.values())) and len(free) == 2:
        prose = [
            name
            for name in free
            if name != table.find(settings.target or "") and looks_like_prose(table.cells[name])
        ]
        text = prose[0] if len(prose) == 1 else None
    sole = text or image
    target = _target(chunk, settings, [name for name in free if name != sole] or free, notes)
    if target in (sole, group):
        raise RungError(
            f"{table.source}: the column {target!r} cannot be the labels and an input or group too."
        )

    others = [
        Column(name=name, kind="category")
        if name in categories
        else Column(name=name, kind="vector", width=widths[name])
        if widths.get(name)
        else describe(table, name, settings, [] if sole else notes)
        for name in free
        if name not in (target, sole)
    ]
    usable = [
        column for column in others if column.kind in ("number", "category", "date", "vector")
    ]
    if not sole and not usable:
        texts = [column.name for column in others if column.kind == "text"]
        if len(texts) != 1:
            raise RungError(
                f"{table.source} has no column to learn from. Name a column of text with --text, "
                "images with --images, or categories with --category."
            )
        sole = text = texts[0]
    inputs = [Column(name=sole, kind="text" if text else "image")] if sole else usable
    identifiers = [column.name for column in others if column.kind == "identifier"]
    identifiers += [
        name
        for name in table.cells.columns
        if name in dropped and as_text(table.cells[name]).is_unique
    ]
    schema = Schema(
        kind="text" if text else "image" if image else "table",
        inputs=tuple(inputs),
        target=target,
        id_column=id_column or (None if image else next(iter(identifiers), None)),
        group=group,
        ignore_label=(*settings.ignore_label, *(chunk.known_set.ignore if chunk.known_set else ())),
        missing=settings.missing,
        fundus=bool(image and (chunk.known_set if settings.fundus is None else settings.fundus)),
        headerless_width=None if table.has_header else table.cells.shape[1],
    )
    used = {column.name for column in inputs}
    return schema, [column for column in others if column.name not in used]
