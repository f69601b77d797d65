"""Labelled data, read and checked once, ready for any number of fits."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung._errors import RungError, counted
from rung._identity import identifying
from rung._settings import DataSettings
from rung.data import duplicates, known
from rung.data.entities import repeating_entity
from rung.data.folders import SPLITS
from rung.data.image_check import CheckedImages, check_images
from rung.data.labels import Labels, label_columns
from rung.data.leaks import find_leaks
from rung.data.ordering import FoundScale, find_scale
from rung.data.roles import find_schema
from rung.data.scale import UNLABELLED, Scale
from rung.data.schema import ENCODED, Rows, Schema
from rung.data.side_columns import times_in, weights_in
from rung.data.sources import Chunk, chunks
from rung.reading.arrow import TEXT
from rung.reading.cells import as_text, group_keys, key, keys, tidy
from rung.reading.columns import Column
from rung.reading.pictures import Tone
from rung.reading.tables import joined

_MOST_SPELLINGS = 1000
_CHARACTERS_OF_A_COPY = 40  # Beside other inputs or groups. Many people write "Love it!".


@dataclass(frozen=True)
class Dataset:
    """One entry per labelled row."""

    name: str
    schema: Schema
    scale: Scale
    scale_origin: str
    inputs: pd.DataFrame
    labels: Array
    ids: pd.Series
    official: Array  # "train", "valid" or "test", as the source says.
    copies: Array  # Rows with the same input share a number.
    groups: Array | None = None
    binding_copies: Array | None = None  # Where not every copy ties its groups together.
    images: dict[str, CheckedImages] = field(default_factory=dict)  # By column.
    weights: Array | None = None
    times: Array | None = None
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # Of categories, by key.
    known_set: str | None = None
    skipped: int = 0
    left_out: tuple[Column, ...] = ()
    leaking: tuple[str, ...] = ()  # The columns, used or not, that give the label away.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    image_problems: tuple[str, ...] = ()

    @property
    def counts(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.scale))

    @property
    def sole_images(self) -> CheckedImages | None:
        return next(iter(self.images.values())) if self.schema.kind == "image" else None

    def with_inputs(
        self, columns: Sequence[Column], inputs: pd.DataFrame, **changes: Any
    ) -> "Dataset":
        """The same rows and units, seen as a table or as one column of texts or images."""
        kinds = [column.kind for column in columns if column.kind in ENCODED]
        schema = self.schema.model_copy(
            update={"kind": (*kinds, "table")[0], "inputs": tuple(columns)}
        )
        view = replace(self, schema=schema, inputs=inputs, **{"images": {}, **changes})
        vars(view)["units"] = self.units
        return view

    @property
    def training_rows(self) -> int:
        """How many rows are not in a given validation or test set."""
        return int((self.official == "train").sum())

    @cached_property
    def units(self) -> Array:
        """Rows that a split keeps together. Equal rows of a table may well be different cases."""
        alone = np.arange(len(self.labels))
        copies = alone if self.schema.kind == "table" else self.copies
        copies = copies if self.binding_copies is None else self.binding_copies
        return copies if self.groups is None else duplicates.merged(copies, self.groups)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that training sees, wherever the files lie."""
        content = self.inputs.assign(**{name: each.digests for name, each in self.images.items()})
        digest = hashlib.sha256(repr((self.scale.levels, identifying(self.schema))).encode())
        digest.update(pd.util.hash_pandas_object(content, index=False).to_numpy().tobytes())
        for values in (self.labels, self.units, self.official == "valid", self.official == "test"):
            digest.update(values.astype(np.int64).tobytes())
        for numbers in (self.weights, self.times):
            digest.update(b"" if numbers is None else numbers.tobytes())
        for each in self.images.values():
            digest.update(b"" if each.tone == Tone() else each.tone.model_dump_json().encode())
        return digest.hexdigest()

    def require_images(self) -> None:
        if problems := self.image_problems:
            rest = [f"... and {len(problems) - 50} more; rung inspect --json lists all."]
            shown = [*problems[:50], *(rest if len(problems) > 50 else [])]
            raise RungError(
                f"{len(problems)} of {len(self.labels) * len(self.images)} images are missing or "
                "unreadable. Check --images, mend them or remove their rows:\n  "
                + "\n  ".join(shown)
            )


