"""What each column is. It is saved with a model, so that new data is read the same way."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict

from rung._core.errors import RungError, choices, listing
from rung._core.progress import say
from rung._settings import LabelSettings, ReadSettings
from rung.data.annotations import with_labels_in
from rung.data.roles import Roles
from rung.data.rows import Rows, image_column_in, located_images, optional_values
from rung.data.sources import Chunk, chunks, folder_chunks, holds_loose_images, may_have_splits
from rung.data.table_files import TableFile, names_tables, table_files
from rung.reading.archives import on_this_disk
from rung.reading.cells import as_text, key
from rung.reading.columns import Column
from rung.reading.conventions import ColumnReader
from rung.reading.held_images import images_in, is_in_memory
from rung.reading.pictures import spelled
from rung.reading.samples import (
    holds_images,
)
from rung.reading.table import Table
from rung.scales.labels import Labels

ENCODED = ("text", "image")  # The kinds of column that need an encoder.


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["table", "image", "text", "mixed"]
    inputs: tuple[Column, ...]
    target: str
    id_column: str | None = None
    roles: Roles = Roles()  # With `raters`, those hold the labels, and `target` only names them.
    ignore_label: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    fundus: bool = False
    headerless_width: int | None = None
    encoding: str | None = None  # Assumed again for a file that is not Unicode.
    relabel: dict[str, str] = {}
    value_labels: dict[str, str] = {}  # Of the target, in a statistics file.
    repeated: tuple[str, ...] = ()  # The names that several columns had, and that mean the first.

    @property
    def table_columns(self) -> tuple[Column, ...]:
        return tuple(each for each in self.inputs if each.kind not in ENCODED)

    @property
    def parsed_keys(self) -> set[str]:
        """The keys of the numbers and dates, which a file may write in several ways."""
        return {key(each.name) for each in self.inputs if each.kind in ("number", "date")}

    @property
    def encoded_columns(self) -> tuple[Column, ...]:
        return tuple(each for each in self.inputs if each.kind in ENCODED)

    @property
    def has_several_inputs(self) -> bool:
        """Whether base models read its texts and images, and a model on top joins their scores."""
        return self.kind == "mixed"

    @property
    def sole_column(self) -> Column | None:
        """The column of texts or images, if the model learns from nothing else."""
        return self.inputs[0] if self.kind in ENCODED else None

    @property
    def sole_image(self) -> Column | None:
        return self.inputs[0] if self.kind == "image" else None

    @property
    def sole_text(self) -> Column | None:
        return self.inputs[0] if self.kind == "text" else None

    def directions(self, increasing: Iterable[str], decreasing: Iterable[str]) -> dict[str, int]:
        """By column: 1 if more of it may only raise the grade, and -1 if it may only lower it."""
        rising = {self.input_named(name, "--increasing", "number") for name in increasing}
        falling = {self.input_named(name, "--decreasing", "number") for name in decreasing}
        if both := sorted(rising & falling):
            raise RungError(
                f"{both[0]!r} is both --increasing and --decreasing. To leave it out, --drop it."
            )
        return dict.fromkeys(sorted(rising), 1) | dict.fromkeys(sorted(falling), -1)

    def read(
        self, source: Any, settings: ReadSettings, whole: ColumnReader | None = None
    ) -> Iterator[Rows]:
        """New data, in chunks. Of a folder, every image counts, labelled or not.

        `whole` is the reader of a larger table, of which `source` is a part.
        """
        if self.sole_text:
            source = _as_texts(source)

        def found() -> Iterator[Chunk]:
            if self.sole_image and holds_loose_images(source):
                return folder_chunks(on_this_disk(source), every_image=True)
            return self._chunks(source, settings, every_row=True)

        reader = whole or self.column_reader(settings, found)
        return (self.rows(chunk, settings, reader) for chunk in found())

    def files_in(self, source: Any) -> list[TableFile]:
        """The files of new data, if it is many tables or a remote one."""
        return table_files(_as_texts(source) if self.sole_text else source)

    def tables(self, source: Any, settings: ReadSettings) -> Iterator[Table]:
        """A table's cells in chunks, whether or not it has the model's inputs."""
        return (chunk.table for chunk in self._chunks(source, settings, every_row=True))

    def named_cells(self, source: Any) -> Iterator[tuple[Table, dict[str, str]]]:
        """A table in chunks, with its own name for each input and for any identifier."""
        settings = ReadSettings()
        for chunk in self._chunks(source, settings, every_row=True):
            table = chunk.table
            if self.sole_column:
                names = {self.inputs[0].name: self._sole_input(chunk, table, settings)}
            else:
                self.require_inputs(table)
                names = {
                    each.name: table.column(each.name, "an input of the model")
                    for each in self.inputs
                }
            found = self.id_column and table.find(self.id_column)
            yield table, names | ({str(self.id_column): found} if found else {})

    def labelled_chunks(
        self,
        source: Any,
        settings: LabelSettings,
        split: Literal["first", "last"],
        levels: Sequence[object],
    ) -> Iterator[Chunk]:
        """Labelled data in chunks; only one of the official splits where there are several."""
        gathered = (
            with_labels_in(chunk, settings.target or self.target, levels)
            for chunk in self._chunks(source, settings, settings.target)
        )
        if not may_have_splits(source):
            return gathered
        found = list(gathered)
        if any(self.has_labels(chunk, settings.target) for chunk in found):
            found = [chunk for chunk in found if self.has_labels(chunk, settings.target)]
        chosen = found[0 if split == "first" else -1].split
        if found[-1].split != "train":
            say(f"{source} has official splits, so only its {chosen} split is used.")
        return (chunk for chunk in found if chunk.split == chosen)

    def column_reader(
        self, settings: ReadSettings, whole_file: Callable[[], Iterable[Chunk]]
    ) -> ColumnReader:
        settings = settings.changed(missing=(*self.missing, *settings.missing))
        return ColumnReader(
            self.table_columns, settings, lambda: (each.table for each in whole_file())
        )

    def input_named(self, name: str, purpose: str, kind: str | None = None) -> str:
        """An input's own spelling, whatever the case and spaces of `name`."""
        known = [column.name for column in self.inputs if kind in (None, column.kind)]
        found = [each for each in known if each == name] or [
            each for each in known if key(each) == key(name)
        ]
        if len(found) != 1:
            raise RungError(
                f"{purpose} names {name!r}, which is no {kind or 'column'} that the model "
                "learns from. " + (choices(name, known) if known else "It has none.")
            )
        return found[0]

    def target_in(self, chunk: Chunk, given: str | None = None) -> str:
        if given:
            return chunk.table.column(given, "--target")
        table = chunk.table
        return table.find(self.target) or chunk.target or table.column(self.target, "the labels")

    def has_labels(self, chunk: Chunk, given: str | None = None) -> bool:
        """A competition's test set lacks the column, or has it empty or all -1."""
        if not given and self.roles.found_in(chunk.table).raters:
            return True
        name = chunk.table.find(given or self.target) or chunk.target
        return bool(name and not chunk.table.keys(name).isin(["", "-1"]).all())

    def labels_in(self, chunk: Chunk, settings: LabelSettings, levels: Sequence[object]) -> Labels:
        """New data's labels. Those that `--relabel` makes may be ones that training merged."""
        kept = set(map(key, levels))
        saved = {key(old): new for old, new in self.relabel.items()}
        given = {
            key(old): new if key(new) in kept else saved.get(key(new), new)
            for old, new in settings.relabel.items()
        }
        of_set = chunk.known_set.ignore if chunk.known_set else ()
        ignored = (*self.ignore_label, *settings.ignore_label, *of_set)
        table, target = chunk.table, self.target_in(chunk, settings.target)
        return Labels(table, target, ignored, saved | given, levels, self.value_labels)

    def _chunks(
        self,
        source: Any,
        settings: ReadSettings,
        target: str | None = None,
        every_row: bool = False,
    ) -> Iterator[Chunk]:
        given = [name for name in (target, settings.text, settings.image_column) if name]
        is_guess = settings.header is None and not given
        settings = settings.with_code_page(self.encoding)
        if self.headerless_width and not given:
            settings = settings.filled(header=None if self.sole_image else False)
        source = [source] if self._is_one_row(source) else source
        names = [*given, self.target, *(column.name for column in self.inputs)]
        firsts = [f"{name}.0" for name in self.repeated]
        for index, chunk in enumerate(chunks(source, settings, [*names, *firsts], every_row)):
            if is_guess and index == 0 and self.sole_column and not chunk.image_column:
                self._require_clear_header(chunk.table, names)
            yield replace(
                chunk, table=self._with_omitted(self._with_groupings(self._aligned(chunk.table)))
            )

    def _with_groupings(self, table: Table) -> Table:
        """Without the column of a random intercept, every row is of a new group."""
        absent = [
            each.name for each in self.inputs if each.is_grouping and not table.find(each.name)
        ]
        if not absent:
            return table
        table.note(
            f"{table.source} lacks {listing(map(repr, absent))}, so each row is of a new group."
        )
        return table.with_empty_columns(absent)

    def _with_omitted(self, table: Table) -> Table:
        """A form's export lacks a question that nobody answered. Lacking half is a mistake."""
        absent = [each.name for each in self.table_columns if not table.find(each.name)]
        if not (table.omits_empty and 0 < len(absent) < len(self.inputs) / 2):
            return table
        table.note(
            f"No record of {table.source} has {listing(map(repr, absent))}, so it is missing."
        )
        return table.with_empty_columns(absent)

    def _is_one_row(self, source: Any) -> bool:
        if isinstance(source, np.ndarray):
            return bool(self.sole_image) and source.ndim == 2 and source.dtype.kind in "biuf"
        if not isinstance(source, dict | pd.Series):
            return False
        cells = [(each, source[each.name]) for each in self.inputs if each.name in source]
        return bool(cells) and all(
            not pd.api.types.is_list_like(cell)
            or (column.width and all(map(np.isscalar, cell)) and len(cell) == column.width)
            or (column.kind == "image" and is_in_memory(cell) and len(images_in(cell)) <= 1)
            for column, cell in cells
        )

    def _require_clear_header(self, table: Table, names: list[str]) -> None:
        """Refuse a file of texts or file names whose first line could be a header or a row."""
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

    def rows(self, chunk: Chunk, settings: ReadSettings, reader: ColumnReader) -> Rows:
        table = chunk.table
        problems = np.full(len(table.cells), "", dtype=object)
        id_column = table.column(settings.id_column, "--id-column") if settings.id_column else None
        id_column = id_column or (self.id_column and table.find(self.id_column))
        if not self.sole_column:
            self.require_inputs(table)
            inputs = reader.read(table)
            for column in self.encoded_columns:
                inputs[column.name], own = optional_values(chunk, column, reader.settings.missing)
                problems = np.where(problems == "", own, problems)
        else:
            name = self._sole_input(chunk, table, settings)
            if self.sole_image:
                values, problems = located_images(chunk, name)
                id_column = id_column or (None if holds_images(table.cells[name]) else name)
            elif holds_images(table.cells[name]):
                raise RungError(f"{table.source} holds images, and this model reads text.")
            else:
                values = as_text(table.cells[name])
            inputs = values.to_frame(self.inputs[0].name)
        ids = as_text(table.cells[id_column]).str.strip() if id_column else None
        return Rows(inputs, ids, problems, chunk)

    def require_inputs(self, table: Table) -> None:
        if absent := [column.name for column in self.inputs if not table.find(column.name)]:
            raise RungError(
                f"{table.source} lacks inputs of the model: {listing(map(repr, absent), 50)}. "
                f"Add them; a cell may be empty. It has: {listing(table.cells.columns)}."
            )

    def _sole_input(self, chunk: Chunk, table: Table, settings: ReadSettings) -> str:
        flag, given = "--image-column", settings.image_column
        if self.sole_text:
            flag, given = "--text", settings.text
        if given:
            return table.column(given, flag)
        if chunk.image_column and self.sole_image:
            return chunk.image_column
        if table.cells.shape[1] == 1:
            return str(table.cells.columns[0])
        found = table.find(self.inputs[0].name)
        if not found and self.sole_image:
            found = image_column_in(chunk, settings)
        return found or table.column(self.inputs[0].name, f"name it with {flag}")

    def _aligned(self, table: Table) -> Table:
        """Name the columns of a file without a header as they were named in training."""
        width = table.cells.shape[1]
        if table.has_header or self.headerless_width is None:
            return table
        names = [f"c{place + 1}" for place in range(self.headerless_width)]
        of_array = [f"x{place}" for place in range(self.headerless_width)]
        if self.inputs[0].name in of_array:  # As scikit-learn names them, without the labels.
            names = of_array
        if width == self.headerless_width - 1:
            names = [name for name in names if name != self.target]
        if width != len(names):
            raise RungError(
                f"{table.source} has {width} columns and no header, but the model was trained on "
                f"{self.headerless_width}. Give the same columns, with or without the label."
            )
        return table.with_cells(table.cells.set_axis(names, axis=1))


def _as_texts(source: Any) -> Any:
    """A list of texts is never read as files, since anyone may have written those."""
    if not (isinstance(source, list | tuple) and source and all(type(x) is str for x in source)):
        return source
    if names_tables(source) and all(map(os.path.isfile, source)):
        raise RungError(
            f"{source[0]!r} could be a text or a file. Give files as Path objects, and such texts "
            "in a DataFrame."
        )
    return pd.DataFrame({"c1": list(map(spelled, source))})
