"""One run: train, score the held-out rows, and write the folder."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from rung._core.errors import Interruption, warn, warn_of_crash
from rung._core.later import Later
from rung._core.results import ModelResults
from rung._disk.files import RESULTS_FORMAT, RUN, cannot_write, read_json
from rung.data.audit import Audit
from rung.model.model import Model, load
from rung.runs.diagnostics import diagnostics_of
from rung.runs.files import write_run
from rung.runs.folders import Workspace, claim
from rung.runs.recording import record_of
from rung.runs.scoring import cross_validated, score_held_out
from rung.runs.spec import RunSpec
from rung.runs.train import train

# A worker that was killed, or lost its parent, may hold its run's lock a moment longer.
_SECONDS_FOR_A_DYING_WORKER = 60
# Without a folder, diagnostics wait until they are asked for, unless that would hold much memory.
_MOST_ROWS_KEPT = 20_000


def run_in_folder(
    spec: RunSpec,
    audits: Sequence[Audit],
    folder: Path,
    *,
    resume: bool = False,
    overwrite: bool = False,
    in_study: bool = False,
) -> Model:
    """Do the run unless the folder holds it already. In a study it has no report, and is quick."""
    seconds_to_wait = _SECONDS_FOR_A_DYING_WORKER if in_study else 0
    with claim(folder, spec.identity, resume, overwrite, seconds_to_wait) as workspace:
        if workspace.is_finished:
            model = load(folder)
            model.results = cast(ModelResults, read_json(folder / RUN, RESULTS_FORMAT))
        else:
            model = train_and_score(spec, audits, workspace, explain=not in_study)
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
    spec: RunSpec, audits: Sequence[Audit], workspace: Workspace | None = None, explain: bool = True
) -> Model:
    """Train a model and score it. With a workspace, the run's files go into its draft."""
    start = time.monotonic()
    by_folds = cross_validated(spec) if spec.plans[0].splitting.test_folds else None
    training = train(spec, workspace)
    scored = score_held_out(training, by_folds)
    record = record_of(training, scored, audits, time.monotonic() - start, explain)
    model = Model(training.finished_parts())
    model.results = record.as_json()
    model._diagnostics = Later(partial(diagnostics_of, scored, explain))
    if workspace:
        write_run(workspace.draft, model, scored, explain)
    elif len(spec.datasets[0].labels) > _MOST_ROWS_KEPT:
        model._diagnostics.value()
    return model
