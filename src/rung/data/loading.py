"""From DATA and the user's settings to a Dataset."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted
from rung._settings import DataSettings
from rung.data.annotations import with_labels_in
from rung.data.copies import with_copies
from rung.data.dataset import Dataset
from rung.data.entities import People, find_entities, recurring_codes, split_column
from rung.data.folders import SPLITS
from rung.data.inputs import Columns, find_columns, named_columns
from rung.data.official import read_splits, split_by_column, unlabelled_sets, with_given_sets
from rung.data.outputs import require_outputs
from rung.data.roles import Roles, Selection, is_no_group
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.data.sides import Sides, with_formula, with_outputs, with_sides, without_sides
from rung.data.sources import Chunk
from rung.data.table_files import name_of
from rung.data.targets import TargetLabels, read_labels, with_target
from rung.reading.cells import as_text, key
from rung.reading.kinds import find_kinds, spellings_of
from rung.reading.table import FRAME, Table

_COUNT_NAME = re.compile(r"(?i)(^|[\W_])(counts?|freq|frequency|n|cases)$")
_MOST_ROWS_OF_A_COUNT_TABLE = 200


class _Part(NamedTuple):
    """The rows of one official split that count."""

    selection: Selection
    rows: Rows

    @property
    def ids(self) -> pd.Series:
        numbers = pd.Series(self.rows.chunk.row_numbers, name="row")
        return numbers if self.rows.ids is None else self.rows.ids


def read_dataset(
    source: Any, settings: DataSettings, asked: Sides | None = None, infers_roles: bool = True
) -> Dataset:
    return read_datasets(source, [settings], asked or Sides(), infers_roles)[0]


def read_datasets(
    source: Any, per_target: Sequence[DataSettings], asked: Sides, infers_roles: bool = True
) -> list[Dataset]:
    """A data set for each target. All have the same inputs, and each row that has any label.

    With `infers_roles`, Rung finds the patients, the splits and a table's copies by itself.
    """
    per_target = [
        with_outputs(with_formula(each, asked.formula), asked.outputs) for each in per_target
    ]
    others = [str(each.target) for each in per_target[1:]]
    splits, roles, settings = _read_splits(source, per_target[0], asked, others, infers_roles)
    first = splits["train"]
    columns = find_columns(first, roles, settings, asked.groupings)
    schemas = [columns.schema]
    for name, own in zip(others, per_target[1:], strict=True):
        own_fields = {"target": first.table.column(name, "--targets")}
        schemas.append(
            columns.schema.model_copy(update=own_fields | {"ignore_label": own.ignore_label})
        )
    warnings = _drop_unlabelled_sets(splits, schemas, settings)
    targets = _read_targets(splits, schemas, per_target)
    labels = {split: np.hstack([each.labels[split] for each in targets]) for split in splits}

    groups_itself = infers_roles and not is_no_group(first.table, settings.group)
    if groups_itself and not (roles.group or first.known_set):
        columns, doubts = _with_evident_group(
            first, columns, labels["train"].max(1), settings, asked
        )
        warnings += doubts
    if (
        infers_roles
        and not asked.outputs
        and (codes := recurring_codes(first.table, columns.left_out))
    ):
        columns = _with_categories(first, columns, codes, settings)
    parts = {
        split: _part(chunk, columns.schema, labels[split], settings)
        for split, chunk in splits.items()
    }
    dataset = _dataset(source, splits, parts, columns, targets[0])
    has_found_group = columns.schema.roles != roles
    dataset = replace(
        dataset,
        # A formula says what the model is, so groups that the user did not name are left out of it.
        clusters_errors=roles.ties_rows or (has_found_group and not asked.formula),
        warnings=tuple(warnings),
    )
    rows = [part.rows for part in parts.values()]
    people = People([each.chunk.table for each in rows], asked.groupings)
    dataset = replace(dataset, people=people)
    dataset = with_sides(dataset, [each.chunk.table for each in rows], settings, asked)
    if asked.outputs:
        return [_of_outputs(dataset, targets[0], asked.outputs)]
    dataset = with_copies(dataset, rows, ties_equal_rows=groups_itself)
    by_target = np.concatenate([part.selection.labels for part in parts.values()]).T.copy()
    return [
        with_target(dataset, target, own_labels, rows[0], own_settings)
        for target, own_labels, own_settings in zip(targets, by_target, per_target, strict=True)
    ]


def _of_outputs(dataset: Dataset, target: TargetLabels, outputs: Sequence[str]) -> Dataset:
    """Equal outputs are no copies, and outputs that give the label are no leak."""
    warnings = [*target.warnings, *dataset.warnings]
    if column := dataset.roles.split:
        warnings.append(
            f"Rung calibrates on the rows that {column!r} marks for training. If the model was "
            "trained on those, its outputs there are too good, so take them out of the file."
        )
    require_outputs(dataset, outputs)
    # An exported graph takes its inputs in the schema's order, which must be the levels'.
    names = [dataset.schema.input_named(name, "its outputs") for name in outputs]
    inputs = sorted(dataset.schema.inputs, key=lambda column: names.index(column.name))
    schema = dataset.schema.model_copy(update={**target.reading, "inputs": tuple(inputs)})
    return replace(dataset, schema=schema, inputs=dataset.inputs[names], warnings=tuple(warnings))


def _read_splits(
    source: Any, settings: DataSettings, asked: Sides, other_targets: list[str], infers_roles: bool
) -> tuple[dict[str, Chunk], Roles, DataSettings]:
    """Each official split, the roles, and the settings under which no side column is an input."""
    named = (settings.target, settings.text, settings.image_column, *settings.drop, *other_targets)
    expected = [name for name in (*named, settings.item, *(settings.raters or ())) if name]
    splits = read_splits(source, settings, expected)
    for name in other_targets:
        splits = {split: with_labels_in(chunk, name) for split, chunk in splits.items()}
    first = splits["train"]
    table = first.table
    if other_targets and table.lists_ratings:
        raise RungError(
            f"{table.source}: lists of ratings are for one target at a time. Give a row for each "
            "rating, with --item."
        )
    other_targets = [table.column(name, "--targets") for name in other_targets]
    settings = without_sides(table, settings, asked, other_targets)
    roles = Roles(group=first.group, per=asked.per).found_in(table, ["per"])
    roles = roles.with_flags(table, settings)
    if infers_roles and len(splits) == 1:
        taken = named_columns(table, settings, roles) | set(map(table.find, settings.drop))
        roles = roles.changed(split=split_column(table, set(filter(None, taken))))
    if roles.split:
        splits = split_by_column(first, roles)
        table.note(
            f"The column {roles.split!r} says which rows are for {' and '.join(splits)}, and Rung "
            f"keeps to that. To split at random, pass --drop {shlex.quote(roles.split)}."
        )
    splits = with_given_sets(splits, settings, expected)
    for split, chunk in splits.items():
        splits[split] = roles.found_in(chunk.table).written_out(chunk, settings)
        if splits[split].table.cells.empty:
            raise RungError(f"{chunk.table.source}: every count is 0. Check --counts.")
    return splits, roles, settings


def _drop_unlabelled_sets(
    splits: dict[str, Chunk], schemas: list[Schema], settings: DataSettings
) -> list[str]:
    """Returns a warning for each."""
    unlabelled = set.intersection(*(set(unlabelled_sets(splits, one, settings)) for one in schemas))
    return [
        f"The {split} set, {splits.pop(split).table.source}, is unlabelled, so it is left out, and "
        "Rung holds out training rows in its place. rung predict can grade it."
        for split in SPLITS
        if split in unlabelled
    ]


def _read_targets(
    splits: dict[str, Chunk], schemas: list[Schema], per_target: Sequence[DataSettings]
) -> list[TargetLabels]:
    targets = []
    for schema, settings in zip(schemas, per_target, strict=True):
        try:
            targets.append(read_labels(splits, schema, settings))
        except RungError as error:
            if len(schemas) == 1:
                raise
            raise RungError(
                f"{error} For this target alone, give such a setting as in --per-target "
                f"{shlex.quote(schema.target + ':order=LOW,HIGH')}."
            ) from None
    return targets


def _with_evident_group(
    chunk: Chunk, columns: Columns, labels: Array, settings: DataSettings, asked: Sides
) -> tuple[Columns, list[str]]:
    """The columns, grouped by one that evidently names the patient; and any warning."""
    schema = columns.schema
    if asked.groupings:  # A random intercept says how the rows hang together.
        return columns, []
    named = named_columns(chunk.table, settings, schema.roles)
    candidates = [each for each in columns.candidates if each.name not in named]
    entities = find_entities(chunk.table, candidates, labels)
    evident = [entity.name for entity in entities if entity.is_evident]
    if evident:
        roles = schema.roles.changed(group=evident[0])
        # A company's name and its symbol are both no inputs.
        without = settings.changed(target=schema.target, drop=(*settings.drop, *evident[1:]))
        with suppress(RungError):  # Nothing else may be left to learn from.
            grouped = find_columns(chunk, roles, without, asked.groupings)
            id_column = schema.id_column or grouped.schema.id_column
            grouped = grouped._replace(
                schema=grouped.schema.model_copy(update={"id_column": id_column}),
                notes=[*columns.notes, *grouped.notes, entities[0].note()],
            )
            return grouped, [_independence_warning(evident[0])] if asked.formula else []
    if schema.roles.per or schema.roles.has_ratings:
        entities = [entity for entity in entities if entity.values < _case_count(chunk, schema)]
    return columns, [entity.warning() for entity in entities[:1]]


def _with_categories(
    chunk: Chunk, columns: Columns, names: list[str], settings: DataSettings
) -> Columns:
    """The columns, with these among the categories if the inputs are a table's."""
    schema = columns.schema
    if not schema.table_columns:
        return columns
    found = find_kinds(chunk.table, names, settings, categories=names).values()
    inputs = [*schema.inputs, *(each.column for each in found)]
    inputs.sort(key=lambda column: chunk.table.names.index(column.name))
    id_column = None if schema.id_column in names and not settings.id_column else schema.id_column
    return columns._replace(
        schema=schema.model_copy(update={"inputs": tuple(inputs), "id_column": id_column}),
        left_out=tuple(each for each in columns.left_out if each.name not in names),
        notes=[*columns.notes, *(note for each in found for note in each.notes)],
    )


