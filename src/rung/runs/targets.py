"""One model of several targets: one split, one featuriser, and learners for each target."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rung._core.arrays import Array
from rung._core.errors import RungError, warn
from rung._core.jsonable import jsonable
from rung._core.later import Later
from rung._core.progress import say
from rung._disk.drafts import write_json
from rung._disk.files import RESULTS_FORMAT, RUN, remove
from rung._disk.products import PREDICTIONS, SUSPECTS
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.data.splits import Split, latest_held_out, make_split
from rung.decisions.any_referral import Condition
from rung.grading import targets
from rung.grading.description import hash_of_labels
from rung.grading.parts import Parts
from rung.grading.predictions import table_of
from rung.learners.assembly import whole_predictor
from rung.learners.sharing import (
    Borrowing,
    CrossTargetAdjustment,
    SideBySide,
    expected_levels,
    loan_if_it_pays,
)
from rung.model.several import ModelOfTargets
from rung.planning.plan import Plan
from rung.runs.folders import Workspace
from rung.runs.identity import identity_of, key_of
from rung.runs.learning import Learnt, decided, featurised, fit_learners
from rung.runs.record import TargetsRecord
from rung.runs.run import diagnostics_of, write_tables
from rung.runs.scoring import Scored, record_of, score_held_out
from rung.runs.suspects import find_suspects
from rung.runs.trained import Trained
from rung.scales.scale import UNLABELLED


class Target(NamedTuple):
    dataset: Dataset  # With the rows of all targets.
    audit: Audit
    plan: Plan


class Referring(NamedTuple):
    """What `--refer` asks of all targets together."""

    condition: Condition
    sensitivity: float
    prevalence: float | None


def identity_of_targets(
    each_target: Sequence[Target], referring: Referring | None
) -> dict[str, Any]:
    own = {each.audit.target: identity_of(each.dataset, each.plan) for each in each_target}
    settings: dict[str, Any] = {"targets": {name: each["settings"] for name, each in own.items()}}
    if referring:
        settings |= referring._asdict() | {"condition": referring.condition.text}
    return {
        "data": key_of({name: each["data"] for name, each in own.items()}),
        "settings": settings,
    }


def train_targets(
    each_target: Sequence[Target], referring: Referring | None, workspace: Workspace | None = None
) -> ModelOfTargets:
    """Train the model and score it. With a workspace, the run's files go into its draft."""
    start, first = time.monotonic(), each_target[0]
    labels = np.column_stack([each.dataset.labels for each in each_target])
    # The first target's levels are spread evenly, and its missing labels as one more level.
    strata = replace(first.dataset, labels=labels[:, 0] + (labels[:, 0] == UNLABELLED).any())
    refer = referring.condition.text if referring else None
    split = make_split(strata, first.plan.splitting._replace(refer=refer))
    trained, everyone, valid_raw = _trained(each_target, split)

    head = trained[0]
    views = [each.model()._parts for each in trained]
    whole = Parts(
        head.description, head.featuriser.preprocessing, whole_predictor(head.featuriser, everyone)
    )
    parts = targets.with_targets(replace(whole, reviewer=views[0].reviewer), views)
    held_out = {"test": split.test, "valid": _validation_rows(split)}
    raws = {"test": everyone.over(head.task.whole_feed, split.test), "valid": valid_raw}
    main, warnings, refer_scores = "test" if len(split.test) else "valid", list[str](), None

    if referring:
        rows, raw = held_out["valid"], valid_raw
        # After a drift, a threshold from random folds would miss later cases.
        if strata.times is not None and (latest := latest_held_out(strata, split)) is not None:
            rows, raw = latest, everyone.over(head.task.whole_feed, latest)
        probs, condition = targets.calibrated_probs(parts, raw), referring.condition
        curves = targets.curves_of(condition, probs, labels[rows], strata.units[rows])
        parts, warnings = targets.with_referral(parts, condition, curves, referring.sensitivity)
    if (referral := parts.description.any_referral) and referring:
        rows, probs = held_out[main], targets.calibrated_probs(parts, raws[main])
        groups = None if strata.groups is None else strata.groups[rows]
        refer_scores = targets.referral_scores(
            referral, probs, labels[rows], groups, referring.prevalence
        )

    identity, seconds = identity_of_targets(each_target, referring), time.monotonic() - start
    scored, records = [score_held_out(each, None) for each in trained], {}
    for target, each, scores in zip(each_target, trained, scored, strict=True):
        summary, name = each.summary(), target.audit.target
        for message in (*each.warnings, *(summary["warnings"] if summary else ())):
            warn(f"For {name!r}: {message}")
        own = identity_of(target.dataset, target.plan)
        records[name] = record_of(
            each.dataset, target.audit, each, scores, own, seconds, summary, None
        )
    for message in warnings:
        warn(message)
    model = ModelOfTargets(parts)
    model.results = TargetsRecord(
        key=key_of(identity),
        method=head.description.settings.model_name,
        seed=head.description.settings.seed,
        targets=records,
        referral=referral and referral.described(),
        refer=jsonable(refer_scores),
        warnings=warnings,
        identity=identity,
        versions=head.description.versions,
        seconds=round(seconds, 2),
    ).as_json()

    model._diagnostics = Later(lambda: _diagnostics(trained, scored))
    if workspace:
        remove(workspace.draft / "model")  # Of a start that was stopped here.
        model.save(workspace.draft / "model")
        tables = (
            _predictions(parts, head, labels, name, rows, raws[name])
            for name, rows in held_out.items()
            if len(rows)
        )
        write_tables(workspace.draft / PREDICTIONS, tables)
        _write_results(workspace.draft, trained, scored, model)
    return model


