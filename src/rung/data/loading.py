"""From DATA and the user's settings to a Dataset."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted, listing
from rung._settings import DataSettings, FitSettings
from rung.data import duplicates, known
from rung.data.dataset import Dataset
from rung.data.entities import repeating_entity
from rung.data.folders import SPLITS
from rung.data.image_check import check_images
from rung.data.inputs import find_roles
from rung.data.leaks import find_leaks
from rung.data.off_scale import column_scores, top_level_warnings
from rung.data.ratings import Ratings, rated_cells, rater_columns
from rung.data.schema import Rows, Schema
from rung.data.sides import grouping_columns, side_table, with_formula, with_sides, without_sides
from rung.data.sources import Chunk, chunks
from rung.reading.arrow import TEXT
from rung.reading.cells import as_text, codes_of, key
from rung.reading.kinds import spellings_of
from rung.reading.options import with_question
from rung.reading.side_columns import group_keys_in, times_in, weights_in
from rung.reading.table import FRAME, Table, joined
from rung.scales.labels import Labels, label_columns
from rung.scales.ordering import FoundScale, find_scale
from rung.scales.scale import UNLABELLED, Scale

_CHARACTERS_OF_A_COPY = 40  # Beside other inputs or groups. Many people write "Love it!".


class _Target(NamedTuple):
    """One scale, and each row's place on it."""

    schema: Schema
    scale: Scale
    origin: str
    warnings: list[str]
    labels: dict[str, Array]  # By split, as (rows, columns). Only --raters gives several columns.


class _Part(NamedTuple):
    """The rows of one official split that have a label and a weight."""

    rows: Rows
    labels: Array  # (rows, targets)
    places: Array  # Of each row in the split. With a column for each rater, they repeat.
    columns: Array  # Which of the raters' columns each label is from.
    ids: pd.Series
    weights: Array | None  # Also None for a given set that lacks them, as new data may.
    times: Array
    weightless: int


def read_dataset(source: Any, settings: DataSettings, asked: FitSettings | None = None) -> Dataset:
    """`asked` names any columns that a fit is to be scored by."""
    return read_datasets(source, [settings], asked)[0]


