"""From a run's data and plans to a trained, calibrated model with its promises."""

from dataclasses import replace

import numpy as np

from rung._core.arrays import Array
from rung.data.dataset import Dataset
from rung.data.off_scale import top_level_warnings
from rung.data.splits import Split, make_split
from rung.decisions.rules import expected_index
from rung.grading.target import Target
from rung.learners.assembly import whole_predictor
from rung.runs.folders import Workspace
from rung.runs.promises import with_promises_set
from rung.runs.spec import RunSpec
from rung.runs.together import learn_together
from rung.runs.trained import Trained
from rung.runs.training import Training
from rung.scales.ordering import GIVEN_ORDER

_FEWEST_TEST_ROWS = 6
_SHARE_OFF = 0.35  # Of the asked share.
_MIX_OFF = 0.08  # Of the test rows, at one level.
_ROWS_OFF = 10


def train(
    spec: RunSpec, workspace: Workspace | None = None, test_fold: Array | None = None
) -> Training:
    dataset = to_split(spec)
    splitting = spec.plans[0].splitting._replace(
        refer=spec.condition.text if spec.condition else None
    )
    split = make_split(dataset, splitting, test_fold)
    targets, blend, held_out = learn_together(spec, split, workspace)
    first = targets[0]
    parts = first.parts.with_targets(Target(trained.description) for trained in targets)
    if not first.mixed:
        parts = replace(parts, predictor=whole_predictor(first.featuriser, blend))
    training = with_promises_set(Training(spec, split, targets, blend, held_out, parts))

    of_split = _time_warnings(dataset, split)
    if test_fold is None and not splitting.test_folds:
        of_split += _test_set_warnings(spec.datasets[0], split.test, splitting.test_share)
    targets = tuple(
        replace(trained, warnings=[*trained.warnings, *_scale_warnings(trained), *of_split])
        for trained in training.targets
    )
    return replace(training, targets=targets)


def to_split(spec: RunSpec) -> Dataset:
    """The first target's levels are spread evenly, and its missing labels as one more level."""
    dataset = spec.datasets[0]
    observations = dataset.observations
    if observations.is_labelled.all():
        return dataset
    shifted = observations.with_labels(observations.labels + 1, observations.level_count + 1)
    return replace(dataset, observations=shifted)


def _scale_warnings(trained: Trained) -> list[str]:
    """For a table, the audit has looked already."""
    dataset = trained.dataset
    if not dataset.schema.sole_column or dataset.scale_origin == GIVEN_ORDER:
        return []
    labels = trained.task.validation.labels
    return top_level_warnings(dataset.scale, expected_index(trained.held_out), labels)


def _test_set_warnings(dataset: Dataset, test: Array, asked: float) -> list[str]:
    """Whether the test set that Rung cut is far from the asked share, or from the levels' mix."""
    if "test" in dataset.official or not asked:
        return []
    is_labelled = dataset.observations.is_labelled
    rows = np.flatnonzero((dataset.official == "train") & is_labelled)
    test = test[is_labelled[test]]
    faults = []
    if abs(len(test) - asked * len(rows)) > max(_SHARE_OFF * asked * len(rows), _ROWS_OFF):
        faults.append(f"has {len(test) / len(rows):.0%} of the rows, not {asked:.0%}")
    if len(test) and dataset.roles.time is None:  # Later rows may well have other levels.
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
    if dataset.roles.time is not None:
        cause = "It is cut between two values of --time. A finer column comes closer."
    else:
        largest = np.bincount(dataset.observations.groups[rows]).max()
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
    if dataset.roles.time is None or is_cut:
        return []
    return [
        "--time has no effect, since no rows are held out but by folds. Pass --valid-share to "
        "validate on the latest."
    ]
