"""One run: train, score the held-out rows, and write the folder."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from rung._core.errors import Interruption, warn, warn_of_crash
from rung._core.jsonable import jsonable
from rung._core.later import Later
from rung._core.results import ModelResults
from rung._disk.drafts import staged, write_json, write_text
from rung._disk.files import RESULTS_FORMAT, RUN, cannot_write, read_json, remove
from rung._disk.products import PREDICTIONS, SUSPECTS
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.decisions.decider import Decider
from rung.grading.predictions import prediction_table, with_handed_over, write_csv
from rung.model.model import Model, load
from rung.planning.plan import Plan
from rung.report.tables.paper import files_for_a_paper
from rung.runs.diagnostics import diagnose
from rung.runs.folders import Workspace, claim
from rung.runs.identity import identity_of
from rung.runs.record import RunRecord
from rung.runs.scoring import Scored, cross_validated, record_of, score_held_out
from rung.runs.stacking import what_inputs_add
from rung.runs.suspects import Suspects, find_suspects
from rung.runs.train import train

# A worker that was killed, or lost its parent, may hold its run's lock a moment longer.
_SECONDS_FOR_A_DYING_WORKER = 60
# Without a folder, diagnostics wait until they are asked for, unless that would hold much memory.
_MOST_ROWS_KEPT = 20_000


def run_in_folder(
    dataset: Dataset,
    audit: Audit,
    plan: Plan,
    folder: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    in_study: bool = False,
) -> Model:
    """A run in a study has no report, and skips slow diagnostics."""

    def work(workspace: Workspace) -> Model:
        return train_and_score(dataset, audit, plan, workspace, explain=not in_study)

    return work_in_folder(work, identity_of(dataset, plan), folder, resume, overwrite, in_study)


def work_in_folder(
    work: Callable[[Workspace], Model],
    identity: dict[str, Any],
    folder: Path,
    resume: bool,
    overwrite: bool,
    in_study: bool = False,
) -> Model:
    """Do the work unless the folder holds its result already, and draw the report."""
    seconds_to_wait = _SECONDS_FOR_A_DYING_WORKER if in_study else 0
    with claim(folder, identity, resume, overwrite, seconds_to_wait) as workspace:
        if workspace.is_finished:
            model = load(folder)
            model.results = cast(ModelResults, read_json(folder / RUN, RESULTS_FORMAT))
        else:
            model = work(workspace)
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
    except (Interruption, OSError) as error:
        if results != folder:
            # The new result is not whole, so the old one and its report must stay.
            reason = error if isinstance(error, Interruption) else cannot_write(folder, error)
            raise Interruption(
                f"{reason} The earlier result is kept. Go on with --resume."
            ) from error
        warn(f"The results are saved, but the report failed: {error} Try: rung report {folder}")
    except Exception as error:  # No failure here may cost the trained model.
        warn_of_crash(
            f"The results are saved, but the report failed: {error} Try: rung report {folder}",
            error,
        )


def train_and_score(
    dataset: Dataset,
    audit: Audit,
    plan: Plan,
    workspace: Workspace | None = None,
    explain: bool = True,
) -> Model:
    """Train a model and score it. With a workspace, the run's files go into its draft."""
    start = time.monotonic()
    by_folds = cross_validated(dataset, plan) if plan.splitting.test_folds else None
    trained = train(dataset, plan, workspace)
    summary = trained.summary()
    for message in (*trained.warnings, *(summary["warnings"] if summary else ())):
        warn(message)
    scored = score_held_out(trained, by_folds)
    inputs = what_inputs_add(trained) if trained.base_models and explain else None
    identity, seconds = identity_of(dataset, plan), time.monotonic() - start
    record = record_of(dataset, audit, trained, scored, identity, seconds, summary, inputs)
    model = trained.model()
    model.results = record.as_json()
    if not workspace:
        model._diagnostics = Later(
            lambda: diagnostics_of(dataset, scored, find_suspects(dataset, scored), explain)
        )
        if len(dataset.labels) > _MOST_ROWS_KEPT:
            model._diagnostics.value()
    else:
        if summary and explain:
            record = _with_estimates_written(workspace.draft, record)
            model.results = record.as_json()
        remove(workspace.draft / "model")  # Of a start that was stopped here.
        model.save(workspace.draft / "model")
        diagnostics = _write_results(
            workspace.draft, dataset, scored, trained.description.decisions, record, explain
        )
        model._diagnostics = Later(None, diagnostics)
    return model


def _with_estimates_written(folder: Path, record: RunRecord) -> RunRecord:
    files = files_for_a_paper(record.as_json())
    for name, text in files.items():
        write_text(folder / name, text)
    return record.model_copy(update={"tables": list(files)})


def _write_results(
    folder: Path,
    dataset: Dataset,
    scored: Scored,
    decider: Decider,
    record: RunRecord,
    explain: bool,
) -> dict[str, Any]:
    shown = (name for name in ("test", "valid") if name in scored.parts)
    write_tables(
        folder / PREDICTIONS,
        (_predictions(dataset, name, scored, decider) for name in shown),
    )
    suspects = find_suspects(dataset, scored)
    write_tables(folder / SUSPECTS, [suspects.table])
    with staged(folder / "history.csv") as draft:
        pd.DataFrame(record.history).to_csv(draft, index=False)
    per_row = {"true": dataset.labels, "groups": dataset.groups, "weights": dataset.weights}
    kept = {name: each[scored.main.rows] for name, each in per_row.items() if each is not None}
    with staged(folder / "grades.npz") as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **kept, **scored.main.grades)
    diagnostics = diagnostics_of(dataset, scored, suspects, explain)
    write_json(folder / "diagnostics.json", diagnostics)
    write_json(folder / RUN, record.as_json())  # Last, since it marks the run as finished.
    return diagnostics


def diagnostics_of(
    dataset: Dataset, scored: Scored, suspects: Suspects, explain: bool
) -> dict[str, Any]:
    try:
        found = diagnose(dataset, scored, suspects, explain)
    except Exception as error:  # No failure here may cost the trained model.
        warn_of_crash(f"The model is saved, but its diagnostics failed: {error!r}", error)
        found = {}
    return dict(jsonable({"format_version": RESULTS_FORMAT, **found}))


def _predictions(dataset: Dataset, split: str, scored: Scored, decider: Decider) -> pd.DataFrame:
    part = scored.parts[split]
    reviews = with_handed_over(part.reviews.reasons, decider, part.decided)
    table = prediction_table(dataset.ids.iloc[part.rows], dataset.scale, part.decided, reviews)
    table.insert(1, "truth", dataset.scale.labels(dataset.labels[part.rows]))
    table.insert(1, "split", split)
    return table


def write_tables(path: Path, tables: Iterable[pd.DataFrame]) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            write_csv(table, file, header=not file.tell())
