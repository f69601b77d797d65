"""From a scored model to the record of its run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rung._core.arrays import Array
from rung._core.errors import by_owner, warn
from rung._core.jsonable import jsonable
from rung._core.records import Metrics
from rung._core.results import Evaluation
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.decisions.rules import RULE_FOR_METRIC
from rung.decisions.scored import Scored
from rung.evaluation.as_given import as_given
from rung.evaluation.context import baseline_of
from rung.evaluation.outcome import scores_of
from rung.evaluation.scores import probability_metrics
from rung.grading.description import hash_of_labels
from rung.runs.identity import identity_of, key_of
from rung.runs.record import Baseline, LearnerResult, RowCounts, RunRecord, TargetsRecord
from rung.runs.scoring import HeldOut, ScoredSplits, grade_metrics, validation_scores
from rung.runs.stacking import what_inputs_add
from rung.runs.training import Training


def record_of(
    training: Training, scored: ScoredSplits, audits: Sequence[Audit], seconds: float, explain: bool
) -> RunRecord | TargetsRecord:
    """It also gives the warnings of the training."""
    spec = training.spec
    parts = training.parts
    main = scored.main
    subgroups = spec.datasets[0].subgroups
    per = parts.shared.settings.per
    scores = scores_of(parts, main.rows, main.counted, subgroups, spec.prevalence, per)
    records = {
        name: _of_target(
            training, place, scored, scores.by_target[place], audits[place], seconds, explain
        )
        for place, name in enumerate(spec.names)
    }
    of_training = {name: own.warnings[len(own.data.warnings) :] for name, own in records.items()}
    for message in (*by_owner(of_training), *training.joint_warnings):
        warn(message)
    first = records[spec.names[0]]
    if not parts.has_several:
        return first
    return TargetsRecord(
        key=key_of(spec.identity),
        method=first.method,
        seed=first.seed,
        targets=records,
        referral=parts.described_referral(),
        refer=jsonable(scores.joint_referral),
        warnings=list(training.joint_warnings),
        identity=spec.identity,
        versions=first.versions,
        seconds=first.seconds,
    )


def _of_target(
    training: Training,
    place: int,
    scored: ScoredSplits,
    evaluation: Evaluation,
    audit: Audit,
    seconds: float,
    explain: bool,
) -> RunRecord:
    trained = training.targets[place]
    dataset = training.spec.datasets[place]
    target = training.parts.targets[place]
    settings = target.settings
    split = trained.split
    main = scored.main
    has_test = "test" in scored.by_split
    rows = main.rows.only(place).places
    is_labelled = main.rows.by_target[place].observations.is_labelled
    evaluated = jsonable(evaluation)
    identity = identity_of(dataset, training.spec.plans[place])
    history_of, history, best_epoch = trained.learning_curve()
    summary = _shown(trained.summary(), settings.examples)
    known = {name: float(own[is_labelled].mean()) for name, own in main.is_known.items()}
    return RunRecord(
        key=key_of(identity),
        method=settings.model_name,
        seed=settings.seed,
        rule=target.decider.rule,
        levels=dataset.scale.levels,
        rows=RowCounts(
            train=len(split.folds[0][0]),
            valid=len(split.folds[0][1]) + len(split.interval),
            test=len(rows) if has_test else 0,
            skipped=dataset.skipped,
        ),
        interval_rows=len(split.interval),
        test=evaluated["metrics"] if has_test else {},
        valid=validation_scores(trained),
        learners={
            name: LearnerResult(
                weight=share.weight,
                valid=validation_scores(trained, name),
                options=trained.plan.learners[name].option_values(),
            )
            for name, share in trained.blend.shares.items()
        },
        scored_on="test" if has_test else "validation",
        scored_rows=_hash_of_rows(dataset, rows),
        baseline=_baseline(training, place, main.counted.by_target[place].labelled()),
        by_rule={
            rule: grade_metrics(outcome.by_target[place].labelled())
            for rule, outcome in main.by_rule.items()
        },
        as_given=_as_given(training, main),
        matched_rule=RULE_FOR_METRIC[settings.optimize],
        evaluation=evaluated,
        by=evaluated.get("by", {}),
        referral=training.parts.only(place).described_referral(),
        coefficients=summary and summary["coefficients"],
        linear=summary and {key: each for key, each in summary.items() if key != "coefficients"},
        known_groups=known or None,
        inputs=what_inputs_add(trained) if trained.base_models and explain else None,
        best_epoch=best_epoch,
        history=jsonable(history),
        history_of=history_of,
        settings=jsonable(settings.model_dump()),
        data=audit if settings.examples else audit.without_identifiers(),
        warnings=[*audit.warnings, *trained.warnings, *(summary["warnings"] if summary else ())],
        identity=identity,
        versions=target.description.versions,
        seconds=round(seconds, 2),
    )


def _as_given(training: Training, main: HeldOut) -> Metrics | None:
    """The scores of another model's outputs, before Rung calibrated them."""
    columns = training.parts.shared.settings.outputs
    decisions = as_given(training.spec.datasets[0], columns, main.rows.places) if columns else None
    if decisions is None:
        return None
    rows = Scored(main.rows.by_target[0].observations, decisions)
    grades = rows
    if pools := training.pools:
        levels = rows.observations.with_labels(rows.grades, rows.level_count).pooled(pools[0])
        grades = Scored.of_grades(rows.observations.pooled(pools[0]), levels.labels)
    return grade_metrics(grades) | probability_metrics(grades)


def _shown(summary: dict[str, Any] | None, examples: bool) -> dict[str, Any] | None:
    """A group's name may be a patient's."""
    if not summary or examples:
        return summary
    return summary | {"random": [grouping | {"effects": []} for grouping in summary["random"]]}


def _baseline(training: Training, place: int, scored: Scored) -> Baseline:
    trained = training.targets[place]
    seen = trained.task.observations.take(trained.task.training_rows)
    if pools := training.pools:
        seen = seen.pooled(pools[place])
    return Baseline(**baseline_of(seen, scored, trained.dataset.scale.levels))


def _hash_of_rows(dataset: Dataset, rows: Array) -> str:
    """A hash of the rows' places and labels, by which two runs know that they share a test set."""
    first_of_set = int((dataset.official == dataset.official[rows[0]]).argmax())
    places = hash_of_labels(np.r_[rows - first_of_set, dataset.labels[rows]])
    return key_of({"rows": places, "levels": dataset.scale.levels})
