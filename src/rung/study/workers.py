"""Where jobs run: in this process, in local processes or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from rung._core.errors import Interruption, RungError
from rung._core.processes import end_with_parent
from rung._core.progress import progress
from rung._core.threads import cores
from rung.planning.plan import Plan
from rung.study.jobs import Failure, Job, execute

Outcomes = Iterator[tuple[Job, Failure | None]]
Runner = Callable[[list[Job]], Outcomes]

_MOST_TUNING_AT_ONCE = 4  # A pretrained encoder takes gigabytes to train.
_DIED = Failure("Its worker died each time, perhaps for lack of memory. Try fewer --workers.")


def run_jobs(runner: Runner, jobs: list[Job], title: str) -> dict[str, str]:
    """Run what is not finished yet. Returns the reason for each failure, by the job's name."""
    waiting = list({job.folder: job for job in jobs if not job.result_file.exists()}.values())
    failures = {}
    with progress(title, len(waiting)) as advance:
        for job, failure in runner(waiting):
            if failure and failure.ends_study:
                raise Interruption(f"{failure.reason} Then go on with --resume.")
            if failure:
                failures[job.folder.name] = failure.reason
            advance(1)
    return failures


def open_workers(
    workers: int | None, scheduler: Any, plan: Plan, threads: int
) -> AbstractContextManager[Runner]:
    if scheduler is not None:
        return _cluster(scheduler)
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
        return nullcontext(lambda jobs: ((job, execute(job)) for job in jobs))
    return _processes(
        [environment(index, threads, gpus, settings.devices) for index in range(workers)]
    )


def environment(worker: int, threads: int, gpus: int, devices: int) -> dict[str, str]:
    """A worker's share of the machine. GPUs are dealt out in turn."""
    variables = {"OMP_NUM_THREADS": str(threads)}
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",") if visible else list(map(str, range(gpus)))
        mine = (names[(worker * devices + each) % gpus] for each in range(min(devices, gpus)))
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(mine)
    return variables


@contextmanager
def _processes(environments: list[dict[str, str]]) -> Iterator[Runner]:
    """One pool per worker, so that a worker's death costs no other's work.

    loky, since multiprocessing would run the user's script again in each worker.
    """
    from loky import ProcessPoolExecutor

    pools: dict[int, Any] = {}

    def submit(worker: int, job: Job) -> Future[Failure | None]:
        if worker not in pools:
            pools[worker] = ProcessPoolExecutor(
                1, initializer=end_with_parent, initargs=(os.getpid(),), env=environments[worker]
            )
        try:
            future: Future[Failure | None] = pools[worker].submit(execute, job)
        except BrokenExecutor:
            del pools[worker]
            return submit(worker, job)
        return future

    def runner(jobs: list[Job]) -> Outcomes:
        waiting, idle = deque((job, True) for job in jobs), list(range(len(environments)))
        running: dict[Future[Failure | None], tuple[int, Job, bool]] = {}
        while waiting or running:
            while waiting and idle:
                worker, (job, may_retry) = idle.pop(0), waiting.popleft()
                running[submit(worker, job)] = worker, job, may_retry
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job, may_retry = running.pop(future)
                idle.append(worker)
                died = isinstance(future.exception(), BrokenExecutor)
                if died and may_retry:
                    waiting.appendleft((job, False))
                else:
                    yield job, _DIED if died else future.result()

    is_interrupted = True
    try:
        yield runner
        is_interrupted = False
    finally:
        for pool in pools.values():
            pool.shutdown(wait=is_interrupted, kill_workers=is_interrupted)


@contextmanager
def _cluster(scheduler: Any) -> Iterator[Runner]:
    try:
        import distributed
    except ImportError:
        raise RungError("--scheduler needs Dask. Install Rung with its `cluster` extra.") from None
    client = scheduler
    if not isinstance(scheduler, distributed.Client):
        try:
            client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise RungError(
                f"No Dask scheduler answers at {scheduler} ({error}). Give its address, as in "
                "tcp://HOST:8786."
            ) from None
    running: dict[Any, Job] = {}

    def runner(jobs: list[Job]) -> Outcomes:
        running.update(zip(client.map(execute, jobs, pure=False), jobs, strict=True))
        for future in distributed.as_completed(list(running), loop=client.loop):
            job = running.pop(future)
            try:
                yield job, future.result()
            except distributed.KilledWorker:
                yield job, _DIED
            except Exception as error:  # `execute` raises nothing, so the cluster has failed.
                reason = f"The Dask cluster failed ({error!r}). Mend it."
                yield job, Failure(reason, ends_study=True)

    try:
        yield runner
    finally:
        if running and client.status == "running":
            client.cancel(list(running))
        if client is not scheduler:
            client.close()