def read_datasets(
    source: Any, per_target: Sequence[DataSettings], asked: FitSettings | None = None
) -> list[Dataset]:
    """A data set for each target. All have the same inputs, and each row that has any label."""
    others = [str(each.target) for each in per_target[1:]]
    asked = asked or FitSettings()
    per_target = [with_formula(each, asked) for each in per_target]
    splits = _splits(source, per_target[0], others)
    first = splits["train"]
    names = [first.table.column(name, "--targets") for name in others]
    settings = without_sides(first.table, per_target[0], asked, names)
    schema, left_out, notes = find_roles(first, settings, grouping_columns(asked))
    schemas = [
        schema.model_copy(update={"target": name, "ignore_label": own.ignore_label})
        for name, own in zip(names, per_target[1:], strict=True)
    ]
    schemas.insert(0, schema)
    unlabelled = set.intersection(*(set(_unlabelled(splits, each, settings)) for each in schemas))
    warnings = [
        f"The {split} set, {splits.pop(split).table.source}, is unlabelled, so it is left out, and "
        "Rung holds out training rows in its place. rung predict can grade it."
        for split in SPLITS
        if split in unlabelled
    ]
    targets = []
    for each, own in zip(schemas, per_target, strict=True):
        try:
            targets.append(_target(splits, each, own))
        except RungError as error:
            if not others:
                raise
            raise RungError(
                f"{error} For this target alone, give such a setting as in --per-target "
                f"{shlex.quote(each.target + ':order=LOW,HIGH')}."
            ) from None
    parts = [
        _part(chunk, schema, np.hstack([each.labels[split] for each in targets]), settings)
        for split, chunk in splits.items()
    ]
    weights = _weights(parts, schema, notes)
    if weightless := sum(part.weightless for part in parts):
        notes.append(f"Skipped {counted(weightless, 'row')} of weight 0.")

    known_set = first.known_set.title(first.table) if first.known_set else None
    name = Path(source).resolve().name if isinstance(source, str | Path) else "DataFrame"
    rows, inputs = parts[0].rows, pd.concat([part.rows.inputs for part in parts], ignore_index=True)
    ids = as_text(pd.concat([part.ids for part in parts], ignore_index=True))
    labels = np.concatenate([part.labels for part in parts])
    of_files = [note for chunk in splits.values() for note in chunk.table.notes]
    in_files = sum(len(chunk.table.cells) for chunk in splits.values())
    dataset = Dataset(
        name=known_set or name,
        schema=targets[0].schema,
        scale=targets[0].scale,
        scale_origin=targets[0].origin,
        inputs=inputs,
        labels=labels[:, 0],
        ids=ids.rename(parts[0].ids.name),
        official=np.repeat(list(splits), [len(part.labels) for part in parts]),
        copies=np.arange(len(inputs)),
        groups=_groups(parts, settings.group) if schema.group else None,
        weights=weights,
        times=np.concatenate([part.times for part in parts]) if schema.time else None,
        spellings={
            column.name: spellings_of(rows.chunk.table, column.name, rows.inputs[column.name])
            for column in schema.inputs
            if column.kind == "category"
        },
        declared=_declared_orders(first.table, schema),
        sources={split: Path(chunk.table.source).name for split, chunk in splits.items()},
        known_set=known_set,
        skipped=in_files - sum(len(np.unique(part.places)) for part in parts) - weightless,
        left_out=left_out,
        notes=tuple(dict.fromkeys([*of_files, *notes])),
        warnings=tuple(warnings),
    )
    if schema.item or schema.raters:
        dataset = _with_ratings(dataset, parts)
    dataset = with_sides(dataset, [part.rows.chunk.table for part in parts], settings, asked)
    dataset = _with_copies(dataset, [part.rows for part in parts])
    return [
        _with_target(
            dataset, target, own, rows, own_settings, bool(asked.per or grouping_columns(asked))
        )
        for target, own, own_settings in zip(targets, labels.T.copy(), per_target, strict=True)
    ]


def _declared_orders(table: Table, schema: Schema) -> dict[str, list[str]]:
    """The order of each category that has one: a pandas categorical, or a factor of R."""
    found = {}
    for name in (each.name for each in schema.inputs if each.kind == "category"):
        kind = table.cells[name].dtype
        # A file's dictionary of values is in any order, unless it says that it is ordered.
        if isinstance(kind, pd.CategoricalDtype) and (kind.ordered or table.source == FRAME):
            found[name] = list(map(key, kind.categories))
        elif name in table.declared:
            found[name] = list(map(key, table.declared[name]))
    return found


def _with_target(
    dataset: Dataset,
    target: _Target,
    labels: Array,
    training: Rows,
    settings: DataSettings,
    has_cases: bool,
) -> Dataset:
    """The data set with these labels, and with what its training rows show to be wrong."""
    schema, scale, leaks = target.schema, target.scale, []
    known = labels[: len(training.inputs)]
    rows, known = training.take(known != UNLABELLED), known[known != UNLABELLED]
    warnings = [*target.warnings, *dataset.warnings]
    if not dataset.known_set:
        leaks = find_leaks(schema, dataset.left_out, rows, known, scale, settings)
        used = {column.name for column in schema.inputs}
        warnings += [leak.warning() for leak in leaks if used.issuperset(leak.columns)]
        if not (has_cases or dataset.ratings):
            warnings += repeating_entity(schema, dataset.left_out, rows, known)
    if settings.order is None and schema.table_columns:
        scores = column_scores(schema, rows.inputs, known, len(scale))
        warnings += top_level_warnings(scale, *scores)
    return replace(
        dataset,
        schema=schema,
        scale=scale,
        scale_origin=target.origin,
        labels=labels,
        skipped=dataset.skipped + int((labels == UNLABELLED).sum()),
        leaking=tuple(name for leak in leaks for name in leak.columns),
        warnings=tuple(warnings),
    )


