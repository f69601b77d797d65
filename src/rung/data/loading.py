"""From DATA and the user's settings to a Dataset."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted
from rung._settings import DataSettings, FitSettings
from rung.data import duplicates, known
from rung.data.dataset import Dataset
from rung.data.entities import repeating_entity
from rung.data.folders import SPLITS
from rung.data.image_check import check_images
from rung.data.labels import Labels, label_columns
from rung.data.leaks import find_leaks
from rung.data.off_scale import column_scores, top_level_warnings
from rung.data.ordering import FoundScale, find_scale
from rung.data.roles import find_roles
from rung.data.scale import UNLABELLED
from rung.data.schema import Rows, Schema
from rung.data.sides import with_sides, without_sides
from rung.data.sources import Chunk, chunks
from rung.reading.arrow import TEXT
from rung.reading.cells import as_text, codes_of
from rung.reading.kinds import spellings_of
from rung.reading.options import with_question
from rung.reading.side_columns import group_keys_in, times_in, weights_in
from rung.reading.table import joined

_CHARACTERS_OF_A_COPY = 40  # Beside other inputs or groups. Many people write "Love it!".


class _Part(NamedTuple):
    """The rows of one official split that have a label and a weight."""

    rows: Rows
    labels: Array
    ids: pd.Series
    weights: Array | None  # Also None for a given set that lacks them, as new data may.
    times: Array
    weightless: int


def read_dataset(source: Any, settings: DataSettings, asked: FitSettings | None = None) -> Dataset:
    """`asked` names any columns that a fit is to be scored by."""
    splits, asked = _splits(source, settings), asked or FitSettings()
    first = splits["train"]
    settings = without_sides(first.table, settings, asked)
    schema, left_out, notes = find_roles(first, settings)
    withheld = [splits.pop(split) for split in _unlabelled(splits, schema, settings)]
    targets = _targets(splits, schema, settings)
    scale, origin, warnings = _scale(list(targets.values()), first, settings)
    warnings += [
        f"The {chunk.split} set, {chunk.table.source}, is unlabelled, so it is left out, and Rung "
        "holds out training rows in its place. rung predict can grade it."
        for chunk in withheld
    ]
    saved = {"relabel": targets["train"].relabel, "value_labels": targets["train"].value_labels}
    schema = schema.model_copy(update=saved)
    parts = [
        _part(splits[split], schema, scale.encode(labels), settings)
        for split, labels in targets.items()
    ]
    rows, labels = parts[0].rows, parts[0].labels

    weights = _weights(parts, schema, notes)
    if weightless := sum(part.weightless for part in parts):
        notes.append(f"Skipped {counted(weightless, 'row')} of weight 0.")
    leaks = []
    if not first.known_set:
        leaks = find_leaks(schema, left_out, rows, labels, scale, settings)
        used = {column.name for column in schema.inputs}
        warnings += [leak.warning() for leak in leaks if used.issuperset(leak.columns)]
        warnings += [] if asked.per else repeating_entity(schema, left_out, rows, labels)
    if settings.order is None and schema.table_columns:
        warnings += top_level_warnings(
            scale, *column_scores(schema, rows.inputs, labels, len(scale))
        )
    known_set = first.known_set.title(first.table) if first.known_set else None
    name = Path(source).resolve().name if isinstance(source, str | Path) else "DataFrame"
    inputs = pd.concat([part.rows.inputs for part in parts], ignore_index=True)
    ids = as_text(pd.concat([part.ids for part in parts], ignore_index=True))
    of_files = [note for chunk in splits.values() for note in chunk.table.notes]
    dataset = Dataset(
        name=known_set or name,
        schema=schema,
        scale=scale,
        scale_origin=origin,
        inputs=inputs,
        labels=np.concatenate([part.labels for part in parts]),
        ids=ids.rename(parts[0].ids.name),
        official=np.repeat(list(targets), [len(part.labels) for part in parts]),
        copies=np.arange(len(inputs)),
        groups=_groups(parts, settings.group) if schema.group else None,
        weights=weights,
        times=np.concatenate([part.times for part in parts]) if schema.time else None,
        spellings={
            column.name: spellings_of(rows.chunk.table, column.name, rows.inputs[column.name])
            for column in schema.inputs
            if column.kind == "category"
        },
        sources={split: Path(splits[split].table.source).name for split in targets},
        known_set=known_set,
        skipped=sum(len(each.rows) for each in targets.values()) - len(inputs) - weightless,
        left_out=left_out,
        leaking=tuple(name for leak in leaks for name in leak.columns),
        notes=tuple(dict.fromkeys([*of_files, *notes])),
        warnings=tuple(warnings),
    )
    dataset = with_sides(dataset, [part.rows.chunk.table for part in parts], settings, asked)
    return _with_copies(dataset, [part.rows for part in parts])


def _splits(source: Any, settings: DataSettings) -> dict[str, Chunk]:
    named = (settings.target, settings.text, settings.image_column, *settings.drop)
    expected = [name for name in named if name]
    found = _whole(source, settings, expected)
    for split, given in (("valid", settings.valid), ("test", settings.test)):
        if given is not None:
            first = found["train"].table
            is_plain = not (first.has_header or found["train"].known_set)
            same = settings.filled(header=False if is_plain else None)
            parts = _whole(given, same, [*expected, *first.names])
            found[split] = replace(parts.get(split) or parts["train"], split=split)
    return {split: found[split] for split in SPLITS if split in found}


def _whole(source: Any, settings: DataSettings, expected: list[str]) -> dict[str, Chunk]:
    by_split: dict[str, list[Chunk]] = {}
    for chunk in chunks(source, settings, expected):
        by_split.setdefault(chunk.split, []).append(chunk)
    whole = {}
    for split, parts in by_split.items():
        table = joined(each.table for each in parts)
        if settings.target:
            table = with_question(table, settings.target)
        whole[split] = replace(parts[0], table=table)
    return whole


def _unlabelled(splits: dict[str, Chunk], schema: Schema, settings: DataSettings) -> list[str]:
    """The validation or test sets whose labels are withheld, by -1 or in a data set's folder."""
    training = splits["train"]
    uses_minus_one = (
        (training.table.keys(schema.target) == "-1").any() if len(splits) > 1 else False
    )
    found = []
    for split, chunk in list(splits.items())[1:]:
        name = chunk.table.find(schema.target) or chunk.target
        is_minus_one = bool(name and (chunk.table.keys(name) == "-1").any())
        is_named = getattr(settings, split) is not None
        if schema.has_labels(chunk) or (is_minus_one and uses_minus_one):
            continue
        if is_minus_one or not is_named or name in chunk.table.value_labels:
            found.append(split)
    return found


