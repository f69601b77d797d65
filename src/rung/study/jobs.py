"""One unit of a study's work, and how any process carries it out."""

import threading
import uuid
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from threadpoolctl import threadpool_limits

from rung._core.errors import Interruption, RungError, RungWarning
from rung._core.progress import quietly
from rung._disk.cache import cache_folder, using_cache
from rung._disk.drafts import staged, write_json
from rung._disk.files import RESULTS_FORMAT, RUN, read_json
from rung._disk.products import WORK, file_name
from rung.data.audit import Audit
from rung.data.dataset import Dataset
from rung.learners import registry
from rung.planning.plan import Plan
from rung.runs.identity import identity_of, key_of
from rung.runs.run import run_in_folder
from rung.runs.scoring import validation_scores
from rung.runs.spec import RunSpec
from rung.runs.train import train
from rung.study.contenders import StudySet

# Torch's random state and thread count belong to the process, and a Dask worker has many threads.
_one_at_a_time = threading.Lock()


class Failure(NamedTuple):
    reason: str
    ends_study: bool = False  # A full disk would fail every other run too.


@dataclass(frozen=True)
class Job:
    data_file: Path
    pickled_plan: bytes  # Opened by `execute`, so that a worker reports any class that it lacks.
    folder: Path
    is_trial: bool
    threads: int
    cache: Path

    @property
    def result_file(self) -> Path:
        return (
            self.folder.with_name(f"{self.folder.name}.json")
            if self.is_trial
            else self.folder / RUN
        )

    def result(self) -> dict[str, Any] | None:
        return read_json(self.result_file, RESULTS_FORMAT) if self.result_file.exists() else None


class JobMaker:
    """Hands one data set to the workers through the study's folder, which they all can read."""

    def __init__(self, study_set: StudySet, folder: Path, threads: int) -> None:
        self.study_set, self.folder, self.threads = study_set, folder.absolute(), threads
        self.data_file = self.folder / WORK / f"{uuid.uuid4().hex}.parcel"
        methods = {}
        for name in filter(None, (each.plan.settings.method for each in study_set.contenders)):
            from rung.methods import lookup

            methods[name] = lookup(name)
        learners = {
            name: type(learner)
            for each in study_set.contenders
            for name, learner in each.plan.learners.items()
        }
        parcel = study_set.dataset, study_set.audit, methods, learners
        with staged(self.data_file) as draft:
            draft.write_bytes(cloudpickle.dumps(parcel))

    def job(self, name: str, plan: Plan, is_trial: bool) -> Job:
        key = key_of({**identity_of(self.study_set.dataset, plan), "set": self.study_set.name})
        folder = (
            self.folder
            / ("trials" if is_trial else "runs")
            / f"{file_name(name)}-{plan.splitting.seed}-{key}"
        )
        return Job(
            self.data_file, cloudpickle.dumps(plan), folder, is_trial, self.threads, cache_folder()
        )


@lru_cache(maxsize=1)
def _read_data(data_file: Path) -> tuple[Dataset, Audit]:
    if not data_file.exists():
        raise RungError(f"A worker cannot see {data_file.parents[1]}. Put --out on shared storage.")
    dataset, audit, methods, learners = cloudpickle.loads(data_file.read_bytes())
    registry.LEARNERS.update(learners)
    for name, method in methods.items():
        from rung.methods import adopt

        adopt(name, method)
    return dataset, audit


def _torch_threads(job: Job, plan: Plan) -> AbstractContextManager[None]:
    if not plan.uses_torch():
        return nullcontext()
    from rung.encoders.devices import torch_threads

    return torch_threads(job.threads)


def _carry_out(job: Job, plan: Plan, dataset: Dataset, audit: Audit) -> Failure | None:
    spec = RunSpec.of(dataset, plan)
    if not job.is_trial:
        run_in_folder(spec, [audit], job.folder, resume=True, in_study=True)
        return None
    (trained,) = train(spec).targets
    if trained.diverged:
        return Failure("Its outputs turned NaN or infinite before the last epoch.")
    valid = validation_scores(trained)
    write_json(job.result_file, {"format_version": RESULTS_FORMAT, "valid": valid})
    return None


def execute(job: Job) -> Failure | None:
    with (
        _one_at_a_time,
        using_cache(job.cache),
        quietly(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", RungWarning)  # They are stored with the run.
        try:
            dataset, audit = _read_data(job.data_file)
            plan = cloudpickle.loads(job.pickled_plan)
            with _torch_threads(job, plan), threadpool_limits(job.threads):
                return _carry_out(job, plan, dataset, audit)
        except Exception as error:  # Whatever one run raises, the others go on.
            reason = str(error) if isinstance(error, RungError) else repr(error)
            return Failure(reason, isinstance(error, Interruption))
