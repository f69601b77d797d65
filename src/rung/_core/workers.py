"""Where jobs run: in this process, in local processes or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol, TypeVar

from rung._core.errors import Interruption, RungError
from rung._core.processes import end_with_parent

Job = TypeVar("Job")
Result = TypeVar("Result")
_JOBS_AHEAD = 4  # For each thread of a cluster.
# loky restarts a worker that has grown by 300 MB since its first job, as by reading a model.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}


class Died:
    """In place of the result of a job whose worker died each time."""

    reason = "Its worker died each time, perhaps for lack of memory. Try fewer --workers."


class Runner(Protocol):
    def __call__(
        self, work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Died]]:
        """Each job with its result, as they finish. An iterator is drawn on only as needed."""


def require_one_way(workers: int | None, scheduler: Any) -> None:
    if workers is not None and (scheduler is not None or workers < 1):
        raise RungError("Give --workers 1 or more, or else --scheduler.")


def in_this_process(
    work: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[tuple[Job, Result | Died]]:
    return ((job, work(job)) for job in jobs)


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
def processes(environments: list[dict[str, str]]) -> Iterator[Runner]:
    """One pool per worker, so that a worker's death costs no other's work.

    loky, since multiprocessing would run the user's script again in each worker.
    """
    from loky import ProcessPoolExecutor

    pools: dict[int, Any] = {}

    def submit(worker: int, work: Callable[[Job], Result], job: Job) -> Future[Result]:
        if worker not in pools:
            pools[worker] = ProcessPoolExecutor(
                1,
                initializer=end_with_parent,
                initargs=(os.getpid(),),
                env=environments[worker] | _NO_RESTARTS,
            )
        try:
            future: Future[Result] = pools[worker].submit(work, job)
        except BrokenExecutor:
            del pools[worker]
            return submit(worker, work, job)
        return future

    def runner(
        work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Died]]:
        upcoming = ((job, True) for job in jobs)
        waiting = deque(islice(upcoming, 1))
        idle = list(range(len(environments)))
        running: dict[Future[Result], tuple[int, Job, bool]] = {}
        while waiting or running:
            while waiting and idle:
                worker = idle.pop(0)
                job, may_retry = waiting.popleft()
                running[submit(worker, work, job)] = worker, job, may_retry
                if not waiting:  # The next is made while the workers are busy.
                    waiting.extend(islice(upcoming, 1))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job, may_retry = running.pop(future)
                idle.append(worker)
                died = isinstance(future.exception(), BrokenExecutor)
                if died and may_retry:
                    waiting.appendleft((job, False))
                else:
                    yield job, Died() if died else future.result()

    is_interrupted = True
    try:
        yield runner
        is_interrupted = False
    finally:
        for pool in pools.values():
            pool.shutdown(wait=is_interrupted, kill_workers=is_interrupted)


@contextmanager
def cluster(scheduler: Any) -> Iterator[Runner]:
    """`scheduler` is an address or a client."""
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
    running: dict[Any, Any] = {}

    def result_of(future: Any) -> Any:
        try:
            return future.result()
        except distributed.KilledWorker:
            return Died()
        except RungError:
            raise
        except Exception as error:
            raise Interruption(
                f"The Dask cluster failed ({error!r}). Mend it. Then go on with --resume."
            ) from None

    def runner(
        work: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Result | Died]]:
        upcoming = iter(jobs)
        finished = distributed.as_completed(loop=client.loop)

        def submit(count: int) -> None:
            batch = list(islice(upcoming, count))
            futures = client.map(work, batch, pure=False) if batch else []
            running.update(zip(futures, batch, strict=True))
            finished.update(futures)

        threads = max(1, sum(client.nthreads().values()))
        submit(len(jobs) if isinstance(jobs, Sized) else _JOBS_AHEAD * threads)
        for future in finished:
            yield running.pop(future), result_of(future)
            submit(1)

    try:
        yield runner
    finally:
        if running and client.status == "running":
            client.cancel(list(running))
        if client is not scheduler:
            client.close()
