"""Everything that the training loop needs, in a form that can be sent to another process."""

from dataclasses import dataclass

from rung.learners.base import Task
from rung.learners.network import Schedule
from rung.learners.neural.network import FoldNetwork


@dataclass(frozen=True)
class Training:
    task: Task
    schedule: Schedule
    networks: list[FoldNetwork]