def _case_count(chunk: Chunk, schema: Schema) -> int:
    """A column with as many values as there are cases or items would tie no further rows."""
    column = schema.roles.per or schema.roles.item
    return int(as_text(chunk.table.cells[column]).nunique()) if column else len(chunk.table.cells)


def _independence_warning(name: str) -> str:
    return (
        f"The formula's standard errors take the rows of one {name!r} to be independent. Add a "
        f"random intercept for it, or pass --group {shlex.quote(name)} to cluster them."
    )


def _part(chunk: Chunk, schema: Schema, labels: Array, settings: DataSettings) -> _Part:
    """`labels` has a column for each rater or for each target."""
    required = ["per", "item", "rater", "raters", *(["group"] if settings.group else [])]
    roles = schema.roles.found_in(chunk.table, required)
    if chunk.split != "train":  # A given set is not cut by its times.
        roles = roles.changed(time=None)
    selection = roles.select(chunk, labels, settings)
    if not len(selection.rows):
        raise RungError(
            f"{chunk.table.source}: every weight in {roles.weights!r} is 0. Check --weights."
        )
    reader = schema.column_reader(settings, [chunk].copy)
    return _Part(selection, schema.rows(chunk.take(selection.rows), settings, reader))


def _dataset(
    source: Any,
    splits: dict[str, Chunk],
    parts: dict[str, _Part],
    columns: Columns,
    target: TargetLabels,
) -> Dataset:
    schema = columns.schema
    first = splits["train"]
    training = parts["train"].rows
    selections = [part.selection for part in parts.values()]
    inputs = pd.concat([part.rows.inputs for part in parts.values()], ignore_index=True)
    ids = as_text(pd.concat([part.ids for part in parts.values()], ignore_index=True))
    known_set = first.known_set.title(first.table) if first.known_set else None
    notes = [note for chunk in splits.values() for note in chunk.table.notes]
    notes += [*columns.notes, *_notes_on_weights(selections, training)]
    return Dataset(
        name=known_set or name_of(source),
        schema=schema,
        scale=target.scale,
        scale_origin=target.origin,
        inputs=inputs,
        observations=schema.roles.observations(selections, len(target.scale)),
        ids=ids.rename(parts["train"].ids.name),
        sheet_rows=_sheet_rows(splits, parts),
        official=np.repeat(list(splits), [len(each.rows) for each in selections]),
        copies=np.arange(len(inputs)),
        spellings={
            each.name: spellings_of(training.chunk.table, each.name, training.inputs[each.name])
            for each in schema.inputs
            if each.kind == "category"
        },
        declared=_declared_orders(first.table, schema),
        sources={split: Path(chunk.table.source).name for split, chunk in splits.items()},
        known_set=known_set,
        skipped=sum(each.skipped - each.weightless for each in selections),
        left_out=columns.left_out,
        notes=tuple(dict.fromkeys(notes)),
    )