def _scale(columns: list[Labels], first: Chunk, settings: DataSettings) -> FoundScale:
    if not first.known_set or columns[0].column != first.target or settings.order is not None:
        return find_scale(columns, settings.order)
    if settings.relabel:
        return find_scale(columns, None)
    return find_scale(columns, known.GRADES)._replace(origin="retinopathy grades")


def _targets(splits: dict[str, Chunk], schema: Schema, settings: DataSettings) -> dict[str, Labels]:
    of_sets = (chunk.known_set.ignore for chunk in splits.values() if chunk.known_set)
    ignored = (*schema.ignore_label, *chain.from_iterable(of_sets))
    columns = [(chunk.table, schema.target_in(chunk)) for chunk in splits.values()]
    return dict(zip(splits, label_columns(columns, ignored, settings), strict=True))


def _part(chunk: Chunk, schema: Schema, labels: Array, settings: DataSettings) -> _Part:
    table, kept = chunk.table, labels != UNLABELLED
    if not kept.any():
        raise RungError(
            f"{table.source} has no labelled {chunk.split} rows in {schema.target_in(chunk)!r}. "
            "Check the file."
        )
    table, weights, weightless = table if kept.all() else table.take(kept), None, 0
    if schema.weights and table.find(schema.weights):
        weights = weights_in(table, schema.weights, settings)
        counts = weights > 0
        kept[kept], table, weights = counts, table.take(counts), weights[counts]
        weightless = int((~counts).sum())
    times = np.zeros(kept.sum())
    if schema.time and chunk.split == "train":  # A given set is not cut by its times.
        times = times_in(table, schema.time, settings)
    reader = schema.column_reader(settings, [chunk].copy)
    rows = schema.rows(replace(chunk, table=table), settings, reader)
    ids = pd.Series(np.flatnonzero(kept) + 1, name="row") if rows.ids is None else rows.ids
    return _Part(rows, labels[kept], ids, weights, times, weightless)


def _weights(parts: list[_Part], schema: Schema, notes: list[str]) -> Array | None:
    if (training := parts[0].weights) is None:
        return None
    weights = []
    for part in parts:
        if part.weights is None:
            source = part.rows.chunk.table.source
            notes.append(f"{source} has no {schema.weights!r}, so its rows count alike.")
            weights.append(np.full(len(part.labels), training.mean()))
        else:
            weights.append(part.weights)
    return np.concatenate(weights)


def _groups(parts: list[_Part], given: str | None) -> Array:
    """Each row's group: by the given column, or else a known set's patients.

    The patients of two known sets are different people, even where their numbers are the same.
    """
    groups = []
    for part in parts:
        chunk = part.rows.chunk
        if given:
            groups.append(group_keys_in(chunk.table, given))
        elif chunk.known_set and chunk.group:
            groups.append(chunk.known_set.name + chunk.table.keys(chunk.group))
        else:
            groups.append(pd.Series("", range(len(part.labels)), TEXT))
    return codes_of(pd.concat(groups, ignore_index=True))


def _with_copies(dataset: Dataset, parts: list[Rows]) -> Dataset:
    inputs = dataset.inputs
    if not dataset.schema.encoded_columns:
        hashes = pd.util.hash_pandas_object(inputs, index=False)
        return replace(dataset, copies=pd.factorize(hashes)[0])
    if dataset.schema.sole_text:
        texts, has_groups = inputs.iloc[:, 0], dataset.groups is not None
        binding = _text_copies(texts, _CHARACTERS_OF_A_COPY) if has_groups else None
        return replace(dataset, copies=_text_copies(texts, 0), binding_copies=binding)
    return _with_encoded_columns(dataset, parts)


def _text_copies(texts: pd.Series, fewest_characters: int) -> Array:
    plain = texts.str.lower().str.replace(r"\s+", " ", regex=True).str.strip()
    return codes_of(plain.where(plain.str.len() >= fewest_characters, ""))


def _with_encoded_columns(dataset: Dataset, parts: list[Rows]) -> Dataset:
    """The data set after its images are checked, and the copies among its inputs are found."""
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
        files = codes_of(np.concatenate([each.digests for each in images.values()]))
        copies.append(duplicates.linked(files.reshape(len(images), -1)))
    copies += [each.copies for each in images.values()]
    return replace(
        dataset,
        images=images,
        copies=copies[0] if len(copies) == 1 else duplicates.merged(*copies),
        notes=(*dataset.notes, *(note for each in images.values() for note in each.notes)),
        image_problems=(*problems, *(text for each in images.values() for text in each.problems)),
    )
