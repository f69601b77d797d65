"""A plan's learners, fitted or loaded, and joined to their featuriser."""

import numpy as np

from rung._core.arrays import Stored, part_of
from rung._predictor import Predictor
from rung.learners.base import Fitted, Learner, Task
from rung.learners.blend import Blend, OnMatrix, Share, WithoutParts
from rung.learners.contract import require_sound
from rung.learners.effects import WithEffects
from rung.learners.featurisers import FittedFeaturiser


def fit_learner(learner: Learner, task: Task) -> Fitted:
    """Fit a learner, and wrap its predictor so that it takes the arrays of `task.whole_feed`."""
    fitted = learner.fit(task.for_learners)
    if learner.reads_matrix and not type(learner).__module__.startswith("rung."):
        require_sound(learner, fitted, task.for_learners)
    return fitted._replace(predictor=_wrapped(learner, fitted.predictor, task.featuriser))


def _wrapped(learner: Learner, predictor: Predictor, featuriser: FittedFeaturiser) -> Predictor:
    if lookup := featuriser.effect_lookup:
        return WithEffects(lookup, _wrapped(learner, predictor, featuriser.for_learners))
    if learner.reads_matrix:
        return OnMatrix(featuriser.as_matrix, predictor)
    reads_parts = learner.reads_patches or learner.reads_tokens
    if featuriser.frozen and featuriser.frozen.gives_parts and not reads_parts:
        return WithoutParts(predictor)
    return predictor


def worth_keeping(learners: dict[str, Learner], shares: dict[str, Share]) -> dict[str, Learner]:
    """An encoder that was fine-tuned in vain would only triple the model's size."""
    return {
        name: each
        for name, each in learners.items()
        if shares[name].weight or not each.reads_pixels
    }


def restored_learners(
    learners: dict[str, Learner], featuriser: FittedFeaturiser, stored: Stored, level_count: int
) -> dict[str, Predictor]:
    """A saved model's predictors. A ValueError or the like says that they do not fit it."""
    predictors = {}
    for name, learner in learners.items():
        predictor = learner.rebuilt(part_of(stored, name), featuriser.for_learners, level_count)
        predictors[name] = _wrapped(learner, predictor, featuriser)
        if learner.reads_matrix and _levels_of(predictors[name], featuriser) != level_count:
            raise ValueError(f"{name} has another number of levels")
    return predictors


def _levels_of(predictor: Predictor, featuriser: FittedFeaturiser) -> int:
    if featuriser.frozen:
        probs = predictor.probabilities(np.zeros((1, 1, featuriser.frozen.width), np.float32))
    else:
        probs = predictor.probabilities(*featuriser.preprocessing.probe(1))
    _, count = probs.shape
    return int(count)


def whole_predictor(featuriser: FittedFeaturiser, blend: Blend) -> Predictor:
    """The predictor of the preprocessing's own arrays, through any frozen encoder."""
    return featuriser.frozen.before(blend) if featuriser.frozen else blend
