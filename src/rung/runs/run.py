"""One run: train, score the held-out rows, and write the folder."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from rung._arrays import Array
from rung._errors import warn
from rung._files import RESULTS_FORMAT, RUN, read_json, remove, staged, write_json
from rung._settings import FitSettings
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.decisions.decider import Decisions
from rung.model.model import Model, load
from rung.model.predictions import prediction_table, write_csv
from rung.runs.diagnostics import diagnose
from rung.runs.folders import Workspace, claim
from rung.runs.identity import identity_of
from rung.runs.record import RunRecord
from rung.runs.scoring import Scored, record_of, score_held_out
from rung.runs.train import Trained, train

# A worker that was killed, or lost its parent, may hold its run's lock a moment longer.
_SECONDS_FOR_A_DYING_WORKER = 60


def run_in_folder(
    dataset: Dataset,
    audit: Audit,
    settings: FitSettings,
    folder: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    in_study: bool = False,
) -> Model:
    """A run in a study has no report, and skips slow diagnostics."""
    seconds_to_wait = _SECONDS_FOR_A_DYING_WORKER if in_study else 0
    identity = identity_of(dataset, settings)
    with claim(folder, identity, resume, overwrite, seconds_to_wait) as workspace:
        if workspace.is_finished:
            model = load(folder)
            model.results = read_json(folder / RUN, RESULTS_FORMAT)
        else:
            model = train_and_score(dataset, audit, settings, workspace, explain=not in_study)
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


def train_and_score(
    dataset: Dataset,
    audit: Audit,
    settings: FitSettings,
    workspace: Workspace | None = None,
    explain: bool = True,
) -> Model:
    """With a workspace, the run's files are written into its draft."""
    start = time.monotonic()
    trained = train(dataset, settings, workspace)
    for message in trained.warnings:
        warn(message)
    scored = score_held_out(dataset, trained)
    identity, seconds = identity_of(dataset, settings), time.monotonic() - start
    record = record_of(dataset, audit, trained, scored, identity, seconds)
    model = trained.model()
    model.results = record.as_json()
    if workspace:
        remove(workspace.draft / "model")  # Of a start that was stopped here.
        model.save(workspace.draft / "model")
        _write_results(workspace.draft, dataset, trained, scored, record, explain)
    return model


def _write_results(
    folder: Path,
    dataset: Dataset,
    trained: Trained,
    scored: Scored,
    record: RunRecord,
    explain: bool,
) -> None:
    on_valid = trained.description.decisions.decide(trained.held_out)
    parts = {"test": (scored.rows, scored.decided)} if record.scored_on == "test" else {}
    _write_predictions(folder, dataset, parts | {"valid": (trained.task.validation_rows, on_valid)})
    with staged(folder / "history.csv") as draft:
        pd.DataFrame(record.history).to_csv(draft, index=False)
    groups = {} if dataset.groups is None else {"groups": dataset.groups[scored.rows]}
    with staged(folder / "grades.npz") as draft, draft.open("wb") as file:
        true = dataset.labels[scored.rows]
        np.savez_compressed(file, allow_pickle=False, true=true, **scored.grades, **groups)
    try:
        diagnostics = diagnose(dataset, trained, scored.rows, scored.raw, scored.decided, explain)
    except Exception as error:  # No failure here may cost the trained model.
        warn(f"The model is saved, but its diagnostics failed: {error!r}")
        diagnostics = {}
    write_json(folder / "diagnostics.json", {"format_version": RESULTS_FORMAT, **diagnostics})
    write_json(folder / RUN, record.as_json())  # Last, since it marks the run as finished.


def _write_predictions(
    folder: Path, dataset: Dataset, parts: dict[str, tuple[Array, Decisions]]
) -> None:
    with (
        staged(folder / "predictions.csv") as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        for name, (rows, decided) in parts.items():
            table = prediction_table(dataset.ids.iloc[rows], dataset.scale, decided)
            table.insert(1, "truth", dataset.scale.labels(dataset.labels[rows]))
            table.insert(1, "split", name)
            write_csv(table, file, header=not file.tell())
