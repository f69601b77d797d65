"""Everything that the training loop needs, in a form that can be sent to another process."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from rung.learners.base import Task
from rung.learners.neural.network import FoldNetwork


class Schedule(NamedTuple):
    """The resolved settings of the network's training."""

    epochs: int
    patience: int
    keep: str
    lr: float
    schedule: str
    weight_decay: float
    batch_size: int
    balance: str
    accelerator: str
    devices: int
    precision: Literal["32", "16-mixed", "bf16-mixed"]
    logger: str | None


@dataclass(frozen=True)
class Training:
    task: Task
    schedule: Schedule
    networks: list[FoldNetwork]
