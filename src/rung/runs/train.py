"""From a data set and resolved settings to a trained, calibrated model."""

from dataclasses import replace

import numpy as np

from rung._arrays import Array
from rung._settings import FitSettings
from rung.data.dataset import Dataset
from rung.data.splits import Split, make_split
from rung.runs.folders import Workspace
from rung.runs.learning import learn
from rung.runs.stacking import learn_stack
from rung.runs.trained import Trained


def train(
    dataset: Dataset,
    settings: FitSettings,
    workspace: Workspace | None,
    test_fold: Array | None = None,
) -> Trained:
    split = make_split(dataset, settings, test_fold)
    trained = (learn_stack if dataset.schema.kind == "mixed" else learn)(
        dataset, split, settings, workspace
    )
    return replace(trained, warnings=[*trained.warnings, *_time_warnings(dataset, split)])


def _time_warnings(dataset: Dataset, split: Split) -> list[str]:
    if unused := len(dataset.labels) - split.row_count:
        return [
            f"{unused} of {len(dataset.labels)} rows are not used. Their groups have rows before "
            "and after the cut of --time, and each group may be on one side only."
        ]
    is_cut = (dataset.official[np.r_[split.test, split.interval]] == "train").any() or (
        len(split.folds) == 1 and "valid" not in dataset.official
    )
    return [
        "--time has no effect, since no rows are held out but by folds. Pass --valid-share to "
        "validate on the latest."
    ] * (dataset.times is not None and not is_cut)
