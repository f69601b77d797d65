"""The life of an output folder: claimed by one command, resumable until its result is written."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rung._core.errors import Interruption, RungError
from rung._disk import products, replacing
from rung._disk.drafts import is_draft, write_json
from rung._disk.files import RESULTS_FORMAT, remove, require_one_course, require_readable_format
from rung._disk.guard import about_to_replace, refuse_inputs
from rung._disk.products import CHECKPOINTS, STARTED, WORK, Record
from rung._disk.replacing import DRAFT, LOCK
from rung.runs.identity import require_same


@dataclass(frozen=True)
class Workspace:
    """Where a command writes while it holds `folder`."""

    folder: Path
    replaces: bool  # Whether it starts again beside earlier work, which must outlive a failure.
    is_finished: bool  # Whether the folder already holds the result of this very work.

    @property
    def draft(self) -> Path:
        """The folder for the result's files, which move into place together."""
        return self.folder / DRAFT

    @property
    def progress(self) -> Path:
        """The folder for what `--resume` needs: a checkpoint, or a study's runs and trials."""
        return self.draft if self.replaces else self.folder


def latest_record(folder: Path) -> Record | None:
    """The record of the work that `--resume` would go on with."""
    return (
        products.record_in(folder / DRAFT / STARTED)
        or products.record_in(folder / STARTED)
        or products.finished_record(folder)
    )


def check_free(folder: Path, resume: bool, overwrite: bool, inputs: Iterable[object]) -> None:
    """Refuse a folder that is taken, or in which one of `inputs` would be replaced.

    This is quick, so it comes before the data is read.
    """
    require_one_course(resume, overwrite)
    replacing.settle(folder)
    _require_free(folder, resume or overwrite)
    refuse_inputs(_replaceable(folder), inputs)


def _replaceable(folder: Path) -> list[Path]:
    return [*products.files_of(folder), folder / products.REPORT]


def keeping_inputs(folder: Path | None) -> AbstractContextManager[None]:
    """Read the data within this, so that none of it is a file which the result replaces."""
    return about_to_replace(_replaceable(folder) if folder else ())


def _require_free(folder: Path, may_reuse: bool) -> None:
    if not folder.exists() or _is_empty(folder):
        return
    if latest_record(folder) is None:
        raise RungError(f"{folder} already exists and is not Rung's. Choose another --out.")
    if may_reuse:
        return
    finished = products.finished_record(folder)
    if finished is None:
        state, go_on = "unfinished work", "pass --resume to go on, "
    elif products.is_study(finished):
        state, go_on = "a study", "pass --resume to add seeds or methods, "
    else:
        state, go_on = "a result", ""
    raise RungError(
        f"{folder} already holds {state}. Choose another --out, {go_on}or pass --overwrite."
    )


def _is_empty(folder: Path) -> bool:
    """Whether a folder is empty, but for what a command leaves if it is killed as it starts."""
    return folder.is_dir() and all(
        each.name == LOCK
        or (each.name == WORK and each.is_dir() and all(map(is_draft, each.iterdir())))
        for each in folder.iterdir()
    )


@contextmanager
def claim(
    folder: Path,
    identity: dict[str, Any],
    resume: bool,
    overwrite: bool,
    seconds_to_wait: float = 0,
) -> Iterator[Workspace]:
    """Hold the folder. What the caller has written into the draft then becomes its result."""
    is_new = not folder.exists()
    started = {"format_version": RESULTS_FORMAT, "identity": identity}
    try:
        with replacing.locked(folder, seconds_to_wait):
            replacing.complete(folder)
            _require_free(folder, resume or overwrite)
            workspace = _begin(folder, started, resume)
            try:
                yield workspace
            except RungError as error:
                if not isinstance(error, Interruption) and not _has_progress(workspace.progress):
                    _abandon(workspace)  # A mistake leaves nothing behind.
                raise
            if not workspace.is_finished:
                outdated = _outdated(workspace) or started
                replacing.require_room(
                    folder,
                    [folder / name for name in replacing.drafted_files(folder)],
                    replacing.outdated_files(folder, outdated),
                )
                replacing.replace(folder, outdated)
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _begin(folder: Path, started: Record, resume: bool) -> Workspace:
    earlier = latest_record(folder)
    if resume and earlier:
        require_readable_format(folder, earlier, RESULTS_FORMAT)
        require_same(folder, earlier["identity"], started["identity"])
    goes_on_replacing = resume and (folder / DRAFT / STARTED).exists()
    workspace = Workspace(
        folder,
        replaces=goes_on_replacing or bool(earlier and not resume),
        # A finished study may still have failed runs to try again.
        is_finished=resume
        and earlier is not None
        and not products.is_study(earlier)
        and earlier == products.finished_record(folder),
    )
    if workspace.is_finished:
        return workspace
    outdated = _outdated(workspace)
    own = replacing.outdated_files(folder, outdated) if outdated else []
    own += products.work_files(folder) if products.record_in(folder / STARTED) else []
    needed = list(products.result_files(folder, started))
    needed += [folder / name for name in (STARTED, *CHECKPOINTS)]
    replacing.require_room(folder, needed, own)
    if not goes_on_replacing:
        remove(workspace.draft)
    write_json(workspace.progress / STARTED, started)
    return workspace


def _outdated(workspace: Workspace) -> Record | None:
    """What the new result will replace."""
    folder = workspace.folder
    finished = products.finished_record(folder)
    record = finished or products.record_in(folder / STARTED)
    if record is None:
        return None
    return {
        "identity": record["identity"],
        **({"sets": list(record["sets"])} if "sets" in record else {}),
        # Release 1.0 wrote a result file by file, starting with the model.
        "has_result": bool(finished)
        or any(map(products.is_model, [folder / "model", *folder.glob("models/*")])),
        "has_suspects": bool(finished and products.has_suspects(finished)),
        "tables": record.get("tables", []),
        "has_jobs": workspace.replaces,
    }


def _has_progress(folder: Path) -> bool:
    runs = products.run_folders(folder)
    return (
        any((each / name).exists() for each in (folder, *runs) for name in CHECKPOINTS)
        or any(map(products.finished_record, runs))
        or bool(products.trial_files(folder))
    )


def _abandon(workspace: Workspace) -> None:
    folder = workspace.folder
    remove(workspace.draft)
    if not workspace.replaces:
        replacing.delete(folder, [*products.job_files(folder), *products.work_files(folder)])
    for each in (WORK, "runs"):
        with suppress(OSError):
            (folder / each).rmdir()
