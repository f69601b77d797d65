"""A model of several inputs (Wolpert 1992).

Each text and image gets a model of its own. A training row is scored by the fold that did not see
it, or else the model on top would learn to trust scores that already knew the label.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, folds_of_all
from rung.inputs.mixed import MixedFeed, MixedInput
from rung.inputs.table import TableInput
from rung.learners.readers import table_of, top_settings
from rung.learners.recipe import resolved_readers
from rung.model.stack import scores_of
from rung.reading.columns import Column
from rung.runs.folders import Workspace
from rung.runs.learning import learn
from rung.runs.trained import Trained

_FOLDS = 5
_FEWEST_ROWS = 20
_QUICK_LEARNERS = ("boosting", "linear")
TABLE = "the table's columns"


def learn_stack(
    dataset: Dataset, split: Split, settings: FitSettings, workspace: Workspace | None
) -> Trained:
    readers, blocks = [], dict[str, list[Array]]()
    for own, chosen in resolved_readers(dataset, settings):
        name = own.schema.inputs[0].name
        present = np.flatnonzero(dataset.inputs[name] != "")
        readers.append(_learn_reader(own, np.intersect1d(split.fitting, present), chosen))
        blocks.setdefault(name, []).append(_scores(readers[-1], present))
    table, scores = table_of(dataset), {name: np.hstack(each) for name, each in blocks.items()}
    vectors = [
        Column(name=name, kind="vector", width=each.shape[1]) for name, each in scores.items()
    ]
    frames = [pd.DataFrame(scores[each.name], columns=each.parts) for each in vectors]
    stacked = dataset.with_inputs(
        [*table.schema.inputs, *vectors], pd.concat([table.inputs, *frames], axis=1)
    )
    top = learn(stacked, split, top_settings(settings), workspace, tuple(scores))

    whole = top.front.preprocessing
    assert isinstance(whole, TableInput)
    mixed = MixedInput(
        table=whole.without_last(len(vectors)),
        readers=tuple(
            (each.dataset.schema.inputs[0].name, each.front.preprocessing) for each in readers
        ),
        stacked=whole,
    )
    feed = MixedFeed(mixed, dataset.inputs, [each.input_feed for each in readers])
    described = {
        "columns": dataset.schema,
        "settings": settings.changed(folds=len(split.folds)),
        "readers": tuple(each.description for each in readers),
    }
    return replace(
        top,
        description=top.description.model_copy(update=described),
        input_feed=feed,
        warnings=[*feed.warnings, *top.warnings],
        readers=tuple(readers),
        mixed=mixed,
    )


def _learn_reader(dataset: Dataset, rows: Array, settings: FitSettings) -> Trained:
    column, units = dataset.schema.inputs[0], len(np.unique(dataset.units[rows]))
    if len(rows) < _FEWEST_ROWS or units < _FOLDS:
        raise RungError(
            f"Only {counted(len(rows), 'training row')}, in {units} groups or sets of copies, "
            f"have a value in {column.name!r}. It needs {_FEWEST_ROWS} rows in {_FOLDS}. "
            "Leave it out of --use."
        )
    held = folds_of_all(dataset.labels[rows], dataset.units[rows], _FOLDS, settings.seed)
    folds = [(np.delete(rows, each), rows[each]) for each in held]
    return learn(dataset, Split(folds, rows[:0], rows[:0]), settings)


def _scores(reader: Trained, present: Array) -> Array:
    scores = np.full((len(reader.dataset.labels), reader.task.level_count), np.nan)
    scores[reader.task.validation_rows] = scores_of(reader.parts, reader.held_out)
    if len(others := np.setdiff1d(present, reader.task.validation_rows)):
        scores[others] = scores_of(reader.parts, reader.raw(others))
    return scores


def what_inputs_add(trained: Trained) -> dict[str, Any]:
    """Validation scores of each input alone and of all the others, by quick learners on top."""
    stacked, encoded = (
        trained.dataset,
        [each.name for each in trained.description.columns.encoded_columns],
    )
    owners = [each.name if each.name in encoded else TABLE for each in stacked.schema.inputs]
    settings = trained.description.settings
    shared = settings.model_dump(include={"optimize", "rule", "costs", "seed"})
    known: dict[frozenset[str], dict[str, float]] = {}

    def scores(inputs: set[str]) -> dict[str, float] | None:
        if inputs and frozenset(inputs) not in known:
            columns = [
                each
                for each, owner in zip(stacked.schema.inputs, owners, strict=True)
                if owner in inputs
            ]
            view = stacked.with_inputs(
                columns, stacked.inputs[[part for each in columns for part in each.parts]]
            )
            scored = tuple(inputs - {TABLE})
            learners = (*_QUICK_LEARNERS, *["pool"] * bool(scored))
            chosen = FitSettings().changed(learner=learners, **shared)
            quick = learn(view, trained.split, chosen, None, scored)
            found = quick.task.validation_metrics(quick.held_out)
            known[frozenset(inputs)] = {
                name.removeprefix("valid_"): each for name, each in found.items()
            }
        return known.get(frozenset(inputs))

    each = {
        name: {"alone": scores({name}), "without": scores({*owners} - {name})}
        for name in dict.fromkeys(owners)
    }
    return {"all": scores({*owners}), "each": each}