def _splits(source: Any, settings: DataSettings) -> dict[str, Chunk]:
    expected = [name for name in (settings.target, settings.text, settings.image_column) if name]
    found = _whole(source, settings, expected)
    for split, given in (("valid", settings.valid), ("test", settings.test)):
        if given is not None:
            first = found["train"].table
            is_plain = not (first.has_header or found["train"].known_set)
            same = settings.filled(header=False if is_plain else None)
            parts = _whole(given, same, [*expected, *first.cells.columns])
            found[split] = replace(parts.get(split) or parts["train"], split=split)
    return {split: found[split] for split in SPLITS if split in found}


def _whole(source: Any, settings: DataSettings, expected: list[str]) -> dict[str, Chunk]:
    by_split: dict[str, list[Chunk]] = {}
    for chunk in chunks(source, settings, expected):
        by_split.setdefault(chunk.split, []).append(chunk)
    return {
        split: replace(parts[0], table=joined(each.table for each in parts))
        for split, parts in by_split.items()
    }


def _scale(columns: list[Labels], first: Chunk, settings: DataSettings) -> FoundScale:
    if not first.known_set or columns[0].column != first.target or settings.order is not None:
        return find_scale(columns, settings.order)
    if settings.relabel:
        return find_scale(columns, None)
    return find_scale(columns, known.GRADES)._replace(origin="retinopathy grades")


def read_dataset(source: Any, settings: DataSettings, as_format_1: bool = False) -> Dataset:
    """`as_format_1` reads it as release 1.0 did, so that work begun then can be resumed."""
    splits = _splits(source, settings)
    first = splits["train"]
    notes: list[str] = []
    schema, left_out = find_schema(first, settings, notes, as_format_1)
    of_sets = (chunk.known_set.ignore for chunk in splits.values() if chunk.known_set)
    ignored = (*schema.ignore_label, *chain.from_iterable(of_sets))
    columns = [(chunk.table, schema.target_in(chunk)) for chunk in splits.values()]
    targets = label_columns(columns, ignored, settings)
    scale, origin, warnings = _scale(targets, first, settings)
    if as_format_1 and isinstance(scale.levels[0], bool):
        scale = Scale(tuple(map(str, scale.levels)))
    saved = {"relabel": targets[0].relabel, "value_labels": targets[0].value_labels}
    schema = schema.model_copy(update=saved)

    parts: list[Rows] = []
    labels, groups, ids, weights, times = [], [], [], [], []
    weightless = 0
    for (split, chunk), column in zip(splits.items(), targets, strict=True):
        table, target, encoded = chunk.table, column.column, scale.encode(column)
        kept = encoded != UNLABELLED
        if not kept.any():
            raise RungError(
                f"{table.source} has no labelled {split} rows in {target!r}. Check the file."
            )
        reader = schema.column_reader(settings, [chunk].copy)
        labelled = table if kept.all() else table.with_cells(table.cells[kept])
        # A given test set may lack weights, as new data may.
        if schema.weights and table.find(schema.weights):
            own = weights_in(labelled, schema.weights, settings)
            kept[kept], labelled = own > 0, labelled.with_cells(labelled.cells[own > 0])
            weightless += int((own == 0).sum())
            weights.append(own[own > 0])
        elif schema.weights:
            notes.append(f"{table.source} has no {schema.weights!r}, so its rows count alike.")
            weights.append(np.full(kept.sum(), weights[0].mean()))
        if schema.time:
            is_cut = split == "train"
            times.append(
                times_in(labelled, schema.time, settings) if is_cut else np.zeros(kept.sum())
            )
        part = schema.rows(replace(chunk, table=labelled), settings, reader)
        parts.append(part)
        labels.append(encoded[kept])
        ids.append(
            pd.Series(np.flatnonzero(kept) + 1, name="row") if part.ids is None else part.ids
        )
        if schema.group:
            groups.append(_groups(part.chunk, settings.group))

    inputs = pd.concat([part.inputs for part in parts], ignore_index=True)
    of_files = [note for chunk in splits.values() for note in chunk.table.notes]
    notes += [f"Skipped {counted(weightless, 'row')} of weight 0."] * bool(weightless)
    leaks = []
    if not first.known_set:
        leaks = find_leaks(schema, left_out, parts[0], labels[0], scale, settings)
        used = {column.name for column in schema.inputs}
        warnings += [leak.warning() for leak in leaks if used.issuperset(leak.columns)]
        warnings += repeating_entity(schema, left_out, parts[0], labels[0])
    known_set = first.known_set.title(first.table) if first.known_set else None
    dataset = Dataset(
        name=known_set
        or (Path(source).resolve().name if isinstance(source, str | Path) else "DataFrame"),
        schema=schema,
        scale=scale,
        scale_origin=origin,
        inputs=inputs,
        labels=np.concatenate(labels),
        ids=as_text(pd.concat(ids, ignore_index=True)).rename(ids[0].name),
        official=np.repeat(list(splits), [len(each) for each in labels]),
        copies=_copies(inputs, schema),
        groups=duplicates.codes(pd.concat(groups, ignore_index=True)) if groups else None,
        weights=np.concatenate(weights) if weights else None,
        times=np.concatenate(times) if times else None,
        spellings=_spellings(schema, parts[0]),
        known_set=known_set,
        skipped=sum(len(column.rows) for column in targets) - len(inputs) - weightless,
        left_out=tuple(left_out),
        leaking=tuple(name for leak in leaks for name in leak.columns),
        notes=tuple(dict.fromkeys([*of_files, *notes])),
        warnings=tuple(warnings),
    )
    if schema.kind == "text" and groups and not as_format_1:
        return replace(
            dataset, binding_copies=_text_copies(inputs.iloc[:, 0], _CHARACTERS_OF_A_COPY)
        )
    if schema.kind in ("table", "text"):
        return dataset
    dataset = _with_encoded_columns(dataset, parts)
    plain = {name: each._replace(tone=Tone()) for name, each in dataset.images.items()}
    return replace(dataset, images=plain) if as_format_1 else dataset


