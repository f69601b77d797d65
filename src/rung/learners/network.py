"""The neural network as a learner. Its code is in `neural`, which takes seconds to import."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple

from rung._core.arrays import Stored
from rung._core.range import Range
from rung._predictor import Predictor
from rung.learners.base import Fitted, Learner, Task
from rung.learners.featurisers import FittedFeaturiser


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


class NetworkLearner(Learner):
    """An encoder and an ordinal head for each fold. Its options are those of the head's method."""

    reads_matrix: ClassVar = False

    method: str
    options: dict[str, Any]
    schedule: Schedule
    folds: int

    @classmethod
    def option_names(cls) -> list[str]:
        return []  # It gets whichever options the other learners leave.

    def option_values(self) -> dict[str, Any]:
        return self.options

    def tuning_space(self) -> Mapping[str, Range]:
        from rung.methods import lookup

        return lookup(self.method).search_space

    def fit(self, task: Task) -> Fitted:
        from rung.learners.neural.learner import fit_network

        return fit_network(self, task)

    def rebuilt(self, stored: Stored, featuriser: FittedFeaturiser, level_count: int) -> Predictor:
        from rung.learners.neural.learner import restored_network

        return restored_network(self, featuriser, stored, level_count)
