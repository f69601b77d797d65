"""One run: train, score the held-out rows, and write the folder."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rung._errors import warn
from rung._files import (
    RESULTS_FORMAT,
    RUN,
    jsonable,
    read_json,
    remove,
    staged,
    without_identifiers,
    write_json,
)
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.decisions import rules
from rung.decisions.decider import Decisions
from rung.metrics import confusion_matrix
from rung.metrics._confusion import GRADE_METRICS, Array, reduce
from rung.metrics._evaluation import evaluation
from rung.model.model import Model, load
from rung.model.predictions import prediction_table, write_csv
from rung.training.diagnostics import diagnose
from rung.training.folders import Workspace, claim
from rung.training.identity import identity_of, key_of
from rung.training.train import Trained, train

# A worker that was killed, or lost its parent, may hold its run's lock a moment longer.
_SECONDS_FOR_A_DYING_WORKER = 60


def run(
    dataset: Dataset,
    found: dict[str, Any],
    settings: FitSettings,
    folder: Path | None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    in_study: bool = False,
) -> Model:
    """`found` is the data's audit. A run in a study has no report, and skips slow diagnostics."""
    if folder is None:
        return _run(dataset, found, settings, None, in_study)
    identity, patience = (
        identity_of(dataset, settings),
        _SECONDS_FOR_A_DYING_WORKER if in_study else 0,
    )
    with claim(folder, identity, resume, overwrite, patience) as workspace:
        if workspace.is_finished:
            model = load(folder)
            model.results = read_json(folder / RUN, RESULTS_FORMAT)
        else:
            model = _run(dataset, found, settings, workspace, in_study)
        if workspace.replaces:
            draw_report(workspace.draft, folder)
    if not (workspace.replaces or in_study):
        draw_report(folder, folder)
    return model


def draw_report(results: Path, folder: Path) -> None:
    """Draw the report of the files in `results`, which are or will be in `folder`."""
    try:
        from rung import report

        report.write(results)
    except Exception as error:  # No failure here may cost the trained model.
        warn(f"The results are saved, but the report failed: {error} Try: rung report {folder}")


def scores(true: Array, predicted: Array, count: int) -> dict[str, float]:
    matrix = confusion_matrix(true, predicted, count)
    return {name: float(reduce(name, matrix)) for name in GRADE_METRICS}


def validation_scores(dataset: Dataset, trained: Trained) -> dict[str, float]:
    grades = trained.description.decisions.decide(trained.validation_raw).grades
    return scores(dataset.labels[trained.validation_rows], grades, len(dataset.scale))


def _run(
    dataset: Dataset,
    found: dict[str, Any],
    settings: FitSettings,
    workspace: Workspace | None,
    in_study: bool,
) -> Model:
    start = time.monotonic()
    trained = train(dataset, settings, workspace)
    split, decider, count = trained.split, trained.description.decisions, len(dataset.scale)
    for message in trained.warnings:
        warn(message)
    has_test = len(split.test) > 0
    rows = split.test if has_test else trained.validation_rows
    raw = trained.raw(rows) if has_test else trained.validation_raw
    true, decided = dataset.labels[rows], decider.decide(raw)
    groups = None if dataset.groups is None else dataset.groups[rows]
    scored = evaluation(
        dataset.scale.levels, true, decided.grades, decided.probs, groups, decided.bounds
    )
    matched = decider.changed(rule=rules.RULE_FOR_METRIC[settings.optimize])
    grades = {"own": decided.grades, "plain": raw.argmax(1), "matched": matched.decide(raw).grades}
    median = int(np.quantile(dataset.labels[split.fitting], 0.5, method="lower"))
    identity = identity_of(dataset, settings)
    if not settings.examples:
        found = without_identifiers(found)

    model = trained.model()
    results = {
        "format_version": RESULTS_FORMAT,
        "key": key_of(identity),
        "method": settings.method,
        "seed": settings.seed,
        "rule": decider.rule,
        "levels": dataset.scale.levels,
        "rows": {
            "train": len(split.folds[0][0]),
            "valid": len(split.folds[0][1]) + len(split.interval),
            "test": len(split.test),
            "skipped": dataset.skipped,
        },
        "interval_rows": len(split.interval),
        "test": scored["metrics"] if has_test else {},
        "valid": validation_scores(dataset, trained),
        "scored_on": "test" if has_test else "validation",
        "baseline": {
            "level": dataset.scale.levels[median],
            "metrics": scores(true, np.full(len(true), median), count),
        },
        "by_rule": {name: scores(true, grades[name], count) for name in ("plain", "matched")},
        "matched_rule": matched.rule,
        "evaluation": scored,
        "best_epoch": trained.best_epoch,
        "history": trained.history,
        "settings": model.settings,
        "data": found,
        "warnings": [*found["warnings"], *trained.warnings],
        "identity": identity,
        "versions": trained.description.versions,
        "seconds": round(time.monotonic() - start, 2),
    }
    model.results = jsonable(results)
    if workspace is None:
        return model

    folder = workspace.draft
    remove(folder / "model")  # Of a start that was stopped here.
    model.save(folder / "model")
    _write_tables(folder, dataset, trained, decided if has_test else None)
    with staged(folder / "grades.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(
            file,
            allow_pickle=False,
            true=true,
            **grades,
            **({} if groups is None else {"groups": groups}),
        )
    try:
        diagnostics = diagnose(dataset, trained, rows, raw, decided, explain=not in_study)
    except Exception as error:  # No failure here may cost the trained model.
        warn(f"The model is saved, but its diagnostics failed: {error!r}")
        diagnostics = {}
    write_json(folder / "diagnostics.json", {"format_version": RESULTS_FORMAT, **diagnostics})
    write_json(folder / RUN, results)  # Last, since it marks the run as finished.
    return model


def _write_tables(
    folder: Path, dataset: Dataset, trained: Trained, on_test: Decisions | None
) -> None:
    on_valid = trained.description.decisions.decide(trained.validation_raw)
    parts = (("test", trained.split.test, on_test), ("valid", trained.validation_rows, on_valid))
    with (
        staged(folder / "predictions.csv") as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        for name, rows, decided in parts:
            if decided is not None:
                table = prediction_table(dataset.ids.iloc[rows], dataset.scale, decided)
                table.insert(1, "truth", dataset.scale.labels(dataset.labels[rows]))
                table.insert(1, "split", name)
                write_csv(table, file, header=not file.tell())
    with staged(folder / "history.csv") as draft:
        pd.DataFrame(trained.history).to_csv(draft, index=False)