def _validation_rows(split: Split) -> Array:
    return np.unique(np.concatenate([held for _, held in split.folds]))


def _own_split(dataset: Dataset, split: Split) -> Split:
    """The split without the rows that lack this target's label."""

    def labelled(rows: Array) -> Array:
        return np.asarray(rows[dataset.labels[rows] != UNLABELLED])

    folds = [(labelled(train), labelled(held)) for train, held in split.folds]
    is_lacking = len(split.interval) and not len(labelled(split.interval))
    if is_lacking or not all(len(train) > 1 and len(held) for train, held in folds):
        raise RungError(
            f"{dataset.schema.target!r} has too few labels to split: {dataset.counts.sum()}. Add "
            "some, or leave it out of --targets."
        )
    return Split(folds, labelled(split.interval), labelled(split.test))


def _trained(
    each_target: Sequence[Target], split: Split
) -> tuple[list[Trained], SideBySide, Array]:
    """Each target's model, all of them as one, and its raw results for all validation rows."""
    splits = [_own_split(each.dataset, split) for each in each_target]
    # A learner may look at every row's label, so a missing one gets a stand-in that no fold uses.
    datasets = [replace(each.dataset, labels=each.dataset.labels.clip(0)) for each in each_target]
    plans = [each.plan.changed(folds=len(split.folds)) for each in each_target]
    arrays, valid = featurised(datasets[0], split, plans[0]), _validation_rows(split)
    learnt = [fit_learners(*each, arrays) for each in zip(datasets, splits, plans, strict=True)]

    held_out = [_on_rows(each, valid) for each in learnt]
    levels = expected_levels(held_out)
    loans = [
        _loan(each, datasets[0].units, levels[valid.searchsorted(each.task.validation_rows)], place)
        for place, each in enumerate(learnt)
    ]
    counts = [each.task.level_count for each in learnt]
    everyone = SideBySide.of([each.blend for each in learnt], loans, counts)

    trained = []
    for place, (own, loan) in enumerate(zip(learnt, loans, strict=True)):
        dataset = each_target[place].dataset
        if loan:
            say(f"{dataset.schema.target!r} gains from the other targets, and borrows from them.")
            held_out[place] = loan.apply(held_out[place], levels)
            own = own._replace(
                blend=Borrowing(own.blend.members, own.blend.shares, everyone, place),
                held_out=held_out[place][valid.searchsorted(own.task.validation_rows)],
            )
        found = decided(datasets[place], splits[place], plans[place], arrays, own)
        seen = dataset.labels[(dataset.official == "train") & (dataset.labels != UNLABELLED)]
        description = found.description.model_copy(update={"training_labels": hash_of_labels(seen)})
        trained.append(
            replace(
                found,
                description=description,
            )
        )
    on_all_rows = replace(trained[0], task=replace(trained[0].task, folds=split.folds))
    trained = [replace(each, reviewed_by=on_all_rows) for each in trained]
    return trained, everyone, np.hstack(held_out)


def _on_rows(learnt: Learnt, valid: Array) -> Array:
    """Held-out probabilities of all validation rows. Those without its label it has never seen."""
    task = learnt.task
    is_own, probs = np.isin(valid, task.validation_rows), np.empty((len(valid), task.level_count))
    probs[is_own] = learnt.held_out
    if not is_own.all():
        probs[~is_own] = learnt.blend.over(task.whole_feed, valid[~is_own])
    return probs


def _loan(learnt: Learnt, units: Array, levels: Array, place: int) -> CrossTargetAdjustment | None:
    # Without calibration the learners' own results are wanted, and a loan could break a direction.
    if not learnt.task.calibrate or learnt.task.directions:
        return None
    return loan_if_it_pays(learnt.task, units, learnt.held_out, levels, place)


def _diagnostics(trained: Sequence[Trained], scored: Sequence[Scored]) -> dict[str, Any]:
    found = {
        each.dataset.schema.target: diagnostics_of(
            each.dataset, scores, find_suspects(each.dataset, scores), explain=True
        )
        for each, scores in zip(trained, scored, strict=True)
    }
    return {"format_version": RESULTS_FORMAT, "targets": found}


def _predictions(
    parts: Parts, head: Trained, labels: Array, split: str, rows: Array, raw: Array
) -> pd.DataFrame:
    columns = {"split": np.full(len(rows), split)}
    for target, own in zip(parts.targets, labels[rows].T, strict=True):
        truth = target.scale.labels(own).astype(object)
        columns[f"{targets.name_of(target)}_truth"] = np.where(own == UNLABELLED, "", truth)
    columns |= targets.target_columns(parts, raw, head.reviews(rows).reasons, None)
    return table_of(head.dataset.ids.iloc[rows], columns).round(8)


def _write_results(
    folder: Path, trained: Sequence[Trained], scored: Sequence[Scored], model: ModelOfTargets
) -> None:
    def stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
        pairs = zip(model.targets, tables, strict=True)
        return pd.concat([each.assign(target=name) for name, each in pairs])

    assert model.results
    assert model._diagnostics
    suspects = [
        find_suspects(each.dataset, scores).table.astype({"truth": object, "prediction": object})
        for each, scores in zip(trained, scored, strict=True)
    ]
    ranked = stacked(suspects).sort_values("score", ascending=False, kind="stable")
    write_tables(folder / SUSPECTS, [ranked.reset_index(drop=True)])
    histories = [pd.DataFrame(each["history"]) for each in model.results["targets"].values()]
    write_tables(folder / "history.csv", [stacked(histories).reset_index(drop=True)])
    write_json(folder / "diagnostics.json", model._diagnostics.value())
    write_json(folder / RUN, model.results)  # Last, since it marks the run as finished.
