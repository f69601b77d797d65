"""One unit of a study's work, and how any process carries it out."""

import threading
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import torch
from threadpoolctl import threadpool_limits

from rung._cache import cache_folder, using_cache
from rung._errors import Interruption, RungError, RungWarning
from rung._files import RESULTS_FORMAT, RUN, read_json, staged, write_json
from rung._products import WORK, file_name
from rung._progress import quietly
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.methods._method import lookup, names, register
from rung.study.plan import Arena
from rung.training.identity import identity_of, key_of
from rung.training.run import run, validation_scores
from rung.training.train import train

# Torch's random state and thread count belong to the process, and a Dask worker has many threads.
_one_at_a_time = threading.Lock()


class Failure(NamedTuple):
    reason: str
    ends_study: bool = False  # A full disk would fail every other run too.


@dataclass(frozen=True)
class Job:
    parcel: Path
    settings: FitSettings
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

    def __init__(self, arena: Arena, folder: Path, threads: int) -> None:
        self.arena, self.folder, self.threads = arena, folder.absolute(), threads
        self.parcel = self.folder / WORK / f"{uuid.uuid4().hex}.parcel"
        methods = {
            str(each.settings.method): lookup(str(each.settings.method))
            for each in arena.contenders
        }
        with staged(self.parcel) as draft:
            draft.write_bytes(cloudpickle.dumps((arena.dataset, arena.found, methods)))

    def job(self, name: str, settings: FitSettings, is_trial: bool) -> Job:
        key = key_of({**identity_of(self.arena.dataset, settings), "set": self.arena.name})
        folder = (
            self.folder
            / ("trials" if is_trial else "runs")
            / f"{file_name(name)}-{settings.seed}-{key}"
        )
        return Job(self.parcel, settings, folder, is_trial, self.threads, cache_folder())


@lru_cache(maxsize=1)
def _unpacked(parcel: Path) -> tuple[Dataset, dict[str, Any]]:
    if not parcel.exists():
        raise RungError(f"A worker cannot see {parcel.parents[1]}. Put --out on shared storage.")
    dataset, found, methods = cloudpickle.loads(parcel.read_bytes())
    for name, method in methods.items():
        if name not in names() or lookup(name) is not method:
            register(name)(method)
    return dataset, found


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def execute(job: Job) -> Failure | None:
    with (
        _one_at_a_time,
        _threads(job.threads),
        using_cache(job.cache),
        quietly(),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", RungWarning)  # They are stored with the run.
        try:
            dataset, found = _unpacked(job.parcel)
            if job.is_trial:
                trained = train(dataset, job.settings, None)
                if trained.diverged:
                    return Failure("Its outputs turned NaN or infinite before the last epoch.")
                valid = validation_scores(dataset, trained)
                write_json(job.result_file, {"format_version": RESULTS_FORMAT, "valid": valid})
            else:
                run(dataset, found, job.settings, job.folder, resume=True, in_study=True)
        except Exception as error:  # Whatever one run raises, the others go on.
            reason = str(error) if isinstance(error, RungError) else repr(error)
            return Failure(reason, isinstance(error, Interruption))
    return None
