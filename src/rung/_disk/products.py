"""Which files in an output folder are Rung's. No other file there is ever replaced or deleted."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rung._disk.drafts import is_draft
from rung._disk.files import RUN, STUDY

WORK = ".work"
STARTED = f"{WORK}/identity.json"
CHECKPOINT = f"{WORK}/checkpoint.pt"
TUNING_CHECKPOINT = f"{WORK}/tuning.pt"
CHECKPOINTS = (CHECKPOINT, TUNING_CHECKPOINT)
REPORT = "report.html"
PREDICTIONS, SUSPECTS = "predictions.csv", "suspects.csv"
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
ESTIMATES = tuple(f"tables/estimates.{suffix}" for suffix in ("csv", "md", "tex", "html"))
GROUP_EFFECTS = "tables/groups.csv"
AVERAGE = "Mean of all sets"

Record = dict[str, Any]

_RUN_FILES = (
    RUN,
    f"model/{DESCRIPTION}",
    f"model/{WEIGHTS}",
    PREDICTIONS,
    SUSPECTS,
    "history.csv",
    "grades.npz",
    "diagnostics.json",
    REPORT,
)
_TABLES = [
    f"{kind}.{suffix}"
    for kind in ("results", "rules", "differences")
    for suffix in ("csv", "md", "tex")
]
_JOB = r".+-\d+-[0-9a-f]{16}"
_LOGS = ("metrics.csv", "hparams.yaml", "events.out.tfevents.*")


def file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip(".")[:80] or "_"


def _versioned(path: Path) -> Record:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) and "format_version" in content else {}


def record_in(path: Path) -> Record | None:
    """The content of a run's or a study's own record. Other programs use the same file names."""
    record = _versioned(path)
    identity = record.get("identity")
    if not isinstance(identity, dict):
        return None
    is_known = isinstance(identity.get("sets"), dict) or {"data", "settings"} <= identity.keys()
    return record if is_known else None


def finished_record(folder: Path) -> Record | None:
    return record_in(folder / RUN) or record_in(folder / STUDY)


def is_model(folder: Path) -> bool:
    return "weights_sha256" in _versioned(folder / DESCRIPTION)


def is_study(record: Record) -> bool:
    return "sets" in record["identity"]


def has_suspects(record: Record) -> bool:
    """Release 1.0 wrote none, so a file of that name beside its run is the user's."""
    return bool(record.get("has_suspects", "key" not in record or "referral" in record))


def result_files(folder: Path, record: Record) -> list[Path]:
    """Where the result of this run or study lies. The first marks it as finished."""
    if not is_study(record):
        names = [name for name in _RUN_FILES if name != SUSPECTS or has_suspects(record)]
        names += [name for name in (*ESTIMATES, GROUP_EFFECTS) if name in record.get("tables", ())]
        return [folder / name for name in names]
    planned = record["identity"]["sets"]
    scored = record.get("sets", planned)
    models = [f"models/{file_name(name)}" for name in scored] if len(planned) > 1 else ["model"]
    prefixes = [f"{file_name(name)}-" for name in (*scored, AVERAGE)] if len(scored) > 1 else [""]
    return [
        folder / STUDY,
        *(folder / model / name for model in models for name in (DESCRIPTION, WEIGHTS)),
        *(folder / "tables" / f"{prefix}{table}" for prefix in prefixes for table in _TABLES),
        folder / REPORT,
    ]


def files_of(path: Path) -> list[Path]:
    """The files of the ONNX file, model, run or study at this path, but for its report."""
    files = [
        path,
        *(each / name for each in (path, path / "model") for name in (DESCRIPTION, WEIGHTS)),
    ]
    if record := finished_record(path):
        files += [*result_files(path, record), *job_files(path)]
    return [each for each in files if each.name != REPORT]


def run_folders(folder: Path) -> list[Path]:
    return [each for each in folder.glob("runs/*") if re.fullmatch(_JOB, each.name)]


def trial_files(folder: Path) -> list[Path]:
    return [each for each in folder.glob("trials/*.json") if re.fullmatch(_JOB, each.stem)]


def job_files(folder: Path) -> Iterator[Path]:
    """The files of a study's runs and trials."""
    yield from trial_files(folder)
    for run in run_folders(folder):
        yield from result_files(run, record_in(run / RUN) or {"identity": {}})
        yield from work_files(run)
        for name in _LOGS:
            yield from run.glob(f"logs/version_*/{name}")


def work_files(folder: Path) -> Iterator[Path]:
    """What unfinished work needs in order to go on."""
    yield from (each for each in folder.glob(f"{WORK}/*") if _is_scratch(each))
    yield from (folder / name for name in (*CHECKPOINTS, STARTED))


def _is_scratch(path: Path) -> bool:
    return is_draft(path) or bool(re.fullmatch(r"[0-9a-f]{32}\.parcel", path.name))
