"""The learner over an image's patches. Its code is in `neural`, which takes seconds to import."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from rung._core.arrays import Stored
from rung._core.range import Range
from rung._predictor import Predictor
from rung.learners.base import Fitted, Learner, Task
from rung.learners.featurisers import FittedFeaturiser

DEFAULT_METHOD = "oe"


class Patches(Learner):
    """Linear detectors score each patch of a frozen encoder, and a method's head grades."""

    reads_matrix: ClassVar = False
    reads_patches: ClassVar = True

    method: str = DEFAULT_METHOD
    detectors: int = Field(40, ge=1, le=1024)  # Per fold.
    detector_rate: float = Field(0.01, gt=0)  # The highest learning rate.
    passes: int | None = Field(None, ge=1)  # Over the training rows. By default 8, or more for few.
    method_options: dict[str, Any] = Field(default_factory=dict)

    @classmethod
    def option_names(cls) -> list[str]:
        return [name for name in cls.model_fields if name != "method_options"]

    def option_values(self) -> dict[str, Any]:
        return self.model_dump(exclude={"method_options"}) | self.method_options

    def tuning_space(self) -> Mapping[str, Range]:
        from rung.methods import lookup

        return {"detector_rate": Range(0.002, 0.05, log=True), **lookup(self.method).search_space}

    def fit(self, task: Task) -> Fitted:
        from rung.learners.neural.patch_training import fit_patches

        return fit_patches(self, task)

    def rebuilt(self, stored: Stored, featuriser: FittedFeaturiser, level_count: int) -> Predictor:
        from rung.learners.neural.detectors import restored_detectors

        return restored_detectors(self, stored, level_count, featuriser.options.accelerator)
