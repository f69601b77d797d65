"""Fitting the learners, their blend and the decider, on one kind of input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rung._core.arrays import Array, union_of
from rung._disk.products import CHECKPOINT
from rung.data.dataset import Dataset
from rung.data.splits import Split
from rung.decisions.decider import Decider
from rung.decisions.scored import Scored
from rung.grading.description import Description, hash_of_labels, library_versions
from rung.grading.predictions import expected_level
from rung.grading.text_reasons import LengthCurve, length_curve
from rung.inputs.base import Feed, PartFeed
from rung.inputs.table import TableInput
from rung.learners.assembly import fit_learner, worth_keeping
from rung.learners.base import Fitted, Task
from rung.learners.blend import Blend, blended
from rung.learners.effects import with_effects
from rung.learners.featurisers import FittedFeaturiser
from rung.linear.bases import Domain
from rung.linear.equation import FormulaModel
from rung.planning.plan import Deciding, Plan
from rung.runs.folders import Workspace
from rung.runs.trained import Trained

_TEXTS_FOR_A_CURVE = 5000


class Featurised(NamedTuple):
    featuriser: FittedFeaturiser
    input_feed: Feed  # Before any frozen encoder.
    feed: Feed
    effect_feed: Feed | None


class Learnt(NamedTuple):
    task: Task
    fits: dict[str, Fitted]
    blend: Blend
    held_out: Array  # The blend's uncalibrated probabilities of the validation rows.
    is_adjusted: bool = False  # Whether those have been adjusted by other targets.


def learn(
    dataset: Dataset,
    split: Split,
    plan: Plan,
    workspace: Workspace | None = None,
    scored_columns: tuple[str, ...] = (),
) -> Trained:
    """`scored_columns` names the columns that hold base models' scores."""
    plan = plan.changed(folds=len(split.folds))
    arrays = featurised([dataset], split, plan)
    learnt = fit_learners(dataset, split, plan, arrays, workspace, scored_columns)
    return decided(dataset, split, plan, arrays, learnt)


def featurised(datasets: Sequence[Dataset], split: Split, plan: Plan) -> Featurised:
    """Of all targets, whose data sets differ in their labels alone."""
    dataset = datasets[0]
    rows = split.fitting
    if plan.settings.formula:  # Its last fit has the validation rows too, with their groups.
        rows = np.union1d(rows, split.folds[0][1])
    featuriser = plan.featuriser.fit(dataset, union_of(dataset.firsts[rows]))
    effect_feed = None
    if isinstance(table := featuriser.preprocessing, TableInput):
        is_alone = len(plan.learners) == 1
        if not any(each.needs_each_value(is_alone) for each in plan.learners.values()):
            table, effect_feed = with_effects(table, datasets, rows, plan.splitting.seed)
        featuriser = replace(featuriser, preprocessing=table.hiding(_names_in(dataset, table)))
    return Featurised(featuriser, *featuriser.feeds(dataset), effect_feed)


def _names_in(dataset: Dataset, table: TableInput) -> dict[str, set[str]]:
    """The values of categories that may be someone's name."""
    return {
        name: set(values) - {""} if name in table.groupings else dataset.hidden.get(name, set())
        for name, values in table.categories.items()
    }


def fit_learners(
    dataset: Dataset,
    split: Split,
    plan: Plan,
    arrays: Featurised,
    workspace: Workspace | None = None,
    scored_columns: tuple[str, ...] = (),
) -> Learnt:
    featuriser, input_feed, feed, effect_feed = arrays
    deciding = plan.deciding
    table = featuriser.preprocessing
    part_feed = feed if isinstance(feed, PartFeed) else None
    reads_pixels = any(learner.reads_pixels for learner in plan.learners.values())
    input_feed.is_read_again |= reads_pixels
    task = Task(
        feed=part_feed.features if part_feed else feed,
        part_feed=part_feed,
        effect_feed=effect_feed,
        pixel_feed=input_feed if reads_pixels else None,
        featuriser=featuriser,
        observations=dataset.observations,
        folds=split.folds,
        decider=_unfitted_decider(dataset, split.fitting, deciding),
        optimize=deciding.optimize,
        calibrate=deciding.calibrate,
        seed=plan.splitting.seed,
        checkpoint=workspace.progress / CHECKPOINT if workspace else None,
        log_folder=workspace.folder if workspace else None,
        table=(dataset, table) if isinstance(table, TableInput) else None,
        directions=dataset.schema.directions(deciding.increasing, deciding.decreasing),
        is_sole_learner=len(plan.learners) == 1,
        scored_columns=scored_columns,
        owners=dataset.owners,
        firsts=dataset.firsts if dataset.roles.has_ratings else None,
    )
    fits = {name: fit_learner(learner, task) for name, learner in plan.learners.items()}
    blend = blended(task, fits)
    kept = worth_keeping(plan.learners, blend.shares)
    blend = replace(blend, members={name: blend.members[name] for name in kept})
    return Learnt(task, fits, blend, blend.mixed(lambda name: fits[name].held_out))