def _sheet_rows(splits: dict[str, Chunk], parts: dict[str, _Part]) -> Array | None:
    tables = [chunk.table for chunk in splits.values()]
    is_sheet = all(
        each.source != FRAME and each.unit in ("line", "row") and not each.origins
        for each in tables
    )
    if parts["train"].rows.ids is not None or not is_sheet:
        return None
    pairs = zip(tables, parts.values(), strict=True)
    return np.concatenate([table.spreadsheet_rows()[part.selection.rows] for table, part in pairs])


def _notes_on_weights(selections: list[Selection], training: Rows) -> list[str]:
    name = selections[0].roles.weights
    if not name:
        return []
    notes = [
        f"{each.table.source} has no {name!r}, so its rows count alike."
        for each in selections
        if not each.roles.weights
    ]
    if weightless := sum(each.weightless for each in selections):
        notes.append(f"Skipped {counted(weightless, 'row')} of weight 0.")
    if _look_like_counts(selections[0], training):
        notes.append(
            f"The weights in {name!r} look like counts. If each row stands for so many equal "
            f"rows, pass --counts {shlex.quote(name)} in place of --weights, or else the errors "
            "and the scores are those of far too few rows."
        )
    return notes


def _look_like_counts(selection: Selection, rows: Rows) -> bool:
    """Whole numbers that are named so, or that stand beside each combination of a few values."""
    weights = selection.weights
    if (weights % 1).any() or weights.max() == 1 or selection.roles.counts:
        return False
    if _COUNT_NAME.search(str(selection.roles.weights)):
        return True
    if len(weights) > _MOST_ROWS_OF_A_COUNT_TABLE or rows.inputs.shape[1] > len(weights):
        return False
    inputs = pd.factorize(pd.util.hash_pandas_object(rows.inputs, index=False))[0]
    cells = np.unique(np.c_[inputs, selection.labels], axis=0)
    return bool(len(cells) == len(weights) >= 2 * (inputs.max() + 1))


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
