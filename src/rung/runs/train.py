"""From a data set and a plan to a trained, calibrated model."""

from dataclasses import replace

import numpy as np

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.data.off_scale import top_level_warnings
from rung.data.splits import Split, make_split
from rung.decisions.rules import expected_index
from rung.planning.plan import Plan
from rung.runs.folders import Workspace
from rung.runs.learning import learn
from rung.runs.stacking import learn_stack
from rung.runs.trained import Trained
from rung.scales.ordering import GIVEN_ORDER

_FEWEST_TEST_ROWS = 6
_SHARE_OFF = 0.35  # Of the asked share.
_MIX_OFF = 0.08  # Of the test rows, at one level.
_ROWS_OFF = 10


def train(
    dataset: Dataset,
    plan: Plan,
    workspace: Workspace | None,
    test_fold: Array | None = None,
) -> Trained:
    split = make_split(dataset, plan.splitting, test_fold)
    if plan.base_models:
        trained = learn_stack(dataset, split, plan, workspace)
    else:
        trained = learn(dataset, split, plan, workspace)
    warnings = [*trained.warnings, *_time_warnings(dataset, split)]
    if dataset.schema.sole_column and dataset.scale_origin != GIVEN_ORDER:
        # For a table, the audit has looked already.
        labels = dataset.labels[trained.task.validation_rows]
        warnings += top_level_warnings(dataset.scale, expected_index(trained.held_out), labels)
    if test_fold is None and not plan.splitting.test_folds:
        warnings += _test_set_warnings(dataset, split.test, plan.splitting.test_share)
    return replace(trained, warnings=warnings)


def _test_set_warnings(dataset: Dataset, test: Array, asked: float) -> list[str]:
    """Whether the test set that Rung cut is far from the asked share, or from the levels' mix."""
    if "test" in dataset.official or not asked:
        return []
    rows, faults = np.flatnonzero(dataset.official == "train"), []
    if abs(len(test) - asked * len(rows)) > max(_SHARE_OFF * asked * len(rows), _ROWS_OFF):
        faults.append(f"has {len(test) / len(rows):.0%} of the rows, not {asked:.0%}")
    if len(test) and dataset.times is None:  # Later rows may well have other levels.
        own, usual = (
            np.bincount(dataset.labels[each], minlength=len(dataset.scale)) / len(each)
            for each in (test, rows)
        )
        gaps = np.abs(own - usual)
        if gaps.max() > max(_MIX_OFF, _ROWS_OFF / len(test)):
            level = int(gaps.argmax())
            faults.append(
                f"has {own[level]:.0%} at the level {dataset.scale.levels[level]}, against "
                f"{usual[level]:.0%} of all rows"
            )
    if not faults and 0 < len(test) < _FEWEST_TEST_ROWS:
        return [
            f"The test set has only {len(test)} of the rows, so its scores say little. "
            "--test-folds 5 scores every row."
        ]
    if not faults:
        return []
    if dataset.times is not None:
        cause = "It is cut between two values of --time. A finer column comes closer."
    else:
        largest = np.bincount(dataset.units[rows]).max()
        cause = (
            f"Groups and copies stay on one side, and the largest such block has {largest} rows. "
            "--test-folds 5 scores every row."
        )
    return [f"The test set {', and '.join(faults)}. {cause}"]


def _time_warnings(dataset: Dataset, split: Split) -> list[str]:
    if unused := len(dataset.labels) - split.row_count:
        return [
            f"{unused} of {len(dataset.labels)} rows are not used. Their groups have rows before "
            "and after the cut of --time, and each group may be on one side only."
        ]
    is_cut = (dataset.official[np.r_[split.test, split.interval]] == "train").any() or (
        len(split.folds) == 1 and "valid" not in dataset.official
    )
    if dataset.times is None or is_cut:
        return []
    return [
        "--time has no effect, since no rows are held out but by folds. Pass --valid-share to "
        "validate on the latest."
    ]
