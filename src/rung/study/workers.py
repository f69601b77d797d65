"""A study's jobs on its workers."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from rung._core.errors import Interruption
from rung._core.progress import progress
from rung._core.threads import cores
from rung._core.workers import Runner, cluster, environment, in_this_process, processes
from rung.planning.plan import Plan
from rung.study.jobs import Failure, Job, execute

_MOST_TUNING_AT_ONCE = 4  # A pretrained encoder takes gigabytes to train.


def run_jobs(runner: Runner, jobs: list[Job], title: str) -> dict[str, str]:
    """Run what is not finished yet. Returns the reason for each failure, by the job's name."""
    waiting = list({job.folder: job for job in jobs if not job.result_file.exists()}.values())
    failures = {}
    with progress(title, len(waiting)) as advance:
        for job, failure in runner(execute, waiting):
            if isinstance(failure, Failure) and failure.ends_study:
                raise Interruption(f"{failure.reason} Then go on with --resume.")
            if failure:
                failures[job.folder.name] = failure.reason
            advance(1)
    return failures


def open_workers(
    workers: int | None, scheduler: Any, plan: Plan, threads: int
) -> AbstractContextManager[Runner]:
    if scheduler is not None:
        return cluster(scheduler)
    settings, gpus = plan.settings, 0
    if settings.accelerator == "cuda":
        from rung.encoders.devices import gpu_count

        gpus = gpu_count()
    if workers is None:
        places = cores() // threads if settings.accelerator == "cpu" else gpus
        workers = places // settings.devices
        if settings.tune in ("partial", "full") and not gpus:
            workers = min(workers, _MOST_TUNING_AT_ONCE)
    if workers <= 1:
        return nullcontext(in_this_process)
    return processes(
        [environment(index, threads, gpus, settings.devices) for index in range(workers)]
    )