def decided(
    dataset: Dataset, split: Split, plan: Plan, arrays: Featurised, learnt: Learnt
) -> Trained:
    """Fit the calibration and the rule on the held-out rows."""
    featuriser = arrays.featuriser
    task, fits, blend, held_out, is_adjusted = learnt
    decider = task.fitted_decider(held_out, blend.has_one_peak and not is_adjusted)
    warnings = [*task.feed.warnings, *(text for each in fits.values() for text in each.warnings)]
    warnings += _collapse_warnings(dataset, task, Scored(task.validation, decider.decide(held_out)))
    is_for_training = (dataset.official == "train") & dataset.observations.is_labelled
    description = Description(
        levels=dataset.scale.levels,
        settings=plan.settings,
        columns=dataset.schema,
        encoder=featuriser.backbone.model_dump() if featuriser.backbone else None,
        learners=blend.shares,
        decisions=decider,
        spellings=_spellings(dataset, featuriser.preprocessing),
        versions=library_versions() | _encoder_version(featuriser),
        training_labels=hash_of_labels(dataset.labels[is_for_training]),
        domains=_domains(fits),
        length_curve=_length_curve(dataset, task.validation_rows, decider.probabilities(held_out)),
    )
    return Trained(
        dataset=dataset,
        plan=plan,
        description=description,
        blend=blend,
        task=task,
        fits=fits,
        split=split,
        held_out=held_out,
        input_feed=arrays.input_feed,
        warnings=warnings,
    )


def _domains(fits: dict[str, Fitted]) -> tuple[Domain, ...]:
    predictor = next(iter(fits.values())).predictor
    return predictor.equation.domains if isinstance(predictor, FormulaModel) else ()


def _length_curve(dataset: Dataset, rows: Array, probs: Array) -> LengthCurve:
    if not dataset.schema.sole_text:
        return ()
    step = 1 + len(rows) // _TEXTS_FOR_A_CURVE
    texts = dataset.inputs.iloc[rows[::step], 0].tolist()
    return length_curve(texts, expected_level(dataset.scale, probs[::step]))


def _encoder_version(featuriser: FittedFeaturiser) -> dict[str, str]:
    revision = featuriser.backbone.revision if featuriser.backbone else None
    return {"encoder": revision} if revision else {}


def _spellings(dataset: Dataset, table: object) -> dict[str, dict[str, str]]:
    known = table.categories if isinstance(table, TableInput) else {}
    return {
        name: {key: text for key in keys if (text := dataset.spellings[name].get(key, key)) != key}
        for name, keys in known.items()
    }


def _unfitted_decider(dataset: Dataset, rows: Array, deciding: Deciding) -> Decider:
    counts = dataset.observations.take(rows).level_weights()
    class_weights = np.ones(len(counts))
    class_weights[counts > 0] = counts[counts > 0].mean() / counts[counts > 0]
    return Decider(
        rule=deciding.rule,
        counts=tuple(counts.tolist()),
        costs=deciding.costs,
        is_monotone=bool(deciding.increasing or deciding.decreasing),
        class_weights=None if deciding.balance == "none" else tuple(class_weights.tolist()),
    )


def _collapse_warnings(dataset: Dataset, task: Task, scored: Scored) -> list[str]:
    true = scored.labels
    grades = scored.grades
    usual = np.bincount(true).argmax()
    is_usual = true == usual
    if is_usual.mean() < 0.5 or is_usual.sum() < 20 or (grades[is_usual] == usual).mean() >= 0.1:
        return []
    remedy = "Try another --rule" if task.calibrate else "Leave out --no-calibrate"
    return [
        f"Most rows have the level {dataset.scale.levels[usual]}, but the {task.decider.rule} rule "
        f"gives it to under a tenth of them: the probabilities are too flat for it. {remedy}."
    ]