def _groups(chunk: Chunk, given: str | None) -> pd.Series:
    """The given column, or a known set's patients, who are other people than another set's."""
    table = chunk.table
    if given:
        return group_keys(table.cells[table.column(given, "--group")])
    if chunk.known_set and chunk.group:
        return chunk.known_set.name + keys(table.cells[chunk.group])
    return pd.Series("", table.cells.index, TEXT)


def _spellings(schema: Schema, rows: Rows) -> dict[str, dict[str, str]]:
    """How the user first wrote each of a category's most frequent values."""
    table, spellings = rows.chunk.table, {}
    for name in (column.name for column in schema.inputs if column.kind == "category"):
        codes, values = pd.factorize(rows.inputs[name])
        usual = np.bincount(codes).argsort()[::-1][:_MOST_SPELLINGS]
        firsts = np.flatnonzero(~rows.inputs[name].duplicated())[usual]
        words = table.value_labels.get(name, {})
        texts = (words.get(key(cell), tidy(cell)) for cell in table.cells[name].iloc[firsts])
        spellings[name] = {
            value: text for value, text in zip(values[usual], texts, strict=True) if value
        }
    return spellings


def _copies(inputs: pd.DataFrame, schema: Schema) -> Array:
    if schema.kind == "text":
        return _text_copies(inputs.iloc[:, 0], 0)
    if schema.kind == "table":
        return np.asarray(pd.factorize(pd.util.hash_pandas_object(inputs, index=False))[0])
    return np.arange(len(inputs))  # Until the images are read.


def _text_copies(texts: pd.Series, fewest_characters: int) -> Array:
    plain = texts.str.lower().str.replace(r"\s+", " ", regex=True).str.strip()
    return duplicates.codes(plain.where(plain.str.len() >= fewest_characters, ""))


def _with_encoded_columns(dataset: Dataset, parts: list[Rows]) -> Dataset:
    """With what a pass over its images finds, and with the copies in any of its inputs."""
    starts = np.cumsum([0, *(len(part.inputs) for part in parts)])

    def place_of(row: int) -> str:
        part = int(starts.searchsorted(row, "right")) - 1
        return parts[part].chunk.table.place(row - starts[part])

    columns, reasons = (
        dataset.schema.encoded_columns,
        np.concatenate([part.problems for part in parts]),
    )
    problems = [
        f"{place_of(row)}: {reasons[row]}" for row in np.flatnonzero(reasons != "").tolist()
    ]
    images = {
        each.name: check_images(dataset.inputs[each.name], place_of)
        for each in columns
        if each.kind == "image"
    }
    copies = [
        _text_copies(dataset.inputs[each.name], _CHARACTERS_OF_A_COPY)
        for each in columns
        if each.kind == "text"
    ]
    if len(images) > 1:  # One file may be a left eye here and a right eye there.
        files = duplicates.codes(np.concatenate([each.digests for each in images.values()]))
        copies.append(duplicates.linked(files.reshape(len(images), -1)))
    copies += [each.copies for each in images.values()]
    return replace(
        dataset,
        images=images,
        copies=copies[0] if len(copies) == 1 else duplicates.merged(*copies),
        notes=(*dataset.notes, *(note for each in images.values() for note in each.notes)),
        image_problems=(*problems, *(text for each in images.values() for text in each.problems)),
    )
