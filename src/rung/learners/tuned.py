"""The learner that fine-tunes an image's encoder. Its code is in `neural`, which loads slowly."""

from typing import ClassVar

from pydantic import Field

from rung._core.arrays import Stored
from rung._predictor import Predictor
from rung.learners.base import Fitted, Task
from rung.learners.featurisers import FittedFeaturiser
from rung.learners.patches import Patches


class Tuned(Patches):
    """Detectors that were trained as those of `patches`, and then together with the encoder."""

    reads_pixels: ClassVar = True

    tuning_epochs: int = Field(3, ge=1)
    # The highest learning rate of the encoder's last layer. By default it is lower for few rows.
    tuning_rate: float | None = Field(None, gt=0)

    def fit(self, task: Task) -> Fitted:
        from rung.learners.neural.tuned_training import fit_tuned

        return fit_tuned(self, task)

    def rebuilt(self, stored: Stored, featuriser: FittedFeaturiser, level_count: int) -> Predictor:
        from rung.learners.neural.tuned import restored_tuned

        return restored_tuned(self, stored, featuriser, level_count)
