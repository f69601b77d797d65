"""A target's scale and labels, and what its training rows show to be wrong."""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import RungError, listing
from rung._settings import DataSettings
from rung.data import known
from rung.data.dataset import Dataset
from rung.data.items import repeat_warnings
from rung.data.leaks import find_leaks
from rung.data.observations import Observations
from rung.data.off_scale import column_scores, top_level_warnings
from rung.data.opinions import uninformative_raters
from rung.data.rater_scales import scale_warnings
from rung.data.rows import Rows
from rung.data.schema import Schema
from rung.data.sources import Chunk
from rung.scales.labels import Labels, label_columns
from rung.scales.ordering import FoundScale, find_scale
from rung.scales.scale import UNLABELLED, Scale


class TargetLabels(NamedTuple):
    """One scale, and each row's place on it."""

    reading: dict[str, object]  # The fields of the schema that are this target's own.
    scale: Scale
    origin: str
    warnings: list[str]
    labels: dict[str, Array]  # By split, as (rows, columns). Only --raters gives several columns.


def _scale(columns: list[Labels], first: Chunk, settings: DataSettings) -> FoundScale:
    if not first.known_set or columns[0].column != first.target or settings.order is not None:
        return find_scale(columns, settings.order)
    if settings.relabel:
        return find_scale(columns, None)
    return find_scale(columns, known.GRADES)._replace(origin="retinopathy grades")


def read_labels(splits: dict[str, Chunk], schema: Schema, settings: DataSettings) -> TargetLabels:
    of_sets = (chunk.known_set.ignore for chunk in splits.values() if chunk.known_set)
    ignored = (*schema.ignore_label, *chain.from_iterable(of_sets))
    names = {
        split: schema.roles.found_in(chunk.table, ["raters"]).raters or (schema.target_in(chunk),)
        for split, chunk in splits.items()
    }
    named = [(splits[split].table, name) for split in splits for name in names[split]]
    columns = label_columns(named, ignored, settings)
    warnings = repeat_warnings(splits["train"].table, schema.roles, schema.target)
    if settings.order is None:
        warnings += scale_warnings(columns, schema.roles)
    scale, origin, of_scale = _scale(columns, splits["train"], settings)
    warnings += of_scale
    encoded = map(scale.encode, columns)
    labels = {split: np.column_stack([next(encoded) for _ in names[split]]) for split in splits}
    for split, chunk in splits.items():
        if (labels[split] == UNLABELLED).all():
            raise RungError(
                f"{chunk.table.source} has no labelled {split} rows in "
                f"{listing(map(repr, names[split]))}. Check the file."
            )
    reading = {
        "target": schema.target,
        "ignore_label": schema.ignore_label,
        "relabel": columns[0].relabel,
        "value_labels": columns[0].value_labels,
    }
    return TargetLabels(dict(reading), scale, origin, warnings, labels)


def with_target(
    dataset: Dataset, target: TargetLabels, labels: Array, training: Rows, settings: DataSettings
) -> Dataset:
    """The data set with these labels, and with the warnings that they give rise to."""
    schema = dataset.schema.model_copy(update=target.reading)
    is_labelled = labels[: len(training.inputs)] != UNLABELLED
    rows = training.take(is_labelled)
    training_labels = labels[: len(training.inputs)][is_labelled]
    warnings = [*target.warnings, *dataset.warnings]
    if dataset.observations.rater_names:
        warnings += _rater_warnings(dataset.observations.with_labels(labels, len(target.scale)))
    leaks = []
    if not dataset.known_set:
        leaks = find_leaks(schema, dataset.left_out, rows, training_labels, target.scale, settings)
        used = {column.name for column in schema.inputs}
        warnings += [leak.warning() for leak in leaks if used.issuperset(leak.columns)]
    if settings.order is None and schema.table_columns:
        scores = column_scores(schema, rows.inputs, training_labels, len(target.scale))
        warnings += top_level_warnings(target.scale, *scores)
    return replace(
        dataset,
        schema=schema,
        scale=target.scale,
        scale_origin=target.origin,
        observations=dataset.observations.with_labels(labels, len(target.scale)),
        skipped=dataset.skipped + int((labels == UNLABELLED).sum()),
        leaking=tuple(name for leak in leaks for name in leak.columns),
        warnings=tuple(warnings),
    )


def _rater_warnings(ratings: Observations) -> list[str]:
    void = np.flatnonzero(uninformative_raters(ratings.take(ratings.is_labelled)))
    if not len(void):
        return []
    return [
        f"The ratings of {listing([repr(ratings.rater_names[each]) for each in void], 8)} are "
        "nearly all alike or do not follow the others'. A model learns from them too, so take "
        "them out. rung raters shows more."
    ]
