"""DDP from a dedicated entry point.

Lightning's own launchers run the user's whole script again on each rank, or fork after torch has
started threads, which hangs. Here each rank is a fresh process that trains and does nothing else.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cloudpickle
import torch
from lightning.fabric.strategies.ddp import DDPStrategy

from rung._core.errors import Interruption, RungError
from rung._core.processes import end_with_parent
from rung._core.progress import is_quiet, quietly
from rung._disk.drafts import staged
from rung.learners.neural.history import History
from rung.learners.neural.loop import Rank, train_on_this_rank
from rung.learners.neural.task import Training


def train_on_ranks(training: Training) -> History:
    schedule, task = training.schedule, training.task
    present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(
        schedule.accelerator, schedule.devices
    )
    if (
        schedule.devices > present
        or min(len(rows) for rows, _ in task.folds) < 2 * schedule.devices
    ):
        raise RungError(
            f"--devices {schedule.devices} is more than this machine or this data can use. Give "
            "fewer."
        )
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    with tempfile.TemporaryDirectory() as name:
        exchange = Path(name)
        featuriser = replace(task.featuriser, frozen=None)  # Its features are in the feed already.
        checkpoint = task.checkpoint or exchange / "checkpoint"
        # A network reads no patches, and their store cannot be sent to another process.
        task = replace(task, part_feed=None, pixel_feed=None)
        task = replace(task, featuriser=featuriser, checkpoint=checkpoint)
        training = replace(training, task=task)
        (exchange / "task").write_bytes(cloudpickle.dumps((training, is_quiet())))
        environment = os.environ | {
            "OMP_NUM_THREADS": str(max(1, torch.get_num_threads() // schedule.devices)),
            "GLOO_SOCKET_IFNAME": loopback,
            "NCCL_SOCKET_IFNAME": loopback,
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        command = [sys.executable, "-m", __name__, name, str(os.getpid())]
        ranks = [
            # Gloo greets on standard output, which is kept for results.
            subprocess.Popen(
                command, env=environment | {"LOCAL_RANK": str(index)}, stdout=subprocess.DEVNULL
            )
            for index in range(schedule.devices)
        ]
        try:
            codes = [rank.poll() for rank in ranks]
            while None in codes and not any(codes):
                time.sleep(0.1)
                codes = [rank.poll() for rank in ranks]
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()
        if (exchange / "error").exists():
            raise cloudpickle.loads((exchange / "error").read_bytes())
        if any(codes):
            raise Interruption(
                f"A training process ended with code {max(codes, key=bool)}. Use --resume to go on."
            )
        return History(training)


def _main(exchange: Path, parent: int) -> None:
    end_with_parent(parent)
    training, quiet = cloudpickle.loads((exchange / "task").read_bytes())
    rank = Rank(int(os.environ["LOCAL_RANK"]), training.schedule.devices)
    # Windows has no NCCL.
    has_nccl = training.schedule.accelerator == "cuda" and torch.distributed.is_nccl_available()
    # The ranks meet in a file, so no port is opened to the network for it.
    torch.distributed.init_process_group(
        "nccl" if has_nccl else "gloo",
        init_method=(exchange / "meeting").as_uri(),
        rank=rank.number,
        world_size=rank.total,
    )
    try:
        with quietly(quiet or rank.number > 0):
            train_on_this_rank(training, rank, DDPStrategy(find_unused_parameters=True))
    except RungError as error:
        with staged(exchange / "error") as draft:
            draft.write_bytes(cloudpickle.dumps(error))
        sys.exit(2)
    # The checkpoint is written. In a usual exit, Gloo's threads now and then abort the process.
    torch.distributed.barrier()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]))
