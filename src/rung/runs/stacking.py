"""A model of several inputs (Wolpert 1992).

Each text and image gets a base model of its own. A training row is scored by the fold that did not
see it, or else the model on top would learn to trust scores that already knew the label.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, counted
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, folds_of_all
from rung.grading.stack import scores_of
from rung.inputs.mixed import MixedFeed, MixedInput
from rung.inputs.table import TableInput
from rung.planning.plan import Plan
from rung.reading.columns import Column
from rung.runs.folders import Workspace
from rung.runs.learning import learn
from rung.runs.trained import Trained

_FOLDS = 5
_FEWEST_ROWS = 20
_QUICK_LEARNERS = ("boosting", "linear")
TABLE = "the table's columns"


def learn_stack(dataset: Dataset, split: Split, plan: Plan, workspace: Workspace | None) -> Trained:
    bases, blocks = [], dict[str, list[Array]]()
    for base_plan in plan.base_models:
        (column,) = base_plan.columns.inputs
        present = np.flatnonzero(dataset.inputs[column.name] != "")
        rows = np.intersect1d(split.fitting, present)
        bases.append(_learn_base_model(dataset.column_alone(column), rows, base_plan))
        blocks.setdefault(column.name, []).append(_scores(bases[-1], present))
    table, scores = dataset.table_alone(), {name: np.hstack(each) for name, each in blocks.items()}
    vectors = [
        Column(name=name, kind="vector", width=each.shape[1]) for name, each in scores.items()
    ]
    frames = [pd.DataFrame(scores[each.name], columns=each.parts) for each in vectors]
    stacked = dataset.with_inputs(
        [*table.schema.inputs, *vectors], pd.concat([table.inputs, *frames], axis=1)
    )
    top = learn(stacked, split, plan, workspace, tuple(scores))

    whole = top.featuriser.preprocessing
    assert isinstance(whole, TableInput)
    mixed = MixedInput(
        table=whole.without_last(len(vectors)),
        readers=tuple(
            (each.dataset.schema.inputs[0].name, each.featuriser.preprocessing) for each in bases
        ),
        stacked=whole,
    )
    feed = MixedFeed(mixed, dataset.inputs, [each.input_feed for each in bases])
    described = {
        "columns": dataset.schema,
        "base_models": tuple(each.description for each in bases),
    }
    return replace(
        top,
        description=top.description.model_copy(update=described),
        input_feed=feed,
        warnings=[*feed.warnings, *top.warnings],
        base_models=tuple(bases),
        mixed=mixed,
    )


def _learn_base_model(dataset: Dataset, rows: Array, plan: Plan) -> Trained:
    column = dataset.schema.inputs[0]
    observations = dataset.observations.take(rows)
    groups = observations.group_count
    if len(rows) < _FEWEST_ROWS or groups < _FOLDS:
        raise RungError(
            f"Only {counted(len(rows), 'training row')}, in {groups} groups or sets of copies, "
            f"have a value in {column.name!r}. It needs {_FEWEST_ROWS} rows in {_FOLDS}. "
            "Leave it out of --use."
        )
    held = folds_of_all(observations, _FOLDS, plan.splitting.seed)
    folds = [(np.delete(rows, each), rows[each]) for each in held]
    return learn(dataset, Split(folds, rows[:0], rows[:0]), plan)


def _scores(base: Trained, present: Array) -> Array:
    """The scores of every row, and NaN for a row that lacks the base model's input."""
    scores = np.full((len(base.dataset.labels), base.task.level_count), np.nan)
    scores[base.task.validation_rows] = scores_of(base.parts, base.held_out)
    others = np.setdiff1d(present, base.task.validation_rows)
    if len(others):
        scores[others] = scores_of(base.parts, base.raw(others))
    return scores


def what_inputs_add(trained: Trained) -> dict[str, Any]:
    """Validation scores of each input alone and of all the others, by quick learners on top."""
    stacked = trained.dataset
    encoded = [each.name for each in trained.description.columns.encoded_columns]
    owners = {
        each.name: each.name if each.name in encoded else TABLE for each in stacked.schema.inputs
    }
    shared = trained.plan.settings.model_dump(include={"optimize", "rule", "costs", "seed"})

    @cache
    def scores(inputs: frozenset[str]) -> dict[str, float] | None:
        if not inputs:
            return None
        columns = [each for each in stacked.schema.inputs if owners[each.name] in inputs]
        parts = [part for each in columns for part in each.parts]
        view = stacked.with_inputs(columns, stacked.inputs[parts])
        scored = tuple(name for name in encoded if name in inputs)
        learners = (*_QUICK_LEARNERS, "pool") if scored else _QUICK_LEARNERS
        plan = Plan.of(view.schema, FitSettings().changed(learner=learners, **shared))
        quick = learn(view, trained.split, plan, None, scored)
        found = quick.task.validation_metrics(quick.held_out)
        return {name.removeprefix("valid_"): each for name, each in found.items()}

    everything = frozenset(owners.values())
    each = {
        name: {"alone": scores(frozenset([name])), "without": scores(everything - {name})}
        for name in dict.fromkeys(owners.values())
    }
    return {"all": scores(everything), "each": each}
