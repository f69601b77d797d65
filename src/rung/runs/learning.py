"""Fitting the learners, their blend and the decider, on one kind of input."""

import numpy as np

from rung._core.arrays import Array
from rung._disk.products import CHECKPOINT
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, latest_held_out
from rung.decisions import intervals
from rung.decisions.decider import Decider
from rung.decisions.referral import OperatingCurves
from rung.inputs.table import TableInput
from rung.learners.assembly import Front, fit_front, fit_learners
from rung.learners.base import Task
from rung.learners.blend import blended
from rung.learners.recipe import directions_of, learners_of
from rung.model.description import Description, hash_of_labels, library_versions
from rung.model.parts import referral_for
from rung.runs.folders import Workspace
from rung.runs.trained import Trained

_ROWS_FOR_A_LEVEL = 100


def learn(
    dataset: Dataset,
    split: Split,
    settings: FitSettings,
    workspace: Workspace | None = None,
    scored_columns: tuple[str, ...] = (),
) -> Trained:
    settings = settings.changed(folds=len(split.folds))
    front = fit_front(dataset, split.fitting, settings)
    input_feed, feed = front.feeds(dataset)
    task = Task(
        feed=feed,
        as_matrix=front.as_matrix,
        labels=dataset.labels,
        weights=dataset.weights,
        folds=split.folds,
        decider=_unfitted_decider(dataset, split.fitting, settings),
        optimize=settings.optimize,
        calibrate=settings.calibrate,
        seed=settings.seed,
        checkpoint=workspace.progress / CHECKPOINT if workspace else None,
        log_folder=workspace.folder if workspace else None,
        table=(dataset, front.preprocessing)
        if isinstance(front.preprocessing, TableInput)
        else None,
        directions=directions_of(dataset, settings),
        is_sole_learner=len(learners_of(settings)) == 1,
        scored_columns=scored_columns,
    )
    fits = fit_learners(front, task, settings)
    blend = blended(task, fits)
    held_out = blend.mixed(lambda name: fits[name].held_out)
    decider = task.fitted_decider(held_out, blend.has_one_peak)
    warnings = [*task.feed.warnings, *(text for each in fits.values() for text in each.warnings)]
    warnings += _collapse_warnings(dataset, task, decider.decide(held_out).grades)
    valid, probs = task.validation_rows, decider.probabilities(held_out)

    def probabilities_of(rows: Array) -> Array:
        return decider.probabilities(blend.over(task.feed, rows).reshape(-1, task.level_count))

    # After a drift, a threshold from random folds would miss later cases.
    latest = None if dataset.times is None else latest_held_out(dataset, split)
    rows, chances = (valid, probs) if latest is None else (latest, probabilities_of(latest))
    curves = OperatingCurves.fit(chances, dataset.labels[rows], dataset.units[rows], latest is None)
    if settings.refer is not None:
        referral = referral_for(settings, dataset.scale, curves)
        decider = decider.changed(referral=referral)
        warnings += referral.warnings(settings.refer)
    if settings.coverage:
        promise = settings.coverage, settings.coverage_per_level
        # A level with few rows of its own also gets the validation rows, which are less apart.
        counts = np.bincount(dataset.labels[split.interval], minlength=task.level_count)
        added = (counts < _ROWS_FOR_A_LEVEL)[dataset.labels[valid]] & settings.coverage_per_level
        rows = np.r_[split.interval, valid[added]]
        true, chances = dataset.labels[rows], np.r_[probabilities_of(split.interval), probs[added]]
        decider = decider.with_intervals(chances, true, *promise)
        warnings += intervals.warnings(true, dataset.units[rows], dataset.scale.levels, *promise)
    description = Description(
        levels=dataset.scale.levels,
        settings=settings,
        columns=dataset.schema,
        encoder=front.backbone.model_dump() if front.backbone else None,
        learners=blend.shares,
        decisions=decider,
        spellings=_spellings(dataset, front.preprocessing),
        versions=library_versions() | _encoder_version(front),
        training_labels=hash_of_labels(dataset.labels[dataset.official == "train"]),
    )
    return Trained(
        dataset,
        description,
        front,
        blend,
        task,
        fits,
        split,
        held_out,
        input_feed,
        curves,
        warnings,
    )


def _encoder_version(front: Front) -> dict[str, str]:
    revision = front.backbone.revision if front.backbone else None
    return {"encoder": revision} if revision else {}


def _spellings(dataset: Dataset, table: object) -> dict[str, dict[str, str]]:
    known = table.categories if isinstance(table, TableInput) else {}
    return {
        name: {key: text for key in keys if (text := dataset.spellings[name].get(key, key)) != key}
        for name, keys in known.items()
    }


def _unfitted_decider(dataset: Dataset, rows: Array, settings: FitSettings) -> Decider:
    weights = None if dataset.weights is None else dataset.weights[rows]
    counts = np.bincount(dataset.labels[rows], weights, len(dataset.scale))
    class_weights = np.ones(len(counts))
    class_weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    return Decider(
        rule=str(settings.rule),
        counts=tuple(counts.tolist()),
        costs=settings.costs,
        is_monotone=bool(settings.increasing or settings.decreasing),
        class_weights=None if settings.balance == "none" else tuple(class_weights.tolist()),
    )


def _collapse_warnings(dataset: Dataset, task: Task, grades: Array) -> list[str]:
    true = task.labels[task.validation_rows]
    usual = np.bincount(true).argmax()
    is_usual = true == usual
    if is_usual.mean() < 0.5 or is_usual.sum() < 20 or (grades[is_usual] == usual).mean() >= 0.1:
        return []
    remedy = "Try another --rule" if task.calibrate else "Leave out --no-calibrate"
    return [
        f"Most rows have the level {dataset.scale.levels[usual]}, but the {task.decider.rule} rule "
        f"gives it to under a tenth of them: the probabilities are too flat for it. {remedy}."
    ]