def _with_ratings(dataset: Dataset, parts: list[_Part]) -> Dataset:
    """The ratings of an item are one group, so that splits and intervals keep them together."""
    schema = dataset.schema
    sides = [name for name in (schema.item, schema.rater) if name]
    table = side_table([part.rows.chunk.table for part in parts], sides, "--item or --rater")
    starts = np.cumsum([0, *(part.places[-1] + 1 for part in parts)])
    places = np.concatenate(
        [start + part.places for start, part in zip(starts, parts, strict=False)]
    )
    columns = np.concatenate([part.columns for part in parts])
    ratings = Ratings.of(table, places, columns, schema.item, schema.rater, schema.raters)
    groups = ratings.items
    if dataset.groups is not None:
        groups = duplicates.merged(dataset.groups, groups)
    return replace(dataset, ratings=ratings, groups=groups)


def _splits(source: Any, settings: DataSettings, further: list[str]) -> dict[str, Chunk]:
    named = (settings.target, settings.text, settings.image_column, *settings.drop, *further)
    expected = [name for name in (*named, settings.item, *(settings.raters or ())) if name]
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
    if schema.raters:
        return []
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


def _target(splits: dict[str, Chunk], schema: Schema, settings: DataSettings) -> _Target:
    of_sets = (chunk.known_set.ignore for chunk in splits.values() if chunk.known_set)
    ignored = (*schema.ignore_label, *chain.from_iterable(of_sets))
    named = [
        (chunk.table, name)
        for chunk in splits.values()
        for name in rater_columns(chunk.table, schema.raters) or [schema.target_in(chunk)]
    ]
    columns = label_columns(named, ignored, settings)
    scale, origin, warnings = _scale(columns, splits["train"], settings)
    encoded, width = iter(map(scale.encode, columns)), len(schema.raters) or 1
    labels = {split: np.column_stack([next(encoded) for _ in range(width)]) for split in splits}
    for split, chunk in splits.items():
        if (labels[split] == UNLABELLED).all():
            raise RungError(
                f"{chunk.table.source} has no labelled {split} rows in "
                f"{listing(map(repr, schema.raters or [schema.target_in(chunk)]))}. Check the file."
            )
    saved = {"relabel": columns[0].relabel, "value_labels": columns[0].value_labels}
    return _Target(schema.model_copy(update=saved), scale, origin, warnings, labels)


def _part(chunk: Chunk, schema: Schema, labels: Array, settings: DataSettings) -> _Part:
    """`labels` has a column for each rater or for each target."""
    table, kept = chunk.table, (labels != UNLABELLED).any(1)
    weights, weightless = None, 0
    if schema.weights and table.find(schema.weights):
        weights = np.zeros(len(kept))
        weights[kept] = weights_in(table.take(kept), schema.weights, settings)
        weightless, kept = int((weights[kept] == 0).sum()), weights > 0
    if schema.raters:
        places, columns = rated_cells(np.where(kept[:, None], labels, UNLABELLED))
        table, labels = table.take(places), labels[places, columns, None]
    else:
        places, columns = np.flatnonzero(kept), np.zeros(kept.sum(), int)
        table, labels = table if kept.all() else table.take(places), labels[places]
    times = np.zeros(len(places))
    if schema.time and chunk.split == "train":  # A given set is not cut by its times.
        times = times_in(table, schema.time, settings)
    reader = schema.column_reader(settings, [chunk].copy)
    rows = schema.rows(replace(chunk, table=table), settings, reader)
    ids = pd.Series(places + 1, name="row") if rows.ids is None else rows.ids
    weights = None if weights is None else weights[places]
    return _Part(rows, labels, places, columns, ids, weights, times, weightless)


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
